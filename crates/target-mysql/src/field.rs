//! Each column of the source beside the one that holds it.

use tjnl_apply::Origin;
use tjnl_apply::target::CopiedTable;
use tjnl_model::{Column, ColumnType, Fault, FaultKind, Table};
use tjnl_mysql_connect::{Server, quote_name};
use tjnl_mysql_rows::Charset;

use crate::catalog::{StoredColumn, StoredTable};
use crate::declaration::kind_for;
use crate::kind::{Kind, UNICODE};

#[derive(Clone)]
pub(crate) struct Field {
    pub(crate) source: Column,
    pub(crate) origin: Origin,
    /// The type that the column would be made with.
    pub(crate) declared: Kind,
    pub(crate) stored: StoredColumn,
    pub(crate) quoted_name: String,
    /// That of text which the session would convert. Such text travels as its bytes.
    pub(crate) charset: Option<&'static Charset>,
    pub(crate) server: Server,
}

impl Field {
    /// In the order of the source's columns.
    pub(crate) fn pair_all(
        table: &CopiedTable,
        stored: &StoredTable,
        server: Server,
    ) -> Result<Vec<Self>, Fault> {
        let pair = |source: &Column| match stored.column(&source.name) {
            Some(stored) => Ok(Self::new(&table.source, source, stored.clone(), server)),
            None => Err(Fault::new(
                FaultKind::Failed,
                format!("{} in the target has no column {:?}; add it", table.name, source.name),
            )),
        };
        table.source.columns().iter().map(pair).collect()
    }

    pub(crate) fn new(
        table: &Table,
        source: &Column,
        stored: StoredColumn,
        server: Server,
    ) -> Self {
        Self {
            source: source.clone(),
            origin: Origin::of(table, source).0,
            declared: kind_for(table, source, server),
            quoted_name: quote_name(&stored.name),
            charset: charset_of(&stored.kind),
            stored,
            server,
        }
    }

    /// The same, if its column had this type.
    pub(crate) fn as_kind(&self, kind: Kind) -> Self {
        let charset = charset_of(&kind);
        Self { stored: StoredColumn { kind, ..self.stored.clone() }, charset, ..self.clone() }
    }

    pub(crate) fn kind(&self) -> &Kind {
        &self.stored.kind
    }

    pub(crate) fn is_from_mysql(&self) -> bool {
        self.origin.is_mysql()
    }

    /// SQLite has integers and floats where it declares decimals.
    pub(crate) fn has_decimals(&self) -> bool {
        matches!(self.source.column_type, ColumnType::Decimal(..) | ColumnType::Numeric)
            && self.origin != Origin::Sqlite
    }

    pub(crate) fn has_bytes(&self) -> bool {
        matches!(self.source.column_type, ColumnType::Binary(_) | ColumnType::Blob)
    }

    pub(crate) fn has_text(&self) -> bool {
        use ColumnType::*;
        matches!(
            self.source.column_type,
            Char(_) | VarChar(_) | NChar(_) | NVarChar(_) | Text | Json
        )
    }

    /// The length up to which the source adds spaces, which CHAR here takes away.
    pub(crate) fn padded_length(&self) -> Option<usize> {
        match (self.origin, self.source.column_type) {
            (Origin::Other, ColumnType::Char(length) | ColumnType::NChar(length)) => {
                Some(length as usize)
            }
            _ => None,
        }
    }

    /// What to select for the whole of its value. `table` is empty, or an alias and a point.
    pub(crate) fn selection(&self, table: &str) -> String {
        let name = format!("{table}{}", self.quoted_name);
        match self.kind() {
            Kind::Bit(_) | Kind::Year => format!("CAST({name} AS UNSIGNED)"),
            kind @ Kind::Labels { .. } if told_labels(kind).is_some() => {
                format!("CAST({name} AS UNSIGNED)")
            }
            // The sum drops what ZEROFILL adds.
            Kind::Decimal { .. } => format!("{name} + 0"),
            Kind::Float { .. } => format!("CAST({name} AS DOUBLE)"),
            Kind::Json | Kind::Uuid | Kind::Address(_) => format!("CAST({name} AS CHAR)"),
            Kind::Text { .. } if self.charset.is_some() => format!("CAST({name} AS BINARY)"),
            _ => name,
        }
    }

    /// An expression that is equal for two rows only if their values are identical.
    pub(crate) fn identity(&self, table: &str) -> String {
        format!("CAST({} AS BINARY)", self.selection(table))
    }
}

/// The labels of an ENUM or a SET, unless the catalog may show `?` for one of their characters.
pub(crate) fn told_labels(kind: &Kind) -> Option<&[String]> {
    match kind {
        Kind::Labels { labels, .. } if !labels.iter().any(|it| it.contains('?')) => Some(labels),
        _ => None,
    }
}

fn charset_of(kind: &Kind) -> Option<&'static Charset> {
    match kind {
        Kind::Text { charset, .. } if charset != UNICODE => Charset::named(charset),
        _ => None,
    }
}
