//! Bringing a database's tables into the journal before any of them has changed.

use std::collections::HashSet;

use tjnl_journal::{Journal, JournalWriter};
use tjnl_mask::{Audience, Rendering};
use tjnl_model::admin::Admin;
use tjnl_model::journal::JournalWrite;
use tjnl_model::source::{Change, Commit, Sink, TxKey};
use tjnl_model::{Checkpoint, Fault, FaultKind, Table, TableChange};

use crate::gap::open_source;
use crate::system::{System, started};

type FindTables = fn(&mut dyn Admin, &mut JournalWriter) -> Result<Vec<Table>, Fault>;

/// Keeps the tables that a source announces. Its other events are not acknowledged, and so come again.
#[derive(Default)]
struct Announced(Vec<Table>);

impl System {
    /// Has the journal know the captured tables. Its position stays where it is.
    pub(crate) fn announce_tables(&self, journal: &Journal) -> Result<(), Fault> {
        self.enter_tables(journal, announced)
    }

    /// Fails if a mask, a column list or a filter does not fit the tables of a capture that has just been
    /// installed. Only a source knows their keys and types.
    pub(crate) fn check_rules(&self) -> Result<(), Fault> {
        if !self.scope.has_rules() || self.database()?.is_none() {
            return Ok(());
        }
        self.enter_tables(&self.started_journal()?, present_tables)
    }

    fn enter_tables(&self, journal: &Journal, find: FindTables) -> Result<(), Fault> {
        let Some(mut admin) = self.admin(journal)? else { return Ok(()) };
        let (mut writer, audience) = (journal.writer()?, self.audience()?);
        let position = started(writer.source_position())?.to_vec();
        let known = journal.tables()?;
        let kept = known.iter().filter(|table| self.scope.has_rules() || !table.tag().is_empty());
        let kept: HashSet<_> = kept.map(|table| (table.schema(), table.name())).collect();
        for table in find(&mut *admin, &mut writer)? {
            self.check_rules_fit(&table)?;
            // One that has rules in the journal keeps them until capture has acted on any change to them.
            if !kept.contains(&(table.schema(), table.name())) {
                self.make_current(&mut writer, &audience, &table)?;
            }
        }
        writer.commit(&position)
    }

    /// Fails if some definition's rules cannot be applied to this table of the source.
    pub(crate) fn check_rules_fit(&self, table: &Table) -> Result<(), Fault> {
        let with_rules = self.scope.definitions().filter(|it| !it.rules.is_empty());
        with_rules
            .filter(|definition| definition.has_table(table.schema(), table.name()))
            .try_for_each(|definition| Rendering::new(definition, table)?.check())
    }

    /// Makes what is captured of a table the current form of its name.
    pub(crate) fn make_current(
        &self,
        writer: &mut JournalWriter,
        audience: &Audience,
        table: &Table,
    ) -> Result<(), Fault> {
        let Some(projection) = self.scope.project(table)? else { return Ok(()) };
        match audience.family(table, &projection.table, |_| false)? {
            Some(family) => family.make_current(writer),
            None => writer.current_table(&projection.table),
        }
    }
}

/// The captured tables as the database has them now. A source with no view is opened for that.
pub(crate) fn present_tables(
    admin: &mut dyn Admin,
    writer: &mut JournalWriter,
) -> Result<Vec<Table>, Fault> {
    match admin.view(started(writer.source_position())?) {
        Ok(view) => Ok(view.tables()),
        Err(fault) if fault.kind() == FaultKind::Config => announced(admin, writer),
        Err(fault) => Err(fault),
    }
}

fn announced(admin: &mut dyn Admin, writer: &mut JournalWriter) -> Result<Vec<Table>, Fault> {
    let mut announced = Announced::default();
    open_source(admin, writer)?.read(&mut announced)?;
    Ok(announced.0)
}

impl Sink for Announced {
    fn table(&mut self, table: &Table) -> Result<(), Fault> {
        self.0.push(table.clone());
        Ok(())
    }

    fn change(&mut self, _: TxKey, _: &Table, _: Change<'_>) -> Result<(), Fault> {
        Ok(())
    }

    fn commit(&mut self, _: TxKey, _: Commit) -> Result<(), Fault> {
        Ok(())
    }

    fn rollback(&mut self, _: TxKey) -> Result<(), Fault> {
        Ok(())
    }

    fn checkpoint(&mut self, _: &Checkpoint) -> Result<(), Fault> {
        Ok(())
    }

    fn stale_checkpoint(&mut self, _: &Checkpoint, _: &[TableChange]) -> Result<(), Fault> {
        Ok(())
    }
}
