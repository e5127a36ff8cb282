//! A hidden column's values never arrive, whatever is done to its name or its table.

use tjnl_model::rules::{Mask, MaskRule};
use tjnl_model::scope::{Definition, Scope};
use tjnl_testkit::mysql::{Kind, Server};

use crate::support::{System, assert_has, on_both};

const COLUMNS: &str = "(id int PRIMARY KEY, name varchar(9), pin varchar(9))";

fn excluding(patterns: &[&str]) -> Scope {
    Scope::new([Definition::everything().exclude_columns(patterns.iter().copied())])
}

fn started(kind: Kind, scope: Scope) -> System {
    started_on(Server::shared(kind), scope)
}

fn started_on(server: &Server, scope: Scope) -> System {
    let mut system = System::on(
        server,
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

const SWAP: &str = "ALTER TABLE users RENAME COLUMN pin TO name, RENAME COLUMN name TO pin";
/// The names end in the order that they had.
const SWAP_IN_PLACE: &str =
    "ALTER TABLE users CHANGE pin name varchar(9) AFTER id, CHANGE name pin varchar(9) AFTER name";

#[test]
fn a_swap_of_names_that_was_not_read_holds_capture_until_the_rule_is_written_anew() {
    // tjnl cannot read a name with this sign in this character set.
    let unreadable = format!("SET NAMES dec8; {SWAP_IN_PLACE}, ADD `a~` int");
    let unlogged = format!("SET sql_log_bin = 0; {SWAP}");
    let chain = "ALTER TABLE users RENAME COLUMN pin TO name, RENAME COLUMN name TO other";
    on_both(|kind| {
        // A statement that cannot be read may name any table, so every system on its server sends all anew.
        let server = Server::start(kind, &[]);
        for (statement, is_in_gap, rows) in [
            (SWAP, true, "t users; r users(1,a)"),
            (chain, true, "t users; r users(1,a)"),
            (unlogged.as_str(), false, "t users; r users(1,a)"),
            (unreadable.as_str(), false, "t users; r users(1,a,Null)"),
        ] {
            let mut system = started_on(&server, excluding(&["users.pin"]));
            system.sql(statement);
            if is_in_gap {
                system.restart();
            }
            // The hold outlasts a restart of capture.
            for _ in 0..2 {
                assert_held(&mut system, "may be the one that \"users.pin\"");
            }
            // Hiding a new name as well does not account for the old one.
            system.set_scope(excluding(&["users.pin", "users.oth*"]));
            assert_held(&mut system, "columns of users may have swapped names");
            system.set_scope(excluding(&["users.name"]));
            assert_eq!(system.run(), [rows], "{statement}");
        }
    });
}

#[test]
fn a_swap_that_only_the_types_show_holds_a_mask_too() {
    on_both(|kind| {
        let mut definition = Definition::everything();
        definition.rules.masks = vec![MaskRule::new("users.pin", Mask::Null)];
        let mut system = started(kind, Scope::new([definition]));
        system.sql("ALTER TABLE users MODIFY name char(3)");
        system.run();
        system.sql(&SWAP_IN_PLACE.replace("pin varchar(9)", "pin char(3)"));
        system.restart();
        assert_held(&mut system, "users may have swapped names, so the column \"name\"");
    });
}

#[test]
fn a_hidden_column_that_only_moves_holds_capture_only_if_that_was_not_read() {
    on_both(|kind| {
        let mut system = started(kind, excluding(&["users.pin"]));
        system.sql("ALTER TABLE users MODIFY pin varchar(9) FIRST");
        assert_eq!(system.run(), ["t users; r users(1,a)"]);
        system.sql("ALTER TABLE users ADD more int AFTER id");
        system.restart();
        assert_eq!(system.run(), ["t users; r users(1,Null,a)"]);
        system.sql("ALTER TABLE users MODIFY pin varchar(9) AFTER name");
        system.restart();
        assert_held(&mut system, "change its letter case");
        system.set_scope(excluding(&["USERS.PIN"]));
        assert_eq!(system.run(), ["t users; r users(1,Null,a)"]);
    });
}

#[test]
fn a_table_that_takes_the_name_of_another_in_a_gap_holds_capture() {
    on_both(|kind| {
        let mut system = started(kind, excluding(&["users.pin"]));
        system.sql("CREATE TABLE teams (n int PRIMARY KEY); INSERT INTO teams VALUES (1)");
        assert_eq!(system.run(), ["c teams(1)"]);
        system.sql("DROP TABLE teams; RENAME TABLE users TO teams");
        system.restart();
        assert_held(&mut system, "teams looks like a copy of users");
    });
}
