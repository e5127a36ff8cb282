//! Where transactions end, and where checkpoints fall.

use tjnl_model::Checkpoint;
use tjnl_model::admin::Admin;
use tjnl_testkit::sqlite::Shell;

use crate::support::{MODES, Rig, WAL};

const TWO_COMMITS: &str = "INSERT INTO t VALUES (1), (2); INSERT INTO t VALUES (3), (4);";
const APART: [&str; 2] = ["c t(1); c t(2)", "c t(3); c t(4)"];
const MERGED: [&str; 1] = ["merged: c t(1); c t(2); c t(3); c t(4)"];
const DAYEND: &str = "INSERT INTO _tjnl_trm001_checkpoint (name, id) VALUES ('DAYEND', 20260131);";

fn rig(mode: &str) -> Rig {
    Rig::new(&format!("{mode} CREATE TABLE t (v)"))
}

#[test]
fn commits_between_two_looks_stay_apart_whatever_checkpoints_the_application_runs() {
    let mut rig = rig(WAL);
    rig.drain();
    rig.app.run("PRAGMA wal_autocheckpoint = 1;");
    for _ in 0..3 {
        rig.app.run(TWO_COMMITS);
        rig.app.run("PRAGMA wal_checkpoint; VACUUM;");
        rig.app.run(TWO_COMMITS);
        assert_eq!(rig.drain(), [APART, APART].concat());
        rig.app.run("PRAGMA wal_checkpoint;");
        rig.drain();
    }
}

#[test]
fn commits_made_while_stopped_stay_apart_until_they_are_checkpointed() {
    let mut rig = rig(WAL);
    rig.app.run(TWO_COMMITS);
    assert_eq!(rig.drain(), APART);

    rig.stop();
    rig.app.run(TWO_COMMITS);
    rig.app.run("PRAGMA wal_checkpoint(TRUNCATE);");
    assert_eq!(rig.drain(), MERGED);

    // Nothing shows where the first commit of a new WAL began.
    rig.stop();
    rig.app.run("INSERT INTO t VALUES (0); PRAGMA wal_checkpoint(TRUNCATE);");
    rig.app.run(TWO_COMMITS);
    assert_eq!(rig.drain(), ["merged: c t(0); c t(1); c t(2)", APART[1]]);
}

#[test]
fn a_rollback_journal_merges_commits_until_the_database_turns_to_wal() {
    let mut rig = rig("");
    rig.drain();
    rig.app.run(TWO_COMMITS);
    assert_eq!(rig.drain(), MERGED);
    rig.app.run("INSERT INTO t VALUES (5);");
    assert_eq!(rig.drain(), ["c t(5)"], "one change cannot be several commits");
    assert!(rig.admin.check().unwrap()[0].message.starts_with("rollback-journal mode"));

    rig.app.run(WAL);
    rig.drain();
    rig.app.run(TWO_COMMITS);
    assert_eq!(rig.drain(), APART);
    assert!(rig.admin.lag(&rig.position()).unwrap().findings[0].message.starts_with("WAL mode"));
}

#[test]
fn pages_that_were_spilled_and_rolled_back_show_no_boundary() {
    let mut rig = rig(WAL);
    rig.drain();
    let rows =
        |count| format!("INSERT INTO t SELECT zeroblob(300) FROM generate_series(1, {count});");
    let (many, few) = (rows(400), rows(100));
    rig.app.run(&format!(
        "PRAGMA cache_size = 2; BEGIN; {many} ROLLBACK;
         BEGIN; {few} SAVEPOINT s; {many} UPDATE t SET v = 1; ROLLBACK TO s; {few} COMMIT; {few}"
    ));
    let mut dying = Shell::open(&rig.path);
    dying.run(&format!("PRAGMA cache_size = 2; BEGIN; {many}"));
    let sizes = |entries: Vec<String>| -> Vec<_> {
        assert!(entries.iter().all(|entry| !entry.starts_with("merged")));
        entries.iter().map(|entry| entry.split("; ").count()).collect()
    };
    assert_eq!(sizes(rig.drain()), [200, 100]);
    drop(dying);
    rig.app.run(&format!("{few} {few}"));
    assert_eq!(sizes(rig.drain()), [100, 100]);
}

