//! The types of fixed items, and which one a column has by itself.

use std::fmt;
use std::str::FromStr;

use tjnl_model::{Column, ColumnType};

use super::ByteOrder;
use crate::Error;
use crate::convert::{MAX_DIGITS, plain_decimal};
use crate::item::code;

/// The type of a fixed item. It prints as, and parses from, a name such as `packed(12,2)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ItemType {
    /// Text, padded with spaces to this many bytes.
    Char(u16),
    /// A 16-bit count of bytes, then text padded with spaces to this many.
    VarChar(u16),
    /// National text, padded with spaces to twice this many bytes.
    NChar(u16),
    /// A 16-bit count of bytes, then national text padded to twice this many.
    NVarChar(u16),
    /// A 16-bit integer.
    SmallInt,
    /// A 32-bit integer.
    Integer,
    /// A 64-bit integer.
    BigInt,
    /// `+` or `-`, then a byte for each digit of this precision, at this scale.
    Zoned(u8, u8),
    /// Half a byte for each digit of this precision, at this scale, then `C` for plus or `D` for minus.
    Packed(u8, u8),
    /// A 32-bit IEEE float.
    Real,
    /// A 64-bit IEEE float.
    Double,
    /// This many bytes.
    Binary(u16),
    /// A 16-bit count of bytes, then bytes padded with zeros to this many.
    VarBinary(u16),
}

impl ItemType {
    /// The item that a column's own type calls for, with decimals packed. `None` if it has no bound.
    pub fn of(column: &Column) -> Option<Self> {
        let width = |length: u32| u16::try_from(length).ok();
        let varying = || column.source_type.to_ascii_lowercase().contains("var");
        let item = match column.column_type {
            ColumnType::Boolean | ColumnType::SmallInt => Self::SmallInt,
            ColumnType::Integer => Self::Integer,
            ColumnType::BigInt => Self::BigInt,
            ColumnType::Real => Self::Real,
            ColumnType::Double => Self::Double,
            ColumnType::Decimal(precision, scale) => match plain_decimal(precision, scale) {
                Some((precision, scale)) => Self::Packed(precision, scale),
                // A sign, a zero and a point come with the digits.
                None => Self::VarChar(width(
                    u32::from(precision) + u32::from(scale.unsigned_abs()) + 3,
                )?),
            },
            ColumnType::Char(length) => Self::Char(width(length)?),
            ColumnType::VarChar(length) => Self::VarChar(width(length)?),
            ColumnType::NChar(length) => Self::NChar(width(length)?),
            ColumnType::NVarChar(length) => Self::NVarChar(width(length)?),
            ColumnType::Binary(length) if varying() => Self::VarBinary(width(length)?),
            ColumnType::Binary(length) => Self::Binary(width(length)?),
            // Room for a sign and seven digits of year, nine of fraction, and an offset with seconds.
            ColumnType::Date => Self::Char(14),
            ColumnType::Time => Self::Char(18),
            ColumnType::Timestamp => Self::Char(33),
            ColumnType::TimestampTz => Self::Char(42),
            ColumnType::Uuid => Self::Char(36),
            _ => return None,
        };
        item.is_legal().then_some(item)
    }

    /// The item for a column that is given this width: of the column's own kind where that has a width,
    /// and else text.
    pub fn with_width(column: &Column, width: u16) -> Self {
        match (Self::of(column), column.column_type) {
            (Some(Self::Char(_)), _) => Self::Char(width),
            (Some(Self::NChar(_)), _) => Self::NChar(width),
            (Some(Self::Binary(_)), _) => Self::Binary(width),
            (_, ColumnType::NVarChar(_)) => Self::NVarChar(width),
            (_, ColumnType::Binary(_) | ColumnType::Blob) => Self::VarBinary(width),
            _ => Self::VarChar(width),
        }
    }

    /// Its type code.
    pub fn code(self) -> u8 {
        match self {
            Self::Char(_) => code::CHAR,
            Self::VarChar(_) => code::VARCHAR,
            Self::NChar(_) => code::NCHAR,
            Self::NVarChar(_) => code::NVARCHAR,
            Self::SmallInt => code::INT16,
            Self::Integer => code::INT32,
            Self::BigInt => code::INT64,
            Self::Zoned(..) => code::ZONED,
            Self::Packed(..) => code::PACKED,
            Self::Real => code::FLOAT,
            Self::Double => code::DOUBLE,
            Self::Binary(_) => code::BINARY,
            Self::VarBinary(_) => code::VARBINARY,
        }
    }

