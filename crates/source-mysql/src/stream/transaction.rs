//! Gives the rows of one group to the sink, without those that a rollback to a savepoint has undone.
//!
//! A server leaves undone rows in the log once the transaction has made a temporary table or written a
//! MyISAM one. A sink cannot take rows back. So such a group is read to its end, and then once more.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use tjnl_model::source::{Sink, TxKey};
use tjnl_model::{Fault, TableChange};
use tjnl_mysql_rows::Dialect;

use super::rows::{Effects, Route};
use crate::ledger::Ledger;
use crate::log::{Item, Maps, Naming, fingerprint, gap};
use crate::site::Site;

/// All that is needed to read rows.
pub(super) struct Context<'a> {
    pub(super) site: &'a Site,
    pub(super) naming: &'a Naming,
    pub(super) dialect: Dialect,
    pub(super) ledger: &'a mut Ledger,
    pub(super) maps: &'a mut Maps<Route>,
}

/// A transaction that is being read, or that is prepared.
pub(crate) struct Transaction {
    pub(super) key: TxKey,
    pub(super) effects: Effects,
    pub(super) reports: Vec<TableChange>,
    /// The tables in scope that it writes, captured or not.
    pub(crate) tables: BTreeSet<String>,
    /// Whether it writes to the captured database or to ours.
    pub(super) concerns_us: bool,
    /// Counts its rows events.
    events: u64,
    /// By a fingerprint of a name, the counts at its first savepoint and at its last. A release is not logged.
    savepoints: HashMap<u64, (u64, u64)>,
    /// Whether it went back to a name that several savepoints had. The later may have been a trigger's own,
    /// which replaces nothing, and the log does not tell.
    pub(super) is_in_doubt: bool,
    /// The rows events that are undone, in order.
    undone: Vec<Range<u64>>,
    is_second_reading: bool,
}

impl Transaction {
    pub(super) fn new(key: TxKey) -> Self {
        Self {
            key,
            effects: Effects::default(),
            reports: Vec::new(),
            tables: BTreeSet::new(),
            concerns_us: false,
            events: 0,
            savepoints: HashMap::new(),
            is_in_doubt: false,
            undone: Vec::new(),
            is_second_reading: false,
        }
    }

    /// The tables that its cascades may have changed.
    pub(crate) fn reached(&self) -> &BTreeSet<String> {
        &self.effects.reached
    }

    /// Takes an item that is about rows. Any other is given back.
    pub(super) fn take<'a>(
        &mut self,
        item: Item<'a>,
        Context { site, naming, dialect, ledger, maps }: Context<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Option<Item<'a>>, Fault> {
        match item {
            Item::Map(map) => maps.enter(naming, &map, |side, name| {
                Route::new((site, dialect), ledger, (side, name, map.columns), sink)
            })?,
            Item::Rows(rows) => {
                let is_wanted = !self.must_be_read_again() && !self.is_undone(self.events);
                self.events += 1;
                if let Some(route) = maps.of(&rows)?.filter(|_| is_wanted) {
                    self.concerns_us = true;
                    if route.is_taken && !self.tables.contains(&route.name) {
                        self.tables.insert(route.name.clone());
                    }
                    route.deliver(&rows, site, (self.key, &mut self.effects), sink)?;
                }
            }
            Item::Savepoint(_) | Item::RollbackTo(_) if self.is_second_reading => {}
            Item::Savepoint(name) => {
                self.savepoints.entry(fingerprint(name.as_bytes())).or_insert((self.events, 0)).1 =
                    self.events;
            }
            Item::RollbackTo(name) => self.undo(fingerprint(name.as_bytes()))?,
            Item::Begin | Item::Nothing => {}
            other => return Ok(Some(other)),
        }
        Ok(None)
    }

    pub(super) fn must_be_read_again(&self) -> bool {
        !self.undone.is_empty() && !self.is_second_reading
    }

    /// Takes back all that the sink has of it, to be read from its start.
    pub(super) fn start_again(&mut self, sink: &mut dyn Sink) -> Result<(), Fault> {
        let undone = std::mem::take(&mut self.undone);
        *self = Self {
            undone,
            is_in_doubt: self.is_in_doubt,
            is_second_reading: true,
            ..Self::new(self.key)
        };
        sink.rollback(self.key)
    }

    fn undo(&mut self, name: u64) -> Result<(), Fault> {
        let Some(&(first, from)) = self.savepoints.get(&name) else {
            return Err(gap(
                "the binary log has a rollback to a savepoint, and not that savepoint",
            ));
        };
        self.is_in_doubt |= first < from;
        self.undone.truncate(self.undone.partition_point(|range| range.start < from));
        self.undone.extend((from < self.events).then_some(from..self.events));
        Ok(())
    }

    fn is_undone(&self, event: u64) -> bool {
        let next = self.undone.partition_point(|range| range.end <= event);
        self.undone.get(next).is_some_and(|range| range.contains(&event))
    }
}
