//! Finding the one bad row among many, altering tables, and what a reader sees meanwhile.

use tjnl_apply::target::{Access, Action, Alteration, WriteError};
use tjnl_model::FaultKind;
use tjnl_model::Value::{Int, Text};

use crate::fixture::{Database, scan, table, write};

#[test]
fn the_first_bad_row_of_many_is_named() {
    let database = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY CHECK (id <> 2777));
         INSERT INTO t SELECT n FROM generate_series(0, 999) n WHERE n NOT IN (613, 900);
         INSERT INTO t VALUES (1321)",
    );
    let table = table("t", &["*id integer"]);
    let outcome = |action, first| {
        let keys: Vec<_> = (first..first + 1000).map(Int).collect();
        database.commit(&table, action, &keys).unwrap_err()
    };
    assert!(matches!(outcome(Action::Update, 0), WriteError::Missing { row: 613 }));
    assert!(matches!(outcome(Action::Delete, 0), WriteError::Missing { row: 613 }));
    assert!(matches!(outcome(Action::Insert, 1000), WriteError::Exists { row: 321 }));
    assert!(matches!(outcome(Action::ExpectAbsent, 1000), WriteError::Exists { row: 321 }));
    assert!(matches!(outcome(Action::Insert, 2000), WriteError::Rejected { row: Some(777), .. }));
    assert_eq!(database.rows("SELECT count(*) FROM t"), "(999)");
}

#[test]
fn a_column_gets_a_new_type_only_if_no_value_changes() {
    let database = Database::new("CREATE TABLE t (n numeric); INSERT INTO t VALUES (1), (2.5)");
    let table = table("t", &["n bigint"]);
    let retype = || {
        let mut session = database.begin(Access::Write);
        session.alter_table(&table, &[Alteration::Retype(table.source.columns()[0].clone())])?;
        Ok(session.commit()?)
    };
    assert!(matches!(retype(), Err(WriteError::Rejected { .. })));
    database.sql("UPDATE t SET n = 3 WHERE n = 2.5");
    retype().unwrap();
    assert_eq!(database.rows("SELECT n, pg_typeof(n) FROM t"), "(1,bigint) (3,bigint)");
}

#[test]
fn a_reader_keeps_its_view_through_a_clearing_and_is_told_of_a_rewrite() {
    let database = Database::new("CREATE TABLE t (id int); INSERT INTO t VALUES (1)");
    let table = table("t", &["id integer"]);
    let [mut early, mut late] = [(); 2].map(|()| database.begin(Access::Read));
    let mut writer = database.begin(Access::Write);
    writer.clear(&table).unwrap();
    writer.commit().unwrap();
    assert_eq!(scan(&mut *early, &table), ["[Int(1)]"]);
    early.commit().unwrap();
    database.sql("TRUNCATE t");
    assert_eq!(late.describe(&table.name).unwrap_err().kind(), FaultKind::Transient);
}

#[test]
fn names_stay_names() {
    let database = Database::new("");
    let long = format!("{}表 text", "x".repeat(62));
    let mut table = table("a \"b\".c'; --\\", &["*t integer", "v.c0 text", "$1\" text", &long]);
    table.name.schema = Some("it's \\".to_owned());
    let mut session = database.begin(Access::Write);
    session.create_table(&table).unwrap();
    for action in [Action::Insert, Action::Update, Action::Stage] {
        write(&mut *session, &table, action, &[Int(1), Text("a"), Text("b"), Text("c")]).unwrap();
    }
    session.replace_with_staged(&table).unwrap();
    assert_eq!(scan(&mut *session, &table), [r#"[Int(1), Text("a"), Text("b"), Text("c")]"#]);
}

#[test]
fn only_a_table_that_was_made_here_is_marked_and_an_unlogged_one_is_refused() {
    let database =
        Database::new("CREATE TABLE own (id int); CREATE UNLOGGED TABLE fleeting (id int)");
    let [made, own, fleeting] =
        ["made", "own", "fleeting"].map(|name| table(name, &["id integer"]));
    let mut session = database.begin(Access::Write);
    session.create_table(&made).unwrap();
    assert!(session.describe(&made.name).unwrap().unwrap().is_marked);
    assert!(!session.describe(&own.name).unwrap().unwrap().is_marked);
    assert!(session.describe(&fleeting.name).unwrap_err().to_string().contains("SET LOGGED"));
}
