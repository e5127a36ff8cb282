//! Writing the changes of one table, in the way that its constraints allow.

use tjnl_model::encode::Row;
use tjnl_model::{Fault, Operation, Table, TableId, Value, printable};

use crate::catalog::TableRecord;
use crate::net::NetChanges;
use crate::origin::is_from_mysql;
use crate::target::{Action, Cascade, Description, Rows, Session, WriteError};

/// One table under one layout, for one transaction of the target.
///
/// A table that has only its key gets the net change for each key. One with other constraints or with
/// triggers could tell the difference, so it gets each change in the source's order.
pub(crate) struct TableWriter {
    pub(crate) record: TableRecord,
    /// The layout of the rows that it takes.
    pub(crate) layout: TableId,
    /// Where each of the table's columns is in those rows, if they lack some.
    places: Option<Vec<Option<usize>>>,
    found: Description,
    has_extra_columns: bool,
    /// Whether the actions of the target's foreign keys stand in for rows that the source leaves out.
    cascades: bool,
    /// For a table in the source's order, these are deletes that wait for their transaction's end: by
    /// then the rows that refer to theirs have gone, or an insert has brought the key back.
    waiting: NetChanges,
    /// The table has been truncated, and the rows that follow are being staged.
    is_being_replaced: bool,
    /// Where its last delete was, and for each column whether that row is known to have held NULL.
    last_delete: Option<Place>,
    deleted_nulls: Vec<bool>,
}

/// Where a row is in a batch.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Place {
    /// Its source transaction, counted through the batch.
    pub(crate) transaction: u64,
    /// The rows before it in that.
    pub(crate) row: u64,
}

/// Why a writer could not do all that it was asked to.
pub(crate) enum Halt {
    /// A foreign key's action would change other rows. The call may be made again once they have gone.
    Referred(Fault),
    Failed(Fault),
}

impl Halt {
    fn of(error: WriteError, stop: impl FnOnce(WriteError) -> Fault) -> Self {
        match error {
            WriteError::Referred { .. } => Self::Referred(stop(error)),
            _ => Self::Failed(stop(error)),
        }
    }

    pub(crate) fn into_fault(self) -> Fault {
        let (Self::Referred(fault) | Self::Failed(fault)) = self;
        fault
    }
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault)
    }
}

impl TableWriter {
    pub(crate) fn new(
        record: TableRecord,
        found: Description,
        layout: &Table,
        cascades: bool,
    ) -> Self {
        let source = &record.table.source;
        let places = (source.id() != layout.id()).then(|| {
            let place = |name: &String| layout.columns().iter().position(|it| it.name == *name);
            source.columns().iter().map(|column| place(&column.name)).collect()
        });
        Self {
            layout: layout.id(),
            places,
            has_extra_columns: found.columns.len() > source.columns().len(),
            cascades: cascades && found.has_foreign_keys && is_from_mysql(layout),
            found,
            waiting: NetChanges::new(source),
            is_being_replaced: false,
            last_delete: None,
            deleted_nulls: Vec::new(),
            record,
        }
    }

    pub(crate) fn size_bytes(&self) -> usize {
        self.waiting.size_bytes()
    }

    /// Whether a write may look at other tables, which must then be up to date.
    pub(crate) fn has_triggers(&self) -> bool {
        self.found.has_triggers
    }

    pub(crate) fn is_in_source_order(&self) -> bool {
        self.found.has_triggers || self.found.has_unique_index || self.found.has_foreign_keys
    }

    /// Whether it must be [flushed](Self::finish) at the end of the source's transaction.
    pub(crate) fn has_open_work(&self) -> bool {
        self.is_being_replaced || self.is_in_source_order()
    }

    /// It falls with each step that a flush or a finish gets done.
    pub(crate) fn work_left(&self) -> usize {
        self.waiting.len() + usize::from(self.is_being_replaced)
    }

