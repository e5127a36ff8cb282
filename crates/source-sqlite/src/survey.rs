//! Compares the schema with what the triggers were made for, and with what the scope asks for.
//!
//! A trigger cannot tell that the schema has changed. So a change is harmless only if it could not
//! have hidden a row, or if no row was logged since the schema was last seen to be in order.

use std::path::PathBuf;

use rusqlite::Connection;
use tjnl_model::admin::{Finding, Severity};
use tjnl_model::scope::{Scope, is_literal, unmatched};
use tjnl_model::{Table, TableChange};

use crate::catalog::{Catalog, SeenTable, digest};
use crate::error::{Error, Result};
use crate::exclusions::Exclusions;
use crate::objects::Names;
use crate::schema::{self, Object, Schema, SchemaTable, Shape};
use crate::sql::{self, join};
use crate::triggers::{self, Trigger};
use crate::{log, tool_run};

/// What a system wants of a database.
#[derive(Clone, Debug)]
pub(crate) struct Setup {
    pub(crate) database: PathBuf,
    pub(crate) names: Names,
    pub(crate) scope: Scope,
    pub(crate) max_log_rows: Option<u64>,
}

impl Setup {
    /// Tells this scope from another, within one version of tjnl.
    pub(crate) fn scope_digest(&self) -> String {
        digest(&format!("{:?}", self.scope))
    }
}

/// A table to capture.
#[derive(Debug)]
pub(crate) struct WantedTable {
    pub(crate) shape: Shape,
    pub(crate) table: Table,
    pub(crate) layout: i64,
    pub(crate) triggers: Vec<Trigger>,
}

/// A table whose rows may have been missed, and why.
#[derive(Debug)]
pub(crate) struct MissedTable {
    pub(crate) table: String,
    cause: String,
}

#[derive(Debug)]
pub(crate) struct Survey<'a> {
    pub(crate) setup: &'a Setup,
    pub(crate) schema: Schema,
    pub(crate) catalog: Catalog,
    /// In the order of their names in lower case.
    pub(crate) wanted: Vec<WantedTable>,
    /// What the scope takes and capture cannot.
    pub(crate) findings: Vec<Finding>,
    /// The ordinary tables among that.
    pub(crate) uncaptured: Vec<TableChange>,
    pub(crate) exclusions: Exclusions,
    /// The log row at which a migration began that has not been ended.
    pub(crate) migration: Option<i64>,
}

impl<'a> Survey<'a> {
    /// Surveys a database where the system is installed.
    pub(crate) fn take(db: &Connection, setup: &'a Setup) -> Result<Self> {
        Self::against(db, setup, Catalog::read(db, &setup.names)?)
    }

    pub(crate) fn against(db: &Connection, setup: &'a Setup, catalog: Catalog) -> Result<Self> {
        let (scope, schema) = (&setup.scope, Schema::read(db)?);
        let actions = schema::read_actions(db, &schema)?;
        let mut last_layout = catalog.layouts.keys().copied().max().unwrap_or(0);
        let exclusions = Exclusions::trace(db, &setup.names, scope, &schema)?;
        let (mut wanted, mut refused, mut unfit) = (Vec::new(), schema.others.clone(), Vec::new());
        for entry in schema.user_tables().filter(|e| scope.has_table(None, &e.table.name)) {
            if !entry.is_legible() {
                unfit.push((entry.table.name.clone(), "a table whose definition is not UTF-8"));
                continue;
            }
            let shape = Shape::read(db, entry, &actions)?;
            let columns = shape.fields.iter().map(|field| field.column.clone()).collect();
            let whole = Table::new(None, &shape.name, columns)?;
            let projection =
                scope.project_without(&whole, &exclusions.hidden(scope, &shape.name))?;
            let Some(table) = projection.map(|p| p.table).filter(|t| !t.columns().is_empty())
            else {
                refused.push((shape.name, "a table whose every column is excluded"));
                continue;
            };
            if shape.identity.is_empty() {
                unfit.push((shape.name, "a table whose columns hide all three names of the rowid"));
                continue;
            }
            let layout = match catalog.captured(&shape.name) {
                Some((layout, known)) if *known == table => layout,
                _ => {
                    last_layout += 1;
                    last_layout
                }
            };
            let triggers = triggers::for_table(&setup.names, &shape, &table, layout);
            wanted.push(WantedTable { shape, table, layout, triggers });
        }
        let stale = |(name, what): &(String, &str)| {
            let mut change = TableChange::new(None, name, format!("it is {what}"));
            (change.by_policy, change.changes_missed) = (false, true);
            change
        };
        let uncaptured = unfit.iter().map(stale).collect();
        refused.extend(unfit);
        refused.retain(|(name, _)| scope.has_table(None, name));
        let findings = refused.iter().map(|(name, what)| refusal(scope, name, what)).collect();
        let migration = tool_run::begun_at(db, &setup.names)?;
        Ok(Self { setup, schema, catalog, wanted, findings, uncaptured, exclusions, migration })
    }

