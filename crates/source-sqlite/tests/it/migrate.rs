//! Migrations.

use tjnl_model::FaultKind;

use crate::support::{MODES, Rig, WAL, assert_fault};

const SCHEMA: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY, v);
    CREATE TABLE child (parent REFERENCES t ON DELETE CASCADE);
    INSERT INTO t VALUES (1, 'a'); INSERT INTO child VALUES (1)";

#[test]
fn each_row_comes_under_the_layout_that_it_was_written_with() {
    for (mode, running) in MODES.into_iter().flat_map(|mode| [(mode, true), (mode, false)]) {
        let mut rig = Rig::new(&format!("{mode} {SCHEMA}"));
        if running {
            rig.drain();
        }
        rig.app.run("INSERT INTO t VALUES (2, 'b');");
        let script = "ALTER TABLE t ADD COLUMN w; UPDATE t SET w = upper(v) WHERE id = 1;
            ALTER TABLE main.\"T\" DROP COLUMN v; ALTER TABLE t RENAME w TO x; INSERT INTO t VALUES (3, 'C')";
        let migrated = rig.admin.migrate(script).unwrap();
        assert_eq!((migrated.statements, migrated.altered), (5, vec!["t".to_owned()]));
        rig.app.run("INSERT INTO t VALUES (4, 'D');");
        let resent = "t t; r t(1,'A'); r t(2,NULL); r t(3,'C'); r t(4,'D')";
        let expected = ["c t(2,'b')", "u t(1,'a','A'); c t(3,'C')", "c t(4,'D')", resent];
        assert_eq!(rig.entries(), expected);
        assert_eq!(rig.journal.tables.last().unwrap().columns()[1].name, "x");
    }
}

#[test]
fn a_rebuild_as_people_save_it_sends_the_table_anew_and_not_the_scaffolding() {
    let mut rig = Rig::new(&format!("{WAL} {SCHEMA}"));
    rig.drain();
    let script =
        "\u{feff}-- rebuild; carefully\n\nPRAGMA foreign_keys = ON;\npragma foreign_keys=off;
        Begin Transaction;
        CREATE TABLE new_t (id INTEGER PRIMARY KEY, v TEXT, edits DEFAULT 0);
        INSERT INTO new_t (id, v) SELECT id, v || ';' FROM t;
        DROP TABLE t;
        ALTER TABLE new_t RENAME TO t;
        CREATE TRIGGER touch AFTER UPDATE OF v ON t BEGIN
          UPDATE t SET edits = CASE WHEN 1 THEN edits + 1 END WHERE id = new.id;
        END;
        PRAGMA foreign_key_check;
        COMMIT;
        PRAGMA foreign_keys = ON; /* done */";
    assert_eq!(rig.admin.migrate(&script.replace('\n', "\r\n")).unwrap().reloaded, ["t"]);
    assert_eq!(rig.drain(), ["t t; r t(1,'a;',0)"]);
    assert_eq!(rig.changes("UPDATE t SET v = 'b'"), "u t(1,'b',0); u t(1,'b',1)");
}

#[test]
fn foreign_keys_act_only_when_the_script_turns_them_on() {
    let cases = [
        ("DELETE FROM t", "d t(1,'a')"),
        ("BEGIN; PRAGMA foreign_keys = ON; DELETE FROM t; END", "d t(1,'a')"),
        ("PRAGMA foreign_keys = 1; DELETE FROM t", "d child(1); d t(1,'a')"),
        ("PRAGMA foreign_keys(true); ALTER TABLE child ADD n; DROP TABLE t", "d child(1,NULL)"),
    ];
    for (script, expected) in cases {
        let mut rig = Rig::new(SCHEMA);
        rig.admin.migrate(script).unwrap();
        assert_eq!(rig.entries()[0], expected, "{script}");
    }
}

#[test]
fn new_renamed_and_dropped_tables_are_reported_and_captured() {
    let mut rig = Rig::new(SCHEMA);
    let script = "CREATE TABLE n AS SELECT 5 AS v; DROP TABLE child; ALTER TABLE t RENAME TO u;
        SAVEPOINT s; DELETE FROM u; ROLLBACK TO s";
    let migrated = rig.admin.migrate(script).unwrap();
    assert_eq!(migrated.reloaded, ["n", "u"]);
    assert_eq!(migrated.dropped, ["child", "t"]);
    rig.app.run("DELETE FROM u;");
    assert_eq!(rig.entries(), ["t n; r n(5); t u; r u(1,'a')", "t child; t t", "d u(1,'a')"]);
}

