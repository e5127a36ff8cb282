//! What a row's cells leave unsaid, as JSON.

use tjnl_codec::convert::write_text;
use tjnl_model::Value;

use super::{Cell, Fidelity, kind};
use crate::json::write_string;

/// The columns of [`TRAILING`](super::TRAILING) for one row. Each is empty, or whole JSON.
#[derive(Debug, Default)]
pub(crate) struct Notes {
    unchanged: Vec<u8>,
    not_supplied: Vec<u8>,
    damaged: Vec<u8>,
    exact: Vec<u8>,
}

impl Notes {
    /// Forgets the last row.
    pub(crate) fn start(&mut self) {
        for note in
            [&mut self.unchanged, &mut self.not_supplied, &mut self.damaged, &mut self.exact]
        {
            note.clear();
        }
    }

    /// Says whatever must be said of a cell, which holds this much of its value.
    #[inline]
    pub(crate) fn add(&mut self, cell: &Cell<'_>, fidelity: Fidelity) {
        if cell.is_damaged {
            list(&mut self.damaged, cell.name);
        }
        match cell.value {
            Value::Unchanged => list(&mut self.unchanged, cell.name),
            // The source did supply what a blank damaged item lacks.
            Value::NotSupplied if cell.is_damaged => {}
            Value::NotSupplied => list(&mut self.not_supplied, cell.name),
            value if fidelity != Fidelity::Exact => self.add_exact(cell.name, value, fidelity),
            _ => {}
        }
    }

    /// The four columns, of which an empty one is NULL.
    pub(crate) fn columns(&self) -> [&[u8]; 4] {
        [&self.unchanged, &self.not_supplied, &self.damaged, &self.exact]
    }

    fn add_exact(&mut self, name: &str, value: &Value<'_>, fidelity: Fidelity) {
        let out = &mut self.exact;
        reopen(out, b'{');
        write_string(out, name);
        out.extend_from_slice(b":{\"type\":");
        write_string(out, kind(value));
        if fidelity == Fidelity::Inexact {
            let mut text = Vec::new();
            write_text(&mut text, value);
            out.extend_from_slice(b",\"value\":");
            write_string(out, &String::from_utf8_lossy(&text));
        }
        out.extend_from_slice(b"}}");
    }
}

fn list(out: &mut Vec<u8>, name: &str) {
    reopen(out, b'[');
    write_string(out, name);
    out.push(b']');
}

/// Readies an array or an object for another member.
fn reopen(out: &mut Vec<u8>, opening: u8) {
    let separator = if out.pop().is_some() { b',' } else { opening };
    out.push(separator);
}