#[test]
fn pages_that_auto_vacuum_moves_split_no_commit() {
    let mut rig = Rig::bare(&format!(
        "PRAGMA auto_vacuum = INCREMENTAL; {WAL} CREATE TABLE t (v); CREATE VIRTUAL TABLE r USING fts4(a)"
    ));
    rig.install(&Default::default());
    rig.app.run(
        "INSERT INTO r VALUES (zeroblob(400000));
         INSERT INTO t SELECT zeroblob(100) FROM generate_series(1, 2000);
         DELETE FROM r; INSERT INTO t SELECT zeroblob(100) FROM generate_series(1, 100);
         PRAGMA wal_checkpoint(TRUNCATE); PRAGMA incremental_vacuum;",
    );
    assert_eq!(rig.drain().len(), 1);
}

#[test]
fn a_checkpoint_is_a_barrier_among_merged_commits() {
    let mut rig = rig("");
    rig.app.run(TWO_COMMITS);
    rig.admin.checkpoint(&Checkpoint::new("NOON", None).unwrap()).unwrap();
    rig.app.run(&format!("BEGIN; INSERT INTO t VALUES (5); {DAYEND} COMMIT; {TWO_COMMITS}"));
    let expected =
        [MERGED[0], "checkpoint NOON", "c t(5)", "checkpoint DAYEND (20260131)", MERGED[0]];
    assert_eq!(rig.drain(), expected);
}

#[test]
fn a_checkpoint_in_sql_follows_its_commit_or_rolls_back_with_it() {
    let mut rig = rig(WAL);
    rig.app.run(&format!("BEGIN; {DAYEND} ROLLBACK;"));
    rig.app.run(&format!(
        "BEGIN; INSERT INTO t VALUES (1); {DAYEND} INSERT INTO t VALUES (2); COMMIT;"
    ));
    assert_eq!(rig.drain(), [APART[0], "checkpoint DAYEND (20260131)"]);
}

/// Nothing tells this from a commit that ends in its checkpoint, and another that follows it.
#[test]
fn where_boundaries_are_not_exact_writes_after_a_checkpoint_in_sql_follow_it() {
    let mut rig = rig("");
    rig.app.run(&format!(
        "BEGIN; INSERT INTO t VALUES (1); {DAYEND} INSERT INTO t VALUES (2); COMMIT;"
    ));
    assert_eq!(rig.drain(), ["c t(1)", "checkpoint DAYEND (20260131)", "c t(2)"]);
}

#[test]
fn a_bad_checkpoint_in_sql_fails_the_statement_and_never_jams_capture() {
    for mode in MODES {
        let mut rig = rig(mode);
        let mut issue = |values: &str| {
            rig.app.try_run(&format!(
                "INSERT OR IGNORE INTO _tjnl_trm001_checkpoint VALUES ({values});"
            ))
        };
        for name in
            ["NULL", "''", "'DAY END'", "hex(zeroblob(17))", "'é'", "'A' || char(0)", "x'41'"]
        {
            assert!(issue(&format!("{name}, NULL")).contains("a checkpoint name is"), "{name}");
        }
        for id in ["''", "char(10)", "char(133)", "'a' || char(0)", "hex(zeroblob(65))", "x'41'"] {
            assert!(issue(&format!("'A', {id}")).contains("a checkpoint id is"), "{id}");
        }
        assert_eq!(issue("'A', '表-1'") + &issue("'B', CAST(x'61ff' AS TEXT)"), "");
        assert_eq!(rig.drain(), ["checkpoint A (表-1)", "checkpoint B (a\u{fffd})"]);
    }
}
