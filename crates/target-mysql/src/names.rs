//! The names that tables and columns get.

use ring::digest::{SHA256, digest};
use tjnl_mysql_connect::quote_name;

const MAX_CHARACTERS: usize = 64;
const HASH_BYTES: usize = 4;

/// The name itself, if the server takes it. Otherwise its start and a hash, so that no two become one.
pub(crate) fn stored(name: &str) -> String {
    let is_allowed = |character: char| matches!(character, '\u{1}'..='\u{ffff}');
    let ends_well = name.ends_with(|last| !matches!(last, ' ' | '\t'..='\r'));
    if ends_well && name.chars().all(is_allowed) && name.chars().count() <= MAX_CHARACTERS {
        return name.to_owned();
    }
    let start = name.chars().take(MAX_CHARACTERS - 1 - 2 * HASH_BYTES);
    let start: String = start.map(|it| if is_allowed(it) { it } else { '_' }).collect();
    let hash = digest(&SHA256, name.as_bytes());
    format!("{start}_{}", hex::encode(&hash.as_ref()[..HASH_BYTES]))
}

/// Letter case never counts in a column's name, and counts in a table's only on some servers.
pub(crate) fn comparable(name: &str) -> String {
    stored(name).to_lowercase()
}

pub(crate) fn quoted(name: &str) -> String {
    quote_name(&stored(name))
}

/// Whether two lists name the same columns, in any order.
pub(crate) fn are_same(one: &[String], other: &[String]) -> bool {
    one.len() == other.len() && one.iter().all(|name| has(other, name))
}

pub(crate) fn has(names: &[String], name: &str) -> bool {
    let name = comparable(name);
    names.iter().any(|it| comparable(it) == name)
}

pub(crate) fn joined<T>(
    items: impl IntoIterator<Item = T>,
    between: &str,
    text: impl FnMut(T) -> String,
) -> String {
    items.into_iter().map(text).collect::<Vec<_>>().join(between)
}
