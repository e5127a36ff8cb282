//! A table that is sent anew must not let an excluded column out under another name.

use tjnl_model::scope::{Definition, Scope};

use crate::fixture::{System, assert_has};

fn excluding(patterns: &[&str]) -> Scope {
    Scope::new([Definition::everything().exclude_columns(patterns.iter().copied())])
}

fn started() -> System<'static> {
    let mut system = System::new(
        "CREATE TABLE t (id int PRIMARY KEY, pin text, note text); INSERT INTO t VALUES (1, 'secret', 'a')",
    );
    system.set_scope(excluding(&["t.pin"]));
    system.install(|_| {}).unwrap();
    system
}

#[track_caller]
fn assert_no_secret(system: &System<'_>) {
    let seen = format!("{:?}", system.journal.changes().collect::<Vec<_>>());
    assert!(!seen.contains("secret"), "{seen}");
}

#[test]
fn an_exclusion_follows_its_column_through_renames() {
    for (before, table, after) in [
        ("ALTER TABLE t RENAME pin TO code", "t", ""),
        ("ALTER TABLE t RENAME pin TO code", "t", "ALTER TABLE t RENAME code TO pin"),
        ("ALTER TABLE t RENAME TO u", "u", ""),
        ("CREATE SCHEMA s; ALTER TABLE t SET SCHEMA s; ALTER TABLE s.t RENAME TO u", "s.u", ""),
        ("ALTER TABLE t RENAME pin TO code; ALTER TABLE t ADD pin text", "t", ""),
        (
            "ALTER TABLE t RENAME pin TO code",
            "t",
            "ALTER TABLE t DROP note; ALTER TABLE t RENAME code TO note",
        ),
    ] {
        let mut system = started();
        system.sql("INSERT INTO t VALUES (2, 'secret', 'b')");
        system.sql(&format!("{before}; INSERT INTO {table} VALUES (3, 'secret', 'c'); {after}"));
        let lines = system.run().join("; ");
        system.request(&[], None).unwrap();
        let lines = lines + &system.run().join("; ");
        assert!(!lines.contains("secret") && lines.contains("(3"), "{before}: {lines}");
        assert_eq!(system.status(), "");
    }
}

#[test]
fn a_rename_alone_costs_no_change_and_no_snapshot() {
    let mut system = started();
    system.sql("ALTER TABLE t RENAME pin TO code; INSERT INTO t VALUES (2, 'secret', 'b')");
    assert_eq!(system.run(), ["c t(2,b)"]);
    system.set_scope(excluding(&[]));
    assert_eq!(system.run(), ["t t; r t(1,secret,a); r t(2,secret,b)"]);
}

#[test]
fn a_column_that_is_added_and_renamed_between_two_looks_stays_out() {
    let mut system = started();
    system.set_scope(excluding(&["t.pin", "*_key"]));
    system.sql("ALTER TABLE t ADD api_key text; UPDATE t SET api_key = 'secret'");
    system.sql("ALTER TABLE t RENAME api_key TO token; UPDATE t SET note = 'b'");
    system.request(&[], None).unwrap();
    assert_eq!(system.run(), ["u t(1,a)", "u t(1,b)", "t t; r t(1,b)"]);
}

#[test]
fn a_table_that_leaves_and_a_partition_that_is_detached_keep_their_exclusions() {
    let mut system = System::new(
        "CREATE TABLE t (id int PRIMARY KEY, pin text) PARTITION BY LIST (id);
         CREATE TABLE t1 (pin text, id int NOT NULL); ALTER TABLE t ATTACH PARTITION t1 DEFAULT;
         CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2);
         INSERT INTO t VALUES (1, 'secret'), (2, 'secret')",
    );
    let only = |tables: &[&str]| {
        Scope::new([Definition::new(tables.iter().copied()).exclude_columns(["t.pin"])])
    };
    system.set_scope(only(&["t*"]));
    system.install(|_| {}).unwrap();
    system.sql("ALTER TABLE t DETACH PARTITION t1; ALTER TABLE t RENAME TO u");
    assert_eq!(system.run(), ["t t1; r t1(1); t t"]);
    system.set_scope(only(&["t*", "u"]));
    assert_eq!(system.run(), ["t u; r u(2)"]);
}

#[test]
fn a_rename_holds_capture_where_another_definition_takes_the_column() {
    let mut system = started();
    let beside_all = |patterns: &[&str]| {
        let narrow = Definition::everything().exclude_columns(patterns.iter().copied());
        Scope::new([narrow, Definition::everything()])
    };
    system.set_scope(beside_all(&["t.pin"]));
    system.run();
    system.sql("ALTER TABLE t RENAME pin TO code; INSERT INTO t VALUES (2, 'secret', 'b')");
    assert_has(system.try_run().unwrap_err(), "capture is held: the column \"code\"");
    assert_has(system.status(), "Lack: capture is held");
    assert_no_secret(&system);
    system.set_scope(beside_all(&["t.pin", "t.code"]));
    assert_eq!(system.run()[0], "c t(2,secret,b)");
}

#[test]
fn a_misspelt_pattern_holds_capture_until_it_is_mended() {
    let mut system = started();
    system.set_scope(excluding(&["t.pni"]));
    system.sql("INSERT INTO t VALUES (2, 'secret', 'b')");
    assert_has(system.try_run().unwrap_err(), "capture is held: \"t.pni\" in exclude_columns");
    assert_has(system.status(), "Lack: \"t.pni\"");
    assert_no_secret(&system);
    system.set_scope(excluding(&["t.pin"]));
    assert_eq!(system.run(), ["c t(2,b)"]);
}

#[test]
fn what_happens_to_an_excluded_column_sends_nothing_anew() {
    let mut system = started();
    system.sql("ALTER TABLE t DROP pin");
    assert_eq!(system.run(), [""; 0]);
    system.sql("ALTER TABLE t ADD pin text DEFAULT 'secret'; INSERT INTO t VALUES (2, 'b')");
    assert_eq!(system.run(), ["c t(2,b)"]);
}
