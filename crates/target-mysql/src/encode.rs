//! Values as SQL. A value that would not read back as itself gets none.
//!
//! Strict mode is no guard: it rounds decimals and seconds, trims spaces and folds the case of labels.
//! One value has one literal in a column, so literals also tell values apart.

use tjnl_apply::Origin;
use tjnl_model::time::Timestamp;
use tjnl_model::{ColumnType, Value};
use tjnl_mysql_connect::{Flavor, quote_text};

use crate::decode::{label, source_digits};
use crate::field::{Field, told_labels};
use crate::kind::{Kind, Size};
use crate::loose;
use crate::spelling::{self, split_number, whole_number, with_fraction};
use crate::widening::{holds, range};

/// The first MariaDB whose TIMESTAMP goes on after 2038.
const LATE_TIMESTAMPS: (u16, u16, u16) = (11, 5, 0);

/// The literal of JSON or of an address is yet to be [proved](crate::proof).
pub(crate) fn literal(field: &Field, value: Value<'_>) -> Option<String> {
    match (field.kind(), value) {
        (_, Value::Null) => Some("NULL".to_owned()),
        (Kind::Integer { .. } | Kind::Bit(_) | Kind::Year, _) => integer(field, value),
        (&Kind::Decimal { whole, scale }, _) => decimal(&digits(field, value)?, whole, scale),
        (&Kind::Float { is_double, decimals }, _) => float(field, value, is_double, decimals),
        (Kind::Date | Kind::DateTime(_) | Kind::Timestamp(_) | Kind::Time(_), _) => {
            time(field, value).map(|text| format!("'{text}'"))
        }
        (&Kind::Text { size, .. }, _) => text(field, value, size),
        (&Kind::Bytes(size), _) => bytes(field, value, size),
        (&Kind::Labels { is_set, ref labels, .. }, _) => member(field, value, labels, is_set),
        (Kind::Json | Kind::Address(_), Value::Text(text) | Value::Json(text)) => {
            let name = if let Kind::Address(name) = field.kind() { name } else { "JSON" };
            Some(format!("CAST({} AS {name})", quote_text(text)))
        }
        (Kind::Uuid, Value::Uuid(bytes)) => Some(quote_text(&spelling::uuid(bytes))),
        (Kind::Uuid, Value::Text(text)) if field.has_text() => {
            spelling::parse_uuid(text).map(|_| quote_text(text))
        }
        (Kind::Opaque(_), Value::Binary(bytes)) => Some(binary(bytes)),
        (&Kind::Loose { size, is_binary }, _) => {
            let bytes = loose::write(field, value)?;
            if is_binary {
                return (bytes.len() as u64 <= size.limit()).then(|| binary(&bytes));
            }
            let text = str::from_utf8(&bytes).ok()?;
            fits(size, text, text.len()).then(|| quote_text(text))
        }
        _ => None,
    }
}

/// Whether this is the value that MySQL gives an ENUM for a wrong one, which strict mode refuses.
pub(crate) fn is_error_label(field: &Field, literal: &str) -> bool {
    matches!(field.kind(), Kind::Labels { is_set: false, .. }) && literal == "0"
}

/// Those of a number that reads back from an exact column as itself.
fn digits(field: &Field, value: Value<'_>) -> Option<String> {
    let is_float = matches!(field.source.column_type, ColumnType::Real | ColumnType::Double);
    match value {
        Value::Int(number) if !is_float => Some(number.to_string()),
        Value::Decimal(text) if !is_float => Some(text.to_owned()),
        Value::Bool(flag) if field.source.column_type == ColumnType::Boolean => {
            Some(u8::from(flag).to_string())
        }
        Value::Double(number) if number.to_bits() != (-0.0_f64).to_bits() => {
            let text = number.to_string();
            (loose::number(field, &text)? == value).then_some(text)
        }
        _ => None,
    }
}

fn integer(field: &Field, value: Value<'_>) -> Option<String> {
    let number = match value {
        Value::Int(number) if field.kind() == &field.declared => number.into(),
        _ => whole_number(&digits(field, value)?)?,
    };
    let (least, most) = range(field.kind());
    let is_moved = *field.kind() == Kind::Year && (1..1901).contains(&number);
    ((least..=most).contains(&number) && !is_moved).then(|| number.to_string())
}

fn decimal(text: &str, most_whole: u8, scale: u8) -> Option<String> {
    let (sign, whole, fraction) = split_number(text)?;
    (whole.len() <= most_whole.into() && fraction.len() <= scale.into()).then(|| {
        match (whole, fraction) {
            ("", "") => "0".to_owned(),
            (_, "") => format!("{sign}{whole}"),
            _ => format!("{sign}{whole}.{fraction}"),
        }
    })
}

fn float(field: &Field, value: Value<'_>, is_double: bool, decimals: Option<u8>) -> Option<String> {
    let number = match value {
        Value::Real(number) => number.into(),
        Value::Double(number) => number,
        _ => return None,
    };
    // This is the server's own way of rounding.
    let rounded = decimals.map_or(number, |decimals| {
        let unit = 10_f64.powi(decimals.into());
        number.floor() + ((number - number.floor()) * unit).round_ties_even() / unit
    });
    let stored = match (field.server.flavor, is_double) {
        (Flavor::MariaDb, _) if rounded == 0.0 => 0.0,
        (_, true) => rounded,
        (_, false) => (rounded as f32).into(),
    };
    (number.is_finite() && stored.to_bits() == number.to_bits()).then(|| format!("{number:e}"))
}

