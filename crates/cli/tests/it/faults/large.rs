//! `kill -9` while a snapshot or a large transaction is on its way, with the stages overlapping.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rustix::process::Signal;
use tjnl_testkit::postgres::Cluster;

use super::{ids_in, watch_for};
use crate::harness::{Site, json_lines};

/// With their notes, they are three times what capture reads at a time.
const ROWS: u64 = 1200;
const QUEUE: &str = "max_batch_messages = 200
    [[distribute]]\nqueue = 'Q'
    [[extract]]\nqueue = 'Q'\ndir = 'out'\nformat = 'jsonl'\nwhole = true";

/// What shows that a run has come to some point.
type Sign = fn(&Site, u32) -> bool;

/// The server's blocks are in a file that has no name.
const SPOOLING: Sign = |_, pid| {
    let files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let is_spool = |target: &Path| target.to_string_lossy().contains("/.tjnl/#");
    files.filter_map(|file| fs::read_link(file.path()).ok()).any(|target| is_spool(&target))
};
const DRAFTING: Sign = |site, _| bytes_in(site, "out/.staging", "MQDMQD") > 0;

fn bytes_in(site: &Site, dir: &str, suffix: &str) -> u64 {
    let files = fs::read_dir(site.path(dir)).into_iter().flatten().flatten();
    let files = files.filter(|file| file.file_name().to_string_lossy().ends_with(suffix));
    files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}

fn kill_when(site: &Site, what: &str, sign: impl Fn(&Site, u32) -> bool) {
    let (run, mut was_seen) = (site.spawn("tjnl run --init"), false);
    watch_for(Duration::from_secs(120), || {
        was_seen = sign(site, run.child.id());
        was_seen
    });
    let ran = run.signal(Signal::KILL);
    assert!(was_seen && !ran.stderr.contains("error: "), "while {what}: {}", ran.stderr);
}

/// Kills one run as it writes to the journal, and the next as it writes the batch.
fn kill_twice(site: &Site) {
    let journaled = |site: &Site| bytes_in(site, ".tjnl/journal/entries", ".seg");
    let before = journaled(site);
    kill_when(site, "journaling", |site, _| journaled(site) > before + (1 << 20));
    kill_when(site, "drafting", DRAFTING);
}

#[test]
fn a_snapshot_and_a_large_transaction_each_arrive_whole_and_once() {
    let (site, cluster) = (Site::new(), Cluster::start_with(&["logical_decoding_work_mem = 64kB"]));
    let mut client = cluster.client("postgres");
    let mut insert = |first: u64| {
        let last = first + ROWS - 1;
        let sql = format!(
            "CREATE TABLE IF NOT EXISTS t (id int PRIMARY KEY, note text);
             INSERT INTO t SELECT id, repeat('x', 20000) FROM generate_series({first}, {last}) id;
             SELECT pg_switch_wal(), pg_logical_emit_message(false, 'x', 'x'), pg_switch_wal()"
        );
        client.batch_execute(&sql).unwrap();
    };
    insert(0);
    site.write("tjnl.toml", format!("source = '{}'\n{QUEUE}", cluster.url("postgres")));
    kill_twice(&site);
    site.ok("tjnl run --once");

    insert(ROWS);
    kill_when(&site, "spooling", SPOOLING);
    kill_twice(&site);
    site.ok("tjnl run --once");

    let batches = site.files("out", ".jsonl");
    let [snapshot, _] = batches.as_slice() else { panic!("{batches:?}") };
    let lines = json_lines(&site.read(snapshot));
    assert_eq!(lines[0]["op"], "t");
    assert!(lines[1..].iter().map(|line| line["after"]["id"].as_u64().unwrap()).eq(0..ROWS));
    assert!(ids_in(&site, &batches[1..]).into_iter().eq(ROWS..2 * ROWS));
    site.ok("tjnl verify out");
}
