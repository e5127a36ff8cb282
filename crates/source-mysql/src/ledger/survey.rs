//! Lays the ledger beside what the server says of a table: in a table map, or in its catalog.

use tjnl_model::{Column, Fault, Table, TableChange};
use tjnl_mysql_rows::Shape;

use super::cascades::{Cascade, unite};
use super::entry::Entry;
use super::{Book, Debt, Ledger, Projected};
use crate::catalog::Described;
use crate::log::Naming;
use crate::site::Site;

const UNLOGGED: &str = "its columns changed with no statement in the binary log";

/// What becomes of a table in scope that a survey finds and the ledger lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Newcomers {
    /// It starts with a snapshot.
    Join,
    /// Its changes are captured from here on, as at a start with no snapshot.
    Flow,
}

impl Ledger {
    /// What is captured of the rows that follow a table map, if anything, and the shape to read them by.
    pub(crate) fn meet(
        &mut self,
        site: &Site,
        name: &str,
        shape: Shape,
    ) -> Result<(Shape, Option<Projected>), Fault> {
        let book = self.edit();
        if !book.tables.contains_key(name) {
            book.tables.insert(name.to_owned(), Entry::default());
            book.owe(name, Debt::of_joining());
        }
        let entry = book.tables.get_mut(name).expect("it was put there");
        let digest = digest(&shape.columns())?;
        let shape = shape.with_hints(&entry.hints);
        let (columns, names) = (shape.columns(), names(&shape.columns()));
        let has_changed = match entry.logged.replace(digest) {
            Some(earlier) => earlier != digest,
            None => entry.listed.is_some() && !entry.columns.are(&names),
        };
        let is_captured = entry.is_captured;
        if has_changed {
            entry.listed = None;
            book.owe(name, Debt::because(UNLOGGED));
        }
        book.set_columns(&site.owner.scope, name, &names, &columns);
        let projected =
            is_captured.then(|| book.project(&site.owner.scope, name, columns)).transpose()?;
        Ok((shape, projected))
    }

    /// Stops a table's changes, which cannot be read for this reason, until a snapshot has sent it.
    pub(crate) fn pass_over(&mut self, name: &str, why: String) {
        if self.is_captured(name) || !self.has_table(name) {
            self.edit().entry(name).is_captured = false;
            self.owe(name, Debt::missed(why));
        }
    }

    /// Notes that the server will not read a table. The next survey has it tried again.
    pub(crate) fn note_unreadable(&mut self, name: &str, why: impl std::fmt::Display) {
        self.edit().obstruct(name, Some(format!("it cannot be read: {why}")));
    }

    /// The shape of a table map, with the types that only the catalog tells.
    pub(crate) fn with_hints(&self, name: &str, shape: Shape) -> Shape {
        shape.with_hints(self.book.tables.get(name).map_or(&[], |entry| &entry.hints))
    }

    /// Enters the catalog's word on a table as it is at the stream's place. `None` says that there is none.
    pub(crate) fn survey(
        &mut self,
        (site, naming): (&Site, &Naming),
        name: &str,
        found: Option<&Described>,
        newcomers: Newcomers,
    ) -> Result<(), Fault> {
        let book = self.edit_family();
        let Some(found) = found else {
            book.vacate(name, "it has gone");
            return Ok(());
        };
        let (is_taken, is_known) = (site.takes(name), book.tables.contains_key(name));
        if !is_known {
            let is_captured = is_taken && newcomers == Newcomers::Flow;
            book.tables.insert(name.to_owned(), Entry { is_captured, ..Entry::default() });
            if is_taken && !is_captured {
                book.owe(name, Debt::of_joining());
            }
        }
        let entry = book.tables.get_mut(name).expect("it was put there");
        let keys: Vec<_> = found.cascades.iter().filter_map(|it| Cascade::of(naming, it)).collect();
        let has_new_key =
            is_known && keys.iter().any(|key| !entry.cascades.iter().any(|it| it.covers(key)));
        entry.cascades = keys;
        let digest = found.shape.as_ref().map(|shape| digest(&shape.columns())).transpose()?;
        let has_changed = match std::mem::replace(&mut entry.listed, digest) {
            Some(earlier) => Some(earlier) != digest,
            None => entry.logged.is_some() && !entry.columns.are(&found.column_names),
        };
        if has_changed {
            entry.logged = None;
        }
        if has_changed && is_taken {
            book.owe(name, Debt::because(UNLOGGED));
        }
        let columns = found.shape.as_ref().map(Shape::columns).unwrap_or_default();
        book.set_columns(&site.owner.scope, name, &found.column_names, &columns);
        book.note_problem(site, name, found);
        self.note_ignored_keys(site, name, found);
        if has_new_key {
            self.owe_with_descendants(
                site,
                name,
                "a foreign key that cascades to it was found late",
            );
        }
        Ok(())
    }