    /// The table of just this name, if it is to be captured.
    pub(crate) fn wanted_on(&self, name: &str) -> Option<&WantedTable> {
        let lower = |wanted: &WantedTable| wanted.shape.name.to_ascii_lowercase();
        let at = self.wanted.binary_search_by_key(&name.to_ascii_lowercase(), lower).ok()?;
        Some(&self.wanted[at]).filter(|wanted| wanted.shape.name == name)
    }

    /// Whether there is a table of just this name.
    pub(crate) fn has_table(&self, name: &str) -> bool {
        self.schema.table(name).is_some_and(|entry| entry.table.name == name)
    }

    /// The patterns that name one table, which does not exist.
    pub(crate) fn unmatched(&self) -> impl Iterator<Item = &str> {
        let tables = self.schema.user_tables().map(|entry| &entry.table.name);
        let all = tables.chain(self.schema.others.iter().map(|(name, _)| name));
        let literals = self.setup.scope.table_patterns().filter(|pattern| is_literal(pattern));
        unmatched(literals, all.map(|name| (None, name.as_str())))
    }

    /// Fails if the scope names something that cannot be captured.
    pub(crate) fn refuse_lacks(&self) -> Result<()> {
        refuse(&self.findings)
    }

    /// Whether the schema differs from the one that the triggers were made for.
    pub(crate) fn has_drifted(&self) -> bool {
        self.migration.is_some()
            || self.schema.user_tables().count() != self.catalog.tables.len()
            || self.schema.user_tables().any(|entry| {
                self.catalog.tables.get(&entry.table.name).is_none_or(|seen| {
                    *seen != SeenTable::new(&self.setup.names, entry, seen.layout)
                        || seen.layout.is_some() && !self.is_in_order(entry)
                })
            })
    }

    /// Whether the triggers differ from those that the setup asks for.
    pub(crate) fn is_outdated(&self) -> bool {
        let names = &self.setup.names;
        let cap = self.setup.max_log_rows.map(|rows| triggers::cap(names, rows));
        !self.exclusions.is_stored
            || self.schema.table(&names.notes).is_none()
            || self.wanted.len() != self.catalog.all_captured().count()
            || self.wanted.iter().any(|w| !self.has_exactly(&w.shape.name, &w.triggers))
            || !self.has_exactly(&names.log, cap.as_slice())
    }

    pub(crate) fn has_exactly(&self, table: &str, triggers: &[Trigger]) -> bool {
        let ours = self.schema.table(table).into_iter().flat_map(|entry| self.ours(entry));
        ours.map(|trigger| &trigger.sql).eq(triggers.iter().map(|trigger| &trigger.sql))
    }

