//! Kinds of tables, columns and values.

use tjnl_model::admin::{Admin, Install, Severity};
use tjnl_model::scope::{Definition, Scope};
use tjnl_model::{FaultKind, Value};
use tjnl_testkit::Recorded;

use crate::support::{MODES, Rig, WAL, assert_fault};

#[test]
fn values_keep_their_storage_class() {
    let mut rig = Rig::new("CREATE TABLE t (i INTEGER, r REAL, t TEXT, any)");
    let changes = rig.changes(
        "INSERT INTO t VALUES ('seven', 2, x'00ff', 9e999),
           (9223372036854775807, 0.30000000000000004, CAST(x'610062' AS TEXT), 2.0),
           (x'', '', CAST(x'61ff' AS TEXT), NULL)",
    );
    assert_eq!(
        changes,
        "c t('seven',2.0,x'00ff',inf); c t(9223372036854775807,0.30000000000000004,'a\\0b',2.0); \
         c t(x'','',text'61ff',NULL)"
    );
}

#[test]
fn columns_carry_their_declared_types_and_keys() {
    let mut rig = Rig::new("CREATE TABLE t (id INTEGER PRIMARY KEY, at DATETIME, n NUMERIC(10,2))");
    rig.drain();
    let columns = rig.journal.tables[0].columns().iter();
    let found: Vec<_> =
        columns.map(|c| format!("{} {} {}", c.source_type, c.column_type, c.key)).collect();
    assert_eq!(
        found,
        ["INTEGER bigint true", "DATETIME text false", "NUMERIC(10,2) decimal(10,2) false"]
    );
}

#[test]
fn a_change_has_the_time_at_which_it_was_made() {
    let mut rig = Rig::new("CREATE TABLE t (at)");
    rig.app.run("INSERT INTO t VALUES (strftime('%Y-%m-%d %H:%M:%f', 'now'));");
    let entries = rig.try_drain().unwrap();
    let [Recorded::Transaction(changes, commit)] = &entries[..] else { panic!("{entries:?}") };
    let Value::Text(written) = changes[0].1.new_row().unwrap()[0].value() else { panic!() };
    assert_eq!(commit.time, Some(written.parse().unwrap()));
}

#[test]
fn a_row_with_null_in_its_key_is_never_updated_by_key() {
    let mut rig = Rig::new(
        "CREATE TABLE t (k TEXT PRIMARY KEY, v); INSERT INTO t VALUES (NULL, 1), (NULL, 2)",
    );
    assert_eq!(rig.changes("UPDATE t SET v = 3 WHERE v = 1"), "d t(NULL,1); c t(NULL,3)");
}

#[test]
fn a_table_without_a_key_has_none_and_survives_vacuum() {
    let mut rig =
        Rig::new(&format!("{WAL} CREATE TABLE t (v); INSERT INTO t VALUES (0), (1), (1)"));
    rig.changes("DELETE FROM t WHERE v = 0");
    rig.app.run("VACUUM;");
    assert_eq!(rig.changes("DELETE FROM t"), "d t(1); d t(1)");
    assert!(!rig.journal.tables[0].has_key());
}

#[test]
fn any_legal_name_works() {
    let schema = r#"CREATE TABLE "a""; DROP TABLE x; --" ("it's" UNIQUE, "rowid", "表 1", "", v1, op);
        CREATE TABLE new (old UNIQUE, k1); CREATE TABLE old (new UNIQUE);
        CREATE TABLE "" (a); CREATE TABLE _tjnl_notes (a)"#;
    let mut rig = Rig::new(schema);
    rig.app.run(
        r#"REPLACE INTO "a""; DROP TABLE x; --" VALUES (1,2,3,4,5,6), (1,0,0,0,0,0);
        REPLACE INTO new VALUES (1, 2), (1, 3); INSERT INTO "" VALUES (1);
        INSERT INTO _tjnl_notes VALUES (1);
        INSERT INTO old VALUES (1), (2); UPDATE OR REPLACE old SET new = 3;"#,
    );
    assert_eq!(rig.drain()[0].matches("c ").count(), 8);
}

#[test]
fn the_widest_table_works_in_stream_and_snapshot() {
    for mode in MODES {
        let columns: Vec<_> = (1..2000).map(|n| format!("c{n} DEFAULT {n}")).collect();
        let mut rig = Rig::new(&format!(
            "{mode} CREATE TABLE t (id INTEGER PRIMARY KEY, {})",
            columns.join(",")
        ));
        let changes = rig.changes(
            "INSERT INTO t (id) SELECT value FROM generate_series(1, 80);
             REPLACE INTO t (id, c1999) VALUES (1, 'x'); UPDATE t SET c1000 = 'y' WHERE id = 2",
        );
        assert_eq!(changes.split("; ").count(), 83);
        assert_eq!(rig.restart()[0].matches("r t").count(), 80);
    }
}

