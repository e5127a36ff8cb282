//! Numbers, times and UUIDs as the server spells them.

use tjnl_model::time::{Date, Timestamp};
use tjnl_model::{ColumnType, Value};

/// The sign, the digits before the point and those after it, without the zeros that say nothing.
pub(crate) fn split_number(text: &str) -> Option<(&str, &str, &str)> {
    let (sign, digits) = text.strip_prefix('-').map_or(("", text), |digits| ("-", digits));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let is_number = !whole.is_empty() && is_digits(whole) && is_digits(fraction);
    is_number.then(|| (sign, whole.trim_start_matches('0'), fraction.trim_end_matches('0')))
}

/// The integer that these digits are.
pub(crate) fn whole_number(text: &str) -> Option<i128> {
    match split_number(text)? {
        (_, "", "") => Some(0),
        ("", whole, "") => whole.parse().ok(),
        (_, whole, "") => whole.parse().ok().map(|number: i128| -number),
        _ => None,
    }
}

/// A number or a time with so many digits after its point, unless it needs more.
pub(crate) fn with_fraction(text: &str, digits: u8) -> Option<String> {
    let (start, fraction) = text.split_once('.').unwrap_or((text, ""));
    let (fraction, digits) = (fraction.trim_end_matches('0'), usize::from(digits));
    match digits {
        _ if fraction.len() > digits || !is_digits(fraction) => None,
        0 => Some(start.to_owned()),
        _ => Some(format!("{start}.{fraction:0<digits$}")),
    }
}

pub(crate) fn timestamp(time: Timestamp) -> String {
    time.to_string().replacen('T', " ", 1)
}

/// Whether the server can store this as a date. It has the month 0 and the 31st of February too.
pub(crate) fn is_date(text: &str) -> bool {
    has_shape(text, "9999-99-99") && &text[5..7] <= "12" && &text[8..] <= "31"
}

pub(crate) fn is_date_and_time(text: &str) -> bool {
    let Some((date, time)) = text.split_once(' ') else { return false };
    is_date(date)
        && is_time(time)
        && time.find(':') == Some(2)
        && ("00".."24").contains(&&time[..2])
}

/// Whether the server can store this as a time, which may be negative and up to 838 hours long.
pub(crate) fn is_time(text: &str) -> bool {
    let (clock, fraction) = text.split_once('.').unwrap_or((text, ""));
    let unsigned = clock.strip_prefix('-').unwrap_or(clock);
    let is_long = has_shape(unsigned, "999:59:59") && ("100".."839").contains(&&unsigned[..3]);
    let is_minus_zero = clock == "-00:00:00" && fraction.bytes().all(|digit| digit == b'0');
    (is_long || has_shape(unsigned, "99:59:59")) && is_digits(fraction) && !is_minus_zero
}

/// The value of this type that a date, a time or a UUID is. `None` for what only MySQL calls a date.
pub(crate) fn typed(text: &str, column_type: ColumnType) -> Option<Value<'static>> {
    let instant = || Timestamp::parse_zoned(text).ok().or_else(|| Some((text.parse().ok()?, 0)));
    match column_type {
        ColumnType::Date => text.parse::<Date>().ok().map(Value::Date),
        ColumnType::Time => text.parse().ok().map(Value::Time),
        ColumnType::Timestamp => text.parse().ok().map(Value::Timestamp),
        ColumnType::TimestampTz => instant().map(|(utc, offset)| Value::TimestampTz(utc, offset)),
        ColumnType::Uuid => parse_uuid(text).map(Value::Uuid),
        _ => None,
    }
}

pub(crate) fn uuid(bytes: [u8; 16]) -> String {
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-")
}

/// Takes only what [`uuid`] gives.
pub(crate) fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    let bytes = hex::decode(text.replace('-', "")).ok()?.try_into().ok()?;
    (uuid(bytes) == text).then_some(bytes)
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A digit in the shape stands for any up to itself.
fn has_shape(text: &str, shape: &str) -> bool {
    let fits = |(byte, most): (u8, u8)| match most {
        b'0'..=b'9' => (b'0'..=most).contains(&byte),
        _ => byte == most,
    };
    text.len() == shape.len() && text.bytes().zip(shape.bytes()).all(fits)
}
