//! Users' text in messages.

use std::borrow::Cow;
use std::fmt::Write;

/// Whether a terminal would act on it: a control character, a line end, or a mark that reorders what
/// follows it.
pub fn drives_terminal(character: char) -> bool {
    let is_mark = matches!(character, '\u{61C}' | '\u{200E}' | '\u{200F}');
    let rearranges = matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    character.is_control() || is_mark || rearranges
}

/// `text` with Rust's escapes for whatever [drives a terminal](drives_terminal). Quotes, backslashes and
/// every script stay as they are.
///
/// ```
/// assert_eq!(tjnl_model::printable("o'brien\n\x1b[2J"), r"o'brien\n\u{1b}[2J");
/// ```
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if drives_terminal(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// JSON of the same meaning, with escapes for those characters too that JSON allows in a string and that
/// [drive a terminal](drives_terminal).
///
/// ```
/// assert_eq!(tjnl_model::printable_json("[\"é\u{9b}\"]\n"), "[\"é\\u009b\"]\n");
/// ```
pub fn printable_json(json: &str) -> Cow<'_, str> {
    // The first bytes of those characters. No early exit, so that the test compiles to vector code.
    if !json.bytes().fold(false, |found, byte| found | matches!(byte, 0x7F | 0xC2 | 0xD8 | 0xE2)) {
        return json.into();
    }
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        if character >= '\x7F' && drives_terminal(character) {
            let _ = write!(safe, "\\u{:04x}", u32::from(character));
        } else {
            safe.push(character);
        }
    }
    safe.into()
}
