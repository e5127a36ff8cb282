//! Items: `type code u8 | length u16 | validity u8 | data`.
//!
//! A code from 0x90 up has the length 0, and its data starts with a 32-bit length of its own. An item
//! with no value has its column's code, the length 0 and no data.

use bytes::BufMut;
use tjnl_model::time::{Date, Time, Timestamp};
use tjnl_model::{ColumnType, Table, Value};

use crate::error::within_limit;
use crate::parse::{Parsed, array, fail, le_u32, located, slice};
use crate::{Error, Result};

pub(crate) const TAG_BYTES: usize = 4;

pub(crate) mod code {
    pub(crate) const CHAR: u8 = 0x01;
    pub(crate) const VARCHAR: u8 = 0x02;
    pub(crate) const NCHAR: u8 = 0x03;
    pub(crate) const NVARCHAR: u8 = 0x04;
    pub(crate) const INT16: u8 = 0x11;
    pub(crate) const INT32: u8 = 0x12;
    pub(crate) const ZONED: u8 = 0x13;
    pub(crate) const PACKED: u8 = 0x14;
    pub(crate) const FLOAT: u8 = 0x15;
    pub(crate) const DOUBLE: u8 = 0x16;
    pub(crate) const BINARY: u8 = 0x22;
    pub(crate) const INT64: u8 = 0x80;
    pub(crate) const BOOL: u8 = 0x81;
    pub(crate) const DATE: u8 = 0x82;
    pub(crate) const TIME: u8 = 0x83;
    pub(crate) const TIMESTAMP: u8 = 0x84;
    pub(crate) const TIMESTAMP_TZ: u8 = 0x85;
    pub(crate) const UUID: u8 = 0x86;
    pub(crate) const VARBINARY: u8 = 0x87;
    pub(crate) const LONG_TEXT: u8 = 0x90;
    pub(crate) const LONG_BINARY: u8 = 0x91;
    pub(crate) const LONG_DECIMAL: u8 = 0x92;
    pub(crate) const LONG_JSON: u8 = 0x93;
    pub(crate) const LONG_INVALID_TEXT: u8 = 0x94;
}

/// What an item's validity says.
pub mod validity {
    /// It holds its value.
    pub const VALID: u8 = 0;
    /// The value is NULL.
    pub const NULL: u8 = 0xFF;
    /// The item is not this record's: it belongs to another table.
    pub const INVALID: u8 = 0xFE;
    /// A fixed item holds only part of its value, or none of it.
    pub const DAMAGED: u8 = 0xFD;
    /// The change left the column as it was, and the source did not repeat it.
    pub const UNCHANGED: u8 = 0xFC;
    /// The source said nothing about the column.
    pub const NOT_SUPPLIED: u8 = 0xFB;
    /// The value of a fixed decimal is NaN.
    pub const NAN: u8 = 0xFA;
    /// The value of a fixed decimal is infinity.
    pub const INFINITY: u8 = 0xF9;
    /// The value of a fixed decimal is minus infinity.
    pub const NEG_INFINITY: u8 = 0xF8;
}

/// Appends an item for each of `values`, which has one for each column of `table`.
#[inline]
pub fn write_row(out: &mut Vec<u8>, table: &Table, values: &[Value<'_>]) -> Result<()> {
    let columns = table.columns();
    if values.len() != columns.len() {
        return Err(Error::Arity { values: values.len(), columns: columns.len() });
    }
    columns.iter().zip(values).try_for_each(|(column, value)| write(out, column.column_type, value))
}

/// Appends an invalid item for each column of `table`, as a record of another table holds them.
pub fn write_invalid_row(out: &mut Vec<u8>, table: &Table) {
    for column in table.columns() {
        out.put_slice(&[column_code(column.column_type), 0, 0, validity::INVALID]);
    }
}

/// The values of a run of items, passing over the invalid ones.
pub fn values(items: &[u8]) -> impl Iterator<Item = Result<Value<'_>>> {
    let mut rest = items;
    std::iter::from_fn(move || {
        while !rest.is_empty() {
            match located(items, value(std::mem::take(&mut rest))) {
                Ok((after, found)) => {
                    rest = after;
                    if let Some(value) = found {
                        return Some(Ok(value));
                    }
                }
                Err(error) => return Some(Err(error)),
            }
        }
        None
    })
}

/// Appends the [`values`] of a run of items to `row`, until it holds `limit`.
pub fn read_row<'a>(items: &'a [u8], limit: usize, row: &mut Vec<Value<'a>>) -> Result<()> {
    let mut read = |mut rest: &'a [u8]| {
        while !rest.is_empty() && row.len() < limit {
            rest = visit(rest, |value| row.push(value))?.0;
        }
        Ok((rest, ()))
    };
    located(items, read(items)).map(drop)
}

