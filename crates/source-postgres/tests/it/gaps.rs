use std::process::Command;

use tjnl_model::{FaultKind, Remedy};
use tjnl_testkit::postgres::Cluster;

use crate::fixture::{System, assert_has, eventually};

const T: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";

fn started(cluster: &Cluster) -> System<'_> {
    let mut system = System::on(cluster, T);
    system.install(|_| {}).unwrap();
    system
}

/// It stays a gap however often capture starts, and the remedy brings the table back in step.
#[track_caller]
fn assert_gap(system: &mut System<'_>, words: &str) {
    for _ in 0..2 {
        let fault = system.try_run().unwrap_err();
        assert_eq!(fault.kind(), FaultKind::Gap, "{fault}");
        assert_has(&fault, words);
        assert_has(&fault, &format!("run {}", Remedy::Restart));
        assert!(fault.remedies().contains(&Remedy::Restart), "{fault:?}");
    }
    system.install(|options| (options.restart, options.snapshot) = (true, true)).unwrap();
    let rows = system.sql("SELECT string_agg('; r t(' || id || ')', '') FROM t");
    assert_eq!(system.run(), [format!("t t{rows}")]);
}

#[test]
fn a_crash_that_loses_an_acknowledgement_repeats_nothing() {
    let cluster = Cluster::start();
    let mut system = started(&cluster);
    system.sql("INSERT INTO t VALUES (2)");
    let after =
        format!("confirmed_flush_lsn >= '{}'", system.sql("SELECT pg_current_wal_flush_lsn()"));
    let mut source = system.open().unwrap();
    system.journal.catch_up(&mut *source).unwrap();
    eventually(|| system.of_slot(&after) == "t");
    cluster.crash();
    let fault = system.journal.read_until(&mut *source, |_, _| false).unwrap_err();
    assert_eq!(fault.kind(), FaultKind::Transient);
    assert_eq!(system.try_run().unwrap_err().kind(), FaultKind::Transient);
    cluster.resume();
    system.sql("INSERT INTO t VALUES (3)");
    assert_eq!(system.run(), ["c t(2)", "c t(3)"]);
}

#[test]
fn a_server_can_shut_down_under_capture() {
    let cluster = Cluster::start();
    let mut system = started(&cluster);
    let mut source = system.open().unwrap();
    system.journal.catch_up(&mut *source).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| cluster.stop());
        let fault = system.journal.read_until(&mut *source, |_, _| false).unwrap_err();
        drop(source);
        assert_eq!(fault.kind(), FaultKind::Transient, "{fault}");
    });
    cluster.resume();
    system.sql("INSERT INTO t VALUES (2)");
    assert_eq!(system.run(), ["c t(2)"]);
}

#[test]
fn a_restored_state_directory_is_a_gap() {
    let mut system = System::started(T);
    let backup = system.journal.position.clone();
    system.sql("INSERT INTO t VALUES (2)");
    let before = system.of_slot("confirmed_flush_lsn");
    system.run();
    eventually(|| system.of_slot("confirmed_flush_lsn") != before);
    system.journal.position = backup;
    assert_gap(&mut system, "restored from a backup");
}

#[test]
fn a_dropped_slot_or_a_changed_publication_is_a_gap() {
    for (statement, words) in [
        ("SELECT pg_drop_replication_slot('NAME')", "is gone"),
        ("DROP PUBLICATION NAME", "dropped or altered"),
        ("ALTER PUBLICATION NAME SET (publish = 'insert')", "dropped or altered"),
        (
            "ALTER PUBLICATION NAME SET (publish = 'insert'); DELETE FROM t;
             ALTER PUBLICATION NAME SET (publish = 'insert, update, delete, truncate')",
            "altered",
        ),
    ] {
        let mut system = System::started(T);
        system.sql(&statement.replace("NAME", &system.slot()));
        assert_has(system.status(), words);
        assert_gap(&mut system, words);
    }
}

#[test]
fn an_invalidated_slot_or_another_cluster_is_a_gap() {
    let (cluster, other) =
        (Cluster::start_with(&["max_slot_wal_keep_size = 1MB"]), Cluster::start());
    let mut system = started(&cluster);
    eventually(|| {
        system.as_superuser("SELECT pg_logical_emit_message(true, 'x', 'x'), pg_switch_wal()");
        system.as_superuser("CHECKPOINT");
        system.of_slot("wal_status") == "lost"
    });
    assert_gap(&mut system, "invalidated");
    drop(System::on(&other, T));
    system.move_to(&other);
    assert_gap(&mut system, "not the cluster");
}

