//! Counting what capture has journaled.

use std::fmt;

use parking_lot::Mutex;
use serde::Serialize;
use tjnl_assembler::Progress;
use tjnl_model::{Fault, Remedy, TableChange, count, some_of};

use crate::faults::failed;

/// What capture has journaled during one operation. It prints as a sentence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Captured {
    /// Committed transactions.
    pub transactions: u64,
    /// The changes in them.
    pub changes: u64,
    /// Checkpoints, without the repeats that were ignored.
    pub checkpoints: u64,
}

/// Adds up capture's progress, over all the times that it is opened.
#[derive(Debug, Default)]
pub(crate) struct Totals(Mutex<Counts>);

#[derive(Debug, Default)]
struct Counts {
    captured: Captured,
    /// Changes that have been read, and are not journaled yet.
    open_changes: u64,
    /// What the source last said, once it had caught up.
    stale_tables: Vec<TableChange>,
}

impl Totals {
    /// Adds what one opening of capture has done since it had come as far as `before`.
    pub(crate) fn add(&self, before: &Progress, now: &Progress) {
        let counts = &mut *self.0.lock();
        counts.captured.transactions += now.transactions - before.transactions;
        counts.captured.changes += now.changes - before.changes;
        counts.captured.checkpoints += now.checkpoints - before.checkpoints;
        counts.open_changes = if now.snapshot.is_some() { 0 } else { now.open_changes };
    }

    pub(crate) fn set_stale_tables(&self, tables: &[TableChange]) {
        tables.clone_into(&mut self.0.lock().stale_tables);
    }

    pub(crate) fn captured(&self) -> Captured {
        self.0.lock().captured
    }

    pub(crate) fn open_changes(&self) -> u64 {
        self.0.lock().open_changes
    }

    /// Fails if the source has caught up with tables that a replay does not give.
    pub(crate) fn refuse_stale(&self) -> Result<(), Fault> {
        let stale = &self.0.lock().stale_tables;
        if stale.is_empty() {
            return Ok(());
        }
        let total = stale.len() as u64;
        let named = stale.iter().map(|it| format!("{} ({})", it.qualified_name(), it.what));
        let (tables, names) = (count(total, "table"), some_of(named, total));
        let fault = failed(format!(
            "all else is done, but replaying the batches does not give {tables}: {names}"
        ));
        Err(fault.advise(Remedy::RunOnce, |run| {
            format!(". Remove the cause and run {run}, or leave such a table out of `tables`")
        }))
    }
}

impl fmt::Display for Captured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "captured {}, {}, {}",
            count(self.transactions, "transaction"),
            count(self.changes, "change"),
            count(self.checkpoints, "checkpoint"),
        )
    }
}
