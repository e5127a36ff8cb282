//! What one NATS message holds. Integers are little-endian.
//!
//! ```text
//! parcel = "TJNQ" | version u8 | group u128 | count of the group's attachments u32 | piece…
//! piece  = number u64 | tag u8 | flags u8 | time i64 | message length u32 | offset u32 | length u32 | bytes
//! part   = "TJNQ" | version u8 | name length u8 | name | attachment length u32 | offset u32 | bytes
//! ```

use bytes::{Buf, BufMut};
use tjnl_queue::store::{Entry, Stamp};
use tjnl_queue::{MAX_MESSAGE_BYTES, QueueId};

const MAGIC: &[u8] = b"TJNQ";
const VERSION: u8 = 1;
pub(crate) const PARCEL_HEADER_BYTES: usize = 25;
pub(crate) const PIECE_HEADER_BYTES: usize = 30;
/// With the longest name.
pub(crate) const PART_HEADER_BYTES: usize = 14 + 64;

/// Why bytes cannot be read.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Foreign,
    Newer,
}

impl From<bytes::TryGetError> for Unreadable {
    fn from(_: bytes::TryGetError) -> Self {
        Self::Foreign
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Parcel<'a> {
    pub(crate) group: QueueId,
    pub(crate) attachments: u32,
    pub(crate) pieces: Vec<Piece<'a>>,
}

/// A message, or some of one.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Piece<'a> {
    pub(crate) entry: Entry,
    pub(crate) offset: usize,
    pub(crate) bytes: &'a [u8],
}

/// Some or all of an attachment.
pub(crate) struct Part<'a> {
    pub(crate) name: &'a str,
    pub(crate) length: usize,
    pub(crate) offset: usize,
    pub(crate) bytes: &'a [u8],
}

impl<'a> Parcel<'a> {
    pub(crate) fn header(group: QueueId, attachments: u32) -> Vec<u8> {
        [MAGIC, &[VERSION], &group.0.to_le_bytes(), &attachments.to_le_bytes()].concat()
    }

    pub(crate) fn parse(data: &'a [u8]) -> Result<Self, Unreadable> {
        let mut data = body(data)?;
        let (group, attachments) = (QueueId(data.try_get_u128_le()?), data.try_get_u32_le()?);
        let mut pieces = Vec::new();
        while !data.is_empty() {
            let number = data.try_get_u64_le()?;
            let (tag, flags) = (data.try_get_u8()?, data.try_get_u8()?);
            let stamp = Stamp { tag, flags, put_micros: data.try_get_i64_le()? };
            let payload_bytes = data.try_get_u32_le()?;
            let (offset, length) =
                (data.try_get_u32_le()? as usize, data.try_get_u32_le()? as usize);
            let bytes = data.split_off(..length).ok_or(Unreadable::Foreign)?;
            let fits = (offset + length..=MAX_MESSAGE_BYTES).contains(&(payload_bytes as usize));
            if !fits || !(1..i64::MAX as u64).contains(&number) {
                return Err(Unreadable::Foreign);
            }
            pieces.push(Piece { entry: Entry { number, payload_bytes, stamp }, offset, bytes });
        }
        Ok(Self { group, attachments, pieces })
    }
}

impl Piece<'_> {
    pub(crate) fn write(&self, parcel: &mut Vec<u8>) {
        let Entry { number, payload_bytes, stamp } = self.entry;
        parcel.put_u64_le(number);
        parcel.put_slice(&[stamp.tag, stamp.flags]);
        parcel.put_i64_le(stamp.put_micros);
        parcel.put_u32_le(payload_bytes);
        parcel.put_u32_le(self.offset as u32);
        parcel.put_u32_le(self.bytes.len() as u32);
        parcel.put_slice(self.bytes);
    }
}

impl<'a> Part<'a> {
    /// What the broker keeps this part of the group's attachment under.
    pub(crate) fn key(group: QueueId, attachment: u32, part: u32) -> String {
        format!("{group}.{attachment}.{part}")
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let [length, offset] = [self.length, self.offset].map(|n| (n as u32).to_le_bytes());
        let name = self.name.as_bytes();
        [MAGIC, &[VERSION, name.len() as u8], name, &length, &offset, self.bytes].concat()
    }

    pub(crate) fn parse(data: &'a [u8]) -> Result<Self, Unreadable> {
        let mut data = body(data)?;
        let name_bytes = usize::from(data.try_get_u8()?);
        let name = data.split_off(..name_bytes).and_then(|name| str::from_utf8(name).ok());
        let (length, offset) = (data.try_get_u32_le()? as usize, data.try_get_u32_le()? as usize);
        match name {
            Some(name) if (offset + data.len()..=MAX_MESSAGE_BYTES).contains(&length) => {
                Ok(Self { name, length, offset, bytes: data })
            }
            _ => Err(Unreadable::Foreign),
        }
    }
}

fn body(data: &[u8]) -> Result<&[u8], Unreadable> {
    match data.strip_prefix(MAGIC) {
        Some([VERSION, body @ ..]) => Ok(body),
        Some([version, ..]) if *version > VERSION => Err(Unreadable::Newer),
        _ => Err(Unreadable::Foreign),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every release must read these bytes, so they never change.
    #[test]
    fn a_parcel_and_a_part_of_version_1_are_read() {
        let stored = b"TJNQ\x01\x05\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x02\0\0\0\
            \x07\0\0\0\0\0\0\0\x03\x01\x08\0\0\0\0\0\0\0\x09\0\0\0\x04\0\0\0\x05\0\0\0apple";
        let stamp = Stamp { tag: 3, flags: 1, put_micros: 8 };
        let entry = Entry { number: 7, payload_bytes: 9, stamp };
        let pieces = vec![Piece { entry, offset: 4, bytes: b"apple" }];
        assert_eq!(Parcel::parse(stored), Ok(Parcel { group: QueueId(5), attachments: 2, pieces }));
        let part = Part::parse(b"TJNQ\x01\x02ab\x09\0\0\0\x04\0\0\0pear").unwrap();
        assert_eq!((part.name, part.length, part.offset, part.bytes), ("ab", 9, 4, &b"pear"[..]));
    }

    #[test]
    fn a_parcel_reads_back_and_no_cut_of_it_gives_a_wrong_piece() {
        let entry = Entry { number: 7, payload_bytes: 9, stamp: Stamp::new(3, true, false) };
        let piece = Piece { entry, offset: 4, bytes: b"apple" };
        let mut data = Parcel::header(QueueId(5), 2);
        assert_eq!(data.len(), PARCEL_HEADER_BYTES);
        piece.write(&mut data);
        assert_eq!(data.len(), PARCEL_HEADER_BYTES + PIECE_HEADER_BYTES + 5);
        let whole = Parcel { group: QueueId(5), attachments: 2, pieces: vec![piece] };
        assert_eq!(Parcel::parse(&data), Ok(whole));
        for cut in (0..data.len()).filter(|&cut| cut != PARCEL_HEADER_BYTES) {
            assert_eq!(Parcel::parse(&data[..cut]), Err(Unreadable::Foreign), "cut at {cut}");
        }
        data[4] += 1;
        assert_eq!(Parcel::parse(&data), Err(Unreadable::Newer));
    }
}