/// Appends the item of one value, in a column of this type.
#[inline(always)]
pub fn write(out: &mut Vec<u8>, column: ColumnType, value: &Value<'_>) -> Result<()> {
    let mut absent = |why| out.put_slice(&[column_code(column), 0, 0, why]);
    match *value {
        Value::Null => absent(validity::NULL),
        Value::Unchanged => absent(validity::UNCHANGED),
        Value::NotSupplied => absent(validity::NOT_SUPPLIED),
        Value::Bool(flag) => short(out, code::BOOL, [flag.into()]),
        Value::Int(number) => match (column, i16::try_from(number), i32::try_from(number)) {
            (ColumnType::SmallInt, Ok(narrow), _) => short(out, code::INT16, narrow.to_le_bytes()),
            (ColumnType::Integer, _, Ok(narrow)) => short(out, code::INT32, narrow.to_le_bytes()),
            _ => short(out, code::INT64, number.to_le_bytes()),
        },
        Value::Real(number) => short(out, code::FLOAT, number.to_le_bytes()),
        Value::Double(number) => short(out, code::DOUBLE, number.to_le_bytes()),
        Value::Date(date) => short(out, code::DATE, date.0.to_le_bytes()),
        Value::Time(time) => short(out, code::TIME, time.nanos().to_le_bytes()),
        Value::Timestamp(time) => {
            out.put_slice(&tag(code::TIMESTAMP, 12));
            out.put_i64_le(time.seconds());
            out.put_u32_le(time.nanos());
        }
        Value::TimestampTz(time, offset) => {
            out.put_slice(&tag(code::TIMESTAMP_TZ, 16));
            out.put_i64_le(time.seconds());
            out.put_u32_le(time.nanos());
            out.put_i32_le(offset);
        }
        Value::Uuid(bytes) => short(out, code::UUID, bytes),
        Value::Decimal(text) if !is_decimal(text.as_bytes()) => {
            return Err(Error::Malformed(NOT_DECIMAL));
        }
        Value::Decimal(text) => return long(out, code::LONG_DECIMAL, text.as_bytes()),
        Value::Json(text) if !is_one_line(text.as_bytes()) => {
            return Err(Error::Malformed(NOT_ONE_LINE));
        }
        Value::Json(text) => return long(out, code::LONG_JSON, text.as_bytes()),
        Value::Text(text) => return long(out, code::LONG_TEXT, text.as_bytes()),
        Value::InvalidText(bytes) => return long(out, code::LONG_INVALID_TEXT, bytes),
        Value::Binary(bytes) => return long(out, code::LONG_BINARY, bytes),
    }
    Ok(())
}

/// The tag of a valid item of a fixed length.
pub(crate) const fn tag(code: u8, length: u8) -> [u8; TAG_BYTES] {
    [code, length, 0, validity::VALID]
}

#[inline]
pub(crate) fn short<const N: usize>(out: &mut Vec<u8>, code: u8, data: [u8; N]) {
    out.extend_from_slice(&tag(code, N as u8));
    out.extend_from_slice(&data);
}

#[inline]
fn long(out: &mut Vec<u8>, code: u8, data: &[u8]) -> Result<()> {
    within_limit("value", data.len(), Value::MAX_BYTES)?;
    out.extend_from_slice(&tag(code, 0));
    out.extend_from_slice(&(data.len() as u32).to_le_bytes());
    out.extend_from_slice(data);
    Ok(())
}

/// One item, and its value unless it is invalid.
pub(crate) fn value(input: &[u8]) -> Parsed<'_, Option<Value<'_>>> {
    let mut found = None;
    let (rest, ()) = visit(input, |value| found = Some(value))?;
    Ok((rest, found))
}

