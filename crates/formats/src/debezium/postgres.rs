//! The types of PostgreSQL that travel as their text, and that Debezium gives another shape.

use tjnl_model::time::{Time, Timestamp};
use tjnl_model::{ColumnType, Value};

use super::encoding::{DecimalHandling, Encoding, Unfit};
use crate::json::{write_integer, write_value};

const MICROS_PER_DAY: i128 = 86_400_000_000;
/// Debezium counts a month as a twelfth of 365.25 days.
const MICROS_PER_MONTH: i128 = MICROS_PER_DAY * 1461 / 48;

#[derive(Clone, Debug)]
pub(super) enum Type {
    /// A JSON array of such elements.
    Array(Encoding),
    /// A boolean.
    Bit,
    /// Bytes, the least significant first.
    Bits,
    /// Microseconds.
    Interval,
    /// Such a decimal.
    Money(Encoding),
    /// The time of day in UTC.
    TimeWithZone,
}

impl Type {
    /// `declared` is the name that `format_type` gives.
    pub(super) fn named(declared: &str, decimals: DecimalHandling) -> Option<Self> {
        // Boxes are the one type whose arrays have another separator than the comma.
        if let Some(element) = declared.strip_suffix("[]").filter(|element| *element != "box") {
            let column_type = element.parse().unwrap_or(ColumnType::Text);
            return Some(Self::Array(Encoding::new(column_type, element, decimals)));
        }
        Some(match declared.split(['(', ' ']).next()? {
            "bit" if declared == "bit(1)" => Self::Bit,
            "bit" if declared.starts_with("bit(") => Self::Bits,
            "interval" => Self::Interval,
            "money" => Self::Money(Encoding::new(ColumnType::Decimal(19, 2), "", decimals)),
            "time" if declared.ends_with(" with time zone") => Self::TimeWithZone,
            _ => return None,
        })
    }

    pub(super) fn write(&self, out: &mut Vec<u8>, text: &str) -> Result<(), Unfit> {
        match self {
            Self::Array(element) => write_array(out, element, text)?,
            Self::Bit => write_value(out, &Value::Bool(text == "1")),
            Self::Bits => {
                let byte = |bits: &[u8]| bits.iter().fold(0, |byte, bit| byte << 1 | bit & 1);
                let bytes: Vec<_> = text.as_bytes().rchunks(8).map(byte).collect();
                write_value(out, &Value::Binary(&bytes));
            }
            Self::Interval => write_integer(out, interval_micros(text).ok_or(Unfit::OtherKind)?),
            Self::Money(decimal) => match dollars(text) {
                Some(amount) => decimal.write(out, Value::Decimal(&amount))?,
                None => write_value(out, &Value::Text(text)),
            },
            Self::TimeWithZone => {
                let time = time_in_utc(text).ok_or(Unfit::OtherKind)?;
                out.push(b'"');
                time.write_iso(out);
                out.extend_from_slice(b"Z\"");
            }
        }
        Ok(())
    }
}

/// Reads `{a,"b c",NULL}`, to any depth. Bounds before it have no place in JSON, and are refused.
fn write_array(out: &mut Vec<u8>, element: &Encoding, text: &str) -> Result<(), Unfit> {
    if !text.starts_with('{') {
        return Err(Unfit::OtherKind);
    }
    let mut rest = text;
    while let Some(first) = rest.bytes().next() {
        let length = match first {
            b'{' | b'}' | b',' => {
                out.push(if first == b'{' {
                    b'['
                } else if first == b'}' {
                    b']'
                } else {
                    b','
                });
                1
            }
            b'"' => {
                let (text, length) = unquoted(rest).ok_or(Unfit::OtherKind)?;
                write_element(out, element, &text)?;
                length
            }
            _ => {
                let length = rest.find([',', '}']).ok_or(Unfit::OtherKind)?;
                match &rest[..length] {
                    "NULL" => write_value(out, &Value::Null),
                    text => write_element(out, element, text)?,
                }
                length
            }
        };
        rest = &rest[length..];
    }
    Ok(())
}