    /// Enters what is safe to believe of a catalog that may be ahead of the stream, just after DDL on a table.
    pub(crate) fn glance(&mut self, site: &Site, name: &str, found: &Described) {
        let Some(entry) = self.book.tables.get(name) else { return };
        // The server may have added a key of its own, and a statement need not list every column.
        if entry
            .columns
            .names
            .iter()
            .all(|column| found.column_names.iter().any(|it| super::guards::is_same(it, column)))
        {
            self.edit().note_problem(site, name, found);
        }
    }

    /// Adds the foreign keys of a catalog that may be ahead of the stream. One too many costs only a snapshot.
    pub(crate) fn add_cascades(
        &mut self,
        (site, naming): (&Site, &Naming),
        name: &str,
        found: &Described,
    ) {
        self.note_ignored_keys(site, name, found);
        if !found.cascades.is_empty()
            && let Some(entry) = self.edit_family().tables.get_mut(name)
        {
            unite(
                &mut entry.cascades,
                found.cascades.iter().filter_map(|it| Cascade::of(naming, it)),
            );
        }
    }

    /// The table to announce for a name. `found` counts only if it has the columns that the ledger expects.
    pub(crate) fn announcement(
        &mut self,
        site: &Site,
        name: &str,
        found: Option<&Described>,
    ) -> Result<Option<Table>, Fault> {
        let Some(entry) = self.book.tables.get(name).filter(|_| site.takes(name)) else {
            return Ok(None);
        };
        let shape =
            found.filter(|it| entry.columns.are(&it.column_names)).and_then(|it| it.shape.as_ref());
        if let Some(columns) = shape.map(Shape::columns)
            && entry.listed.is_none_or(|listed| digest(&columns).is_ok_and(|now| now == listed))
        {
            // Nothing has been delivered of a table that waits to join, so its name needs no truncate.
            let projected = match entry.is_captured {
                true => self.edit().project(&site.owner.scope, name, columns),
                false => self.preview(site, name, shape.expect("it gave the columns")),
            };
            match projected {
                Ok(projected) => return Ok(Some(projected.table)),
                // It holds capture once there is a value to keep back.
                Err(fault) if fault.why_held().is_some() => return Ok(None),
                Err(fault) => return Err(fault),
            }
        }
        self.last_given(name)
    }

    /// Settles the debt of a table that has just been emptied, and has its changes flow. Gives its layout and
    /// the report, unless it cannot be captured or its layout is not known.
    pub(crate) fn start_empty(
        &mut self,
        site: &Site,
        name: &str,
        found: Option<&Described>,
    ) -> Result<Option<(Table, TableChange)>, Fault> {
        found.into_iter().for_each(|found| self.glance(site, name, found));
        if self.is_obstructed(name) {
            return Ok(None);
        }
        let was_captured = self.is_captured(name);
        self.set_captured(name, true);
        let Some(table) = self.announcement(site, name, found)? else {
            self.set_captured(name, was_captured);
            return Ok(None);
        };
        Ok(self.settle(name).map(|report| (table, report)))
    }

    /// Enters a name that may have a table, unless it is known.
    pub(crate) fn expect(&mut self, name: &str) {
        self.edit().entry(name);
    }

    /// What a snapshot sends of a table that has just been surveyed.
    pub(crate) fn project(
        &mut self,
        site: &Site,
        name: &str,
        shape: &Shape,
    ) -> Result<Projected, Fault> {
        self.edit().project(&site.owner.scope, name, shape.columns())
    }

    /// Takes the tables that are there at the first start for what they are.
    pub(crate) fn trust_all(&mut self, site: &Site) {
        self.edit().tables.iter_mut().for_each(|(name, entry)| entry.is_vetted = site.takes(name));
    }

    /// Has no table's changes delivered before a snapshot of it.
    pub(crate) fn await_snapshot(&mut self, site: &Site) {
        self.edit().tables.values_mut().for_each(|entry| entry.is_captured = false);
        self.fit_to_scope(site);
    }
}

impl Book {
    fn note_problem(&mut self, site: &Site, name: &str, found: &Described) {
        let entry = self.tables.get_mut(name).expect("the caller has found it");
        entry.hints = found.shape.as_ref().map(Shape::hints).unwrap_or_default();
        entry.is_opaque = found.problem.as_ref().is_some_and(|problem| problem.stops_rows);
        entry.has_stored_generated = found.has_stored_generated;
        if site.takes(name) {
            entry.is_captured &= !entry.is_opaque;
            self.obstruct(
                name,
                found
                    .problem
                    .as_ref()
                    .map(|it| format!("it cannot be captured: {}; {}", it.what, it.remedy)),
            );
        }
    }
}

fn names(columns: &[Column]) -> Vec<String> {
    columns.iter().map(|column| column.name.clone()).collect()
}

/// Tells apart columns whose values differ. The key is left out: a change to it alters no row.
fn digest(columns: &[Column]) -> Result<u64, Fault> {
    let columns = columns.iter().map(|column| column.clone().key(false));
    Ok(Table::new(None, "", columns.collect())?.id().0)
}
