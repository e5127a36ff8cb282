//! Reading a database's tables beside its stream, to compare a copy with them.
//!
//! A view has no exact place in the stream, and needs none. It shows every transaction that was in the
//! journal when it was opened. Whatever else it shows lies before a [`Barrier`] that is set afterwards.

use crate::{Fault, Table, TableChange, Value};

/// Sees a row. Its fault ends the reading.
pub type Visit<'a> = dyn FnMut(&[Value<'_>]) -> Result<(), Fault> + 'a;

/// The captured tables of a database.
pub trait View {
    /// Each table, with the columns and the key that the stream would give it now.
    fn tables(&self) -> Vec<Table>;

    /// What has altered tables without row events, and had not reached the journal.
    fn table_changes(&self) -> Vec<TableChange>;

    /// Whether every reading shows the moment at which the view was opened. If not, each row is as it
    /// was at some moment of its reading, and one that is written meanwhile may be missed or come twice.
    fn is_frozen(&self) -> bool;

    /// About how many rows a table has, if that is quick to tell.
    fn estimated_rows(&mut self, _table: &Table) -> Option<u64> {
        None
    }

    /// Visits every row, in any order and in flat memory, with the values that the stream would give.
    /// `table` is one of the [tables](Self::tables), perhaps without some columns. The fault is
    /// transient if the table has been altered so that it can no longer be read as it was.
    fn read(&mut self, table: &Table, visit: &mut Visit<'_>) -> Result<(), Fault>;
}

/// A place in the stream after all that had committed when it was set. It reaches no queue.
pub trait Barrier: Send {
    /// Whether something before it has yet to reach a journal that has this position.
    fn is_pending(&mut self, position: &[u8]) -> Result<bool, Fault>;
}
