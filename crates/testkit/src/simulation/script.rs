//! A workload, and what it must come to.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

/// A table is new to the journal and the queues when the first change to it comes.
pub(super) const TABLES: [&str; 3] = ["orders", "lines", "stock"];
pub(super) const OLD_TEXT: &str = "old";
/// The text of the row that a table change brings.
pub(super) const ALTERED_TEXT: &str = "(altered)";

/// The number is the transaction's. A change's row has the event's index as its key.
#[derive(Clone, Copy, Debug)]
pub(super) enum Event {
    /// With this many bytes of text.
    Insert(u64, usize),
    Update(u64, usize),
    Delete(u64),
    Commit(u64),
    Rollback(u64),
    /// With this id.
    Checkpoint(u8),
    /// A transaction of its own, which reports a change of its table, and has a row in the new layout.
    Alter,
}

#[derive(Clone, Debug)]
pub(super) struct Script {
    pub(super) events: Arc<[Event]>,
    /// Transactions are keyed by their last change, and not by their commit.
    pub(super) keyed: bool,
    pub(super) batch_events: usize,
}

/// What the files must hold.
#[derive(Debug, PartialEq)]
pub(super) enum Unit {
    /// Each of its records as a [`line`].
    Transaction(Vec<String>),
    Checkpoint(String),
}

/// A unit, and where it belongs.
pub(super) struct Expected {
    pub(super) unit: Unit,
    /// The index of the event that commits it.
    pub(super) commit: usize,
    /// Its order key, if it may be overtaken.
    pub(super) key: Option<usize>,
}

/// A record as the oracle compares it. `layout` is its text column's type in the source.
pub(super) fn line(operation: &str, table: &str, layout: &str, key: i64, text: &str) -> String {
    format!("{operation} {table} {layout} {key} {text}")
}

pub(super) fn text(index: usize, bytes: usize) -> String {
    let mut rng = Rng::with_seed(index as u64);
    (0..bytes).map(|_| rng.alphanumeric()).collect()
}

pub(super) fn table(index: usize) -> usize {
    index % (1 + index / 4).min(TABLES.len())
}

impl Event {
    pub(super) fn changes(self) -> Option<u64> {
        match self {
            Self::Insert(tx, _) | Self::Update(tx, _) | Self::Delete(tx) => Some(tx),
            _ => None,
        }
    }
}

impl Script {
    pub(super) fn random(rng: &mut Rng) -> Self {
        let (mut events, mut open, mut next) = (Vec::new(), [0, 1, 2], 3);
        let (concurrent, mut large) = (rng.usize(1..=3), rng.u8(..5) == 0);
        for _ in 0..rng.usize(8..60) {
            let tx = &mut open[rng.usize(..concurrent)];
            let bytes = [0, 9, 60, 500][rng.usize(..4)];
            match rng.u8(..100) {
                // More messages than a batch may hold, unless they are packed.
                0..8 if std::mem::take(&mut large) => events.extend([Event::Update(*tx, 0); 200]),
                0..8 => events.push(Event::Checkpoint(rng.u8(..6))),
                choice @ 8..40 => {
                    events.push(if choice < 13 {
                        Event::Rollback(*tx)
                    } else {
                        Event::Commit(*tx)
                    });
                    (*tx, next) = (next, next + 1);
                }
                40..43 => events.push(Event::Alter),
                43..50 => events.push(Event::Delete(*tx)),
                50..75 => events.push(Event::Insert(*tx, bytes)),
                _ => events.push(Event::Update(*tx, bytes)),
            }
        }
        Self { events: events.into(), keyed: rng.bool(), batch_events: rng.usize(1..30) }
    }

    /// The same with no large transaction, in commit order, and with no checkpoint repeated. A restored
    /// journal has forgotten checkpoints, and a gap may cut a batch's transaction short.
    pub(super) fn plain(&self) -> Self {
        let mut events = self.events.to_vec();
        events.dedup_by(|a, b| matches!((a, b), (Event::Update(_, 0), Event::Update(_, 0))));
        for (event, index) in events.iter_mut().zip(0..) {
            if let Event::Checkpoint(id) = event {
                *id = index;
            }
        }
        Self { events: events.into(), keyed: false, ..*self }
    }

    /// The layout of an event's table: the last change of it up to there.
    pub(super) fn layout(&self, index: usize) -> String {
        let alters =
            |at: &usize| matches!(self.events[*at], Event::Alter) && table(*at) == table(index);
        (0..=index).rev().find(alters).map_or("first".to_owned(), |at| format!("since{at}"))
    }

    /// In commit order, without repeated checkpoints.
    pub(super) fn expected(&self, split_updates: bool) -> Vec<Expected> {
        let mut open = BTreeMap::<u64, (Vec<String>, usize)>::new();
        let (mut seen, mut all) = (Vec::new(), Vec::new());
        for (index, event) in self.events.iter().enumerate() {
            let layout = self.layout(index);
            let record = |operation, text: &str| {
                line(operation, TABLES[table(index)], &layout, index as i64, text)
            };
            let mut add = |tx, operation, text: &str| {
                let (lines, key) = open.entry(tx).or_default();
                lines.push(record(operation, text));
                *key = index;
            };
            let committed = |(lines, key)| Expected {
                unit: Unit::Transaction(lines),
                commit: index,
                key: self.keyed.then_some(key),
            };
            match *event {
                Event::Insert(tx, bytes) => add(tx, "Insert", &text(index, bytes)),
                Event::Update(tx, bytes) if split_updates => {
                    add(tx, "Delete", OLD_TEXT);
                    add(tx, "Insert", &text(index, bytes));
                }
                Event::Update(tx, bytes) => add(tx, "Update", &text(index, bytes)),
                Event::Delete(tx) => add(tx, "Delete", OLD_TEXT),
                Event::Commit(tx) => all.extend(open.remove(&tx).map(committed)),
                Event::Alter => all.push(committed((vec![record("Insert", ALTERED_TEXT)], index))),
                Event::Checkpoint(id) if !seen.contains(&id) => {
                    seen.push(id);
                    all.push(Expected {
                        unit: Unit::Checkpoint(id.to_string()),
                        commit: index,
                        key: None,
                    });
                }
                Event::Rollback(_) | Event::Checkpoint(_) => {}
            }
        }
        all
    }
}