    /// The length of its data, with the count of a varying one.
    pub fn data_bytes(self) -> usize {
        match self {
            Self::Char(n) | Self::Binary(n) => n.into(),
            Self::VarChar(n) | Self::VarBinary(n) => usize::from(n) + 2,
            Self::NChar(n) => 2 * usize::from(n),
            Self::NVarChar(n) => 2 * usize::from(n) + 2,
            Self::SmallInt => 2,
            Self::Integer | Self::Real => 4,
            Self::BigInt | Self::Double => 8,
            Self::Zoned(precision, _) => usize::from(precision) + 1,
            Self::Packed(precision, _) => usize::from(precision) / 2 + 1,
        }
    }

    /// Whether its data starts with a count of bytes.
    pub fn is_varying(self) -> bool {
        matches!(self, Self::VarChar(_) | Self::NVarChar(_) | Self::VarBinary(_))
    }

    /// Whether it holds national text, which is UTF-16 where the code set is UTF-8.
    pub(crate) fn is_national(self) -> bool {
        matches!(self, Self::NChar(_) | Self::NVarChar(_))
    }

    pub(crate) fn is_text(self) -> bool {
        matches!(self, Self::Char(_) | Self::VarChar(_)) || self.is_national()
    }

    pub(crate) fn is_legal(self) -> bool {
        match self {
            Self::Zoned(p, s) | Self::Packed(p, s) => (1..=MAX_DIGITS).contains(&p) && s <= p,
            Self::NChar(n) | Self::NVarChar(n) => (1..=u16::MAX / 2).contains(&n),
            Self::Char(n) | Self::VarChar(n) | Self::Binary(n) | Self::VarBinary(n) => n > 0,
            _ => true,
        }
    }

    /// Its code, and its length or its precision and scale.
    #[inline]
    pub(crate) fn tag(self, order: ByteOrder) -> [u8; 3] {
        let [a, b] = match self {
            Self::Zoned(precision, scale) | Self::Packed(precision, scale) => [precision, scale],
            Self::VarChar(n) | Self::VarBinary(n) | Self::NChar(n) | Self::NVarChar(n) => {
                order.arrange(n.to_le_bytes())
            }
            _ => order.arrange((self.data_bytes() as u16).to_le_bytes()),
        };
        [self.code(), a, b]
    }
}

impl fmt::Display for ItemType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Char(n) => write!(f, "char({n})"),
            Self::VarChar(n) => write!(f, "varchar({n})"),
            Self::NChar(n) => write!(f, "nchar({n})"),
            Self::NVarChar(n) => write!(f, "nvarchar({n})"),
            Self::Zoned(precision, scale) => write!(f, "zoned({precision},{scale})"),
            Self::Packed(precision, scale) => write!(f, "packed({precision},{scale})"),
            Self::Binary(n) => write!(f, "binary({n})"),
            Self::VarBinary(n) => write!(f, "varbinary({n})"),
            Self::SmallInt => f.write_str("smallint"),
            Self::Integer => f.write_str("integer"),
            Self::BigInt => f.write_str("bigint"),
            Self::Real => f.write_str("real"),
            Self::Double => f.write_str("double"),
        }
    }
}

impl FromStr for ItemType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let plain = text.to_ascii_lowercase().replace(' ', "");
        parse(&plain).filter(|item| item.is_legal()).ok_or_else(|| {
            Error::Setting(format!(
                "{text:?} is not a fixed item; use char(n), varchar(n), binary(n) or varbinary(n) \
                 with n up to 65535, nchar(n) or nvarchar(n) with n up to 32767, packed(p,s) or \
                 zoned(p,s) with p up to 38, smallint, integer, bigint, real or double"
            ))
        })
    }
}

fn parse(text: &str) -> Option<ItemType> {
    let (name, arguments) = match text.split_once('(') {
        Some((name, rest)) => (name, rest.strip_suffix(')')?.split(',').collect()),
        None => (text, Vec::new()),
    };
    let numbers: Vec<u16> = arguments.iter().map(|n| n.parse().ok()).collect::<Option<_>>()?;
    let small = |index: usize| u8::try_from(*numbers.get(index).unwrap_or(&0)).ok();
    Some(match (name, &numbers[..]) {
        ("char", &[n]) => ItemType::Char(n),
        ("varchar", &[n]) => ItemType::VarChar(n),
        ("nchar", &[n]) => ItemType::NChar(n),
        ("nvarchar", &[n]) => ItemType::NVarChar(n),
        ("binary", &[n]) => ItemType::Binary(n),
        ("varbinary", &[n]) => ItemType::VarBinary(n),
        ("zoned", [_] | [_, _]) => ItemType::Zoned(small(0)?, small(1)?),
        ("packed", [_] | [_, _]) => ItemType::Packed(small(0)?, small(1)?),
        ("smallint", []) => ItemType::SmallInt,
        ("integer", []) => ItemType::Integer,
        ("bigint", []) => ItemType::BigInt,
        ("real", []) => ItemType::Real,
        ("double", []) => ItemType::Double,
        _ => return None,
    })
}
