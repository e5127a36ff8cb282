//! MySQL's binary JSON, as the text that the server prints for it.

mod binary;
mod change;
mod path;
mod print;

use binary::Stored;
use change::Node;
use print::Printer;

/// The server refuses to print more than 100 levels. Any bound keeps the stack small.
const MAX_DEPTH: usize = 128;

/// Appends the text of a document.
pub(crate) fn write(document: &[u8], out: &mut Vec<u8>) -> Option<()> {
    Printer::new(document.len(), out).stored(Stored::document(document)?, 0)
}

/// Appends the text of a document after the differences of a partial update.
pub(crate) fn write_changed(document: &[u8], differences: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let mut root = Node::Stored(Stored::document(document)?);
    root.apply(differences)?;
    Printer::new(document.len() + differences.len(), out).node(&root, 0)
}
