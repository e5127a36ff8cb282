//! `tjnl run --init`, at the first start and at every other.

use std::fs;
use std::time::Instant;

use rustix::process::Signal;
use tjnl_testkit::postgres::Cluster;

use super::{Container, Shop, T, await_words};
use crate::harness::eventually;

const START: &str = "tjnl run --init --once";

#[test]
fn only_the_first_start_takes_a_snapshot_unless_it_is_told_to_take_none() {
    for shop in [Shop::sqlite(), Shop::postgres()] {
        let container = Container::extracting(&shop);
        let plain = Container::extracting(&shop).with("TJNL_SYSTEM", "plain");
        container.ok(START);
        plain.ok("tjnl run --init --no-snapshot --once");
        shop.sql("INSERT INTO t VALUES (2)");
        container.ok(START);
        plain.ok(START);
        assert_eq!(container.changes("out"), ["t", "r1", "c2"]);
        assert_eq!(plain.changes("out"), ["c2"]);
    }
}

/// Kills first starts at moments that are spread over the time that a whole one takes.
fn survives_kills(shop: Shop) {
    const ROWS: u32 = 5000;
    const KILLS: u32 = 6;
    shop.sql(&format!(
        "WITH RECURSIVE n (i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {ROWS})
         INSERT INTO t SELECT i FROM n"
    ));
    let mut expected: Vec<_> = (1..=ROWS).map(|id| format!("r{id}")).collect();
    expected.push("t".to_owned());
    expected.sort();
    let mut whole_start = None;
    for round in 0..=KILLS {
        let (container, began) = (Container::extracting(&shop), Instant::now());
        if let Some(whole_start) = whole_start {
            let killed = container.spawn("tjnl run --init");
            std::thread::sleep(whole_start * round / (KILLS + 1));
            killed.signal(Signal::KILL);
        }
        container.ok(START);
        whole_start.get_or_insert(began.elapsed());
        let mut changes = container.changes("out");
        assert_eq!(changes[0], "t");
        changes.sort();
        assert!(changes == expected, "round {round} gave {} lines", changes.len());
        assert_eq!(shop.installations(), 1);
        container.ok("tjnl detach");
    }
}

#[test]
fn a_first_start_on_sqlite_may_be_killed_at_any_moment() {
    survives_kills(Shop::sqlite());
}

#[test]
fn a_first_start_on_postgres_may_be_killed_at_any_moment() {
    survives_kills(Shop::postgres());
}

#[test]
fn a_first_start_waits_for_the_database_and_does_not_adopt_a_slot_that_was_half_made() {
    let cluster = Cluster::start();
    let name = cluster.create_database();
    cluster.client(&name).batch_execute(T).unwrap();
    cluster.stop();
    let container = Container::of(&cluster.url(&name)).with("TJNL_DIR", "out");
    let stopped = container.spawn("tjnl run --init");
    await_words(&stopped, "trying again");
    assert!(container.run("tjnl status --check").exits(1).stdout.contains("capture is retrying"));
    stopped.signal(Signal::TERM).exits(0);

    let first = container.spawn("tjnl run --init");
    await_words(&first, "trying again");
    cluster.resume();
    await_words(&first, "is running");
    first.signal(Signal::TERM).exits(0);
    container.ok(START);
    assert_eq!(container.changes("out"), ["t", "r1"]);

    // A slot is not finished while a transaction is open. Its maker is suspended, so that it has not yet
    // noticed the kill when the next start looks.
    let (mut app, mut admin) = (cluster.client(&name), cluster.client(&name));
    app.batch_execute("CREATE TABLE held (id int PRIMARY KEY)").unwrap();
    app.batch_execute("BEGIN; INSERT INTO held VALUES (1)").unwrap();
    let second = container.with("TJNL_SYSTEM", "SECOND").with("TJNL_TABLES", "t");
    let second = second.with("TJNL_STATE_DIR", "second").with("TJNL_DIR", "second-out");
    let killed = second.spawn("tjnl run --init");
    let maker = "SELECT pid FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid
                 WHERE confirmed_flush_lsn IS NULL AND wait_event_type = 'Lock'";
    eventually("the slot is being made", || !admin.query(maker, &[]).unwrap().is_empty());
    let pid: i32 = admin.query_one(maker, &[]).unwrap().get(0);
    let suspension = cluster.suspend_process(pid as u32);
    killed.signal(Signal::KILL);
    let next = second.spawn(START);
    eventually("it tries to drop that slot", || cluster.log().contains("is active for PID"));
    drop(suspension);
    app.batch_execute("COMMIT").unwrap();
    next.wait().exits(0);
    assert_eq!(second.changes("second-out"), ["t", "r1"]);
}

