//! Changes behind our back: each is picked up, or is a gap whose remedy works.

use tjnl_model::FaultKind;
use tjnl_model::admin::{Admin, SnapshotRequest};
use tjnl_testkit::sqlite::Shell;

use crate::support::{MODES, Rig, WAL, assert_fault};

const SCHEMA: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY, v); INSERT INTO t VALUES (1, 'a')";
pub(crate) const WRITE: &str = "INSERT INTO t (id) VALUES (NULL);";

/// Runs a case in each journal mode, with capture running and stopped.
pub(crate) fn each_way(case: impl Fn(&mut Rig)) {
    for (mode, running) in MODES.into_iter().flat_map(|mode| [(mode, true), (mode, false)]) {
        let mut rig = Rig::new(&format!("{mode} {SCHEMA}"));
        rig.changes(WRITE);
        if !running {
            rig.stop();
        }
        case(&mut rig);
    }
}

fn assert_gap(sql: &str, cause: &str) {
    each_way(|rig| {
        rig.app.run(sql);
        rig.assert_gap(cause);
        rig.restart();
        assert!(rig.changes(WRITE).starts_with("c t("));
    });
}

#[test]
fn a_rebuilt_table_is_a_gap_even_with_our_triggers_put_back() {
    let rebuild = "CREATE TABLE n (id INTEGER PRIMARY KEY, v); INSERT INTO n SELECT id, 0 FROM t;
        DROP TABLE t; ALTER TABLE n RENAME TO t;";
    assert_gap(rebuild, "\"t\" was dropped and created again");
    each_way(|rig| {
        let triggers = rig
            .app
            .run("SELECT sql || ';' FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = 't';");
        rig.app.run(&format!("{rebuild}\n{triggers}\nVACUUM;"));
        rig.assert_gap("\"t\" was dropped and created again");
    });
}

#[test]
fn a_dropped_trigger_or_table_of_ours_is_a_gap() {
    assert_gap("DROP TRIGGER _tjnl_trm001_1_delete;", "capture triggers dropped");
    assert_gap("DROP TABLE _tjnl_trm001_log;", "_tjnl_trm001_log was dropped");
    assert_gap("DROP TABLE _tjnl_trm001_state;", "_tjnl_trm001_state was dropped");
}

#[test]
fn a_new_index_or_trigger_that_rows_follow_is_a_gap() {
    let cases = [
        ("CREATE UNIQUE INDEX i ON t (v);", "has a new unique index, \"i\""),
        ("CREATE TRIGGER g AFTER INSERT ON t BEGIN SELECT 1; END;", "has a new trigger, \"g\""),
    ];
    for (change, cause) in cases {
        assert_gap(&format!("{change} {WRITE}"), cause);
    }
}

#[test]
fn a_new_trigger_that_can_silence_ours_is_a_gap_with_nothing_in_the_log() {
    for raise in ["IGNORE", "FAIL, 'no'"] {
        each_way(|rig| {
            rig.app.run(&format!(
                "CREATE TRIGGER g AFTER INSERT ON t BEGIN SELECT RAISE({raise}); END;"
            ));
            rig.app.try_run(WRITE);
            assert_eq!(rig.admin.lag(&rig.position()).unwrap().pending_changes, Some(0));
            rig.assert_gap("can keep tjnl's triggers from running");
        });
    }
}

#[test]
fn a_schema_change_that_no_row_has_followed_is_picked_up() {
    each_way(|rig| {
        rig.app.run(
            "ALTER TABLE t ADD COLUMN w; CREATE UNIQUE INDEX i ON t (w); CREATE TABLE n (v);
             CREATE TRIGGER g AFTER INSERT ON t BEGIN UPDATE t SET v = 'g' WHERE id = new.id; END;",
        );
        assert_eq!(rig.drain(), ["t t; r t(1,'a',NULL); r t(2,NULL,NULL)"]);
        rig.app.run(
            "BEGIN; REPLACE INTO t VALUES (7, 0, 1), (8, 0, 1); INSERT INTO n VALUES (1); COMMIT;",
        );
        let expected = "c t(7,0,1); u t(7,'g',1); d t(7,'g',1); c t(8,0,1); u t(8,'g',1); c n(1)";
        assert_eq!(rig.entries()[0].replace("merged: ", ""), expected);
    });
}

#[test]
fn changes_that_do_not_touch_capture_are_no_gap() {
    each_way(|rig| {
        rig.app.run(&format!(
            "CREATE INDEX i ON t (v); CREATE VIEW w AS SELECT * FROM t; ANALYZE; VACUUM; REINDEX;
             CREATE TRIGGER g BEFORE INSERT ON t BEGIN SELECT 1; END; {WRITE}"
        ));
        assert_eq!(rig.drain(), ["c t(3,NULL)"]);
    });
}

#[test]
fn sqlite_itself_refuses_to_drop_a_captured_column() {
    let mut rig = Rig::new(SCHEMA);
    assert!(rig.app.try_run("ALTER TABLE t DROP COLUMN v;").contains("_tjnl_trm001_"));
    assert_eq!(rig.changes(WRITE), "c t(2,NULL)");
}

#[test]
fn a_dropped_table_is_truncated_and_its_successor_starts_empty() {
    each_way(|rig| {
        rig.app.run(&format!("{WRITE} DROP TABLE t;"));
        assert_eq!(rig.entries(), ["c t(3,NULL)", "t t"]);
        rig.app.run("CREATE TABLE t (other);");
        assert_eq!(rig.drain(), ["t t"]);
        assert_eq!(rig.changes("INSERT INTO t VALUES (1)"), "c t(1)");
    });
}

