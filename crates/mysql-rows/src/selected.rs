//! One value of a query, and the expression that asks for it exactly.

use std::str::FromStr;

use tjnl_model::Value;

use crate::kind::{Kind, Size};
use crate::labels::Labels;
use crate::row::{Form, Row};
use crate::shape::Field;
use crate::temporal::{Day, Moment, in_utc};
use crate::{Dialect, decimal};

pub(crate) fn quote_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub(crate) fn expression(dialect: Dialect, field: &Field) -> String {
    let name = quote_name(&field.name);
    match (&field.kind, dialect) {
        // The server rounds a FLOAT to six digits, and a DOUBLE(m,d) to d places, but not a product.
        (Kind::Float | Kind::Double, Dialect::MySql) => format!("{name} * 1e0"),
        // MariaDB stores minus zero, and prints it as 0. An angle shows its sign.
        (Kind::Float | Kind::Double, Dialect::MariaDb) => {
            format!("IF({name} * 1e0 = 0 AND ATAN2({name}, -1) < 0, '-0', CONCAT({name} * 1e0))")
        }
        (Kind::Bit(_), _) => format!("CAST({name} AS UNSIGNED)"),
        // A YEAR(2) prints without its century.
        (Kind::Year, Dialect::MariaDb) => format!("COALESCE(YEAR({name}), {name} + 0)"),
        (Kind::String { size: Size::Fixed(length), .. }, _) if field.guise.is_some() => {
            format!("CAST({name} AS BINARY({length}))")
        }
        (Kind::Enum(labels) | Kind::Set(labels), _) if labels.has_twins() => {
            format!("CONCAT(CAST({name} AS UNSIGNED), ' ', CAST({name} AS BINARY))")
        }
        _ => name,
    }
}

/// Adds the value that the server gave for the field's [`expression`].
#[inline]
pub(crate) fn push<'a>(row: &mut Row<'a>, field: &Field, cell: &'a [u8]) -> Option<()> {
    match field.kind {
        Kind::Integer { bytes: 8, is_unsigned: true } | Kind::Decimal { .. } => {
            row.try_make(Form::Decimal, |out| decimal::write_printed(cell, out))?;
        }
        Kind::Integer { .. } | Kind::Year => row.push(Value::Int(parse(cell)?)),
        Kind::Float => row.push(Value::Real(parse::<f64>(cell)? as f32)),
        Kind::Double => row.push(Value::Double(parse(cell)?)),
        Kind::Bit(width) => row.push_bits(width, parse(cell)?),
        Kind::Date => Day::printed(cell)?.push_to(row),
        Kind::DateTime(digits) => Moment::printed(cell)?.push_to(row, digits, Value::Timestamp),
        Kind::Timestamp(digits) => Moment::printed(cell)?.push_to(row, digits, in_utc),
        Kind::Time(_) | Kind::Json => row.push(Value::from_text_bytes(cell)),
        Kind::String { size: Size::Fixed(length), charset, .. } if charset.is_binary() => {
            row.push_padded(field.guise, length as usize, cell)?;
        }
        Kind::String { charset, .. } => row.push_string(charset, cell),
        Kind::Enum(ref labels) => push_labels(row, labels, Labels::is_twin_index, cell)?,
        Kind::Set(ref labels) => push_labels(row, labels, Labels::is_twin_mask, cell)?,
        Kind::Geometry(_) | Kind::Vector(_) => row.push(Value::Binary(cell)),
    }
    Some(())
}

fn push_labels<'a>(
    row: &mut Row<'a>,
    labels: &Labels,
    is_twin: fn(&Labels, u64) -> bool,
    cell: &'a [u8],
) -> Option<()> {
    if !labels.has_twins() {
        row.push_string(labels.charset, cell);
        return Some(());
    }
    let space = cell.iter().position(|&byte| byte == b' ')?;
    match parse(&cell[..space])? {
        number if is_twin(labels, number) => row.push_wide(number),
        _ => row.push_string(labels.charset, &cell[space + 1..]),
    }
    Some(())
}

fn parse<T: FromStr>(cell: &[u8]) -> Option<T> {
    str::from_utf8(cell).ok()?.parse().ok()
}
