//! What is told of a run of messages.

use tjnl_model::encode::Row;
use tjnl_model::{Checkpoint, Fault, TableChange};

/// Takes a queue's records in order. A fault ends the reading, and comes back as it was.
pub trait Receiver {
    /// Takes the next record, decoded.
    fn row(&mut self, row: &Row<'_>) -> Result<(), Fault>;

    /// Whether it takes each [`record`](Self::record) as it is stored, in place of its row.
    fn takes_records(&self) -> bool {
        false
    }

    /// Takes the next record as it is stored.
    fn record(&mut self, _bytes: &[u8]) -> Result<(), Fault> {
        Ok(())
    }

    /// The transaction that starts here reports these.
    fn table_changes(&mut self, _changes: &[TableChange]) -> Result<(), Fault> {
        Ok(())
    }

    /// The last record was the last of its transaction.
    fn end_transaction(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// A checkpoint of the system `origin` lies here.
    fn checkpoint(&mut self, _origin: &str, _checkpoint: &Checkpoint) -> Result<(), Fault> {
        Ok(())
    }
}
