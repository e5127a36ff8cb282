//! Which columns may be excluded ones under a new name.
//!
//! A feed gives only names. So a new column may be any excluded one that is missing from its table
//! as it arrives, or that has its name in another table, until the two are seen side by side.

use std::collections::{BTreeMap, BTreeSet};

use tjnl_model::ColumnName;

use crate::tables::TableName;

/// An excluded column that another may have been.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    pub(crate) table: TableName,
    pub(crate) column: String,
}

impl Origin {
    pub(crate) fn name(&self) -> ColumnName<'_> {
        (self.table.0.as_deref(), &self.table.1, &self.column)
    }
}

/// A table's columns, and what each may have been.
pub(crate) type Columns = BTreeMap<String, BTreeSet<Origin>>;

/// The tables as they were last seen. It is kept only while some column is to be excluded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lineage {
    pub(crate) tables: BTreeMap<TableName, Columns>,
}

impl Lineage {
    pub(crate) fn has(&self, origin: &Origin) -> bool {
        self.tables.get(&origin.table).is_some_and(|columns| columns.contains_key(&origin.column))
    }

    /// Each column of `table`, with each origin that it may have.
    pub(crate) fn doubts(&self, table: &TableName) -> impl Iterator<Item = (&String, &Origin)> {
        let columns = self.tables.get(table).into_iter().flatten();
        columns.flat_map(|(column, origins)| origins.iter().map(move |origin| (column, origin)))
    }

    pub(crate) fn doubt(&mut self, table: &TableName, column: &str, origin: Origin) {
        if let Some(origins) = self.tables.get_mut(table).and_then(|it| it.get_mut(column)) {
            origins.insert(origin);
        }
    }

    /// Takes from the columns of `table` each origin that `is_apart` from the column.
    pub(crate) fn clear(&mut self, table: &TableName, is_apart: impl Fn(&str, &Origin) -> bool) {
        for (column, origins) in self.tables.get_mut(table).into_iter().flatten() {
            origins.retain(|origin| !is_apart(column, origin));
        }
    }
}
