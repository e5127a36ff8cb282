//! The rows of an answer, in the text protocol.

use std::any::type_name;
use std::fmt;
use std::str::FromStr;

use crate::Error;

const NULL: u8 = 0xFB;

/// A row that is kept. Its cells are numbered from 0.
#[derive(Clone, PartialEq, Eq)]
pub struct Row(Vec<Option<Box<[u8]>>>);

/// The cells of a row that is borrowed from its connection. `None` is NULL.
#[derive(Clone)]
pub struct Cells<'a>(&'a [u8]);

impl Row {
    /// A cell as it was sent. It is `None` if it is NULL, or the row has no such cell.
    pub fn bytes(&self, at: usize) -> Option<&[u8]> {
        self.0.get(at)?.as_deref()
    }

    /// A cell that must be text.
    pub fn text(&self, at: usize) -> Result<&str, Error> {
        self.optional(at)?.ok_or_else(|| unexpected(at, "is NULL"))
    }

    /// A cell that must be text or NULL.
    pub fn optional(&self, at: usize) -> Result<Option<&str>, Error> {
        let cell = self.0.get(at).ok_or_else(|| unexpected(at, "is missing"))?;
        cell.as_deref().map(str::from_utf8).transpose().map_err(|_| unexpected(at, "is not UTF-8"))
    }

    /// A cell that must be the text of a `T`.
    pub fn parse<T: FromStr>(&self, at: usize) -> Result<T, Error> {
        self.text(at)?.parse().map_err(|_| unexpected(at, &format!("is no {}", type_name::<T>())))
    }

    /// How many cells it has.
    pub fn width(&self) -> usize {
        self.0.len()
    }
}

impl From<Cells<'_>> for Row {
    fn from(cells: Cells<'_>) -> Self {
        Self(cells.map(|cell| cell.map(Box::from)).collect())
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = self.0.iter().map(|cell| cell.as_deref().map(String::from_utf8_lossy));
        f.debug_list().entries(cells).finish()
    }
}

impl<'a> Cells<'a> {
    /// The packet must have passed [`is_row`].
    pub(crate) fn new(packet: &'a [u8]) -> Self {
        Self(packet)
    }
}

impl<'a> Iterator for Cells<'a> {
    type Item = Option<&'a [u8]>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if let [NULL, rest @ ..] = self.0 {
            self.0 = rest;
            return Some(None);
        }
        let (length, rest) = split_number(self.0)?;
        let (cell, rest) = rest.split_at_checked(length.try_into().ok()?)?;
        self.0 = rest;
        Some(Some(cell))
    }
}

/// Whether a packet is exactly this many cells.
pub(crate) fn is_row(packet: &[u8], width: usize) -> bool {
    let mut cells = Cells(packet);
    cells.by_ref().count() == width && cells.0.is_empty()
}

/// The protocol's integer of variable length, and what follows it.
#[inline]
pub(crate) fn split_number(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (&first, rest) = bytes.split_first()?;
    let width = match first {
        0..=0xFA => return Some((first.into(), rest)),
        0xFC => 2,
        0xFD => 3,
        0xFE => 8,
        _ => return None,
    };
    let (digits, rest) = rest.split_at_checked(width)?;
    Some((digits.iter().rfold(0, |number, &digit| number << 8 | u64::from(digit)), rest))
}

/// The value is left out, since it may be one that the user hides.
fn unexpected(at: usize, what: &str) -> Error {
    Error::other(format!("the server's answer is not as expected: column {} {what}", at + 1))
}
