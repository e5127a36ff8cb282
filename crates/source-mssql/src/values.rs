//! The driver's values as the model's.

use tiberius::ColumnData;
use tiberius::time as tds;
use tjnl_model::Value;
use tjnl_model::time::{Date, Time, Timestamp};

use crate::error::{Error, Result};
use crate::layout::Storage;

const DAYS_FROM_0001_TO_1970: i32 = 719_162;
const DAYS_FROM_1900_TO_1970: i32 = 25_567;

/// How text is fetched.
#[derive(Clone, Copy, Debug)]
pub(crate) enum TextForm {
    /// As its UTF-16 bytes, because the driver refuses an unpaired surrogate, which SQL Server stores.
    Bytes,
    /// As text, from a server whose cast to bytes goes through a code page and would lose characters.
    Text,
}

impl TextForm {
    pub(crate) fn select(self, column: &str) -> String {
        match self {
            Self::Bytes => format!("CONVERT(varbinary(max), {column})"),
            Self::Text => column.to_owned(),
        }
    }
}

/// Turns a text cell's bytes into UTF-8 in place, so that [`value`] can borrow them.
pub(crate) fn transcode(cell: &mut ColumnData<'_>, storage: Storage) {
    if let (Storage::Text, ColumnData::Binary(Some(bytes))) = (storage, cell) {
        *bytes = wtf8(bytes).into();
    }
}

/// UTF-8, in which an unpaired surrogate keeps the three bytes that its number would have.
fn wtf8(utf16: &[u8]) -> Vec<u8> {
    let (pairs, odd) = utf16.as_chunks();
    let mut out = Vec::with_capacity(pairs.len());
    for decoded in char::decode_utf16(pairs.iter().map(|pair| u16::from_le_bytes(*pair))) {
        match decoded.map_err(|error| error.unpaired_surrogate()) {
            Ok(c) => out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
            Err(unit) => {
                out.extend([0xED, 0x80 | (unit >> 6 & 0x3F) as u8, 0x80 | (unit & 0x3F) as u8]);
            }
        }
    }
    // Half a code unit, which a cast from binary can leave, follows a byte that UTF-8 never has.
    out.extend(odd.iter().flat_map(|&byte| [0xFF, byte]));
    out
}

pub(crate) fn value<'a>(cell: &'a ColumnData<'_>, storage: Storage) -> Result<Value<'a>> {
    let value = match cell {
        ColumnData::Bit(flag) => flag.map(Value::Bool),
        ColumnData::I64(number) => number.map(Value::Int),
        ColumnData::F32(number) => number.map(Value::Real),
        ColumnData::F64(number) => number.map(Value::Double),
        ColumnData::String(text) if storage == Storage::Text => text.as_deref().map(Value::Text),
        ColumnData::String(digits) => digits.as_deref().map(Value::Decimal),
        ColumnData::Binary(bytes) if storage == Storage::Text => {
            bytes.as_deref().map(Value::from_text_bytes)
        }
        ColumnData::Binary(bytes) => bytes.as_deref().map(Value::Binary),
        ColumnData::Guid(id) => id.map(|id| Value::Uuid(id.into_bytes())),
        ColumnData::Date(day) => day.map(|day| Value::Date(date(day))),
        ColumnData::Time(at) => at.map(time).transpose()?.map(Value::Time),
        ColumnData::DateTime(at) => at.map(datetime).transpose()?.map(Value::Timestamp),
        ColumnData::DateTime2(at) => at.map(datetime2).transpose()?.map(Value::Timestamp),
        ColumnData::DateTimeOffset(None) => None,
        // The protocol sends the instant in UTC, and the offset in minutes.
        ColumnData::DateTimeOffset(Some(at)) => {
            Some(Value::TimestampTz(datetime2(at.datetime2())?, i32::from(at.offset()) * 60))
        }
        _ => return Err(Error::Damaged(format!("a value that is not a valid {}", storage.sql()))),
    };
    Ok(value.unwrap_or(Value::Null))
}

fn date(day: tds::Date) -> Date {
    Date(day.days() as i32 - DAYS_FROM_0001_TO_1970)
}

fn time(at: tds::Time) -> Result<Time> {
    let unit_nanos = 10_u64.pow(9_u32.saturating_sub(at.scale().into()));
    time_of_day(at.increments().saturating_mul(unit_nanos))
}

fn datetime2(at: tds::DateTime2) -> Result<Timestamp> {
    Ok(Timestamp::from_parts(date(at.date()), time(at.time())?))
}

/// A `datetime` counts 300ths of a second. Each has its own millisecond, the one that SQL Server
/// prints and reads back as the same value.
fn datetime(at: tds::DateTime) -> Result<Timestamp> {
    let millis = (u64::from(at.seconds_fragments()) * 10 + 1) / 3;
    let day = Date(at.days().saturating_sub(DAYS_FROM_1900_TO_1970));
    Ok(Timestamp::from_parts(day, time_of_day(millis * 1_000_000)?))
}

fn time_of_day(nanos: u64) -> Result<Time> {
    Time::from_nanos(nanos)
        .ok_or_else(|| Error::Damaged("a time of day of 24 hours or more".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_utf16_is_kept() {
        let cases: [(&[u8], Value); 4] = [
            (b"a\0\0\0\x3D\xD8\x00\xDE", Value::Text("a\0😀")),
            (b"\x3D\xD8a\0", Value::InvalidText(b"\xED\xA0\xBDa")),
            (b"\x00\xDE", Value::InvalidText(b"\xED\xB8\x80")),
            (b"a\0b", Value::InvalidText(b"a\xFFb")),
        ];
        for (utf16, expected) in cases {
            let mut cell = ColumnData::Binary(Some(utf16.into()));
            transcode(&mut cell, Storage::Text);
            assert_eq!(value(&cell, Storage::Text).unwrap(), expected);
        }
    }

    #[test]
    fn datetimes_read_as_the_server_prints_them() {
        for (days, ticks, expected) in [
            (0, 1, "1900-01-01T00:00:00.003"),
            (0, 2, "1900-01-01T00:00:00.007"),
            (-53_690, 3, "1753-01-01T00:00:00.01"),
            (2_958_463, 25_919_999, "9999-12-31T23:59:59.997"),
        ] {
            assert_eq!(datetime(tds::DateTime::new(days, ticks)).unwrap().to_string(), expected);
        }
    }

    #[test]
    fn the_seventh_digit_of_a_second_is_kept() {
        let at = tds::DateTime2::new(tds::Date::new(0), tds::Time::new(863_999_999_999, 7));
        assert_eq!(datetime2(at).unwrap().to_string(), "0001-01-01T23:59:59.9999999");
    }
}
