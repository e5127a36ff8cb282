//! Keeps the ledger true: by each DDL statement in the log, and by surveys of the catalog.
//!
//! The catalog is of the present, and the stream may be far behind. So a survey counts once the stream has
//! reached the log's end as it was then, and only for the tables that no statement on the way has named.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use tjnl_model::source::{Change, Sink};
use tjnl_model::{Fault, Response};
use tjnl_mysql_binlog::Statement;
use tjnl_mysql_connect::Connection;

use super::Flow;
use crate::catalog::{self, Described};
use crate::ledger::{Debt, Emptied, Newcomers, Terms};
use crate::log::{Naming, Spot, server};
use crate::objects;
use crate::position::Position;
use crate::settings::Cascades;
use crate::site::Site;

/// MySQL logs a statement a moment before its catalog shows it.
const SURVEY_AFTER: Duration = Duration::from_secs(1);

/// The catalog's tables, by their names in the ledger.
pub(crate) type Catalog = BTreeMap<String, Described>;

pub(super) struct Surveys {
    under_way: Option<Survey>,
    /// The names that statements have had since the last survey was taken.
    named: BTreeSet<String>,
    /// When the last such statement was read.
    pub(super) changed_at: Option<Instant>,
}

struct Survey {
    /// What was asked about. `None` is every table.
    names: Option<BTreeSet<String>>,
    found: Catalog,
    spot: Spot,
}

/// Reads these tables, or all.
pub(crate) fn read_catalog(
    sql: &mut Connection,
    (site, naming): (&Site, &Naming),
    names: Option<&BTreeSet<String>>,
) -> Result<Catalog, Fault> {
    let names: Option<Vec<_>> = match names {
        Some(names) if names.is_empty() => return Ok(Catalog::new()),
        // The catalog may have letters that are not folded.
        Some(names) if naming.folds_case() => {
            let listed = catalog::list(sql, site)?.into_iter().map(|table| table.name);
            let unfolded = listed
                .filter(|name| naming.fold(name) != *name && names.contains(&*naming.fold(name)));
            Some(unfolded.chain(names.iter().cloned()).collect())
        }
        names => names.map(|names| names.iter().cloned().collect()),
    };
    let tables = catalog::read(sql, site, names.as_deref())?;
    Ok(tables.into_iter().map(|table| (naming.fold(&table.name).into_owned(), table)).collect())
}

impl Surveys {
    /// Takes the first, and says where the log ends after it.
    pub(super) fn of_all(
        sql: &mut Connection,
        site: &Site,
        naming: &Naming,
    ) -> Result<(Self, Spot), Fault> {
        let found = read_catalog(sql, (site, naming), None)?;
        let spot = server::end(sql)?;
        let under_way = Some(Survey { names: None, found, spot: spot.clone() });
        Ok((Self { under_way, named: BTreeSet::new(), changed_at: None }, spot))
    }
}

impl Flow {
    pub(super) fn announce_all(&mut self, sink: &mut dyn Sink) -> Result<(), Fault> {
        let found = &self.surveys.under_way.as_ref().expect("one is taken at the opening").found;
        let ledger = &mut self.position.ledger;
        ledger.fit_to_scope(&self.site);
        let ignores = self.site.settings.cascades == Some(Cascades::Ignore);
        if std::mem::replace(&mut self.position.progress.ignores_cascades, ignores) {
            ledger.owe_children(&self.site, "cascades to it were ignored");
        }
        ledger.check_guards(&self.site.owner.scope, found.values())?;
        for name in ledger.names().cloned().collect::<Vec<_>>() {
            if let Some(table) = found.get(&name) {
                ledger.add_cascades((&self.site, &self.naming), &name, table);
            }
            if let Some(table) = ledger.announcement(&self.site, &name, found.get(&name))? {
                sink.table(&table)?;
            }
        }
        Ok(())
    }

