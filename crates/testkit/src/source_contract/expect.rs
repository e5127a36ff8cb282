//! Runs an application's work, and compares what a source made of it with what was committed.

use tjnl_model::source::Source;
use tjnl_model::{Checkpoint, Table, Value};

use super::{End, Harness, Order, Session, Write};
use crate::{OwnedChange, OwnedValue, Recorded, Recorder};

/// A change in the one form that capture gives it, whichever way the source put it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    Insert(i64, Option<String>),
    Update(i64, Option<String>),
    Delete(i64),
    Truncate,
    Snapshot(i64, Option<String>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Expected {
    Transaction(Vec<Effect>),
    Checkpoint(Checkpoint),
}

pub(super) fn insert(id: i64) -> Write {
    Write::Insert { id, note: Some(format!("row {id}")) }
}

pub(super) fn update(old_id: i64, id: i64, note: &str) -> Write {
    Write::Update { old_id, id, note: Some(note.to_owned()) }
}

/// 24 MiB of rows, which is more than any batch may hold.
pub(super) fn large() -> Vec<Write> {
    let note = |id: i64| Some(format!("{id:08}").repeat(1024));
    (1000..4072).map(|id| Write::Insert { id, note: note(id) }).collect()
}

pub(super) fn transaction(writes: &[Write]) -> Expected {
    let effects = writes.iter().cloned().flat_map(|write| match write {
        Write::Insert { id, note } => vec![Effect::Insert(id, note)],
        Write::Update { old_id, id, note } => updated(old_id, id, note),
        Write::Delete { id } => vec![Effect::Delete(id)],
    });
    Expected::Transaction(effects.collect())
}

pub(super) fn begin_with(harness: &mut impl Harness, session: Session, writes: &[Write]) {
    harness.begin(session);
    for write in writes {
        harness.write(session, write);
    }
}

pub(super) fn commit(harness: &mut impl Harness, writes: &[Write]) -> Expected {
    begin_with(harness, Session::A, writes);
    harness.end(Session::A, End::Commit);
    transaction(writes)
}

pub(super) fn checkpoint(harness: &mut impl Harness, name: &str, id: Option<&str>) -> Expected {
    let checkpoint = Checkpoint::new(name, id).unwrap();
    harness.checkpoint(&checkpoint);
    Expected::Checkpoint(checkpoint)
}

/// Creates a database, starts capture, and returns a journal that holds only the first position.
pub(super) fn started<H: Harness>() -> (H, Recorder) {
    let mut harness = H::create();
    let journal = journal_at(harness.start());
    (harness, journal)
}

pub(super) fn journal_at(position: Vec<u8>) -> Recorder {
    let mut journal = Recorder::default();
    journal.position = Some(position);
    journal
}

pub(super) fn reopen(harness: &mut impl Harness, journal: &mut Recorder) -> Box<dyn Source> {
    journal.forget_uncommitted();
    harness.open(journal.position.as_deref().unwrap())
}

/// One run of capture, from the journal's position until it has caught up.
pub(super) fn run_once(harness: &mut impl Harness, journal: &mut Recorder) {
    let mut source = reopen(harness, journal);
    journal.catch_up(&mut *source).unwrap();
}

/// The changes and checkpoints that have arrived, which merging of commits does not alter.
pub(super) fn count(journal: &Recorder) -> usize {
    let weigh = |entry: &Recorded| match entry {
        Recorded::Transaction(changes, _) => changes.len(),
        Recorded::Checkpoint(_) => 1,
    };
    journal.entries.iter().map(weigh).sum()
}

/// Asserts that a backlog of these entries is distributed as `expected`.
#[track_caller]
pub(super) fn assert_entries<H: Harness>(entries: &[Recorded], expected: &[Expected]) {
    let mut rest = expected.iter();
    for (index, entry) in in_key_order::<H>(entries).into_iter().enumerate() {
        let (found, wanted) = match entry {
            Recorded::Checkpoint(found) => {
                (Expected::Checkpoint(found.clone()), rest.next().cloned())
            }
            Recorded::Transaction(changes, commit) => {
                let found = effects(changes);
                let mut wanted = rest.next().cloned();
                while let Some(Expected::Transaction(so_far)) = &mut wanted
                    && commit.merged
                    && so_far.len() < found.len()
                    && let Some(Expected::Transaction(more)) = rest.next()
                {
                    so_far.extend_from_slice(more);
                }
                (Expected::Transaction(found), wanted)
            }
        };
        assert!(
            Some(&found) == wanted.as_ref(),
            "entry {index} differs\n   found: {}\nexpected: {}",
            brief(&found),
            brief(&wanted)
        );
    }
    assert!(rest.len() == 0, "never delivered: {}", brief(&rest.as_slice()));
}

pub(super) fn effects(changes: &[(Table, OwnedChange)]) -> Vec<Effect> {
    let effect = |(table, change): &(Table, OwnedChange)| {
        let names: Vec<_> = table.columns().iter().map(|c| (c.name.as_str(), c.key)).collect();
        assert_eq!((table.name(), &names[..]), ("items", &[("id", true), ("note", false)][..]));
        match change {
            OwnedChange::Insert { new } => vec![Effect::Insert(id(new), note(new))],
            OwnedChange::Update { old, new } => {
                updated(id(old.as_ref().unwrap_or(new)), id(new), note(new))
            }
            OwnedChange::Delete { old } => vec![Effect::Delete(id(old))],
            OwnedChange::Truncate => vec![Effect::Truncate],
            OwnedChange::Snapshot { row } => vec![Effect::Snapshot(id(row), note(row))],
        }
    };
    changes.iter().flat_map(effect).collect()
}

fn updated(old_id: i64, id: i64, note: Option<String>) -> Vec<Effect> {
    if old_id == id {
        vec![Effect::Update(id, note)]
    } else {
        vec![Effect::Delete(old_id), Effect::Insert(id, note)]
    }
}

fn in_key_order<H: Harness>(entries: &[Recorded]) -> Vec<&Recorded> {
    let mut ordered: Vec<_> = entries.iter().collect();
    for run in ordered.split_mut(|entry| matches!(entry, Recorded::Checkpoint(_))) {
        let key = |entry: &&Recorded| match entry {
            Recorded::Transaction(_, commit) => commit.order_key,
            Recorded::Checkpoint(_) => None,
        };
        if H::ORDER == Order::LastChange {
            assert!(run.iter().all(|entry| key(entry).is_some()), "a commit has no order key");
        }
        run.sort_by_key(key);
    }
    ordered
}

fn id(row: &[OwnedValue]) -> i64 {
    match row[0].value() {
        Value::Int(id) => id,
        other => panic!("the id is {other:?}"),
    }
}

fn note(row: &[OwnedValue]) -> Option<String> {
    match row[1].value() {
        Value::Text(text) => Some(text.to_owned()),
        Value::Null => None,
        other => panic!("the note is {other:?}"),
    }
}

fn brief(value: &impl std::fmt::Debug) -> String {
    format!("{value:?}").chars().take(600).collect()
}
