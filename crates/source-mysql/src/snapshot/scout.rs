//! Reads the log ahead of the stream, for what has happened to a snapshot's tables since the stream's place.

use std::collections::{BTreeMap, BTreeSet};

use tjnl_model::Fault;
use tjnl_mysql_binlog::Xid;
use tjnl_mysql_rows::Shape;

use super::moment::Moment;
use super::undo::{Changes, StoredRows};
use crate::ledger::Children;
use crate::log::{Ending, Item, Log, Maps, Side, Spot, server};
use crate::site::dialect;
use crate::stream::{Flow, Transaction};

/// The most that is kept of the changes to undo. A table with more waits until the stream has read them.
const MAX_KEPT_BYTES: usize = 12 << 20;

/// The second reader, once it has passed the view's moment.
pub(super) struct Scout {
    log: Log,
    /// The tables that DDL has named since.
    named: BTreeSet<String>,
    has_database_gone: bool,
}

/// What lies between the stream's place and a view's moment.
#[derive(Default)]
pub(super) struct Window {
    pub(super) changes: BTreeMap<String, Changes>,
    /// The tables whose changes cannot be undone, and where the first such one is.
    pub(super) spoiled: BTreeMap<String, Spot>,
    /// Those that a cascade may have changed, and where the last such one is.
    pub(super) cascaded: BTreeMap<String, Spot>,
    /// Those with no key that were written while the view was opened.
    pub(super) busy: BTreeSet<String>,
}

/// What a table map means to the scout.
struct Target {
    name: String,
    is_wanted: bool,
    map: Vec<u8>,
    shape: Option<Shape>,
    children: Option<Children>,
}

/// What the open group has done.
#[derive(Default)]
struct Group {
    rows: Vec<(String, StoredRows)>,
    /// How many events came before each, unless several of that name differ in it.
    savepoints: BTreeMap<String, Option<usize>>,
    reached: BTreeSet<String>,
}

struct Collector<'a> {
    flow: &'a Flow,
    wanted: &'a BTreeSet<String>,
    moment: &'a Moment,
    window: Window,
    maps: Maps<Target>,
    group: Group,
    /// What remains to be entered of each prepared transaction, if it commits.
    prepared: BTreeMap<Xid, Group>,
    kept_bytes: usize,
}

impl Scout {
    pub(super) fn read_window(
        flow: &Flow,
        wanted: &BTreeSet<String>,
        moment: &Moment,
    ) -> Result<(Self, Window), Fault> {
        let group = |it: &Transaction| Group { reached: it.reached().clone(), ..Group::default() };
        let prepared = flow.xa.prepared.iter().map(|(xid, it)| (xid.clone(), group(it))).collect();
        let (window, maps, group) = Default::default();
        let mut collector =
            Collector { flow, wanted, moment, window, maps, group, prepared, kept_bytes: 0 };
        // These may commit before the view's moment, and their rows lie behind the stream.
        for prepared in &flow.position.progress.prepared {
            let is_wanted = flow
                .xa
                .prepared
                .get(&prepared.xid)
                .is_some_and(|it| !it.tables.is_disjoint(wanted));
            if let Some(rows) = prepared.rows.as_ref().filter(|_| is_wanted) {
                let mut log = rows.open(&flow.site, &flow.naming)?;
                while !collector.take_event(&mut log)? {}
            }
        }
        let mut log = Log::open(&flow.site, &flow.naming, flow.log.cursor.place())?;
        while !log.cursor.has_reached(&moment.hides)
            && collector.window.spoiled.len() < wanted.len()
        {
            collector.take_event(&mut log)?;
        }
        collector.enter_prepared();
        Ok((Self { log, named: BTreeSet::new(), has_database_gone: false }, collector.window))
    }

    /// Whether DDL has named this table between the view's moment and now.
    pub(super) fn has_met(&mut self, flow: &mut Flow, table: &str) -> Result<bool, Fault> {
        let end = server::end(&mut flow.sql)?;
        while !self.log.cursor.has_reached(&end) {
            let (item, _) = self.log.next()?;
            if let Item::Definition { statement, .. } = &item {
                let named = flow.naming.named_by(statement);
                self.has_database_gone |= named.has_all_tables;
                self.named.extend(named.tables);
            }
            if item.ends_group() {
                self.log.cursor.pass_group();
            }
        }
        Ok(self.has_database_gone || self.named.contains(table))
    }
}

