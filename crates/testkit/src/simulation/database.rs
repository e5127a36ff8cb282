//! A database that plays a script, and forgets what is acknowledged.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use tjnl_model::admin::{Admin, Finding, Install, Installed, Lag, Owner, SnapshotRequest};
use tjnl_model::connector::{Database, Intake, Upstream};
use tjnl_model::source::{Batch, Change, Commit, Sink, Source, TxKey};
use tjnl_model::{Checkpoint, Column, ColumnType, Fault, FaultKind, Table, TableChange, Value};

use super::script::{ALTERED_TEXT, Event, OLD_TEXT, Script, TABLES, table, text};
use super::violation;

/// A snapshot is one row of this table. Its key is the index of the first event that it does not cover.
/// Its text is the index up to which the stream must have been delivered before it.
pub(super) const SNAPSHOT_TABLE: &str = "snapshot";
/// A capture that is stopped every few steps must still get through a long transaction.
const MAX_SILENT_READS: u32 = 5;

#[derive(Clone)]
pub(super) struct Scripted {
    script: Script,
    pub(super) log: Arc<Mutex<LogState>>,
}

/// What the database knows. Each place is an index into the script.
#[derive(Default)]
pub(super) struct LogState {
    /// The events before this have happened.
    pub(super) horizon: usize,
    /// The furthest that anybody has read, or that is lost.
    pub(super) read: usize,
    /// Whether changes that no journal has are gone, until capture is installed again.
    pub(super) is_lost: bool,
    /// Whether a journal has ever been restored, so that acknowledged changes may be in no queue.
    pub(super) was_restored: bool,
    /// The last place that was acknowledged, or opened at.
    acknowledged: Place,
    /// The events before this were in a journal when it last acknowledged them.
    journaled: usize,
    installations: usize,
}

/// A position. They are ordered as the stream is.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    installation: usize,
    index: usize,
    has_snapshot: bool,
}

impl Place {
    fn to_bytes(self) -> Vec<u8> {
        format!("{} {} {}", self.installation, self.index, u8::from(self.has_snapshot)).into()
    }

    fn parse(position: &[u8]) -> Result<Self, Fault> {
        let text = String::from_utf8_lossy(position);
        match text.split(' ').flat_map(str::parse).collect::<Vec<usize>>()[..] {
            [installation, index, flag] => {
                Ok(Self { installation, index, has_snapshot: flag == 1 })
            }
            _ => Err(violation("the source's position is altered")),
        }
    }
}

impl Scripted {
    pub(super) fn new(script: &Script, horizon: usize) -> Self {
        let log = Arc::new(Mutex::new(LogState { horizon, ..LogState::default() }));
        Self { script: script.clone(), log }
    }

    fn gap_at(&self, place: Place) -> Option<Fault> {
        let log = self.log.lock();
        (log.is_lost || place.installation != log.installations || place < log.acknowledged)
            .then(|| Fault::new(FaultKind::Gap, "the log no longer goes on from this position"))
    }
}

impl fmt::Display for Scripted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("script:")
    }
}

impl Upstream for Scripted {
    fn intake(&self) -> Intake<'_> {
        Intake::Database(self)
    }
}

impl Database for Scripted {
    fn admin(&self, _: Owner) -> Result<Box<dyn Admin>, Fault> {
        Ok(Box::new(self.clone()))
    }
}

impl Admin for Scripted {
    fn check(&mut self) -> Result<Vec<Finding>, Fault> {
        Ok(Vec::new())
    }

    fn install(&mut self, options: &Install) -> Result<Installed, Fault> {
        let log = &mut *self.log.lock();
        log.installations += usize::from(options.restart);
        log.is_lost = false;
        let (installation, has_snapshot) = (log.installations, !options.snapshot);
        let mut installed = Installed::default();
        installed.position = Place { installation, index: log.read, has_snapshot }.to_bytes();
        Ok(installed)
    }

    fn open(&mut self, position: &[u8]) -> Result<Box<dyn Source>, Fault> {
        let place = Place::parse(position)?;
        self.gap_at(place).map_or(Ok(()), Err)?;
        self.log.lock().acknowledged = place;
        Ok(Box::new(Player {
            database: self.clone(),
            place,
            resume: place.index,
            next: 0,
            silent_reads: 0,
        }))
    }

    fn detach(&mut self) -> Result<Vec<String>, Fault> {
        Ok(Vec::new())
    }

    fn checkpoint(&mut self, _: &Checkpoint) -> Result<(), Fault> {
        Err(violation("only the script issues checkpoints"))
    }

    fn snapshot(&mut self, _: &SnapshotRequest) -> Result<(), Fault> {
        Err(violation("only a restart takes a snapshot"))
    }

    fn lag(&mut self, position: &[u8]) -> Result<Lag, Fault> {
        let mut lag = Lag::default();
        lag.is_past_position = Place::parse(position)? < self.log.lock().acknowledged;
        Ok(lag)
    }
}

