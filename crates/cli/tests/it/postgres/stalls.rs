//! What waits for the server holds up no more than it must, and does not wait in silence.
//!
//! An open transaction delays snapshots throughout its cluster, so each test has its own.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tjnl_testkit::postgres::Cluster;

use super::system::{Role, System, T_AND_OTHER};
use crate::harness::eventually;

/// Each look at the status is a process, and other tests need the processor.
const POLL: Duration = Duration::from_millis(500);

/// The two share a test so that their half minutes pass together.
#[test]
fn a_long_wait_makes_status_name_what_is_awaited() {
    thread::scope(|scope| {
        scope.spawn(wait_for_a_prepared_transaction);
        scope.spawn(wait_for_an_idle_standby_slot);
    });
}

fn wait_for_a_prepared_transaction() {
    let cluster = Cluster::start_with(&["max_prepared_transactions = 1"]);
    let mut system = System::on(&cluster, Role::Owner, T_AND_OTHER, "");
    let mut elsewhere = cluster.client("postgres");
    let prepare = "BEGIN; CREATE TABLE x (); PREPARE TRANSACTION 'forgotten'";
    elsewhere.batch_execute(prepare).unwrap();
    system.sql("CREATE TABLE joiner (id int PRIMARY KEY); INSERT INTO joiner VALUES (1)");
    system.start();
    system.sql("INSERT INTO t VALUES (2)");
    system.await_copy("public.t");
    eventually("status names the transaction", || {
        thread::sleep(POLL);
        system.complains_of("forgotten")
    });
    system.sql("INSERT INTO t VALUES (3)");
    system.await_copy("public.t");
    elsewhere.batch_execute("ROLLBACK PREPARED 'forgotten'").unwrap();
    system.checkpoint().is_true();
    eventually("it is healthy", || system.status()["healthy"] == true);
}

/// From version 17 the server can be told to send nothing that this slot has not confirmed.
fn wait_for_an_idle_standby_slot() {
    let cluster = Cluster::start();
    let mut system = System::on(&cluster, Role::Owner, T_AND_OTHER, "");
    system.as_admin("SELECT pg_create_physical_replication_slot('absent', true)");
    let can_wait = system.version() >= 17;
    let set_slots = |system: &System<'_>, slots: &str| {
        system.as_admin(&format!("ALTER SYSTEM SET synchronized_standby_slots = '{slots}'"));
        system.as_admin("SELECT pg_reload_conf()");
    };
    if can_wait {
        set_slots(&system, "absent");
    }
    system.start();
    system.sql("INSERT INTO t VALUES (2)");
    if can_wait {
        eventually("status names the setting", || {
            thread::sleep(POLL);
            system.complains_of("synchronized_standby_slots")
        });
        set_slots(&system, "");
    }
    system.await_copy("public.t");
    eventually("it is healthy", || system.status()["healthy"] == true);
}

#[test]
fn a_table_that_is_reloaded_back_to_back_during_a_snapshot_holds_up_no_other() {
    let cluster = Cluster::start();
    let mut system = System::on(&cluster, Role::Owner, T_AND_OTHER, "");
    system.start();
    system.checkpoint();
    // With two loaders, one always waits for the table while the other has it.
    let go_on = Arc::new(());
    let loaders = [(); 2].map(|()| {
        let (mut loader, go_on) = (system.session(), Arc::downgrade(&go_on));
        let reload = "TRUNCATE other; INSERT INTO other VALUES (2); SELECT pg_sleep(0.05)";
        thread::spawn(move || {
            while go_on.strong_count() > 0 {
                loader.batch_execute(reload).unwrap();
            }
        })
    });
    eventually("they load", || system.finds("SELECT FROM pg_locks WHERE NOT granted"));
    let mut snapshot = system.site.spawn("tjnl snapshot");
    eventually("the snapshot is asked for", || {
        is_snapshot_pending(&system) || snapshot.child.try_wait().unwrap().is_some()
    });
    for id in [2, 3] {
        system.sql(&format!("INSERT INTO t VALUES ({id})"));
        system.await_copy("public.t");
    }
    drop(go_on);
    loaders.into_iter().for_each(|loader| loader.join().unwrap());
    snapshot.wait().exits(0);
    system.checkpoint().is_true();
}

#[test]
fn a_snapshot_that_waits_can_be_withdrawn() {
    let cluster = Cluster::start();
    let mut system = System::on(&cluster, Role::Owner, T_AND_OTHER, "");
    let mut writer = system.session();
    for (id, is_running) in [(2, false), (3, true)] {
        if is_running {
            system.start();
        }
        writer.batch_execute(&format!("BEGIN; INSERT INTO t VALUES ({id})")).unwrap();
        let snapshot = system.site.spawn("tjnl snapshot");
        eventually("the snapshot is asked for", || is_snapshot_pending(&system));
        drop(snapshot);
        system.site.ok("tjnl snapshot --cancel");
        eventually("it is withdrawn", || !is_snapshot_pending(&system));
        writer.batch_execute("COMMIT").unwrap();
        assert_eq!(system.settle().is_true().outline(), [format!("c t {id}")]);
    }
}

fn is_snapshot_pending(system: &System<'_>) -> bool {
    system.status()["capture"]["snapshot_pending"] == true
}