#[test]
fn a_failed_migration_names_its_line_and_changes_nothing() {
    let cases = [
        ("SELEKT 1", "line 3 of the migration: near \"SELEKT\": syntax error; nothing was changed"),
        ("COMMIT; INSERT INTO t (id) VALUES (1)", "line 3 of the migration: UNIQUE constraint"),
        ("ROLLBACK", "it rolls back"),
        ("BEGIN", "no COMMIT"),
        ("VACUUM", "cannot VACUUM"),
        ("PRAGMA journal_mode = WAL", "outside the migration"),
        ("DELETE FROM t; PRAGMA foreign_key_check", "rows with no parent"),
        ("SELECT 'cut short", "unrecognized token"),
        ("DELETE FROM _tjnl_trm001_log", "tjnl's own"),
    ];
    let mut rig = Rig::new(SCHEMA);
    let before = rig.app.run(".dump");
    for (bad, message) in cases {
        let fault = rig.admin.migrate(&format!("ALTER TABLE t ADD w;\n\n{bad};")).unwrap_err();
        assert_fault(&fault, FaultKind::Failed, message);
        assert_eq!(rig.app.run(".dump"), before);
    }
}

#[test]
fn a_migration_does_not_cover_up_a_gap() {
    let mut rig = Rig::new(SCHEMA);
    rig.app.run("DROP TRIGGER _tjnl_trm001_2_insert;");
    assert_fault(
        &rig.admin.migrate("ALTER TABLE t ADD w").unwrap_err(),
        FaultKind::Gap,
        "triggers dropped",
    );
}

#[test]
fn a_temporary_table_does_not_take_the_triggers_of_its_namesake() {
    let mut rig = Rig::new(SCHEMA);
    rig.admin.migrate("ALTER TABLE t ADD w; CREATE TEMP TABLE t (id, v, w)").unwrap();
    rig.app.run("INSERT INTO t (id, v, w) VALUES (2, 'b', 0);");
    assert_eq!(rig.entries()[0], "c t(2,'b',0)");
}

#[test]
fn migrations_that_change_no_row_do_not_fill_the_log() {
    let mut rig = Rig::new(SCHEMA);
    for script in ["", "-- nothing", "CREATE INDEX i ON t (v)"] {
        rig.admin.migrate(script).unwrap();
    }
    assert_eq!(rig.drain(), [""; 0]);
    rig.stop();
    assert_eq!(rig.app.run("SELECT count(*) FROM _tjnl_trm001_log;"), "2");
}

#[test]
fn a_table_in_which_a_column_takes_the_name_of_another_is_sent_anew() {
    let retype = "ALTER TABLE t ADD c; UPDATE t SET c = 7; ALTER TABLE t DROP v; ALTER TABLE t RENAME c TO v";
    let cases: [&[&str]; 3] = [
        &[retype],
        &["ALTER TABLE t DROP v; ALTER TABLE T ADD V DEFAULT 7"],
        &["ALTER TABLE t DROP v", "ALTER TABLE t ADD v DEFAULT 7"],
    ];
    for scripts in cases {
        let mut rig = Rig::new(SCHEMA);
        let migrated: Vec<_> =
            scripts.iter().map(|script| rig.admin.migrate(script).unwrap()).collect();
        assert_eq!(migrated.last().unwrap().reloaded, ["t"]);
        assert!(rig.entries().iter().any(|it| it.ends_with("t t; r t(1,7)")), "{scripts:?}");
    }
}

#[test]
fn a_lone_carriage_return_ends_a_comment_and_stays_in_a_value() {
    let mut rig = Rig::new(SCHEMA);
    let script = "-- it's old\rUPDATE t -- all\rSET v = 'x\ry';\r-- end\r";
    assert_eq!(rig.admin.migrate(script).unwrap().statements, 1);
    assert_eq!(rig.drain(), ["u t(1,'x\\ry')"]);
    let fault = rig.admin.migrate("-- one\r-- two\r\nSELEKT").unwrap_err();
    assert_fault(&fault, FaultKind::Failed, "line 3");
}

#[test]
fn a_table_whose_rows_were_logged_with_a_passing_column_is_sent_anew() {
    let mut rig = Rig::new(SCHEMA);
    let script = "ALTER TABLE t ADD c DEFAULT 3; UPDATE t SET v = c; ALTER TABLE t DROP c";
    assert_eq!(rig.admin.migrate(script).unwrap().reloaded, ["t"]);
    assert_eq!(rig.entries(), ["u t(1,3,3); t t; r t(1,3)"]);
    rig.admin.migrate("ALTER TABLE t ADD d; ALTER TABLE t DROP d; UPDATE t SET v = 4").unwrap();
    assert_eq!(rig.entries(), ["u t(1,4)"]);
}
