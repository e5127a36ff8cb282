//! Layouts as declarations for the programs that read them.
//!
//! Names are made legal and distinct in each language. The source's own stand beside them in comments.

mod c;
mod cobol;
mod json;
mod sql;

use std::collections::HashSet;

pub use c::c_header;
pub use cobol::copybook;
pub use json::{fixed_json, json};
pub use sql::create_tables;
use tjnl_codec::fixed::{ByteOrder, Form, LayoutSet};

/// Gives out names that differ from each other.
struct Names {
    taken: HashSet<String>,
    max_bytes: usize,
    separator: char,
}

impl Names {
    fn new(max_bytes: usize, separator: char) -> Self {
        Self { taken: HashSet::new(), max_bytes, separator }
    }

    /// `name` cut to length, with `number` at its end if it is empty or taken.
    fn distinct(&mut self, name: &str, mut number: usize) -> String {
        let cut = |room: usize| &name[..name.floor_char_boundary(room)];
        let mut candidate = cut(self.max_bytes).to_owned();
        if name.len() > self.max_bytes {
            candidate.truncate(candidate.trim_end_matches(self.separator).len());
        }
        while candidate.is_empty() || !self.taken.insert(candidate.clone()) {
            let ending = format!("{}{number}", self.separator);
            candidate = match cut(self.max_bytes - ending.len()).trim_end_matches(self.separator) {
                "" => format!("n{number}"),
                start => format!("{start}{ending}"),
            };
            number += 1;
        }
        candidate
    }

    /// As [`distinct`](Self::distinct), of the ASCII letters and digits in `name`, in lower case.
    fn identifier(&mut self, name: &str, number: usize) -> String {
        let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty());
        let name = words.collect::<Vec<_>>().join(&self.separator.to_string());
        self.distinct(&name.to_lowercase(), number)
    }
}

/// A user's text that cannot end a comment or continue its line, in any of the languages.
fn commented(text: &str) -> String {
    let safe = |c: char| !tjnl_model::drives_terminal(c) && !matches!(c, '*' | '\\' | '?');
    text.chars()
        .map(|c| if safe(c) { c.to_string() } else { format!("<{:X}>", c as u32) })
        .collect()
}

fn table_title(table: &tjnl_model::Table) -> String {
    let schema = table.schema().map(|schema| format!("{schema}.")).unwrap_or_default();
    commented(&(schema + table.name()))
}

/// The table item of a form's records, without its padding.
fn name_bytes(form: &Form) -> Vec<u8> {
    let mut bytes = Vec::new();
    form.encoding.code_set.encode(&form.name, usize::MAX, &mut bytes);
    bytes
}

/// The most bytes that follow the system items.
fn body_bytes(set: &LayoutSet) -> usize {
    let each = set.layouts().map(|(_, form)| form.items_bytes());
    if set.omit_invalid() { each.max().unwrap_or(0) } else { each.sum() }
}

/// Where each layout's items start after the system items.
fn offsets(set: &LayoutSet) -> impl Iterator<Item = usize> {
    set.layouts().scan(0, |next, (_, form)| {
        let own = *next;
        *next += if set.omit_invalid() { 0 } else { form.items_bytes() };
        Some(own)
    })
}

fn order_name(order: ByteOrder) -> &'static str {
    if order == ByteOrder::Big { "big" } else { "little" }
}

/// Lines that say how a set is encoded.
fn encoding_notes(set: &LayoutSet) -> Vec<String> {
    let encoding = set.encoding();
    let order = order_name(encoding.framing.byte_order);
    let minutes = encoding.zone_minutes.unsigned_abs();
    let national = match encoding.code_set {
        tjnl_codec::CodeSet::Utf8 => format!("{order}-endian UTF-16"),
        other => other.to_string(),
    };
    let sign = if encoding.zone_minutes < 0 { '-' } else { '+' };
    vec![
        format!("Integers and floats are {order}-endian."),
        format!("Text is {}; national text is {national}.", encoding.code_set),
        format!(
            "The time is YYYYMMDDhhmmsscc at UTC{sign}{:02}:{:02}.",
            minutes / 60,
            minutes % 60
        ),
        "Each record starts with its length, which counts itself.".to_owned(),
    ]
}
