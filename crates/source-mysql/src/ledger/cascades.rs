//! Foreign keys whose actions change rows that the server does not log.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use tjnl_model::scope::Scope;
use tjnl_model::{Column, Fault, Value};
use tjnl_mysql_binlog::{Reference, Rows, RowsKind};
use tjnl_mysql_rows::{RowReader, Shape};

use super::guards::is_same;
use super::{Debt, Ledger};
use crate::catalog::Described;
use crate::log::Naming;
use crate::settings::Cascades;
use crate::site::Site;

/// A foreign key of a child table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Cascade {
    pub(super) parent: String,
    /// Empty if any column may be meant.
    pub(super) parent_columns: Vec<String>,
    on_delete: bool,
    on_update: bool,
}

/// Each parent's children, with the keys that tie them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Family(HashMap<String, Vec<(String, Cascade)>>);

/// The tables in scope that a change to one parent may reach.
pub(crate) struct Children {
    of_delete: BTreeSet<String>,
    of_update: BTreeSet<String>,
    /// Reads the columns that are referred to. Without it, every update counts.
    referred: Option<RowReader>,
}

impl Cascade {
    /// `None` for a parent in another database, whose child is refused.
    pub(super) fn of(naming: &Naming, reference: &Reference) -> Option<Self> {
        let Reference { parent, parent_columns, on_delete, on_update } = reference;
        let (parent, parent_columns) = (naming.table(parent)?, parent_columns.clone());
        Some(Self { parent, parent_columns, on_delete: *on_delete, on_update: *on_update })
    }

    /// Whether following this key shows all that `other` does.
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.parent == other.parent
            && (self.on_delete || !other.on_delete)
            && (self.on_update || !other.on_update)
    }

    pub(super) fn with_parent(&self, parent: &str) -> Self {
        Self { parent: parent.to_owned(), ..self.clone() }
    }
}

pub(super) fn unite(cascades: &mut Vec<Cascade>, more: impl IntoIterator<Item = Cascade>) {
    for cascade in more {
        if !cascades.contains(&cascade) {
            cascades.push(cascade);
        }
    }
}

/// Appends a note to the type of a column that every queue gets as it is, or else to all.
pub(super) fn add_note<'a>(
    scope: &Scope,
    table: &str,
    columns: impl Iterator<Item = &'a mut Column>,
    note: &str,
) {
    if note.is_empty() {
        return;
    }
    let is_plain = |column: &Column| {
        let mut takers = scope.definitions().filter(|it| it.has_table(None, table));
        takers.all(|it| {
            it.has_column(None, table, &column.name)
                && it.rules.mask_of((None, table, &column.name)).is_none()
        })
    };
    let mut columns: Vec<_> = columns.collect();
    let chosen = columns
        .iter()
        .position(|column| is_plain(column))
        .map_or(0..columns.len(), |at| at..at + 1);
    columns[chosen].iter_mut().for_each(|column| column.source_type.push_str(note));
}

impl Family {
    fn children(&self, parent: &str) -> impl Iterator<Item = &(String, Cascade)> {
        self.0.get(parent).into_iter().flatten()
    }

    /// The children by the keys that `acts`, and all that descend from those.
    fn reach(&self, site: &Site, parent: &str, acts: fn(&Cascade) -> bool) -> BTreeSet<String> {
        let mut next: Vec<_> = self.children(parent).filter(|(_, key)| acts(key)).collect();
        let mut reached = BTreeSet::new();
        while let Some((child, _)) = next.pop() {
            if reached.insert(child.clone()) {
                next.extend(self.children(child));
            }
        }
        reached.retain(|name| site.takes(name));
        reached
    }
}

impl Ledger {
    /// The tables in scope that any change to this one may reach.
    pub(crate) fn descendants(&self, site: &Site, parent: &str) -> BTreeSet<String> {
        self.family(site).map(|family| family.reach(site, parent, |_| true)).unwrap_or_default()
    }

    /// Owes every table in scope that a cascade can reach.
    pub(crate) fn owe_children(&mut self, site: &Site, reason: &str) {
        let keys = self.family(site).into_iter().flat_map(|family| family.0.values().flatten());
        let children: Vec<_> =
            keys.map(|(child, _)| child.clone()).filter(|it| site.takes(it)).collect();
        children.iter().for_each(|child| self.owe(child, Debt::missed(reason)));
    }

