use tjnl_model::Checkpoint;
use tjnl_model::admin::{Admin, SnapshotRequest};
use tjnl_model::source::Source;
use tjnl_pg_connect::postgres::Client;
use tjnl_testkit::source_contract::{Database, End, Harness, Order, Session, Write};

use crate::fixture::System;

tjnl_testkit::source_contract!(Postgres, interleaving, database);

struct Postgres {
    sessions: [Option<Client>; 2],
    system: System<'static>,
}

impl Postgres {
    fn execute(&mut self, session: Session, sql: &str) {
        let client = self.sessions[session as usize].get_or_insert_with(|| self.system.client());
        client.batch_execute(sql).unwrap();
    }
}

impl Harness for Postgres {
    const ORDER: Order = Order::Commit;

    fn create() -> Self {
        let system = System::new("CREATE TABLE items (id bigint PRIMARY KEY, note text)");
        Self { sessions: [None, None], system }
    }

    fn start(&mut self) -> Vec<u8> {
        self.system.install(|_| {}).unwrap().position
    }

    fn open(&mut self, position: &[u8]) -> Box<dyn Source> {
        self.system.admin.open(position).unwrap()
    }

    fn begin(&mut self, session: Session) {
        self.execute(session, "BEGIN");
    }

    fn write(&mut self, session: Session, write: &Write) {
        self.execute(session, &write.sql());
    }

    fn end(&mut self, session: Session, end: End) {
        match end {
            End::Commit => self.execute(session, "COMMIT"),
            End::Rollback => self.execute(session, "ROLLBACK"),
            _ => self.sessions[session as usize] = None,
        }
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint) {
        self.system.admin.checkpoint(checkpoint).unwrap();
    }
}

impl Database for Postgres {
    fn start_with_snapshot(&mut self) -> Vec<u8> {
        self.system.install(|options| options.snapshot = true).unwrap().position
    }

    fn request_snapshot(&mut self, request: &SnapshotRequest) {
        self.system.admin.snapshot(request).unwrap();
    }
}
