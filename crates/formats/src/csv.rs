//! CSV as in RFC 4180, with NULL and empty told apart as PostgreSQL's COPY does.

use std::collections::BTreeMap;
use std::io::Write;

use tjnl_codec::CodeSet;
use tjnl_codec::convert::write_text;
use tjnl_model::encode::{Encoder, Parts, Row, Shape};
use tjnl_model::{Fault, Value};

use crate::error::Error;
use crate::flat::{self, Fidelity, Notes, Sheet, SheetId};

/// A table's rows are written once they are this long.
const FILE_BUFFER_BYTES: usize = 128 << 10;
/// Past this in all, the longer half are written.
const ALL_BUFFERS_BYTES: usize = 8 << 20;

/// The dialect of [`Csv`]. Start from the default and set the fields that differ.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CsvOptions {
    /// What separates fields. By default, a comma.
    pub delimiter: char,
    /// What stands for NULL. A value with the same text is quoted. By default, nothing.
    pub null: String,
    /// Whether each file starts with a byte order mark.
    pub bom: bool,
    /// The code set. By default, UTF-8.
    pub code_set: CodeSet,
    /// Whether text that a spreadsheet would run as a formula gets a `'` before it.
    pub spreadsheet: bool,
}

impl Default for CsvOptions {
    fn default() -> Self {
        let (null, bom, code_set, spreadsheet) = Default::default();
        Self { delimiter: ',', null, bom, code_set, spreadsheet }
    }
}

/// Writes a batch as a directory with a CSV file for each form of each table.
#[derive(Debug)]
pub struct Csv {
    fields: Fields,
    /// These two options as text, to lend to the manifest.
    delimiter: String,
    code_set: String,
    files: BTreeMap<SheetId, File>,
    notes: Notes,
    buffered_bytes: usize,
    damaged_items: u64,
}

#[derive(Debug)]
struct File {
    name: String,
    sheet: Sheet,
    buffer: Vec<u8>,
}

/// Writes fields, each with the delimiter after it.
#[derive(Debug)]
struct Fields {
    options: CsvOptions,
    /// No number, time or the like can hold the delimiter, or be taken for NULL.
    quotes_only_text: bool,
    text: Vec<u8>,
}

impl Csv {
    /// Fails if the options would make files that cannot be read back.
    pub fn new(options: CsvOptions) -> Result<Self, Fault> {
        let CsvOptions { delimiter, ref null, .. } = options;
        if !delimiter.is_ascii() || matches!(delimiter, '"' | '\r' | '\n' | '\0') {
            return Err(Error::Delimiter(delimiter).into());
        }
        if null.contains(|c: char| !c.is_ascii() || c.is_control() || c == '"' || c == delimiter) {
            return Err(Error::NullText(null.clone()).into());
        }
        if options.bom && options.code_set != CodeSet::Utf8 {
            return Err(Error::Bom.into());
        }
        let (files, notes, text) = Default::default();
        let (delimiter, code_set) = (delimiter.to_string(), options.code_set.to_string());
        let quotes_only_text =
            matches!(options.delimiter, ',' | ';' | '|' | '\t') && options.null.is_empty();
        let fields = Fields { options, quotes_only_text, text };
        Ok(Self { fields, delimiter, code_set, files, notes, buffered_bytes: 0, damaged_items: 0 })
    }

    fn flush(&mut self, at_least: usize, parts: &mut dyn Parts) -> Result<(), Fault> {
        for file in self.files.values_mut().filter(|file| file.buffer.len() >= at_least) {
            self.buffered_bytes -= file.buffer.len();
            parts.write(&file.name, &std::mem::take(&mut file.buffer))?;
        }
        Ok(())
    }
}

impl Encoder for Csv {
    fn format(&self) -> &str {
        "csv"
    }

    fn extension(&self) -> &str {
        "csv"
    }

    fn shape(&self) -> Shape {
        Shape::Directory
    }

    fn begin(&mut self) {
        self.files.clear();
        (self.buffered_bytes, self.damaged_items) = (0, 0);
    }

    fn row(&mut self, row: &Row<'_>, parts: &mut dyn Parts) -> Result<(), Fault> {
        let id = (row.table.id(), row.has_old_rows);
        let File { name, sheet, buffer } = self.files.entry(id).or_insert_with(|| {
            let sheet = Sheet::new(row.table, row.has_old_rows);
            let buffer = self.fields.header(&sheet);
            self.buffered_bytes += buffer.len();
            File { name: format!("{}.csv", sheet.stem), sheet, buffer }
        });
        let before = buffer.len();
        for value in flat::leading(row) {
            self.fields.value(buffer, &value);
        }
        self.notes.start();
        for mut cell in sheet.cells(row) {
            let (value, mut fidelity) = flat::fit(*cell.value, cell.column_type);
            if !self.fields.value(buffer, &value) {
                fidelity = Fidelity::Inexact;
                self.damaged_items += u64::from(!cell.is_damaged);
                cell.is_damaged = true;
            }
            self.notes
                .add(&cell, if has_nanoseconds(&value) { Fidelity::Inexact } else { fidelity });
        }
        self.notes.columns().into_iter().for_each(|json| self.fields.note(buffer, json));
        end_line(buffer);

        self.buffered_bytes += buffer.len() - before;
        if buffer.len() >= FILE_BUFFER_BYTES {
            self.buffered_bytes -= buffer.len();
            parts.write(name, &std::mem::take(buffer))
        } else if self.buffered_bytes >= ALL_BUFFERS_BYTES {
            self.flush((self.buffered_bytes / self.files.len()).max(1), parts)
        } else {
            Ok(())
        }
    }

    fn finish(&mut self, parts: &mut dyn Parts) -> Result<(), Fault> {
        self.flush(1, parts)
    }