fn time(field: &Field, value: Value<'_>) -> Option<String> {
    let kind = field.kind();
    let text = match value {
        Value::Date(date) => date.to_string(),
        Value::Time(time) => time.to_string(),
        // Elsewhere an offset is only how an instant was written. In this type it is part of the value.
        Value::TimestampTz(_, offset)
            if offset != 0 && field.source.source_type.starts_with("datetimeoffset") =>
        {
            return None;
        }
        Value::Timestamp(time) | Value::TimestampTz(time, _) => spelling::timestamp(time),
        Value::Text(text) if loose::typed(field, text).is_none() => {
            let read_back = source_digits(field).map(|digits| with_fraction(text, digits));
            read_back.is_none_or(|it| it.as_deref() == Some(text)).then(|| text.to_owned())?
        }
        _ => return None,
    };
    let is_stored = match kind {
        Kind::Date => return spelling::is_date(&text).then_some(text),
        Kind::Time(_) => spelling::is_time(&text),
        Kind::DateTime(_) => spelling::is_date_and_time(&text),
        _ => spelling::is_date_and_time(&text) && is_timestamp(field, &text),
    };
    with_fraction(&text, kind.fraction_digits()?).filter(|_| is_stored)
}

fn is_timestamp(field: &Field, text: &str) -> bool {
    let is_mariadb = field.server.flavor == Flavor::MariaDb;
    let first = Timestamp::from_micros(if is_mariadb { 1 } else { 1_000_000 });
    let last = match is_mariadb && field.server.version >= LATE_TIMESTAMPS {
        true => i64::from(u32::MAX),
        false => i32::MAX.into(),
    };
    let is_zero = text.bytes().all(|byte| byte == b'0' || !byte.is_ascii_digit());
    let is_in_range = |time: Timestamp| time.micros() >= first.micros() && time.seconds() <= last;
    is_zero || text.parse().is_ok_and(is_in_range)
}

fn text(field: &Field, value: Value<'_>, size: Size) -> Option<String> {
    let uuid;
    let mut text = match value {
        Value::Text(text) | Value::Json(text) if field.source.column_type != ColumnType::Uuid => {
            text
        }
        Value::Uuid(bytes) if field.source.column_type == ColumnType::Uuid => {
            uuid = spelling::uuid(bytes);
            &uuid
        }
        // These are the very bytes of the source's column, so they suit one of the same type.
        Value::InvalidText(bytes) if field.is_from_mysql() && field.charset.is_some() => {
            let is_alike = field.kind().charset() == field.declared.charset()
                && holds(field.kind(), &field.declared);
            return is_alike.then(|| binary(bytes));
        }
        _ => return None,
    };
    if let Size::Fixed(_) = size {
        let is_restored = match field.padded_length() {
            Some(length) => text.chars().count() == length,
            None => !text.ends_with(' '),
        };
        text = is_restored.then(|| text.trim_end_matches(' '))?;
    }
    let Some(charset) = field.charset else {
        return fits(size, text, text.len()).then(|| quote_text(text));
    };
    let mut bytes = Vec::new();
    (charset.encode(text, &mut bytes) && fits(size, text, bytes.len())).then(|| binary(&bytes))
}

fn fits(size: Size, text: &str, bytes: usize) -> bool {
    match size {
        Size::Large(_) => bytes as u64 <= size.limit(),
        _ => text.len() as u64 <= size.limit() || text.chars().count() as u64 <= size.limit(),
    }
}

fn bytes(field: &Field, value: Value<'_>, size: Size) -> Option<String> {
    let bytes = match &value {
        Value::Binary(bytes) if !field.has_text() => bytes,
        Value::Text(text) | Value::Json(text) if field.has_text() => text.as_bytes(),
        Value::InvalidText(bytes) if field.has_text() && field.origin == Origin::Sqlite => bytes,
        Value::Uuid(bytes) if field.source.column_type == ColumnType::Uuid => &bytes[..],
        _ => return None,
    };
    let is_padded = matches!(size, Size::Fixed(_)) && (bytes.len() as u64) < size.limit();
    (bytes.len() as u64 <= size.limit() && !is_padded).then(|| binary(bytes))
}

/// The index of an ENUM or the mask of a SET, since a label would be looked up by the collation.
fn member(field: &Field, value: Value<'_>, labels: &[String], is_set: bool) -> Option<String> {
    let place = |text: &str| labels.iter().position(|label| label == text);
    let has_error_labels = matches!(field.declared, Kind::Labels { .. });
    let number = match value {
        Value::Text("") if is_set || has_error_labels && place("").is_none() => 0,
        Value::Text(text) if is_set => {
            text.split(',').try_fold(0, |mask, member| Some(mask | 1_u64 << place(member)?))?
        }
        Value::Text(text) => place(text)? as u64 + 1,
        Value::Decimal(number) if holds(field.kind(), &field.declared) => number.parse().ok()?,
        _ => return None,
    };
    let digits = number.to_string();
    (label(labels, is_set, &digits, &mut String::new())? == value).then_some(())?;
    match value {
        Value::Text(text) if told_labels(field.kind()).is_none() => Some(quote_text(text)),
        _ => Some(digits),
    }
}

fn binary(bytes: &[u8]) -> String {
    format!("x'{}'", hex::encode(bytes))
}
