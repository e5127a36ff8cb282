//! What the ledger has of one table.

use std::ops::Not;

use serde::{Deserialize, Serialize};
use tjnl_model::{Column, ColumnType, Fault, Table};

use super::cascades::Cascade;
use super::guards::Guarded;
use crate::log::as_text;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) columns: Guarded,
    /// The types that only the catalog tells, by column.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) hints: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) cascades: Vec<Cascade>,
    /// What its layout says of the keys whose cascades are left to a copy's target.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) note_for_copies: String,
    /// Whether its rows events may not mean what they say, as those of a system-versioned table.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) is_opaque: bool,
    /// Whether it has a stored generated column, which a rebuild works out anew under its session's settings.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) has_stored_generated: bool,
    /// Whether the stream delivers its changes. Those of a table that waits to join are dropped.
    pub(super) is_captured: bool,
    /// Whether it is known to be no copy of a table with hidden columns.
    pub(super) is_vetted: bool,
    /// The layout that it was last given under its present name.
    pub(super) given: Option<Layout>,
    /// Digests of all its columns, as a table map and as the catalog last had them since its last DDL. One
    /// that differs later shows DDL that was not logged.
    pub(super) logged: Option<u64>,
    pub(super) listed: Option<u64>,
}

/// The columns of a [`Table`]. A truncate needs them, and comes with no table map.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Layout(Vec<LayoutColumn>);

/// A column's name, type, source type, and whether it is part of the key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct LayoutColumn(String, #[serde(with = "as_text")] ColumnType, String, bool);

impl Layout {
    pub(super) fn of(table: &Table) -> Self {
        let stored = |it: &Column| {
            LayoutColumn(it.name.clone(), it.column_type, it.source_type.clone(), it.key)
        };
        Self(table.columns().iter().map(stored).collect())
    }

    pub(super) fn table(&self, name: &str) -> Result<Table, Fault> {
        let columns = self.0.iter().map(|LayoutColumn(name, column_type, source_type, key)| {
            Column::new(name, *column_type).source_type(source_type).key(*key)
        });
        Ok(Table::new(None, name, columns.collect())?)
    }
}
