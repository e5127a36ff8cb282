//! Business checkpoints, such as "end of day".

use std::fmt;

use crate::Invalid;

/// A named marker that travels in order with the data. One that repeats both the name and the id
/// of an earlier one is ignored.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Checkpoint {
    name: String,
    id: Option<String>,
}

impl Checkpoint {
    /// The longest name.
    pub const MAX_NAME_BYTES: usize = 32;
    /// The longest id.
    pub const MAX_ID_BYTES: usize = 128;

    /// A name is 1 to 32 letters, digits, `@` or `_`, and its case counts. An id is 1 to 128 bytes
    /// of text without control characters.
    pub fn new(name: &str, id: Option<&str>) -> Result<Self, Invalid> {
        let legal = |b: u8| b.is_ascii_alphanumeric() || b == b'@' || b == b'_';
        if !(1..=Self::MAX_NAME_BYTES).contains(&name.len()) || !name.bytes().all(legal) {
            return Err(Invalid(format!(
                "{:?} is not a checkpoint name; use 1 to 32 letters, digits, @ or _",
                excerpt(name)
            )));
        }
        if let Some(id) = id
            && (!(1..=Self::MAX_ID_BYTES).contains(&id.len()) || id.contains(char::is_control))
        {
            return Err(Invalid(format!(
                "{:?} is not a checkpoint id; use 1 to 128 bytes without control characters",
                excerpt(id)
            )));
        }
        Ok(Self { name: name.to_owned(), id: id.map(str::to_owned) })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its id, such as a date.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.id {
            Some(id) => write!(f, "{} ({id})", self.name),
            None => f.write_str(&self.name),
        }
    }
}

fn excerpt(text: &str) -> String {
    text.chars().take(140).collect()
}
