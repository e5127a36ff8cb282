//! Values as Debezium's connectors encode them under their default settings.

use std::borrow::Cow;
use std::fmt;

use num_bigint::BigInt;
use tjnl_codec::convert::write_text;
use tjnl_model::time::Timestamp;
use tjnl_model::{Column, ColumnType, Table, Value};

use super::{mysql, postgres};
use crate::flat::{self, Fidelity};
use crate::json::{write_integer, write_string, write_value};

/// The microseconds that stand for the two infinite timestamps.
const INFINITY_MICROS: i128 = 9_223_372_036_825_200_000;
const NEG_INFINITY_MICROS: i128 = -9_223_372_036_832_400_000;
/// More than any database holds. Turning digits into bytes takes time that grows with their square.
const MAX_DECIMAL_DIGITS: usize = 150_000;

/// How exact numbers are written. It is Debezium's `decimal.handling.mode`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecimalHandling {
    /// The digits as an integer in two's complement, in base64. The column gives the scale.
    #[default]
    Precise,
    /// The number's text, which can also say NaN and the infinities.
    String,
}

/// Why a line cannot say what a record says of a column. It prints to follow the column's name.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Unfit {
    NoOldValue,
    NoNewValue,
    Damaged,
    Decimal,
    TooFine,
    OtherKind,
}

/// How one column's values are written.
#[derive(Clone, Debug)]
pub(super) struct Encoding {
    pub(super) column_type: ColumnType,
    decimals: DecimalHandling,
    /// How many decimal places of a second the column has.
    second_digits: u32,
    /// What its text holds, if that is a type of PostgreSQL which Debezium does not leave as text.
    postgres: Option<Box<postgres::Type>>,
    mysql: Option<mysql::Type>,
}

impl Encoding {
    pub(super) fn of(table: &Table, column: &Column, decimals: DecimalHandling) -> Self {
        if let Some(declared) = mysql::declaration(&column.source_type) {
            let (second_digits, mysql) =
                (mysql::size(declared).min(9), mysql::Type::named(declared));
            return Self { second_digits, mysql, ..Self::new(column.column_type, "", decimals) };
        }
        // SQLite, which has no schemas, takes any words as the name of a type.
        let declared = if table.schema().is_some() { &column.source_type[..] } else { "" };
        Self::new(column.column_type, declared, decimals)
    }

    /// `declared` is the source's name for the type.
    pub(super) fn new(column_type: ColumnType, declared: &str, decimals: DecimalHandling) -> Self {
        let postgres = (column_type == ColumnType::Text)
            .then(|| postgres::Type::named(declared, decimals).map(Box::new));
        let second_digits = match declared.split(['(', ')']).collect::<Vec<_>>()[..] {
            ["datetime" | "smalldatetime"] => 3,
            ["datetime2" | "datetimeoffset" | "time"] => 7,
            ["time" | "timestamp" | "datetime2" | "datetimeoffset", digits, _] => {
                digits.parse().unwrap_or(6).min(9)
            }
            _ => 6,
        };
        Self { column_type, decimals, second_digits, postgres: postgres.flatten(), mysql: None }
    }

    /// Appends a known value.
    pub(super) fn write(&self, out: &mut Vec<u8>, value: Value<'_>) -> Result<(), Unfit> {
        if let Some(kind) = self.mysql.filter(|_| value != Value::Null) {
            return kind.write(out, value);
        }
        let (value, fidelity) = flat::fit(value, self.column_type);
        match (self.column_type, value) {
            _ if fidelity == Fidelity::Inexact => return Err(Unfit::OtherKind),
            (_, Value::InvalidText(_)) => return Err(Unfit::OtherKind),
            (_, Value::Null) | (ColumnType::Any, _) => write_value(out, &value),
            (ColumnType::Decimal(_, scale), _) => self.write_decimal(out, value, Some(scale))?,
            (ColumnType::Numeric, _) => self.write_decimal(out, value, None)?,
            (_, Value::Text(text) | Value::Json(text)) => match &self.postgres {
                Some(kind) => kind.write(out, text)?,
                None => write_string(out, text),
            },
            // What is left here is in a column of text, where a reader would take base64 for the text.
            (_, Value::Binary(_)) if fidelity == Fidelity::WithoutKind && !self.is_binary() => {
                return Err(Unfit::OtherKind);
            }
            _ if fidelity == Fidelity::WithoutKind && !self.is_binary() => {
                out.push(b'"');
                write_text(out, &value);
                out.push(b'"');
            }
            (_, Value::Date(date)) => write_integer(out, date.0),
            (_, Value::Time(time)) => self.write_units(out, time.nanos().into())?,
            (_, Value::Timestamp(time)) => self.write_units(out, nanos(time))?,
            (_, Value::TimestampTz(time, offset)) => self.write_zoned(out, time, offset),
            _ => write_value(out, &value),
        }
        Ok(())
    }

