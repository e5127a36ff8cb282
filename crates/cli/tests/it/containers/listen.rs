//! `/healthz` and `/metrics` of a run.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;
use tjnl_testkit::postgres::Cluster;

use super::{Container, Shop, T, await_words};
use crate::harness::{Running, eventually};

/// The address on which a run says that it listens.
fn address_of(running: &Running) -> String {
    await_words(running, " for /healthz");
    let log = running.stderr();
    log.split_once("http://").unwrap().1.split_once(' ').unwrap().0.to_owned()
}

/// The status and the body of the reply.
fn get(address: &str, path: &str) -> (u16, String) {
    let (mut client, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    client.write_all(format!("GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").as_bytes()).unwrap();
    client.read_to_string(&mut reply).unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
}

#[track_caller]
fn await_verdict(container: &Container, address: &str, limits: &str, healthy: bool) {
    let (code, exit) = if healthy { (200, 0) } else { (503, 1) };
    eventually("both give the verdict", || {
        get(address, "/healthz").0 == code
            && container.run(&format!("tjnl status --check {limits}")).status == Some(exit)
    });
    let sample = format!("tjnl_healthy{{system=\"TRM001\"}} {}\n", u8::from(healthy));
    eventually("the metrics have it", || get(address, "/metrics").1.contains(&sample));
}

#[test]
fn health_follows_the_status_under_the_same_thresholds() {
    let shop = Shop::sqlite();
    let (container, limits) = (Container::of(&shop.url()), "--max-messages 0");
    let run = container.spawn(&format!("tjnl run --init --listen 0 {limits}"));
    let address = address_of(&run);
    assert!(address.starts_with("127.0.0.1:") && !address.ends_with(":0"));
    eventually("the snapshot is queued", || {
        container.run(&format!("tjnl status --check {limits}")).stdout.contains("in queue QUE01")
    });
    await_verdict(&container, &address, limits, false);
    container.ok("tjnl extract QUE01 -f all.jsonl");
    await_verdict(&container, &address, limits, true);
    run.signal(Signal::TERM).exits(0);
}

#[test]
fn a_run_that_starts_is_healthy_as_soon_as_its_status_is() {
    let shop = Shop::sqlite();
    let container = Container::of(&shop.url());
    container.ok("tjnl run --init --once");
    // The run waits for this lock, so that its first readings are unhealthy.
    let lock = std::fs::File::open(container.site.path(".tjnl/run-capture.lock")).unwrap();
    lock.lock().unwrap();
    let run = container.spawn("tjnl run --init --listen 0");
    let address = address_of(&run);
    eventually("there is a reading", || get(&address, "/healthz").1 == "unhealthy\n");
    drop(lock);
    eventually("it is healthy", || container.run("tjnl status --check").status == Some(0));
    // A request waits only so long for a reading, which a busy machine may delay.
    assert!((0..3).any(|_| get(&address, "/healthz").0 == 200));
}

#[test]
fn a_first_snapshot_is_healthy_and_requests_neither_load_the_source_nor_wait_for_it() {
    let cluster = Cluster::start_with(&["log_connections = on"]);
    let name = cluster.create_database();
    let mut app = cluster.client(&name);
    app.batch_execute(T).unwrap();
    let container = Container::of(&cluster.url(&name));
    container.ok("tjnl run --init --once --only distribute");
    // The snapshot waits for this transaction, and so stays under way.
    app.batch_execute("BEGIN; INSERT INTO t VALUES (2)").unwrap();
    let run = container.spawn("tjnl run --init --listen 0");
    let address = address_of(&run);
    await_verdict(&container, &address, "", true);
    assert_eq!(container.ok("tjnl status --json").json()[0]["capture"]["snapshot_pending"], true);

    let connections = || cluster.log().matches("connection received").count();
    let before = connections();
    (0..200).for_each(|_| assert_eq!(get(&address, "/metrics").0, 200));
    assert!(connections() - before < 50);

    // No look can end now, and each of these would otherwise last until it timed out.
    let _suspension = cluster.suspend();
    (0..5).for_each(|_| assert!([200, 503].contains(&get(&address, "/healthz").0)));
}

#[test]
fn a_database_that_is_down_at_the_first_start_is_unhealthy() {
    // Nothing listens on a socket in this directory.
    let container = Container::of("postgres://app@/shop?host=/nonexistent");
    let run = container.spawn("tjnl run --init --listen 0");
    await_words(&run, "trying again");
    await_verdict(&container, &address_of(&run), "", false);
    run.signal(Signal::TERM).exits(0);
}

#[test]
fn looking_at_the_state_directory_leaves_the_locks_of_a_database_in_it() {
    let container = Container::of("sqlite:shop.db").with("TJNL_STATE_DIR", ".");
    let app = rusqlite::Connection::open(container.site.path("shop.db")).unwrap();
    app.execute_batch(&format!("PRAGMA journal_mode = WAL; {T}")).unwrap();
    let run = container.spawn("tjnl run --init --listen 0");
    await_verdict(&container, &address_of(&run), "", true);
    // The last connection to close removes the WAL, and takes itself for that if no lock is held.
    drop(app);
    assert!(container.names().contains("shop.db-wal"));
}

#[test]
fn a_taken_port_or_a_bad_address_fails_before_anything_is_set_up() {
    let shop = Shop::sqlite();
    let (container, taken) = (Container::extracting(&shop), TcpListener::bind("127.0.0.1:0"));
    let address = taken.as_ref().unwrap().local_addr().unwrap();
    let line = format!("tjnl run --init --listen {}", address.port());
    container.run(&line).exits(1).says(&format!("cannot listen on {address}"));
    container.run("tjnl run --init --listen :80").exits(2).says("HOST:PORT");
    container.run("tjnl run --init --max-age 1m").exits(2).says("--listen");
    assert!(container.names().is_empty());
    assert_eq!(shop.installations(), 0);
}
