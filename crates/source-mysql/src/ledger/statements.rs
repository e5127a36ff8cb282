//! What each DDL statement does to the ledger.

use tjnl_model::{Fault, Response, Table, TableChange, printable};
use tjnl_mysql_binlog::{Alteration, Creation, Name, Reference, Statement};

use super::cascades::{Cascade, unite};
use super::entry::Entry;
use super::guards::{Guarded, is_same};
use super::{Book, Debt, Ledger};
use crate::log::Naming;
use crate::settings::Cascades;
use crate::site::Site;

const FOREIGN_PARENT: &str = "a cascade from another database may have reached it";
const UNCLEAR: &str =
    "a DDL statement that failed part of the way, or is not understood, may have changed it";

/// A name that a statement has left with no rows, which a truncate in its place says exactly.
pub(crate) struct Emptied {
    pub(crate) table: Table,
    /// A TRUNCATE needs none.
    pub(crate) report: Option<TableChange>,
}

/// Follows one statement.
struct Follower<'a> {
    book: &'a mut Book,
    site: &'a Site,
    naming: &'a Naming,
    terms: Terms,
    emptied: Vec<Emptied>,
}

/// What decides how a statement is followed, beside the scope.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub(crate) awaits_first_snapshot: bool,
    pub(crate) logs_cascades: bool,
    /// MariaDB logs the renaming of a temporary table as it does that of the base table behind it.
    pub(crate) may_be_of_temporary: bool,
}

impl Ledger {
    /// Enters a statement.
    pub(crate) fn follow(
        &mut self,
        (site, naming): (&Site, &Naming),
        terms: Terms,
        statement: &Statement,
    ) -> Result<Vec<Emptied>, Fault> {
        if let Statement::Truncate(name) = statement {
            let name = naming.table(name).filter(|name| self.is_captured(name));
            let table = name.map(|name| self.last_given(&name)).transpose()?.flatten();
            return Ok(table.into_iter().map(|table| Emptied { table, report: None }).collect());
        }
        // What is done to a parent in another database is not followed.
        for parent in moved_out(naming, statement) {
            self.descendants(site, &parent)
                .iter()
                .for_each(|child| self.owe(child, Debt::missed(FOREIGN_PARENT)));
        }
        if let Some(child) =
            given_foreign_parent(naming, statement).filter(|_| !terms.logs_cascades)
        {
            self.owe_with_descendants(site, &child, FOREIGN_PARENT);
        }
        let mut follower =
            Follower { book: self.edit_family(), site, naming, terms, emptied: Vec::new() };
        match statement {
            Statement::Create(creation) => follower.create(creation)?,
            Statement::Drop(names) => {
                let mut names = names.iter().filter_map(|name| naming.table(name));
                names.try_for_each(|name| follower.drop_table(&name, "it was dropped"))?;
            }
            Statement::DropDatabase(_) => {
                let names: Vec<_> = follower.book.tables.keys().cloned().collect();
                names
                    .iter()
                    .try_for_each(|name| follower.drop_table(name, "its database was dropped"))?;
            }
            Statement::Rename(pairs) => {
                pairs.iter().for_each(|(from, to)| follower.rename(from, to))
            }
            Statement::Alter(name, alterations) => follower.alter(name, alterations),
            Statement::Unclear { names, may_rename_columns } => {
                let names: Vec<_> = match names.is_empty() {
                    true => follower.book.tables.keys().cloned().collect(),
                    false => names.iter().filter_map(|name| naming.table(name)).collect(),
                };
                for name in names {
                    follower.doubt(&name, UNCLEAR);
                    if *may_rename_columns {
                        follower.book.entry(&name).columns.suspect_all();
                    }
                }
            }
            _ => {}
        }
        Ok(follower.emptied)
    }
}

