//! Any value as text, from which it can be read back.
//!
//! A value is kept as the server would print it from its usual column, so altering that column to text
//! converts the values that it has. The source's type says how to read the text. A value that would then
//! be read as another is kept as a JSON object with one member, whose name starts with `$`.

use tjnl_model::{ColumnType, Value};

use crate::field::Field;
use crate::kind::Kind;
use crate::spelling::{self, split_number, whole_number, with_fraction};

const INT: &str = "$int";
const FLOAT: &str = "$float";
const DECIMAL: &str = "$decimal";
/// These two are in hexadecimal.
const BYTES: &str = "$bytes";
const TEXT: &str = "$text";

/// What the column holds for a value other than NULL. It is UTF-8 unless the column is binary.
pub(crate) fn write(field: &Field, value: Value<'_>) -> Option<Vec<u8>> {
    let plain = match value {
        Value::Binary(bytes) if field.kind().has_bytes() => Some(bytes.to_vec()),
        _ => plain(field, value).map(String::into_bytes),
    };
    if let Some(plain) = plain.filter(|plain| reads_as(field, plain, value)) {
        return Some(plain);
    }
    let (tag, text) = match value {
        Value::Int(number) => (INT, number.to_string()),
        Value::Real(number) => (FLOAT, float(number.into())),
        Value::Double(number) => (FLOAT, float(number)),
        Value::Decimal(text) => (DECIMAL, text.to_owned()),
        Value::Text(text) | Value::Json(text) => (TEXT, hex::encode(text)),
        Value::InvalidText(bytes) => (TEXT, hex::encode(bytes)),
        Value::Binary(bytes) => (BYTES, hex::encode(bytes)),
        _ => return None,
    };
    Some(format!(r#"{{"{tag}": "{text}"}}"#).into_bytes())
}

/// `room` holds what the value borrows beside `bytes`.
pub(crate) fn read<'a>(field: &Field, bytes: &'a [u8], room: &'a mut Vec<u8>) -> Value<'a> {
    let text = str::from_utf8(bytes).ok();
    if let Some(value) = text.and_then(|text| untagged(text, room)) {
        return value;
    }
    if field.has_bytes() && field.kind().has_bytes() {
        return Value::Binary(bytes);
    }
    text.map_or(Value::InvalidText(bytes), |text| typed(field, text).unwrap_or(Value::Text(text)))
}

/// The value of the source's type that a number is, or else the one that is nearest in kind.
pub(crate) fn number<'a>(field: &Field, text: &'a str) -> Option<Value<'a>> {
    use ColumnType::*;
    let is_special = matches!(text, "NaN" | "Infinity" | "-Infinity");
    let is_exact = split_number(text).is_some();
    if field.has_decimals() && (is_exact || is_special) {
        return Some(Value::Decimal(text));
    }
    let has_exponent = text.split_once('e').is_some_and(|(start, _)| split_number(start).is_some());
    let float = text.parse::<f64>().ok().filter(|_| is_exact || has_exponent || is_special)?;
    let whole = whole_number(text).and_then(|number| i64::try_from(number).ok());
    Some(match (field.source.column_type, whole) {
        (Real, _) if f64::from(float as f32) == float || float.is_nan() => {
            Value::Real(float as f32)
        }
        (Real | Double, _) => Value::Double(float),
        (Boolean, Some(flag @ (0 | 1))) => Value::Bool(flag == 1),
        (Any, _) if text.contains('.') => Value::Double(float),
        (_, Some(whole)) => Value::Int(whole),
        _ if !is_exact || split_number(&float.to_string()) == split_number(text) => {
            Value::Double(float)
        }
        _ => Value::Decimal(text),
    })
}

/// Whether two values are one, whatever zeros a decimal ends in.
pub(crate) fn are_same(one: Value<'_>, other: Value<'_>) -> bool {
    match (one, other) {
        (Value::Decimal(a), Value::Decimal(b)) if split_number(a).is_some() => {
            split_number(a) == split_number(b)
        }
        (Value::Json(a), Value::Text(b)) => a == b,
        (Value::Real(a), Value::Real(b)) if a.is_nan() => b.is_nan(),
        (Value::Double(a), Value::Double(b)) if a.is_nan() => b.is_nan(),
        _ => one == other,
    }
}

fn reads_as(field: &Field, plain: &[u8], value: Value<'_>) -> bool {
    match (value, read(field, plain, &mut Vec::new())) {
        // A feed's numbers are all of one kind, whose digits are kept.
        (Value::Decimal(_), Value::Int(_) | Value::Double(_)) => {
            field.source.column_type == ColumnType::Any
        }
        (_, read) => are_same(value, read),
    }
}

fn plain(field: &Field, value: Value<'_>) -> Option<String> {
    let padded = |text: String| {
        let digits = match field.declared {
            Kind::Decimal { scale, .. } if split_number(&text).is_some() => Some(scale),
            ref other => other.fraction_digits(),
        };
        let is_padded = |_: &u8| !text.ends_with("infinity");
        digits.filter(is_padded).and_then(|digits| with_fraction(&text, digits)).unwrap_or(text)
    };
    let column_type = field.source.column_type;
    Some(match value {
        Value::Bool(flag) if column_type == ColumnType::Boolean => u8::from(flag).to_string(),
        Value::Bool(flag) => flag.to_string(),
        Value::Int(number) => padded(number.to_string()),
        Value::Real(number) => return plain(field, Value::Double(number.into())),
        Value::Double(number) if column_type == ColumnType::Any => float(number),
        Value::Double(number) => padded(float(number).trim_end_matches(".0").to_owned()),
        Value::Decimal(text) => padded(text.to_owned()),
        Value::Text(text) | Value::Json(text) => text.to_owned(),
        Value::Date(date) => date.to_string(),
        Value::Time(time) => padded(time.to_string()),
        Value::Timestamp(time) | Value::TimestampTz(time, 0) => padded(spelling::timestamp(time)),
        Value::TimestampTz(utc, offset) => {
            let mut text = Vec::new();
            utc.write_iso_zoned(offset, &mut text);
            String::from_utf8(text).ok()?
        }
        Value::Uuid(bytes) => spelling::uuid(bytes),
        _ => return None,
    })
}

/// It always has a point or an exponent, if it is finite.
fn float(number: f64) -> String {
    format!("{number:?}").replace("inf", "Infinity")
}

/// The value that a text is, unless that is the text itself.
pub(crate) fn typed<'a>(field: &Field, text: &'a str) -> Option<Value<'a>> {
    use ColumnType::*;
    match field.source.column_type {
        // The year 0 is a leap year everywhere but in MySQL.
        Date | Timestamp if field.is_from_mysql() && text.starts_with("0000-02-29") => None,
        column_type @ (Date | Time | Timestamp | TimestampTz | Uuid) => {
            spelling::typed(text, column_type)
        }
        Any if matches!(text, "true" | "false") => Some(Value::Bool(text == "true")),
        _ if field.has_text() || field.has_bytes() => None,
        _ => number(field, text),
    }
}

fn untagged<'a>(text: &'a str, room: &'a mut Vec<u8>) -> Option<Value<'a>> {
    let (tag, text) = text.strip_prefix("{\"")?.strip_suffix("\"}")?.split_once("\": \"")?;
    match tag {
        INT => text.parse().ok().map(Value::Int),
        FLOAT => text.parse().ok().map(Value::Double),
        DECIMAL => Some(Value::Decimal(text)),
        BYTES | TEXT => {
            *room = hex::decode(text).ok()?;
            Some(if tag == BYTES { Value::Binary(room) } else { Value::from_text_bytes(room) })
        }
        _ => None,
    }
}
