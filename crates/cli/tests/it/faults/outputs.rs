//! Output directories that are elsewhere, read-only or gone, and extractors that meet.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::mounts::{Disk, in_namespace};
use super::{feed_site, ids_in, inserts, scheduled, state, watch_for};
use crate::harness::{Running, Site, eventually};

const READ_ONLY: &str = "make it writable";
const WITNESS: &str = ".pending.jsonl.TRM001MQDMQD";

fn queue(site: &Site, ids: std::ops::Range<u64>) {
    site.feed(&inserts(ids)).exits(0);
    site.ok("tjnl run --once --only distribute");
}

fn published(site: &Site, dir: &str) -> Vec<u64> {
    ids_in(site, &site.files(dir, ".jsonl"))
}

/// Starts `line`, and suspends it while it has a file in `dir` whose name ends in `suffix`. `None` if
/// it got past that first.
fn suspend_at(site: &Site, line: &str, dir: &str, suffix: &str) -> Option<Running> {
    let running = site.spawn(line);
    // A batch's file is locked before it is written to.
    let is_begun = |path| suffix == WITNESS || fs::metadata(path).is_ok_and(|file| file.len() > 0);
    let is_there = || site.files(dir, suffix).into_iter().any(is_begun);
    watch_for(Duration::from_secs(5), || is_there() || state(&running) == 'Z');
    kill_process(Pid::from_child(&running.child), Signal::STOP).unwrap();
    eventually("it stops", || matches!(state(&running), 'T' | 'Z'));
    is_there().then_some(running)
}

fn resume(running: &Running) {
    kill_process(Pid::from_child(&running.child), Signal::CONT).unwrap();
}

#[test]
fn an_output_on_its_own_disk_works_and_waits_while_that_is_read_only() {
    in_namespace(|namespace| {
        let site = feed_site(&scheduled("out"));
        let disk = Disk::mount(namespace, site.path("out"));
        queue(&site, 0..10);
        let device = |name| fs::metadata(site.path(name)).unwrap().dev();
        assert_ne!(device("out"), device(".tjnl"));
        for target in ["-f out/A.jsonl", "--dir out", "--dir out --format csv"] {
            disk.set_writable(false);
            site.run(&format!("tjnl extract Q {target}")).exits(1).says(READ_ONLY);
        }
        disk.set_writable(true);
        site.ok("tjnl extract Q -f out/A.jsonl");

        let run = site.spawn("tjnl run");
        site.feed(&inserts(10..20)).exits(0);
        eventually("it publishes", || published(&site, "out").len() >= 20);
        disk.set_writable(false);
        site.feed(&inserts(20..30)).exits(0);
        eventually("it is refused", || run.stderr().contains(READ_ONLY));
        disk.set_writable(true);
        eventually("it goes on", || published(&site, "out").len() >= 30);
        run.signal(Signal::TERM).exits(0);
        assert_eq!(published(&site, "out"), Vec::from_iter(0..30));
    });
}

#[test]
fn a_run_waits_for_a_directory_that_is_gone() {
    let site = feed_site(&scheduled("out"));
    queue(&site, 0..10);
    site.run("tjnl extract Q -f gone/day.jsonl").exits(2).says("its directory does not exist");
    let run = site.spawn("tjnl run");
    eventually("it publishes", || {
        published(&site, "out").len() >= 10 && site.files("out/.staging", "MQDMQD").is_empty()
    });
    fs::rename(site.path("out"), site.path("moved")).unwrap();
    site.feed(&inserts(10..20)).exits(0);
    eventually("it is unhealthy", || site.run("tjnl status --check").stdout.contains("is gone"));
    assert!(!site.path("out").exists());
    fs::rename(site.path("moved"), site.path("out")).unwrap();
    eventually("it goes on", || published(&site, "out").len() >= 20);
    run.signal(Signal::TERM).exits(0);
    assert_eq!(published(&site, "out"), Vec::from_iter(0..20));
}

