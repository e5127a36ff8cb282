//! The binary form of a JSON value.
//!
//! A document is a type byte and a value. An array or an object starts with its count and its size. An
//! object then has an offset and a length for each key. Both have a type and an offset for each value,
//! or the value itself if it fits. Those numbers have two bytes, or four in the large form.

use crate::parse::{little, signed};

const SMALL_OBJECT: u8 = 0;
const LARGE_OBJECT: u8 = 1;
const SMALL_ARRAY: u8 = 2;
const LARGE_ARRAY: u8 = 3;
const LITERAL: u8 = 4;
const INT16: u8 = 5;
const UINT16: u8 = 6;
const INT32: u8 = 7;
const UINT32: u8 = 8;
const INT64: u8 = 9;
const UINT64: u8 = 10;
const DOUBLE: u8 = 11;
const STRING: u8 = 12;
const OPAQUE: u8 = 15;

#[derive(Clone, Copy)]
pub(super) enum Stored<'a> {
    Container(Container<'a>),
    Literal(&'static str),
    Signed(i64),
    Unsigned(u64),
    Double(f64),
    String(&'a [u8]),
    /// A value of an SQL type, with that type's code.
    Opaque(u8, &'a [u8]),
}

/// An array or an object.
#[derive(Clone, Copy)]
pub(super) struct Container<'a> {
    pub(super) is_object: bool,
    pub(super) count: usize,
    /// The bytes of an offset.
    width: usize,
    bytes: &'a [u8],
}

impl<'a> Stored<'a> {
    /// A document is empty where the server put its default into a NOT NULL column, and prints as `null`.
    pub(super) fn document(bytes: &'a [u8]) -> Option<Self> {
        match bytes {
            [] => Some(Self::Literal("null")),
            [code, rest @ ..] => Self::read(*code, rest),
        }
    }

    fn read(code: u8, bytes: &'a [u8]) -> Option<Self> {
        Some(match code {
            SMALL_OBJECT | LARGE_OBJECT | SMALL_ARRAY | LARGE_ARRAY => {
                let width = if matches!(code, LARGE_OBJECT | LARGE_ARRAY) { 4 } else { 2 };
                let (count, size) = bytes.get(..2 * width)?.split_at(width);
                Self::Container(Container {
                    is_object: matches!(code, SMALL_OBJECT | LARGE_OBJECT),
                    count: little(count) as usize,
                    width,
                    bytes: bytes.get(..little(size) as usize)?,
                })
            }
            LITERAL => Self::Literal(["null", "true", "false"].get(usize::from(*bytes.first()?))?),
            INT16 => Self::Signed(signed(bytes.get(..2)?)),
            INT32 => Self::Signed(signed(bytes.get(..4)?)),
            INT64 => Self::Signed(signed(bytes.get(..8)?)),
            UINT16 => Self::Unsigned(little(bytes.get(..2)?)),
            UINT32 => Self::Unsigned(little(bytes.get(..4)?)),
            UINT64 => Self::Unsigned(little(bytes.get(..8)?)),
            DOUBLE => Self::Double(f64::from_bits(little(bytes.get(..8)?))),
            STRING => Self::String(counted(bytes)?),
            OPAQUE => Self::Opaque(*bytes.first()?, counted(&bytes[1..])?),
            _ => return None,
        })
    }
}

impl<'a> Container<'a> {
    pub(super) fn key(&self, at: usize) -> Option<&'a [u8]> {
        let entry = self.piece(2 * self.width + at * (self.width + 2), self.width + 2)?;
        let (offset, length) = entry.split_at(self.width);
        self.piece(little(offset) as usize, little(length) as usize)
    }

    pub(super) fn value(&self, at: usize) -> Option<Stored<'a>> {
        let keys = if self.is_object { self.count * (self.width + 2) } else { 0 };
        let entry = self.piece(2 * self.width + keys + at * (1 + self.width), 1 + self.width)?;
        match (entry[0], &entry[1..]) {
            (code @ (LITERAL | INT16 | UINT16), value) => Stored::read(code, value),
            (code @ (INT32 | UINT32), value @ [_, _, _, _]) => Stored::read(code, value),
            (code, offset) => Stored::read(code, self.bytes.get(little(offset) as usize..)?),
        }
    }

    fn piece(&self, start: usize, length: usize) -> Option<&'a [u8]> {
        self.bytes.get(start..)?.get(..length)
    }
}

/// Bytes that follow their length, which has seven bits in each of up to five bytes.
fn counted(bytes: &[u8]) -> Option<&[u8]> {
    let last = bytes.iter().take(5).position(|&byte| byte < 0x80)?;
    let (length, rest) = bytes.split_at(last + 1);
    let length = length.iter().rev().fold(0, |length, byte| length << 7 | u64::from(byte & 0x7f));
    rest.get(..usize::try_from(length).ok()?)
}
