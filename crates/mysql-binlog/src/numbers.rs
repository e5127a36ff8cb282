//! The encodings of numbers and names that several events share.

use nom::Parser;
use nom::bytes::complete::take;
use nom::combinator::map_res;
use nom::number::complete::{le_u8, le_u64};

/// A parser's result. It has no detail, because an error names only the event's type.
pub(crate) type Parsed<'a, T> = nom::IResult<&'a [u8], T, ()>;

pub(crate) const MALFORMED: nom::Err<()> = nom::Err::Error(());

/// A little-endian number of up to eight bytes.
pub(crate) fn little(input: &[u8], width: usize) -> Parsed<'_, u64> {
    let (input, bytes) = take(width)(input)?;
    Ok((input, bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))))
}

/// A number as the client protocol packs it: one byte, or a marker and then two, three or eight.
pub(crate) fn packed(input: &[u8]) -> Parsed<'_, u64> {
    match le_u8(input)? {
        (input, small @ ..=250) => Ok((input, small.into())),
        (input, 252) => little(input, 2),
        (input, 253) => little(input, 3),
        (input, 254) => le_u64(input),
        _ => Err(MALFORMED),
    }
}

/// A number as MySQL 8.3 and later serialize it: each low one bit means one more byte.
pub(crate) fn varying(input: &[u8]) -> Parsed<'_, u64> {
    let (rest, first) = le_u8(input)?;
    let width = first.trailing_ones() as usize + 1;
    if width > 8 {
        return le_u64(rest);
    }
    let (rest, number) = little(input, width)?;
    Ok((rest, number >> width))
}

/// As many bytes as a number from the log says.
pub(crate) fn bytes(input: &[u8], length: u64) -> Parsed<'_, &[u8]> {
    take(usize::try_from(length).map_err(|_| MALFORMED)?)(input)
}

/// Bytes after one that gives their count.
pub(crate) fn counted(input: &[u8]) -> Parsed<'_, &[u8]> {
    let (input, length) = le_u8(input)?;
    take(length)(input)
}

/// A name of a known length, in UTF-8, and the zero byte after it.
pub(crate) fn name(input: &[u8], length: u8) -> Parsed<'_, &str> {
    let (input, name) = map_res(take(length), str::from_utf8).parse(input)?;
    Ok((input.strip_prefix(&[0]).ok_or(MALFORMED)?, name))
}