    fn is_binary(&self) -> bool {
        matches!(self.column_type, ColumnType::Binary(_) | ColumnType::Blob)
    }

    /// Writes milliseconds, microseconds or nanoseconds: the coarsest that holds the column's values.
    fn write_units(&self, out: &mut Vec<u8>, nanos: i128) -> Result<(), Unfit> {
        let unit = match self.second_digits {
            ..=3 => 1_000_000,
            4..=6 => 1000,
            _ => 1,
        };
        write_integer(out, nanos / unit);
        if nanos % unit == 0 { Ok(()) } else { Err(Unfit::TooFine) }
    }

    /// Writes ISO 8601 with all the column's decimal places.
    fn write_zoned(&self, out: &mut Vec<u8>, time: Timestamp, offset: i32) {
        out.push(b'"');
        let start = out.len();
        time.write_iso_zoned(offset, out);
        if let Some(clock) = out[start..].iter().position(|&byte| byte == b'T') {
            let seconds_end = start + clock + "T00:00:00".len();
            let is_fraction = |byte: &&u8| byte.is_ascii_digit() || **byte == b'.';
            let written = out[seconds_end..].iter().take_while(is_fraction).count();
            let wanted = if self.second_digits == 0 { 0 } else { 1 + self.second_digits as usize };
            let padding = b".000000000".get(written..wanted).unwrap_or_default();
            out.splice(seconds_end + written..seconds_end + written, padding.iter().copied());
        }
        out.push(b'"');
    }

    /// A column that has no `scale` gives each value its own.
    fn write_decimal(
        &self,
        out: &mut Vec<u8>,
        value: Value<'_>,
        scale: Option<i16>,
    ) -> Result<(), Unfit> {
        let text: Cow<'_, str> = match value {
            Value::Decimal(text) => text.into(),
            Value::Int(number) => number.to_string().into(),
            Value::Real(number) => number.to_string().into(),
            Value::Double(number) => number.to_string().into(),
            _ => return Err(Unfit::OtherKind),
        };
        if self.decimals == DecimalHandling::String {
            let text = match &*text {
                "NaN" => "NAN",
                "Infinity" | "inf" => "POSITIVE_INFINITY",
                "-Infinity" | "-inf" => "NEGATIVE_INFINITY",
                number => number,
            };
            write_string(out, text);
            return Ok(());
        }
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        let fraction = fraction.trim_end_matches('0');
        let places = scale.map_or(fraction.len() as i64, i64::from);
        let bytes = unscaled(whole, fraction, places).ok_or(Unfit::Decimal)?.to_signed_bytes_be();
        if scale.is_none() {
            out.extend_from_slice(b"{\"scale\":");
            write_integer(out, places);
            out.extend_from_slice(b",\"value\":");
        }
        write_value(out, &Value::Binary(&bytes));
        out.extend(scale.is_none().then_some(b'}'));
        Ok(())
    }
}

/// A number as a count of units of this decimal place, if it is a whole count.
fn unscaled(whole: &str, fraction: &str, places: i64) -> Option<BigInt> {
    if whole.len() + fraction.len() > MAX_DECIMAL_DIGITS {
        return None;
    }
    let digits = BigInt::parse_bytes([whole, fraction].concat().as_bytes(), 10)?;
    let shift = places - fraction.len() as i64;
    let power = || BigInt::from(10).pow(shift.unsigned_abs() as u32);
    match shift {
        0 => Some(digits),
        1.. => Some(digits * power()),
        _ => (&digits % power() == BigInt::ZERO).then(|| digits / power()),
    }
}

fn nanos(time: Timestamp) -> i128 {
    match time {
        Timestamp::INFINITY => INFINITY_MICROS * 1000,
        Timestamp::NEG_INFINITY => NEG_INFINITY_MICROS * 1000,
        _ => i128::from(time.seconds()) * 1_000_000_000 + i128::from(time.nanos()),
    }
}

impl fmt::Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoOldValue => {
                "has no old value, and Debezium's readers take back whole rows; have the source \
                 give whole old rows from now on, and extract this batch as JSON Lines"
            }
            Self::NoNewValue => {
                "is unchanged, and its value is not known; have the source give whole rows from \
                 now on, and extract this batch as JSON Lines"
            }
            Self::Damaged => {
                "is damaged, which Debezium's format cannot say; extract this batch as JSON Lines"
            }
            Self::Decimal => {
                "is not a number that the column's scale can hold; extract with the decimal \
                 handling \"string\""
            }
            Self::TooFine => {
                "has more decimal places of a second than Debezium's format gives its column; \
                 extract this batch as JSON Lines"
            }
            Self::OtherKind => {
                "holds a value that Debezium's format cannot give a column of its type; extract \
                 this batch as JSON Lines"
            }
        })
    }
}
