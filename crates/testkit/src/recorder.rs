//! A sink that keeps what a journal would, and holds the source to the rules of its trait.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tjnl_model::source::{Batch, Change, Commit, Sink, Source, TxKey};
use tjnl_model::stage::Wait;
use tjnl_model::{Checkpoint, Fault, Table, TableChange};

use crate::OwnedChange;

/// How long a source may take over anything, on a machine that is busy with other tests.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(10);
const MAX_POSITION_BYTES: usize = 64 << 20;

/// A committed transaction or a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recorded {
    /// The changes, of which there is at least one, and what the source said of the commit.
    Transaction(Vec<(Table, OwnedChange)>, Commit),
    /// A checkpoint. Repeats are kept.
    Checkpoint(Checkpoint),
}

/// Records a source's events.
#[derive(Debug, Default)]
pub struct Recorder {
    /// What has committed, in the order of delivery.
    pub entries: Vec<Recorded>,
    /// Each announcement of a table.
    pub tables: Vec<Table>,
    /// The table changes that commits have reported.
    pub table_changes: Vec<TableChange>,
    /// Each checkpoint that came before a table change was made good, with that change.
    pub stale: Vec<(Checkpoint, TableChange)>,
    /// The last position that a batch gave.
    pub position: Option<Vec<u8>>,
    open: HashMap<TxKey, Vec<(Table, OwnedChange)>>,
}

impl Recorder {
    /// Reads one batch, and does not acknowledge it. As in capture, a fault leaves nothing of it.
    ///
    /// # Panics
    /// If the batch lacks a position that it must have, or has too long a one.
    pub fn read(&mut self, source: &mut dyn Source) -> Result<Batch, Fault> {
        let before = self.entries.len();
        let batch = source.read(self).inspect_err(|_| {
            self.entries.truncate(before);
            self.open.clear();
        })?;
        match &batch.position {
            Some(position) => {
                assert!(position.len() <= MAX_POSITION_BYTES, "the position is over 64 MiB");
                self.position = Some(position.clone());
            }
            None => assert_eq!(self.entries.len(), before, "a batch with commits has no position"),
        }
        Ok(batch)
    }

    /// Reads, acknowledges and waits as capture does, until `done` says so after a batch.
    ///
    /// # Panics
    /// If that takes two minutes.
    pub fn read_until(
        &mut self,
        source: &mut dyn Source,
        done: impl FnMut(&Self, &Batch) -> bool,
    ) -> Result<(), Fault> {
        self.drive(source, true, done)
    }

    /// Reads and acknowledges until the source has caught up.
    pub fn catch_up(&mut self, source: &mut dyn Source) -> Result<(), Fault> {
        self.read_until(source, |_, batch| batch.caught_up)
    }

    /// The committed changes, without the boundaries between transactions.
    pub fn changes(&self) -> impl Iterator<Item = &(Table, OwnedChange)> {
        self.entries.iter().flat_map(|entry| match entry {
            Recorded::Transaction(changes, _) => changes.as_slice(),
            Recorded::Checkpoint(_) => &[],
        })
    }

    /// The changes of transactions that have yet to end.
    pub fn uncommitted(&self) -> impl Iterator<Item = &(Table, OwnedChange)> {
        self.open.values().flatten()
    }

    /// Drops the transactions that have yet to end, as capture does when it opens a source anew.
    pub fn forget_uncommitted(&mut self) {
        self.open.clear();
    }

    pub(crate) fn drive(
        &mut self,
        source: &mut dyn Source,
        acknowledge: bool,
        mut done: impl FnMut(&Self, &Batch) -> bool,
    ) -> Result<(), Fault> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let batch = self.read(source)?;
            if acknowledge && let Some(position) = &batch.position {
                source.acknowledge(position)?;
            }
            if done(self, &batch) {
                return Ok(());
            }
            let count = self.entries.len();
            assert!(Instant::now() < deadline, "the source stalled after {count} entries");
            if batch.idle
                && let Wait::PollAfter(pause) = source.wait(POLL)?
            {
                std::thread::sleep(pause.min(POLL));
            }
        }
    }
}

impl Sink for Recorder {
    fn table(&mut self, table: &Table) -> Result<(), Fault> {
        self.tables.push(table.clone());
        Ok(())
    }

    fn change(&mut self, tx: TxKey, table: &Table, change: Change<'_>) -> Result<(), Fault> {
        assert!(change.fits(table), "{change:?} does not fit {table:?}");
        self.open.entry(tx).or_default().push((table.clone(), change.into()));
        Ok(())
    }

    fn commit(&mut self, tx: TxKey, commit: Commit) -> Result<(), Fault> {
        self.table_changes.extend_from_slice(&commit.table_changes);
        if let Some(changes) = self.open.remove(&tx) {
            self.entries.push(Recorded::Transaction(changes, commit));
        }
        Ok(())
    }

    fn rollback(&mut self, tx: TxKey) -> Result<(), Fault> {
        self.open.remove(&tx);
        Ok(())
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.entries.push(Recorded::Checkpoint(checkpoint.clone()));
        Ok(())
    }

    fn stale_checkpoint(&mut self, at: &Checkpoint, stale: &[TableChange]) -> Result<(), Fault> {
        self.stale.extend(stale.iter().map(|change| (at.clone(), change.clone())));
        self.checkpoint(at)
    }
}

/// A sink that keeps nothing, for measuring a source alone.
#[derive(Debug, Default)]
pub struct Counter {
    /// How many changes it has been given, committed or not.
    pub changes: u64,
}

impl Sink for Counter {
    fn table(&mut self, _: &Table) -> Result<(), Fault> {
        Ok(())
    }

    fn change(&mut self, _: TxKey, _: &Table, change: Change<'_>) -> Result<(), Fault> {
        std::hint::black_box(change);
        self.changes += 1;
        Ok(())
    }

    fn commit(&mut self, _: TxKey, _: Commit) -> Result<(), Fault> {
        Ok(())
    }

    fn rollback(&mut self, _: TxKey) -> Result<(), Fault> {
        Ok(())
    }

    fn checkpoint(&mut self, _: &Checkpoint) -> Result<(), Fault> {
        Ok(())
    }
}
