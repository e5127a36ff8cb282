//! Turns the server's text into values, with no allocation once the buffers have grown.

use std::mem;

use tjnl_model::time::{Date, Time, Timestamp};
use tjnl_model::{ColumnType, Fault, Value};

use crate::installation::unexpected;
use crate::layout::Layout;
use crate::pgoutput::Field;

/// Room that one large value may leave behind.
const KEPT_BYTES: usize = 1 << 20;

/// The buffers for one row at a time.
#[derive(Default)]
pub(crate) struct Scratch {
    binary: Vec<u8>,
    values: Vec<Value<'static>>,
}

impl Scratch {
    /// Lends the captured values of a row to `take`. A NULL outside the key stands for `padding`.
    pub(crate) fn with_row<'a, T>(
        &mut self,
        layout: &Layout,
        fields: impl Iterator<Item = Field<'a>> + Clone,
        padding: Value<'static>,
        take: impl FnOnce(&[Value<'_>]) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        if layout.has_binary {
            let bytes = |field| if let Field::Text(text) = field { text.len() / 2 } else { 0 };
            self.reserve(fields.clone().map(bytes).sum());
        }
        let mut values: Vec<Value<'_>> = mem::take(&mut self.values);
        let mut free = self.binary.as_mut_slice();
        let mut count = 0;
        for field in fields {
            if let Some(Some(column)) = layout.columns.get(count) {
                match field {
                    Field::Null if column.key => values.push(Value::Null),
                    Field::Null => values.push(padding),
                    Field::Unchanged => values.push(Value::Unchanged),
                    Field::Text(text) => push(column.column_type, text, &mut free, &mut values),
                }
            }
            count += 1;
        }
        if count != layout.columns.len() {
            return Err(unexpected(format_args!("a row of {count} values for {}", layout.table)));
        }
        let result = take(&values);
        // Collecting in place keeps the allocation and ends the borrows.
        values.clear();
        self.values = values.into_iter().map(|_| Value::Null).collect();
        if self.binary.len() > KEPT_BYTES {
            self.binary = Vec::new();
        }
        result
    }

    pub(crate) fn value<'a>(&'a mut self, column_type: ColumnType, text: &'a [u8]) -> Value<'a> {
        self.reserve(text.len() / 2);
        value(column_type, text, &mut self.binary.as_mut_slice())
    }

    fn reserve(&mut self, bytes: usize) {
        self.binary.resize(bytes.max(self.binary.len()), 0);
    }
}

/// Adds a [`value`]. The usual forms of the commonest types take a shorter way: they need no check for
/// UTF-8, and a value that is first returned goes through memory in pieces.
#[inline(always)]
fn push<'a>(
    column_type: ColumnType,
    bytes: &'a [u8],
    free: &mut &'a mut [u8],
    row: &mut Vec<Value<'a>>,
) {
    use ColumnType as C;
    match column_type {
        C::SmallInt | C::Integer | C::BigInt if let Some(number) = natural(bytes) => {
            row.push(Value::Int(number));
        }
        C::TimestampTz
            if let Some(utc) = bytes.strip_suffix(b"+00").and_then(Timestamp::from_ascii) =>
        {
            row.push(Value::TimestampTz(utc, 0));
        }
        C::Timestamp if let Some(time) = Timestamp::from_ascii(bytes) => {
            row.push(Value::Timestamp(time))
        }
        C::Text | C::VarChar(_) if let Ok(text) = simdutf8::basic::from_utf8(bytes) => {
            row.push(Value::Text(text));
        }
        C::Decimal(..) if let Ok(text) = str::from_utf8(bytes) => row.push(Value::Decimal(text)),
        _ => row.push(value(column_type, bytes, free)),
    }
}

/// A number of up to 18 digits, with no sign.
#[inline]
fn natural(digits: &[u8]) -> Option<i64> {
    let add =
        |number, digit: &u8| digit.is_ascii_digit().then(|| number * 10 + i64::from(digit - b'0'));
    (1..=18).contains(&digits.len()).then(|| digits.iter().try_fold(0, add))?
}

/// Text that is not of its type stays text, so that nothing is lost.
fn value<'a>(column_type: ColumnType, bytes: &'a [u8], free: &mut &'a mut [u8]) -> Value<'a> {
    let Ok(text) = simdutf8::basic::from_utf8(bytes) else {
        return Value::InvalidText(bytes);
    };
    let typed = match column_type {
        ColumnType::Boolean => matches!(text, "t" | "f").then(|| Value::Bool(text == "t")),
        ColumnType::SmallInt | ColumnType::Integer | ColumnType::BigInt => {
            text.parse().ok().map(Value::Int)
        }
        ColumnType::Real => text.parse().ok().map(Value::Real),
        ColumnType::Double => text.parse().ok().map(Value::Double),
        ColumnType::Decimal(..) | ColumnType::Numeric => Some(Value::Decimal(text)),
        ColumnType::Blob => binary(text, free).map(Value::Binary),
        ColumnType::Date => date(text).map(Value::Date),
        ColumnType::Time => text.parse().ok().map(Value::Time),
        ColumnType::Timestamp => timestamp(text, "").map(Value::Timestamp),
        ColumnType::TimestampTz => timestamp(text, "+00").map(|utc| Value::TimestampTz(utc, 0)),
        ColumnType::Uuid => uuid(text).map(Value::Uuid),
        _ => None,
    };
    typed.unwrap_or(Value::Text(text))
}

fn binary<'a>(text: &str, free: &mut &'a mut [u8]) -> Option<&'a [u8]> {
    let digits = text.strip_prefix("\\x")?;
    let bytes = free.split_off_mut(..digits.len() / 2)?;
    hex::decode_to_slice(digits, bytes).ok()?;
    Some(bytes)
}

fn uuid(text: &str) -> Option<[u8; 16]> {
    let mut digits = text.chars().filter(|&c| c != '-');
    let number = digits.try_fold(0, |n: u128, c| Some(n << 4 | u128::from(c.to_digit(16)?)))?;
    (text.len() == 36).then(|| number.to_be_bytes())
}

fn date(text: &str) -> Option<Date> {
    match text.strip_suffix(" BC") {
        Some(day) => before_christ(day),
        None => text.parse().ok(),
    }
}

/// The server has no year 0, so its 1 BC is our year 0.
fn before_christ(text: &str) -> Option<Date> {
    let (year, rest) = text.split_once('-')?;
    let (month, day) = rest.split_once('-')?;
    let year = 1 - i32::from(year.parse::<u16>().ok()?);
    Date::from_civil(year, month.parse().ok()?, day.parse().ok()?)
}

fn timestamp(text: &str, zone: &str) -> Option<Timestamp> {
    let Some(text) = text.strip_suffix(" BC") else {
        return text.strip_suffix(zone).or(text.ends_with('y').then_some(text))?.parse().ok();
    };
    let (day, time) = text.strip_suffix(zone)?.split_once(' ')?;
    Some(Timestamp::from_parts(before_christ(day)?, time.parse::<Time>().ok()?))
}
