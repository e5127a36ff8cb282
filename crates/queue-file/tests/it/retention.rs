//! Retained messages and receipts as files: removed, damaged, short of space, and from a release.

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use tjnl_fs::{Access, Action, Fs, RealFs, SimFs, Supervisor, Verdict};
use tjnl_queue::store::Want;
use tjnl_queue::{ErrorKind, Manager, Retention};
use tjnl_queue_file::FileStore;
use tjnl_testkit::queue_contract::{check_receipt_bound, put, receipts, refused, retained, take};

use crate::files::{filled, segments};
use crate::manager;

fn read(queues: &Manager, number: u64) -> tjnl_queue::Result<Vec<u8>> {
    let mut found = Vec::new();
    queues.reader("q")?.1.read(number..number + 1, Want::Payloads, &mut |_, payload| {
        found = payload.to_vec();
        ControlFlow::Continue(())
    })?;
    Ok(found)
}

fn flip(file: &PathBuf, at: impl Fn(usize) -> usize) {
    let mut content = fs::read(file).unwrap();
    let at = at(content.len());
    content[at] ^= 1;
    fs::write(file, content).unwrap();
}

#[test]
fn receipts_stay_within_their_bound() {
    check_receipt_bound(manager(SimFs::new(1), "/queues", 4096));
}

#[test]
fn damage_to_what_is_retained_stops_nothing_and_a_repair_keeps_the_rest() {
    // A segment's header, and a message.
    for at in [|_| 0, |length: usize| length - 1] {
        let dir = tempfile::tempdir().unwrap();
        let (queues, segments) = filled(dir.path(), "a b c d");
        let mut consumer = queues.consumer("q").unwrap();
        consumer.keep_receipt(1, b"first").unwrap();
        consumer.acknowledge(4, b"state").unwrap();
        drop(consumer);
        segments[..2].iter().for_each(|segment| flip(segment, at));

        put(&mut *queues.producer("q", "s").unwrap(), "e");
        assert_eq!(take(&queues, "q").unwrap(), "d e");
        queues.sweep().unwrap();
        refused(read(&queues, 1), ErrorKind::Gap, "damaged");
        assert_eq!(read(&queues, 2).unwrap(), b"b");

        let store = FileStore::new(Arc::new(RealFs), dir.path()).segment_bytes(1);
        let losses = store.verify().unwrap().remove(1).losses;
        assert!(losses.len() == 1 && losses[0].lost.contains("delivered messages"), "{losses:?}");
        store.repair(&[], &mut drop).unwrap();
        assert!(
            store.verify().unwrap().iter().all(|it| it.damage.is_empty() && it.gaps.is_empty())
        );
        assert_eq!(read(&queues, 2).unwrap(), b"b");
        assert_eq!(receipts(&queues, 0..9).unwrap(), "1:first");
        put(&mut *queues.producer("q", "s").unwrap(), "f");
        assert_eq!(take(&queues, "q").unwrap(), "f");
        assert_eq!(retained(&queues, "q").unwrap(), "b c d e f");
    }
}

#[test]
fn a_damaged_receipt_is_an_error_for_its_reader_alone_and_a_repair_drops_it() {
    let dir = tempfile::tempdir().unwrap();
    let (queues, _) = filled(dir.path(), "a");
    let keep = |number, text: &str| queues.consumer("q")?.keep_receipt(number, text.as_bytes());
    for (number, text) in [(1, "one"), (2, "stale"), (2, "#two#"), (3, "three")] {
        keep(number, text).unwrap();
    }
    let file = segments(&dir.path().join("Q/receipts")).remove(0);
    let at = fs::read(&file).unwrap().windows(5).position(|it| it == b"#two#").unwrap();
    flip(&file, |_| at);
    refused(receipts(&queues, 0..9), ErrorKind::Gap, "damaged");
    keep(4, "four").unwrap();
    assert_eq!(receipts(&queues, 4..5).unwrap(), "4:four");
    assert_eq!(take(&queues, "q").unwrap(), "a");

    FileStore::new(Arc::new(RealFs), dir.path()).segment_bytes(1).repair(&[], &mut drop).unwrap();
    assert_eq!(receipts(&queues, 0..9).unwrap(), "1:one 3:three 4:four");
    assert_eq!(retained(&queues, "q").unwrap(), "a");
}

#[test]
fn a_reader_that_a_sweep_overtakes_sees_numbers_missing() {
    let dir = tempfile::tempdir().unwrap();
    let (queues, _) = filled(dir.path(), "a b c d e");
    queues.consumer("q").unwrap().acknowledge(5, b"").unwrap();
    let (mut reader, mut numbers) = (queues.reader("q").unwrap().1, Vec::new());
    let mut visit = |entry: tjnl_queue::store::Entry, _: &[u8]| {
        numbers.push(entry.number);
        queues.clone().retention(Retention::NONE).sweep().unwrap();
        ControlFlow::Continue(())
    };
    reader.read(1..6, Want::Payloads, &mut visit).unwrap();
    assert_eq!(numbers, [1, 5]);
    assert_eq!(queues.status("q").unwrap().retained_from, 5);
}

