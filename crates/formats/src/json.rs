//! Values as JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tjnl_model::{ColumnType, Value};

const HEX: &[u8; 16] = b"0123456789abcdef";

/// Appends a value. One that is not known has no JSON, and is written as `null`.
#[inline]
pub(crate) fn write_value(out: &mut Vec<u8>, value: &Value<'_>) {
    match *value {
        Value::Null | Value::Unchanged | Value::NotSupplied => out.extend_from_slice(b"null"),
        Value::Bool(flag) => out.extend_from_slice(if flag { b"true" } else { b"false" }),
        Value::Int(number) => write_integer(out, number),
        Value::Real(number) if number.is_finite() => {
            out.extend_from_slice(ryu::Buffer::new().format_finite(number).as_bytes());
        }
        Value::Double(number) if number.is_finite() => {
            out.extend_from_slice(ryu::Buffer::new().format_finite(number).as_bytes());
        }
        Value::Real(number) => write_string(out, non_finite(number.into())),
        Value::Double(number) => write_string(out, non_finite(number)),
        Value::Decimal(text) | Value::Text(text) => write_string(out, text),
        Value::Json(text) => out.extend_from_slice(text.as_bytes()),
        Value::InvalidText(bytes) | Value::Binary(bytes) => {
            quoted(out, |out| write_base64(out, bytes))
        }
        Value::Date(date) => quoted(out, |out| date.write_iso(out)),
        Value::Time(time) => quoted(out, |out| time.write_iso(out)),
        Value::Timestamp(time) => quoted(out, |out| time.write_iso(out)),
        Value::TimestampTz(time, offset) => quoted(out, |out| time.write_iso_zoned(offset, out)),
        Value::Uuid(bytes) => quoted(out, |out| write_uuid(out, &bytes)),
    }
}

/// The kind of a value that is written as a string, where a reader who went by the column's type would
/// take it for another.
#[inline]
pub(crate) fn foreign_kind(value: &Value<'_>, column: ColumnType) -> Option<&'static str> {
    use ColumnType as C;
    let (kind, own) = match *value {
        Value::Text(_) => {
            let textual =
                matches!(column, C::Char(_) | C::VarChar(_) | C::NChar(_) | C::NVarChar(_));
            ("text", textual || matches!(column, C::Text | C::Json | C::Any))
        }
        Value::InvalidText(_) => ("invalid-text", false),
        Value::Binary(_) => ("binary", matches!(column, C::Binary(_) | C::Blob)),
        Value::Decimal(_) => ("decimal", matches!(column, C::Decimal(..) | C::Numeric)),
        Value::Real(number) => ("real", number.is_finite() || column == C::Real),
        Value::Double(number) => ("double", number.is_finite() || column == C::Double),
        Value::Date(_) => ("date", column == C::Date),
        Value::Time(_) => ("time", column == C::Time),
        Value::Timestamp(_) => ("timestamp", column == C::Timestamp),
        Value::TimestampTz(..) => ("timestamptz", column == C::TimestampTz),
        Value::Uuid(_) => ("uuid", column == C::Uuid),
        _ => return None,
    };
    (!own).then_some(kind)
}

#[inline]
pub(crate) fn write_integer(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// Escapes every control character, DEL and the C1 set too, so that a line is safe on a terminal.
#[inline]
pub(crate) fn write_string(out: &mut Vec<u8>, text: &str) {
    // 0xC2 starts each C1 character. No early exit, so that the test compiles to vector code.
    let suspect = |byte: u8| (byte < 0x20) | matches!(byte, b'"' | b'\\' | 0x7F | 0xC2);
    out.push(b'"');
    if text.bytes().fold(false, |found, byte| found | suspect(byte)) {
        write_escaped(out, text);
    } else {
        out.extend_from_slice(text.as_bytes());
    }
    out.push(b'"');
}

fn write_escaped(out: &mut Vec<u8>, text: &str) {
    let mut copied = 0;
    let special = |(_, c): &(usize, char)| c.is_control() || matches!(c, '"' | '\\');
    for (index, character) in text.char_indices().filter(special) {
        out.extend_from_slice(&text.as_bytes()[copied..index]);
        copied = index + character.len_utf8();
        match character {
            '"' | '\\' => out.extend_from_slice(&[b'\\', character as u8]),
            '\n' => out.extend_from_slice(b"\\n"),
            '\r' => out.extend_from_slice(b"\\r"),
            '\t' => out.extend_from_slice(b"\\t"),
            _ => {
                out.extend_from_slice(b"\\u00");
                write_hex(out, character as u8);
            }
        }
    }
    out.extend_from_slice(&text.as_bytes()[copied..]);
}

fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    write(out);
    out.push(b'"');
}

fn non_finite(number: f64) -> &'static str {
    match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}

fn write_base64(out: &mut Vec<u8>, bytes: &[u8]) {
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    STANDARD.encode_slice(bytes, &mut out[start..]).expect("the room is exactly what it takes");
}

fn write_uuid(out: &mut Vec<u8>, bytes: &[u8; 16]) {
    for (index, byte) in bytes.iter().enumerate() {
        if matches!(index, 4 | 6 | 8 | 10) {
            out.push(b'-');
        }
        write_hex(out, *byte);
    }
}

fn write_hex(out: &mut Vec<u8>, byte: u8) {
    out.extend_from_slice(&[HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]]);
}
