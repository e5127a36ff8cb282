//! A column's type, as far as both a table map and the catalog tell it.

use tjnl_model::ColumnType;

use crate::charset::Charset;
use crate::labels::Labels;

/// The geometry types, by their numbers in a table map.
pub(crate) const GEOMETRIES: [&str; 8] = [
    "geometry",
    "point",
    "linestring",
    "polygon",
    "multipoint",
    "multilinestring",
    "multipolygon",
    "geometrycollection",
];
/// The integer types, and their bytes.
pub(crate) const INTEGERS: [(&str, u8); 5] =
    [("tinyint", 1), ("smallint", 2), ("mediumint", 3), ("int", 4), ("bigint", 8)];
/// How the names of TEXT and BLOB types start, for a length of one to four bytes.
pub(crate) const BLOB_SIZES: [&str; 4] = ["tiny", "", "medium", "long"];

/// What a column holds. A temporal type has its decimal places of a second.
#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Integer {
        bytes: u8,
        is_unsigned: bool,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    Float,
    Double,
    Bit(u8),
    Year,
    Date,
    Time(u8),
    DateTime(u8),
    Timestamp(u8),
    String {
        size: Size,
        charset: &'static Charset,
        is_compressed: bool,
    },
    Enum(Labels),
    Set(Labels),
    /// MySQL's binary form.
    Json,
    Geometry(&'static str),
    Vector(u32),
}

/// How long a string may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Size {
    /// CHAR and BINARY, in characters.
    Fixed(u32),
    /// VARCHAR and VARBINARY, in characters.
    Varying(u32),
    /// TEXT and BLOB, by the bytes of their length: one to four.
    Blob(u8),
}

/// A type of MariaDB that its log gives as a plain string.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Guise {
    Uuid,
    Inet4,
    Inet6,
    Json,
    Vector(u32),
}

impl Kind {
    /// Whether its numbers are in range. The decoders rely on that.
    pub(crate) fn is_possible(&self) -> bool {
        match *self {
            Self::Decimal { precision, scale } => {
                (1..=65).contains(&precision) && scale <= precision
            }
            Self::Bit(bits) => (1..=64).contains(&bits),
            Self::Time(digits) | Self::DateTime(digits) | Self::Timestamp(digits) => digits <= 6,
            Self::String { size: Size::Blob(bytes), .. } => (1..=4).contains(&bytes),
            Self::String { size: Size::Fixed(length) | Size::Varying(length), .. }
            | Self::Vector(length) => length <= 65_535,
            Self::Set(ref labels) => labels.count() <= 64,
            _ => true,
        }
    }

    pub(crate) fn column_type(&self) -> ColumnType {
        match *self {
            Self::Integer { bytes, is_unsigned } => holding(8 * bytes - u8::from(!is_unsigned)),
            Self::Decimal { precision, scale } => {
                ColumnType::Decimal(precision.into(), scale.into())
            }
            Self::Float => ColumnType::Real,
            Self::Double => ColumnType::Double,
            Self::Bit(1) => ColumnType::Boolean,
            Self::Bit(bits) => holding(bits),
            Self::Year => ColumnType::SmallInt,
            Self::Date => ColumnType::Date,
            // It is a span of up to 838 hours either way, which no time of day holds.
            Self::Time(0) => ColumnType::VarChar(10),
            Self::Time(digits) => ColumnType::VarChar(11 + u32::from(digits)),
            Self::DateTime(_) => ColumnType::Timestamp,
            Self::Timestamp(_) => ColumnType::TimestampTz,
            // The server allows CHAR(0), and the model does not.
            Self::String { size, charset, .. } => match (size, charset.is_binary()) {
                (Size::Fixed(n) | Size::Varying(n), true) => ColumnType::Binary(n.max(1)),
                (Size::Fixed(n), false) => ColumnType::Char(n.max(1)),
                (Size::Varying(n), false) => ColumnType::VarChar(n.max(1)),
                (Size::Blob(_), true) => ColumnType::Blob,
                (Size::Blob(_), false) => ColumnType::Text,
            },
            Self::Enum(ref labels) | Self::Set(ref labels) if labels.charset.is_binary() => {
                ColumnType::Blob
            }
            Self::Enum(_) | Self::Set(_) => ColumnType::Text,
            Self::Json => ColumnType::Json,
            Self::Geometry(_) => ColumnType::Blob,
            Self::Vector(dimensions) => ColumnType::Binary(4 * dimensions.max(1)),
        }
    }

