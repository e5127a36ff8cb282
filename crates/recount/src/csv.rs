//! CSV in any of its dialects.
//!
//! The `csv` crate does not say whether a field was quoted, and only that tells NULL from its text.

use std::borrow::Cow;
use std::io::BufRead;
use std::ops::Range;

use encoding_rs::{EUC_JP, SHIFT_JIS, UTF_8};
use tjnl_codec::CodeSet;
use tjnl_extractor::Manifest;

use crate::error::{Error, Result};
use crate::flat::{Cells, Columns};
use crate::forms::Form;
use crate::number::Cell;
use crate::sheet::Sheet;

/// One row at a time. No code set has a quote or a line end inside a character, and a field with the
/// delimiter inside one is quoted, so fields are split as bytes.
struct Record {
    delimiter: u8,
    null: String,
    code_set: CodeSet,
    is_for_spreadsheet: bool,
    line: Vec<u8>,
    /// Each with its quotes, if it has any.
    fields: Vec<Range<usize>>,
}

pub(crate) fn read(
    mut input: impl BufRead,
    manifest: &Manifest,
    form: Option<&Form>,
    sheet: &mut Sheet<'_>,
) -> Result<()> {
    let mut record = Record::for_dialect_of(manifest)?;
    if manifest.format_option("bom").is_some_and(|bom| bom == true) {
        input.read_exact(&mut [0; 3])?;
    }
    if !record.read(&mut input)? {
        return Err(Error::Malformed("the file has no header"));
    }
    let width = record.fields.len();
    let first_name = record.text(0)?.unwrap_or_default();
    let columns = Columns::new(form, (width, &first_name), Some(record.code_set))?;
    while record.read(&mut input)? {
        if record.fields.len() != width {
            return Err(Error::Malformed("it has not as many fields as the header"));
        }
        columns.enter(&record, sheet)?;
    }
    Ok(())
}

impl Record {
    fn for_dialect_of(manifest: &Manifest) -> Result<Self> {
        let text = |name| manifest.format_option(name).and_then(|value| value.as_str());
        let &[delimiter] = text("delimiter").unwrap_or(",").as_bytes() else {
            return Err(Error::Malformed("the manifest's delimiter is not one character"));
        };
        Ok(Self {
            delimiter,
            null: text("null").unwrap_or_default().to_owned(),
            code_set: text("code_set").map_or(Ok(CodeSet::Utf8), str::parse)?,
            is_for_spreadsheet: manifest.format_option("spreadsheet").is_some_and(|it| it == true),
            line: Vec::new(),
            fields: Vec::new(),
        })
    }

    /// Returns false at the end of the file.
    fn read(&mut self, input: &mut impl BufRead) -> Result<bool> {
        self.line.clear();
        self.fields.clear();
        let (mut start, mut seen, mut is_in_quotes) = (0, 0, false);
        while input.read_until(b'\n', &mut self.line)? > 0 {
            for (at, &byte) in self.line.iter().enumerate().skip(seen) {
                is_in_quotes ^= byte == b'"';
                if byte == self.delimiter && !is_in_quotes {
                    self.fields.push(start..at);
                    start = at + 1;
                }
            }
            seen = self.line.len();
            if !is_in_quotes && self.line.ends_with(b"\r\n") {
                self.fields.push(start..seen - 2);
                return Ok(true);
            }
        }
        if self.line.is_empty() { Ok(false) } else { Err(Error::Malformed("the file ends in it")) }
    }

    fn field(&self, place: usize) -> Result<Option<Cow<'_, str>>> {
        let encoding = match self.code_set {
            CodeSet::ShiftJis => SHIFT_JIS,
            CodeSet::EucJp => EUC_JP,
            _ => UTF_8,
        };
        let decode = |bytes| {
            let text = encoding.decode_without_bom_handling_and_without_replacement(bytes);
            text.ok_or(Error::Malformed("it has text that is not in the file's code set"))
        };
        Ok(match &self.line[self.fields[place].clone()] {
            [b'"', quoted @ .., b'"'] => Some(decode(quoted)?.replace("\"\"", "\"").into()),
            bare if bare == self.null.as_bytes() => None,
            bare => Some(decode(bare)?),
        })
    }
}

impl Cells for Record {
    fn text(&self, place: usize) -> Result<Option<String>> {
        Ok(self.field(place)?.map(Cow::into_owned))
    }

    fn cell(&self, place: usize, is_money: bool) -> Result<Cell> {
        let Some(text) = self.field(place)? else { return Ok(Cell::Null) };
        let unguarded = text.strip_prefix('\'').filter(|_| self.is_for_spreadsheet);
        Ok(Cell::of_text(unguarded.unwrap_or(&text), is_money))
    }
}
