//! What every destination must do.

use std::cell::Cell;
use std::rc::Rc;

use tjnl_apply::{CopyId, Settings};
use tjnl_extractor::Destination;
use tjnl_testkit::destination_contract::{Site, check_contract};

use crate::fixture::Database;

/// A schema is far quicker to make than a database.
struct Schema {
    database: Rc<Database>,
    name: String,
}

impl Site for Schema {
    fn open(&self) -> Box<dyn Destination> {
        let id =
            CopyId { system: "SYS".into(), queue: "Q".into(), schema: Some(self.name.clone()) };
        Box::new(tjnl_apply::Database::new(Settings::new(self.database.target(), id)))
    }

    fn numbers(&self) -> Vec<i64> {
        let table = format!("{}.numbers", self.name);
        if self.database.rows(&format!("SELECT to_regclass('{table}')")) == "()" {
            return Vec::new();
        }
        let rows = self.database.rows(&format!("TABLE {table}"));
        rows.split_whitespace().map(|row| row.trim_matches(['(', ')']).parse().unwrap()).collect()
    }
}

#[test]
fn a_postgres_database_keeps_the_contract() {
    let (database, made) = (Rc::new(Database::new("")), Cell::new(0));
    check_contract(&|| {
        let name = format!("copy{}", made.replace(made.get() + 1));
        Box::new(Schema { database: database.clone(), name })
    });
}
