//! Cases with one transaction at a time, which every source passes.
#![allow(missing_docs, reason = "each name is the sentence that its case checks")]

use tjnl_model::Value;
use tjnl_model::source::Batch;

use super::expect::*;
use super::{End, Harness, Session, Write};
use crate::Recorder;

/// The most row data in "a few MiB".
const MAX_BATCH_BYTES: usize = 10 << 20;

pub fn commits_arrive_whole_and_in_order<H: Harness>() {
    let (mut harness, mut journal) = started::<H>();
    let expected = [
        commit(&mut harness, &[insert(2), insert(1), update(2, 2, "second")]),
        commit(&mut harness, &[Write::Delete { id: 1 }, insert(1)]),
        commit(&mut harness, &[insert(i64::MAX), insert(i64::MIN + 1)]),
    ];
    run_once(&mut harness, &mut journal);
    assert_entries::<H>(&journal.entries, &expected);
}

pub fn a_rollback_leaves_nothing<H: Harness>() {
    leaves_nothing::<H>(End::Rollback);
}

pub fn death_in_mid_transaction_leaves_nothing<H: Harness>() {
    leaves_nothing::<H>(End::Die);
}

fn leaves_nothing<H: Harness>(end: End) {
    let (mut harness, mut journal) = started::<H>();
    let before = commit(&mut harness, &[insert(1)]);
    begin_with(&mut harness, Session::A, &[insert(2), update(1, 1, "undone")]);
    harness.end(Session::A, end);
    let after = commit(&mut harness, &[insert(3)]);
    run_once(&mut harness, &mut journal);
    assert_entries::<H>(&journal.entries, &[before, after]);
}

pub fn an_open_transaction_waits_for_its_commit<H: Harness>() {
    let (mut harness, mut journal) = started::<H>();
    run_once(&mut harness, &mut journal);
    let mut source = reopen(&mut harness, &mut journal);
    begin_with(&mut harness, Session::A, &[insert(1)]);
    journal.drive(&mut *source, false, |_, batch| batch.idle).unwrap();
    assert_entries::<H>(&journal.entries, &[]);
    drop(source);

    harness.write(Session::A, &insert(2));
    harness.end(Session::A, End::Commit);
    run_once(&mut harness, &mut journal);
    assert_entries::<H>(&journal.entries, &[transaction(&[insert(1), insert(2)])]);
}

pub fn checkpoints_are_barriers<H: Harness>() {
    let (mut harness, mut journal) = started::<H>();
    let expected = [
        checkpoint(&mut harness, "OPEN", None),
        commit(&mut harness, &[insert(1)]),
        commit(&mut harness, &[insert(2)]),
        checkpoint(&mut harness, "DAYEND", Some("2026-01-31")),
        checkpoint(&mut harness, "Month_end@1", Some("it's \"1月\"")),
        commit(&mut harness, &[insert(3)]),
        checkpoint(&mut harness, "OPEN", None),
    ];
    run_once(&mut harness, &mut journal);
    assert_entries::<H>(&journal.entries, &expected);
}

pub fn a_key_change_names_the_old_key<H: Harness>() {
    let (mut harness, mut journal) = started::<H>();
    let expected = [
        commit(&mut harness, &[insert(1), insert(2)]),
        commit(&mut harness, &[update(2, 3, "moved"), update(1, 2, "moved onto it")]),
    ];
    run_once(&mut harness, &mut journal);
    assert_entries::<H>(&journal.entries, &expected);
}

pub fn null_is_not_empty<H: Harness>() {
    let (mut harness, mut journal) = started::<H>();
    let notes = [None, Some(""), Some("NULL"), Some("\\N"), Some(" a'\"\n\t表😀 ")];
    let row = |(id, note): (i64, Option<&str>)| Write::Insert { id, note: note.map(Into::into) };
    let emptied = [update(1, 1, ""), Write::Update { old_id: 2, id: 2, note: None }];
    let expected = [
        commit(&mut harness, &(1..).zip(notes).map(row).collect::<Vec<_>>()),
        commit(&mut harness, &emptied),
    ];
    run_once(&mut harness, &mut journal);
    assert_entries::<H>(&journal.entries, &expected);
}

pub fn an_open_source_sees_later_commits<H: Harness>() {
    let (mut harness, mut journal) = started::<H>();
    let mut source = reopen(&mut harness, &mut journal);
    journal.catch_up(&mut *source).unwrap();
    let mut expected = Vec::new();
    for id in 1..=3 {
        expected.push(commit(&mut harness, &[insert(id)]));
        journal.read_until(&mut *source, |seen, _| count(seen) >= expected.len()).unwrap();
    }
    assert_entries::<H>(&journal.entries, &expected);
}

pub fn an_empty_source_catches_up_and_goes_idle<H: Harness>() {
    let (mut harness, mut journal) = started::<H>();
    let mut source = reopen(&mut harness, &mut journal);
    let at_rest =
        |_: &Recorder, batch: &Batch| batch.caught_up && batch.idle && batch.position.is_none();
    journal.read_until(&mut *source, at_rest).unwrap();
    assert_entries::<H>(&journal.entries, &[]);
}

