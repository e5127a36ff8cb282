//! Which items are too narrow for some value of their columns.

use std::fmt;

use tjnl_model::{Column, ColumnType};

use super::ItemType;
use crate::CodeSet;

/// How a column's values can overflow its item. It prints to follow "it".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overflow {
    /// The longest takes this many bytes, and the item has fewer.
    Bytes(u64),
    /// Some have more digits, before or after the point, than the item holds.
    Digits,
    /// Nothing bounds them.
    Unbounded,
}

impl fmt::Display for Overflow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(bytes) => write!(f, "can take {bytes} bytes"),
            Self::Digits => f.write_str("can have more digits"),
            Self::Unbounded => f.write_str("has no bound"),
        }
    }
}

impl ItemType {
    /// How a value of `column` can be too large for this item, if one can. `is_enforced` says whether
    /// the source holds values to their declared lengths and precisions, which SQLite does not.
    pub fn overflow(
        self,
        column: &Column,
        code_set: CodeSet,
        is_enforced: bool,
    ) -> Option<Overflow> {
        use ColumnType as C;
        let is_binary = matches!(self, Self::Binary(_) | Self::VarBinary(_));
        if !self.is_text() && !is_binary {
            let holds = match (self, column.column_type) {
                (Self::Double, C::Real | C::Double) => true,
                (Self::Real, C::Real) => is_enforced,
                (_, column) => self.digits().zip(digits(column, is_enforced)).is_some_and(
                    |((most, places), (largest, needed))| most >= largest && places >= needed,
                ),
            };
            return (!holds).then_some(Overflow::Digits);
        }
        let is_utf16 = self.is_national() && code_set == CodeSet::Utf8;
        let character_bytes = if code_set == CodeSet::Utf8 || is_binary { 4 } else { 2 };
        let ascii = |characters: u64| if is_utf16 { 2 * characters } else { characters };
        let longest = match column.column_type {
            _ if !is_enforced => return Some(Overflow::Unbounded),
            C::Char(n) | C::VarChar(n) | C::NChar(n) | C::NVarChar(n) => {
                u64::from(n) * character_bytes
            }
            C::Binary(n) => n.into(),
            C::Uuid if is_binary => 16,
            C::Boolean => ascii(5),
            C::SmallInt => ascii(6),
            C::Integer => ascii(11),
            C::BigInt => ascii(20),
            C::Real | C::Double => ascii(24),
            C::Decimal(precision, scale) => {
                ascii(u64::from(precision) + u64::from(scale.unsigned_abs()) + 3)
            }
            _ => match Self::of(column) {
                Some(own) => ascii(own.data_bytes() as u64),
                None => return Some(Overflow::Unbounded),
            },
        };
        let room = self.data_bytes() - if self.is_varying() { 2 } else { 0 };
        (longest > room as u64).then_some(Overflow::Bytes(longest))
    }

    /// The largest whole number that it holds with all below, and its decimal places.
    fn digits(self) -> Option<(u128, u32)> {
        Some(match self {
            Self::SmallInt => (i16::MAX as u128, 0),
            Self::Integer => (i32::MAX as u128, 0),
            Self::BigInt => (i64::MAX as u128, 0),
            Self::Real => (1 << f32::MANTISSA_DIGITS, 0),
            Self::Double => (1 << f64::MANTISSA_DIGITS, 0),
            Self::Zoned(p, s) | Self::Packed(p, s) => (nines(p.checked_sub(s)?.into())?, s.into()),
            _ => return None,
        })
    }
}

/// The whole part of a column's largest number, and its decimal places.
fn digits(column: ColumnType, is_enforced: bool) -> Option<(u128, u32)> {
    Some(match column {
        ColumnType::Boolean if is_enforced => (1, 0),
        ColumnType::SmallInt if is_enforced => (i16::MAX as u128, 0),
        ColumnType::Integer if is_enforced => (i32::MAX as u128, 0),
        ColumnType::Boolean | ColumnType::SmallInt | ColumnType::Integer | ColumnType::BigInt => {
            (i64::MAX as u128, 0)
        }
        ColumnType::Decimal(precision, scale) if is_enforced => {
            let whole = u32::try_from(i32::from(precision) - i32::from(scale)).unwrap_or(0);
            (nines(whole)?, u32::try_from(scale).unwrap_or(0))
        }
        _ => return None,
    })
}

fn nines(digits: u32) -> Option<u128> {
    Some(10_u128.checked_pow(digits)? - 1)
}