    pub(crate) fn take(
        &mut self,
        session: &mut dyn Session,
        row: &Row<'_>,
        place: Place,
    ) -> Result<(), Halt> {
        if row.operation == Operation::Truncate {
            return self.truncate(session);
        }
        if self.is_being_replaced && row.operation != Operation::Snapshot {
            self.finish(session)?;
        }
        let widened: Option<Vec<_>> = self.places.as_ref().map(|places| {
            places.iter().map(|at| at.map_or(Value::NotSupplied, |at| row.values[at])).collect()
        });
        let values = widened.as_deref().unwrap_or(row.values);
        // A new row must not inherit the other columns of one that an earlier transaction deleted.
        let era = if self.has_extra_columns { place.transaction } else { 0 };
        self.check(row.operation, values, place)?;
        if row.operation == Operation::Delete {
            self.note_delete(values, place);
        }
        if self.is_in_source_order() && !self.is_being_replaced {
            return self.take_in_order(session, row.operation, values, era);
        }
        while !self.waiting.add(row.operation, values, era)? {
            self.flush(session)?;
        }
        Ok(())
    }

    /// Whether a delete waits only for the next record, which tells what it may have been.
    pub(crate) fn holds_cascade(&self) -> bool {
        self.cascades && !self.is_being_replaced && self.waiting.len() > 0
    }

    /// Writes that delete, and lets it cascade. `next` is the transaction's next record, if it has one.
    pub(crate) fn release_cascade(
        &mut self,
        session: &mut dyn Session,
        next: Option<&Row<'_>>,
    ) -> Result<(), Fault> {
        let is_own_insert =
            |row: &&Row<'_>| row.operation == Operation::Insert && self.record.source.is_of(row);
        let cascade = match next.filter(is_own_insert) {
            Some(row) if row.table.id() != self.record.table.source.id() => Cascade::UnlessUpdate,
            Some(row) if !self.waiting.has(row.values)? => Cascade::UnlessUpdate,
            _ => Cascade::Allowed,
        };
        let record = &self.record;
        self.waiting.drain(&mut |action, rows| {
            write(session, record, action, rows.cascading(cascade)).map_err(Halt::into_fault)
        })
    }

    /// Writes what waits, but for the deletes of rows that are referred to. A replacement stays open.
    pub(crate) fn flush(&mut self, session: &mut dyn Session) -> Result<(), Halt> {
        let (record, is_staged) = (&self.record, self.is_being_replaced);
        if is_staged || !self.is_in_source_order() {
            return Ok(self.waiting.drain(&mut |action, rows| {
                let action = if is_staged { Action::Stage } else { action };
                write(session, record, action, rows).map_err(Halt::into_fault)
            })?);
        }
        let mut outcome = Ok(());
        self.waiting.try_deletes(&mut |key| match write(session, record, Action::Delete, key) {
            Ok(()) => Ok(true),
            Err(Halt::Failed(fault)) => Err(fault),
            referred => {
                outcome = referred;
                Ok(false)
            }
        })?;
        outcome
    }

    /// Writes what waits, and completes a replacement.
    pub(crate) fn finish(&mut self, session: &mut dyn Session) -> Result<(), Halt> {
        self.flush(session)?;
        if self.is_being_replaced {
            let replaced = session.replace_with_staged(&self.record.table);
            replaced.map_err(|error| self.halt_during(error, "the rows that are sent anew"))?;
            self.is_being_replaced = false;
        }
        Ok(())
    }

    fn truncate(&mut self, session: &mut dyn Session) -> Result<(), Halt> {
        if self.is_being_replaced {
            self.finish(session)?;
        }
        self.waiting.clear();
        // Rows that come back keep their other columns, and the rows that refer to them.
        self.is_being_replaced = self.record.table.source.has_key()
            && (self.has_extra_columns || self.is_in_source_order());
        if !self.is_being_replaced {
            let cleared = session.clear(&self.record.table);
            cleared.map_err(|error| self.halt_during(error, "to be emptied"))?;
        }
        Ok(())
    }

    fn halt_during(&self, error: WriteError, what: &str) -> Halt {
        Halt::of(error, |error| self.record.stop_during(error, what))
    }

