//! Values as JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tjnl_codec::convert::write_text;
use tjnl_model::{ColumnType, Value};

use crate::flat::kind;

const HEX: &[u8; 16] = b"0123456789abcdef";

/// Appends a value. One that is not known has no JSON, and is written as `null`.
#[inline(always)]
pub(crate) fn write_value(out: &mut Vec<u8>, value: &Value<'_>) {
    match *value {
        Value::Null | Value::Unchanged | Value::NotSupplied => out.extend_from_slice(b"null"),
        Value::Bool(_) => write_text(out, value),
        Value::Int(number) => write_integer(out, number),
        Value::Real(number) if number.is_finite() => write_text(out, value),
        Value::Double(number) if number.is_finite() => write_text(out, value),
        Value::Decimal(text) | Value::Text(text) => write_string(out, text),
        Value::TimestampTz(time, offset) => quoted(out, |out| time.write_iso_zoned(offset, out)),
        Value::Json(text) => out.extend_from_slice(text.as_bytes()),
        Value::InvalidText(bytes) | Value::Binary(bytes) => {
            quoted(out, |out| write_base64(out, bytes))
        }
        _ => quoted(out, |out| write_text(out, value)),
    }
}

/// The kind of a value that is written as a string, where a reader who went by the column's type would
/// take it for another.
#[inline]
pub(crate) fn foreign_kind(value: &Value<'_>, column: ColumnType) -> Option<&'static str> {
    use ColumnType as C;
    let own = match *value {
        Value::Text(_) => {
            let bounded =
                matches!(column, C::Char(_) | C::VarChar(_) | C::NChar(_) | C::NVarChar(_));
            bounded || matches!(column, C::Text | C::Json | C::Any)
        }
        Value::InvalidText(_) => false,
        Value::Binary(_) => matches!(column, C::Binary(_) | C::Blob),
        Value::Decimal(_) => matches!(column, C::Decimal(..) | C::Numeric),
        Value::Real(number) => number.is_finite() || column == C::Real,
        Value::Double(number) => number.is_finite() || column == C::Double,
        Value::Date(_) => column == C::Date,
        Value::Time(_) => column == C::Time,
        Value::Timestamp(_) => column == C::Timestamp,
        Value::TimestampTz(..) => column == C::TimestampTz,
        Value::Uuid(_) => column == C::Uuid,
        _ => true,
    };
    (!own).then(|| kind(value))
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

fn write_base64(out: &mut Vec<u8>, bytes: &[u8]) {
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    STANDARD.encode_slice(bytes, &mut out[start..]).expect("the room is exactly what it takes");
}

fn write_hex(out: &mut Vec<u8>, byte: u8) {
    out.extend_from_slice(&[HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]]);
}
