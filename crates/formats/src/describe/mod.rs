//! Layouts as declarations for the programs that read them.
//!
//! Names are made legal and distinct in each language. The source's own stand beside them in comments.

mod c;
mod cobol;
mod duckdb;
mod json;
mod sql;

pub use c::c_header;
pub use cobol::copybook;
pub use duckdb::{Batches, duckdb_views};
pub use json::{fixed_json, json};
pub use sql::create_tables;
use tjnl_codec::Layout;
use tjnl_codec::fixed::{ByteOrder, Form, LayoutSet};

use crate::names::Names;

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

/// How many rows a layout's fixed records have room for.
fn rows(layout: &Layout) -> usize {
    1 + usize::from(layout.has_old_rows())
}

/// The most bytes that follow the system items.
fn body_bytes(set: &LayoutSet) -> usize {
    let each = set.layouts().map(|(layout, _)| layout.items_bytes());
    if set.omit_invalid() { each.max().unwrap_or(0) } else { each.sum() }
}

/// Where each layout's items start after the system items.
fn offsets(set: &LayoutSet) -> impl Iterator<Item = usize> {
    set.layouts().scan(0, |next, (layout, _)| {
        let own = *next;
        *next += if set.omit_invalid() { 0 } else { layout.items_bytes() };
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
    let mut notes = vec![
        format!("Integers and floats are {order}-endian."),
        format!("Text is {}; national text is {national}.", encoding.code_set),
        format!(
            "The time is YYYYMMDDhhmmsscc at UTC{sign}{:02}:{:02}.",
            minutes / 60,
            minutes % 60
        ),
        "Each record starts with its length, which counts itself.".to_owned(),
    ];
    if set.layouts().any(|(layout, _)| layout.has_old_rows()) {
        notes.push("A table's items come twice: the second are an update's old row.".to_owned());
    }
    notes
}
