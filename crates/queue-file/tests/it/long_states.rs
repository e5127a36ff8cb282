//! A consumer's state that is long enough to be stored as a chain of changes.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use tjnl_fs::{Failure, RealFs, SimFs};
use tjnl_log::Log;
use tjnl_queue::ErrorKind;
use tjnl_queue_file::FileStore;
use tjnl_testkit::queue_contract::{put, refused, take};

use crate::files::{filled, segments};
use crate::manager;

/// As an extractor's is: a list that loses its first entry and gains another, between counters.
pub(crate) fn state(turn: usize, entries: usize) -> Vec<u8> {
    let list: String = (turn..turn + entries).map(|id| format!("(checkpoint {id:08})")).collect();
    format!("{turn} {list} {turn}").into_bytes()
}

#[test]
fn a_failure_anywhere_leaves_the_last_state_or_the_one_before() {
    // It is short, grows long, needs a new chain, and is short again.
    let states =
        [(0, 1), (1, 200), (2, 200), (3, 201), (900, 200), (1900, 200), (1901, 200), (0, 2)]
            .map(|(turn, entries)| state(turn, entries));
    for attempt in 0.. {
        let (fs, operations) = (SimFs::new(attempt), attempt / 2);
        let queues = manager(fs.clone(), "/queues", 100);
        queues.ensure_local("q").unwrap();
        let mut consumer = queues.consumer("q").unwrap();
        consumer.acknowledge(1, &states[0]).unwrap();
        fs.fail_after(operations, Failure::Stop);
        let done = states[1..].iter().take_while(|it| consumer.acknowledge(1, it).is_ok()).count();
        drop(consumer);
        if attempt % 2 == 0 {
            fs.power_loss()
        } else {
            fs.heal()
        }
        let found = queues.status("q").unwrap().consumer_state;
        assert!(states[done..].iter().take(2).any(|it| *it == found), "attempt {attempt}");
        let mut consumer = queues.consumer("q").unwrap();
        assert!(consumer.state() == found, "attempt {attempt}");
        consumer.acknowledge(1, &states[3]).unwrap();
        assert!(queues.status("q").unwrap().consumer_state == states[3], "attempt {attempt}");
        if done + 1 == states.len() {
            assert!(operations > 100);
            break;
        }
    }
}

#[test]
fn a_repair_keeps_the_state_unless_a_link_of_it_is_lost() {
    let flip = |path: &Path| {
        let mut bytes = fs::read(path).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(path, bytes).unwrap();
    };
    let remove = |path: &Path| fs::remove_file(path).unwrap();
    // The links and the commits take turns, each in a segment of its own.
    for (from_the_end, harm, is_kept) in
        [(5, &flip as &dyn Fn(&Path), true), (4, &flip, false), (6, &remove, false)]
    {
        let dir = tempfile::tempdir().unwrap();
        let (queues, _) = filled(dir.path(), "a b");
        for turn in 0..3 {
            queues.consumer("q").unwrap().acknowledge(2, &state(turn, 200)).unwrap();
        }
        let segments = segments(&dir.path().join("Q/consumer"));
        harm(&segments[segments.len() - from_the_end]);
        refused(queues.consumer("q").map(drop), ErrorKind::Gap, "has a gap");

        let store = FileStore::new(Arc::new(RealFs), dir.path()).segment_bytes(1);
        store.repair(&[], &mut drop).unwrap();
        if is_kept {
            assert!(queues.consumer("q").unwrap().state() == state(2, 200));
            put(&mut *queues.producer("q", "s").unwrap(), "c");
            assert_eq!(take(&queues, "q").unwrap(), "b c");
        } else {
            refused(take(&queues, "q"), ErrorKind::Gap, "every message that it held");
        }
    }
}

/// These bytes are the stored format, and must never be changed.
#[test]
fn version_2_is_read() {
    let dir = tempfile::tempdir().unwrap();
    let (queues, _) = filled(dir.path(), "a");
    let log = Log::open(Arc::new(RealFs), &dir.path().join("Q/consumer")).unwrap();
    let mut writer = log.writer().unwrap();
    let start = hex::encode(writer.position().to_bytes());
    writer.append(&[b"\0\0\0\0\0\0\0\0\x0d\0\0\0one two three"]).unwrap();
    writer.append(&[b"\x04\0\0\0\x09\0\0\0\x01\0\0\0 \0\0\0\0\x03\0\0\0\0\0\0\0"]).unwrap();
    let commit = r#"{"messages":0,"bytes":0,"at":null,"skip":{"start":0,"end":0},"taken_from":null,
        "state":"","chain":{"start":"START","links":2}}"#;
    writer.commit(&[b"\x02", commit.replace("START", &start).as_bytes()].concat()).unwrap();
    drop(writer);
    assert_eq!(queues.consumer("q").unwrap().state(), b"two three one");
}
