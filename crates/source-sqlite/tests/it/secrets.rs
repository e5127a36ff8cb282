//! An excluded column's values stay out, whatever becomes of its name.

use tjnl_model::FaultKind;
use tjnl_model::admin::{Admin, Install, Severity};
use tjnl_model::scope::{Definition, Scope};

use crate::support::{Rig, assert_fault};

const REBUILD_AND_RENAME: &str = "CREATE TABLE n (id INTEGER PRIMARY KEY, name, code);
    INSERT INTO n SELECT * FROM users; DROP TABLE users; ALTER TABLE n RENAME TO users;";

fn excluding(patterns: &[&str]) -> Definition {
    Definition::everything().exclude_columns(patterns.iter().copied())
}

fn users() -> Rig {
    let mut rig = Rig::bare(
        "CREATE TABLE users (id INTEGER PRIMARY KEY, name, pin UNIQUE);
         INSERT INTO users VALUES (1, 'ann', 'hush')",
    );
    rig.scope(Scope::new([excluding(&["users.pin"])]));
    rig.install(&Install::default());
    rig
}

/// Asserts that a write and a snapshot of the table give its rows without the secret.
#[track_caller]
fn assert_kept(rig: &mut Rig, table: &str) {
    let mut entries = rig.entries();
    rig.app.run(&format!("SELECT count(*) FROM sqlite_schema; UPDATE {table} SET name = 'bo';"));
    assert!(!rig.app.run("SELECT * FROM _tjnl_trm001_log;").contains("hush"));
    rig.admin.snapshot(&Default::default()).unwrap();
    entries.extend(rig.entries());
    let all = entries.concat();
    assert!(all.contains(&format!("u {table}(1,'bo'")) && !all.contains("hush"), "{entries:?}");
}

#[test]
fn an_exclusion_follows_renames_whoever_makes_them() {
    let renames = "ALTER TABLE users RENAME pin TO \"a code\"; ALTER TABLE users RENAME TO people;";
    let rebuild = "CREATE TABLE n (id INTEGER PRIMARY KEY, name, \"a code\", more);
        INSERT INTO n SELECT *, 0 FROM people; DROP TABLE people; ALTER TABLE n RENAME TO people";
    for way in 0..4 {
        let mut rig = users();
        match way {
            0 => drop(rig.app.run(renames)),
            1 => drop((rig.entries(), rig.app.run(renames))),
            2 => drop(rig.admin.migrate(renames).unwrap()),
            _ => drop(rig.tool(renames).unwrap()),
        }
        assert_kept(&mut rig, "people");
        rig.tool(rebuild).unwrap();
        assert_kept(&mut rig, "people");

        let mut afresh = Install::default();
        afresh.restart = true;
        rig.app.run("DROP TABLE _tjnl_trm001_notes;");
        rig.install(&afresh);
        assert_kept(&mut rig, "people");
    }
}

#[test]
fn where_it_cannot_be_followed_capture_is_held_until_the_column_is_named() {
    let cases = [
        (REBUILD_AND_RENAME, "users.code", "users"),
        ("CREATE TABLE p AS SELECT * FROM users; DROP TABLE users;", "p.pin", "p"),
        ("CREATE TABLE tmp AS SELECT * FROM users;", "tmp.pin", "users"),
        (
            "CREATE TABLE new__users AS SELECT id, name, pin AS p FROM users;",
            "new__users.p",
            "users",
        ),
        (
            "ALTER TABLE users RENAME TO old; CREATE TABLE users AS SELECT id, name, pin AS code FROM old;",
            "users.code",
            "users",
        ),
        (
            "CREATE TABLE n AS SELECT id, name, pin AS was, 0 AS pin FROM users; DROP TABLE users;
             ALTER TABLE n RENAME TO users;",
            "users.was",
            "users",
        ),
    ];
    for (sql, pattern, table) in cases {
        let mut rig = users();
        let cause = "may be the one that \"users.pin\"";
        assert_fault(&rig.admin.migrate(sql).unwrap_err(), FaultKind::Failed, cause);
        assert_fault(&rig.tool(sql).unwrap_err(), FaultKind::Transient, cause);
        rig.assert_held(cause);
        assert_fault(
            &rig.admin.snapshot(&Default::default()).unwrap_err(),
            FaultKind::Transient,
            cause,
        );
        rig.scope(Scope::new([excluding(&["users.pin", pattern])]));
        assert_kept(&mut rig, table);
    }
}

#[test]
fn a_rename_that_would_show_it_to_one_more_queue_holds() {
    let mut rig = users();
    rig.scope(Scope::new([excluding(&["users.pin"]), excluding(&[])]));
    rig.entries();
    rig.app.run("ALTER TABLE users RENAME pin TO code;");
    rig.assert_held("\"code\"");
}

#[test]
fn dropping_it_is_no_error() {
    let mut rig = users();
    rig.tool(
        "CREATE TABLE n (id INTEGER PRIMARY KEY, name); INSERT INTO n SELECT id, name FROM users;
         DROP TABLE users; ALTER TABLE n RENAME TO users",
    )
    .unwrap();
    assert_kept(&mut rig, "users");
    rig.admin.migrate("ALTER TABLE users ADD pin DEFAULT 'hush'").unwrap();
    assert_kept(&mut rig, "users");
    rig.app.run("SELECT count(*) FROM sqlite_schema; ALTER TABLE users DROP pin;");
    rig.stop();
    assert_kept(&mut rig, "users");
}

