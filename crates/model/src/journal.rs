//! The two ends of a capture journal.
//!
//! A transaction is a header and a stream of chunks, so that none has to fit in memory. A chunk is
//! a run of whole changes in the codec's form, and is opaque to the journal.

use crate::source::Commit;
use crate::time::Timestamp;
use crate::{Checkpoint, Fault, FaultKind, Gap, Table, TableChange, TableId};

/// Is shown a chunk.
pub type VisitChunk<'a> = dyn FnMut(&[u8]) -> Result<(), Fault> + 'a;

/// The end that capture writes. Nothing is visible or durable before [`commit`](Self::commit).
pub trait JournalWrite: Send {
    /// Makes a table known before a chunk uses it. A new one becomes the current form of its name.
    fn table(&mut self, table: &Table) -> Result<(), Fault>;

    /// As [`table`](Self::table), and makes it the current form of its name even if it is not new.
    fn current_table(&mut self, table: &Table) -> Result<(), Fault>;

    /// Whether new transactions are welcome. Capture asks between commits, and nothing that it adds
    /// is ever refused.
    fn has_room(&mut self) -> Result<bool, Fault> {
        Ok(true)
    }

    /// Begins a transaction, which one or more chunks must follow.
    fn begin(&mut self, commit: &Commit) -> Result<(), Fault>;

    /// Adds a chunk. The `last` one ends the transaction.
    fn chunk(&mut self, changes: &[u8], last: bool) -> Result<(), Fault>;

    /// Whether a transaction that begins now could be [taken back](Self::take_back). By default none can.
    fn can_take_back(&self) -> bool {
        false
    }

    /// Removes the transaction that has been begun and not ended, after showing `visit` its chunks.
    fn take_back(&mut self, _visit: &mut VisitChunk<'_>) -> Result<(), Fault> {
        Err(Fault::new(FaultKind::Failed, "this journal cannot take a transaction back"))
    }

    /// Adds a checkpoint. Returns false, and adds nothing, if its name and id were seen before.
    fn checkpoint(&mut self, checkpoint: &Checkpoint, time: Timestamp) -> Result<bool, Fault>;

    /// As [`checkpoint`](Self::checkpoint), for one that comes before these table changes were made
    /// good. A journal that cannot store them refuses it.
    fn stale_checkpoint(
        &mut self,
        checkpoint: &Checkpoint,
        time: Timestamp,
        stale: &[TableChange],
    ) -> Result<bool, Fault> {
        match stale.first() {
            Some(first) => Err(first.refusal_of(checkpoint)),
            None => self.checkpoint(checkpoint, time),
        }
    }

    /// Stores all that was added, atomically with the source's position, and syncs.
    fn commit(&mut self, source_position: &[u8]) -> Result<(), Fault>;

    /// Durably stores that the source has a gap, so that no later capture steps over it. It commits
    /// nothing. By default it is not stored.
    fn note_gap(&mut self, _gap: &Gap) -> Result<(), Fault> {
        Ok(())
    }
}

/// The end that a distributor reads, in the order of the order keys.
pub trait JournalRead: Send {
    /// Goes to a position that [`position`](Self::position) gave.
    fn seek(&mut self, position: &[u8]) -> Result<(), Fault>;

    /// Opaque bytes that name the first entry not read to its end.
    fn position(&self) -> Vec<u8>;

    /// The caller has durably stored the current position, so the journal may forget what is
    /// before it.
    fn acknowledge(&mut self) -> Result<(), Fault>;

    /// The next entry, or `None` for now. Passes over what is left of the current transaction.
    fn next_entry(&mut self) -> Result<Option<Entry>, Fault>;

    /// Replaces `changes` with the current transaction's next chunk. Returns false after the last.
    fn next_chunk(&mut self, changes: &mut Vec<u8>) -> Result<bool, Fault>;

    /// The table changes that had not been made good at the checkpoint that
    /// [`next_entry`](Self::next_entry) last gave.
    fn stale_tables(&self) -> &[TableChange] {
        &[]
    }

    /// The table that a change names.
    fn table(&self, id: TableId) -> Option<Table>;

    /// The current form of every table that capture has announced, oldest name first.
    fn tables(&self) -> &[Table];
}

/// An entry of the journal. The set is closed: a reader that passed over a kind would lose data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    /// A transaction, whose chunks follow.
    Transaction(Transaction),
    /// A checkpoint, and when it was captured.
    Checkpoint(Checkpoint, Timestamp),
}

/// The header of a journaled transaction. Start from the default and set the fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transaction {
    /// Its id, which the journal never gives twice.
    pub id: u64,
    /// When it committed, to the microsecond.
    pub time: Timestamp,
    /// Whether it may be several commits.
    pub merged: bool,
    /// The only queue that receives it.
    pub only_queue: Option<String>,
    /// The table changes that it reports. With these it may have no changes.
    pub table_changes: Vec<TableChange>,
}
