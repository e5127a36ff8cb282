//! Pieces of sentences that many messages share.

use crate::text::printable;

/// A number and its noun: `1 record`, `2 records`, `3 batches`.
pub fn count(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{number} {noun}{ending}")
}

/// The first ten of `total` things, each escaped: `a, b and 3 more`.
pub fn some_of(items: impl IntoIterator<Item = impl ToString>, total: u64) -> String {
    let escaped = items.into_iter().map(|item| printable(&item.to_string()));
    let shown: Vec<_> = escaped.take(10).collect();
    match total.saturating_sub(shown.len() as u64) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The word that `wrong` is a slip for, if there is one. A near miss has one slip in three letters at
/// most, and letter case does not count.
pub fn near_miss<'a>(wrong: &str, right: &'a [impl AsRef<str>]) -> Option<&'a str> {
    let wrong: String = wrong.chars().take(100).flat_map(char::to_lowercase).collect();
    let slips = |word: &str| strsim::osa_distance(&wrong, &word.to_lowercase());
    let words = right.iter().map(AsRef::as_ref);
    let near = words.filter(|word| 3 * slips(word) <= word.chars().count());
    near.min_by_key(|word| (slips(word), *word))
}

/// The end of a sentence about a wrong word: the right one if it was a [near miss](near_miss), or else
/// all the choices.
///
/// ```
/// use tjnl_model::did_you_mean;
///
/// assert_eq!(did_you_mean("Mian", &["main", "audit"]), "; did you mean `main`?");
/// assert_eq!(did_you_mean("sales", &["main", "audit"]), "; the choices are audit, main");
/// ```
pub fn did_you_mean(wrong: &str, right: &[impl AsRef<str>]) -> String {
    let mut choices: Vec<_> = right.iter().map(AsRef::as_ref).collect();
    choices.sort_unstable();
    choices.dedup();
    match near_miss(wrong, right) {
        Some(meant) => format!("; did you mean `{}`?", printable(meant)),
        None if choices.is_empty() => String::new(),
        None => format!("; the choices are {}", printable(&choices.join(", "))),
    }
}
