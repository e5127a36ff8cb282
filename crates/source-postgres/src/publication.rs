//! Keeps the publication in line with the scope.
//!
//! It lists its tables one by one. `FOR ALL TABLES` would need a superuser, and would make UPDATE
//! and DELETE fail on every table that is later created without a key.

use std::collections::HashSet;
use std::fmt::Display;

use tjnl_model::admin::{Finding, Severity};
use tjnl_model::{Fault, FaultKind};

use crate::catalog::{self, Entry};
use crate::marker::Marker;
use crate::site::{Site, Sql, code};
use crate::{check, continuity};

/// Ends a wait for a table's lock before it holds up the application, which queues behind us.
pub(crate) const BRIEF_LOCKS: &str = "SET LOCAL lock_timeout = '3s'";

pub(crate) struct Keeper {
    role: String,
    warned: HashSet<String>,
}

impl Keeper {
    pub(crate) fn new(role: String) -> Self {
        Self { role, warned: HashSet::new() }
    }

    /// Publishes what is new, drops what is no longer wanted, and returns what is captured. When
    /// `opening`, a table that is asked for by name must be among that.
    pub(crate) fn reconcile(
        &mut self,
        sql: &mut dyn Sql,
        site: &Site,
        opening: bool,
    ) -> Result<Vec<Entry>, Fault> {
        let mut captured = Vec::new();
        let tables = catalog::tables(sql, site)?;
        let vanished = check::vanished(&site.scope, &tables);
        for mut table in tables {
            let mut obstacles = obstacles(site, &self.role, &table);
            let is_wanted = check::is_candidate(&site.scope, &table);
            if is_wanted && !table.is_published && obstacles.is_empty() {
                // Its snapshot would wait for a slot, and every other table with it.
                obstacles = check::server(sql, site)?.for_snapshots;
                obstacles.iter_mut().for_each(|finding| say_not_captured(&table, finding));
            }
            if opening
                && !table.is_published
                && site.scope.names_table(Some(&table.schema), &table.name)
            {
                check::refuse(&obstacles)?;
            }
            obstacles.iter().for_each(|finding| self.warn(check::describe(finding)));
            let (name, only) = (&site.name, table.rows_in_sql());
            if is_wanted && !table.is_published && obstacles.is_empty() {
                // One transaction, so that no crash leaves it published without its snapshot.
                let marker = Marker::NewTable(table.oid).sql(name);
                let add = format!("ALTER PUBLICATION {name} ADD TABLE {only}; {marker}");
                table.is_published = self.alter(sql, site, &table, &add)?;
                if table.is_published {
                    tracing::info!("{table} is captured from now on, starting with a snapshot");
                }
            } else if !is_wanted && table.is_published {
                refuse_to_leave(&table, &vanished)?;
                let drop = format!("ALTER PUBLICATION {name} DROP TABLE {only}");
                if self.alter(sql, site, &table, &drop)? {
                    tracing::warn!("{table} is no longer captured");
                }
            }
            if is_wanted && table.is_published {
                captured.push(table);
            }
        }
        for finding in check::exclusions(&site.scope, &captured) {
            self.warn(finding.message);
        }
        vanished.iter().for_each(|finding| self.warn(check::describe(finding)));
        Ok(captured)
    }

    /// A table that is locked or has just gone must not stop the others. It is tried again later.
    fn alter(
        &mut self,
        sql: &mut dyn Sql,
        site: &Site,
        table: &Entry,
        statement: &str,
    ) -> Result<bool, Fault> {
        let seal = continuity::seal_sql(&site.name);
        match sql.rows(&format!("{BRIEF_LOCKS}; {statement}; {seal}")) {
            Ok(_) => Ok(true),
            Err(fault) if fault.kind() == FaultKind::Transient && code(&fault) != Some("55P03") => {
                Err(fault)
            }
            Err(fault) => {
                self.warn(format!("the publication cannot yet be changed for {table}: {fault}"));
                Ok(false)
            }
        }
    }

    fn warn(&mut self, message: String) {
        if !self.warned.contains(&message) {
            tracing::warn!("{message}");
            self.warned.insert(message);
        }
    }
}

/// A table that leaves the scope while a named one is missing may be that one, renamed. Capture waits,
/// since the name may come back, and what it passed over would not.
pub(crate) fn refuse_to_leave(table: &dyn Display, vanished: &[Finding]) -> Result<(), Fault> {
    let Some(finding) = vanished.first() else { return Ok(()) };
    let message = format!(
        "{}, and `tables` does not match {table}, which has been captured so far; if that is its new \
         name, add it to `tables`, and otherwise take the missing name out once `tjnl status` \
         shows nothing in the journal for any queue",
        finding.message
    );
    Err(Fault::new(FaultKind::Transient, message))
}

/// What keeps a table out of the publication, or has gone wrong with one that is in it.
pub(crate) fn obstacles(site: &Site, role: &str, table: &Entry) -> Vec<Finding> {
    let mut findings = check::table(&site.scope, role, table);
    findings.retain(|finding| finding.severity >= Severity::Mendable);
    if !table.is_published && check::is_candidate(&site.scope, table) {
        findings.extend(check::unreadable(role, table));
        findings.iter_mut().for_each(|finding| say_not_captured(table, finding));
    }
    findings
}

fn say_not_captured(table: &Entry, finding: &mut Finding) {
    finding.message = format!("{table} is not captured: {}", finding.message);
}
