//! Cases about rows that were there before capture, and snapshots of them.
#![allow(missing_docs, reason = "each name is the sentence that its case checks")]

use std::collections::BTreeMap;

use tjnl_model::admin::SnapshotRequest;

use super::expect::*;
use super::serial::text_bytes;
use super::{Database, Write};
use crate::{Recorded, Recorder};

pub fn work_before_capture_is_left_out<H: Database>() {
    let mut harness = H::create();
    commit(&mut harness, &[insert(1), insert(2)]);
    let mut journal = journal_at(harness.start());
    let expected = [commit(&mut harness, &[update(1, 1, "after"), Write::Delete { id: 2 }])];
    run_once(&mut harness, &mut journal);
    assert_entries::<H>(&journal.entries, &expected);
}

pub fn tables_are_announced_before_they_change<H: Database>() {
    let (mut harness, mut journal) = started::<H>();
    run_once(&mut harness, &mut journal);
    let mut names: Vec<_> = journal.tables.iter().map(|table| table.name()).collect();
    names.dedup();
    assert_eq!(names, ["items"]);
}

pub fn a_first_snapshot_joins_up_with_the_stream<H: Database>() {
    let mut harness = H::create();
    commit(&mut harness, &[insert(1), insert(2)]);
    let mut journal = journal_at(harness.start_with_snapshot());
    commit(&mut harness, &[insert(3), Write::Delete { id: 1 }]);
    run_once(&mut harness, &mut journal);
    commit(&mut harness, &[update(2, 4, "moved")]);
    run_once(&mut harness, &mut journal);

    assert_eq!(snapshots(&journal), [(0, None)], "the snapshot is not the first entry, once");
    assert_eq!(replay(&journal), rows(&[insert(3), update(2, 4, "moved")]));
}

pub fn a_requested_snapshot_comes_once_and_names_its_queue<H: Database>() {
    let mut harness = H::create();
    commit(&mut harness, &[insert(1)]);
    let mut journal = journal_at(harness.start());
    let mut request = SnapshotRequest::default();
    request.only_queue = Some("QUE02".to_owned());
    harness.request_snapshot(&request);
    run_once(&mut harness, &mut journal);
    commit(&mut harness, &[insert(2)]);
    run_once(&mut harness, &mut journal);

    assert_eq!(snapshots(&journal), [(0, Some("QUE02"))]);
    assert_eq!(replay(&journal), rows(&[insert(1), insert(2)]));
}

pub fn an_interrupted_snapshot_is_taken_anew<H: Database>() {
    let mut harness = H::create();
    let mut writes = large();
    commit(&mut harness, &writes);
    let mut journal = journal_at(harness.start_with_snapshot());
    let mut source = reopen(&mut harness, &mut journal);
    journal.read_until(&mut *source, |seen, _| text_bytes(seen) > 0).unwrap();
    assert!(journal.entries.is_empty(), "a snapshot of 24 MiB came in one batch");
    drop(source);

    writes.push(insert(1));
    commit(&mut harness, &[insert(1)]);
    run_once(&mut harness, &mut journal);
    assert_eq!(snapshots(&journal), [(0, None)]);
    assert!(replay(&journal) == rows(&writes), "the snapshot and the stream do not give the table");
}

/// Where each snapshot is among the entries, and its queue.
fn snapshots(journal: &Recorder) -> Vec<(usize, Option<&str>)> {
    let found = journal.entries.iter().enumerate().filter_map(|(index, entry)| match entry {
        Recorded::Transaction(changes, commit) if effects(&changes[..1]) == [Effect::Truncate] => {
            let is_row = |effect: &Effect| matches!(effect, Effect::Snapshot(..));
            assert!(effects(&changes[1..]).iter().all(is_row), "a snapshot holds other changes");
            Some((index, commit.only_queue.as_deref()))
        }
        _ => None,
    });
    found.collect()
}

type Rows = BTreeMap<i64, Option<String>>;

fn rows(writes: &[Write]) -> Rows {
    let row = |write: &Write| match write.clone() {
        Write::Insert { id, note } | Write::Update { id, note, .. } => Some((id, note)),
        Write::Delete { .. } => None,
    };
    writes.iter().filter_map(row).collect()
}

fn replay(journal: &Recorder) -> Rows {
    let mut table = Rows::new();
    for effect in effects(&journal.changes().cloned().collect::<Vec<_>>()) {
        match effect {
            Effect::Insert(id, note) | Effect::Snapshot(id, note) => {
                assert!(table.insert(id, note).is_none(), "row {id} came twice");
            }
            Effect::Update(id, note) => {
                assert!(table.insert(id, note).is_some(), "row {id} is updated, and missing");
            }
            Effect::Delete(id) => {
                assert!(table.remove(&id).is_some(), "row {id} is deleted, and missing");
            }
            Effect::Truncate => table.clear(),
        }
    }
    table
}
