//! The types of columns: read from their names, and written as SQL.
//!
//! A source's name for a type is outside text. Only what is parsed here is ever written.

use tjnl_mysql_connect::{Flavor, quote_text};
use tjnl_mysql_rows::Charset;

use crate::names::joined;

/// The comment of a [loose](Kind::Loose) column.
pub(crate) const LOOSE_MARK: &str = "tjnl_text";
pub(crate) const UNICODE: &str = "utf8mb4";
pub(crate) const MAX_DIGITS: u8 = 65;
/// The prefixes of the integers, the texts and the blobs, by the bytes of their values or lengths.
const INTEGERS: [(u8, &str); 5] = [(1, "tiny"), (2, "small"), (3, "medium"), (4, ""), (8, "big")];
const LARGE: [(u8, &str); 4] = [(1, "tiny"), (2, ""), (3, "medium"), (4, "long")];
const SHAPES: &str = "geometry point linestring polygon multipoint multilinestring multipolygon \
    geometrycollection";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Integer {
        bytes: u8,
        is_unsigned: bool,
    },
    Bit(u8),
    Year,
    /// With the digits before the point, and those after it.
    Decimal {
        whole: u8,
        scale: u8,
    },
    /// `FLOAT(M,D)` rounds to its `decimals`.
    Float {
        is_double: bool,
        decimals: Option<u8>,
    },
    Date,
    /// These three have the digits of a second's fraction.
    DateTime(u8),
    Timestamp(u8),
    Time(u8),
    Text {
        size: Size,
        charset: String,
    },
    Bytes(Size),
    Labels {
        is_set: bool,
        labels: Vec<String>,
        charset: String,
    },
    /// MySQL's. MariaDB's is text.
    Json,
    Uuid,
    /// `inet4` or `inet6`.
    Address(&'static str),
    /// A spatial type or a vector. It takes and gives its bytes.
    Opaque(String),
    /// Text or bytes that bear [`LOOSE_MARK`], and so hold a value of any type as its text.
    Loose {
        size: Size,
        is_binary: bool,
    },
    /// It can be read as text, and takes no value.
    Unknown,
}

/// In characters for text, unless it is large.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Size {
    Fixed(u32),
    Varying(u32),
    /// With the bytes of its length.
    Large(u8),
}

impl Size {
    pub(crate) const LARGEST: Self = Self::Large(4);

    /// In bytes if it is large.
    pub(crate) fn limit(self) -> u64 {
        match self {
            Self::Fixed(length) | Self::Varying(length) => length.into(),
            Self::Large(bytes) => (1 << (8 * bytes)) - 1,
        }
    }

    fn name(self, fixed: &str, large: &str) -> String {
        match self {
            Self::Fixed(length) => format!("{fixed}({length})"),
            Self::Varying(length) => format!("var{fixed}({length})"),
            Self::Large(bytes) => format!("{}{large}", prefix(&LARGE, bytes)),
        }
    }
}

impl Kind {
    pub(crate) const UNSIGNED: Self = Self::Integer { bytes: 8, is_unsigned: true };
    pub(crate) const DOUBLE: Self = Self::Float { is_double: true, decimals: None };

    pub(crate) fn unicode(size: Size) -> Self {
        Self::Text { size, charset: UNICODE.to_owned() }
    }

    /// Reads a type as the catalog spells it. Text ends in its `character set`.
    pub(crate) fn parse(text: &str) -> Self {
        parse(text).unwrap_or(Self::Unknown)
    }

    pub(crate) fn charset(&self) -> Option<&str> {
        match self {
            Self::Text { charset, .. } | Self::Labels { charset, .. } => Some(charset),
            _ => None,
        }
    }

    pub(crate) fn fraction_digits(&self) -> Option<u8> {
        match *self {
            Self::DateTime(digits) | Self::Timestamp(digits) | Self::Time(digits) => Some(digits),
            _ => None,
        }
    }

    pub(crate) fn has_bytes(&self) -> bool {
        matches!(self, Self::Bytes(_) | Self::Opaque(_) | Self::Loose { is_binary: true, .. })
    }

