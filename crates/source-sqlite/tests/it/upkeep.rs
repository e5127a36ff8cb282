//! What capture costs the database: its log table, its WAL and its locks.

use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use tjnl_model::admin::{Admin, Install, Severity};
use tjnl_testkit::sqlite::Shell;
use tjnl_testkit::{Recorded, Recorder};

use crate::support::{MODES, Rig, WAL, admin};

const LOG_ROWS: &str = "SELECT count(*) FROM _tjnl_trm001_log;";

fn insert(rows: u32) -> String {
    format!("INSERT INTO t SELECT value FROM generate_series(1, {rows});")
}

fn drain_until(rig: &mut Rig, mut done: impl FnMut(&mut Rig) -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !done(rig) {
        assert!(Instant::now() < deadline);
        rig.entries();
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub(crate) fn drain_until_purged(rig: &mut Rig) {
    drain_until(rig, |rig| rig.app.run(LOG_ROWS) == "1");
}

#[test]
fn drained_rows_go_and_then_nothing_is_written() {
    for mode in MODES {
        let mut rig = Rig::new(&format!("{mode} CREATE TABLE t (v)"));
        rig.app.run(&insert(1000));
        assert_eq!(rig.admin.lag(&rig.position()).unwrap().pending_changes, Some(1000));
        drain_until_purged(&mut rig);

        let before = (rig.app.run("PRAGMA data_version;"), rig.position());
        // Longer than the pause that a purge waits for.
        let until = Instant::now() + Duration::from_millis(1200);
        drain_until(&mut rig, |_| Instant::now() > until);
        rig.stop();
        assert_eq!(rig.entries(), [""; 0]);
        assert_eq!((rig.app.run("PRAGMA data_version;"), rig.position()), before);
    }
}

#[test]
fn after_a_lull_one_look_finds_a_row_or_a_new_table() {
    let mut rigs = MODES.map(|mode| Rig::new(&format!("{mode} CREATE TABLE t (v)")));
    for (change, row) in [("", "t"), ("CREATE TABLE u (v);", "u")] {
        // Longer than a database counts as active.
        let until = Instant::now() + Duration::from_millis(1500);
        while Instant::now() < until {
            rigs.iter_mut().for_each(|rig| assert_eq!(rig.entries(), [""; 0]));
            std::thread::sleep(Duration::from_millis(10));
        }
        for rig in &mut rigs {
            rig.app.run(change);
            rig.entries();
            rig.app.run(&format!("INSERT INTO {row} VALUES (7);"));
            assert!(rig.entries().concat().contains(&format!("c {row}")), "{row}");
        }
    }
}

#[test]
fn in_a_lull_a_replaced_file_is_noticed_before_the_old_one_is_read() {
    let mut rig = Rig::new("CREATE TABLE t (v)");
    let copy = rig.dir.path().join("copy.db");
    rig.app.run(&format!(".backup '{}'", copy.display()));
    let until = Instant::now() + Duration::from_millis(1500);
    while Instant::now() < until {
        assert_eq!(rig.entries(), [""; 0]);
        std::thread::sleep(Duration::from_millis(10));
    }
    std::fs::rename(copy, &rig.path).unwrap();
    assert!(rig.try_drain().unwrap_err().to_string().contains("replaced"));
}

#[test]
fn past_the_cap_a_statement_fails_whole_until_the_log_is_drained() {
    let mut rig = Rig::bare("CREATE TABLE t (v)");
    rig.admin = rig.admin.clone().max_log_rows(NonZeroU64::new(10));
    rig.install(&Install::default());
    rig.app.run(&insert(9));
    for or in ["", "OR IGNORE", "OR FAIL", "OR REPLACE"] {
        let printed = rig.app.try_run(&format!("INSERT {or} INTO t VALUES (1), (2);"));
        assert!(printed.contains("An error occurred in TJNL"), "{printed}");
    }
    rig.app
        .run("INSERT INTO t VALUES (0); INSERT INTO _tjnl_trm001_checkpoint (name) VALUES ('A');");
    assert_eq!(rig.admin.lag(&rig.position()).unwrap().findings[0].severity, Severity::Warning);
    assert_eq!(rig.drain()[0].matches("c t").count(), 10);
    drain_until_purged(&mut rig);
    rig.app.run(&insert(10));

    rig.stop();
    rig.admin = rig.admin.clone().max_log_rows(None);
    rig.drain();
    rig.app.run(&insert(50));
    rig.drain();
}

#[test]
fn rows_that_a_crash_left_after_journaling_are_removed() {
    let mut rig = Rig::new("CREATE TABLE t (v)");
    rig.app.run(&insert(5));
    let mut source = rig.admin.open(&rig.position()).unwrap();
    while rig.journal.entries.is_empty() {
        rig.journal.read(&mut *source).unwrap();
    }
    drop(source);
    assert_eq!(rig.app.run(LOG_ROWS), "6", "nothing was acknowledged");
    rig.drain();
    rig.stop();
    assert_eq!(rig.app.run(LOG_ROWS), "1");
}

#[test]
fn a_long_transaction_of_the_application_is_waited_out() {
    for mode in MODES {
        let mut rig = Rig::new(&format!("{mode} CREATE TABLE t (v)"));
        rig.changes("INSERT INTO t VALUES (0)");
        rig.app.run("BEGIN EXCLUSIVE; INSERT INTO t VALUES (1);");
        let until = Instant::now() + Duration::from_millis(400);
        drain_until(&mut rig, |_| Instant::now() > until);
        rig.app.run("COMMIT;");
        assert_eq!(rig.drain(), ["c t(1)"]);
    }
}

/// The writer leaves no pause, so the WAL restarts only if the systems see to it.
#[test]
fn the_wal_restarts_under_a_writer_that_never_pauses_and_every_commit_stays_apart() {
    for systems in [&["A"][..], &["A", "B"]] {
        let mut rig = Rig::bare(&format!("PRAGMA page_size = 512; {WAL} CREATE TABLE t (v)"));
        let sources = systems.iter().map(|name| {
            let mut admin = admin(&rig.path, name, 1);
            let position = admin.install(&Install::default()).unwrap().position;
            admin.open(&position).unwrap()
        });
        let sources: Vec<_> = sources.collect();
        let (wal, commits) =
            (rig.dir.path().join("shop.db-wal"), "INSERT INTO t VALUES (1), (2);\n".repeat(500));
        // The salt is new in each generation. SQLite sets no lock on this file.
        let salt = || std::fs::read(&wal).unwrap().get(16..24).map(<[u8]>::to_vec);
        std::thread::scope(|scope| {
            let readers = sources.into_iter().map(|mut source| {
                scope.spawn(move || {
                    let mut journal = Recorder::default();
                    journal.read_until(&mut *source, |journal, _| has_checkpoint(journal)).unwrap();
                    journal.entries
                })
            });
            let readers: Vec<_> = readers.collect();
            let (mut salts, mut written) = (vec![salt()], 0);
            while salts.len() < 4 && written < 400_000 {
                rig.app.run(&commits);
                written += 500;
                salts.push(salt());
                salts.dedup();
            }
            for name in systems {
                rig.app.run(&format!("INSERT INTO _tjnl_{name}_checkpoint (name) VALUES ('END');"));
            }
            for entries in readers.into_iter().map(|reader| reader.join().unwrap()) {
                assert_whole(&entries, written);
            }
            assert_eq!(salts.len(), 4);
        });
    }
}

/// `TJNL_TEST_COMMITS` sets how many commits each writer makes.
#[test]
fn a_lone_writer_that_reads_and_then_writes_is_never_locked_out() {
    let commits = std::env::var("TJNL_TEST_COMMITS").map_or(1500, |n| n.parse().unwrap());
    let commit = "BEGIN; SELECT v FROM t WHERE 0 = rowid; INSERT INTO t VALUES (1), (2); COMMIT;\n";
    // A limit on the WAL's size has each restart cut the file short.
    for (at_a_time, setting) in [(500, ""), (1, ""), (500, "PRAGMA journal_size_limit = 0;")] {
        let mut rig = Rig::new(&format!("{WAL} CREATE TABLE t (v)"));
        rig.app.run(&format!("PRAGMA synchronous = NORMAL; {setting}"));
        let mut source = rig.admin.open(&rig.position()).unwrap();
        let reader = std::thread::spawn(move || {
            let mut journal = Recorder::default();
            journal.read_until(&mut *source, |journal, _| has_checkpoint(journal)).unwrap();
            journal.entries
        });
        for _ in 0..commits / at_a_time {
            assert_eq!(rig.app.try_run(&commit.repeat(at_a_time)), "");
            if at_a_time == 1 {
                std::thread::sleep(Duration::from_micros(fastrand::u64(..1500)));
            }
        }
        rig.app.run("INSERT INTO _tjnl_trm001_checkpoint (name) VALUES ('END');");
        assert_whole(&reader.join().unwrap(), commits);
    }
}

fn has_checkpoint(journal: &Recorder) -> bool {
    matches!(journal.entries.last(), Some(Recorded::Checkpoint(_)))
}

/// Each commit of two rows is one transaction. Only a reader that got no processor for a whole
/// generation of the WAL merges some, and says so.
#[track_caller]
fn assert_whole(entries: &[Recorded], commits: usize) {
    let (mut rows, mut exact) = (0, 0);
    for entry in entries {
        if let Recorded::Transaction(changes, commit) = entry {
            assert!(changes.len() == 2 || commit.merged && changes.len() % 2 == 0);
            rows += changes.len();
            exact += usize::from(!commit.merged);
        }
    }
    eprintln!("{exact} of {commits} commits are exact");
    assert_eq!(rows, 2 * commits);
    assert!(exact > commits / 2, "{exact} of {commits}");
}

#[test]
fn a_transaction_that_has_only_read_so_far_is_no_lull() {
    for mode in MODES {
        let mut rig = Rig::new(&format!("{mode} CREATE TABLE t (v)"));
        rig.changes("INSERT INTO t VALUES (0)");
        rig.app.run("BEGIN; SELECT * FROM t;");
        let until = Instant::now() + Duration::from_millis(1300);
        drain_until(&mut rig, |_| Instant::now() > until);
        rig.stop();
        rig.app.run("INSERT INTO t VALUES (1); COMMIT;");
        assert_eq!(rig.drain(), ["c t(1)"]);
    }
}

#[test]
fn a_short_run_writes_in_wal_mode_only_if_nobody_else_is_connected() {
    let mut rig = Rig::new(&format!("{WAL} CREATE TABLE t (v)"));
    rig.app.run(&insert(5));
    rig.drain();
    rig.app.run(&insert(1));
    rig.stop();
    assert_ne!(rig.app.run(LOG_ROWS), "2");

    rig.app.run(".open :memory:");
    rig.drain();
    rig.stop();
    assert_eq!(Shell::open(&rig.path).run(LOG_ROWS), "1");
}

#[test]
fn the_application_can_truncate_the_wal_while_capture_runs() {
    let mut rig = Rig::new(&format!("{WAL} CREATE TABLE t (v)"));
    rig.changes("INSERT INTO t VALUES (1)");
    let mut app = Shell::open(&rig.path);
    std::thread::scope(|scope| {
        let truncate = || app.run("INSERT INTO t VALUES (2); PRAGMA wal_checkpoint(TRUNCATE);");
        let truncating = scope.spawn(truncate);
        drain_until(&mut rig, |_| truncating.is_finished());
        assert_eq!(truncating.join().unwrap(), "0|0|0");
    });
}

/// Were our locks lost, the application would take itself for the only user, and delete the WAL.
#[test]
fn our_locks_outlive_every_command_and_sync() {
    let mut rig = Rig::new(&format!("{WAL} CREATE TABLE t (v)"));
    rig.changes("INSERT INTO t VALUES (1)");
    rig.admin.check().unwrap();
    rig.admin.lag(&rig.position()).unwrap();
    rig.admin.migrate("CREATE INDEX i ON t (v)").unwrap();
    rig.admin.snapshot(&Default::default()).unwrap();
    rig.drain();
    let printed = rig.app.try_run(".timeout 0\nPRAGMA journal_mode = DELETE;");
    assert!(printed.contains("database is locked"), "{printed}");
}
