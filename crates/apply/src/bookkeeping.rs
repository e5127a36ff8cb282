//! Reading and writing the applier's own tables in a target.

use tjnl_model::time::Timestamp;
use tjnl_model::{Column, ColumnType, Fault, FaultKind, Table, Value};

use crate::target::{Action, CopiedTable, Rows, Session, TableName, WriteError};

pub(crate) const POSITION_TABLE: &str = "tjnl_position";
pub(crate) const CATALOG_TABLE: &str = "tjnl_tables";
/// Only a target whose table changes commit by themselves has it.
pub(crate) const REMODELING_TABLE: &str = "tjnl_remodeling";
pub(crate) const OWN_TABLES: [&str; 3] = [POSITION_TABLE, CATALOG_TABLE, REMODELING_TABLE];
/// That of a row in any of them. A later version may add columns, and keeps these.
pub(crate) const VERSION: i64 = 1;

/// One of those tables. Its first two columns are its key, and its third is the row's version.
pub(crate) struct OwnTable(CopiedTable);

/// The values of one of its rows, to be taken in order.
pub(crate) struct Fields<'a>(std::slice::Iter<'a, Value<'a>>);

impl TableName {
    /// Whether it is the name of one of the applier's own tables.
    pub fn is_bookkeeping(&self) -> bool {
        OWN_TABLES.contains(&self.name.as_str())
    }
}

impl OwnTable {
    pub(crate) fn new(schema: Option<&str>, name: &str, columns: &[(&str, ColumnType)]) -> Self {
        let columns = columns.iter().enumerate();
        let columns = columns.map(|(at, &(name, kind))| Column::new(name, kind).key(at < 2));
        let source = Table::new(None, name, columns.collect()).expect("its columns are constants");
        let name = TableName { schema: schema.map(str::to_owned), name: name.to_owned() };
        Self(CopiedTable { name, source })
    }

    /// Every row that `parse` makes something of. It gives `None` for a row that is not sound.
    pub(crate) fn read<T>(
        &self,
        session: &mut dyn Session,
        is_wanted: impl Fn(&[Value<'_>]) -> bool,
        parse: impl Fn(Fields<'_>) -> Option<T>,
    ) -> Result<Vec<T>, Fault> {
        let mut found = Vec::new();
        if !self.exists(session)? {
            return Ok(found);
        }
        session.scan(&self.0, &mut |values| {
            if !is_wanted(values) {
                return Ok(());
            }
            if matches!(values[2], Value::Int(version) if version > VERSION) {
                return Err(self.fault("was written by a newer tjnl; upgrade this one"));
            }
            let row = parse(Fields(values.iter()));
            found.push(row.ok_or_else(|| {
                self.fault("has a row that was altered; put it back as tjnl wrote it")
            })?);
            Ok(())
        })?;
        Ok(found)
    }

    /// Inserts or updates a row, and makes the table for its first.
    pub(crate) fn write(
        &self,
        session: &mut dyn Session,
        is_new: bool,
        values: &[Value<'_>],
    ) -> Result<(), Fault> {
        if is_new && !self.exists(session)? {
            session.create_table(&self.0)?;
            session.describe(&self.0.name)?;
        }
        let action = if is_new { Action::Insert } else { Action::Update };
        let columns: Vec<_> = (0..values.len()).collect();
        self.send(session, action, Rows::new(&columns, values))
    }

    pub(crate) fn remove(
        &self,
        session: &mut dyn Session,
        key: [Value<'_>; 2],
    ) -> Result<(), Fault> {
        self.send(session, Action::Delete, Rows::new(&[0, 1], &key))
    }

    fn send(&self, session: &mut dyn Session, action: Action, rows: Rows<'_>) -> Result<(), Fault> {
        session.write(&self.0, action, rows).map_err(|error| match error {
            WriteError::Fault(fault) => fault,
            WriteError::Inexact { why, .. } | WriteError::Rejected { why, .. } => {
                self.fault(&format!("cannot be written: {why}"))
            }
            WriteError::Referred { by, .. } => {
                self.fault(&format!("cannot be written: {}", crate::target::explain_referrer(&by)))
            }
            WriteError::Missing { .. } | WriteError::Exists { .. } => self
                .fault("was changed by something else meanwhile")
                .with_kind(FaultKind::Transient),
        })
    }

    pub(crate) fn exists(&self, session: &mut dyn Session) -> Result<bool, Fault> {
        let Some(found) = session.describe(&self.0.name)? else { return Ok(false) };
        match self.0.source.columns().iter().all(|column| found.columns.contains(&column.name)) {
            true => Ok(true),
            false => Err(self.fault("lacks some of its columns; if it is not tjnl's, rename it")),
        }
    }

    fn fault(&self, problem: &str) -> Fault {
        Fault::new(FaultKind::Failed, format!("table {} in the target {problem}", self.0.name))
    }
}

/// Each gives `None` for a value of another kind.
impl Fields<'_> {
    pub(crate) fn text(&mut self) -> Option<String> {
        self.optional_text()?
    }

    pub(crate) fn optional_text(&mut self) -> Option<Option<String>> {
        match self.0.next()? {
            Value::Null => Some(None),
            Value::Text(text) => Some(Some((*text).to_owned())),
            _ => None,
        }
    }

    pub(crate) fn count(&mut self) -> Option<u64> {
        let Value::Int(number) = *self.0.next()? else { return None };
        number.try_into().ok()
    }

    pub(crate) fn flag(&mut self) -> Option<bool> {
        let Value::Bool(flag) = *self.0.next()? else { return None };
        Some(flag)
    }

    pub(crate) fn optional_time(&mut self) -> Option<Option<Timestamp>> {
        match *self.0.next()? {
            Value::Null => Some(None),
            Value::TimestampTz(time, _) => Some(Some(time)),
            _ => None,
        }
    }
}

pub(crate) fn text_or_null(text: Option<&str>) -> Value<'_> {
    text.map_or(Value::Null, Value::Text)
}

/// The schema of the applier's own tables.
pub(crate) fn home_schema(
    session: &mut dyn Session,
    chosen: Option<&str>,
) -> Result<Option<String>, Fault> {
    chosen.map_or_else(|| session.default_schema(), |schema| Ok(Some(schema.to_owned())))
}
