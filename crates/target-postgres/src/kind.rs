//! What a column of the target can hold.

use tjnl_model::ColumnType;

/// A column's type, below any domains, as far as it decides how values are sent and which ones fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Boolean,
    SmallInt,
    Integer,
    BigInt,
    Real,
    Double,
    Numeric(Option<Digits>),
    /// With the most characters that it holds.
    Text(Option<usize>),
    /// `character(n)`, which pads what is shorter.
    Padded(usize),
    Bytes,
    Date,
    Time(Resolution),
    Timestamp(Resolution),
    TimestampTz(Resolution),
    Uuid,
    Json,
    Jsonb,
    /// Any other type. Its values go as text, for the server to cast.
    Cast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Digits {
    pub(crate) precision: i32,
    pub(crate) scale: i32,
}

/// The smallest step of a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Resolution {
    pub(crate) nanos: u64,
}

impl Kind {
    pub(crate) fn of(oid: u32, modifier: i32) -> Self {
        // The modifier of text and of numbers counts the four bytes of a length word.
        let size = usize::try_from(modifier.saturating_sub(4)).ok();
        let digits = u32::try_from(modifier).map_or(6, |digits| digits.min(6));
        let resolution = Resolution { nanos: 10_u64.pow(9 - digits) };
        match oid {
            16 => Self::Boolean,
            17 => Self::Bytes,
            20 => Self::BigInt,
            21 => Self::SmallInt,
            23 => Self::Integer,
            25 | 1043 => Self::Text(size),
            114 => Self::Json,
            700 => Self::Real,
            701 => Self::Double,
            1042 => size.map_or(Self::Text(None), Self::Padded),
            1082 => Self::Date,
            1083 => Self::Time(resolution),
            1114 => Self::Timestamp(resolution),
            1184 => Self::TimestampTz(resolution),
            // The scale is the low 11 bits, with a sign.
            1700 => Self::Numeric(size.map(|bits| Digits {
                precision: (bits >> 16) as i32,
                scale: ((bits << 5) as i16 >> 5).into(),
            })),
            2950 => Self::Uuid,
            3802 => Self::Jsonb,
            _ => Self::Cast,
        }
    }

    /// The one that holds the values of this type, with no limit of length or scale.
    pub(crate) fn nearest(column_type: ColumnType) -> Self {
        use ColumnType::*;
        let microsecond = Resolution { nanos: 1000 };
        match column_type {
            Boolean => Self::Boolean,
            SmallInt => Self::SmallInt,
            Integer => Self::Integer,
            BigInt => Self::BigInt,
            Real => Self::Real,
            Double => Self::Double,
            Decimal(..) | Numeric => Self::Numeric(None),
            Char(_) | VarChar(_) | NChar(_) | NVarChar(_) | Text => Self::Text(None),
            Binary(_) | Blob => Self::Bytes,
            Date => Self::Date,
            Time => Self::Time(microsecond),
            Timestamp => Self::Timestamp(microsecond),
            TimestampTz => Self::TimestampTz(microsecond),
            Uuid => Self::Uuid,
            Json => Self::Json,
            _ => Self::Jsonb,
        }
    }

    /// The name of its carrier, as the server spells it.
    pub(crate) fn name(self) -> &'static str {
        self.carrier().1
    }

    /// The oid and the name of the type in whose binary form its values are sent.
    pub(crate) fn carrier(self) -> (u32, &'static str) {
        match self {
            Self::Boolean => (16, "boolean"),
            Self::SmallInt => (21, "smallint"),
            Self::Integer => (23, "integer"),
            Self::BigInt => (20, "bigint"),
            Self::Real => (700, "real"),
            Self::Double => (701, "double precision"),
            Self::Numeric(_) => (1700, "numeric"),
            Self::Text(_) | Self::Padded(_) | Self::Cast => (25, "text"),
            Self::Bytes => (17, "bytea"),
            Self::Date => (1082, "date"),
            Self::Time(_) => (1083, "time without time zone"),
            Self::Timestamp(_) => (1114, "timestamp without time zone"),
            Self::TimestampTz(_) => (1184, "timestamp with time zone"),
            Self::Uuid => (2950, "uuid"),
            Self::Json => (114, "json"),
            Self::Jsonb => (3802, "jsonb"),
        }
    }
}