#[test]
fn a_directory_that_goes_in_the_middle_of_a_batch_loses_nothing() {
    let site = feed_site(&scheduled("out"));
    let (mut fed, mut delivered) = (0, Vec::new());
    // While the batch is written, and once it is about to be published.
    for suffix in [".jsonl.TRM001MQDMQD", WITNESS] {
        eventually("it is caught in the act", || {
            queue(&site, fed..fed + 500);
            fed += 500;
            let run = suspend_at(&site, "tjnl run --once --only extract", "out/.staging", suffix);
            let moved = format!("moved{fed}");
            fs::rename(site.path("out"), site.path(&moved)).unwrap();
            delivered.extend(published(&site, &moved));
            let was_caught = run.is_some() && delivered.len() < fed as usize;
            if let Some(run) = run {
                resume(&run);
                let ran = run.wait();
                let is_missed =
                    ["No such file", "is gone"].iter().any(|it| ran.stderr.contains(it));
                assert!(ran.status == Some(0) || is_missed, "{ran:?}");
            }
            // The operator looks where the directory went, and is asked only if need be.
            let verdict = if delivered.len() < fed as usize { "redo" } else { "delivered" };
            let line = "tjnl extract Q --dir out --format jsonl";
            for ledger in site.files(&format!("{moved}/.staging"), ".published") {
                let name = ledger.file_name().unwrap();
                fs::create_dir_all(site.path("out/.staging").join(name)).unwrap();
            }
            let ran = site.run(line);
            if ran.status == Some(1) {
                ran.says("--resolve");
                site.run(&format!("{line} --resolve {verdict}"));
            }
            delivered.extend(published(&site, "out"));
            site.files("out", ".jsonl").iter().for_each(|file| fs::remove_file(file).unwrap());
            assert_eq!(delivered, Vec::from_iter(0..fed));
            was_caught
        });
    }
}

#[test]
fn a_second_extractor_is_turned_away_and_disturbs_nothing() {
    let site = feed_site("[[distribute]]\nqueue = 'OTHER'");
    let mut fed = 0;
    eventually("the first is caught in the act", || {
        queue(&site, fed..fed + 500);
        fed += 500;
        let first = format!("tjnl extract Q -f {fed:09}.jsonl");
        let Some(first) = suspend_at(&site, &first, "", ".jsonl.TRM001MQDMQD") else {
            site.run("tjnl extract Q --dir . --format jsonl");
            return false;
        };
        for line in ["tjnl extract Q -f b.jsonl", "tjnl extract Q --dir b", "tjnlgetmsg -f b Q"] {
            site.run(line).exits(1).says("another");
        }
        let same_name = site.run(&format!("tjnl extract OTHER -f {fed:09}.jsonl"));
        same_name.exits(1).says("another extraction is writing");
        resume(&first);
        first.wait().exits(0);
        true
    });
    let mut ids = published(&site, "");
    ids.sort_unstable();
    assert_eq!(ids, Vec::from_iter(0..fed));
    site.ok("tjnl extract OTHER --dir other --format jsonl");
    assert_eq!(published(&site, "other"), Vec::from_iter(0..fed));
}

#[test]
fn extractors_that_race_take_each_row_once() {
    let site = feed_site("");
    for round in 0..10 {
        queue(&site, round * 50..(round + 1) * 50);
        let racers = [(); 3].map(|()| site.spawn("tjnl extract Q --dir out --format jsonl"));
        let ends = racers.map(Running::wait);
        assert_eq!(ends.iter().filter(|ran| ran.status == Some(0)).count(), 1, "{ends:?}");
        for ran in ends.into_iter().filter(|ran| !matches!(ran.status, Some(0 | 3))) {
            ran.exits(1).says("another");
        }
    }
    assert_eq!(published(&site, "out"), Vec::from_iter(0..500));
}
