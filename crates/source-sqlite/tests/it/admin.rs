//! Installing, sharing a database, and leaving it.

use tjnl_model::FaultKind;
use tjnl_model::admin::{Admin, Install};
use tjnl_model::scope::{Definition, Scope};
use tjnl_testkit::Recorder;

use crate::support::{Rig, WAL, admin, assert_fault, show};

#[test]
fn a_path_that_is_no_database_is_refused_and_none_is_created() {
    let dir = tempfile::tempdir().unwrap();
    let install = |name: &str| {
        admin(&dir.path().join(name), "A", 1).install(&Install::default()).unwrap_err()
    };
    assert_fault(&install("typo.db"), FaultKind::Config, "typo.db: there is no such file");
    assert_fault(&install(""), FaultKind::Config, "it is not a file");
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    std::fs::write(dir.path().join("notes"), "no database\n".repeat(20)).unwrap();
    assert_fault(&install("notes"), FaultKind::Failed, "not a database");
}

#[test]
fn detach_and_a_failed_install_leave_the_database_as_it_was() {
    let mut rig = Rig::bare(
        "CREATE TABLE t (v); CREATE TRIGGER a INSERT ON t BEGIN SELECT 1; END;
         CREATE TRIGGER b BEFORE INSERT ON t BEGIN SELECT 2; END; INSERT INTO t VALUES (1)",
    );
    let before = rig.app.run(".dump");
    rig.scope(Scope::new([Definition::new(["t", "typo"])]));
    assert_fault(
        &rig.admin.install(&Install::default()).unwrap_err(),
        FaultKind::Config,
        "no table \"typo\"",
    );
    assert_eq!(rig.app.run(".dump"), before);

    rig.scope(Scope::everything());
    rig.install(&Install::default());
    assert!(rig.admin.detach().unwrap().contains(&"table _tjnl_trm001_log".to_owned()));
    assert_eq!(rig.app.run(".dump"), before);
    assert_eq!(rig.admin.detach().unwrap(), [""; 0]);
    rig.assert_gap("is not installed");
}

#[test]
fn installing_again_loses_nothing() {
    let mut rig = Rig::new("CREATE TABLE t (v)");
    rig.app.run("INSERT INTO t VALUES (1);");
    rig.install(&Install::default());
    assert_eq!(rig.drain(), ["c t(1)"]);
}

#[test]
fn two_systems_capture_one_database_apart() {
    let mut rig = Rig::new(&format!(
        "{WAL} CREATE TABLE t (v UNIQUE); CREATE TRIGGER g BEFORE INSERT ON t BEGIN SELECT 1; END"
    ));
    rig.drain();
    let (mut other, mut journal) = (admin(&rig.path, "TRM00", 2), Recorder::default());
    let installed = other.install(&Install::default()).unwrap();
    assert_eq!(installed.tables, ["t"]);
    rig.app.run("INSERT INTO t VALUES (1), (2); REPLACE INTO t VALUES (1);");
    let expected = ["c t(1); c t(2)", "d t(1); c t(1)"];
    assert_eq!(rig.drain(), expected);
    rig.stop();
    journal.catch_up(&mut *other.open(&installed.position).unwrap()).unwrap();
    assert_eq!(journal.entries.iter().map(show).collect::<Vec<_>>(), expected);
    other.detach().unwrap();
    assert_eq!(rig.changes("INSERT INTO t VALUES (3)"), "c t(3)");
}

#[test]
fn a_namesake_is_refused_unless_it_restarts() {
    let mut rig = Rig::new("CREATE TABLE t (v)");
    let (mut namesake, mut options) = (admin(&rig.path, "trm001", 2), Install::default());
    let message = "another system named TRM001";
    assert!(namesake.check().unwrap()[0].message.contains(message));
    assert_fault(&namesake.install(&options).unwrap_err(), FaultKind::Config, message);
    assert_fault(&namesake.detach().unwrap_err(), FaultKind::Config, message);
    assert_fault(&namesake.migrate("").unwrap_err(), FaultKind::Config, message);
    assert_eq!(rig.changes("INSERT INTO t VALUES (1)"), "c t(1)");

    options.restart = true;
    namesake.install(&options).unwrap();
    rig.assert_gap("started afresh");
}

#[test]
fn newer_formats_are_refused_untouched() {
    let mut rig = Rig::new("CREATE TABLE t (v)");
    let mut position = rig.position();
    position[0] += 1;
    assert_fault(&rig.admin.open(&position).err().unwrap(), FaultKind::Config, "newer tjnl");

    rig.app.run("UPDATE _tjnl_trm001_state SET format = 3;");
    let (before, mut options) = (rig.app.run(".dump"), Install::default());
    options.restart = true;
    assert_fault(&rig.try_drain().unwrap_err(), FaultKind::Failed, "upgrade tjnl");
    assert_fault(&rig.admin.install(&options).unwrap_err(), FaultKind::Failed, "upgrade tjnl");
    assert_fault(&rig.admin.detach().unwrap_err(), FaultKind::Failed, "upgrade tjnl");
    assert_eq!(rig.app.run(".dump"), before);
}

#[test]
fn a_database_reached_through_a_link_has_exact_commits() {
    let mut rig = Rig::new(&format!("{WAL} CREATE TABLE t (v)"));
    let link = rig.dir.path().join("file:link?mode=memory");
    std::os::unix::fs::symlink(&rig.path, &link).unwrap();
    rig.admin = admin(&link, "TRM001", 1);
    rig.app.run("INSERT INTO t VALUES (1); INSERT INTO t VALUES (2);");
    assert_eq!(rig.drain(), ["c t(1)", "c t(2)"]);
}

#[test]
fn many_tables_take_few_statements_and_are_captured_migrated_and_left_as_they_were() {
    let tables: String =
        (0..100).map(|n| format!("CREATE TABLE t{n} (id PRIMARY KEY, pin);")).collect();
    let mut rig = Rig::bare(&format!(
        "{WAL} BEGIN; {tables} CREATE TRIGGER own BEFORE INSERT ON T7 BEGIN DELETE FROM t8; END; COMMIT"
    ));
    let before = rig.app.run("SELECT type, name, lower(tbl_name), sql FROM sqlite_schema;");
    rig.scope(Scope::new([Definition::everything().exclude_columns(["pin"])]));
    rig.install(&Install::default());
    // The application's connection has been open all along.
    rig.app.run("INSERT INTO t8 VALUES (1, 2); INSERT INTO t7 VALUES (3, 4);");
    assert_eq!(rig.entries().join("; ").replace("merged: ", ""), "c t8(1); d t8(1); c t7(3)");
    rig.tool("ALTER TABLE t0 RENAME pin TO code").unwrap();
    rig.app.run("INSERT INTO t0 VALUES (5, 6);");
    assert!(rig.entries().concat().contains("t0(5)"));
    rig.stop();
    rig.app.run("ALTER TABLE t0 RENAME code TO pin;");
    rig.admin.detach().unwrap();
    assert_eq!(rig.app.run("SELECT type, name, lower(tbl_name), sql FROM sqlite_schema;"), before);
    assert_eq!(rig.app.run("PRAGMA integrity_check;").trim(), "ok");
    // Each statement that changes the schema reads all of it, and raises this by one.
    let statements: u32 = rig.app.run("PRAGMA schema_version;").trim().parse().unwrap();
    assert!(statements < 300, "{statements}");
}
