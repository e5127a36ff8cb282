//! Turns text in a column's character set into UTF-8, as the server's own conversion does.
//!
//! A character is converted only if the server would convert it back to the same bytes. So no two
//! strings become one, and none becomes `?`. Any other string is kept as its bytes.

mod known;
mod mapping;
mod one_byte;
mod several_bytes;

use std::fmt;
use std::ops::RangeInclusive;

use tjnl_model::Value;

use mapping::Mapping;

/// A character set of MySQL or MariaDB.
pub struct Charset {
    pub(crate) name: &'static str,
    /// The bytes of its longest character.
    pub(crate) max_bytes: u8,
    scheme: Scheme,
    /// The numbers of its collations, on either server.
    collations: &'static [RangeInclusive<u16>],
}

enum Scheme {
    Binary,
    Utf8,
    /// Big-endian units of this many bytes, each of which is a code point.
    Units(usize),
    Utf16 {
        is_big_endian: bool,
    },
    Mapped(Mapping),
}

impl Charset {
    /// The value of a string as the server stores it, which is what a [`RowReader`](crate::RowReader) gives.
    /// Text that needs converting is put in `room`.
    pub fn decode<'a>(&self, stored: &'a [u8], room: &'a mut Vec<u8>) -> Value<'a> {
        room.clear();
        match self.as_text(stored) {
            _ if self.is_binary() => Value::Binary(stored),
            Some(text) => Value::Text(text),
            None if self.convert(stored, room).is_some() => Value::from_text_bytes(room),
            None => Value::InvalidText(stored),
        }
    }

    /// Appends the bytes that [decode](Self::decode) to this text. If there are none it appends nothing, and
    /// returns false.
    pub fn encode(&self, text: &str, out: &mut Vec<u8>) -> bool {
        let start = out.len();
        let is_basic = || text.chars().all(|character| character <= '\u{ffff}');
        let is_encoded = match self.scheme {
            Scheme::Utf8 | Scheme::Units(_) if self.max_bytes < 4 && !is_basic() => false,
            Scheme::Binary | Scheme::Utf8 => {
                out.extend_from_slice(text.as_bytes());
                true
            }
            Scheme::Units(width) => {
                let units = text.chars().map(|character| u32::from(character).to_be_bytes());
                out.extend(units.flat_map(|unit| unit.into_iter().skip(4 - width)));
                true
            }
            Scheme::Utf16 { is_big_endian } => {
                let write = if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                out.extend(text.encode_utf16().flat_map(write));
                true
            }
            Scheme::Mapped(ref mapping) => text.chars().all(|c| mapping.encode(c, out).is_some()),
        };
        if !is_encoded {
            out.truncate(start);
        }
        is_encoded
    }

    #[inline]
    pub(crate) fn is_binary(&self) -> bool {
        matches!(self.scheme, Scheme::Binary)
    }

    /// The string itself, if it needs no conversion.
    #[inline]
    pub(crate) fn as_text<'a>(&self, stored: &'a [u8]) -> Option<&'a str> {
        let is_plain = match self.scheme {
            Scheme::Binary | Scheme::Utf8 => true,
            Scheme::Mapped(ref mapping) => mapping.is_plain(stored),
            Scheme::Units(_) | Scheme::Utf16 { .. } => false,
        };
        is_plain.then(|| simdutf8::basic::from_utf8(stored).ok())?
    }

    /// Appends the string in UTF-8, unless one of its characters cannot be converted.
    pub(crate) fn convert(&self, stored: &[u8], out: &mut Vec<u8>) -> Option<()> {
        match self.scheme {
            Scheme::Binary | Scheme::Utf8 => out.extend(self.as_text(stored)?.as_bytes()),
            Scheme::Units(width) => {
                for unit in stored.chunks(width) {
                    let code = (unit.len() == width).then(|| crate::parse::big(unit) as u32)?;
                    push(char::from_u32(code)?, out);
                }
            }
            Scheme::Utf16 { is_big_endian } => {
                let (units, []) = stored.as_chunks() else { return None };
                let read = if is_big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
                for character in char::decode_utf16(units.iter().copied().map(read)) {
                    push(character.ok()?, out);
                }
            }
            Scheme::Mapped(ref mapping) => {
                mapping.convert(stored, |character| push(character, out))?
            }
        }
        Some(())
    }

    pub(crate) fn to_string(&self, stored: &[u8]) -> Option<String> {
        let mut text = Vec::new();
        self.convert(stored, &mut text)?;
        String::from_utf8(text).ok()
    }

    pub(crate) fn comma(&self) -> &'static [u8] {
        match self.scheme {
            Scheme::Units(4) => b"\0\0\0,",
            Scheme::Units(_) | Scheme::Utf16 { is_big_endian: true } => b"\0,",
            Scheme::Utf16 { is_big_endian: false } => b",\0",
            _ => b",",
        }
    }
}

impl fmt::Debug for Charset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

#[inline]
fn push(character: char, out: &mut Vec<u8>) {
    match character {
        ..='\x7f' => out.push(character as u8),
        _ => out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
    }
}