    /// Enters the keys that are left to a copy's target. A copy learns of them only from the child's own
    /// records, so a child whose keys have changed is sent anew.
    pub(super) fn note_ignored_keys(&mut self, site: &Site, name: &str, found: &Described) {
        if self.book.tables.get(name).is_none_or(|it| it.note_for_copies == found.note_for_copies) {
            return;
        }
        let entry = self.edit().entry(name);
        entry.note_for_copies.clone_from(&found.note_for_copies);
        if entry.given.is_some() && site.takes(name) {
            self.owe(name, Debt::of_ignored_keys());
        }
    }

    /// Owes a table that a cascade may have reached unseen, and those that descend from it.
    pub(super) fn owe_with_descendants(&mut self, site: &Site, name: &str, reason: &str) {
        let own =
            Some(name.to_owned()).filter(|name| site.takes(name) && self.family(site).is_some());
        for name in self.descendants(site, name).into_iter().chain(own) {
            self.owe(&name, Debt::missed(reason));
        }
    }

    fn family(&self, site: &Site) -> Option<&Family> {
        let gather = || {
            let mut family = Family::default();
            for (child, entry) in &self.book.tables {
                for key in &entry.cascades {
                    family
                        .0
                        .entry(key.parent.clone())
                        .or_default()
                        .push((child.clone(), key.clone()));
                }
            }
            family
        };
        (site.settings.cascades != Some(Cascades::Ignore)).then(|| self.family.get_or_init(gather))
    }

    /// What changes to this table may reach, if anything. `shape` is `None` if it cannot be read.
    pub(crate) fn children(
        &self,
        site: &Site,
        parent: &str,
        shape: Option<&Shape>,
    ) -> Option<Children> {
        let family = self.family(site)?;
        let of_delete = family.reach(site, parent, |key| key.on_delete);
        // A system-versioned table logs a delete as an update.
        let shape =
            shape.filter(|_| !self.book.tables.get(parent).is_some_and(|entry| entry.is_opaque));
        let of_update = family.reach(
            site,
            parent,
            if shape.is_some() { |key| key.on_update } else { |_| true },
        );
        if of_delete.is_empty() && of_update.is_empty() {
            return None;
        }
        let keys = || family.children(parent).map(|(_, key)| key).filter(|key| key.on_update);
        let referred = shape.and_then(|shape| {
            let columns = shape.columns();
            let has = |name: &String| columns.iter().any(|column| is_same(&column.name, name));
            let is_referred =
                |name| keys().flat_map(|key| &key.parent_columns).any(|it| is_same(it, name));
            let keep: Vec<_> = columns.iter().map(|column| is_referred(&column.name)).collect();
            let is_sure = keys()
                .all(|key| !key.parent_columns.is_empty() && key.parent_columns.iter().all(has));
            is_sure.then(|| RowReader::new(shape, &keep))
        });
        Some(Children { of_delete, of_update, referred })
    }
}

impl Children {
    /// Adds to `reached` the tables that these rows of the parent may have changed.
    pub(crate) fn follow(
        &mut self,
        rows: &Rows<'_>,
        reached: &mut BTreeSet<String>,
    ) -> Result<(), Fault> {
        let children = match rows.kind {
            RowsKind::Insert => return Ok(()),
            RowsKind::Delete => &self.of_delete,
            RowsKind::Update | RowsKind::PartialUpdate => &self.of_update,
        };
        if children.is_subset(reached) {
            return Ok(());
        }
        let mut has_reached = true;
        if let Some(reader) = self.referred.as_mut().filter(|_| rows.kind != RowsKind::Delete) {
            has_reached = false;
            reader.each(rows, &mut |before, after| {
                let mut pairs = before.unwrap_or_default().iter().zip(after.unwrap_or_default());
                has_reached |= pairs.any(|(old, new)| *new != Value::NotSupplied && old != new);
                Ok(())
            })?;
        }
        if has_reached {
            reached.extend(children.iter().cloned());
        }
        Ok(())
    }
}
