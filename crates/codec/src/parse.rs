//! What the nom parsers share: an error that knows its place, and the small pieces.

use bytes::BufMut;
use nom::Parser;
use nom::error::{ErrorKind, ParseError};
use nom::multi::length_data;
use nom::number::complete::le_u16;

use crate::{Error, Result};

pub(crate) type Parsed<'a, T> = nom::IResult<&'a [u8], T, Problem>;

/// What is wrong, and how many bytes before the end of the input.
#[derive(Debug)]
pub(crate) struct Problem {
    bytes_left: usize,
    text: &'static str,
}

impl ParseError<&[u8]> for Problem {
    fn from_error_kind(input: &[u8], _: ErrorKind) -> Self {
        Self { bytes_left: input.len(), text: CUT_SHORT }
    }

    fn append(_: &[u8], _: ErrorKind, other: Self) -> Self {
        other
    }
}

const CUT_SHORT: &str = "it ends in the middle of a field";

pub(crate) fn fail<T>(at: &[u8], text: &'static str) -> std::result::Result<T, nom::Err<Problem>> {
    Err(nom::Err::Failure(Problem { bytes_left: at.len(), text }))
}

/// Turns a failure of a parser that ran on the end of `whole` into an error with an offset.
#[inline]
pub(crate) fn located<'a, T>(whole: &[u8], parsed: Parsed<'a, T>) -> Result<(&'a [u8], T)> {
    parsed.map_err(|error| match error {
        nom::Err::Error(problem) | nom::Err::Failure(problem) => {
            Error::damaged(whole.len().saturating_sub(problem.bytes_left), problem.text)
        }
        nom::Err::Incomplete(_) => Error::damaged(whole.len(), CUT_SHORT),
    })
}

/// Runs a parser that must use up its input.
pub(crate) fn entirely<'a, T>(
    input: &'a [u8],
    parser: impl FnOnce(&'a [u8]) -> Parsed<'a, T>,
) -> Result<T> {
    match located(input, parser(input))? {
        ([], value) => Ok(value),
        (rest, _) => Err(Error::damaged(input.len() - rest.len(), "there are bytes after its end")),
    }
}

/// `length u16 | UTF-8`.
pub(crate) fn short_text(input: &[u8]) -> Parsed<'_, &str> {
    let (rest, bytes) = length_data(le_u16).parse(input)?;
    std::str::from_utf8(bytes)
        .map_or_else(|_| fail(input, "a name is not UTF-8"), |t| Ok((rest, t)))
}

pub(crate) fn write_short_text(out: &mut Vec<u8>, text: &str) {
    debug_assert!(text.len() <= u16::MAX.into(), "the model bounds names");
    out.put_u16_le(text.len() as u16);
    out.put_slice(text.as_bytes());
}
