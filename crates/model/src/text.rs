//! Users' text in messages.

/// `text` with Rust's escapes for whatever a terminal would act on: control characters, line ends, and
/// the marks that reorder what follows them. Quotes, backslashes and every script stay as they are.
///
/// ```
/// assert_eq!(tjnl_model::printable("o'brien\n\x1b[2J"), r"o'brien\n\u{1b}[2J");
/// ```
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        let rearranges = matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || rearranges {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}
