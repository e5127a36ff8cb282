//! One column of one row, borrowed from wherever it was read.

use crate::time::{Date, Time, Timestamp};

/// A column's value, or the reason why there is none.
///
/// A value carries its own kind, which need not be the column's: SQLite stores text in an integer
/// column. The set is closed, so that an encoder cannot overlook a kind. A source type that is not
/// here travels as its text.
///
/// Equality is identity: floats compare by their bits, and decimals by their text.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    /// SQL NULL.
    Null,
    /// The change left the column as it was, and the source did not repeat it.
    Unchanged,
    /// The source said nothing about the column.
    NotSupplied,
    /// True or false.
    Bool(bool),
    /// An integer of any width.
    Int(i64),
    /// A 32-bit float.
    Real(f32),
    /// A 64-bit float.
    Double(f64),
    /// An exact number as `[-]digits[.digits]`, or `NaN`, `Infinity` or `-Infinity`.
    Decimal(&'a str),
    /// Text, which may hold NUL.
    Text(&'a str),
    /// Bytes that the source calls text, and that are not UTF-8.
    InvalidText(&'a [u8]),
    /// Bytes.
    Binary(&'a [u8]),
    /// A calendar day.
    Date(Date),
    /// A time of day.
    Time(Time),
    /// A date and time with no zone.
    Timestamp(Timestamp),
    /// An instant in UTC, and the offset in seconds east of UTC that it was written with.
    TimestampTz(Timestamp, i32),
    /// A UUID, most significant byte first.
    Uuid([u8; 16]),
    /// One valid JSON value other than `null`, on one line, which JSON output embeds as it is.
    /// A database's JSON column is [`Value::Text`], so that its `null` is not taken for NULL.
    Json(&'a str),
}

impl<'a> Value<'a> {
    /// The most bytes that a text or binary value may hold: 1 GiB.
    pub const MAX_BYTES: usize = 1 << 30;

    /// [`Value::Text`] if `bytes` are UTF-8, else [`Value::InvalidText`].
    pub fn from_text_bytes(bytes: &'a [u8]) -> Self {
        std::str::from_utf8(bytes).map_or(Self::InvalidText(bytes), Self::Text)
    }

    /// Whether the source stated the value. NULL is known.
    #[inline]
    pub fn is_known(&self) -> bool {
        !matches!(self, Self::Unchanged | Self::NotSupplied)
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        use Value::*;
        match (*self, *other) {
            (Null, Null) | (Unchanged, Unchanged) | (NotSupplied, NotSupplied) => true,
            (Bool(a), Bool(b)) => a == b,
            (Int(a), Int(b)) => a == b,
            (Real(a), Real(b)) => a.to_bits() == b.to_bits(),
            (Double(a), Double(b)) => a.to_bits() == b.to_bits(),
            (Decimal(a), Decimal(b)) | (Text(a), Text(b)) | (Json(a), Json(b)) => a == b,
            (InvalidText(a), InvalidText(b)) | (Binary(a), Binary(b)) => a == b,
            (Date(a), Date(b)) => a == b,
            (Time(a), Time(b)) => a == b,
            (Timestamp(a), Timestamp(b)) => a == b,
            (TimestampTz(a, x), TimestampTz(b, y)) => (a, x) == (b, y),
            (Uuid(a), Uuid(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Value<'_> {}

/// What a record does to its table. The set is closed: whoever replays records must know them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// A new row.
    Insert,
    /// The new values of the row with this key.
    Update,
    /// The old values of a row that is gone.
    Delete,
    /// Every row is gone.
    Truncate,
    /// A row that existed when a snapshot was taken.
    Snapshot,
}

impl Operation {
    /// The letter that stands for it in output: `c`, `u`, `d`, `t` or `r`.
    #[inline]
    pub fn letter(self) -> &'static str {
        match self {
            Self::Insert => "c",
            Self::Update => "u",
            Self::Delete => "d",
            Self::Truncate => "t",
            Self::Snapshot => "r",
        }
    }
}
