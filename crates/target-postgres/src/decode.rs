//! From what a column holds back to the value that the source gave.

use tjnl_model::time::{Date, Time, Timestamp};
use tjnl_model::{ColumnType, Value};

use crate::client::{BINARY_FORMAT, TEXT_FORMAT};
use crate::encode::{EPOCH_DAYS, EPOCH_SECONDS};
use crate::kind::Kind;
use crate::pairing::PairedColumn;
use crate::tagged;

/// The format in which [`value`] takes a column.
pub(crate) fn format(column: &PairedColumn) -> i16 {
    match column.kind {
        Kind::Numeric(_) | Kind::Json | Kind::Jsonb | Kind::Cast => TEXT_FORMAT,
        _ => BINARY_FORMAT,
    }
}

/// `room` holds what the value borrows beside `bytes`. What no write of ours would have left there
/// comes as text, and so differs from the source's value.
pub(crate) fn value<'a>(
    column: &PairedColumn,
    bytes: &'a [u8],
    room: &'a mut Vec<u8>,
) -> Value<'a> {
    typed(column, bytes, room).unwrap_or_else(|| Value::from_text_bytes(bytes))
}

fn typed<'a>(column: &PairedColumn, bytes: &'a [u8], room: &'a mut Vec<u8>) -> Option<Value<'a>> {
    let column_type = column.source.column_type;
    let has_decimals = matches!(column_type, ColumnType::Decimal(..) | ColumnType::Numeric)
        && !column.lacks_decimals;
    let text = || str::from_utf8(bytes).ok();
    let long = || bytes.try_into().ok().map(i64::from_be_bytes);
    Some(match column.kind {
        Kind::Boolean if column.holds_integers() => Value::Int((bytes != [0]).into()),
        Kind::Boolean => Value::Bool(bytes != [0]),
        Kind::SmallInt => Value::Int(i16::from_be_bytes(bytes.try_into().ok()?).into()),
        Kind::Integer => Value::Int(i32::from_be_bytes(bytes.try_into().ok()?).into()),
        Kind::BigInt => Value::Int(long()?),
        Kind::Real => float(f32::from_be_bytes(bytes.try_into().ok()?).into(), column_type),
        Kind::Double => float(f64::from_be_bytes(bytes.try_into().ok()?), column_type),
        Kind::Numeric(_) if has_decimals => Value::Decimal(text()?),
        Kind::Numeric(None) => tagged::number(text()?, column_type),
        Kind::Numeric(Some(_)) => unpadded(text()?, column_type),
        Kind::Cast if column.holds_integers() => Value::Int(text()?.parse().ok()?),
        Kind::Text(_) | Kind::Padded(_) | Kind::Cast => return None,
        Kind::Bytes => Value::Binary(bytes),
        Kind::Date => Value::Date(match Date(i32::from_be_bytes(bytes.try_into().ok()?)) {
            date if date.is_finite() => Date(date.0.checked_add(EPOCH_DAYS)?),
            infinite => infinite,
        }),
        Kind::Time(_) => Value::Time(Time::from_nanos(long()?.unsigned_abs().checked_mul(1000)?)?),
        Kind::Timestamp(_) => Value::Timestamp(timestamp(long()?)?),
        Kind::TimestampTz(_) => Value::TimestampTz(timestamp(long()?)?, 0),
        Kind::Uuid => Value::Uuid(bytes.try_into().ok()?),
        Kind::Json | Kind::Jsonb if column.holds_documents() => return None,
        Kind::Json | Kind::Jsonb => tagged::value(text()?, column_type, has_decimals, room),
    })
}

fn float(number: f64, column_type: ColumnType) -> Value<'static> {
    let is_real = f64::from(number as f32) == number || number.is_nan();
    match column_type {
        ColumnType::Real if is_real => Value::Real(number as f32),
        _ => Value::Double(number),
    }
}

/// An integer or a float, from a column that has given both the same number of decimals.
fn unpadded(digits: &str, column_type: ColumnType) -> Value<'_> {
    let short = match digits.contains('.') {
        true => digits.trim_end_matches('0').trim_end_matches('.'),
        false => digits,
    };
    match tagged::number(short, column_type) {
        Value::Int(whole) if column_type == ColumnType::Double => Value::Double(whole as f64),
        number => number,
    }
}

fn timestamp(micros: i64) -> Option<Timestamp> {
    match micros {
        i64::MAX => Some(Timestamp::INFINITY),
        i64::MIN => Some(Timestamp::NEG_INFINITY),
        _ => {
            let since_2000 = Timestamp::from_micros(micros);
            Timestamp::new(since_2000.seconds() + EPOCH_SECONDS, since_2000.nanos())
        }
    }
}