    /// Follows a DDL statement, as part of the open transaction. Gives the tables that it names.
    pub(super) fn define(
        &mut self,
        statement: &Statement,
        may_be_of_temporary: bool,
        sink: &mut dyn Sink,
    ) -> Result<BTreeSet<String>, Fault> {
        let mut named = self.naming.named_by(statement);
        if let (Statement::Truncate(_), Some(name)) = (statement, named.tables.first()) {
            self.let_truncate_serve(name, sink)?;
        }
        let Self { site, naming, position, sql, .. } = self;
        if named.has_all_tables && matches!(statement, Statement::Unclear { .. }) {
            // It may have given a table a name that the ledger lacks.
            for name in read_catalog(sql, (site, naming), None)?.keys() {
                position.ledger.expect(name);
            }
        }
        if named.has_all_tables {
            named.tables.extend(position.ledger.names().cloned());
        }
        if named.has_one_of_ours {
            objects::require(sql, site, &position.progress.installation)?;
        }
        if named.tables.is_empty() {
            return Ok(named.tables);
        }
        let awaits_first_snapshot = position.progress.awaits_first_snapshot;
        let terms = Terms {
            awaits_first_snapshot,
            logs_cascades: position.progress.logs_cascades,
            may_be_of_temporary,
        };
        let ledger = &mut position.ledger;
        for Emptied { table, report } in ledger.follow((site, naming), terms, statement)? {
            sink.change(self.open.key, &table, Change::Truncate)?;
            self.open.effects.has_changes = true;
            report.iter().for_each(|report| {
                tracing::info!(
                    "{report}; a truncate is sent under its name, so that readers drop its rows"
                )
            });
            self.open.reports.extend(report);
        }
        if !matches!(statement, Statement::Truncate(_)) {
            let present = named.tables.iter().filter(|name| ledger.has_table(name));
            for (name, found) in
                read_catalog(sql, (site, naming), Some(&present.cloned().collect()))?
            {
                if named.tables.contains(&name) {
                    ledger.glance(site, &name, &found);
                    ledger.add_cascades((site, naming), &name, &found);
                    ledger
                        .announcement(site, &name, Some(&found))?
                        .map_or(Ok(()), |it| sink.table(&it))?;
                }
            }
            self.maps.forget();
            self.surveys.named.extend(named.tables.iter().cloned());
            self.surveys.changed_at = Some(Instant::now());
        }
        Ok(named.tables)
    }

    /// A TRUNCATE says all that a snapshot would. A table that is emptied often might never be read otherwise.
    fn let_truncate_serve(&mut self, name: &String, sink: &mut dyn Sink) -> Result<(), Fault> {
        let Self { site, naming, position: Position { ledger, progress }, sql, .. } = self;
        let is_due = |debt: &Debt| debt.response(&site.owner.scope, name) == Response::Resend;
        if progress.awaits_first_snapshot || !ledger.has_table(name) {
            return Ok(());
        }
        if ledger.debts().get(name).is_some_and(is_due) {
            let catalog = read_catalog(sql, (site, naming), Some(&[name.clone()].into()))?;
            let Some((table, mut report)) = ledger.start_empty(site, name, catalog.get(name))?
            else {
                return Ok(());
            };
            sink.table(&table)?;
            report.resent = true;
            report.by_policy &= !progress.snapshots.iter().any(|it| it.tables.contains(name));
            tracing::info!("{report}; it has been truncated, and starts anew from that");
            self.open.reports.push(report);
            self.maps.forget();
        }
        if ledger.is_captured(name) && !ledger.debts().contains_key(name) {
            for asked in &mut progress.snapshots {
                asked.tables.remove(name);
            }
        }
        Ok(())
    }

    /// Enters a survey that the stream has reached, and takes another if statements have come since.
    pub(super) fn survey(&mut self, is_idle: bool) -> Result<(), Fault> {
        let Self { site, naming, position, surveys, .. } = self;
        if let Some(survey) = surveys.under_way.take_if(|it| self.log.cursor.has_reached(&it.spot))
        {
            let all = || position.ledger.names().chain(survey.found.keys()).cloned().collect();
            for name in survey.names.clone().unwrap_or_else(all).difference(&surveys.named) {
                position.ledger.survey(
                    (site, naming),
                    name,
                    survey.found.get(name),
                    Newcomers::Join,
                )?;
            }
            position.progress.logs_cascades = self.logs_cascades;
            self.maps.forget();
        }
        let is_quiet = surveys.changed_at.is_some_and(|at| at.elapsed() >= SURVEY_AFTER);
        if is_idle && is_quiet && surveys.under_way.is_none() && !surveys.named.is_empty() {
            let (mut names, ledger) = (std::mem::take(&mut surveys.named), &position.ledger);
            // What keeps a child from being captured may lie in its parent.
            names.extend(ledger.debts().keys().filter(|name| ledger.is_obstructed(name)).cloned());
            let found = read_catalog(&mut self.sql, (site, naming), Some(&names))?;
            surveys.under_way =
                Some(Survey { names: Some(names), found, spot: server::end(&mut self.sql)? });
        }
        Ok(())
    }
}