#[test]
fn a_snapshot_of_the_affected_tables_closes_their_gap() {
    each_way(|rig| {
        rig.app
            .run(&format!("CREATE TABLE other (v); {WRITE} DROP TRIGGER _tjnl_trm001_1_delete;"));
        rig.assert_gap("triggers dropped");
        let mut request = SnapshotRequest::default();
        request.tables = vec!["other".to_owned()];
        assert_fault(
            &rig.admin.snapshot(&request).unwrap_err(),
            FaultKind::Gap,
            "triggers dropped",
        );
        (request.tables, request.only_queue) = (vec!["t".to_owned()], Some("Q".to_owned()));
        assert_fault(
            &rig.admin.snapshot(&request).unwrap_err(),
            FaultKind::Gap,
            "triggers dropped",
        );
        request.only_queue = None;
        rig.admin.snapshot(&request).unwrap();
        assert_eq!(rig.entries(), ["c t(3,NULL)", "t t; r t(1,'a'); r t(2,NULL); r t(3,NULL)"]);
    });
}

#[test]
fn a_restart_keeps_the_changes_that_the_log_still_has() {
    let mut rig = Rig::new(SCHEMA);
    rig.app
        .run(&format!("{WRITE} DROP TRIGGER _tjnl_trm001_1_delete; DELETE FROM t WHERE id = 1;"));
    assert_eq!(rig.restart(), ["c t(2,NULL)", "t t; r t(2,NULL)"]);
}

#[test]
fn an_edited_log_is_a_gap() {
    let two_writes = format!("{WRITE} {WRITE}");
    assert_gap(&format!("{two_writes} DELETE FROM _tjnl_trm001_log;"), "");
    assert_gap(&format!("{two_writes} DELETE FROM _tjnl_trm001_log; {WRITE}"), "");
    assert_gap(&format!("{two_writes} DELETE FROM _tjnl_trm001_log WHERE v1 = 3;"), "was edited");
}

#[test]
fn a_restored_database_is_a_gap_even_once_its_row_numbers_are_used_again() {
    each_way(|rig| {
        let backup = rig.dir.path().join("backup.db");
        rig.app.run(&format!(".backup '{}'", backup.display()));
        rig.changes(WRITE);
        rig.app.run(&format!(".restore '{}'\n{}", backup.display(), WRITE.repeat(5)));
        rig.assert_gap("restored from a backup");
        rig.restart();
    });
}

#[test]
fn a_file_put_in_the_place_of_the_database_is_noticed() {
    let mut rig = Rig::new(SCHEMA);
    let backup = rig.dir.path().join("backup.db");
    rig.app.run(&format!(".backup '{}'", backup.display()));
    rig.changes(WRITE);
    std::fs::rename(backup, &rig.path).unwrap();
    assert_fault(&rig.try_drain().unwrap_err(), FaultKind::Transient, "replaced");
    rig.assert_gap("restored from a backup");
}

#[test]
fn a_commit_that_vanishes_from_the_wal_is_a_gap() {
    let mut rig = Rig::new(&format!("{WAL} {SCHEMA}"));
    rig.drain();
    // Another process makes the copy, of the files as a power failure would leave them.
    let (from, to) = (rig.path.display().to_string(), rig.dir.path().join("after.db"));
    for suffix in ["", "-wal"] {
        let files = [format!("{from}{suffix}"), format!("{}{suffix}", to.display())];
        assert!(std::process::Command::new("cp").args(files).status().unwrap().success());
    }
    rig.changes(WRITE);
    Shell::open(&to).run(WRITE);
    let fault = crate::support::admin(&to, "TRM001", 1).open(&rig.position()).err().unwrap();
    assert_fault(&fault, FaultKind::Gap, "power failure");
}

#[test]
fn a_restored_state_directory_is_a_gap() {
    each_way(|rig| {
        let earlier = rig.position();
        rig.changes(WRITE);
        crate::upkeep::drain_until_purged(rig);
        rig.stop();
        rig.journal.position = Some(earlier);
        rig.assert_gap("state directory was restored");
        rig.restart();
    });
}

#[test]
fn a_captured_table_renamed_into_the_place_of_another_is_a_gap() {
    each_way(|rig| {
        rig.app.run("CREATE TABLE n (id INTEGER PRIMARY KEY, v);");
        rig.drain();
        rig.changes("INSERT INTO n VALUES (1, 'other')");
        rig.app.run("BEGIN; DROP TABLE t; ALTER TABLE n RENAME TO t; COMMIT;");
        rig.assert_gap("had another table renamed to its name");
        rig.restart();
    });
}

#[test]
fn columns_that_swap_names_are_a_gap() {
    let swap = "ALTER TABLE t RENAME v TO x; ALTER TABLE t ADD v;";
    assert_gap(swap, "had a column's name given to another");
}

#[test]
fn the_application_is_freed_of_triggers_whose_tables_were_dropped() {
    for tables in ["log", "held", "state", "changes held layouts log notes requests state tables"] {
        each_way(|rig| {
            let drops = tables.split(' ').map(|table| format!("DROP TABLE _tjnl_trm001_{table};"));
            rig.app.run(&drops.collect::<String>());
            let findings = rig.admin.lag(&rig.position()).unwrap().findings;
            assert!(
                findings[0].gap.is_some() && findings[0].message.contains("writes fail"),
                "{findings:?}"
            );
            rig.assert_gap("was dropped");
            rig.app.run(&format!("SELECT count(*) FROM sqlite_schema; {WRITE}"));
            rig.restart();
        });
    }
}
