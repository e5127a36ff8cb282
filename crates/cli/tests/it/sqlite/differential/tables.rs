//! The tables of a SQLite database, in a form that keeps each value's storage class.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use rusqlite::Connection;
use rusqlite::types::ValueRef;

/// A value's storage class and its text.
pub(super) type Cell = (String, String);
pub(super) type Row = BTreeMap<String, Cell>;
/// Each table's rows, sorted.
pub(super) type Tables = BTreeMap<String, Vec<Row>>;

pub(super) struct Column {
    pub(super) name: String,
    pub(super) declared: String,
    pub(super) is_key: bool,
}

pub(super) fn columns(db: &Connection, table: &str) -> Vec<Column> {
    let mut query = db.prepare_cached("SELECT name, type, pk FROM pragma_table_xinfo(?)").unwrap();
    let column = |row: &rusqlite::Row<'_>| {
        Ok(Column { name: row.get(0)?, declared: row.get(1)?, is_key: row.get(2)? })
    };
    query.query_map([table], column).unwrap().map(Result::unwrap).collect()
}

pub(super) fn read(db: &Connection) -> Tables {
    let names = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB '*tjnl_*'";
    let mut names = db.prepare_cached(names).unwrap();
    let table = |name: String| {
        let query = format!("SELECT * FROM \"{}\"", name.replace('"', "\"\""));
        let columns = columns(db, &name);
        let row = |row: &rusqlite::Row<'_>| {
            let cells = (0..).zip(&columns);
            Ok(cells
                .map(|(at, column)| (column.name.clone(), cell(row.get_ref_unwrap(at))))
                .collect())
        };
        let mut query = db.prepare_cached(&query).unwrap();
        let mut rows: Vec<Row> = query.query_map([], row).unwrap().map(Result::unwrap).collect();
        rows.sort();
        (name, rows)
    };
    names.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).map(table).collect()
}

fn cell(value: ValueRef<'_>) -> Cell {
    let (class, text) = match value {
        ValueRef::Null => ("null", String::new()),
        ValueRef::Integer(number) => ("integer", number.to_string()),
        ValueRef::Real(number) => ("double", number.to_string()),
        ValueRef::Blob(bytes) => ("binary", BASE64_STANDARD.encode(bytes)),
        ValueRef::Text(bytes) => match str::from_utf8(bytes) {
            Ok(text) => ("text", text.to_owned()),
            Err(_) => ("invalid-text", BASE64_STANDARD.encode(bytes)),
        },
    };
    (class.to_owned(), text)
}
