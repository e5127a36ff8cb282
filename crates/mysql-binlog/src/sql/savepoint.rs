//! The names of savepoints, which the servers compare without regard to case or accents.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::tokens::Tokens;

/// Each word lists characters that `utf8mb3_general_ci` holds equal. A test checks it with servers.
const EQUALS: &str = include_str!("equal_characters.txt");

static FOLDED: LazyLock<HashMap<char, char>> = LazyLock::new(|| {
    let pairs = |word: &'static str| word.chars().filter_map(|it| Some((it, word.chars().next()?)));
    EQUALS.split_ascii_whitespace().flat_map(pairs).collect()
});

/// Reads the name that ends the statement, and folds it.
pub(super) fn name(tokens: &mut Tokens<'_>) -> Option<String> {
    let name = tokens.identifier()?;
    tokens.expect_end()?;
    if name.is_ascii() {
        return Some(name.to_ascii_uppercase());
    }
    Some(name.chars().map(|character| *FOLDED.get(&character).unwrap_or(&character)).collect())
}
