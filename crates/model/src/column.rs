//! Columns and their declared types.

use std::fmt;
use std::str::FromStr;

use crate::Invalid;

/// The type that a column was declared with. Lengths count characters, or bytes for binary.
///
/// It prints as, and parses from, its SQL name, such as `decimal(12,2)`. A length or a precision is at
/// least 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ColumnType {
    /// No type: each value has its own.
    Any,
    /// True or false.
    Boolean,
    /// A 16-bit integer.
    SmallInt,
    /// A 32-bit integer.
    Integer,
    /// A 64-bit integer.
    BigInt,
    /// A 32-bit float.
    Real,
    /// A 64-bit float.
    Double,
    /// An exact number with a precision and a scale.
    Decimal(u16, i16),
    /// An exact number of any precision.
    Numeric,
    /// Text padded to a length.
    Char(u32),
    /// Text up to a length.
    VarChar(u32),
    /// National text padded to a length.
    NChar(u32),
    /// National text up to a length.
    NVarChar(u32),
    /// Text of any length, and every type that travels as its text.
    Text,
    /// Bytes up to a length.
    Binary(u32),
    /// Bytes of any length.
    Blob,
    /// A calendar day.
    Date,
    /// A time of day.
    Time,
    /// A date and time with no zone.
    Timestamp,
    /// An instant.
    TimestampTz,
    /// A UUID.
    Uuid,
    /// A JSON document.
    Json,
}

/// A column of a [`Table`](crate::Table).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Column {
    /// Its name, exactly as the source spells it.
    pub name: String,
    /// Its declared type.
    pub column_type: ColumnType,
    /// Whether it is part of the key that identifies a row.
    pub key: bool,
    /// The source's own name for the type, such as `int4range`. Empty if it has none.
    pub source_type: String,
}

impl Column {
    /// A column outside the key.
    pub fn new(name: impl Into<String>, column_type: ColumnType) -> Self {
        Self { name: name.into(), column_type, key: false, source_type: String::new() }
    }

    /// Sets whether it is part of the key.
    #[must_use]
    pub fn key(mut self, key: bool) -> Self {
        self.key = key;
        self
    }

    /// Sets the source's own name for the type.
    #[must_use]
    pub fn source_type(mut self, name: impl Into<String>) -> Self {
        self.source_type = name.into();
        self
    }
}

impl ColumnType {
    /// Whether it has a length or a precision of 0, and so a name that does not parse.
    pub(crate) fn has_no_room(self) -> bool {
        use ColumnType::*;
        matches!(self, Decimal(0, _) | Char(0) | VarChar(0) | NChar(0) | NVarChar(0) | Binary(0))
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::Decimal(precision, scale) => return write!(f, "decimal({precision},{scale})"),
            Self::Char(n) => return write!(f, "char({n})"),
            Self::VarChar(n) => return write!(f, "varchar({n})"),
            Self::NChar(n) => return write!(f, "nchar({n})"),
            Self::NVarChar(n) => return write!(f, "nvarchar({n})"),
            Self::Binary(n) => return write!(f, "binary({n})"),
            Self::Any => "any",
            Self::Boolean => "boolean",
            Self::SmallInt => "smallint",
            Self::Integer => "integer",
            Self::BigInt => "bigint",
            Self::Real => "real",
            Self::Double => "double",
            Self::Numeric => "numeric",
            Self::Text => "text",
            Self::Blob => "blob",
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp => "timestamp",
            Self::TimestampTz => "timestamptz",
            Self::Uuid => "uuid",
            Self::Json => "json",
        })
    }
}

impl FromStr for ColumnType {
    type Err = Invalid;

    /// Takes the usual SQL spellings, in any letter case.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        parse(&text.to_ascii_lowercase()).ok_or_else(|| {
            Invalid(format!(
                "{text:?} is not a column type; use boolean, smallint, integer, bigint, real, \
                 double, decimal(p,s), numeric, char(n), varchar(n), nchar(n), nvarchar(n), text, \
                 binary(n), blob, date, time, timestamp, timestamptz, uuid, json or any"
            ))
        })
    }
}

fn parse(text: &str) -> Option<ColumnType> {
    use ColumnType::*;
    let (before, arguments, after) = match text.split_once('(') {
        Some((before, rest)) => {
            let (inside, after) = rest.split_once(')')?;
            (before, inside.split(',').map(str::trim).collect(), after)
        }
        None => (text, Vec::new(), ""),
    };
    let words: Vec<_> = before.split_whitespace().chain(after.split_whitespace()).collect();
    let length = |n: &str| n.parse().ok().filter(|&n: &u32| n > 0);
    let precision = |n: &str| n.parse().ok().filter(|&n: &u16| n > 0);
    let digits = |arguments: &[&str]| match arguments {
        [] => true,
        [n] => n.parse::<u8>().is_ok_and(|n| n <= 9),
        _ => false,
    };
    Some(match (words.join(" ").as_str(), arguments.as_slice()) {
        ("any", []) => Any,
        ("boolean" | "bool", []) => Boolean,
        ("smallint" | "int2" | "tinyint", []) => SmallInt,
        ("integer" | "int" | "int4", []) => Integer,
        ("bigint" | "int8", []) => BigInt,
        ("real" | "float4", []) => Real,
        ("double" | "double precision" | "float" | "float8", []) => Double,
        ("decimal" | "numeric", []) => Numeric,
        ("decimal" | "numeric", [p]) => Decimal(precision(p)?, 0),
        ("decimal" | "numeric", [p, s]) => Decimal(precision(p)?, s.parse().ok()?),
        ("text" | "string" | "varchar" | "nvarchar" | "character varying", [] | ["max"]) => Text,
        ("char" | "character", []) => Char(1),
        ("char" | "character", [n]) => Char(length(n)?),
        ("varchar" | "character varying", [n]) => VarChar(length(n)?),
        ("nchar", [n]) => NChar(length(n)?),
        ("nvarchar", [n]) => NVarChar(length(n)?),
        ("blob" | "bytea" | "binary" | "varbinary", [] | ["max"]) => Blob,
        ("binary" | "varbinary", [n]) => Binary(length(n)?),
        ("date", []) => Date,
        ("time" | "time without time zone", n) if digits(n) => Time,
        ("timestamp" | "datetime" | "timestamp without time zone", n) if digits(n) => Timestamp,
        ("timestamptz" | "timestamp with time zone", n) if digits(n) => TimestampTz,
        ("uuid", []) => Uuid,
        ("json" | "jsonb", []) => Json,
        _ => return None,
    })
}
