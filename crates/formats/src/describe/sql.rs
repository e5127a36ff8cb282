//! PostgreSQL tables that CSV files load into.

use std::collections::HashMap;

use tjnl_model::{ColumnType, Table, drives_terminal};

use super::{Names, commented, table_title};
use crate::flat;

/// PostgreSQL cuts a longer name.
const MAX_NAME_BYTES: usize = 63;
/// PostgreSQL has columns of these names in every table.
const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

/// A `CREATE TABLE NAME_changes` for each table, with the columns of its CSV file in their order.
///
/// Text and numbers get no bounds, since a source need not enforce its own, and loading must neither
/// round a value nor refuse it.
pub fn create_tables(tables: &[Table]) -> String {
    let mut namesakes = HashMap::<_, usize>::new();
    tables.iter().for_each(|table| *namesakes.entry(table.name()).or_default() += 1);
    let (mut text, mut names) = (String::new(), Names::new(MAX_NAME_BYTES, '_'));
    for (table, number) in tables.iter().zip(1..) {
        let name = match table.schema() {
            Some(schema) if namesakes[table.name()] > 1 => format!("{schema}_{}", table.name()),
            _ => table.name().to_owned(),
        };
        text += &format!(
            "-- {}: the files named {}.csv\nCREATE TABLE {} (\n",
            table_title(table),
            flat::file_stem(table),
            quoted(&names.distinct(&format!("{}_changes", without_controls(&name)), number)),
        );
        let (columns, mut names) = (flat::columns(table), Names::new(MAX_NAME_BYTES, '_'));
        names.taken.extend(SYSTEM_COLUMNS.map(String::from));
        for ((name, column_type), number) in columns.iter().zip(1..) {
            // The lists of column names are jsonb, whose `?` finds a member.
            let is_list = (1..flat::TRAILING.len()).contains(&(columns.len() - number));
            let sql_type = if is_list { "jsonb" } else { sql_type(*column_type) };
            let (given, declared) =
                (names.distinct(&without_controls(name), number), column_type.to_string());
            text += &format!("    {} {sql_type}", quoted(&given));
            text += if number < columns.len() { "," } else { "" };
            if given != *name {
                text += &format!(" -- {}", commented(name));
            } else if declared.contains('(') {
                text += &format!(" -- {declared}");
            }
            text.push('\n');
        }
        text += ");\n\n";
    }
    text.pop();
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

fn without_controls(name: &str) -> String {
    name.replace(char::is_control, "_")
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
