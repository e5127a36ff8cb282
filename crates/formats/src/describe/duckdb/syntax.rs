//! Users' text in DuckDB's SQL.

use std::collections::HashSet;

use tjnl_model::drives_terminal;

/// Gives out quoted names that differ for DuckDB, which ignores the case of ASCII letters even in quotes.
#[derive(Default)]
pub(super) struct Identifiers(HashSet<String>);

impl Identifiers {
    /// `name`, with a number at its end if it is empty or taken.
    pub(super) fn distinct(&mut self, name: &str) -> String {
        let name = name.replace(drives_terminal, "_");
        let (mut candidate, mut number) = (name.clone(), 1);
        while candidate.is_empty() || !self.0.insert(candidate.to_ascii_lowercase()) {
            number += 1;
            candidate = format!("{name}_{number}");
        }
        format!("\"{}\"", candidate.replace('"', "\"\""))
    }
}

/// A constant with this text, in which nothing would drive a terminal.
pub(super) fn literal(text: &str) -> String {
    let spell = |c: char| match c {
        '\'' => "''".to_owned(),
        _ if drives_terminal(c) => format!("' || chr({}) || '", u32::from(c)),
        _ => c.to_string(),
    };
    let quoted = format!("'{}'", text.chars().map(spell).collect::<String>());
    if text.contains(drives_terminal) { format!("({quoted})") } else { quoted }
}

/// The part of a pattern of file names that matches this text alone.
pub(super) fn glob_text(text: &str) -> String {
    let spell = |c: char| if "*?[".contains(c) { format!("[{c}]") } else { c.to_string() };
    text.chars().map(spell).collect()
}

/// The JSON pointer to the member with this name, and on to `rest`.
pub(super) fn pointer(name: &str, rest: &str) -> String {
    literal(&format!("/{}{rest}", name.replace('~', "~0").replace('/', "~1")))
}

/// An expression that stops the query with this message.
pub(super) fn error(message: &str) -> String {
    format!("error({})", literal(&format!("tjnl: {message}")))
}

/// Expressions, each on a line of its own.
pub(super) fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(",\n    ")
}

/// A condition that the row comes from one of these forms.
pub(super) fn is_form(forms: impl IntoIterator<Item = usize>) -> String {
    let forms: Vec<_> = forms.into_iter().map(|form| form.to_string()).collect();
    if forms.is_empty() { "false".to_owned() } else { format!("form IN ({})", forms.join(", ")) }
}
