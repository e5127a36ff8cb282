//! DuckDB's types, and which of them holds the values of two others.

use std::fmt;

use tjnl_codec::convert::{MAX_DIGITS, plain_decimal};
use tjnl_model::ColumnType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Type {
    Boolean,
    SmallInt,
    Integer,
    BigInt,
    Float,
    Double,
    Decimal { precision: u8, scale: u8 },
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Uuid,
    Blob,
    Text,
}

impl Type {
    pub(super) fn of(column: ColumnType) -> Self {
        match column {
            ColumnType::Boolean => Self::Boolean,
            ColumnType::SmallInt => Self::SmallInt,
            ColumnType::Integer => Self::Integer,
            ColumnType::BigInt => Self::BigInt,
            ColumnType::Real => Self::Float,
            ColumnType::Double => Self::Double,
            ColumnType::Decimal(precision, scale) => plain_decimal(precision, scale)
                .map_or(Self::Text, |(precision, scale)| Self::Decimal { precision, scale }),
            ColumnType::Date => Self::Date,
            ColumnType::Time => Self::Time,
            ColumnType::Timestamp => Self::Timestamp,
            ColumnType::TimestampTz => Self::TimestampTz,
            ColumnType::Uuid => Self::Uuid,
            ColumnType::Binary(_) | ColumnType::Blob => Self::Blob,
            _ => Self::Text,
        }
    }

    /// A type that holds every value of both exactly. Text does, where no other will.
    pub(super) fn join(self, other: Self) -> Self {
        use Type::*;
        match (self, other) {
            _ if self == other => self,
            (SmallInt | Integer, SmallInt | Integer) => Integer,
            (SmallInt | Integer | BigInt, SmallInt | Integer | BigInt) => BigInt,
            (SmallInt | Integer | Float | Double, SmallInt | Integer | Float | Double) => Double,
            _ => self.digits().zip(other.digits()).map_or(Text, |(one, other)| {
                let scale = one.1.max(other.1);
                let precision = one.0.max(other.0) + scale;
                if precision <= MAX_DIGITS { Decimal { precision, scale } } else { Text }
            }),
        }
    }

    /// How many digits an exact number has before its point, and after it.
    fn digits(self) -> Option<(u8, u8)> {
        match self {
            Self::SmallInt => Some((5, 0)),
            Self::Integer => Some((10, 0)),
            Self::BigInt => Some((19, 0)),
            Self::Decimal { precision, scale } => Some((precision - scale, scale)),
            _ => None,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::Decimal { precision, scale } => return write!(f, "DECIMAL({precision},{scale})"),
            Self::Boolean => "BOOLEAN",
            Self::SmallInt => "SMALLINT",
            Self::Integer => "INTEGER",
            Self::BigInt => "BIGINT",
            Self::Float => "FLOAT",
            Self::Double => "DOUBLE",
            Self::Date => "DATE",
            Self::Time => "TIME",
            Self::Timestamp => "TIMESTAMP",
            Self::TimestampTz => "TIMESTAMPTZ",
            Self::Uuid => "UUID",
            Self::Blob => "BLOB",
            Self::Text => "VARCHAR",
        })
    }
}
