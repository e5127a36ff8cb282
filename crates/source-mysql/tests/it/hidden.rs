//! A hidden column's values never arrive, whatever is done to its name or its table.

use tjnl_model::rules::{Mask, MaskRule};
use tjnl_model::scope::{Definition, Scope};
use tjnl_testkit::mysql::Kind;

use crate::support::{System, assert_has, on_both};

const COLUMNS: &str = "(id int PRIMARY KEY, name varchar(9), pin varchar(9))";

fn excluding(patterns: &[&str]) -> Scope {
    Scope::new([Definition::everything().exclude_columns(patterns.iter().copied())])
}

fn started(kind: Kind, scope: Scope) -> System {
    let mut system = System::new(
        kind,
        &format!("CREATE TABLE users {COLUMNS}; INSERT INTO users VALUES (1, 'a', 'secret')"),
    );
    system.set_scope(scope);
    system.install(|_| {}).unwrap();
    system
}

#[track_caller]
fn assert_held(system: &mut System, words: &str) {
    let hold = system.try_run().unwrap_err();
    assert!(hold.why_held().is_some(), "{hold}");
    assert_has(hold, words);
    assert!(!format!("{:?}", system.journal).contains("secret"));
    assert_has(system.status(), words);
}

#[test]
fn an_exclusion_follows_its_column_through_renames_and_online_rebuilds() {
    on_both(|kind| {
        let mut system = started(kind, excluding(&["users.pin"]));
        let rebuild = |create: &str, alter: &str| {
            format!(
                "CREATE TABLE _users_new {create}; ALTER TABLE _users_new {alter};
                 INSERT INTO _users_new SELECT * FROM users;
                 RENAME TABLE users TO _users_old, _users_new TO users; DROP TABLE _users_old"
            )
        };
        for statements in [
            rebuild(COLUMNS, "CHANGE pin name varchar(9), CHANGE name other varchar(9)"),
            rebuild("LIKE users", "RENAME COLUMN name TO code"),
            "ALTER TABLE users RENAME COLUMN code TO other, RENAME COLUMN other TO code".to_owned(),
            "RENAME TABLE users TO people; UPDATE people SET id = 2; RENAME TABLE people TO users"
                .to_owned(),
        ] {
            system.sql(&statements);
            let lines = system.run().join("; ");
            assert!(lines.contains(",a)") && !lines.contains("secret"), "{lines}");
        }
        system.set_scope(excluding(&[]));
        assert_eq!(system.run(), ["t users; r users(2,a,secret)"]);
    });
}

#[test]
fn a_copy_or_an_unlogged_rename_holds_capture_until_a_pattern_names_it() {
    on_both(|kind| {
        let mut system = started(kind, excluding(&["users.pin"]));
        system.sql("UPDATE users SET name = 'b'; CREATE TABLE backup AS SELECT * FROM users");
        assert_held(&mut system, "backup looks like a copy of users");
        assert_eq!(system.take_lines(), ["u users(1,a)(1,b)"]);
        system.set_scope(excluding(&["users.pin", "backup.pin"]));
        assert_eq!(system.run(), ["c backup(1,b)"]);

        system.sql("SET sql_log_bin = 0; ALTER TABLE users RENAME COLUMN pin TO code");
        system.sql("INSERT INTO users VALUES (2, 'c', 'secret')");
        assert_held(&mut system, "\"code\" of users");
        system.set_scope(excluding(&["users.pin", "backup.pin", "users.code"]));
        assert_eq!(system.run(), ["c users(2,c)", "t users; r users(1,b); r users(2,c)"]);

        system.sql("SET sql_log_bin = 0; ALTER TABLE backup RENAME COLUMN pin TO old, ADD pin int");
        assert_held(&mut system, "\"old\" of backup");

        system.set_scope(excluding(&["users.pin", "backup.pin", "users.code", "users.tpyo"]));
        assert_held(&mut system, "tpyo");
    });
}

#[test]
fn a_rename_that_outruns_a_mask_holds_capture() {
    on_both(|kind| {
        let mut definition = Definition::everything();
        definition.rules.masks = vec![MaskRule::new("users.pin", Mask::Null)];
        let mut system = started(kind, Scope::new([definition]));
        system.sql("ALTER TABLE users RENAME COLUMN pin TO code; UPDATE users SET id = 2");
        assert_held(&mut system, "in mask matched before a rename");
    });
}