/// The quoted element that `text` starts with, and how many bytes it takes there.
fn unquoted(text: &str) -> Option<(String, usize)> {
    let (mut element, mut characters) = (String::new(), text.char_indices().skip(1));
    loop {
        match characters.next()? {
            (index, '"') => return Some((element, index + 1)),
            (_, '\\') => element.push(characters.next()?.1),
            (_, character) => element.push(character),
        }
    }
}

fn write_element(out: &mut Vec<u8>, element: &Encoding, text: &str) -> Result<(), Unfit> {
    let bytes;
    let value = match element.column_type {
        ColumnType::Boolean => Some(Value::Bool(text == "t")),
        ColumnType::SmallInt | ColumnType::Integer | ColumnType::BigInt => {
            text.parse().ok().map(Value::Int)
        }
        ColumnType::Real => text.parse().ok().map(Value::Real),
        ColumnType::Double => text.parse().ok().map(Value::Double),
        ColumnType::Decimal(..) | ColumnType::Numeric => Some(Value::Decimal(text)),
        ColumnType::Blob => {
            bytes = text.strip_prefix("\\x").and_then(|digits| hex::decode(digits).ok());
            bytes.as_deref().map(Value::Binary)
        }
        ColumnType::Date => text.parse().ok().map(Value::Date),
        ColumnType::Time => text.parse().ok().map(Value::Time),
        ColumnType::Timestamp => text.parse().ok().map(Value::Timestamp),
        ColumnType::TimestampTz => {
            Timestamp::parse_zoned(text).ok().map(|(time, _)| Value::TimestampTz(time, 0))
        }
        ColumnType::Uuid => {
            let number = u128::from_str_radix(&text.replace('-', ""), 16);
            number.ok().map(|number| Value::Uuid(number.to_be_bytes()))
        }
        _ => Some(Value::Text(text)),
    };
    element.write(out, value.ok_or(Unfit::OtherKind)?)
}

/// Reads `-$1,234.50`. What the marks mean in the text of another locale is not known here.
fn dollars(text: &str) -> Option<String> {
    let (sign, unsigned) = text.strip_prefix('-').map_or(("", text), |rest| ("-", rest));
    let (whole, cents) = unsigned.strip_prefix('$')?.split_once('.')?;
    let whole = whole.replace(',', "");
    let is_amount =
        cents.len() == 2 && whole.bytes().chain(cents.bytes()).all(|b| b.is_ascii_digit());
    is_amount.then(|| format!("{sign}{whole}.{cents}"))
}

/// Reads ISO 8601, such as `P1M-2DT3.5S`.
fn interval_micros(text: &str) -> Option<i128> {
    let (mut total, mut is_clock) = (0, false);
    for part in text.strip_prefix('P')?.split_inclusive(|c: char| c.is_ascii_uppercase()) {
        let (number, letter) = part.split_at_checked(part.len() - 1)?;
        let unit = match (letter, is_clock) {
            ("T", false) => {
                is_clock = true;
                continue;
            }
            ("Y", false) => 12 * MICROS_PER_MONTH,
            ("M", false) => MICROS_PER_MONTH,
            ("D", false) => MICROS_PER_DAY,
            ("H", true) => 3_600_000_000,
            ("M", true) => 60_000_000,
            ("S", true) => 1_000_000,
            _ => return None,
        };
        let millionths = tjnl_codec::convert::scaled(&Value::Decimal(number), 18, 6)?.units;
        total += millionths * unit / 1_000_000;
    }
    Some(total)
}

/// Reads `12:00:00+09`.
fn time_in_utc(text: &str) -> Option<Time> {
    let (instant, _) = Timestamp::parse_zoned(&format!("2000-01-01T{text}")).ok()?;
    let seconds = instant.seconds().rem_euclid(86_400) as u64;
    Time::from_nanos(seconds * 1_000_000_000 + u64::from(instant.nanos()))
}
