//! Values in a form in which equal ones have equal bytes: `kind u8 | length u8 | data`.
//!
//! A long value is cut to its start and a hash, so no row is large.

use tjnl_model::Value;
use tjnl_model::time::{Date, Time, Timestamp};
use twox_hash::XxHash3_128;

use crate::report::KeyValue;

/// A column that the row's table did not have.
pub(crate) const NULL_CELL: &[u8] = &[NULL, 0];

const NULL: u8 = 0;
const UNKNOWN: u8 = 1;
const BOOL: u8 = 2;
const INT: u8 = 3;
const FLOAT: u8 = 4;
const DECIMAL: u8 = 5;
const TEXT: u8 = 6;
const BINARY: u8 = 7;
const DATE: u8 = 8;
const TIME: u8 = 9;
const TIMESTAMP: u8 = 10;
const INSTANT: u8 = 11;
const UUID: u8 = 12;
/// Marks the kind of a value that is cut.
const CUT: u8 = 0x80;

const MAX_WHOLE_BYTES: usize = 128;
const KEPT_BYTES: usize = 48;

/// Appends a value. Numbers are equal whatever their width or their trailing zeros.
#[inline]
pub(crate) fn write(out: &mut Vec<u8>, value: &Value<'_>) {
    match *value {
        Value::Null => put(out, NULL, &[]),
        Value::Unchanged | Value::NotSupplied => put(out, UNKNOWN, &[]),
        Value::Bool(flag) => put(out, BOOL, &[flag.into()]),
        // With the sign flipped, integers sort as their bytes do.
        Value::Int(number) => put(out, INT, &(number ^ i64::MIN).to_be_bytes()),
        Value::Real(number) => write(out, &Value::Double(number.into())),
        Value::Double(number) if number.is_nan() => put(out, FLOAT, &f64::NAN.to_be_bytes()),
        Value::Double(number) => put(out, FLOAT, &number.to_be_bytes()),
        Value::Decimal(digits) => write_decimal(out, digits),
        Value::Text(text) | Value::Json(text) => put_any(out, TEXT, text.as_bytes()),
        Value::InvalidText(bytes) => put_any(out, TEXT, bytes),
        Value::Binary(bytes) => put_any(out, BINARY, bytes),
        Value::Date(date) => put(out, DATE, &date.0.to_be_bytes()),
        Value::Time(time) => put(out, TIME, &time.nanos().to_be_bytes()),
        Value::Timestamp(at) => put(out, TIMESTAMP, &timestamp_bytes(at, 0)),
        Value::TimestampTz(at, offset) => put(out, INSTANT, &timestamp_bytes(at, offset)),
        Value::Uuid(bytes) => put(out, UUID, &bytes),
    }
}

/// The cells that lie end to end in `bytes`.
pub(crate) fn split(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || bytes.split_off(..2 + usize::from(*bytes.get(1)?)))
}

/// Whether a change gave the cell a value.
pub(crate) fn is_known(cell: &[u8]) -> bool {
    cell[0] != UNKNOWN
}

/// A cell for people.
pub(crate) fn show(cell: &[u8]) -> KeyValue {
    let (kind, is_cut) = (cell[0] & !CUT, cell[0] & CUT != 0);
    let data = if is_cut { &cell[2..2 + KEPT_BYTES] } else { &cell[2..] };
    let number = || data.iter().fold(0_u128, |number, &byte| number << 8 | u128::from(byte));
    let at = || Timestamp::new((number() >> 32) as i64, number() as u32).unwrap_or_default();
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let text = match kind {
        NULL | UNKNOWN => return KeyValue::Null,
        BOOL => return KeyValue::Bool(number() != 0),
        INT => return KeyValue::Int(number() as i64 ^ i64::MIN),
        FLOAT => f64::from_bits(number() as u64).to_string(),
        BINARY => format!("\\x{}", hex(data)),
        DATE => Date(number() as i32).to_string(),
        TIME => Time::from_nanos(number() as u64).map(|time| time.to_string()).unwrap_or_default(),
        TIMESTAMP => at().to_string(),
        INSTANT if at().is_finite() => format!("{}Z", at()),
        INSTANT => at().to_string(),
        UUID => [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex(&data[part])).join("-"),
        _ => String::from_utf8_lossy(data).into_owned(),
    };
    KeyValue::Text(if is_cut { text + "…" } else { text })
}

fn write_decimal(out: &mut Vec<u8>, digits: &str) {
    let trimmed = match digits.contains('.') {
        true => digits.trim_end_matches('0').trim_end_matches('.'),
        false => digits,
    };
    match trimmed.parse() {
        Ok(whole) => write(out, &Value::Int(whole)),
        Err(_) => put_any(out, DECIMAL, trimmed.as_bytes()),
    }
}

fn timestamp_bytes(at: Timestamp, offset: i32) -> [u8; 16] {
    let mut bytes = [0; 16];
    bytes[..4].copy_from_slice(&offset.to_be_bytes());
    bytes[4..12].copy_from_slice(&at.seconds().to_be_bytes());
    bytes[12..].copy_from_slice(&at.nanos().to_be_bytes());
    bytes
}

#[inline]
fn put(out: &mut Vec<u8>, kind: u8, data: &[u8]) {
    out.extend_from_slice(&[kind, data.len() as u8]);
    out.extend_from_slice(data);
}

#[inline]
fn put_any(out: &mut Vec<u8>, kind: u8, data: &[u8]) {
    if data.len() <= MAX_WHOLE_BYTES {
        return put(out, kind, data);
    }
    let hash = XxHash3_128::oneshot(data).to_le_bytes();
    out.extend_from_slice(&[kind | CUT, (KEPT_BYTES + hash.len()) as u8]);
    out.extend_from_slice(&data[..KEPT_BYTES]);
    out.extend_from_slice(&hash);
}
