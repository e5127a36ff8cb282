//! A write takes time in proportion to its rows, whatever the table's statistics say.

use tjnl_apply::target::{Access, Action};
use tjnl_model::Value::{self, Int};
use tjnl_testkit::source_contract::runs::eventually;

use crate::fixture::{Database, table, write};

const ROWS: i64 = 500;

/// After a large rollback, the statistics say that the table's many pages hold no row. The planner then
/// likes to go through the table, and through all the given rows for each of its own.
fn misjudged(columns: &str) -> Database {
    let database =
        Database::new(&format!("CREATE TABLE t ({columns}) WITH (autovacuum_enabled = off)"));
    database.sql("BEGIN; INSERT INTO t SELECT -n, 0 FROM generate_series(1, 20000) n; ROLLBACK");
    database.sql("ANALYZE t");
    database
}

fn rows(value: i64) -> Vec<Value<'static>> {
    (0..ROWS).flat_map(|id| [Int(id), Int(value)]).collect()
}

#[test]
fn each_key_is_looked_up_though_the_table_seems_empty() {
    let database = misjudged("id int PRIMARY KEY, v int");
    let (t, keys) = (table("t", &["*id integer", "v integer"]), Vec::from_iter((0..ROWS).map(Int)));
    let mut session = database.begin(Access::Write);
    write(&mut *session, &t, Action::Insert, &rows(1)).unwrap();
    write(&mut *session, &t, Action::Update, &rows(2)).unwrap();
    write(&mut *session, &t, Action::Delete, &keys).unwrap();
    write(&mut *session, &t, Action::ExpectAbsent, &rows(3)).unwrap();
    session.commit().unwrap();
    drop(session);

    // A session's counts show together, some time after it has ended.
    let counts =
        |of| database.rows(&format!("SELECT {of} FROM pg_stat_user_tables WHERE n_tup_upd > 0"));
    eventually(|| !counts("idx_scan").is_empty());
    assert_eq!(counts("idx_scan"), format!("({})", 3 * ROWS));
}