    fn options(&self) -> Vec<(&str, Value<'_>)> {
        let CsvOptions { ref null, bom, spreadsheet, delimiter: _, code_set: _ } =
            self.fields.options;
        vec![
            ("delimiter", Value::Text(&self.delimiter)),
            ("null", Value::Text(null)),
            ("code_set", Value::Text(&self.code_set)),
            ("bom", Value::Bool(bom)),
            ("spreadsheet", Value::Bool(spreadsheet)),
        ]
    }

    fn damaged_items(&self) -> u64 {
        self.damaged_items
    }
}

impl Fields {
    fn header(&mut self, sheet: &Sheet) -> Vec<u8> {
        let mut out = if self.options.bom { "\u{FEFF}".into() } else { Vec::new() };
        let code_set = self.options.code_set;
        for name in sheet.header() {
            let spell = |c: char| match c != '\0' && code_set.has(c) {
                true => c.to_string(),
                false => c.escape_unicode().to_string(),
            };
            self.value(&mut out, &Value::Text(&name.chars().map(spell).collect::<String>()));
        }
        end_line(&mut out);
        out
    }

    /// Returns false if `_` had to stand for a character.
    #[inline]
    fn value(&mut self, out: &mut Vec<u8>, value: &Value<'_>) -> bool {
        let start = out.len();
        let whole = match *value {
            Value::Null => {
                out.extend_from_slice(self.options.null.as_bytes());
                out.push(self.options.delimiter as u8);
                return true;
            }
            Value::Text(text) | Value::Json(text) => {
                // The only JSON that starts as a formula does is a negative number.
                let is_text = matches!(value, Value::Text(_));
                if self.options.spreadsheet && is_text && looks_like_formula(text) {
                    out.push(b'\'');
                }
                // CSV has no NUL, and COPY refuses a file with one.
                let has_nul = text.contains('\0');
                let text = if has_nul { &text.replace('\0', "_") } else { text };
                self.options.code_set.encode(text, usize::MAX, out).lacking.is_none() && !has_nul
            }
            Value::Date(_) | Value::Timestamp(_) | Value::TimestampTz(..) => {
                write_text(out, value);
                iso_to_sql(out, start);
                true
            }
            _ => {
                write_text(out, value);
                true
            }
        };
        match value {
            Value::Text(_) | Value::Json(_) => self.end_field(out, start),
            _ if self.quotes_only_text && out.len() > start => {
                out.push(self.options.delimiter as u8)
            }
            _ => self.end_field(out, start),
        }
        whole
    }

    /// Escapes what another code set might lack, so that a note is exact in each.
    fn note(&mut self, out: &mut Vec<u8>, json: &[u8]) {
        if json.is_empty() {
            self.value(out, &Value::Null);
            return;
        }
        let start = out.len();
        if self.options.code_set == CodeSet::Utf8 {
            out.extend_from_slice(json);
        } else {
            for unit in String::from_utf8_lossy(json).encode_utf16() {
                match u8::try_from(unit) {
                    Ok(byte) if byte.is_ascii() => out.push(byte),
                    _ => _ = write!(out, "\\u{unit:04x}"),
                }
            }
        }
        self.end_field(out, start);
    }

    /// Quotes the field from `start` on if it needs that. No code set has a quote or a line end inside a
    /// character, and a delimiter inside one costs only a pair of quotes.
    #[inline]
    fn end_field(&mut self, out: &mut Vec<u8>, start: usize) {
        let (field, delimiter) = (&out[start..], self.options.delimiter as u8);
        let special = |byte: u8| (byte == delimiter) | matches!(byte, b'"' | b'\r' | b'\n');
        if field.iter().fold(false, |found, &byte| found | special(byte))
            || field.is_empty()
            || field == self.options.null.as_bytes()
        {
            field.clone_into(&mut self.text);
            out.truncate(start);
            out.push(b'"');
            for piece in self.text.split_inclusive(|&byte| byte == b'"') {
                out.extend_from_slice(piece);
                out.extend(piece.ends_with(b"\"").then_some(b'"'));
            }
            out.push(b'"');
        }
        out.push(delimiter);
    }
}

/// The cell has every digit, but a database rounds them to microseconds as it loads them.
fn has_nanoseconds(value: &Value<'_>) -> bool {
    match *value {
        Value::Time(time) => !time.nanos().is_multiple_of(1000),
        Value::Timestamp(time) | Value::TimestampTz(time, _) => !time.nanos().is_multiple_of(1000),
        _ => false,
    }
}

fn end_line(out: &mut Vec<u8>) {
    out.pop();
    out.extend_from_slice(b"\r\n");
}

/// Text that starts with `'` gets another too, so that dropping one always gives the value back.
fn looks_like_formula(text: &str) -> bool {
    text.starts_with(['\'', '\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

/// Rewrites the date or timestamp from `start` on as databases and spreadsheets read it: a space before
/// the time, and an era instead of a year's sign.
fn iso_to_sql(out: &mut Vec<u8>, start: usize) {
    if let Some(separator) = out[start..].iter_mut().find(|byte| **byte == b'T') {
        *separator = b' ';
    }
    let before_christ = match out[start..] {
        [b'-', b'0'..=b'9', ..] | [b'0', b'0', b'0', b'0', ..] => true,
        [b'+', ..] => false,
        _ => return,
    };
    let iso = out.split_off(start);
    let iso = &iso[usize::from(!iso[0].is_ascii_digit())..];
    let (year, rest) = iso.split_at(iso.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let year = year.iter().fold(0, |year, digit| year * 10 + u64::from(digit - b'0'));
    _ = write!(out, "{:04}", year + u64::from(before_christ));
    out.extend_from_slice(rest);
    out.extend_from_slice(if before_christ { b" BC" } else { b"" });
}
