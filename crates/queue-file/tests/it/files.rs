//! What is on the disk, and what happens when some of it is taken away.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use tjnl_fs::{RealFs, SimFs};
use tjnl_queue::{ErrorKind, Manager, Remedy, Retention};
use tjnl_queue_file::FileStore;
use tjnl_testkit::queue_contract::{create_shared, payloads, put, refused, take};

use crate::manager;

pub(crate) fn files(dir: &Path) -> Vec<(PathBuf, SystemTime)> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        found.push((entry.path(), entry.metadata().unwrap().modified().unwrap()));
        if entry.path().is_dir() {
            found.extend(files(&entry.path()));
        }
    }
    found.sort();
    found
}

pub(crate) fn segments(dir: &Path) -> Vec<PathBuf> {
    let paths = files(dir).into_iter().map(|file| file.0);
    paths.filter(|path| path.extension().is_some_and(|e| e == "seg")).collect()
}

/// A queue `Q` with each of these words in a segment of its own.
pub(crate) fn filled(dir: &Path, words: &str) -> (Manager, Vec<PathBuf>) {
    let queues = manager(RealFs, dir, 1);
    queues.ensure_local("q").unwrap();
    put(&mut *queues.producer("q", "s").unwrap(), words);
    (queues, segments(&dir.join("Q/messages")))
}

#[test]
fn segments_beyond_the_retained_size_go_with_no_sweeper() {
    let dir = tempfile::tempdir().unwrap();
    let queues = manager(RealFs, dir.path(), 300)
        .retention(Retention { bytes: 1000, ..Retention::default() });
    create_shared(&queues, "q");
    let mut producer = queues.producer("q", "s").unwrap();
    let mut after = |rounds| {
        for _ in 0..rounds {
            put(&mut *producer, &"x".repeat(300));
            take(&queues, "q").unwrap();
        }
        segments(dir.path()).len()
    };
    let early = after(5);
    assert!(after(40) <= early + 2);
}

#[test]
fn nothing_is_written_while_idle() {
    let dir = tempfile::tempdir().unwrap();
    let (queues, _) = filled(dir.path(), "a");
    let mut producer = queues.producer("q", "s").unwrap();
    let mut consumer = queues.consumer("q").unwrap();
    let mut poll = || {
        producer.has_room().unwrap();
        payloads(&mut *consumer).unwrap();
        queues.status("q").unwrap();
        queues.sweep().unwrap();
    };
    poll();
    for (path, _) in files(dir.path()) {
        fs::File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    poll();
    assert!(files(dir.path()).iter().all(|file| file.1 == SystemTime::UNIX_EPOCH));
}

#[test]
fn opening_costs_no_more_for_a_backlog() {
    let cost = |messages| {
        let fs = SimFs::new(1);
        let queues = manager(fs.clone(), "/queues", 8 << 10);
        queues.ensure_local("q").unwrap();
        put(&mut *queues.producer("q", "s").unwrap(), &"word ".repeat(messages));
        let before = fs.operations();
        let _ends = (queues.producer("q", "s").unwrap(), queues.consumer("q").unwrap());
        queues.status("q").unwrap();
        fs.operations() - before
    };
    assert_eq!(cost(2_000), cost(20_000));
}

#[test]
fn removed_oldest_segments_are_a_gap_that_can_be_accepted() {
    let dir = tempfile::tempdir().unwrap();
    let (queues, segments) = filled(dir.path(), "a b+ c d");
    segments[..3].iter().for_each(|segment| fs::remove_file(segment).unwrap());
    refused(take(&queues, "q"), ErrorKind::Gap, "messages 1 to 2 were removed");
    assert_eq!(queues.accept_gap("q").unwrap().unwrap().remnants, 1);
    assert_eq!(queues.status("q").unwrap().bytes, 1);
    assert_eq!(take(&queues, "q").unwrap(), "d");
}

#[test]
fn any_other_removal_is_a_gap_whose_remedy_works() {
    let removals: [fn(&Path, &[PathBuf]); 3] = [
        |_, segments| fs::remove_file(&segments[2]).unwrap(),
        |_, segments| segments[3..].iter().for_each(|tail| fs::remove_file(tail).unwrap()),
        |dir, _| fs::remove_dir_all(dir.join("Q")).unwrap(),
    ];
    for remove in removals {
        let dir = tempfile::tempdir().unwrap();
        let (queues, segments) = filled(dir.path(), "a b c");
        remove(dir.path(), &segments);
        queues.ensure_local("q").unwrap();
        refused(take(&queues, "q"), ErrorKind::Gap, &Remedy::Repair.to_string());
        queues.delete("q", true).unwrap();
        queues.ensure_local("q").unwrap();
        refused(take(&queues, "q"), ErrorKind::Gap, "an earlier queue Q was deleted");
        queues.accept_gap("q").unwrap().unwrap();
        assert_eq!(take(&queues, "q").unwrap(), "");
    }
}

#[test]
fn a_second_repair_gives_out_no_number_of_a_gap_that_has_been_accepted() {
    let dir = tempfile::tempdir().unwrap();
    let (queues, first) = filled(dir.path(), "a b c");
    let store = FileStore::new(Arc::new(RealFs), dir.path()).segment_bytes(1);
    first[2..4].iter().for_each(|segment| fs::remove_file(segment).unwrap());
    store.repair(&[], &mut drop).unwrap();
    assert_eq!(queues.accept_gap("q").unwrap().unwrap().numbers, 2..4);

    fs::remove_file(segments(&dir.path().join("Q/messages")).last().unwrap()).unwrap();
    store.repair(&[], &mut drop).unwrap();
    put(&mut *queues.producer("q", "s").unwrap(), "d");
    assert_eq!(take(&queues, "q").unwrap(), "a");
    refused(take(&queues, "q"), ErrorKind::Gap, "queue Q was damaged");
    queues.accept_gap("q").unwrap().unwrap();
    assert_eq!(take(&queues, "q").unwrap(), "d");
}

#[test]
fn a_lost_catalog_costs_no_message() {
    let dir = tempfile::tempdir().unwrap();
    let (queues, _) = filled(dir.path(), "a b");
    let before = queues.queue("q").unwrap();
    fs::remove_dir_all(dir.path().join("catalog")).unwrap();
    queues.ensure_local("q").unwrap();
    assert_eq!(queues.queue("q").unwrap(), before);

    fs::remove_dir_all(dir.path().join("catalog")).unwrap();
    fs::rename(dir.path().join("Q/definition"), dir.path().join("kept")).unwrap();
    refused(queues.ensure_local("q"), ErrorKind::Gap, "the store's catalog has lost");
    fs::rename(dir.path().join("kept"), dir.path().join("Q/definition")).unwrap();
    queues.ensure_local("q").unwrap();
    assert_eq!(take(&queues, "q").unwrap(), "a b");
}
