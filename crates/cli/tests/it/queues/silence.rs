//! A queue store that stops answering, at the real patience.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use tjnl_testkit::Proxy;
use tjnl_testkit::postgres::Cluster;

use super::{fed, show, transactions};
use crate::harness::{Running, Site, eventually};

/// A system that runs, with its queues behind a proxy, and has distributed one transaction.
fn running_behind_proxy() -> (Proxy, Site, Running) {
    let cluster = Cluster::shared();
    let proxy = Proxy::start(cluster.port());
    let url =
        format!("postgres://postgres@127.0.0.1:{}/{}", proxy.port(), cluster.create_database());
    let site = fed("SHOP", &format!("queue_store = \"{url}\""), &["OUT"]);
    site.ok("tjnl store create");
    site.feed(&transactions(0..1, 1, "note")).exits(0);
    site.ok("tjnl run --once");
    let run = site.spawn("tjnl run");
    eventually("it is healthy", || is_healthy(&site));
    (proxy, site, run)
}

fn is_healthy(site: &Site) -> bool {
    site.run("tjnl status --check").status == Some(0)
}

#[test]
fn a_run_names_what_it_waits_for_and_then_reconnects() {
    let (proxy, site, run) = running_behind_proxy();
    let before = show(&site, "OUT")["messages"].as_u64().unwrap();
    proxy.stall_existing();
    site.feed(&transactions(1..2, 1, "note")).exits(0);
    let start = Instant::now();
    eventually("it gives up", || run.stderr().contains("no answer in 30s while waiting for the"));
    assert!(start.elapsed() < Duration::from_secs(40), "{:?}", start.elapsed());
    eventually("it goes on", || show(&site, "OUT")["messages"].as_u64().unwrap() > before);
    eventually("it is healthy again", || is_healthy(&site));
    let status = site.ok("tjnl status --json").json().remove(0);
    assert_eq!(status["queues"][0]["undistributed_bytes"], 0);
    run.signal(Signal::TERM).exits(0);
}

#[test]
fn status_answers_and_a_signal_ends_a_run_while_the_store_is_silent() {
    let (proxy, site, run) = running_behind_proxy();
    proxy.stall_existing();
    site.feed(&transactions(1..2, 1, "note")).exits(0);
    proxy.stall_all();
    let start = Instant::now();
    let status = site.run("tjnl status --check").exits(1);
    assert!(start.elapsed() < Duration::from_secs(15), "{:?}", start.elapsed());
    assert!(status.stdout.contains("no answer in 10s while waiting to log in"), "{status:?}");

    let start = Instant::now();
    run.signal(Signal::TERM).exits(1).says("gave up waiting");
    assert!(start.elapsed() < Duration::from_secs(5), "{:?}", start.elapsed());
    proxy.resume();
    site.ok("tjnl run --once");
    assert_eq!(site.ok("tjnl status --json").json()[0]["queues"][0]["undistributed_bytes"], 0);
}