/// Gives one item's value to `take`, unless it is invalid. Each kind is given where it is made: a
/// value that is first returned goes through memory in pieces, and that halves the speed.
#[inline(always)]
fn visit<'a>(input: &'a [u8], take: impl FnOnce(Value<'a>)) -> Parsed<'a, ()> {
    let (rest, [code, low, high, validity]) = array(input)?;
    let length = u16::from_le_bytes([low, high]);
    let (rest, data_bytes) = match validity {
        validity::VALID if code >= code::LONG_TEXT && length == 0 => le_u32(rest)?,
        _ => (rest, length.into()),
    };
    let (rest, data) = slice(rest, data_bytes)?;
    match (validity, length) {
        (validity::VALID, _) => {
            if let Err(problem) = decode(code, length, data, take) {
                return fail(input, problem);
            }
        }
        (validity::INVALID, _) => {}
        (validity::NULL, 0) => take(Value::Null),
        (validity::UNCHANGED, 0) => take(Value::Unchanged),
        (validity::NOT_SUPPLIED, 0) => take(Value::NotSupplied),
        _ => return fail(input, "an item has an unknown validity"),
    }
    Ok((rest, ()))
}

#[inline(always)]
fn decode<'a>(
    code: u8,
    length: u16,
    data: &'a [u8],
    take: impl FnOnce(Value<'a>),
) -> std::result::Result<(), &'static str> {
    const BAD_TIME: &str = "a time is out of range";
    let text = || simdutf8::basic::from_utf8(data).map_err(|_| "text is not UTF-8");
    let timestamp = || {
        Timestamp::new(i64::from_le_bytes(at(data, 0)), u32::from_le_bytes(at(data, 8)))
            .ok_or(BAD_TIME)
    };
    match (code, length) {
        (code::LONG_TEXT, 0) => take(Value::Text(text()?)),
        (code::INT64, 8) => take(Value::Int(i64::from_le_bytes(at(data, 0)))),
        (code::INT32, 4) => take(Value::Int(i32::from_le_bytes(at(data, 0)).into())),
        (code::INT16, 2) => take(Value::Int(i16::from_le_bytes(at(data, 0)).into())),
        (code::FLOAT, 4) => take(Value::Real(f32::from_le_bytes(at(data, 0)))),
        (code::DOUBLE, 8) => take(Value::Double(f64::from_le_bytes(at(data, 0)))),
        (code::BOOL, 1) if data[0] <= 1 => take(Value::Bool(data[0] == 1)),
        (code::DATE, 4) => take(Value::Date(Date(i32::from_le_bytes(at(data, 0))))),
        (code::TIME, 8) => {
            take(Value::Time(Time::from_nanos(u64::from_le_bytes(at(data, 0))).ok_or(BAD_TIME)?));
        }
        (code::TIMESTAMP, 12) => take(Value::Timestamp(timestamp()?)),
        (code::TIMESTAMP_TZ, 16) => {
            take(Value::TimestampTz(timestamp()?, i32::from_le_bytes(at(data, 12))));
        }
        (code::UUID, 16) => take(Value::Uuid(at(data, 0))),
        (code::LONG_BINARY, 0) => take(Value::Binary(data)),
        (code::LONG_INVALID_TEXT, 0) => take(Value::InvalidText(data)),
        (code::LONG_DECIMAL, 0) if is_decimal(data) => take(Value::Decimal(text()?)),
        (code::LONG_DECIMAL, 0) => return Err(NOT_DECIMAL),
        (code::LONG_JSON, 0) if is_one_line(data) => take(Value::Json(text()?)),
        (code::LONG_JSON, 0) => return Err(NOT_ONE_LINE),
        _ => return Err("an item has an unknown type, or the wrong length for its type"),
    }
    Ok(())
}

/// The `N` bytes at `offset`, which the caller knows to be there.
#[inline]
pub(crate) fn at<const N: usize>(data: &[u8], offset: usize) -> [u8; N] {
    let mut bytes = [0; N];
    bytes.copy_from_slice(&data[offset..offset + N]);
    bytes
}

// Encoders write these two kinds without escaping, so their shape is checked both ways.
const NOT_DECIMAL: &str = "a decimal is not digits with an optional sign and point";
const NOT_ONE_LINE: &str = "a JSON value is empty or not on one line";

#[inline]
pub(crate) fn is_decimal(text: &[u8]) -> bool {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    match unsigned.split_at(whole) {
        ([], _) => text == b"NaN" || unsigned == b"Infinity",
        (_, [b'.', fraction @ ..]) => {
            !fraction.is_empty() && fraction.iter().all(u8::is_ascii_digit)
        }
        (_, rest) => rest.is_empty(),
    }
}

fn is_one_line(text: &[u8]) -> bool {
    !text.is_empty() && !text.iter().any(|byte| matches!(byte, b'\n' | b'\r'))
}

fn column_code(column: ColumnType) -> u8 {
    match column {
        ColumnType::Boolean => code::BOOL,
        ColumnType::SmallInt => code::INT16,
        ColumnType::Integer => code::INT32,
        ColumnType::BigInt => code::INT64,
        ColumnType::Real => code::FLOAT,
        ColumnType::Double => code::DOUBLE,
        ColumnType::Decimal(..) | ColumnType::Numeric => code::LONG_DECIMAL,
        ColumnType::Binary(_) | ColumnType::Blob => code::LONG_BINARY,
        ColumnType::Date => code::DATE,
        ColumnType::Time => code::TIME,
        ColumnType::Timestamp => code::TIMESTAMP,
        ColumnType::TimestampTz => code::TIMESTAMP_TZ,
        ColumnType::Uuid => code::UUID,
        _ => code::LONG_TEXT,
    }
}