#[test]
fn a_reader_opens_whenever_the_others_move_on_and_delete_what_it_has_found() {
    for moment in 0.. {
        let fs = SimFs::new(1);
        let queues = manager(fs.clone(), "/queues", 1).retention(Retention::NONE);
        queues.ensure_local("q").unwrap();
        let mut ends = (queues.producer("q", "s").unwrap(), queues.consumer("q").unwrap());
        let mut move_on = move || {
            put(&mut *ends.0, "a");
            // It cannot delete anything while the reader has a lock.
            let _ = ends.1.acknowledge(ends.1.cursor() + 1, b"");
        };
        move_on();
        let (move_on, left) = (Mutex::new(move_on), Arc::new(AtomicI64::new(moment)));
        let countdown = left.clone();
        let rival = move |_: Action, path: &Path| {
            if path.starts_with("/queues/Q/messages") && countdown.fetch_sub(1, SeqCst) == 0 {
                move_on.lock().unwrap()();
            }
            Verdict::Proceed
        };
        let opened = manager(fs.supervised(Arc::new(rival)), "/queues", 1).reader("q");
        opened.unwrap_or_else(|error| panic!("at moment {moment}: {error}"));
        if left.load(SeqCst) >= 0 {
            assert!(moment > 10);
            break;
        }
    }
}

/// Refuses every write until so many segments have been removed.
struct FullUntilRemovals(AtomicI64);

impl Supervisor for FullUntilRemovals {
    fn decide(&self, action: Action, _: &Path) -> Verdict {
        let lacking = self.0.fetch_sub(i64::from(action == Action::Remove), SeqCst);
        if lacking > 0 && matches!(action, Action::Write(_)) {
            Verdict::NoSpace
        } else {
            Verdict::Proceed
        }
    }
}

#[test]
fn a_full_disk_takes_the_oldest_of_what_is_retained_and_nothing_that_waits() {
    let full = Arc::new(FullUntilRemovals(0.into()));
    let disk = SimFs::new(1).supervised(full.clone());
    let store = FileStore::new(Arc::new(disk), "/queues").segment_bytes(1);
    let (fs, queues) = (store.fs(), Manager::new(store));
    queues.ensure_local("q").unwrap();
    put(&mut *queues.producer("q", "s").unwrap(), "a b c");
    queues.consumer("q").unwrap().acknowledge(3, b"").unwrap();
    let write_after_removals = |removals| {
        full.0.store(removals, SeqCst);
        let written = fs.write(Path::new("/batch"), b"rows", Access::Private);
        full.0.store(0, SeqCst);
        (written.is_ok(), retained(&queues, "q").unwrap())
    };
    // The first segment holds no message.
    assert_eq!(write_after_removals(2), (true, "b".to_owned()));
    assert_eq!(write_after_removals(99), (false, String::new()));
    assert_eq!(take(&queues, "q").unwrap(), "c");
}

#[test]
fn keeping_a_receipt_costs_no_more_as_they_accumulate() {
    let fs = SimFs::new(1);
    let queues = manager(fs.clone(), "/queues", 1 << 20);
    queues.ensure_local("q").unwrap();
    let cost_after = |numbers: std::ops::Range<u64>| {
        let mut consumer = queues.consumer("q").unwrap();
        numbers.clone().for_each(|number| consumer.keep_receipt(number, &[7; 50_000]).unwrap());
        drop(consumer);
        let before = fs.operations();
        let mut consumer = queues.consumer("q").unwrap();
        consumer.receipt(numbers.end - 1).unwrap().unwrap();
        consumer.keep_receipt(numbers.end, b"next").unwrap();
        consumer.acknowledge(1, b"").unwrap();
        fs.operations() - before
    };
    let early = cost_after(1..30);
    assert!(cost_after(30..400) <= early + 5);
}

#[test]
fn the_first_version_of_receipts_and_times_of_delivery_is_read() {
    let disk = SimFs::new(1);
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/retained-1");
    for (path, _) in crate::files::files(&fixture).iter().filter(|file| file.0.is_file()) {
        let copy = Path::new("/queues").join(path.strip_prefix(&fixture).unwrap());
        disk.create_dirs(copy.parent().unwrap(), Access::Private).unwrap();
        disk.write(&copy, &fs::read(path).unwrap(), Access::Private).unwrap();
    }
    let on_day = |day: u64| {
        let now = move || UNIX_EPOCH + Duration::from_secs(day * 86_400);
        manager(disk.clone(), "/queues", 4096).clock(now)
    };
    // They were delivered on the days 20,000 and 20,001, and the queue retains for two.
    assert_eq!(retained(&on_day(20_001), "q").unwrap(), "a b");
    assert_eq!(retained(&on_day(20_002), "q").unwrap(), "b");
    assert_eq!(receipts(&on_day(20_002), 0..9).unwrap(), "1:one 2:two");
    assert_eq!(take(&on_day(20_002), "q").unwrap(), "c");
}