#[test]
fn a_utf16_database_gives_the_same_text() {
    let mut rig =
        Rig::new(&format!("PRAGMA encoding = 'UTF-16le'; {WAL} CREATE TABLE 表 (v TEXT)"));
    assert_eq!(rig.changes("INSERT INTO 表 VALUES ('𠮷é')"), "c 表('𠮷é')");
}

#[test]
fn functions_and_collations_that_only_the_application_has_do_not_matter() {
    let mut rig = Rig::new(
        "CREATE TABLE t (a TEXT COLLATE uint UNIQUE, b); CREATE UNIQUE INDEX i ON t (sha3(b));
         INSERT INTO t VALUES ('1', 'x'), ('2', 'y')",
    );
    let changes = rig.changes("REPLACE INTO t VALUES ('01', 'y')");
    assert_eq!(changes.matches("d t").count(), 2, "{changes}");
    assert_eq!(rig.restart(), ["t t; r t('01','y')"]);
}

#[test]
fn what_cannot_be_captured_is_skipped_under_a_wildcard_and_refused_by_name() {
    let mut rig = Rig::bare(
        "CREATE TABLE t (a); CREATE VIEW v AS SELECT 1; CREATE VIRTUAL TABLE f USING fts5(a);
         CREATE TABLE hidden (rowid, _rowid_, oid)",
    );
    let findings = rig.admin.check().unwrap();
    assert!(findings.iter().all(|finding| finding.severity == Severity::Note));
    for (name, what) in [("v", "a view"), ("f", "a virtual table"), ("hidden", "a table whose")] {
        let text = format!("{name:?} is {what}");
        assert!(findings.iter().any(|finding| finding.message.starts_with(&text)), "{findings:?}");
        rig.scope(Scope::new([Definition::new([name])]));
        assert_eq!(rig.admin.check().unwrap()[0].severity, Severity::Lack);
        assert_fault(
            &rig.admin.install(&Install::default()).unwrap_err(),
            FaultKind::Config,
            &text,
        );
    }
    rig.scope(Scope::everything());
    assert_eq!(rig.admin.install(&Install::default()).unwrap().tables, ["t"]);
}

#[test]
fn an_excluded_column_never_leaves_its_table() {
    let mut rig = Rig::bare(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, secret UNIQUE); INSERT INTO t VALUES (1, 'hush')",
    );
    rig.scope(Scope::new([Definition::everything().exclude_columns(["id"])]));
    assert_fault(&rig.admin.check().unwrap_err(), FaultKind::Config, "part of the key");

    rig.scope(Scope::new([Definition::everything().exclude_columns(["t.secret"])]));
    let mut options = Install::default();
    options.snapshot = true;
    rig.install(&options);
    assert_eq!(rig.entries(), ["t t; r t(1)"]);
    rig.app.run("REPLACE INTO t VALUES (2, 'hush'); INSERT OR IGNORE INTO t VALUES (3, 'hush');");
    assert_eq!(rig.app.run(".dump").matches("hush").count(), 1);
    assert_eq!(rig.entries(), ["merged: d t(1); c t(2)"]);
}

#[test]
fn a_changed_scope_takes_effect_at_the_next_open() {
    let mut rig = Rig::bare("CREATE TABLE a (v); CREATE TABLE b (v); INSERT INTO b VALUES (0)");
    rig.scope(Scope::new([Definition::new(["a"])]));
    rig.install(&Install::default());
    let write = "INSERT INTO a VALUES (1); INSERT INTO b VALUES (2);";
    rig.app.run(write);
    rig.scope(Scope::new([Definition::new(["B"])]));
    assert_eq!(rig.entries(), ["c a(1)", "t b; r b(0); r b(2)"]);
    rig.app.run(write);
    assert_eq!(rig.entries(), ["c b(2)"]);
}

#[test]
fn latin1_in_a_comment_is_harmless_and_elsewhere_is_named() {
    let mut rig = Rig::bare("");
    let script = rig.dir.path().join("latin1.sql");
    std::fs::write(&script, b"CREATE TABLE a (v /* caf\xe9 */);\nCREATE TABLE b (caf\xe9);\n")
        .unwrap();
    rig.app.run(&format!(".read '{}'", script.display()));
    assert!(
        rig.admin.check().unwrap()[0]
            .message
            .contains("\"b\" is a table whose definition is not UTF-8")
    );
    assert_eq!(rig.admin.install(&Install::default()).unwrap().tables, ["a"]);
}

#[test]
fn a_table_that_cannot_be_captured_is_stale() {
    let mut rig = Rig::new("CREATE TABLE t (a); CREATE TABLE hidden (rowid, _rowid_, oid)");
    rig.app.run("INSERT INTO _tjnl_trm001_checkpoint (name) VALUES ('END');");
    rig.drain();
    assert_eq!(rig.journal.stale[0].1.table, "hidden");
    assert_eq!(rig.admin.lag(&rig.position()).unwrap().findings[0].severity, Severity::Lack);
}
