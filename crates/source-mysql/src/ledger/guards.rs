//! Keeps a column hidden whatever it or its table comes to be called, and holds capture where it cannot.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tjnl_model::admin::Severity;
use tjnl_model::scope::Scope;
use tjnl_model::{Column, Fault, Outline, Table, Treatment, printable};
use tjnl_mysql_rows::Shape;

use super::cascades::add_note;
use super::entry::Entry;
use super::swaps::Swaps;
use super::{Book, Debt, Ledger};
use crate::catalog::Described;
use crate::site::Site;

/// MySQL can put this key before the columns that a statement lists.
const GENERATED_KEY: &str = "my_row_id";

/// The names of a table's columns, and the guards that have matched each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Guarded {
    pub(super) names: Vec<String>,
    /// By the name in lower case, since the case of a column's name does not count.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    guards: BTreeMap<String, Vec<String>>,
    /// The columns, in lower case, that were left out when the guards were last learnt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    left_out: Vec<String>,
    #[serde(default, skip_serializing_if = "Swaps::is_empty")]
    pub(super) swaps: Swaps,
}

/// What is captured of a table.
pub(crate) struct Projected {
    pub(crate) table: Table,
    /// For each of the whole table's columns, whether it is.
    pub(crate) keep: Vec<bool>,
}

impl Guarded {
    pub(super) fn new(names: Vec<String>) -> Self {
        Self { names, ..Self::default() }
    }

    pub(super) fn has_guards(&self) -> bool {
        !self.guards.is_empty()
    }

    pub(super) fn has(&self, column: &str) -> bool {
        self.names.iter().any(|name| is_same(name, column))
    }

    /// Whether these are its columns, in any order.
    pub(super) fn are(&self, names: &[String]) -> bool {
        self.names == names
            || self.names.len() == names.len() && names.iter().all(|name| self.has(name))
    }

    /// Notes the guards that match under this table's name, and forgets those that have been taken out.
    pub(super) fn learn(&mut self, scope: &Scope, table: &str) {
        let (mut guards, mut left_out) = (BTreeMap::new(), Vec::new());
        for name in self.names.iter().filter(|_| scope.guards().next().is_some()) {
            let (column, remembered) = ((None, table, name.as_str()), self.of(name));
            if scope.has_table(None, table)
                && scope.treatment(column, remembered) == Treatment::Excluded
            {
                left_out.push(name.to_lowercase());
            }
            let found = scope.exclusions_of(column, remembered);
            guards.extend((!found.is_empty()).then(|| (name.to_lowercase(), found)));
        }
        (self.guards, self.left_out) = (guards, left_out);
        self.swaps.forget_removed(scope);
    }

    /// Gives each column the name that `new_name` makes of its own, or drops it. All change at once, as the
    /// clauses of one statement do.
    pub(super) fn rename(&mut self, new_name: impl Fn(&str) -> Option<String>) {
        let mut guards = std::mem::take(&mut self.guards);
        let mut swaps = std::mem::take(&mut self.swaps);
        self.swaps.is_rearranged = swaps.is_rearranged;
        for old in std::mem::take(&mut self.names) {
            let Some(new) = new_name(&old) else { continue };
            self.guards
                .extend(guards.remove(&old.to_lowercase()).map(|it| (new.to_lowercase(), it)));
            self.swaps.carry(&mut swaps, &old, &new);
            self.names.push(new);
        }
    }

    /// Takes the guards of the columns of the same names in `original`.
    pub(super) fn inherit(&mut self, original: &Self) {
        for (name, guards) in &original.guards {
            self.guards.entry(name.clone()).or_default().extend_from_slice(guards);
        }
        self.swaps.inherit(&original.swaps);
    }

    pub(super) fn of(&self, column: &str) -> &[String] {
        match self.has_guards() {
            true => self.guards.get(&column.to_lowercase()).map_or(&[], Vec::as_slice),
            false => &[],
        }
    }

    fn outline<'a>(&'a self, table: &'a str) -> Outline<'a> {
        Outline::new(None, table, self.names.iter().map(String::as_str))
    }

