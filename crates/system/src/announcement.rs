//! Bringing a database's tables into the journal before any of them has changed.

use tjnl_journal::Journal;
use tjnl_model::journal::JournalWrite;
use tjnl_model::source::{Change, Commit, Sink, TxKey};
use tjnl_model::{Checkpoint, Fault, Table, TableChange};

use crate::gap::open_source;
use crate::system::{System, started};

/// Keeps the tables that a source announces. Its other events are not acknowledged, and so come again.
#[derive(Default)]
struct Announced(Vec<Table>);

impl System {
    /// Has the journal know the captured tables. Its position stays where it is.
    pub(crate) fn announce_tables(&self, journal: &Journal) -> Result<(), Fault> {
        let Some(mut admin) = self.admin(journal)? else { return Ok(()) };
        let mut writer = journal.writer()?;
        let position = started(writer.source_position())?.to_vec();
        let mut announced = Announced::default();
        open_source(&mut *admin, &mut writer)?.read(&mut announced)?;
        for table in &announced.0 {
            if let Some(projection) = self.scope.project(table)? {
                writer.current_table(&projection.table)?;
            }
        }
        writer.commit(&position)
    }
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
