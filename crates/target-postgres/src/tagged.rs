//! Any value as JSON, from which it can be read back. A column with no one type is kept so.
//!
//! A number with a point is a float, and one without is an integer. What JSON cannot say is an object
//! with one member, whose name starts with `$`.

use std::fmt::Display;

use tjnl_model::time::Timestamp;
use tjnl_model::{ColumnType, Value};

pub(crate) const FLOAT: &str = "$float";
pub(crate) const DECIMAL: &str = "$decimal";
pub(crate) const BYTES: &str = "$bytes";
/// Text that is not UTF-8 or holds NUL, in hexadecimal.
const TEXT: &str = "$text";

/// The JSON for a value that is known and not NULL.
pub(crate) fn json(value: Value<'_>) -> String {
    let tag = |tag: &str, text: &dyn Display| format!(r#"{{"{tag}": "{text}"}}"#);
    let float = |number: f64, digits: Option<String>| {
        digits.unwrap_or_else(|| tag(FLOAT, &number.to_string().replace("inf", "Infinity")))
    };
    match value {
        Value::Null | Value::Unchanged | Value::NotSupplied => "null".to_owned(),
        Value::Bool(flag) => flag.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Real(number) => float(number.into(), digits_of(number)),
        Value::Double(number) => float(number, digits_of(number)),
        Value::Decimal(text @ ("NaN" | "Infinity" | "-Infinity")) => tag(DECIMAL, &text),
        Value::Decimal(text) | Value::Json(text) => text.to_owned(),
        Value::Text(text) if text.contains('\0') => tag(TEXT, &hex::encode(text)),
        Value::Text(text) => serde_json::Value::from(text).to_string(),
        Value::InvalidText(bytes) => tag(TEXT, &hex::encode(bytes)),
        Value::Binary(bytes) => tag(BYTES, &hex::encode(bytes)),
        Value::Date(date) => format!("\"{date}\""),
        Value::Time(time) => format!("\"{time}\""),
        Value::Timestamp(timestamp) => format!("\"{timestamp}\""),
        Value::TimestampTz(utc, offset) => {
            let mut text = Vec::new();
            utc.write_iso_zoned(offset, &mut text);
            format!("\"{}\"", String::from_utf8_lossy(&text))
        }
        Value::Uuid(bytes) => {
            let [a, b, c, d, e] = [0..4, 4..6, 6..8, 8..10, 10..16].map(|r| hex::encode(&bytes[r]));
            format!("\"{a}-{b}-{c}-{d}-{e}\"")
        }
    }
}

/// The shortest decimal that reads as this float, always with a point. `None` if no decimal does.
pub(crate) fn digits_of(number: impl Display) -> Option<String> {
    let text = number.to_string();
    match text.as_str() {
        "NaN" | "inf" | "-inf" | "-0" => None,
        _ if text.contains('.') => Some(text),
        _ => Some(text + ".0"),
    }
}

/// The integer or the float that has just these digits, or else the decimal.
pub(crate) fn number(digits: &str, column_type: ColumnType) -> Value<'_> {
    let is_written_so = |text: Option<String>| text.as_deref() == Some(digits);
    let number = match column_type {
        _ if !digits.contains('.') => digits.parse().ok().map(Value::Int),
        ColumnType::Real => {
            digits.parse().ok().filter(|&n: &f32| is_written_so(digits_of(n))).map(Value::Real)
        }
        _ => digits.parse().ok().filter(|&n: &f64| is_written_so(digits_of(n))).map(Value::Double),
    };
    number.unwrap_or(Value::Decimal(digits))
}

/// The value that [`json`] made this text of, or else the JSON itself. `room` holds what it borrows.
pub(crate) fn value<'a>(
    json: &'a str,
    column_type: ColumnType,
    has_decimals: bool,
    room: &'a mut Vec<u8>,
) -> Value<'a> {
    let read = match json.as_bytes().first() {
        Some(b't' | b'f') => json.parse().ok().map(Value::Bool),
        Some(b'-' | b'0'..=b'9') if has_decimals => Some(Value::Decimal(json)),
        Some(b'-' | b'0'..=b'9') => Some(number(json, column_type)),
        Some(b'"') => serde_json::from_str::<String>(json).ok().map(|text| {
            *room = text.into_bytes();
            typed(room, column_type)
        }),
        _ => untagged(json, column_type, room),
    };
    read.unwrap_or(Value::Json(json))
}

fn typed(bytes: &[u8], column_type: ColumnType) -> Value<'_> {
    let parsed = str::from_utf8(bytes).ok().and_then(|text| match column_type {
        ColumnType::Date => text.parse().ok().map(Value::Date),
        ColumnType::Time => text.parse().ok().map(Value::Time),
        ColumnType::Timestamp => text.parse().ok().map(Value::Timestamp),
        ColumnType::TimestampTz => {
            Timestamp::parse_zoned(text).ok().map(|(utc, offset)| Value::TimestampTz(utc, offset))
        }
        ColumnType::Uuid => {
            hex::decode(text.replace('-', "")).ok()?.try_into().ok().map(Value::Uuid)
        }
        _ => None,
    });
    parsed.unwrap_or(Value::from_text_bytes(bytes))
}

fn untagged<'a>(
    json: &'a str,
    column_type: ColumnType,
    room: &'a mut Vec<u8>,
) -> Option<Value<'a>> {
    let (tag, text) = json.strip_prefix("{\"")?.strip_suffix("\"}")?.split_once("\": \"")?;
    match tag {
        FLOAT if column_type == ColumnType::Real => text.parse().ok().map(Value::Real),
        FLOAT => text.parse().ok().map(Value::Double),
        DECIMAL => Some(Value::Decimal(text)),
        BYTES | TEXT => {
            *room = hex::decode(text).ok()?;
            Some(if tag == BYTES { Value::Binary(room) } else { Value::from_text_bytes(room) })
        }
        _ => None,
    }
}