impl Follower<'_> {
    fn create(&mut self, creation: &Creation) -> Result<(), Fault> {
        let Some(name) = self.naming.table(&creation.name) else { return Ok(()) };
        if creation.if_not_exists && self.book.tables.contains_key(&name) {
            return Ok(());
        }
        let like =
            creation.like.as_ref().and_then(|like| self.book.tables.get(&self.naming.table(like)?));
        let names = like.map_or(&creation.columns, |like| &like.columns.names);
        let mut entry = Entry { columns: Guarded::new(names.clone()), ..Entry::default() };
        entry.columns.swaps.is_rearranged =
            like.is_some_and(|like| like.columns.swaps.is_rearranged);
        entry.has_stored_generated = like.is_some_and(|like| like.has_stored_generated);
        entry.hints = like.map(|like| like.hints.clone()).unwrap_or_default();
        self.drop_table(&name, "it was replaced")?;
        let has_foreign_parent = !self.add_cascades(&mut entry, &creation.cascades);
        let is_taken = self.site.takes(&name);
        // A work table may be altered before it takes its original's place, so the guards go along now. A
        // copy that is captured itself is held instead, until the operator has said what it may show.
        for (_, original) in self.book.guarded().filter(|_| !is_taken) {
            if original.names.iter().all(|column| entry.columns.has(column)) {
                entry.columns.inherit(original);
                entry.is_vetted = true;
            }
        }
        entry.columns.learn(&self.site.owner.scope, &name);
        entry.is_captured = is_taken && !self.terms.awaits_first_snapshot;
        if is_taken && (creation.may_have_rows || !entry.is_captured) {
            self.book.owe(&name, Debt::of_joining());
        }
        if is_taken && has_foreign_parent {
            self.book.owe(&name, Debt::missed(FOREIGN_PARENT));
        }
        self.book.tables.insert(name, entry);
        Ok(())
    }

    fn drop_table(&mut self, name: &str, reason: &str) -> Result<(), Fault> {
        if self.book.vacate(name, reason).is_none() {
            return Ok(());
        }
        let is_due = |debt: &&Debt| debt.response(&self.site.owner.scope, name) == Response::Resend;
        if let Some(debt) =
            self.book.debts.get(name).filter(is_due).filter(|_| !self.terms.awaits_first_snapshot)
            && let Some(layout) = &debt.vacated
        {
            let mut report = debt.report(name);
            report.resent = true;
            self.emptied.push(Emptied { table: layout.table(name)?, report: Some(report) });
            self.book.debts.remove(name);
        }
        Ok(())
    }

    fn rename(&mut self, from: &Name, to: &Name) {
        let (old, new) = (self.naming.table(from), self.naming.table(to));
        if old == new {
            return;
        }
        // No base table can take the name of another. So this is IF EXISTS, or a temporary table.
        if let Some(taken) = new.as_ref().filter(|new| self.book.tables.contains_key(*new)) {
            let names = old
                .iter()
                .chain([taken])
                .filter(|it| self.site.takes(it) && self.book.tables.contains_key(*it));
            for name in names.collect::<Vec<_>>() {
                self.book.owe(
                    name,
                    Debt::because("a RENAME TABLE named it, and may have had no effect"),
                );
            }
            self.book.tables.get_mut(taken).into_iter().for_each(|entry| entry.is_vetted = false);
            return;
        }
        let reason = format!("it was renamed to {}", printable(&to.table));
        let mut entry =
            old.as_ref().and_then(|old| self.book.vacate(old, &reason)).unwrap_or_default();
        if let Some(debt) = old.as_ref().and_then(|old| self.book.debts.get_mut(old)) {
            debt.may_have_table = self.terms.may_be_of_temporary;
        }
        let Some(new) = new else { return };
        // With foreign_key_checks off, a child may stay with the old name. A survey takes the wrong key out.
        for child in self.book.tables.values_mut().chain([&mut entry]) {
            let moved = child.cascades.iter().filter(|key| Some(&key.parent) == old.as_ref());
            let moved: Vec<_> = moved.map(|key| key.with_parent(&new)).collect();
            unite(&mut child.cascades, moved);
        }
        entry.columns.learn(&self.site.owner.scope, &new);
        let (is_taken, has_flowed) = (self.site.takes(&new), entry.is_captured);
        // A table that was out of sight may be a rebuilt copy, unless its guards have followed it.
        entry.is_vetted &= has_flowed || entry.columns.has_guards();
        let is_swap = self.book.debts.get(&new).is_some_and(|debt| debt.vacated.is_some());
        entry.is_captured =
            is_taken && (has_flowed || is_swap) && !self.terms.awaits_first_snapshot;
        (entry.given, entry.logged, entry.listed) = (None, None, None);
        let reason = format!("it is the table that was named {}", printable(&from.table));
        match (is_taken, is_swap, has_flowed) {
            (false, ..) => {}
            (true, true, _) => self.book.owe(&new, Debt::because(reason)),
            (true, false, true) => self.book.owe(&new, Debt::for_all(reason)),
            (true, false, false) => self.book.owe(&new, Debt::missed(reason)),
        }
        self.book.tables.insert(new, entry);
    }

    fn alter(&mut self, altered: &Name, alterations: &[Alteration]) {
        if let Some(name) = self.naming.table(altered) {
            self.alter_in_place(&name, alterations);
        }
        for alteration in alterations {
            match alteration {
                Alteration::RenameTable(to) => self.rename(altered, to),
                Alteration::MovesRows(other) => {
                    if let Some(other) = self.naming.table(other) {
                        self.doubt(&other, "it exchanged rows with a partition");
                    }
                }
                _ => {}
            }
        }
    }

    /// A table of this name may have changed in any way, or have come or gone. The catalog will tell.
    fn doubt(&mut self, name: &str, reason: &str) {
        let entry = self.book.entry(name);
        let has_flowed = entry.is_captured;
        (entry.logged, entry.listed) = (None, None);
        if self.site.takes(name) {
            self.book
                .owe(name, if has_flowed { Debt::because(reason) } else { Debt::missed(reason) });
        }
    }

    fn alter_in_place(&mut self, name: &str, alterations: &[Alteration]) {
        let is_known = self.book.tables.contains_key(name);
        let mut entry = self.book.tables.remove(name).unwrap_or_default();
        entry.follow_columns(alterations);
        let mut debts: Vec<_> = (!is_known).then(Debt::of_joining).into_iter().collect();
        debts.extend(
            entry
                .has_stored_generated
                .then(|| Debt::because("its generated columns may have been worked out anew")),
        );
        for alteration in alterations {
            let column = |name: &str, what| Some(format!("its column {name:?} was {what}"));
            let reason = match alteration {
                Alteration::AddColumn { name, is_all_null } => {
                    if !entry.columns.has(name) {
                        entry.columns.names.push(name.clone());
                    }
                    column(name, "added with values").filter(|_| !is_all_null)
                }
                Alteration::DropColumn(name) => column(name, "dropped"),
                Alteration::RenameColumn { from, .. } => {
                    let keys = self
                        .book
                        .tables
                        .values_mut()
                        .chain([&mut entry])
                        .flat_map(|it| &mut it.cascades);
                    keys.filter(|key| key.parent == name)
                        .for_each(|key| key.parent_columns.clear());
                    column(from, "renamed")
                }
                Alteration::AddCascade(reference) => {
                    self.add_cascades(&mut entry, std::slice::from_ref(reference));
                    None
                }
                Alteration::MovesRows(_) => {
                    Some("a partition exchanged rows with a table".to_owned())
                }
                Alteration::MayChangeRows(why) => Some(why.clone()),
                Alteration::DropForeignKey => {
                    // The catalog may never show a key that is added and dropped again.
                    let is_ignored = self.site.settings.cascades == Some(Cascades::Ignore);
                    debts.extend(
                        (is_ignored && !entry.cascades.is_empty()).then(Debt::of_ignored_keys),
                    );
                    None
                }
                Alteration::RenameTable(_) => None,
            };
            debts.extend(reason.map(Debt::because));
        }
        entry.columns.learn(&self.site.owner.scope, name);
        (entry.logged, entry.listed) = (None, None);
        self.book.tables.insert(name.to_owned(), entry);
        debts
            .into_iter()
            .filter(|_| self.site.takes(name))
            .for_each(|debt| self.book.owe(name, debt));
    }

    /// Says whether they can all be followed, which one from another database cannot.
    fn add_cascades(&self, entry: &mut Entry, references: &[Reference]) -> bool {
        if self.terms.logs_cascades {
            return true;
        }
        let cascades: Vec<_> =
            references.iter().filter_map(|it| Cascade::of(self.naming, it)).collect();
        let has_all = cascades.len() == references.len();
        unite(&mut entry.cascades, cascades);
        has_all || self.site.settings.cascades == Some(Cascades::Ignore)
    }
}

