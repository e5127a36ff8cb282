use tjnl_model::admin::Admin;
use tjnl_mysql_connect::Connection;
use tjnl_testkit::mysql::Kind;
use tjnl_testkit::source_contract::{DatabaseServer, Session};

use crate::support::System;

mod mysql {
    tjnl_testkit::source_contract!(super::Shop<false>, interleaving, database);
}

mod mariadb {
    tjnl_testkit::source_contract!(super::Shop<true>, interleaving, database);
}

struct Shop<const IS_MARIADB: bool> {
    sessions: [Option<Connection>; 2],
    system: System,
}

/// A session in which a backslash is a plain character, as it is in the contract's SQL.
fn connect(system: &System) -> Connection {
    let mut session = system.db.connect();
    session.execute("SET sql_mode = 'STRICT_ALL_TABLES,NO_BACKSLASH_ESCAPES'").unwrap();
    session
}

impl<const IS_MARIADB: bool> DatabaseServer for Shop<IS_MARIADB> {
    fn with_items() -> Self {
        let kind = if IS_MARIADB { Kind::MariaDb } else { Kind::MySql };
        let items = "CREATE TABLE items (id bigint PRIMARY KEY, note longtext) CHARSET utf8mb4";
        Self { sessions: [None, None], system: System::new(kind, items) }
    }

    fn admin(&mut self) -> &mut dyn Admin {
        &mut self.system.admin
    }

    fn execute(&mut self, session: Session, sql: &str) {
        let session = self.sessions[session as usize].get_or_insert_with(|| connect(&self.system));
        session.execute(sql).unwrap();
    }

    fn disconnect(&mut self, session: Session) {
        self.sessions[session as usize] = None;
    }
}
