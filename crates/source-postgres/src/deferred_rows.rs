//! Puts deletes before inserts in a table whose key is deferrable.
//!
//! There `SET id = id + 1` may move a row onto a key that the next row has yet to leave. The stream
//! shows no statement boundaries, so new rows are deferred until their transaction ends, when the key
//! is unique again. No foreign key can refer to such a key, so nothing depends on their place.

use std::collections::HashMap;

use crate::pgoutput::Tuple;

/// How much one transaction may defer, for all its tables.
pub(crate) const MAX_DEFERRED_BYTES: usize = 8 << 20;
const OVERHEAD_BYTES: usize = 128;

/// The new rows of one table.
#[derive(Default)]
pub(crate) struct DeferredRows {
    /// For each row, when each copy of it came.
    rows: HashMap<Vec<u8>, Vec<u64>>,
    count: u64,
    pub(crate) bytes: usize,
}

impl DeferredRows {
    pub(crate) fn add(&mut self, row: Vec<u8>) {
        self.count += 1;
        self.bytes += row.len() + OVERHEAD_BYTES;
        self.rows.entry(row).or_default().push(self.count);
    }

    /// Takes a row back, if it is one that nobody has seen.
    pub(crate) fn cancel(&mut self, row: Tuple<'_>) -> bool {
        let Some(copies) = self.rows.get_mut(row.0) else {
            return false;
        };
        copies.pop();
        if copies.is_empty() {
            self.rows.remove(row.0);
        }
        self.bytes -= row.0.len() + OVERHEAD_BYTES;
        true
    }

    /// In the order in which they came.
    pub(crate) fn rows(&self) -> impl Iterator<Item = Tuple<'_>> {
        let copies = self.rows.iter().flat_map(|(row, at)| at.iter().map(move |at| (at, row)));
        let mut rows: Vec<_> = copies.collect();
        rows.sort_unstable();
        rows.into_iter().map(|(_, row)| Tuple(row))
    }
}
