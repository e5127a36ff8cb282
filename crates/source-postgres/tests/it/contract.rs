use tjnl_model::admin::Admin;
use tjnl_pg_connect::postgres::Client;
use tjnl_testkit::source_contract::{DatabaseServer, Session};

use crate::fixture::System;

tjnl_testkit::source_contract!(Postgres, interleaving, database);

struct Postgres {
    sessions: [Option<Client>; 2],
    system: System<'static>,
}

impl DatabaseServer for Postgres {
    fn with_items() -> Self {
        let system = System::new("CREATE TABLE items (id bigint PRIMARY KEY, note text)");
        Self { sessions: [None, None], system }
    }

    fn admin(&mut self) -> &mut dyn Admin {
        &mut self.system.admin
    }

    fn execute(&mut self, session: Session, sql: &str) {
        let client = self.sessions[session as usize].get_or_insert_with(|| self.system.client());
        client.batch_execute(sql).unwrap();
    }

    fn disconnect(&mut self, session: Session) {
        self.sessions[session as usize] = None;
    }
}