    pub(crate) fn ours<'e>(&self, entry: &'e SchemaTable) -> impl Iterator<Item = &'e Object> {
        entry.triggers.iter().filter(|trigger| self.setup.names.captures_with(&trigger.name))
    }

    /// `held` is made anew with the triggers, so a table that is younger is not the one that got them.
    pub(crate) fn is_younger_than_triggers(&self, entry: &SchemaTable) -> bool {
        let held = self.schema.table(&self.setup.names.held);
        held.is_some_and(|held| held.table.rank < entry.table.rank)
    }

    /// Whether our triggers run right next to the change, with none of the application's between.
    pub(crate) fn is_in_order(&self, entry: &SchemaTable) -> bool {
        let newest = self.ours(entry).last().map_or(i64::MAX, |trigger| trigger.rank);
        self.overtakers(entry).next().is_none() && entry.app_triggers(true).all(|t| t.rank > newest)
    }

    /// The application's AFTER triggers that run before ours.
    fn overtakers<'e>(&self, entry: &'e SchemaTable) -> impl Iterator<Item = &'e Object> {
        let oldest = self.ours(entry).next().map_or(0, |trigger| trigger.rank);
        entry.app_triggers(false).filter(move |trigger| trigger.rank > oldest)
    }

    /// The tables whose rows may have been missed, if all was well up to log row `sound_through`.
    pub(crate) fn missed(&self, db: &Connection, sound_through: i64) -> Result<Vec<MissedTable>> {
        let names = &self.setup.names;
        let mut missed = Vec::new();
        // Whatever a migration has disturbed is sent anew.
        if self.migration.is_some() {
            return Ok(missed);
        }
        for (name, seen) in &self.catalog.tables {
            let Some(layout) = seen.layout else { continue };
            let cause = match self.change_to(name, seen, layout) {
                Some(Drift::Blinding(cause)) => cause,
                Some(Drift::Distorting(cause))
                    if log::has_changes(db, names, layout, sound_through)? =>
                {
                    format!("{cause}, and rows were written before the triggers could be renewed")
                }
                _ => continue,
            };
            missed.push(MissedTable { table: name.clone(), cause });
        }
        Ok(missed)
    }

    fn change_to(&self, name: &str, seen: &SeenTable, layout: i64) -> Option<Drift> {
        let names = &self.setup.names;
        let prefix = format!("{}{layout}_", names.prefix);
        let entry = self.schema.table(name)?;
        let now = SeenTable::new(names, entry, seen.layout);
        if self.is_younger_than_triggers(entry) {
            return Some(Drift::Blinding("was dropped and created again".into()));
        }
        if self.ours(entry).any(|trigger| !trigger.name.starts_with(&prefix)) {
            return Some(Drift::Blinding("had another table renamed to its name".into()));
        }
        let altered = now.definition != seen.definition;
        if now.triggers != seen.triggers || !altered && now.bodies != seen.bodies {
            return Some(Drift::Blinding("had its capture triggers dropped or changed".into()));
        }
        if let Some(trigger) = self.overtakers(entry).find(|t| self.may_silence_ours(t)) {
            let cause = format!(
                "has a new trigger, {:?}, that can keep tjnl's triggers from running",
                trigger.name
            );
            return Some(Drift::Blinding(cause));
        }
        let wanted = self.wanted_on(name);
        if wanted.is_none() && !entry.is_legible() {
            return Some(Drift::Blinding("has a definition that is no longer UTF-8".into()));
        }
        if let Some((wanted, before)) = wanted.zip(self.catalog.layouts.get(&layout))
            && altered
            && has_moved_a_name(before, &wanted.table)
        {
            return Some(Drift::Blinding("had a column's name given to another".into()));
        }
        let is_new = |index: &&Object| !seen.indexes.contains(&digest(&index.sql));
        // A renamed column changes the text of its indexes, and is a table change in any case.
        let may_be_renamed = altered
            && wanted.is_some_and(|wanted| wanted.layout != layout)
            && entry.unique_indexes.len() <= seen.indexes.split_whitespace().count();
        let new_index = entry.unique_indexes.iter().find(is_new).filter(|_| !may_be_renamed);
        let cause = if let Some(index) = new_index {
            format!("has a new unique index, {:?}", index.name)
        } else {
            format!("has a new trigger, {:?}", self.overtakers(entry).next()?.name)
        };
        Some(Drift::Distorting(cause))
    }

    /// IGNORE in the trigger, or FAIL in whatever it sets off, keeps the row and skips our trigger.
    fn may_silence_ours(&self, trigger: &Object) -> bool {
        let words: Vec<_> = sql::tokens(&trigger.sql).collect();
        let fails = |object: &Object| sql::tokens(&object.sql).any(|word| word.is("FAIL"));
        words.windows(3).any(|three| three[0].is("RAISE") && three[2].is("IGNORE"))
            || self.schema.user_tables().any(|e| fails(&e.table) || e.triggers.iter().any(fails))
    }
}

fn has_moved_a_name(before: &Table, now: &Table) -> bool {
    now.columns().iter().enumerate().any(|(place, column)| {
        before.columns().iter().position(|c| c.name == column.name).is_some_and(|was| was != place)
    })
}

enum Drift {
    /// Rows may have changed with no trace in the log.
    Blinding(String),
    /// Rows that were logged since may be incomplete or out of order.
    Distorting(String),
}

fn refusal(scope: &Scope, name: &str, what: &str) -> Finding {
    if scope.names_table(None, name) {
        let message =
            format!("{name:?} is {what}, which cannot be captured; take it out of `tables`");
        Finding::new(Severity::Lack, message)
    } else {
        Finding::new(Severity::Note, format!("{name:?} is {what}, and is not captured"))
    }
}

/// Fails if any finding keeps capture from starting.
pub(crate) fn refuse(findings: &[Finding]) -> Result<()> {
    match findings.iter().find(|finding| finding.severity == Severity::Lack) {
        Some(lack) => Err(Error::Config(lack.message.clone())),
        None => Ok(()),
    }
}

/// Fails with a gap if any rows may have been missed.
pub(crate) fn refuse_missed(missed: &[MissedTable]) -> Result<()> {
    if missed.is_empty() {
        return Ok(());
    }
    let causes =
        join(missed, "; ", |MissedTable { table, cause }| format!("table {table:?} {cause}"));
    Err(Error::table_gap(causes))
}
