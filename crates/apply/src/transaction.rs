//! The rows of one batch, on their way into one transaction of the target.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;
use tjnl_model::encode::Row;
use tjnl_model::{Fault, FaultKind, Operation, TableId};

use crate::catalog::{Records, Taken};
use crate::names::SourceName;
use crate::origin::is_from_mysql;
use crate::schema::Schema;
use crate::table_writer::{Halt, Place, TableWriter};
use crate::target::Session;

/// How much of the deletes that other rows hold up may go on waiting, however small the buffer.
const HELD_BYTES: usize = 1 << 20;

/// Has a writer write what waits.
type Step = fn(&mut TableWriter, &mut dyn Session) -> Result<(), Halt>;

/// Hands each row to its table's writer, and keeps what waits in all of them within a bound.
#[derive(Default)]
pub(crate) struct Transaction {
    writers: Vec<TableWriter>,
    by_name: BTreeMap<SourceName, usize>,
    taken: Option<Taken>,
    /// Spares most rows the making of a name.
    by_layout: HashMap<TableId, usize>,
    /// The writers that must be finished at the end of the source's transaction.
    open: Vec<usize>,
    /// The writer whose delete is to cascade, before anything else is written.
    cascading: Option<usize>,
    /// That of the next row.
    place: Place,
    /// No less than what has come to wait in all writers since they were last flushed.
    waiting_bytes: usize,
    /// Whether any net change may wait.
    has_net_changes: bool,
}

impl Transaction {
    pub(crate) fn take(
        &mut self,
        schema: &mut Schema<'_>,
        records: &mut Records,
        row: &Row<'_>,
    ) -> Result<(), Fault> {
        self.release_cascade(schema.session, Some(row))?;
        // Not before an insert, which may undo the delete just before it.
        if row.operation != Operation::Insert {
            self.flush_if_full(schema)?;
        }
        let Some(at) = self.writer_for(schema, records, row)? else { return Ok(()) };
        if self.writers[at].has_triggers() && std::mem::take(&mut self.has_net_changes) {
            for writer in self.writers.iter_mut().filter(|writer| !writer.is_in_source_order()) {
                writer.flush(schema.session).map_err(Halt::into_fault)?;
            }
        }
        let (before_bytes, place) = (self.writers[at].size_bytes(), self.place);
        self.insist(schema.session, at, |writer, session| writer.take(session, row, place))?;
        self.place.row += 1;
        let writer = &self.writers[at];
        self.waiting_bytes += writer.size_bytes().saturating_sub(before_bytes);
        self.cascading = writer.holds_cascade().then_some(at);
        self.has_net_changes |= !writer.is_in_source_order();
        if writer.has_open_work() && self.open.last() != Some(&at) && !self.open.contains(&at) {
            self.open.push(at);
        }
        if row.operation == Operation::Insert {
            self.flush_if_full(schema)?;
        }
        Ok(())
    }

    pub(crate) fn end_source_transaction(
        &mut self,
        session: &mut dyn Session,
    ) -> Result<(), Fault> {
        self.release_cascade(session, None)?;
        self.in_passes(session, TableWriter::finish).map_err(Halt::into_fault)?;
        self.open.clear();
        self.place = Place { transaction: self.place.transaction + 1, row: 0 };
        Ok(())
    }

    /// Writes all that waits.
    pub(crate) fn flush(&mut self, session: &mut dyn Session) -> Result<(), Fault> {
        self.try_flush(session).map_err(Halt::into_fault)
    }

    /// Those of the tables that it has written which come from MySQL or MariaDB.
    pub(crate) fn tables_from_mysql(&self) -> BTreeSet<SourceName> {
        let records = self.writers.iter().map(|writer| &writer.record);
        records.filter(|it| is_from_mysql(&it.table.source)).map(|it| it.source.clone()).collect()
    }

    fn release_cascade(
        &mut self,
        session: &mut dyn Session,
        next: Option<&Row<'_>>,
    ) -> Result<(), Fault> {
        self.cascading.take().map_or(Ok(()), |at| self.writers[at].release_cascade(session, next))
    }

