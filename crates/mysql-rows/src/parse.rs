//! The small parsers that table maps, row images and JSON share.

use nom::bytes::complete::take;
use nom::combinator::map_res;
use nom::multi::length_data;
use nom::number::complete::u8 as byte;
use nom::{IResult, Parser};

/// A failure carries nothing, because the bytes at fault may be a user's value.
pub(crate) type Parsed<'a, T> = IResult<&'a [u8], T, ()>;

#[inline]
pub(crate) fn bytes(input: &[u8], count: usize) -> Parsed<'_, &[u8]> {
    take(count).parse(input)
}

/// A little-endian integer of up to eight bytes.
#[inline]
pub(crate) fn little(bytes: &[u8]) -> u64 {
    match *bytes {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)),
    }
}

/// A big-endian integer of up to eight bytes.
#[inline]
pub(crate) fn big(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// A little-endian integer of one to eight bytes, in two's complement.
#[inline]
pub(crate) fn signed(bytes: &[u8]) -> i64 {
    let unused = 64 - 8 * bytes.len() as u32;
    (little(bytes) << unused) as i64 >> unused
}

/// The protocol's integer of one, three, four or nine bytes.
pub(crate) fn packed(input: &[u8]) -> Parsed<'_, u64> {
    let (input, first) = byte(input)?;
    let width = match first {
        ..=250 => return Ok((input, first.into())),
        252 => 2,
        253 => 3,
        254 => 8,
        _ => return Err(nom::Err::Error(())),
    };
    bytes(input, width).map(|(rest, number)| (rest, little(number)))
}

pub(crate) fn packed_size(input: &[u8]) -> Parsed<'_, usize> {
    map_res(packed, usize::try_from).parse(input)
}

/// Bytes that follow their [packed] length.
pub(crate) fn counted(input: &[u8]) -> Parsed<'_, &[u8]> {
    length_data(packed_size).parse(input)
}

/// Whether a bitmap, which starts at the lowest bit of its first byte, has this bit.
#[inline]
pub(crate) fn has_bit(bitmap: &[u8], at: usize) -> bool {
    bitmap.get(at / 8).is_some_and(|byte| byte >> (at % 8) & 1 == 1)
}
