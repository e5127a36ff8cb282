//! A table that is sent anew must not let an excluded column out under another name.

use tjnl_model::admin::Admin;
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
fn a_rename_holds_capture_until_the_pattern_follows() {
    for (rename, table, pattern) in [
        ("ALTER TABLE t RENAME pin TO code", "t", "t.code"),
        ("ALTER TABLE t RENAME TO u", "u", "u.pin"),
        ("ALTER TABLE t RENAME pin TO code; ALTER TABLE t ADD pin text", "t", "t.code"),
    ] {
        let mut system = started();
        system.sql("INSERT INTO t VALUES (2, 'secret', 'b')");
        system.sql(&format!("{rename}; INSERT INTO {table} VALUES (3, 'secret', 'c')"));
        assert_has(system.try_run().unwrap_err(), "capture is held: the excluded column \"pin\"");
        assert_has(system.status(), "Lack: capture is held");
        assert_no_secret(&system);
        system.set_scope(excluding(&[pattern]));
        let mut source = system.open().unwrap();
        system.journal.catch_up(&mut *source).unwrap();
        assert_no_secret(&system);
        assert_has(system.take_lines().join("; "), &format!("{table}(3,c"));
    }
}

#[test]
fn a_rename_that_was_undone_lets_nothing_out() {
    let mut system = started();
    system.sql(
        "ALTER TABLE t RENAME pin TO code; INSERT INTO t VALUES (2, 'secret', 'b');
         ALTER TABLE t RENAME code TO pin",
    );
    assert_eq!(system.run(), ["t t; r t(1,a); r t(2,b)"]);
}

#[test]
fn the_operator_can_let_a_renamed_column_out() {
    let mut system = started();
    system.sql("ALTER TABLE t RENAME pin TO code");
    system.admin.accept_table_changes().unwrap();
    assert_eq!(system.run(), ["t t; r t(1,secret,a)"]);
}

#[test]
fn what_happens_to_an_excluded_column_sends_nothing_anew() {
    let mut system = started();
    system.sql("ALTER TABLE t DROP pin");
    assert_eq!(system.run(), [""; 0]);
    system.sql("ALTER TABLE t ADD pin text DEFAULT 'secret'; INSERT INTO t VALUES (2, 'b')");
    assert_eq!(system.run(), ["c t(2,b)"]);
}
