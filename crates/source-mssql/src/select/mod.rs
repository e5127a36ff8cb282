//! Which transactions to read next. This is all of the reader's reasoning about locks, with no I/O.
//!
//! A scan passes over locked statements, so it can see any part of a transaction that commits
//! meanwhile. Three rules make that harmless:
//!
//! 1. One visible statement proves that its transaction has committed. A second look, which ignores
//!    locks, then finds all of it. The transaction is taken when a scan reaches its last statement.
//! 2. A pass takes only transactions that ended below a horizon fixed before it began. Whatever
//!    such a transaction waited for had committed by then, so the same pass meets that first.
//! 3. A checkpoint stamps the statements that have committed. Until it is passed, only those are
//!    taken; and a scan is thrown away if a checkpoint turns out to have committed during it.

use std::collections::HashMap;

use crate::error::{Error, Result};

#[cfg(test)]
mod simulation;

/// A transaction. The server's ids start again when it does, so each goes with the time of that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Tx {
    pub(crate) boot: i64,
    pub(crate) id: i64,
}

/// A statement that a scan found unlocked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct UnlockedStatement {
    pub(crate) id: i64,
    pub(crate) tx: Tx,
    /// The statement, in a checkpoint's transaction, that first found this one committed.
    pub(crate) stamp: Option<i64>,
}

/// The whole of a committed transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) tx: Tx,
    pub(crate) last: i64,
    pub(crate) statements: usize,
}

/// The capture table. Writers go on between these calls and during them.
pub(crate) trait Backlog {
    /// The highest id of any statement, committed or not.
    fn highest(&mut self) -> Result<Option<i64>>;

    /// The first unlocked statements in `after + 1..=through`, in order, and at most `limit`.
    fn scan(&mut self, after: i64, through: i64, limit: usize) -> Result<Vec<UnlockedStatement>>;

    /// The extents of transactions that are known to have committed.
    fn extents(&mut self, txs: &[Tx]) -> Result<Vec<Extent>>;

    /// The transaction of the first committed checkpoint after a statement.
    fn next_checkpoint(&mut self, after: i64) -> Result<Option<Tx>>;
}

pub(crate) struct Selector {
    page: usize,
    pass: Option<Pass>,
    /// The last statement of the last checkpoint's transaction that was taken.
    passed: i64,
    first_horizon: Option<i64>,
    /// How many checkpoints beyond the first horizon have been passed.
    later_checkpoints: u64,
    caught_up: bool,
}

struct Pass {
    cursor: i64,
    horizon: i64,
    barrier: Option<Extent>,
    /// Transactions whose last statement lies ahead, so that a long one is measured once a pass.
    ahead: HashMap<Tx, Extent>,
}

#[derive(Debug, Default)]
pub(crate) struct Selection {
    /// In the order in which to journal them.
    pub(crate) ready: Vec<Extent>,
    /// A pass has ended with no checkpoint ahead.
    pub(crate) drained: bool,
}

impl Selector {
    /// Each step scans at most `page` statements.
    pub(crate) fn new(page: usize) -> Self {
        Self {
            page,
            pass: None,
            passed: 0,
            first_horizon: None,
            later_checkpoints: 0,
            caught_up: false,
        }
    }

    /// Whether all that had committed before the first step has been selected.
    pub(crate) fn caught_up(&self) -> bool {
        self.caught_up
    }

    /// `is_taken` tells the transactions that were selected before and have yet to be deleted. None
    /// may be deleted during a step.
    pub(crate) fn step(
        &mut self,
        backlog: &mut impl Backlog,
        is_taken: impl Fn(Tx) -> bool,
    ) -> Result<Selection> {
        let mut pass = match self.pass.take() {
            Some(pass) => pass,
            None => match self.begin(backlog)? {
                Some(pass) => pass,
                None => return Ok(Selection { ready: Vec::new(), drained: true }),
            },
        };
        if let Some(barrier) = pass.barrier.filter(|barrier| is_taken(barrier.tx)) {
            self.passed = barrier.last;
            return Ok(Selection::default());
        }
        let mut seen = backlog.scan(pass.cursor, pass.horizon, self.page)?;
        if pass.barrier.is_none() && backlog.next_checkpoint(self.passed)?.is_some() {
            return Ok(Selection::default());
        }
        let has_more = seen.len() == self.page;
        pass.cursor = seen.last().map_or(pass.cursor, |statement| statement.id);
        seen.retain(|statement| !is_taken(statement.tx) && pass.admits(statement));
        let mut ready = pass.ending_in(&seen, backlog)?;
        if has_more {
            self.pass = Some(pass);
            return Ok(Selection { ready, drained: false });
        }
        if let Some(barrier) = pass.barrier {
            ready.push(barrier);
            self.passed = barrier.last;
            self.later_checkpoints += u64::from(self.first_horizon < Some(barrier.last));
        }
        // The first of those may have stamped before our first step, but the second waited for it.
        self.caught_up |= pass.barrier.is_none() || self.later_checkpoints >= 2;
        Ok(Selection { ready, drained: pass.barrier.is_none() })
    }

    fn begin(&mut self, backlog: &mut impl Backlog) -> Result<Option<Pass>> {
        let Some(highest) = backlog.highest()? else {
            self.caught_up = true;
            return Ok(None);
        };
        self.first_horizon.get_or_insert(highest);
        let barrier = match backlog.next_checkpoint(self.passed)? {
            Some(tx) => Some(backlog.extents(&[tx])?.pop().ok_or_else(vanished)?),
            None => None,
        };
        let horizon = barrier.map_or(highest, |barrier| barrier.last);
        Ok(Some(Pass { cursor: 0, horizon, barrier, ahead: HashMap::new() }))
    }
}

impl Pass {
    fn admits(&self, statement: &UnlockedStatement) -> bool {
        self.barrier.is_none_or(|barrier| {
            statement.tx != barrier.tx && statement.stamp.is_some_and(|by| by <= barrier.last)
        })
    }

    /// The transactions whose last statements are among these.
    fn ending_in(
        &mut self,
        seen: &[UnlockedStatement],
        backlog: &mut impl Backlog,
    ) -> Result<Vec<Extent>> {
        let mut unknown: Vec<_> = seen.iter().map(|statement| statement.tx).collect();
        unknown.retain(|tx| !self.ahead.contains_key(tx));
        unknown.sort_unstable();
        unknown.dedup();
        if !unknown.is_empty() {
            self.ahead.extend(backlog.extents(&unknown)?.into_iter().map(|e| (e.tx, e)));
        }
        let mut ready = Vec::new();
        for statement in seen {
            if self.ahead.get(&statement.tx).ok_or_else(vanished)?.last == statement.id {
                ready.extend(self.ahead.remove(&statement.tx));
            }
        }
        Ok(ready)
    }
}

pub(crate) fn vanished() -> Error {
    Error::gap("captured rows were deleted from the database before they were read")
}
