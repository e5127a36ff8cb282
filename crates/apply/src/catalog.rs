//! Which tables of a target are copies, and of what: the table `tjnl_tables`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tjnl_model::ColumnType::{BigInt, Boolean, Text};
use tjnl_model::{Column, Fault, Table, Value};

use crate::bookkeeping::{CATALOG_TABLE, Fields, OwnTable, VERSION, text_or_null};
use crate::names::{CopyId, SourceName};
use crate::target::{CopiedTable, Session, TableName};

/// A copy's tables, by their names in the source.
pub(crate) type Records = BTreeMap<SourceName, TableRecord>;

/// What a target remembers of one copied table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableRecord {
    /// Its name in the source.
    pub source: SourceName,
    /// Its name in the target, and the source's columns that it follows.
    pub table: CopiedTable,
    /// Whether it was there before, and is the user's.
    pub is_adopted: bool,
    /// The system and the queue that write it.
    pub(crate) writer: (String, String),
    /// The ids of the last layouts that it had before this one.
    pub(crate) earlier_layouts: Vec<u64>,
    /// The columns that the source has dropped, and an adopted table keeps.
    pub(crate) left_columns: Vec<String>,
}

/// The names that the tables of every copy in a target have taken.
#[derive(Default)]
pub(crate) struct Taken {
    /// By the schema, and the name as the target compares it.
    holders: BTreeMap<(Option<String>, String), TableRecord>,
    /// As their sources qualify them.
    sources: BTreeSet<String>,
}

/// The column `layout`, as JSON.
#[derive(Serialize, Deserialize)]
struct StoredLayout {
    columns: Vec<StoredColumn>,
    earlier_layouts: Vec<u64>,
    left_columns: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredColumn {
    name: String,
    r#type: String,
    key: bool,
    source_type: String,
}

impl Taken {
    pub(crate) fn read(session: &mut dyn Session, home: Option<&str>) -> Result<Self, Fault> {
        let mut taken = Self::default();
        for record in TableRecord::read_all(session, home)? {
            taken.add(session, record);
        }
        Ok(taken)
    }

    pub(crate) fn add(&mut self, session: &dyn Session, record: TableRecord) {
        let TableName { schema, name } = &record.table.name;
        self.sources.insert(record.source.qualified());
        self.holders.entry((schema.clone(), session.comparable_name(name))).or_insert(record);
    }

    pub(crate) fn holder(
        &self,
        schema: Option<&str>,
        comparable_name: &str,
    ) -> Option<&TableRecord> {
        self.holders.get(&(schema.map(str::to_owned), comparable_name.to_owned()))
    }

    pub(crate) fn has_namesake(&self, source: &SourceName) -> bool {
        self.sources.contains(&source.qualified())
    }
}

impl From<&Column> for StoredColumn {
    fn from(column: &Column) -> Self {
        Self {
            name: column.name.clone(),
            r#type: column.column_type.to_string(),
            key: column.key,
            source_type: column.source_type.clone(),
        }
    }
}

impl StoredColumn {
    pub(crate) fn column(&self) -> Option<Column> {
        let column = Column::new(&self.name, self.r#type.parse().ok()?);
        Some(column.key(self.key).source_type(&self.source_type))
    }
}

impl TableRecord {
    /// Those of every copy whose own tables are in the schema `home`.
    pub(crate) fn read_all(
        session: &mut dyn Session,
        home: Option<&str>,
    ) -> Result<Vec<Self>, Fault> {
        table(home).read(session, |_| true, Self::parse)
    }

    pub(crate) fn is_written_by(&self, id: &CopyId) -> bool {
        self.writer.0.eq_ignore_ascii_case(&id.system)
            && self.writer.1.eq_ignore_ascii_case(&id.queue)
    }

    /// Whether the table is in the target, and is not empty.
    pub(crate) fn has_rows(&self, session: &mut dyn Session) -> Result<bool, Fault> {
        let mut has_rows = false;
        if session.describe(&self.table.name)?.is_some() {
            session.scan(&self.table, &mut |_| {
                has_rows = true;
                Ok(())
            })?;
        }
        Ok(has_rows)
    }

    pub(crate) fn write(
        &self,
        session: &mut dyn Session,
        home: Option<&str>,
        is_new: bool,
    ) -> Result<(), Fault> {
        let layout = StoredLayout {
            columns: self.table.source.columns().iter().map(StoredColumn::from).collect(),
            earlier_layouts: self.earlier_layouts.clone(),
            left_columns: self.left_columns.clone(),
        };
        let layout = serde_json::to_string(&layout).expect("it is plain data");
        let values = [
            // A key cannot be NULL.
            Value::Text(self.table.name.schema.as_deref().unwrap_or_default()),
            Value::Text(&self.table.name.name),
            Value::Int(VERSION),
            Value::Text(&self.writer.0),
            Value::Text(&self.writer.1),
            Value::Text(&self.source.origin),
            text_or_null(self.source.schema.as_deref()),
            Value::Text(&self.source.name),
            Value::Bool(self.is_adopted),
            Value::Text(&layout),
        ];
        let catalog = table(home);
        let is_new = !catalog.exists(session)? || is_new;
        catalog.write(session, is_new, &values)
    }

    fn parse(mut fields: Fields<'_>) -> Option<Self> {
        let schema = Some(fields.text()?).filter(|schema| !schema.is_empty());
        let name = TableName { schema, name: fields.text()? };
        let _version = fields.count()?;
        let writer = (fields.text()?, fields.text()?);
        let source = SourceName {
            origin: fields.text()?,
            schema: fields.optional_text()?,
            name: fields.text()?,
        };
        let is_adopted = fields.flag()?;
        let StoredLayout { columns, earlier_layouts, left_columns } =
            serde_json::from_str(&fields.text()?).ok()?;
        let columns = columns.iter().map(StoredColumn::column).collect::<Option<_>>()?;
        let layout = Table::new(source.schema.as_deref(), &source.name, columns).ok()?;
        let table = CopiedTable { name, source: layout };
        Some(Self { source, table, is_adopted, writer, earlier_layouts, left_columns })
    }
}

fn table(home: Option<&str>) -> OwnTable {
    let columns = [
        ("target_schema", Text),
        ("target_table", Text),
        ("format_version", BigInt),
        ("system", Text),
        ("queue", Text),
        ("source_system", Text),
        ("source_schema", Text),
        ("source_table", Text),
        ("adopted", Boolean),
        ("layout", Text),
    ];
    OwnTable::new(home, CATALOG_TABLE, &columns)
}