impl Entry {
    /// Drops and renames columns as these clauses do.
    fn follow_columns(&mut self, alterations: &[Alteration]) {
        let new_name = |old: &str| {
            let verdict = alterations.iter().find_map(|alteration| match alteration {
                Alteration::DropColumn(dropped) if is_same(dropped, old) => Some(None),
                Alteration::RenameColumn { from, to } if is_same(from, old) => {
                    Some(Some(to.clone()))
                }
                _ => None,
            });
            verdict.unwrap_or_else(|| Some(old.to_owned()))
        };
        self.columns.rename(new_name);
        self.columns.swaps.is_rearranged |=
            alterations.iter().any(Alteration::may_rearrange_columns);
        let hints =
            self.hints.iter().filter_map(|(old, hint)| Some((new_name(old)?, hint.clone())));
        self.hints = hints.collect();
    }
}

/// The table to which a statement adds a key that cascades from another database.
fn given_foreign_parent(naming: &Naming, statement: &Statement) -> Option<String> {
    let Statement::Alter(name, alterations) = statement else { return None };
    let is_foreign = |it: &Alteration| matches!(it, Alteration::AddCascade(key) if naming.table(&key.parent).is_none());
    naming.table(name).filter(|_| alterations.iter().any(is_foreign))
}

/// The tables that a statement moves to another database.
fn moved_out(naming: &Naming, statement: &Statement) -> Vec<String> {
    let leaves = |from: &Name, to: &Name| naming.table(from).filter(|_| naming.table(to).is_none());
    match statement {
        Statement::Rename(pairs) => {
            pairs.iter().filter_map(|(from, to)| leaves(from, to)).collect()
        }
        Statement::Alter(from, alterations) => (alterations.iter())
            .filter_map(
                |it| if let Alteration::RenameTable(to) = it { leaves(from, to) } else { None },
            )
            .collect(),
        _ => Vec::new(),
    }
}

impl Book {
    /// Takes a table from its name. The name is then owed a truncate, unless it has never had a layout.
    pub(super) fn vacate(&mut self, name: &str, reason: &str) -> Option<Entry> {
        let mut entry = self.tables.remove(name)?;
        self.note_departure(name, &entry.columns);
        self.obstruct(name, None);
        match entry.given.take() {
            Some(layout) => self.owe(name, Debt::because(reason).vacating(Some(layout))),
            None if self.debts.get(name).is_some_and(|debt| debt.vacated.is_none()) => {
                self.debts.remove(name);
            }
            None => {}
        }
        Some(entry)
    }
}
