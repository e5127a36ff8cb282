//! What the database remembers of its schema: the layouts that log rows refer to, and each table
//! as it was when the triggers were last renewed.

use std::collections::{BTreeMap, HashMap};

use ring::digest::{self, SHA256};
use rusqlite::Connection;
use tjnl_model::{Column, Table};

use crate::error::Result;
use crate::objects::Names;
use crate::schema::SchemaTable;
use crate::sql::join;

/// A table as it was last seen. The texts are digests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SeenTable {
    /// `None` if it is not captured.
    pub(crate) layout: Option<i64>,
    pub(crate) definition: String,
    /// One for each unique index, with spaces between.
    pub(crate) indexes: String,
    /// How many triggers of ours it has.
    pub(crate) triggers: u32,
    pub(crate) bodies: String,
}

impl SeenTable {
    pub(crate) fn new(names: &Names, entry: &SchemaTable, layout: Option<i64>) -> Self {
        let ours: Vec<_> = entry.triggers.iter().filter(|t| names.captures_with(&t.name)).collect();
        Self {
            layout,
            definition: digest(&entry.table.sql),
            indexes: join(&entry.unique_indexes, " ", |index| digest(&index.sql)),
            triggers: ours.len() as u32,
            bodies: digest(&join(ours, ";", |trigger| trigger.sql.clone())),
        }
    }
}

pub(crate) fn digest(sql: &str) -> String {
    hex::encode(&digest::digest(&SHA256, sql.as_bytes()).as_ref()[..12])
}

#[derive(Debug, Default)]
pub(crate) struct Catalog {
    pub(crate) layouts: HashMap<i64, Table>,
    pub(crate) tables: BTreeMap<String, SeenTable>,
}

impl Catalog {
    pub(crate) fn read(db: &Connection, names: &Names) -> Result<Self> {
        let mut query = db.prepare(&format!(
            "SELECT layout, table_name, name, type, in_key, declared FROM {} ORDER BY layout, place",
            names.layouts
        ))?;
        let mut columns: HashMap<(i64, String), Vec<Column>> = HashMap::new();
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            let column = Column::new(row.get::<_, String>(2)?, row.get::<_, String>(3)?.parse()?);
            let column = column.key(row.get(4)?).source_type(row.get::<_, String>(5)?);
            columns.entry((row.get(0)?, row.get(1)?)).or_default().push(column);
        }
        let layouts = columns
            .into_iter()
            .map(|((layout, name), columns)| Ok((layout, Table::new(None, &name, columns)?)))
            .collect::<Result<_>>()?;

        let mut query = db.prepare(&format!(
            "SELECT name, layout, definition, indexes, triggers, bodies FROM {}",
            names.tables
        ))?;
        let tables = query.query_map([], |row| {
            let (layout, definition, indexes) = (row.get(1)?, row.get(2)?, row.get(3)?);
            let (triggers, bodies) = (row.get(4)?, row.get(5)?);
            Ok((row.get(0)?, SeenTable { layout, definition, indexes, triggers, bodies }))
        })?;
        Ok(Self { layouts, tables: tables.collect::<Result<_, _>>()? })
    }

    /// The layout under which this table is captured.
    pub(crate) fn captured(&self, name: &str) -> Option<(i64, &Table)> {
        let layout = self.tables.get(name)?.layout?;
        Some((layout, self.layouts.get(&layout)?))
    }

    /// The newest layout that a table of this name has had.
    pub(crate) fn last_layout_of(&self, name: &str) -> Option<&Table> {
        let namesakes = self.layouts.iter().filter(|(_, table)| table.name() == name);
        namesakes.max_by_key(|(layout, _)| **layout).map(|(_, table)| table)
    }

    /// The captured tables, by name.
    pub(crate) fn all_captured(&self) -> impl Iterator<Item = &Table> {
        self.tables.keys().filter_map(|name| Some(self.captured(name)?.1))
    }
}

pub(crate) fn add_layout(db: &Connection, names: &Names, layout: i64, table: &Table) -> Result<()> {
    let mut insert =
        db.prepare(&format!("INSERT INTO {} VALUES (?,?,?,?,?,?,?)", names.layouts))?;
    for (place, column) in (0_i64..).zip(table.columns()) {
        let Column { name, source_type, column_type, key, .. } = column;
        insert.execute((
            layout,
            place,
            table.name(),
            name,
            source_type,
            column_type.to_string(),
            key,
        ))?;
    }
    Ok(())
}

pub(crate) fn remember(
    db: &Connection,
    names: &Names,
    table: &str,
    seen: &SeenTable,
) -> Result<()> {
    let SeenTable { layout, definition, indexes, triggers, bodies } = seen;
    db.prepare_cached(&format!("INSERT INTO {} VALUES (?,?,?,?,?,?)", names.tables))?
        .execute((table, layout, definition, indexes, triggers, bodies))?;
    Ok(())
}
