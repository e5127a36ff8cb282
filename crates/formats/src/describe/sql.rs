//! PostgreSQL tables that CSV files load into.

use std::collections::{HashMap, HashSet};

use tjnl_codec::Layout;
use tjnl_model::{ColumnType, Table, drives_terminal};

use super::{Names, commented, table_title};
use crate::flat::{self, MAX_SQL_NAME_BYTES, Sheet};

/// PostgreSQL has columns of these names in every table.
const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

/// A `CREATE TABLE NAME_changes` for each table, with the columns of its CSV file in their order.
///
/// Text and numbers get no bounds, since a source need not enforce its own, and loading must neither
/// round a value nor refuse it.
pub fn create_tables(layouts: &[Layout]) -> String {
    // Systems whose tables are alike share their files.
    let mut seen = HashSet::new();
    let is_new = |layout: &&Layout| seen.insert((layout.table().id(), layout.has_old_rows()));
    let layouts: Vec<_> = layouts.iter().filter(is_new).collect();
    let tables: Vec<_> = layouts.iter().map(|layout| layout.table()).collect();
    let (mut text, mut names) = (String::new(), Names::new(MAX_SQL_NAME_BYTES, '_'));
    for ((layout, name), number) in layouts.iter().zip(plain_names(&tables)).zip(1..) {
        let sheet = Sheet::of(layout);
        text += &format!(
            "-- {}: the files named {}.csv\nCREATE TABLE {} (\n{});\n\n",
            table_title(layout.table()),
            sheet.stem,
            quoted(&names.distinct(&format!("{name}_changes"), number)),
            column_lines(&sheet),
        );
    }
    text.pop();
    text
}

/// Each table's name without control characters, after its schema where another has the same.
pub(super) fn plain_names(tables: &[&Table]) -> Vec<String> {
    let mut namesakes = HashMap::<_, usize>::new();
    tables.iter().for_each(|table| *namesakes.entry(table.name()).or_default() += 1);
    let name = |table: &&Table| match table.schema() {
        Some(schema) if namesakes[table.name()] > 1 => format!("{schema}_{}", table.name()),
        _ => table.name().to_owned(),
    };
    tables.iter().map(|table| name(table).replace(char::is_control, "_")).collect()
}

/// Columns have the names of the file's header, so that `HEADER match` holds, wherever PostgreSQL
/// allows those.
fn column_lines(sheet: &Sheet) -> String {
    let (header, mut text) = (sheet.header(), String::new());
    let mut names = Names::new(MAX_SQL_NAME_BYTES, '_');
    names.reserve(SYSTEM_COLUMNS.map(String::from).into_iter().chain(header.iter().cloned()));
    for (((name, column_type), shown), number) in sheet.columns.iter().zip(&header).zip(1..) {
        // The lists of column names are jsonb, whose `?` finds a member.
        let is_list = (1..flat::TRAILING.len()).contains(&(header.len() - number));
        let sql_type = if is_list { "jsonb" } else { sql_type(*column_type) };
        let is_refused =
            shown.is_empty() || shown.contains('\0') || SYSTEM_COLUMNS.contains(&&**shown);
        let given = match is_refused {
            true => names.distinct(&shown.replace('\0', "_"), number),
            false => shown.clone(),
        };
        let declared = column_type.to_string();
        text += &format!("    {} {sql_type}", quoted(&given));
        text += if number < header.len() { "," } else { "" };
        if given != *name {
            text += &format!(" -- {}", commented(name));
        } else if declared.contains('(') {
            text += &format!(" -- {declared}");
        }
        text.push('\n');
    }
    text
}

fn sql_type(column: ColumnType) -> &'static str {
    match column {
        ColumnType::Boolean => "boolean",
        ColumnType::SmallInt => "smallint",
        ColumnType::Integer => "integer",
        ColumnType::BigInt => "bigint",
        ColumnType::Real => "real",
        ColumnType::Double => "double precision",
        ColumnType::Decimal(..) | ColumnType::Numeric => "numeric",
        ColumnType::Binary(_) | ColumnType::Blob => "bytea",
        ColumnType::Date => "date",
        ColumnType::Time => "time",
        ColumnType::Timestamp => "timestamp",
        ColumnType::TimestampTz => "timestamptz",
        ColumnType::Uuid => "uuid",
        ColumnType::Json => "json",
        _ => "text",
    }
}

/// A name that would drive a terminal keeps its characters, as Unicode escapes.
fn quoted(name: &str) -> String {
    let name = name.replace('"', "\"\"");
    if !name.contains(drives_terminal) {
        return format!("\"{name}\"");
    }
    let spell = |c: char| match c == '\\' || drives_terminal(c) {
        true => format!("\\{:04X}", u32::from(c)),
        false => c.to_string(),
    };
    format!("U&\"{}\"", name.chars().map(spell).collect::<String>())
}