#[test]
fn a_misspelt_pattern_is_refused_at_the_start_and_holds_later() {
    let mut rig = users();
    rig.scope(Scope::new([excluding(&["users.pni", "*_key"])]));
    let severities = rig.admin.check().unwrap().into_iter().map(|finding| finding.severity);
    assert_eq!(severities.collect::<Vec<_>>()[..2], [Severity::Warning, Severity::Lack]);
    let cause = "\"users.pni\" in exclude_columns matches no column";
    assert_fault(&rig.admin.install(&Install::default()).unwrap_err(), FaultKind::Config, cause);
    rig.assert_held(cause);
    rig.scope(Scope::new([excluding(&["users.pin"])]));
    assert_kept(&mut rig, "users");
}

/// A table whose secret is not its last column.
fn users_with(pattern: &str) -> Rig {
    let mut rig = Rig::bare(
        "CREATE TABLE users (id INTEGER PRIMARY KEY, password, name, z);
         INSERT INTO users VALUES (1, 'hush', 'ann', 0)",
    );
    rig.scope(Scope::new([excluding(&[pattern])]));
    rig.install(&Install::default());
    rig
}

fn rebuild(table: &str, columns: &str, values: &str) -> String {
    format!(
        "CREATE TABLE n (id INTEGER PRIMARY KEY, {columns});
         INSERT INTO n SELECT id, {values} FROM {table};
         DROP TABLE {table}; ALTER TABLE n RENAME TO {table};"
    )
}

/// Asserts that a file is refused, and that after a tool capture is held until `column` is named.
#[track_caller]
fn assert_held_for(pattern: &str, sql: &str, (table, column): (&str, &str)) {
    let mut rig = users_with(pattern);
    let cause = format!("may be the one that {pattern:?}");
    assert_fault(&rig.admin.migrate(sql).unwrap_err(), FaultKind::Failed, &cause);
    assert_fault(&rig.tool(sql).unwrap_err(), FaultKind::Transient, &cause);
    rig.assert_held(&cause);
    rig.scope(Scope::new([excluding(&[pattern, &format!("{table}.{column}")])]));
    assert_kept(&mut rig, table);
}

#[test]
fn a_new_column_of_its_name_does_not_pass_for_it() {
    for (columns, values) in [
        ("name, legacy, password", "name, legacy, ''"),
        ("name, password, legacy", "name, '', legacy"),
    ] {
        let rebuild = rebuild("users", columns, values);
        let sql = format!("ALTER TABLE users RENAME password TO legacy; {rebuild}");
        assert_held_for("users.password", &sql, ("users", "legacy"));
    }
}

#[test]
fn a_hold_names_the_rule_whose_column_has_gone() {
    let mut rig = users_with("users.password");
    rig.scope(Scope::new([excluding(&["users.password", "users.z"])]));
    rig.entries();
    rig.tool(&rebuild("users", "other, password, name", "z, password, name")).unwrap_err();
    rig.assert_held("may be the one that \"users.z\"");
}

#[test]
fn a_hold_for_a_rule_that_still_matches_can_be_ended_without_giving_that_up() {
    let mut rig = users_with("users.password");
    rig.tool(&rebuild("users", "more, password, name, z", "0, password, name, z")).unwrap_err();
    rig.assert_held("still matches the column \"password\" of users");
    rig.scope(Scope::new([excluding(&["users.PASSWORD"])]));
    let mut entries = rig.entries();
    rig.admin.snapshot(&Default::default()).unwrap();
    entries.extend(rig.entries());
    let all = entries.concat();
    assert!(all.contains("r users(1,0,'ann',0)") && !all.contains("hush"), "{entries:?}");
}

#[test]
fn a_rebuild_that_only_adds_or_moves_a_column_passes() {
    for (columns, values) in [
        ("password, name, z, more", "password, name, z, 0"),
        ("name, z, password", "name, z, password"),
    ] {
        let (mut rig, sql) = (users_with("users.password"), rebuild("users", columns, values));
        rig.tool(&sql).unwrap();
        assert_kept(&mut rig, "users");
        users_with("users.password").admin.migrate(&sql).unwrap();
    }
}

#[test]
fn a_new_table_of_its_tables_name_does_not_pass_for_that() {
    let sql = format!(
        "ALTER TABLE users RENAME TO accounts; {}
         CREATE TABLE users (id INTEGER PRIMARY KEY, password, name, z);",
        rebuild("accounts", "password, name", "password, name")
    );
    assert_held_for("users.password", &sql, ("accounts", "password"));
}

#[test]
fn a_match_settles_only_its_own_table() {
    let sql = format!(
        "ALTER TABLE users RENAME password TO pw; ALTER TABLE users RENAME TO accounts; {}
         CREATE TABLE other (id INTEGER PRIMARY KEY, password);",
        rebuild("accounts", "pw, name", "pw, name")
    );
    assert_held_for("*.password", &sql, ("accounts", "pw"));
}

#[test]
fn a_new_column_of_its_name_does_not_pass_for_it_in_a_renamed_table() {
    let sql = format!(
        "ALTER TABLE users RENAME password TO legacy; ALTER TABLE users RENAME TO accounts; {}",
        rebuild("accounts", "name, legacy, password", "name, legacy, ''")
    );
    assert_held_for("*.password", &sql, ("accounts", "legacy"));
}