    /// What it takes of an index's entry at most. `None` if an index can have only its start.
    pub(crate) fn index_bytes(&self) -> Option<u64> {
        let bounded = |size: Size, each: u64| match size {
            Size::Large(_) => None,
            _ => Some(size.limit() * each),
        };
        match self {
            Self::Integer { bytes, .. } => Some((*bytes).into()),
            Self::Text { size, charset } => bounded(*size, character_bytes(charset)),
            Self::Bytes(size) | Self::Loose { size, is_binary: true } => bounded(*size, 1),
            Self::Loose { size, .. } => bounded(*size, 4),
            Self::Json | Self::Opaque(_) | Self::Unknown => None,
            Self::Decimal { .. } | Self::Uuid | Self::Address(_) => Some(30),
            _ => Some(8),
        }
    }

    /// The part of a column's definition that follows its name. Text compares by its bytes.
    pub(crate) fn sql(&self, flavor: Flavor) -> String {
        let exact = |charset: &str| match flavor {
            Flavor::MariaDb => format!("CHARACTER SET {charset} COLLATE {charset}_nopad_bin"),
            Flavor::MySql if charset == UNICODE => {
                format!("CHARACTER SET {charset} COLLATE {charset}_0900_bin")
            }
            Flavor::MySql => padded(charset),
        };
        match self {
            Self::Integer { bytes, is_unsigned } => {
                let sign = if *is_unsigned { " unsigned" } else { "" };
                format!("{}int{sign}", prefix(&INTEGERS, *bytes))
            }
            Self::Bit(bits) => format!("bit({bits})"),
            Self::Year => "year".to_owned(),
            Self::Decimal { whole, scale } => format!("decimal({},{scale})", whole + scale),
            Self::Float { is_double, .. } => if *is_double { "double" } else { "float" }.to_owned(),
            Self::Date => "date".to_owned(),
            Self::DateTime(digits) => format!("datetime({digits})"),
            Self::Timestamp(digits) => format!("timestamp({digits})"),
            Self::Time(digits) => format!("time({digits})"),
            Self::Text { size: size @ Size::Fixed(_), charset } => {
                format!("{} {}", size.name("char", "text"), padded(charset))
            }
            Self::Text { size, charset } => {
                format!("{} {}", size.name("char", "text"), exact(charset))
            }
            Self::Bytes(size) => size.name("binary", "blob"),
            Self::Labels { is_set, labels, charset } => {
                let list = joined(labels, ",", |label| quote_text(label));
                format!("{}({list}) {}", if *is_set { "set" } else { "enum" }, padded(charset))
            }
            Self::Json => "json".to_owned(),
            Self::Uuid => "uuid".to_owned(),
            Self::Address(name) => (*name).to_owned(),
            Self::Opaque(name) => name.clone(),
            Self::Loose { size, is_binary } => {
                let plain = if *is_binary { Self::Bytes(*size) } else { Self::unicode(*size) };
                format!("{} COMMENT '{LOOSE_MARK}'", plain.sql(flavor))
            }
            Self::Unknown => Self::unicode(Size::LARGEST).sql(flavor),
        }
    }
}

/// For values that never end in a space.
fn padded(charset: &str) -> String {
    format!("CHARACTER SET {charset} COLLATE {charset}_bin")
}

fn character_bytes(charset: &str) -> u64 {
    match charset {
        "ascii" | "latin1" => 1,
        "utf8mb3" => 3,
        _ => 4,
    }
}

