use tjnl_model::Checkpoint;
use tjnl_model::admin::{Admin, SnapshotRequest};

use crate::fixture::{System, assert_has, eventually};

const T: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";

#[test]
fn a_snapshot_for_one_queue_takes_its_place_and_hides_no_change() {
    let mut system =
        System::started(&format!("{T}; CREATE TABLE child (PRIMARY KEY (id)) INHERITS (t)"));
    assert_has(system.request(&["typo"], None).unwrap_err(), "no captured table matches");
    system.request(&["t"], Some("DW")).unwrap();
    let is_pending = |system: &mut System<'_>| {
        system.admin.lag(system.journal.position.as_ref().unwrap()).unwrap().snapshot_pending
    };
    assert!(is_pending(&mut system));
    let mut open = system.client();
    open.batch_execute("BEGIN; INSERT INTO t VALUES (2); INSERT INTO child VALUES (9)").unwrap();
    let mut source = system.open().unwrap();
    system.journal.read_until(&mut *source, |_, batch| batch.snapshot.is_some()).unwrap();
    assert!(is_pending(&mut system));
    open.batch_execute("COMMIT").unwrap();
    eventually(|| snapshot_has_its_point(&system));
    system.sql("INSERT INTO t VALUES (3)");
    system.journal.catch_up(&mut *source).unwrap();
    drop(source);
    assert_eq!(system.run(), ["c t(2); c child(9)", "t t; r t(1); r t(2) for DW", "c t(3)"]);
    assert!(!is_pending(&mut system));
}

fn snapshot_has_its_point(system: &System<'_>) -> bool {
    let sql = "SELECT count(confirmed_flush_lsn) FROM pg_replication_slots
               WHERE temporary AND database = current_database()";
    system.sql(sql) == "1"
}

#[test]
fn a_rewrite_before_the_lock_does_not_empty_the_snapshot() {
    for (rewrite, expected) in [
        ("ALTER TABLE t ALTER id TYPE bigint", ["t t; r t(1)"].as_slice()),
        ("TRUNCATE t; INSERT INTO t VALUES (2)", &["t t; c t(2)"]),
    ] {
        let mut system = System::started(T);
        system.request(&[], None).unwrap();
        // Holds the snapshot back until we have stopped reading.
        let mut open = system.client();
        open.batch_execute("BEGIN; SELECT pg_current_xact_id()").unwrap();
        let mut source = system.open().unwrap();
        system.journal.read_until(&mut *source, |_, batch| batch.snapshot.is_some()).unwrap();
        open.batch_execute("COMMIT").unwrap();
        eventually(|| snapshot_has_its_point(&system));
        system.sql(rewrite);
        system.journal.catch_up(&mut *source).unwrap();
        assert_eq!(system.take_lines(), expected);
    }
}

#[test]
fn row_level_security_never_hides_rows() {
    let mut system = System::started(T);
    system.request(&[], None).unwrap();
    system.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY");
    assert_has(system.request(&[], None).unwrap_err(), "BYPASSRLS");
    assert_eq!(system.run(), [""; 0]);
    assert_has(&system.stale[0], "public.t: its snapshot was asked for");
    assert_has(system.status(), "BYPASSRLS");
    system.as_superuser(&format!("ALTER ROLE {} BYPASSRLS", system.database));
    assert_eq!(system.run(), ["t t; r t(1)"]);
}

#[test]
fn a_checkpoint_waits_for_the_first_snapshot_even_across_a_crash() {
    let mut system = System::new(T);
    system.install(|options| options.snapshot = true).unwrap();
    system.sql("INSERT INTO t VALUES (2)");
    system.admin.checkpoint(&Checkpoint::new("DAYEND", None).unwrap()).unwrap();
    let mut open = system.client();
    open.batch_execute("BEGIN; SELECT pg_current_xact_id()").unwrap();
    let mut source = system.open().unwrap();
    system.journal.read_until(&mut *source, |_, batch| batch.snapshot.is_some()).unwrap();
    drop((source, open));
    assert_eq!(system.run(), ["t t; r t(1); r t(2)", "checkpoint DAYEND"]);
}

#[test]
fn a_request_is_pending_though_a_commit_that_overtook_it_has_been_read() {
    let mut system = System::started(T);
    let (mut source, name) = (system.open().unwrap(), system.slot());
    let mut other = system.client();
    // The request now waits between its message and its commit.
    other
        .batch_execute(&format!(
            "ALTER FUNCTION {name}.emit RENAME TO emit_at_once;
             CREATE FUNCTION {name}.emit(marker text) RETURNS pg_lsn LANGUAGE plpgsql AS $$
             DECLARE place pg_lsn := {name}.emit_at_once(marker);
             BEGIN PERFORM pg_advisory_xact_lock(7); RETURN place; END $$;
             SELECT pg_advisory_lock(7)"
        ))
        .unwrap();
    let System { admin, journal, .. } = &mut system;
    std::thread::scope(|threads| {
        threads.spawn(|| admin.snapshot(&SnapshotRequest::default()).unwrap());
        let waits = "SELECT FROM pg_locks JOIN pg_database d ON d.oid = database
                     WHERE locktype = 'advisory' AND NOT granted AND datname = current_database()";
        eventually(|| !other.query(waits, &[]).unwrap().is_empty());
        other.batch_execute("INSERT INTO t VALUES (2)").unwrap();
        journal.read_until(&mut *source, |journal, _| journal.changes().count() == 1).unwrap();
        drop(other);
    });
    assert!(admin.lag(journal.position.as_ref().unwrap()).unwrap().snapshot_pending);
}