/// Does a step of work that arrives as exactly one change or checkpoint.
fn step(harness: &mut impl Harness, number: i64) -> Expected {
    match number % 3 {
        0 => commit(harness, &[insert(number)]),
        1 => commit(harness, &[update(number - 1, number - 1, "changed")]),
        _ => checkpoint(harness, "STEP", None),
    }
}

pub fn reopens_at_each_unacknowledged_position<H: Harness>() {
    let (mut harness, mut journal) = started::<H>();
    let mut positions = vec![(journal.position.clone().unwrap(), 0)];
    let mut expected = Vec::new();
    let mut source = reopen(&mut harness, &mut journal);
    for number in 0..7 {
        expected.push(step(&mut harness, number));
        let note_position = |seen: &Recorder, batch: &Batch| {
            positions.extend(batch.position.clone().map(|position| (position, count(seen))));
            count(seen) >= expected.len()
        };
        journal.drive(&mut *source, false, note_position).unwrap();
    }
    drop(source);
    assert_entries::<H>(&journal.entries, &expected);

    for (position, covered) in positions {
        let mut journal = journal_at(position);
        let mut source = reopen(&mut harness, &mut journal);
        journal.drive(&mut *source, false, |_, batch| batch.caught_up).unwrap();
        assert_entries::<H>(&journal.entries, &expected[covered..]);
    }
}

pub fn reopens_at_each_acknowledged_position<H: Harness>() {
    let (mut harness, mut journal) = started::<H>();
    let mut expected = Vec::new();
    for number in 0..7 {
        expected.push(step(&mut harness, number));
        run_once(&mut harness, &mut journal);
        assert_entries::<H>(&journal.entries, &expected);
    }
    run_once(&mut harness, &mut journal);
    assert_entries::<H>(&journal.entries, &expected);
}

pub fn a_batch_that_was_not_journaled_comes_again<H: Harness>() {
    let (mut harness, mut journal) = started::<H>();
    let first = commit(&mut harness, &[insert(1)]);
    run_once(&mut harness, &mut journal);
    let second = commit(&mut harness, &[insert(2), Write::Delete { id: 1 }]);

    let mut lost = journal_at(journal.position.clone().unwrap());
    let mut source = reopen(&mut harness, &mut lost);
    lost.drive(&mut *source, false, |_, batch| batch.caught_up).unwrap();
    drop(source);

    run_once(&mut harness, &mut journal);
    assert_entries::<H>(&journal.entries, &[first, second]);
}

/// The bytes of text that have arrived, committed or not.
pub(super) fn text_bytes(journal: &Recorder) -> usize {
    let rows = journal.changes().chain(journal.uncommitted()).filter_map(|(_, c)| c.new_row());
    let length = |value| if let Value::Text(text) = value { text.len() } else { 0 };
    rows.flatten().map(|value| length(value.value())).sum()
}

pub fn a_large_transaction_comes_in_bounded_batches<H: Harness>() {
    let (mut harness, mut journal) = started::<H>();
    let expected = [commit(&mut harness, &large())];
    let mut source = reopen(&mut harness, &mut journal);
    let mut before = 0;
    let bounded = |seen: &Recorder, batch: &Batch| {
        let bytes = text_bytes(seen) - before;
        assert!(bytes <= MAX_BATCH_BYTES, "one batch held {bytes} bytes");
        before += bytes;
        batch.caught_up
    };
    journal.read_until(&mut *source, bounded).unwrap();
    assert_entries::<H>(&journal.entries, &expected);
}

pub fn a_transaction_cut_by_a_crash_comes_again_whole<H: Harness>() {
    let (mut harness, mut journal) = started::<H>();
    let expected = [commit(&mut harness, &[insert(1)]), commit(&mut harness, &large())];
    let mut source = reopen(&mut harness, &mut journal);
    journal.read_until(&mut *source, |seen, _| text_bytes(seen) > MAX_BATCH_BYTES).unwrap();
    assert!(journal.uncommitted().next().is_some(), "the transaction was not cut");
    drop(source);
    run_once(&mut harness, &mut journal);
    assert_entries::<H>(&journal.entries, &expected);
}

pub fn catches_up_while_writes_go_on<H: Harness>() {
    let (mut harness, mut journal) = started::<H>();
    let mut expected = vec![commit(&mut harness, &[insert(0)])];
    let mut source = reopen(&mut harness, &mut journal);
    let keep_writing = |_: &Recorder, batch: &Batch| {
        expected.push(commit(&mut harness, &[insert(expected.len() as i64)]));
        batch.caught_up
    };
    journal.read_until(&mut *source, keep_writing).unwrap();
    assert!(count(&journal) > 0, "it caught up before the commit that preceded it");
    drop(source);
    run_once(&mut harness, &mut journal);
    assert_entries::<H>(&journal.entries, &expected);
}
