//! The kind of source that a column comes from, as far as its layout tells.

use tjnl_model::{Column, Table};

/// It says how to read a column's `source_type`, and which values to expect there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// It names no type of its own: a feed, or a column that SQLite has with none.
    Undeclared,
    /// SQLite, where a column can be declared as anything, and has integers and floats for decimals.
    Sqlite,
    /// MySQL.
    MySql,
    /// MariaDB.
    MariaDb,
    /// A database with schemas.
    Other,
}

pub(crate) fn is_from_mysql(table: &Table) -> bool {
    table.columns().iter().any(|column| Origin::of(table, column).0.is_mysql())
}

impl Origin {
    /// Whether it is MySQL or MariaDB.
    pub fn is_mysql(self) -> bool {
        matches!(self, Self::MySql | Self::MariaDb)
    }

    /// Where a column comes from, and the name that its type has there. That name is outside text.
    pub fn of<'a>(table: &Table, column: &'a Column) -> (Self, &'a str) {
        let name = column.source_type.as_str();
        match name.split_once(' ') {
            _ if name.is_empty() => (Self::Undeclared, name),
            _ if table.schema().is_some() => (Self::Other, name),
            Some(("mysql", name)) => (Self::MySql, split_type(name).0),
            Some(("mariadb", name)) => (Self::MariaDb, split_type(name).0),
            _ => (Self::Sqlite, name),
        }
    }
}

/// Parts a MySQL column's `source_type` into its declaration and its list of keys.
pub(crate) fn split_type(source_type: &str) -> (&str, Option<&str>) {
    let parts = source_type.strip_suffix(')').filter(|rest| rest.ends_with(']'));
    match parts.and_then(|rest| rest.rsplit_once("(cascades ")) {
        Some((declaration, keys)) => (declaration, Some(keys)),
        None => (source_type, None),
    }
}