fn prefix(prefixes: &[(u8, &'static str)], bytes: u8) -> &'static str {
    prefixes.iter().find(|(size, _)| *size == bytes).map_or("", |(_, prefix)| prefix)
}

fn parse(text: &str) -> Option<Kind> {
    let (name, rest) = text.split_at(text.find(['(', ' ']).unwrap_or(text.len()));
    let (inside, rest) = match rest.strip_prefix('(') {
        Some(rest) => rest.rsplit_once(')')?,
        None => ("", rest),
    };
    let charset = || {
        let name = rest.rsplit_once(" character set ")?.1;
        let name = if name == "utf8" { "utf8mb3" } else { name };
        Charset::named(name).map(|_| name.to_owned())
    };
    let sized = |prefixes: &[(u8, &str)], end: &str| {
        let start = name.strip_suffix(end)?;
        prefixes.iter().find(|(_, prefix)| *prefix == start).map(|(bytes, _)| *bytes)
    };
    let fraction =
        || if inside.is_empty() { Some(0) } else { inside.parse().ok().filter(|&n| n <= 6) };
    let length = || inside.parse().ok();
    Some(match name {
        "bit" => Kind::Bit(inside.parse().ok().filter(|bits| (1..=64).contains(bits))?),
        "year" if inside != "2" => Kind::Year,
        "decimal" => {
            let (digits, scale) = inside.split_once(',')?;
            let digits: u8 = digits.parse().ok().filter(|&digits| digits <= MAX_DIGITS)?;
            let scale = scale.parse().ok()?;
            Kind::Decimal { whole: digits.checked_sub(scale)?, scale }
        }
        "float" | "double" => Kind::Float {
            is_double: name == "double",
            decimals: inside.split_once(',').map(|(_, digits)| digits.parse()).transpose().ok()?,
        },
        "date" => Kind::Date,
        "datetime" => Kind::DateTime(fraction()?),
        "timestamp" => Kind::Timestamp(fraction()?),
        "time" => Kind::Time(fraction()?),
        "char" => Kind::Text { size: Size::Fixed(length()?), charset: charset()? },
        "varchar" => Kind::Text { size: Size::Varying(length()?), charset: charset()? },
        "binary" => Kind::Bytes(Size::Fixed(length()?)),
        "varbinary" => Kind::Bytes(Size::Varying(length()?)),
        "enum" | "set" => {
            Kind::Labels { is_set: name == "set", labels: labels(inside)?, charset: charset()? }
        }
        "json" => Kind::Json,
        "uuid" => Kind::Uuid,
        "inet4" => Kind::Address("inet4"),
        "inet6" => Kind::Address("inet6"),
        "vector" => Kind::Opaque(format!("vector({})", length()?)),
        "geomcollection" => Kind::Opaque("geometrycollection".to_owned()),
        _ if SHAPES.split(' ').any(|shape| shape == name) => Kind::Opaque(name.to_owned()),
        _ if name.ends_with("text") => {
            Kind::Text { size: Size::Large(sized(&LARGE, "text")?), charset: charset()? }
        }
        _ if name.ends_with("blob") => Kind::Bytes(Size::Large(sized(&LARGE, "blob")?)),
        _ => Kind::Integer {
            bytes: sized(&INTEGERS, "int")?,
            is_unsigned: rest.contains("unsigned"),
        },
    })
}

/// Reads `'a','it''s'`.
fn labels(list: &str) -> Option<Vec<String>> {
    let mut rest = list.strip_prefix('\'')?.strip_suffix('\'')?.chars();
    let (mut labels, mut label) = (Vec::new(), String::new());
    while let Some(character) = rest.next() {
        match character {
            '\'' => match rest.next()? {
                '\'' => label.push('\''),
                ',' if rest.next()? == '\'' => labels.push(std::mem::take(&mut label)),
                _ => return None,
            },
            '\\' => label.push(match rest.next()? {
                '0' => '\0',
                'n' => '\n',
                'r' => '\r',
                other => other,
            }),
            other => label.push(other),
        }
    }
    labels.push(label);
    Some(labels)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_understood_of_a_type_reaches_sql() {
        for text in [
            "int); DROP TABLE t; --",
            "bit(1); DROP TABLE t; --)",
            "char(1) character set latin1; DROP TABLE t",
            "enum('a'); DROP TABLE t; --') character set latin1",
            "enum('a\\') character set latin1",
            "decimal(200,100)",
            "vector(1), x int",
        ] {
            let sql = Kind::parse(text).sql(Flavor::MySql);
            assert!(!sql.contains([';', ',', '\\']), "{sql}");
        }
        let labels = Kind::parse(r"set('it''s','a\\','),(','') character set utf8");
        assert_eq!(
            labels.sql(Flavor::MySql),
            r"set('it''s','a\\','),(','') CHARACTER SET utf8mb3 COLLATE utf8mb3_bin"
        );
    }
}
