//! The application does not fail or stall because of capture.

use std::thread;
use std::time::{Duration, Instant};

use tjnl_testkit::postgres::Cluster;

use super::system::{ROLES, Role, System, T_AND_OTHER};
use crate::harness::eventually;

#[test]
fn a_new_partition_of_a_table_without_a_key_can_be_written_at_once() {
    for role in ROLES {
        let schema = "CREATE TABLE t (id int, n int) PARTITION BY LIST (id);
                      CREATE TABLE t0 PARTITION OF t FOR VALUES IN (0)";
        let mut system = System::new(role, schema);
        for (made, attached) in [(1, 2), (3, 4)] {
            system.sql(&format!(
                "CREATE TABLE t{made} PARTITION OF t FOR VALUES IN ({made});
                 INSERT INTO t VALUES ({made}, 1), ({made}, 2); UPDATE t SET n = 3 WHERE n = 1"
            ));
            system.sql(&format!(
                "CREATE TABLE t{attached} AS SELECT {attached} AS id, 2 AS n;
                 ALTER TABLE t ATTACH PARTITION t{attached} FOR VALUES IN ({attached})"
            ));
            system.sql("DELETE FROM t WHERE n = 2");
            system.settle().is_true();
            system.sql("UPDATE t SET n = n + 1");
            system.settle().is_true();
            if !system.is_running() {
                system.start();
            }
        }
    }
}

/// Three tables, and for each a way to lose its identity.
const KEYED: &str = "
    CREATE TABLE a (id int PRIMARY KEY, n int); INSERT INTO a VALUES (1, 1);
    CREATE TABLE b (id int PRIMARY KEY, n int) PARTITION BY LIST (id);
    CREATE TABLE b1 PARTITION OF b DEFAULT; INSERT INTO b VALUES (1, 1);
    CREATE TABLE c (id int NOT NULL, n int); CREATE UNIQUE INDEX c_key ON c (id);
    ALTER TABLE c REPLICA IDENTITY USING INDEX c_key; INSERT INTO c VALUES (1, 1)";
const DROP_KEYS: &str =
    "ALTER TABLE a DROP id; ALTER TABLE b DROP CONSTRAINT b_pkey; DROP INDEX c_key";
const WRITE: &str = "UPDATE a SET n = 2; UPDATE b SET n = 2; DELETE FROM c";

#[test]
fn with_event_triggers_a_dropped_key_fails_no_write() {
    let mut system = System::new(Role::Superuser, KEYED);
    system.sql(&format!("{DROP_KEYS}; {WRITE}"));
    system.run_once().is_true();
}

#[test]
fn without_event_triggers_a_capture_mends_a_dropped_key() {
    for is_running in [false, true] {
        let mut system = System::new(Role::Owner, KEYED);
        if is_running {
            system.start();
            system.checkpoint();
            system.sql(DROP_KEYS);
            eventually("writes work again", || system.client.batch_execute(WRITE).is_ok());
        } else {
            system.sql(DROP_KEYS);
            system.run_once().is_true();
            system.sql(WRITE);
        }
        system.settle().is_true();
    }
}

#[test]
fn capture_never_stands_in_for_a_synchronous_standby() {
    let cluster = Cluster::start();
    let mut system = System::on(&cluster, Role::Superuser, T_AND_OTHER, "");
    system.start();
    system.checkpoint();
    system.as_admin("ALTER SYSTEM SET synchronous_standby_names = '*'");
    system.as_admin("SELECT pg_reload_conf()");
    let mut writer = system.session();
    let counted = "SELECT FROM pg_stat_replication WHERE sync_state <> 'async'";
    let waiting = "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query ~ '^INSERT'";
    let stays_uncounted = |system: &mut System<'_>| {
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(1) {
            assert!(!system.finds(counted), "the server counts on tjnl as a standby");
            thread::sleep(Duration::from_millis(20));
        }
    };
    stays_uncounted(&mut system);
    let commit = thread::spawn(move || writer.batch_execute("INSERT INTO t VALUES (2)").unwrap());
    eventually("the commit waits for a standby", || system.finds(waiting) || commit.is_finished());
    system.kill();
    system.start();
    stays_uncounted(&mut system);
    assert!(!commit.is_finished(), "a commit returned with no standby");

    let _standby = cluster.standby();
    eventually("the standby confirms the commit", || commit.is_finished());
    commit.join().unwrap();
    system.checkpoint().is_true();
    assert!(!system.finds(&format!("{counted} AND application_name <> 'walreceiver'")));
}

#[test]
fn a_snapshot_of_more_than_the_server_can_lock_works_or_is_refused_beforehand() {
    let cluster = Cluster::start_with(&[
        "max_locks_per_transaction = 10",
        "max_connections = 15",
        "max_wal_senders = 4",
    ]);
    let mut system = System::empty(&cluster, Role::Owner);
    let indexes = ", UNIQUE (id, a), UNIQUE (a, id), UNIQUE (id, b), UNIQUE (b, id), UNIQUE (a, b),
                   UNIQUE (b, a), UNIQUE (a), UNIQUE (b)";
    for n in 0..200 {
        system.sql(&format!(
            "CREATE TABLE t{n} (id int PRIMARY KEY, a int, b int {indexes});
             INSERT INTO t{n} VALUES (1)"
        ));
    }
    system.configure("");
    system.site.ok("tjnl init");
    let mut snapshot = system.site.spawn("tjnl snapshot");
    eventually("the command ends", || {
        assert!(!cluster.log().contains("out of shared memory"), "{}", snapshot.stderr());
        snapshot.child.try_wait().unwrap().is_some()
    });
    let snapshot = snapshot.wait();
    system.sql("INSERT INTO t0 VALUES (2)");
    let period = system.run_once();
    if snapshot.status == Some(0) {
        period.is_true();
    } else {
        snapshot.says("max_locks_per_transaction");
        assert_eq!(period.outline(), ["c t0 2"]);
    }
    assert!(!cluster.log().contains("out of shared memory"));
    system.assert_healthy();
}
