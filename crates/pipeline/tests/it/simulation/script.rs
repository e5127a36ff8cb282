//! A workload, and a source that plays it and forgets what is acknowledged.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use fastrand::Rng;
use tjnl_model::source::{Batch, Change, Commit, Sink, Source, TxKey};
use tjnl_model::{Checkpoint, Column, ColumnType, Fault, Table, Value};

#[derive(Clone, Copy, Debug)]
pub(super) enum Event {
    /// A row whose key is the event's index, with this many bytes of text.
    Update(u64, usize),
    Commit(u64),
    Rollback(u64),
    Checkpoint(u8),
}

#[derive(Clone)]
pub(super) struct Script {
    pub(super) events: Arc<[Event]>,
    /// Transactions are keyed by their last change, and not by their commit.
    pub(super) keyed: bool,
    batch_events: usize,
}

/// What the files must hold.
#[derive(Debug, PartialEq)]
pub(super) enum Expected {
    /// The indexes of its changes.
    Transaction(Vec<usize>),
    Checkpoint(u8),
}

impl Script {
    pub(super) fn small() -> Self {
        use Event::*;
        let events = [
            Update(1, 300),
            Update(2, 0),
            Update(3, 0),
            Update(2, 5),
            Commit(2),
            Commit(1),
            Checkpoint(1),
            Rollback(3),
            Checkpoint(1),
            Update(4, 0),
            Commit(4),
        ];
        Self { events: events.into(), keyed: true, batch_events: 6 }
    }

    pub(super) fn random(rng: &mut Rng) -> Self {
        let (mut events, mut open, mut next) = (Vec::new(), [0, 1, 2], 3);
        for _ in 0..rng.usize(10..70) {
            let tx = &mut open[rng.usize(..3)];
            match rng.u8(..150) {
                // More messages than a batch may hold, in the queue that does not pack.
                0 => events.extend([Event::Update(*tx, 0); 110]),
                1..10 => events.push(Event::Checkpoint(rng.u8(..6))),
                choice @ 10..50 => {
                    events.push(if choice < 18 {
                        Event::Rollback(*tx)
                    } else {
                        Event::Commit(*tx)
                    });
                    (*tx, next) = (next, next + 1);
                }
                _ => events.push(Event::Update(*tx, [0, 9, 60, 500][rng.usize(..4)])),
            }
        }
        Self { events: events.into(), keyed: rng.bool(), batch_events: rng.usize(1..30) }
    }

    /// In commit order, without repeated checkpoints.
    pub(super) fn expected(&self) -> Vec<Expected> {
        let (mut open, mut seen, mut all) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), Vec::new());
        for (index, event) in self.events.iter().enumerate() {
            match *event {
                Event::Update(tx, _) => open.entry(tx).or_default().push(index),
                Event::Commit(tx) => all.extend(open.remove(&tx).map(Expected::Transaction)),
                Event::Checkpoint(id) if !seen.contains(&id) => {
                    seen.push(id);
                    all.push(Expected::Checkpoint(id));
                }
                Event::Rollback(_) | Event::Checkpoint(_) => {}
            }
        }
        all
    }
}

pub(super) struct Player {
    script: Script,
    tables: [Table; 2],
    /// The events before this are covered by the position that it was opened at.
    resume: usize,
    next: usize,
    acknowledged: Arc<AtomicUsize>,
}

impl Player {
    pub(super) fn open(
        script: &Script,
        position: Option<&[u8]>,
        acknowledged: &Arc<AtomicUsize>,
    ) -> Self {
        let resume = position.map_or(0, |bytes| usize::from_le_bytes(bytes.try_into().unwrap()));
        assert!(resume >= acknowledged.load(SeqCst), "the journal lost what it had acknowledged");
        let columns =
            [Column::new("id", ColumnType::BigInt).key(true), Column::new("v", ColumnType::Text)];
        let tables = ["even", "odd"].map(|name| Table::new(None, name, columns.to_vec()).unwrap());
        Self { script: script.clone(), tables, resume, next: 0, acknowledged: acknowledged.clone() }
    }

    fn play(&self, index: usize, sink: &mut dyn Sink) -> Result<(), Fault> {
        let events = &self.script.events;
        match events[index] {
            Event::Update(tx, bytes) => {
                let text = "x".repeat(bytes);
                let new = [Value::Int(index as i64), Value::Text(&text)];
                let change = Change::Update { old: None, new: &new };
                sink.change(TxKey(tx), &self.tables[index % 2], change)
            }
            Event::Commit(tx) if index >= self.resume => {
                let last =
                    events.iter().rposition(|e| matches!(e, Event::Update(of, _) if *of == tx));
                let mut commit = Commit::default();
                commit.order_key = last.filter(|_| self.script.keyed).map(|last| last as u64);
                sink.commit(TxKey(tx), commit)
            }
            Event::Commit(tx) | Event::Rollback(tx) => sink.rollback(TxKey(tx)),
            Event::Checkpoint(id) if index >= self.resume => {
                sink.checkpoint(&Checkpoint::new("END", Some(&id.to_string()))?)
            }
            Event::Checkpoint(_) => Ok(()),
        }
    }
}

impl Source for Player {
    fn read(&mut self, sink: &mut dyn Sink) -> Result<Batch, Fault> {
        let from = self.next.max(self.resume);
        let end = (from + self.script.batch_events).min(self.script.events.len());
        (self.next..end).try_for_each(|index| self.play(index, sink))?;
        self.next = end;
        let mut batch = Batch::default();
        batch.position = (end > from).then(|| end.to_le_bytes().to_vec());
        batch.idle = end == from;
        Ok(batch)
    }

    fn acknowledge(&mut self, position: &[u8]) -> Result<(), Fault> {
        self.acknowledged.store(usize::from_le_bytes(position.try_into().unwrap()), SeqCst);
        Ok(())
    }
}