#[test]
fn a_failover_is_a_gap_that_says_whether_the_standby_was_behind() {
    let primary = Cluster::start();
    let system = started(&primary);
    let (standby, mut system) = (primary.standby(), system);
    standby.client("postgres").batch_execute("SELECT pg_promote()").unwrap();
    let before_promotion = system.journal.position.clone();
    system.sql("INSERT INTO t VALUES (2)");
    system.run();
    system.move_to(&standby);
    assert_has(system.try_run().unwrap_err(), "a standby that was behind");
    system.journal.position = before_promotion;
    assert_gap(&mut system, "is gone");
}

#[test]
fn a_server_whose_files_were_restored_is_a_gap_even_once_its_log_has_grown() {
    let cluster = Cluster::start();
    let mut system = started(&cluster);
    let while_stopped = |script| {
        cluster.stop();
        assert!(
            Command::new("sh")
                .args(["-c", script])
                .current_dir(cluster.dir())
                .status()
                .unwrap()
                .success()
        );
        cluster.resume();
    };
    while_stopped("cp -a data backup");
    system.sql("INSERT INTO t VALUES (2)");
    assert_eq!(system.run(), ["c t(2)"]);
    while_stopped("rm -r data && mv backup data");
    system.sql("INSERT INTO t VALUES (3)");
    system.sql("SELECT pg_logical_emit_message(true, 'x', repeat('x', 1000000))");
    assert_gap(&mut system, "does not hold all that was captured");
}

#[test]
fn text_that_the_server_cannot_convert_is_a_gap() {
    let cluster = Cluster::shared();
    let create = "CREATE DATABASE win OWNER win TEMPLATE template0 ENCODING WIN1252";
    for sql in ["CREATE ROLE win LOGIN REPLICATION", create] {
        cluster.client("postgres").batch_execute(sql).unwrap();
    }
    let mut system = System::of(cluster, "win".to_owned());
    system.sql("CREATE TABLE t (id text PRIMARY KEY)");
    system.install(|_| {}).unwrap();
    system.sql(r"INSERT INTO t VALUES (E'a\x81')");
    system.sql("UPDATE t SET id = 'é'");
    assert_gap(&mut system, "cannot convert");
}

#[test]
fn another_database_of_the_same_cluster_is_a_gap() {
    let (mut system, copy) = (System::started(T), System::new(T));
    system.database = copy.database.clone();
    system.move_to(copy.cluster);
    assert_gap(&mut system, "another database");
}

#[test]
fn a_restart_with_no_gap_and_no_snapshot_discards_nothing() {
    let mut system = System::started(T);
    system.sql("INSERT INTO t VALUES (9)");
    let previous = system.journal.position.clone();
    system
        .install(|options| (options.restart, options.previous_position) = (true, previous))
        .unwrap();
    assert_eq!(system.run(), ["c t(9)"]);
}

#[test]
fn a_table_that_was_out_of_the_publication_is_sent_anew() {
    for back in ["", "ALTER PUBLICATION NAME ADD TABLE t"] {
        let mut system = System::started(T);
        let sql = format!("ALTER PUBLICATION NAME DROP TABLE t; INSERT INTO t VALUES (2); {back}");
        system.sql(&sql.replace("NAME", &system.slot()));
        assert_eq!(system.status().contains("taken out of the publication"), back.is_empty());
        assert_eq!(system.run(), ["t t; r t(1); r t(2)"]);
        assert!(system.journal.table_changes[0].changes_missed);
    }
}

#[test]
fn a_partition_whose_identity_does_not_name_the_row_has_its_table_sent_anew() {
    let mut system = System::started(
        "CREATE TABLE t (k int, id int, n int NOT NULL, PRIMARY KEY (k, id)) PARTITION BY LIST (k);
         CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2); CREATE UNIQUE INDEX n ON t2 (n)",
    );
    system.sql(
        "ALTER TABLE t2 REPLICA IDENTITY USING INDEX n;
         INSERT INTO t VALUES (2, 1, 5); UPDATE t SET id = 3",
    );
    assert_eq!(system.run(), ["c t(2,1,5)", "t t; r t(2,3,5)"]);
    assert_has(&system.journal.table_changes[0], "does not tell which");
}