    /// `note` is what the layout is to say of the table's foreign keys.
    fn project(
        &self,
        scope: &Scope,
        name: &str,
        mut columns: Vec<Column>,
        note: &str,
    ) -> Result<Projected, Fault> {
        let mut hidden = Vec::new();
        for column in &columns {
            let column_name = (None, name, column.name.as_str());
            match scope.treatment(column_name, self.of(&column.name)) {
                Treatment::Captured => self.swaps.refuse(scope, name, &column.name)?,
                Treatment::Excluded => hidden.push(column.name.clone()),
                Treatment::Exposed(guard) => return Err(Fault::exposure(column_name, &guard)),
            }
        }
        add_note(scope, name, columns.iter_mut().filter(|it| !hidden.contains(&it.name)), note);
        let whole = Table::new(None, name, columns)?;
        let projection =
            scope.project_without(&whole, &hidden)?.expect("only tables in scope are projected");
        let keep = (0..whole.columns().len()).map(|at| projection.keeps(at)).collect();
        Ok(Projected { table: projection.table, keep })
    }
}

pub(super) fn is_same(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || !a.is_ascii() && a.to_lowercase() == b.to_lowercase()
}

impl Book {
    /// Remembers a table that loses its name or its columns, if it hides something.
    pub(super) fn note_departure(&mut self, name: &str, columns: &Guarded) {
        if columns.has_guards() {
            self.departed.insert(name.to_owned(), columns.clone());
        }
    }

    /// Gives a table the columns that the server says it has. Where no statement has told of that, a hidden
    /// one may have been renamed.
    pub(super) fn set_columns(
        &mut self,
        scope: &Scope,
        name: &str,
        names: &[String],
        columns: &[Column],
    ) {
        let Some(entry) = self.tables.get_mut(name) else { return };
        entry.columns.look_for_swaps(names, columns);
        if entry.columns.names == names {
            return;
        }
        let mut before = entry.columns.clone();
        entry.columns.names = names.to_vec();
        entry.columns.learn(scope, name);
        // A new name in a hidden column's place may be that column, even if another has taken its old one.
        let is_new = |name: &&String| !before.has(name) && *name != GENERATED_KEY;
        let gained: Vec<_> = names.iter().filter(is_new).collect();
        let is_displaced =
            |(old, now): &(&String, &String)| !before.of(old).is_empty() && is_new(now);
        let displaced: Vec<_> = before
            .names
            .iter()
            .zip(names)
            .filter(is_displaced)
            .map(|(old, _)| old.clone())
            .collect();
        // No column's name ends in a space, so those have no namesake now.
        before.rename(|old| {
            Some(if displaced.iter().any(|it| it == old) {
                format!("{old} ")
            } else {
                old.to_owned()
            })
        });
        if before.guards.keys().any(|column| !entry.columns.has(column)) {
            entry.is_vetted = false;
            self.note_departure(name, &before);
        } else if before.names.is_empty() || self.is_any_hidden_elsewhere(name, &gained) {
            self.entry(name).is_vetted = false;
        }
    }

    /// Whether another table hides a column of one of these names. That table may have taken this name.
    fn is_any_hidden_elsewhere(&self, name: &str, columns: &[&String]) -> bool {
        let mut others = self.guarded().filter(|(other, _)| *other != name);
        others.any(|(_, theirs)| columns.iter().any(|column| !theirs.of(column).is_empty()))
    }

    /// The tables with hidden columns, past and present.
    pub(super) fn guarded(&self) -> impl Iterator<Item = (&String, &Guarded)> {
        let present = self.tables.iter().map(|(name, entry)| (name, &entry.columns));
        present.filter(|(_, columns)| columns.has_guards()).chain(&self.departed)
    }

    /// Holds capture if this table may show what another hides.
    fn vet(&self, scope: &Scope, name: &str, columns: &Guarded) -> Result<(), Fault> {
        if scope.guards().next().is_none() {
            return Ok(());
        }
        let outline = columns.outline(name);
        for (other, theirs) in self.guarded().filter(|(_, theirs)| !std::ptr::eq(*theirs, columns))
        {
            let original = theirs.outline(other);
            if other == name || outline.looks_like_copy_of(&original) {
                scope.refuse_successor(&outline, &original, |column| theirs.of(column)).map_err(
                    |hold| {
                        hold.context(match other == name {
                            true => format!("{} was replaced or rebuilt", printable(name)),
                            false => format!(
                                "{} looks like a copy of {}",
                                printable(name),
                                printable(other)
                            ),
                        })
                    },
                )?;
            }
        }
        Ok(())
    }

