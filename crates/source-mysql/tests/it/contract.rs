use tjnl_model::Checkpoint;
use tjnl_model::admin::{Admin, SnapshotRequest};
use tjnl_model::source::Source;
use tjnl_mysql_connect::Connection;
use tjnl_testkit::mysql::Kind;
use tjnl_testkit::source_contract::{Database, End, Harness, Order, Session, Write};

use crate::support::System;

mod mysql {
    tjnl_testkit::source_contract!(super::Shop<false>, interleaving, database);
}

mod mariadb {
    tjnl_testkit::source_contract!(super::Shop<true>, interleaving, database);
}

struct Shop<const IS_MARIADB: bool> {
    sessions: [Connection; 2],
    system: System,
}

impl<const IS_MARIADB: bool> Shop<IS_MARIADB> {
    fn execute(&mut self, session: Session, sql: &str) {
        self.sessions[session as usize].execute(sql).unwrap();
    }
}

/// A session in which a backslash is a plain character, as it is in the contract's SQL.
fn connect(system: &System) -> Connection {
    let mut session = system.db.connect();
    session.execute("SET sql_mode = 'STRICT_ALL_TABLES,NO_BACKSLASH_ESCAPES'").unwrap();
    session
}

impl<const IS_MARIADB: bool> Harness for Shop<IS_MARIADB> {
    const ORDER: Order = Order::Commit;

    fn create() -> Self {
        let kind = if IS_MARIADB { Kind::MariaDb } else { Kind::MySql };
        let items = "CREATE TABLE items (id bigint PRIMARY KEY, note longtext) CHARSET utf8mb4";
        let system = System::new(kind, items);
        Self { sessions: [connect(&system), connect(&system)], system }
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
            End::Die => self.sessions[session as usize] = connect(&self.system),
        }
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint) {
        self.system.admin.checkpoint(checkpoint).unwrap();
    }
}

impl<const IS_MARIADB: bool> Database for Shop<IS_MARIADB> {
    fn start_with_snapshot(&mut self) -> Vec<u8> {
        self.system.install(|options| options.snapshot = true).unwrap().position
    }

    fn request_snapshot(&mut self, request: &SnapshotRequest) {
        self.system.admin.snapshot(request).unwrap();
    }
}
