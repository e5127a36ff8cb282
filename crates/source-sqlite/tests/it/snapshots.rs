//! Snapshots beside a writer.

use std::sync::atomic::{AtomicBool, Ordering};

use tjnl_model::admin::{Admin, Install, SnapshotRequest};
use tjnl_model::{Checkpoint, FaultKind};

use crate::support::{MODES, Rig, Tables, assert_fault};

const ACCOUNTS: &str = "CREATE TABLE a (id INTEGER PRIMARY KEY, balance, pad);
    CREATE TABLE b (id PRIMARY KEY DESC, balance, pad) WITHOUT ROWID;
    INSERT INTO a SELECT value, 0, printf('%2000d', 0) FROM generate_series(1, 1200);
    INSERT INTO b SELECT * FROM a";

fn with_snapshot() -> Install {
    let mut options = Install::default();
    options.snapshot = true;
    options
}

#[test]
fn snapshots_join_the_stream_of_a_busy_writer_with_no_gap_or_overlap() {
    for mode in MODES {
        let mut rig = Rig::bare(&format!("{mode} {ACCOUNTS}"));
        rig.install(&with_snapshot());
        let (position, stop) = (rig.position(), AtomicBool::new(false));
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                for id in (1..=1200)
                    .rev()
                    .step_by(7)
                    .cycle()
                    .take_while(|_| !stop.load(Ordering::Relaxed))
                {
                    rig.app.run(&format!(
                        "BEGIN IMMEDIATE; UPDATE a SET balance = balance - 1 WHERE id = {id};
                         UPDATE b SET balance = balance + 1 WHERE id = {id}; COMMIT;"
                    ));
                    std::thread::sleep(std::time::Duration::from_millis(2));
                }
            });
            let mut capture = || {
                let mut source = rig.admin.open(&position)?;
                rig.journal.read_until(&mut *source, |journal, _| journal.entries.len() > 3)?;
                rig.admin.snapshot(&SnapshotRequest::default())?;
                rig.journal.read_until(&mut *source, |_, batch| batch.snapshot.is_some())?;
                let before = rig.journal.entries.len();
                rig.journal
                    .read_until(&mut *source, |journal, _| journal.entries.len() > before + 5)
            };
            let captured = capture();
            stop.store(true, Ordering::Relaxed);
            writer.join().unwrap();
            captured.unwrap();
        });
        rig.stop();
        // Every update must find exactly its old row, so a lost or repeated one fails here.
        assert_eq!(rig.drain().iter().filter(|entry| entry.starts_with("t a")).count(), 2);
    }
}

#[test]
fn writers_go_on_while_a_snapshot_is_delivered() {
    for mode in MODES {
        let mut rig = Rig::bare(&format!("{mode} {ACCOUNTS}"));
        rig.install(&with_snapshot());
        let mut source = rig.admin.open(&rig.position()).unwrap();
        let mut progress = None;
        let journal = &mut rig.journal;
        journal
            .read_until(&mut *source, |_, batch| {
                progress = batch.snapshot;
                progress.is_some_and(|progress| progress.rows > 0)
            })
            .unwrap();
        assert_eq!(progress.unwrap().estimated_rows, Some(2400));
        assert!(
            progress.unwrap().rows < 1200
                && rig.admin.lag(&rig.position()).unwrap().snapshot_pending
        );

        let before = Tables::read(&rig.connect());
        rig.app.run(".timeout 0\nDELETE FROM a WHERE id = 1200;");
        rig.journal.read_until(&mut *source, |journal, _| journal.entries.len() == 2).unwrap();
        rig.replica.apply(&rig.journal.entries[0]).unwrap();
        assert!(rig.replica == before);
        assert!(!rig.admin.lag(&rig.position()).unwrap().snapshot_pending);
    }
}

#[test]
fn a_first_snapshot_covers_earlier_changes_and_keeps_their_checkpoints() {
    let mut rig = Rig::bare("CREATE TABLE t (v)");
    rig.install(&with_snapshot());
    rig.app.run("INSERT INTO t VALUES (1);");
    rig.admin.checkpoint(&Checkpoint::new("NOON", None).unwrap()).unwrap();
    assert_eq!(rig.drain(), ["t t; r t(1)", "checkpoint NOON"]);
}

#[test]
fn a_request_takes_the_tables_that_it_names() {
    let mut rig = Rig::new(
        "CREATE TABLE a (v); CREATE TABLE b (v); CREATE TABLE c (v); INSERT INTO a VALUES (1)",
    );
    let mut request = SnapshotRequest::default();
    request.tables = vec!["A".to_owned(), "c*".to_owned()];
    rig.admin.snapshot(&request).unwrap();
    request.tables = vec!["b".to_owned()];
    rig.admin.snapshot(&request).unwrap();
    assert_eq!(rig.drain(), ["t a; r a(1); t c", "t b"]);
    request.tables = vec!["d".to_owned()];
    assert_fault(&rig.admin.snapshot(&request).unwrap_err(), FaultKind::Config, "\"d\" matches no");
}

#[test]
fn a_first_snapshot_carries_no_change_across_a_checkpoint() {
    let mut rig = Rig::bare("CREATE TABLE t (v); INSERT INTO t VALUES (0)");
    rig.install(&with_snapshot());
    rig.app.run("INSERT INTO t VALUES (1);");
    rig.admin.checkpoint(&Checkpoint::new("NOON", None).unwrap()).unwrap();
    rig.app.run("INSERT INTO t VALUES (2);");
    assert_eq!(rig.drain(), ["c t(1)", "checkpoint NOON", "c t(2)", "t t; r t(0); r t(1); r t(2)"]);
}

#[test]
fn an_index_with_the_applications_collation_is_no_obstacle() {
    for mode in MODES {
        let schema = "CREATE TABLE t (a TEXT COLLATE uint, b, c); CREATE INDEX i ON t (a)";
        let mut rig = Rig::bare(&format!("{mode} {schema}; INSERT INTO t VALUES ('1', 2, 3)"));
        rig.install(&with_snapshot());
        assert_eq!(rig.entries(), ["t t; r t('1',2,3)"]);
    }
}

#[test]
fn a_table_that_only_the_application_can_read_is_refused_and_jams_nothing() {
    let tables = ["t (a, g AS (length(sha3(a))))", "t (a COLLATE uint PRIMARY KEY) WITHOUT ROWID"];
    for table in tables {
        let mut rig = Rig::bare(&format!("CREATE TABLE {table}"));
        let message = "cannot read table \"t\"";
        assert_fault(&rig.admin.install(&with_snapshot()).unwrap_err(), FaultKind::Config, message);
        rig.install(&Install::default());
        let fault = rig.admin.snapshot(&SnapshotRequest::default()).unwrap_err();
        assert_fault(&fault, FaultKind::Config, message);
        rig.app.run("INSERT INTO t (a) VALUES ('1');");
        assert!(rig.entries()[0].starts_with("c t('1'"));
    }
}

#[test]
fn a_restart_withdraws_requests() {
    let mut rig = Rig::new("CREATE TABLE t (v)");
    rig.admin.snapshot(&SnapshotRequest::default()).unwrap();
    let mut options = Install::default();
    (options.restart, options.previous_position) = (true, Some(rig.position()));
    rig.install(&options);
    assert_eq!(rig.drain(), [""; 0]);
}