    pub(super) fn project(
        &mut self,
        scope: &Scope,
        name: &str,
        columns: Vec<Column>,
    ) -> Result<Projected, Fault> {
        let entry = &self.tables[name];
        if !entry.is_vetted {
            self.vet(scope, name, &entry.columns)?;
        }
        let projected = entry.columns.project(scope, name, columns, &entry.note_for_copies)?;
        let entry = self.tables.get_mut(name).expect("it was there");
        (entry.is_vetted, entry.given) = (true, Some(super::entry::Layout::of(&projected.table)));
        Ok(projected)
    }
}

impl Ledger {
    /// Fits the ledger to a scope that may have been edited.
    pub(crate) fn fit_to_scope(&mut self, site: &Site) {
        let (scope, book) = (&site.owner.scope, self.edit_family());
        let left = book.debts.extract_if(.., |name, _| !site.takes(name));
        book.out_of_scope.extend(left.filter_map(|(name, debt)| Some((name, debt.vacated?))));
        let returned = book.out_of_scope.extract_if(.., |name, _| site.takes(name));
        let mut debts: Vec<_> = returned
            .map(|(name, layout)| (name, Debt::of_joining().vacating(Some(layout))))
            .collect();
        for (name, entry) in &mut book.tables {
            let left_out = std::mem::take(&mut entry.columns.left_out);
            entry.columns.learn(scope, name);
            if !site.takes(name) {
                entry.is_captured = false;
                book.out_of_scope.extend(entry.given.take().map(|layout| (name.clone(), layout)));
            } else if !entry.is_captured {
                debts.extend(
                    (!book.debts.contains_key(name)).then(|| (name.clone(), Debt::of_joining())),
                );
            } else if left_out != entry.columns.left_out {
                debts.push((name.clone(), Debt::because("other columns of it are captured now")));
            }
        }
        debts.into_iter().for_each(|(name, debt)| book.owe(&name, debt));
        book.departed.retain(|name, columns| {
            columns.learn(scope, name);
            columns.has_guards()
        });
    }

    /// Holds capture for a guard with no `*` that has never matched a column, here or in the catalog.
    pub(crate) fn check_guards<'a>(
        &'a mut self,
        scope: &Scope,
        catalog: impl Iterator<Item = &'a Described>,
    ) -> Result<(), Fault> {
        let Book { tables, matched_guards, .. } = self.edit();
        let known = tables.iter().map(|(name, entry)| (name, &entry.columns.names));
        let all = known.chain(catalog.map(|table| (&table.name, &table.column_names)));
        let columns = all.flat_map(|(table, names)| {
            names.iter().map(|name| (None, table.as_str(), name.as_str()))
        });
        let findings = scope.unmatched_exclusions(columns, matched_guards);
        match findings.into_iter().find(|finding| finding.severity == Severity::Lack) {
            Some(lack) => Err(Fault::hold(format_args!(
                "{}; {}",
                lack.message,
                lack.remedy.unwrap_or_default()
            ))),
            None => Ok(()),
        }
    }

    /// What would be captured of a table as the catalog has it, which may be ahead of the ledger.
    pub(crate) fn preview(
        &self,
        site: &Site,
        name: &str,
        shape: &Shape,
    ) -> Result<Projected, Fault> {
        let (scope, columns) = (&site.owner.scope, shape.columns());
        let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
        let known = self.book.tables.get(name);
        let mut now = known.map(|entry| entry.columns.clone()).unwrap_or_default();
        now.look_for_swaps(&names, &columns);
        now.names = names;
        now.learn(scope, name);
        if !known.is_some_and(|entry: &Entry| entry.is_vetted && entry.columns.are(&now.names)) {
            self.book.vet(scope, name, &now)?;
        }
        now.project(scope, name, columns, known.map_or("", |entry| &entry.note_for_copies))
    }
}
