//! What every destination must do.

use std::cell::Cell;
use std::rc::Rc;

use tjnl_apply::{Applier, CopyId, Settings};
use tjnl_extractor::Destination;
use tjnl_testkit::destination_contract::{CASCADES, Site, TestQueue, check_contract};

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

#[test]
fn the_actions_of_foreign_keys_run_where_the_source_leaves_their_rows_out() {
    let database = Database::new("");
    for case in CASCADES {
        database
            .sql(&format!("DROP SCHEMA public CASCADE; CREATE SCHEMA public; {}", case.tables()));
        let id = CopyId { system: "SYS".into(), queue: "Q".into(), schema: None };
        let (mut settings, mut queue) =
            (Settings::new(database.target(), id), TestQueue::default());
        (settings.adopt, settings.cascades) = (true, true);
        case.send(&mut queue);
        let applied = Applier::open(queue.deliverer(), settings).unwrap().apply_batch();
        let rows =
            database.rows("TABLE c").replace(",)", ",-)").replace(") (", "; ").replace(',', " ");
        case.check(applied.map(|_| rows.replace(['(', ')'], "")).map_err(|it| it.to_string()));
    }
}
