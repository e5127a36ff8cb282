//! Migrations that another program runs.

use tjnl_model::admin::{Admin, Severity};
use tjnl_model::{FaultKind, Remedy};

use crate::gaps::{WRITE, each_way};
use crate::support::{Rig, assert_fault};

const REBUILD: &str = "CREATE TABLE new__t (id INTEGER PRIMARY KEY, v, w NOT NULL);
    INSERT INTO new__t SELECT *, 7 FROM t; DROP TABLE t; ALTER TABLE new__t RENAME TO t";

#[test]
fn whatever_a_tool_does_the_replay_equals_the_tables() {
    let scripts = [
        REBUILD,
        "ALTER TABLE t DROP v",
        "ALTER TABLE t DROP v; ALTER TABLE t ADD v",
        "ALTER TABLE t RENAME TO n; CREATE TABLE t (id INTEGER PRIMARY KEY)",
        "CREATE TABLE n AS SELECT 1 AS id; DROP TABLE t; ALTER TABLE n RENAME TO t",
        "CREATE UNIQUE INDEX i ON t (v); REPLACE INTO t VALUES (9, 'a')",
        "CREATE TRIGGER g AFTER DELETE ON t BEGIN SELECT RAISE(IGNORE); END; DELETE FROM t",
    ];
    for script in scripts {
        each_way(|rig| {
            rig.app.run(WRITE);
            rig.tool(script).unwrap();
            assert_eq!(rig.drain()[0], "c t(3,NULL)", "{script}");
            rig.changes("UPDATE t SET id = -id");
        });
    }
}

#[test]
fn only_what_changed_is_sent_anew() {
    let mut rig = Rig::new(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v); CREATE TABLE same AS SELECT 1 AS v;
         CREATE TABLE written AS SELECT 1 AS v; CREATE TABLE altered (a, b); CREATE TABLE old (v)",
    );
    let script = "UPDATE written SET v = 2; ALTER TABLE altered DROP b; DROP TABLE old; VACUUM";
    let migrated = rig.tool(&format!("{REBUILD}; {script}; CREATE INDEX i ON same (v)")).unwrap();
    assert_eq!(migrated.reloaded, ["t", "written"]);
    assert_eq!((migrated.altered, migrated.dropped), (vec!["altered".into()], vec!["old".into()]));
    assert_eq!(rig.drain(), ["t old; t altered; t t; t written; r written(2)"]);
    rig.tool("SELECT 1").unwrap();
    assert_eq!(rig.drain(), [""; 0]);
}

#[test]
fn capture_waits_for_the_tool_and_ends_a_migration_that_was_killed() {
    each_way(|rig| {
        rig.app.run(WRITE);
        let lock = rig.admin.begin_migration().unwrap();
        rig.app
            .run(&format!("{REBUILD}; INSERT INTO _tjnl_trm001_checkpoint (name) VALUES ('X');"));
        assert_fault(&rig.admin.begin_migration().unwrap_err(), FaultKind::Busy, "is running");
        rig.stop();
        let mut source = rig.admin.open(&rig.position()).unwrap();
        rig.journal.read_until(&mut *source, |_, batch| batch.idle && !batch.caught_up).unwrap();
        assert_eq!(rig.journal.entries.len(), 1);

        lock.unlock().unwrap();
        rig.journal.catch_up(&mut *source).unwrap();
        assert_eq!((rig.journal.entries.len(), &*rig.journal.stale[0].1.table), (3, "t"));
        drop(source);
        rig.drain();
        assert_eq!(rig.changes("DELETE FROM t WHERE id = 1"), "d t(1,'a',7)");
    });
}

#[test]
fn each_tool_is_known_by_its_table() {
    let tools = [
        ("django_migrations", "python manage.py migrate"),
        ("alembic_version", "include_name"),
        ("_prisma_migrations", "prisma migrate deploy"),
        ("ar_internal_metadata", "ignore_tables"),
    ];
    for (table, expected) in tools {
        let mut findings = Rig::bare(&format!("CREATE TABLE {table} (v)")).admin.check().unwrap();
        findings.retain(|finding| finding.severity == Severity::Warning);
        assert!(matches!(findings[0].operation, Some(Remedy::MigrateWith { .. })), "{findings:?}");
        let remedies: String = findings.into_iter().filter_map(|finding| finding.remedy).collect();
        assert!(remedies.contains(expected), "{remedies}");
    }
}

#[test]
fn a_generated_column_with_another_expression_is_a_table_change() {
    let mut rig = Rig::new(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n, g AS (n * 2)); INSERT INTO t VALUES (1, 1), (2, 2)",
    );
    assert_eq!(
        rig.tool("ALTER TABLE t DROP g; ALTER TABLE t ADD g AS (n * 3)").unwrap().altered,
        ["t"]
    );
    assert_eq!(rig.drain(), ["t t; r t(1,1,3); r t(2,2,6)"]);
    rig.tool("CREATE INDEX i ON t (n)").unwrap();
    assert_eq!(rig.drain(), [""; 0]);
}