impl Collector<'_> {
    /// Says whether the event ended a group.
    fn take_event(&mut self, log: &mut Log) -> Result<bool, Fault> {
        let Flow { site, naming, position, sql, .. } = self.flow;
        let (item, _) = log.next()?;
        let (ends_group, mut spoiled, mut ending) = (item.ends_group(), BTreeSet::new(), None);
        match item {
            Item::Map(map) => self.maps.enter(naming, &map, |side, name| {
                let shape = Shape::from_table_map(dialect(sql.server()), map.columns).ok();
                let is_source = side == Side::Source;
                let children =
                    position.ledger.children(site, name, shape.as_ref()).filter(|_| is_source);
                Ok(Target {
                    name: name.to_owned(),
                    map: map.columns.to_vec(),
                    is_wanted: is_source && self.wanted.contains(name),
                    shape,
                    children,
                })
            })?,
            Item::Rows(rows) => {
                let Some(target) = self.maps.of(&rows)? else { return Ok(false) };
                target
                    .children
                    .iter_mut()
                    .try_for_each(|it| it.follow(&rows, &mut self.group.reached))?;
                if target.is_wanted && !self.window.spoiled.contains_key(&target.name) {
                    let stored = StoredRows::of(&rows);
                    match &target.shape {
                        Some(shape) if self.kept_bytes + stored.bytes() <= MAX_KEPT_BYTES => {
                            let changes =
                                self.window.changes.entry(target.name.clone()).or_default();
                            if !changes.has_map(&target.map, shape) {
                                spoiled.insert(target.name.clone());
                            }
                            self.kept_bytes += stored.bytes();
                            self.group.rows.push((target.name.clone(), stored));
                        }
                        _ => drop(spoiled.insert(target.name.clone())),
                    }
                }
            }
            Item::Savepoint(name) => {
                let rows = Some(self.group.rows.len());
                let known = self.group.savepoints.entry(name).or_insert(rows);
                *known = rows.filter(|_| *known == rows);
            }
            Item::RollbackTo(name) => match self.group.savepoints.get(&name) {
                Some(&Some(rows)) => self.group.rows.truncate(rows),
                _ => spoiled.clone_from(self.wanted),
            },
            Item::Definition { statement, .. } => spoiled = self.altered_by(&statement),
            Item::Unlogged(_) => spoiled.clone_from(self.wanted),
            Item::End(how) => ending = Some(how),
            Item::Crash => spoiled.clone_from(self.wanted),
            Item::Begin | Item::NextFile | Item::Nothing => {}
        }
        let spot = log.cursor.spot();
        if ending.is_some_and(|ending| !self.end_group(ending, spot)) {
            spoiled.clone_from(self.wanted);
        }
        for name in spoiled.into_iter().filter(|name| self.wanted.contains(name)) {
            self.window.changes.remove(&name);
            self.window.spoiled.entry(name).or_insert_with(|| spot.clone());
        }
        if ends_group {
            log.cursor.pass_group();
        }
        Ok(ends_group)
    }

    /// The tables that a statement names, and those whose parent it may give another name or key.
    fn altered_by(&self, statement: &tjnl_mysql_binlog::Statement) -> BTreeSet<String> {
        let named = self.flow.naming.named_by(statement);
        if named.has_all_tables {
            return self.wanted.clone();
        }
        let children = named
            .tables
            .iter()
            .flat_map(|name| self.flow.position.ledger.descendants(&self.flow.site, name));
        children.chain(named.tables.iter().cloned()).collect()
    }

    /// Says whether all that the group has committed is known.
    fn end_group(&mut self, ending: Ending, spot: &Spot) -> bool {
        let mut group = std::mem::take(&mut self.group);
        if self.moment.is_before(spot) {
            group = Group::default();
        }
        match ending {
            Ending::Commit => self.commit(group, spot, None),
            Ending::Rollback => {}
            Ending::Prepare(xid) => self.prepared.extend([(xid, group)]),
            Ending::RollbackPrepared(xid) => drop(self.prepared.remove(&xid)),
            Ending::CommitPrepared(xid) => match self.prepared.remove(&xid) {
                Some(group) => self.commit(group, spot, Some(&xid)),
                None => return false,
            },
        }
        true
    }

    /// Enters the transactions that have no outcome yet, in case the view shows one. A crash can have ended
    /// one with no trace, and its rows may have changed since, so it counts only if the server has it.
    fn enter_prepared(&mut self) {
        for (xid, group) in std::mem::take(&mut self.prepared) {
            for (name, stored) in group.rows {
                match self.window.changes.get_mut(&name) {
                    Some(changes) if changes.has_key() && self.moment.has_prepared(&xid) => {
                        changes.push(stored)
                    }
                    Some(_) if !self.moment.hides_prepared() => self.window.busy.extend([name]),
                    _ => {}
                }
            }
        }
    }

    /// Enters a transaction's cascades and changes. By key, it does not matter whether the view shows them.
    fn commit(&mut self, group: Group, spot: &Spot, xid: Option<&Xid>) {
        for child in group.reached.intersection(self.wanted) {
            self.window.cascaded.insert(child.clone(), spot.clone());
        }
        for (name, stored) in group.rows {
            match (self.window.changes.get_mut(&name), self.moment.shows(&name, spot, xid)) {
                (Some(changes), is_shown) if changes.has_key() || is_shown == Some(true) => {
                    changes.push(stored)
                }
                (Some(_), None) => self.window.busy.extend([name]),
                _ => {}
            }
        }
    }
}
