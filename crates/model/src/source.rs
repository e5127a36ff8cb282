//! Reading changes from a database.
//!
//! Capture calls [`Source::read`], journals what committed together with the batch's position,
//! syncs, and only then calls [`Source::acknowledge`]. After any fault or crash the source is opened
//! again at the last journaled position, and must then deliver exactly the transactions and
//! checkpoints that this position does not cover, each from its first change.

use std::time::Duration;

use crate::stage::Wait;
use crate::time::Timestamp;
use crate::{Checkpoint, Fault, Table, TableChange, Value};

/// A stream of changes, opened at a position.
pub trait Source: Send {
    /// Delivers a bounded batch, of a few MiB at most, without waiting for more to arrive.
    ///
    /// A batch may end in the middle of a transaction. On a fault nothing of the batch is kept, so
    /// a source that meets bad input returns what came before it, and fails on the next call.
    fn read(&mut self, sink: &mut dyn Sink) -> Result<Batch, Fault>;

    /// The journal has synced everything up to `position`, so the source may forget it.
    fn acknowledge(&mut self, position: &[u8]) -> Result<(), Fault>;

    /// Called when the source is idle: blocks for up to `at_most` until there may be more to read,
    /// or says when to poll.
    fn wait(&mut self, at_most: Duration) -> Result<Wait, Fault> {
        Ok(Wait::PollAfter(at_most))
    }
}

/// Takes a source's events. Transactions may interleave.
pub trait Sink {
    /// Announces a captured table, whether or not it ever changes. A source announces its tables
    /// when it opens and when one is altered; announcing one again costs nothing.
    fn table(&mut self, table: &Table) -> Result<(), Fault>;

    /// Adds a change to a transaction. Its first change begins it.
    fn change(&mut self, tx: TxKey, table: &Table, change: Change<'_>) -> Result<(), Fault>;

    /// A hint that a transaction may be large, that no other will commit before it ends, and that it
    /// will commit just so. A sink can then store it in its place at once. A wrong hint costs only time.
    fn foretell(&mut self, _tx: TxKey, _commit: &Commit) {}

    /// Commits a transaction. One with no changes leaves nothing, unless it reports
    /// [table changes](Commit::table_changes).
    fn commit(&mut self, tx: TxKey, commit: Commit) -> Result<(), Fault>;

    /// Discards a transaction.
    fn rollback(&mut self, tx: TxKey) -> Result<(), Fault>;

    /// Places a checkpoint after everything committed so far. The journal ignores a repeat.
    fn checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault>;

    /// Places a checkpoint that comes before these table changes could be made good. A sink that
    /// cannot pass that on refuses it.
    fn stale_checkpoint(
        &mut self,
        checkpoint: &Checkpoint,
        stale: &[TableChange],
    ) -> Result<(), Fault> {
        match stale.first() {
            Some(first) => Err(first.refusal_of(checkpoint)),
            None => self.checkpoint(checkpoint),
        }
    }
}

/// Tells open transactions apart. It is free for reuse once its transaction has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TxKey(pub u64);

/// A change to one table. A row has one value for each column. The set is closed, as that of
/// [`Operation`](crate::Operation) is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change<'a> {
    /// A new row.
    Insert {
        /// The row.
        new: &'a [Value<'a>],
    },
    /// A changed row. Capture turns it into a delete and an insert if the key changed or the table
    /// has none, and fills an unchanged column from the old row where that holds it.
    Update {
        /// What is known of the old row. Required if the key changed or the table has none.
        old: Option<&'a [Value<'a>]>,
        /// The new row.
        new: &'a [Value<'a>],
    },
    /// A removed row.
    Delete {
        /// What is known of the row: its key at least, or all of it if the table has none.
        old: &'a [Value<'a>],
    },
    /// Every row was removed. A snapshot of a table starts with this too.
    Truncate,
    /// A row of a snapshot.
    Snapshot {
        /// The row.
        row: &'a [Value<'a>],
    },
}

impl Change<'_> {
    /// Whether each of its rows has one value for each column of `table`.
    #[inline]
    pub fn fits(&self, table: &Table) -> bool {
        let fits = |row: &[Value<'_>]| row.len() == table.columns().len();
        match *self {
            Self::Insert { new: row } | Self::Delete { old: row } | Self::Snapshot { row } => {
                fits(row)
            }
            Self::Update { old, new } => old.is_none_or(fits) && fits(new),
            Self::Truncate => true,
        }
    }
}

/// What a source knows about a commit. Start from the default and set the fields that apply.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Commit {
    /// When it committed, in UTC. Without it, the time of capture stands in.
    pub time: Option<Timestamp>,
    /// The position of its last change, for a source whose backlog is ordered by that. Keys rise
    /// for the life of a journal. Without one, the order is that of commits.
    pub order_key: Option<u64>,
    /// Whether it may be several commits whose boundaries are not known.
    pub merged: bool,
    /// The only queue that receives it, as a snapshot may ask.
    pub only_queue: Option<String>,
    /// The table changes that it reports, one for a table at most.
    pub table_changes: Vec<TableChange>,
}

/// What one [`Source::read`] did. Start from the default and set the fields that apply.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Batch {
    /// Opaque bytes, at most 64 MiB, that cover every commit and checkpoint delivered so far.
    /// Required if the batch holds one. Giving one costs a sync, so an idle source gives none.
    /// A long one should be lines with no NUL, and with what changes often in the last: the journal
    /// stores only the lines that are new.
    pub position: Option<Vec<u8>>,
    /// There is nothing more to read just now.
    pub idle: bool,
    /// Everything that had committed or been requested when the source was opened has been
    /// delivered. It becomes true however busy the database stays.
    pub caught_up: bool,
    /// Once it has caught up, the tables in scope that a replay does not give, and why: they cannot
    /// be captured, or could not be sent anew.
    pub stale_tables: Vec<TableChange>,
    /// How far a snapshot that is under way has come.
    pub snapshot: Option<SnapshotProgress>,
}

/// How far a snapshot has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SnapshotProgress {
    /// Rows delivered.
    pub rows: u64,
    /// Rows expected in all, if the source can estimate that.
    pub estimated_rows: Option<u64>,
}