    fn try_flush(&mut self, session: &mut dyn Session) -> Result<(), Halt> {
        self.waiting_bytes = 0;
        for writer in self.writers.iter_mut().filter(|writer| !writer.has_open_work()) {
            writer.flush(session)?;
        }
        self.in_passes(session, TableWriter::flush)
    }

    fn flush_if_full(&mut self, schema: &mut Schema<'_>) -> Result<(), Fault> {
        let buffer_bytes = schema.settings.buffer_bytes;
        if self.waiting_bytes < buffer_bytes {
            return Ok(());
        }
        let outcome = self.try_flush(schema.session);
        let held_bytes: usize = self.writers.iter().map(TableWriter::size_bytes).sum();
        match outcome {
            // The rest of the source's transaction may yet remove the rows that refer to these.
            Err(Halt::Referred(_)) if held_bytes < buffer_bytes.max(HELD_BYTES) => Ok(()),
            outcome => outcome.map_err(Halt::into_fault),
        }
    }

    /// Has each open writer take the step, again and again while that frees rows of their referrers.
    fn in_passes(&mut self, session: &mut dyn Session, step: Step) -> Result<(), Halt> {
        loop {
            let (mut outcome, mut has_advanced) = (Ok(()), false);
            for &at in &self.open {
                let writer = &mut self.writers[at];
                let work = writer.work_left();
                match step(writer, session) {
                    referred @ Err(Halt::Referred(_)) => outcome = outcome.and(referred),
                    other => other?,
                }
                has_advanced |= writer.work_left() < work;
            }
            if outcome.is_ok() || !has_advanced {
                return outcome;
            }
        }
    }

    /// Does what cannot wait. If rows that refer to the table are in the way, they may be waiting to go.
    fn insist(
        &mut self,
        session: &mut dyn Session,
        at: usize,
        work: impl Fn(&mut TableWriter, &mut dyn Session) -> Result<(), Halt>,
    ) -> Result<(), Fault> {
        match work(&mut self.writers[at], session) {
            Err(Halt::Referred(_)) => {}
            outcome => return outcome.map_err(Halt::into_fault),
        }
        if let Err(Halt::Failed(fault)) = self.in_passes(session, TableWriter::finish) {
            return Err(fault);
        }
        work(&mut self.writers[at], session).map_err(Halt::into_fault)
    }

    /// `None` for the truncate of a table that has no columns, and so no copy.
    fn writer_for(
        &mut self,
        schema: &mut Schema<'_>,
        records: &mut Records,
        row: &Row<'_>,
    ) -> Result<Option<usize>, Fault> {
        let layout = row.table.id();
        let suits = |writer: &TableWriter| {
            writer.layout == layout && writer.record.source.origin == row.origin
        };
        if let Some(&at) = self.by_layout.get(&layout).filter(|&&at| suits(&self.writers[at])) {
            return Ok(Some(at));
        }
        let name = SourceName::of(row);
        if row.table.columns().is_empty() {
            if row.operation != Operation::Truncate {
                let text = format!("table {name} has no columns; leave it out of the capture");
                return Err(Fault::new(FaultKind::Failed, text));
            }
            if !records.contains_key(&name) {
                return Ok(None);
            }
        }
        let at = self.by_name.get(&name).copied().unwrap_or(self.writers.len());
        if !self.writers.get(at).is_some_and(suits) {
            if at < self.writers.len() {
                self.insist(schema.session, at, TableWriter::finish)?;
            }
            let (record, found) = schema.prepare(records.get(&name), &mut self.taken, row)?;
            records.insert(name.clone(), record.clone());
            let writer = TableWriter::new(record, found, row.table, schema.settings.cascades);
            match self.writers.get_mut(at) {
                Some(earlier) => *earlier = writer,
                None => self.writers.push(writer),
            }
            self.by_name.insert(name, at);
        }
        self.by_layout.insert(layout, at);
        Ok(Some(at))
    }
}
