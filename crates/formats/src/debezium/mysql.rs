//! The types of MySQL and MariaDB that Debezium writes in another form than the one they travel in.

use tjnl_model::Value;
use tjnl_model::time::Time;

use super::encoding::Unfit;
use crate::json::{write_integer, write_value};

#[derive(Clone, Copy, Debug)]
pub(super) enum Type {
    /// This many bytes, the least significant first.
    Bits(usize),
    /// Microseconds, which may be negative or more than a day.
    Time,
    /// A plain number.
    UnsignedBigInt,
}

/// A column's declaration, if its source is one of these servers.
pub(super) fn declaration(source_type: &str) -> Option<&str> {
    source_type.strip_prefix("mysql ").or_else(|| source_type.strip_prefix("mariadb "))
}

/// The number between a declaration's brackets, which is 0 if it has none.
pub(super) fn size(declared: &str) -> u32 {
    declared.split(['(', ')']).nth(1).and_then(|size| size.parse().ok()).unwrap_or(0)
}

impl Type {
    pub(super) fn named(declared: &str) -> Option<Self> {
        match (declared.split('(').next()?, size(declared)) {
            ("bit", bits @ 2..=64) => Some(Self::Bits(bits.div_ceil(8) as usize)),
            ("time", _) => Some(Self::Time),
            ("bigint unsigned", _) => Some(Self::UnsignedBigInt),
            _ => None,
        }
    }

    /// Appends a value that is not NULL.
    pub(super) fn write(self, out: &mut Vec<u8>, value: Value<'_>) -> Result<(), Unfit> {
        let number = match value {
            Value::Int(number) => u64::try_from(number).ok(),
            Value::Decimal(digits) => digits.parse().ok(),
            _ => None,
        };
        match (self, value, number) {
            (Self::Time, Value::Text(text), _) => {
                write_integer(out, micros(text).ok_or(Unfit::OtherKind)?);
            }
            (Self::Bits(bytes), _, Some(bits)) if u128::from(bits) >> (8 * bytes) == 0 => {
                write_value(out, &Value::Binary(&bits.to_le_bytes()[..bytes]));
            }
            (Self::UnsignedBigInt, _, Some(number)) => write_integer(out, number),
            _ => return Err(Unfit::OtherKind),
        }
        Ok(())
    }
}

/// Reads `-838:59:58.9`.
fn micros(text: &str) -> Option<i64> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |text| (-1, text));
    let (hours, rest) = text.split_once(':')?;
    let nanos = format!("00:{rest}").parse::<Time>().ok()?.nanos() as i64;
    let hours = i64::from(hours.parse::<u16>().ok()?);
    (nanos % 1000 == 0).then(|| sign * (hours * 3_600_000_000 + nanos / 1000))
}
