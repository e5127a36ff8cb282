//! The labels of an ENUM or a SET.
//!
//! A table map gives them exactly. The catalog shows `?` for a character beyond the Basic Multilingual
//! Plane, so a label with either is called untold here, and nothing that both must agree on rests on it.

use std::collections::HashSet;

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{is_not, tag};
use nom::character::complete::hex_digit0;
use nom::combinator::value;
use nom::multi::{fold_many0, separated_list1};
use nom::sequence::delimited;

use crate::charset::Charset;

/// A longer list would pass the model's limit on the name of a type.
const MAX_LIST_BYTES: usize = 60_000;

#[derive(Clone, Debug)]
pub(crate) struct Labels {
    pub(crate) charset: &'static Charset,
    /// The bytes of a value in the log. The catalog gives 0.
    pub(crate) value_bytes: u8,
    /// Each in the column's character set. The catalog gives none.
    logged: Vec<Vec<u8>>,
    told: Vec<Option<String>>,
    /// The places, from 0, of the labels that an earlier one equals.
    repeated: Vec<usize>,
    /// The place of the first empty label.
    empty: Option<usize>,
}

impl Labels {
    pub(crate) fn from_table_map(
        charset: &'static Charset,
        logged: &[&[u8]],
        value_bytes: u8,
    ) -> Self {
        let texts = logged.iter().map(|label| charset.to_string(label));
        let labels = Self::new(charset, texts);
        Self { value_bytes, logged: logged.iter().map(|label| label.to_vec()).collect(), ..labels }
    }

    /// Reads them from the catalog's `enum('a','b')`.
    pub(crate) fn from_catalog(charset: &'static Charset, declared: &str) -> Option<Self> {
        let piece = alt((
            is_not::<_, _, ()>("'\\"),
            value("'", tag("''")),
            value("\\", tag("\\\\")),
            value("\0", tag("\\0")),
            value("\n", tag("\\n")),
            value("\r", tag("\\r")),
        ));
        let text = fold_many0(piece, String::new, |text, piece| text + piece);
        let quoted = delimited(tag("'"), text, tag("'")).map(Some);
        let bytes = value(None, (tag("x'"), hex_digit0, tag("'")));
        let mut list = delimited(tag("("), separated_list1(tag(","), quoted.or(bytes)), tag(")"));
        let (_, texts) = list.parse(&declared[declared.find('(')?..]).ok()?;
        Some(Self::new(charset, texts.into_iter()))
    }

    fn new(charset: &'static Charset, texts: impl Iterator<Item = Option<String>>) -> Self {
        let highest = if charset.is_binary() { '\x7f' } else { '\u{ffff}' };
        let is_told = |text: &String| text.chars().all(|c| c != '?' && c <= highest);
        let told: Vec<_> = texts.map(|text| text.filter(is_told)).collect();
        let mut seen = HashSet::new();
        let repeated = (0..told.len())
            .filter(|&at| told[at].as_deref().is_some_and(|text| !seen.insert(text)))
            .collect();
        let empty = told.iter().position(|text| text.as_deref() == Some(""));
        Self { charset, value_bytes: 0, logged: Vec::new(), told, repeated, empty }
    }

    pub(crate) fn count(&self) -> usize {
        self.told.len()
    }

    /// The labels as SQL lists them, if the catalog can tell them all.
    pub(crate) fn list(&self) -> Option<String> {
        let quote = |text: &Option<String>| {
            let text = text.as_ref()?.replace('\\', "\\\\").replace('\'', "''");
            Some(format!(
                "'{}'",
                text.replace('\0', "\\0").replace('\n', "\\n").replace('\r', "\\r")
            ))
        };
        let list = self.told.iter().map(quote).collect::<Option<Vec<_>>>()?.join(",");
        (list.len() <= MAX_LIST_BYTES && !self.charset.is_binary()).then_some(list)
    }

    /// Whether two values of the column can have one text.
    pub(crate) fn has_twins(&self) -> bool {
        self.empty.is_some() || !self.repeated.is_empty()
    }

    /// Whether the text of this value of an ENUM stands for another value. The server gives a value
    /// that it could not store the index 0, and prints that as an empty label.
    pub(crate) fn is_twin_index(&self, index: u64) -> bool {
        match index.checked_sub(1) {
            None => self.empty.is_some(),
            Some(at) => self.repeated.binary_search(&(at as usize)).is_ok(),
        }
    }

    /// Whether the text of this value of a SET stands for another value.
    pub(crate) fn is_twin_mask(&self, mask: u64) -> bool {
        self.empty.iter().chain(&self.repeated).any(|&at| mask >> at & 1 == 1)
    }

    /// The label of an ENUM's index.
    pub(crate) fn label(&self, index: u64) -> Option<&[u8]> {
        match index.checked_sub(1) {
            None => Some(&[]),
            Some(at) => self.logged.get(at as usize).map(Vec::as_slice),
        }
    }

    /// Appends the members of a SET, with commas between them.
    pub(crate) fn write_members(&self, mut mask: u64, out: &mut Vec<u8>) -> Option<()> {
        while mask != 0 {
            out.extend_from_slice(self.logged.get(mask.trailing_zeros() as usize)?);
            mask &= mask - 1;
            if mask != 0 {
                out.extend_from_slice(self.charset.comma());
            }
        }
        Some(())
    }
}