    fn note_delete(&mut self, values: &[Value<'_>], place: Place) {
        // Without a key, a delete finds only a row that has NULL where it gives no value.
        let is_by_values = !self.waiting.is_identified(values);
        let was_null = |it: &Value<'_>| matches!(it, Value::Null) || is_by_values && !it.is_known();
        self.last_delete = Some(place);
        self.deleted_nulls.clear();
        self.deleted_nulls.extend(values.iter().map(was_null));
    }

    /// Refuses a change that does not say enough to be applied exactly.
    ///
    /// An insert right after a delete may be the second half of an update, where a value that is not
    /// supplied stays as it was. It may as well be another row, even under the same key, so it can take
    /// nothing from the deleted one.
    fn check(&self, operation: Operation, values: &[Value<'_>], place: Place) -> Result<(), Fault> {
        let is_identified = self.waiting.is_identified(values);
        let may_be_update = operation == Operation::Insert
            && self.last_delete.is_some_and(|it| Place { row: it.row + 1, ..it } == place);
        let lacking = values.iter().enumerate().position(|(at, value)| match value {
            Value::NotSupplied => may_be_update && !self.deleted_nulls[at],
            _ => !value.is_known(),
        });
        let problem = match (operation, lacking) {
            (Operation::Update, _) if !is_identified => "is an update with no key".to_owned(),
            (_, None) | (Operation::Update, _) => return Ok(()),
            (Operation::Delete, _) if is_identified => return Ok(()),
            (_, Some(at)) => {
                let column = &self.record.table.source.columns()[at];
                format!("lacks the value of column {}", printable(&column.name))
            }
        };
        let key = self.record.key_of(&(0..values.len()).collect::<Vec<_>>(), values);
        let cause = format!("the change to table {} with {key} {problem}", self.record.source);
        let remedy = "If capture is already sending the table anew, the copy goes on once that is \
                      queued. Otherwise have the source give whole rows, as PostgreSQL does under \
                      REPLICA IDENTITY FULL, and";
        Err(self.record.stop(cause, remedy))
    }

    fn take_in_order(
        &mut self,
        session: &mut dyn Session,
        operation: Operation,
        values: &[Value<'_>],
        era: u64,
    ) -> Result<(), Halt> {
        let is_identified = self.waiting.is_identified(values);
        if operation == Operation::Delete && is_identified {
            while !self.waiting.add(operation, values, era)? {
                self.flush(session)?;
            }
            return Ok(());
        }
        let is_insert = matches!(operation, Operation::Insert | Operation::Snapshot);
        let is_back = is_insert && is_identified && self.waiting.remove(values)?;
        let action = match operation {
            Operation::Delete => Action::Delete,
            _ if is_insert && !is_back => Action::Insert,
            _ => Action::Update,
        };
        let given = values.iter().enumerate().filter_map(|(at, &value)| match value {
            Value::NotSupplied if is_back || !is_identified => Some((at, Value::Null)),
            _ => value.is_known().then_some((at, value)),
        });
        let (columns, given): (Vec<_>, Vec<_>) = given.unzip();
        let rows = Rows::new(&columns, &given).cascading(match action {
            Action::Update if self.cascades => Cascade::Allowed,
            Action::Delete if self.cascades => Cascade::UnlessUpdate,
            _ => Cascade::Refused,
        });
        // A deleted row may hold the unique value that this one takes.
        let must_flush = self.found.has_unique_index || !self.found.has_foreign_keys;
        let outcome = if must_flush { self.flush(session) } else { Ok(()) }
            .and_then(|()| write(session, &self.record, action, rows));
        if is_back && outcome.is_err() {
            // The next try must find the delete again.
            self.waiting.add(Operation::Delete, values, era)?;
        }
        outcome
    }
}

fn write(
    session: &mut dyn Session,
    record: &TableRecord,
    action: Action,
    rows: Rows<'_>,
) -> Result<(), Halt> {
    let written = session.write(&record.table, action, rows);
    written.map_err(|error| Halt::of(error, |error| record.stop_at(error, action, rows)))
}