    /// How a table that holds the same values would declare it.
    pub(crate) fn declaration(&self) -> String {
        let temporal = |name: &str, digits| match digits {
            0 => name.to_owned(),
            _ => format!("{name}({digits})"),
        };
        let labelled = |name, labels: &Labels, otherwise| match labels.list() {
            Some(list) => format!("{name}({list}) character set {}", labels.charset.name),
            None => declare_string(otherwise, labels.charset),
        };
        match *self {
            Self::Integer { bytes, is_unsigned } => {
                let name = INTEGERS.iter().find(|integer| integer.1 == bytes);
                let sign = if is_unsigned { " unsigned" } else { "" };
                format!("{}{sign}", name.map_or("bigint", |integer| integer.0))
            }
            Self::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
            Self::Float => "float".to_owned(),
            Self::Double => "double".to_owned(),
            Self::Bit(bits) => format!("bit({bits})"),
            Self::Year => "year".to_owned(),
            Self::Date => "date".to_owned(),
            Self::Time(digits) => temporal("time", digits),
            Self::DateTime(digits) => temporal("datetime", digits),
            Self::Timestamp(digits) => temporal("timestamp", digits),
            Self::String { size, charset, .. } => declare_string(size, charset),
            Self::Enum(ref labels) => labelled("enum", labels, Size::Varying(255)),
            Self::Set(ref labels) => labelled("set", labels, Size::Blob(2)),
            Self::Json => "json".to_owned(),
            Self::Geometry(name) => name.to_owned(),
            Self::Vector(dimensions) => format!("vector({dimensions})"),
        }
    }
}

impl Guise {
    /// Reads a [declaration](Self::declaration).
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "uuid" => Self::Uuid,
            "inet4" => Self::Inet4,
            "inet6" => Self::Inet6,
            "json" => Self::Json,
            _ => {
                let dimensions = name.strip_prefix("vector(")?.strip_suffix(')')?;
                Self::Vector(dimensions.parse::<u16>().ok()?.into())
            }
        })
    }

    /// The string that the log gives for it, and whether that is of bytes.
    pub(crate) fn logged_as(self) -> (Size, bool) {
        match self {
            Self::Uuid | Self::Inet6 => (Size::Fixed(16), true),
            Self::Inet4 => (Size::Fixed(4), true),
            Self::Json => (Size::Blob(4), false),
            Self::Vector(dimensions) => (Size::Varying(4 * dimensions), true),
        }
    }

    pub(crate) fn fits(self, kind: &Kind) -> bool {
        matches!(kind, Kind::String { size, charset, .. }
            if (*size, charset.is_binary()) == self.logged_as())
    }

    pub(crate) fn column_type(self) -> ColumnType {
        match self {
            Self::Uuid => ColumnType::Uuid,
            Self::Inet4 => ColumnType::VarChar(15),
            Self::Inet6 => ColumnType::VarChar(45),
            Self::Json => ColumnType::Json,
            Self::Vector(dimensions) => Kind::Vector(dimensions).column_type(),
        }
    }

    pub(crate) fn declaration(self) -> String {
        match self {
            Self::Uuid => "uuid".to_owned(),
            Self::Inet4 => "inet4".to_owned(),
            Self::Inet6 => "inet6".to_owned(),
            Self::Json => "json".to_owned(),
            Self::Vector(dimensions) => Kind::Vector(dimensions).declaration(),
        }
    }
}

/// The narrowest type for integers of this many bits, apart from a sign.
fn holding(bits: u8) -> ColumnType {
    match bits {
        ..16 => ColumnType::SmallInt,
        16..32 => ColumnType::Integer,
        32..64 => ColumnType::BigInt,
        _ => ColumnType::Decimal(20, 0),
    }
}

fn declare_string(size: Size, charset: &Charset) -> String {
    let (short, long) = if charset.is_binary() { ("binary", "blob") } else { ("char", "text") };
    let name = match size {
        Size::Fixed(length) => format!("{short}({length})"),
        Size::Varying(length) => format!("var{short}({length})"),
        Size::Blob(bytes) => format!("{}{long}", BLOB_SIZES[usize::from(bytes) - 1]),
    };
    if charset.is_binary() { name } else { format!("{name} character set {}", charset.name) }
}
