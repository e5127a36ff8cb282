//! How a table differs from the copy that it holds: its row in the table `tjnl_remodeling`.

use serde::{Deserialize, Serialize};
use tjnl_model::ColumnType::{BigInt, Text};
use tjnl_model::{Column, Fault, Table, Value};

use crate::bookkeeping::{Fields, OwnTable, REMODELING_TABLE, VERSION};
use crate::catalog::StoredColumn;
use crate::target::{CopiedTable, Session, TableName};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Note {
    /// The table was made for a transaction that has not committed, and is no copy yet.
    pub(super) is_placeholder: bool,
    pub(super) is_widened: bool,
    /// The columns that are no part of the copy, yet or any more.
    pub(super) spare: Vec<Spare>,
    /// The copy's key, whatever the table has meanwhile.
    pub(super) key: Vec<String>,
    /// The columns that may have another type than they would be made with.
    pub(super) retyped: Vec<String>,
    /// The columns to finish the table with, once the rows are committed.
    due: Option<Due>,
    #[serde(skip)]
    pub(super) is_stored: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Spare {
    pub(super) name: String,
    /// The column that it was added for. `None` if the source has dropped it, and so it has values.
    pub(super) made_for: Option<StoredColumn>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Due {
    source_schema: Option<String>,
    columns: Vec<StoredColumn>,
}

impl Spare {
    pub(super) fn made_for(column: &Column) -> Self {
        Self { name: column.name.clone(), made_for: Some(column.into()) }
    }
}

impl Note {
    pub(super) fn with_key(key: Vec<String>) -> Self {
        Self { key, ..Self::default() }
    }

    pub(super) fn read_all(session: &mut dyn Session) -> Result<Vec<(TableName, Self)>, Fault> {
        table().read(session, |_| true, Self::parse)
    }

    pub(super) fn write(
        &mut self,
        session: &mut dyn Session,
        name: &TableName,
    ) -> Result<(), Fault> {
        let note = serde_json::to_string(self).expect("it is plain data");
        let values =
            [Value::Text(""), Value::Text(&name.name), Value::Int(VERSION), Value::Text(&note)];
        table().write(session, !self.is_stored, &values)?;
        self.is_stored = true;
        Ok(())
    }

    pub(super) fn remove(&self, session: &mut dyn Session, name: &TableName) -> Result<(), Fault> {
        match self.is_stored {
            true => table().remove(session, [Value::Text(""), Value::Text(&name.name)]),
            false => Ok(()),
        }
    }

    /// Has the table be finished with this layout, and says whether that leaves anything to do.
    pub(super) fn fall_due(&mut self, source: &Table) -> bool {
        let columns = source.columns().iter().map(StoredColumn::from).collect();
        self.due = Some(Due { source_schema: source.schema().map(str::to_owned), columns });
        self.is_widened || !self.spare.is_empty() || !self.retyped.is_empty()
    }

    /// The table as it is to be, if its rows are committed.
    pub(super) fn due(&self, name: &TableName) -> Option<CopiedTable> {
        let Due { source_schema, columns } = self.due.as_ref()?;
        let columns = columns.iter().map(StoredColumn::column).collect::<Option<_>>()?;
        let source = Table::new(source_schema.as_deref(), &name.name, columns).ok()?;
        Some(CopiedTable { name: name.clone(), source })
    }

    fn parse(mut fields: Fields<'_>) -> Option<(TableName, Self)> {
        let (_schema, name, _version) = (fields.text()?, fields.text()?, fields.count()?);
        let name = TableName { schema: None, name };
        let note = Self { is_stored: true, ..serde_json::from_str(&fields.text()?).ok()? };
        (note.due.is_none() || note.due(&name).is_some()).then_some((name, note))
    }
}

fn table() -> OwnTable {
    let columns = [
        ("target_schema", Text),
        ("target_table", Text),
        ("format_version", BigInt),
        ("note", Text),
    ];
    OwnTable::new(None, REMODELING_TABLE, &columns)
}
