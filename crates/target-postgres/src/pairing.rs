//! Each column of the source beside the one that holds it, and how its values get there.

use tjnl_apply::Origin;
use tjnl_apply::target::CopiedTable;
use tjnl_model::{Column, ColumnType, Fault, FaultKind, Table};
use tjnl_pg_connect::identifier;

use crate::catalog::{StoredColumn, StoredTable};
use crate::kind::Kind;

pub(crate) struct PairedTable {
    pub(crate) stored: StoredTable,
    pub(crate) source: Table,
    /// In the order of the source's.
    pub(crate) columns: Vec<PairedColumn>,
}

#[derive(Clone)]
pub(crate) struct PairedColumn {
    pub(crate) source: Column,
    pub(crate) stored: StoredColumn,
    pub(crate) quoted_name: String,
    /// How its values are sent, which is as text to be cast where the source has only their text.
    pub(crate) kind: Kind,
    /// Whether the server must show that a value reads back as it was sent.
    pub(crate) needs_proof: bool,
    /// Whether the source has integers and floats where it declares decimals, as SQLite does.
    pub(crate) lacks_decimals: bool,
}

impl PairedTable {
    pub(crate) fn new(stored: &StoredTable, table: &CopiedTable) -> Result<Self, Fault> {
        let pair = |source: &Column| match stored.column(&source.name) {
            Some(stored) => Ok(PairedColumn::new(&table.source, source, stored)),
            None => Err(Fault::new(
                FaultKind::Failed,
                format!("{} in the target has no column {:?}; add it", table.name, source.name),
            )),
        };
        let columns = table.source.columns().iter().map(pair).collect::<Result<_, _>>()?;
        Ok(Self { stored: stored.clone(), source: table.source.clone(), columns })
    }
}

impl PairedColumn {
    pub(crate) fn new(table: &Table, source: &Column, stored: &StoredColumn) -> Self {
        let is_declared = !source.source_type.is_empty();
        let is_same_type = stored.is_built_in && source.source_type == stored.full_type;
        let kind = match (Kind::nearest(source.column_type), stored.kind) {
            // It keeps neither white space nor the order of keys.
            (Kind::Json, Kind::Jsonb) if is_declared && !is_same_type => Kind::Cast,
            (Kind::Text(_), Kind::Text(_) | Kind::Padded(_) | Kind::Bytes | Kind::Jsonb) => {
                stored.kind
            }
            (Kind::Text(_), _) => Kind::Cast,
            _ => stored.kind,
        };
        // The text of money depends on each server's locale.
        let is_trusted = is_same_type
            && table.schema().is_some()
            && stored.kind == Kind::Cast
            && !stored.open_type.starts_with("money");
        Self {
            source: source.clone(),
            stored: stored.clone(),
            quoted_name: identifier(&stored.name),
            kind,
            needs_proof: kind == Kind::Cast && !is_trusted,
            lacks_decimals: Origin::of(table, source).0 == Origin::Sqlite,
        }
    }

    /// Whether its text is a JSON document, and not a string to be put in one.
    pub(crate) fn holds_documents(&self) -> bool {
        self.source.column_type == ColumnType::Json
    }

    pub(crate) fn holds_integers(&self) -> bool {
        use ColumnType::*;
        matches!(self.source.column_type, SmallInt | Integer | BigInt)
    }
}