#[test]
fn of_two_that_start_on_one_volume_one_runs_and_the_other_takes_over() {
    for shop in [Shop::sqlite(), Shop::postgres()] {
        let container = Container::extracting(&shop);
        let mut both = [(); 2].map(|()| container.spawn("tjnl run --init"));
        eventually("one waits", || both.iter().any(|it| it.stderr().contains("takes over")));
        both.sort_by_key(|it| it.stderr().contains("takes over"));
        let [running, waiting] = both;
        await_words(&running, "is running");
        container.run(START).exits(1).says("another process runs");
        container.ok("tjnl checkpoint FIRST");
        running.signal(Signal::TERM).exits(0);
        shop.sql("INSERT INTO t VALUES (2)");
        await_words(&waiting, "is running");
        container.ok("tjnl checkpoint SECOND");
        eventually("it delivers", || container.changes("out").len() >= 3);
        waiting.signal(Signal::TERM).exits(0);
        assert_eq!(container.changes("out"), ["t", "r1", "c2"]);
    }
}

#[test]
fn of_two_that_start_on_different_volumes_only_one_installs() {
    for shop in [Shop::sqlite(), Shop::postgres()] {
        let containers = [(); 2].map(|()| Container::extracting(&shop));
        let mut ran = containers.each_ref().map(|it| it.spawn(START)).map(|it| it.wait());
        ran.sort_by_key(|ran| ran.status);
        let [first, second] = ran;
        first.exits(0);
        assert_ne!(second.says("another name").status, Some(0));
        assert_eq!(shop.installations(), 1);
    }
}

#[test]
fn a_lost_state_directory_stops_every_start_until_it_is_back_or_the_gap_is_accepted() {
    for shop in [Shop::sqlite(), Shop::postgres()] {
        let container = Container::extracting(&shop);
        container.ok(START);
        container.site.copy(".tjnl", "unmounted");
        let lose = || fs::remove_dir_all(container.site.path(".tjnl")).unwrap();
        lose();
        shop.sql("INSERT INTO t VALUES (2)");
        for start in [START, "tjnl run --init", "tjnl run --init --no-snapshot"] {
            container.run(start).exits(1).says("mount it").says("tjnl init --restart --snapshot");
        }
        assert!(container.run("tjnl status --check").exits(1).stdout.contains("started before"));
        assert_eq!(shop.installations(), 1);

        container.site.copy("unmounted/.", ".tjnl");
        container.ok(START);
        assert_eq!(container.changes("out"), ["t", "r1", "c2"]);

        lose();
        container.run(START).exits(1);
        container.ok("tjnl init --restart --snapshot");
        // The new queue counts from 1, so the old directory does not take its batches.
        container.run(START).exits(1);
        assert_eq!(container.changes("out"), ["t", "r1", "c2"]);
        let container = container.with("TJNL_DIR", "new");
        container.ok(START);
        assert_eq!(container.changes("new"), ["t", "r1", "r2"]);
    }
}

#[test]
fn what_is_left_of_capture_in_postgres_counts_until_the_printed_statements_remove_it() {
    let shop = Shop::postgres();
    Container::extracting(&shop).ok(START);
    shop.sql(
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
         WHERE database = current_database()",
    );
    let container = Container::extracting(&shop);
    let refusal = container.run(START).exits(1).stderr;
    shop.sql(refusal.lines().find(|line| line.contains("DROP PUBLICATION")).unwrap());
    container.ok(START);
    assert_eq!(container.changes("out"), ["t", "r1"]);
}

#[test]
fn a_queue_that_has_outlived_the_state_directory_stops_the_start() {
    let shop = Shop::sqlite();
    let container = Container::extracting(&shop).with("TJNL_QUEUE_STORE", "queues");
    container.ok(START);
    container.ok("tjnl detach");
    fs::remove_dir_all(container.site.path(".tjnl")).unwrap();
    container.run(START).exits(1).says("has distributed to queue QUE01");
    assert_eq!(shop.installations(), 0);
}

#[test]
fn a_gap_and_a_detachment_outlast_every_start() {
    let shop = Shop::postgres();
    let container = Container::extracting(&shop);
    container.ok(START);
    shop.sql(
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
         WHERE database = current_database()",
    );
    for _ in 0..2 {
        container.run("tjnl run --init").exits(1).says("tjnl init --restart --snapshot");
    }
    container.ok("tjnl detach --force");
    container.run("tjnl run --init").exits(2).says("has been detached");
    assert_eq!(shop.installations(), 0);
}

#[test]
fn a_table_that_needs_mending_is_changed_only_when_that_is_asked_for() {
    let shop = Shop::postgres().after("ALTER TABLE t DROP CONSTRAINT t_pkey");
    let container = Container::extracting(&shop);
    container.run(START).exits(1).says("--mend");
    assert_eq!(shop.installations(), 0);
    container.ok("tjnl run --init --mend --once");
    assert_eq!(container.changes("out"), ["t", "r1"]);
}
