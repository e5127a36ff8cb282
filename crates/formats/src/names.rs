//! Names for languages that limit their length or their characters.

use std::collections::HashSet;

/// Gives out names that differ from each other.
pub(crate) struct Names {
    taken: HashSet<String>,
    max_bytes: usize,
    separator: char,
}

impl Names {
    pub(crate) fn new(max_bytes: usize, separator: char) -> Self {
        Self { taken: HashSet::new(), max_bytes, separator }
    }

    /// Keeps these names from being given out.
    pub(crate) fn reserve(&mut self, names: impl IntoIterator<Item = String>) {
        self.taken.extend(names);
    }

    /// `name` cut to length, with `number` at its end if it is empty or taken.
    pub(crate) fn distinct(&mut self, name: &str, mut number: usize) -> String {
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
    pub(crate) fn identifier(&mut self, name: &str, number: usize) -> String {
        let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty());
        let name = words.collect::<Vec<_>>().join(&self.separator.to_string());
        self.distinct(&name.to_lowercase(), number)
    }
}
