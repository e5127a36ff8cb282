//! The Parquet type of each column, and its cells while they wait.
//!
//! A waiting cell is a 0 for NULL, or a 1 and then its value: a `length u32` and bytes where the type has
//! no size of its own.

use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::Type;
use tjnl_codec::convert::{plain_decimal, scaled, write_text};
use tjnl_model::time::Timestamp;
use tjnl_model::{ColumnType, Value};

use crate::flat::Fidelity;

/// The most digits that a 64-bit integer always holds.
const INT64_DIGITS: u8 = 18;
const MICROS_PER_DAY: u64 = 86_400_000_000;

/// Which of Parquet's types the columns get.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ParquetTypes {
    /// Each column has the logical type that suits it best.
    #[default]
    Native,
    /// UUIDs and times of day are strings, since Spark refuses a file with either type.
    Portable,
}

/// How a column is stored.
#[derive(Clone, Copy, Debug)]
pub(super) enum Storage {
    Boolean,
    Integer { bits: i8 },
    Real,
    Double,
    Decimal { precision: u8, scale: u8 },
    Date,
    Time,
    Timestamp { utc: bool },
    Uuid,
    Binary,
    Text,
}

impl Storage {
    pub(super) fn of(column: ColumnType, types: ParquetTypes) -> Self {
        match column {
            ColumnType::Uuid | ColumnType::Time if types == ParquetTypes::Portable => Self::Text,
            ColumnType::Boolean => Self::Boolean,
            ColumnType::SmallInt => Self::Integer { bits: 16 },
            ColumnType::Integer => Self::Integer { bits: 32 },
            ColumnType::BigInt => Self::Integer { bits: 64 },
            ColumnType::Real => Self::Real,
            ColumnType::Double => Self::Double,
            ColumnType::Decimal(precision, scale) => plain_decimal(precision, scale)
                .map_or(Self::Text, |(precision, scale)| Self::Decimal { precision, scale }),
            ColumnType::Date => Self::Date,
            ColumnType::Time => Self::Time,
            ColumnType::Timestamp => Self::Timestamp { utc: false },
            ColumnType::TimestampTz => Self::Timestamp { utc: true },
            ColumnType::Uuid => Self::Uuid,
            ColumnType::Binary(_) | ColumnType::Blob => Self::Binary,
            _ => Self::Text,
        }
    }

    pub(super) fn field(self, name: &str) -> Result<Type> {
        let (physical, logical) = match self {
            Self::Boolean => (Physical::BOOLEAN, None),
            Self::Integer { bits: 64 } => (Physical::INT64, None),
            Self::Integer { bits } => (Physical::INT32, Some(LogicalType::integer(bits, true))),
            Self::Real => (Physical::FLOAT, None),
            Self::Double => (Physical::DOUBLE, None),
            Self::Decimal { precision, scale } => {
                let wide = precision > INT64_DIGITS;
                let physical = if wide { Physical::FIXED_LEN_BYTE_ARRAY } else { Physical::INT64 };
                return Type::primitive_type_builder(name, physical)
                    .with_logical_type(Some(LogicalType::decimal(scale.into(), precision.into())))
                    .with_precision(precision.into())
                    .with_scale(scale.into())
                    .with_length(if wide { 16 } else { -1 })
                    .build();
            }
            Self::Date => (Physical::INT32, Some(LogicalType::Date)),
            Self::Time => (Physical::INT64, Some(LogicalType::time(false, TimeUnit::MICROS))),
            Self::Timestamp { utc } => {
                (Physical::INT64, Some(LogicalType::timestamp(utc, TimeUnit::MICROS)))
            }
            Self::Uuid => (Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::Uuid)),
            Self::Binary => (Physical::BYTE_ARRAY, None),
            Self::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        };
        Type::primitive_type_builder(name, physical)
            .with_repetition(Repetition::OPTIONAL)
            .with_logical_type(logical)
            .with_length(if let Self::Uuid = self { 16 } else { -1 })
            .build()
    }

    /// Appends the cell for a value that suits the column's type, or the nearest that Parquet has.
    #[inline]
    pub(super) fn push(self, out: &mut Vec<u8>, value: &Value<'_>) -> Fidelity {
        let start = out.len();
        if let Value::Null = value {
            out.push(0);
            return Fidelity::Exact;
        }
        out.push(1);
        match self.push_value(out, value) {
            Some(true) => Fidelity::Exact,
            Some(false) => Fidelity::Inexact,
            None => {
                out[start] = 0;
                Fidelity::Inexact
            }
        }
    }

    /// Returns whether it is exact, or `None`, having written nothing, if there is nothing near.
    #[inline]
    fn push_value(self, out: &mut Vec<u8>, value: &Value<'_>) -> Option<bool> {
        match (self, *value) {
            (Self::Boolean, Value::Bool(flag)) => out.push(flag.into()),
            (Self::Integer { bits: 64 }, Value::Int(number)) => out.extend(number.to_le_bytes()),
            (Self::Integer { .. }, Value::Int(number)) => {
                out.extend(i32::try_from(number).ok()?.to_le_bytes());
            }
            (Self::Real, Value::Real(number)) => out.extend(number.to_le_bytes()),
            (Self::Double, Value::Double(number)) => out.extend(number.to_le_bytes()),
            (Self::Decimal { precision, scale }, _) => {
                let number = scaled(value, precision, scale)?;
                match precision {
                    ..=INT64_DIGITS => out.extend((number.units as i64).to_le_bytes()),
                    _ => out.extend(number.units.to_be_bytes()),
                }
                return Some(number.exact);
            }
            (Self::Date, Value::Date(date)) if date.is_finite() => out.extend(date.0.to_le_bytes()),
            (Self::Time, Value::Time(time)) if time.nanos() / 1000 < MICROS_PER_DAY => {
                out.extend((time.nanos() / 1000).to_le_bytes());
                return Some(time.nanos() % 1000 == 0);
            }
            (Self::Timestamp { .. }, Value::Timestamp(time)) => return push_instant(out, time),
            (Self::Timestamp { .. }, Value::TimestampTz(time, offset)) => {
                return Some(push_instant(out, time)? && offset == 0);
            }
            (Self::Uuid, Value::Uuid(bytes)) => out.extend(bytes),
            (Self::Binary, Value::Binary(bytes)) => {
                counted(out, |out| out.extend_from_slice(bytes))
            }
            (Self::Text, _) => counted(out, |out| write_text(out, value)),
            _ => return None,
        }
        Some(true)
    }
}

/// Appends the cell of a text column, which is NULL if `text` is empty.
pub(super) fn push_note(out: &mut Vec<u8>, text: &[u8]) {
    out.push((!text.is_empty()).into());
    if !text.is_empty() {
        counted(out, |out| out.extend_from_slice(text));
    }
}

fn push_instant(out: &mut Vec<u8>, time: Timestamp) -> Option<bool> {
    let micros =
        time.seconds().checked_mul(1_000_000)?.checked_add((time.nanos() / 1000).into())?;
    out.extend(micros.to_le_bytes());
    Some(time.nanos().is_multiple_of(1000))
}

#[inline]
fn counted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len() + 4;
    out.extend([0; 4]);
    write(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
}
