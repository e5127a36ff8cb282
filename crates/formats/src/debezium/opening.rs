//! Which truncates get no line: those of a first snapshot, ahead of which a reader has nothing to remove.
//!
//! A batch may be made again with nothing but its rows, so the rows alone decide. They show the queue's
//! first transaction, where a record's `seq` is its place.

use std::collections::HashSet;

use tjnl_model::Operation;
use tjnl_model::encode::Row;

/// What a batch has shown of the queue's first transaction.
#[derive(Debug, Default)]
pub(super) struct Opening {
    /// Whether a table that has had no row in this batch is known to have had none before it. That is
    /// so where the batch starts the queue, and in a snapshot, which truncates a table ahead of its rows.
    knows_all_rows: Option<bool>,
    tables_with_rows: HashSet<usize>,
    /// The truncates that a batch starts with, until a row shows whether they are a snapshot's.
    undecided: Vec<u8>,
}

impl Opening {
    /// Where the line of `row` goes, if it has one. `table` is the number of its table.
    pub(super) fn place_for<'a>(
        &'a mut self,
        row: &Row<'_>,
        table: usize,
        out: &'a mut Vec<u8>,
    ) -> Option<&'a mut Vec<u8>> {
        if row.seq != row.place {
            self.release(out);
            return Some(out);
        }
        if row.seq == 1 {
            self.knows_all_rows = Some(true);
        }
        if row.operation == Operation::Truncate {
            return match self.knows_all_rows {
                None => Some(&mut self.undecided),
                Some(true) if !self.tables_with_rows.contains(&table) => None,
                Some(_) => Some(out),
            };
        }
        if *self.knows_all_rows.get_or_insert(row.operation == Operation::Snapshot) {
            self.undecided.clear();
        }
        self.release(out);
        self.tables_with_rows.insert(table);
        Some(out)
    }

    /// Gives up waiting. In doubt a truncate has its line, since a reader must not miss a real one.
    pub(super) fn release(&mut self, out: &mut Vec<u8>) {
        out.append(&mut self.undecided);
    }
}
