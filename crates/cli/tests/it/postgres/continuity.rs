//! Capture goes on only where nothing can have been missed, and a gap stays until it is closed.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use tjnl_testkit::postgres::Cluster;

use super::system::{Role, System, T_AND_OTHER};
use crate::harness::eventually;

const REMEDY: &str = "tjnl init --restart --snapshot";

/// Writes about this much WAL in a database that is not captured.
fn write_elsewhere(cluster: &Cluster, megabytes: u32) {
    let sql = format!(
        "CREATE TABLE IF NOT EXISTS filler (body text);
         INSERT INTO filler SELECT repeat('x', 1000) FROM generate_series(1, {megabytes}000)"
    );
    cluster.client("postgres").batch_execute(&sql).unwrap();
}

fn await_idle_advance(system: &mut System<'_>) {
    let end = system.client.query_one("SELECT pg_current_wal_lsn()::text", &[]).unwrap();
    let end: &str = end.get(0);
    let has_passed =
        format!("SELECT FROM pg_replication_slots WHERE confirmed_flush_lsn >= '{end}'");
    eventually("the slot moves on", || system.finds(&has_passed));
}

/// Copies a directory of the cluster over another. A live one may lose a file meanwhile.
fn copy(cluster: &Cluster, from: &str, to: &str) {
    let [from, to] = [from, to].map(|name| cluster.dir().join(name));
    eventually("the copy is whole", || {
        let _ = fs::remove_dir_all(&to);
        Command::new("cp").arg("-a").args([&from, &to]).status().unwrap().success()
    });
    let _ = fs::remove_file(to.join("postmaster.pid"));
}

/// Asserts that each command meets the gap.
#[track_caller]
fn assert_gap(system: &System<'_>) {
    for command in ["tjnl run --once", "tjnl checkpoint DAY", "tjnl run"] {
        system.site.run(command).exits(1).says(REMEDY);
        assert!(system.complains_of(REMEDY), "{}", system.status());
    }
}

#[test]
fn a_server_that_is_restored_behind_an_idle_position_is_a_gap_however_its_log_grows() {
    let cluster = Cluster::start();
    let mut system = System::on(&cluster, Role::Owner, T_AND_OTHER, "");
    system.start();
    system.checkpoint();
    system.as_admin("CHECKPOINT");
    copy(&cluster, "data", "backup");
    write_elsewhere(&cluster, 3);
    await_idle_advance(&mut system);
    system.kill();
    system.site.copy(".tjnl", "state");
    for is_met_before_the_log_grows in [false, true] {
        cluster.crash();
        copy(&cluster, "backup", "data");
        cluster.resume();
        system.site.copy("state", ".tjnl");
        system.client = system.session();
        system.sql("INSERT INTO t SELECT generate_series(2, 101)");
        if is_met_before_the_log_grows {
            assert_gap(&system);
        }
        write_elsewhere(&cluster, 6);
        assert_gap(&system);
    }
    system.site.ok(REMEDY);
    system.run_once().is_true();
    system.assert_healthy();
}

#[test]
fn an_invalidated_slot_is_a_gap_that_gives_the_servers_reason() {
    let cluster = Cluster::start();
    let mut system = System::on(&cluster, Role::Owner, T_AND_OTHER, "");
    let (setting, reason) = match system.version() {
        18.. => ("idle_replication_slot_timeout = '1s'", "idle_timeout"),
        17 => ("max_slot_wal_keep_size = 0", "wal_removed"),
        _ => ("max_slot_wal_keep_size = 0", "max_slot_wal_keep_size"),
    };
    system.as_admin(&format!("ALTER SYSTEM SET {setting}"));
    system.as_admin("SELECT pg_reload_conf()");
    eventually("the server gives the slot up", || {
        if reason != "idle_timeout" {
            system.as_admin("SELECT pg_logical_emit_message(true, 'x', 'x'), pg_switch_wal()");
        }
        system.as_admin("CHECKPOINT");
        system.finds("SELECT FROM pg_replication_slots WHERE wal_status = 'lost'")
    });
    let run = system.site.run("tjnl run --once").exits(1).says(REMEDY).says(reason);
    assert!(reason != "idle_timeout" || !run.stderr.contains("max_slot_wal_keep_size"), "{run:?}");
}

/// Some minor versions, 17.4 among them, go on treating such a table as unpublished.
#[test]
fn a_checkpoint_waits_for_a_table_that_was_locked_when_it_was_to_join() {
    let mut system = System::empty(Cluster::shared(), Role::Owner);
    system.sql(T_AND_OTHER);
    system.init("tables = ['other']");
    system.run_once();
    let mut holder = system.session();
    holder.batch_execute("BEGIN; LOCK t IN SHARE MODE").unwrap();
    system.configure("");
    system.start();
    let is_waiting = "SELECT FROM pg_locks WHERE relation = 't'::regclass AND NOT granted";
    eventually("capture tries to publish the table", || system.finds(is_waiting));
    eventually("that try has failed", || !system.finds(is_waiting));
    holder.batch_execute("COMMIT").unwrap();
    system.checkpoint().is_true();
}

#[test]
fn a_transaction_that_is_open_while_its_table_joins_loses_nothing() {
    let cluster = Cluster::start();
    let mut system = System::empty(&cluster, Role::Owner);
    system.sql(T_AND_OTHER);
    system.init("tables = ['other']");
    system.run_once();
    let mut writer = system.session();
    writer.batch_execute("BEGIN; INSERT INTO t VALUES (2)").unwrap();
    system.configure("");
    system.start();
    // A capture that waits for the writer to end never shows here.
    let deadline = Instant::now() + Duration::from_secs(2);
    eventually("the table has had time to join", || {
        system.finds("SELECT FROM pg_publication_tables WHERE tablename = 't'")
            || Instant::now() > deadline
    });
    writer.batch_execute("INSERT INTO t VALUES (3); COMMIT").unwrap();
    for id in [4, 6, 8] {
        writer.batch_execute(&format!("INSERT INTO t VALUES ({id})")).unwrap();
        system.sql(&format!("INSERT INTO t VALUES ({id} + 1)"));
        system.checkpoint().is_true();
    }
}
