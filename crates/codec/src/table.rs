//! The stored form of a table: `has schema u8 | schema | name | count u16 | columns`, where a column
//! is `key u8 | name | type | source type`, and each text is `length u16 | UTF-8`.

use bytes::BufMut;
use nom::Parser;
use nom::multi::length_count;
use nom::number::complete::{le_u16, u8 as byte};
use tjnl_model::{Column, Table};

use crate::Result;
use crate::parse::{Parsed, entirely, fail, short_text, write_short_text};

/// Appends a table's name and columns.
pub fn write_table(out: &mut Vec<u8>, table: &Table) {
    out.put_u8(table.schema().is_some().into());
    write_short_text(out, table.schema().unwrap_or(""));
    write_short_text(out, table.name());
    out.put_u16_le(table.columns().len() as u16);
    for column in table.columns() {
        out.put_u8(column.key.into());
        write_short_text(out, &column.name);
        write_short_text(out, &column.column_type.to_string());
        write_short_text(out, &column.source_type);
    }
}

/// Reads what [`write_table`] wrote.
pub fn parse_table(bytes: &[u8]) -> Result<Table> {
    entirely(bytes, table)
}

pub(crate) fn table(input: &[u8]) -> Parsed<'_, Table> {
    let (rest, (has_schema, schema, name, columns)) =
        (flag, short_text, short_text, length_count(le_u16, column)).parse(input)?;
    match Table::new(has_schema.then_some(schema), name, columns) {
        Ok(table) => Ok((rest, table)),
        Err(_) => fail(input, "a table has too many columns, or two of one name"),
    }
}

fn column(input: &[u8]) -> Parsed<'_, Column> {
    let (rest, (key, name, column_type, source_type)) =
        (flag, short_text, short_text, short_text).parse(input)?;
    match column_type.parse() {
        Ok(parsed) => Ok((rest, Column::new(name, parsed).key(key).source_type(source_type))),
        Err(_) => fail(input, "a column has an unknown type"),
    }
}

pub(crate) fn flag(input: &[u8]) -> Parsed<'_, bool> {
    match byte(input)? {
        (rest, value @ (0 | 1)) => Ok((rest, value == 1)),
        _ => fail(input, "a flag is neither 0 nor 1"),
    }
}