struct Player {
    database: Scripted,
    place: Place,
    /// The events before this are covered by the position that it was opened at.
    resume: usize,
    next: usize,
    /// How many batches in a row have had no position.
    silent_reads: u32,
}

fn table_of(name: &str, layout: &str) -> Result<Table, Fault> {
    let mut text = Column::new("v", ColumnType::Text);
    layout.clone_into(&mut text.source_type);
    Ok(Table::new(None, name, vec![Column::new("id", ColumnType::BigInt).key(true), text])?)
}

impl Player {
    fn play(&self, index: usize, sink: &mut dyn Sink) -> Result<(), Fault> {
        let script = &self.database.script;
        let table = &table_of(TABLES[table(index)], &script.layout(index))?;
        let row = |text| [Value::Int(index as i64), Value::Text(text)];
        let commit = |last_change: Option<usize>| {
            let mut commit = Commit::default();
            commit.order_key = last_change.filter(|_| script.keyed).map(|last| last as u64);
            commit
        };
        let (old, new_text) = (
            row(OLD_TEXT),
            match script.events[index] {
                Event::Insert(_, bytes) | Event::Update(_, bytes) => text(index, bytes),
                _ => ALTERED_TEXT.to_owned(),
            },
        );
        let new = &row(&new_text);
        let commit_of =
            |tx| commit(script.events.iter().rposition(|event| event.changes() == Some(tx)));
        // The hint is wrong for every third, and others may commit first.
        if let Some(tx) = script.events[index].changes() {
            sink.foretell(TxKey(tx), &if tx % 3 == 2 { commit(None) } else { commit_of(tx) });
        }
        match script.events[index] {
            Event::Insert(tx, _) => sink.change(TxKey(tx), table, Change::Insert { new }),
            Event::Update(tx, _) => {
                sink.change(TxKey(tx), table, Change::Update { old: Some(&old), new })
            }
            Event::Delete(tx) => sink.change(TxKey(tx), table, Change::Delete { old: &old }),
            Event::Commit(tx) if index >= self.resume => sink.commit(TxKey(tx), commit_of(tx)),
            Event::Commit(tx) | Event::Rollback(tx) => sink.rollback(TxKey(tx)),
            Event::Checkpoint(_) | Event::Alter if index < self.resume => Ok(()),
            Event::Checkpoint(id) => {
                sink.checkpoint(&Checkpoint::new("END", Some(&id.to_string()))?)
            }
            Event::Alter => {
                let (tx, mut commit) = (TxKey(u64::MAX), commit(Some(index)));
                commit.table_changes.push(TableChange::new(
                    None,
                    table.name(),
                    script.layout(index),
                ));
                sink.change(tx, table, Change::Insert { new })?;
                sink.commit(tx, commit)
            }
        }
    }

    fn take_snapshot(&mut self, sink: &mut dyn Sink) -> Result<(), Fault> {
        let delivered = {
            let log = self.database.log.lock();
            if log.was_restored { 0 } else { log.journaled }.to_string()
        };
        let new = &[Value::Int(self.resume as i64), Value::Text(&delivered)];
        let layout = format!("of{}", self.place.installation);
        sink.change(TxKey(u64::MAX), &table_of(SNAPSHOT_TABLE, &layout)?, Change::Insert { new })?;
        self.place.has_snapshot = true;
        sink.commit(TxKey(u64::MAX), Commit::default())
    }
}

impl Source for Player {
    fn read(&mut self, sink: &mut dyn Sink) -> Result<Batch, Fault> {
        let before = self.place;
        if !self.place.has_snapshot {
            self.take_snapshot(sink)?;
        }
        let horizon = self.database.log.lock().horizon;
        let end = (self.place.index + self.database.script.batch_events).min(horizon);
        (self.next..end).try_for_each(|index| self.play(index, sink))?;
        (self.next, self.place.index) = (end, end);
        let log = &mut *self.database.log.lock();
        log.read = log.read.max(end);
        let mut batch = Batch::default();
        batch.idle = self.place == before;
        // As a real source in the middle of a large transaction, it may have no position to give.
        let read = &self.database.script.events[before.index.min(end)..end];
        let is_inside =
            before.has_snapshot && end < horizon && read.iter().all(|it| it.changes().is_some());
        let is_silent = is_inside && self.silent_reads < MAX_SILENT_READS;
        self.silent_reads = if is_silent { self.silent_reads + 1 } else { 0 };
        batch.position = (!batch.idle && !is_silent).then(|| self.place.to_bytes());
        Ok(batch)
    }

    fn acknowledge(&mut self, position: &[u8]) -> Result<(), Fault> {
        let log = &mut *self.database.log.lock();
        log.acknowledged = Place::parse(position)?;
        if log.acknowledged.has_snapshot {
            log.journaled = log.acknowledged.index;
        }
        Ok(())
    }
}
