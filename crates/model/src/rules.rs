//! What a capture definition hides beside `exclude_columns`: column lists, masks and row filters.
//!
//! These are only the rules. The crate `tjnl-mask` carries them out.

use std::fmt;
use std::num::NonZeroU8;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use ring::{hmac, pbkdf2};

use crate::scope::{column_matches, is_literal, name_matches, table_matches};
use crate::{ColumnName, Fault, FaultKind, Invalid};

/// A definition's column lists, masks and filters. Start from the default and set the fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rules {
    /// A column is taken only if every list for its table has it.
    pub columns: Vec<ColumnList>,
    /// Of those that match a column, one with no `*` wins, and then the longest.
    pub masks: Vec<MaskRule>,
    /// A row is taken only if it meets every condition for its table.
    pub rows: Vec<Condition>,
    /// The key of [`Mask::Hash`].
    pub key: Option<MaskKey>,
}

/// The only columns of some tables that are taken.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnList {
    /// A table pattern.
    pub table: String,
    /// Names of columns, which may hold `*`.
    pub names: Vec<String>,
    /// Where it was written.
    pub origin: Origin,
}

/// A mask for some columns.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MaskRule {
    /// A column pattern.
    pub pattern: String,
    /// What becomes of their values.
    pub mask: Mask,
    /// Where it was written.
    pub origin: Origin,
}

/// What is sent in place of a value. It prints as, and parses from, `hash`, `last:N` or `null`.
/// The set is closed, and each hides more than those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mask {
    /// So many of its last characters, but never more than half of them.
    Last(NonZeroU8),
    /// Its HMAC-SHA-256, in hexadecimal.
    Hash,
    /// NULL.
    Null,
}

/// The values that a column must have for its row to be taken.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Condition {
    /// A table pattern.
    pub table: String,
    /// The column's name.
    pub column: String,
    /// Any of these will do.
    pub values: Vec<Literal>,
    /// Where it was written.
    pub origin: Origin,
}

/// A value as a configuration gives it. The column's type decides how it is read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Literal {
    /// True or false.
    Bool(bool),
    /// A number, as its digits.
    Number(String),
    /// Text, or the text of a date, a UUID or the like.
    Text(String),
}

/// Where a rule was written, such as `tjnl.toml, line 7`, for messages to name. All are equal, since
/// a rule that has moved is the same rule.
#[derive(Clone, Default)]
pub struct Origin(Option<String>);

/// The secret of [`Mask::Hash`]. It cannot be printed.
#[derive(Clone)]
pub struct MaskKey(Result<Arc<Secret>, String>);

struct Secret {
    bytes: Vec<u8>,
    fingerprint: OnceLock<u64>,
}

impl Rules {
    /// Whether there is no list, mask or filter.
    pub fn is_empty(&self) -> bool {
        self.columns.is_empty() && self.masks.is_empty() && self.rows.is_empty()
    }

    /// The column lists for a table.
    pub fn lists_for(
        &self,
        schema: Option<&str>,
        table: &str,
    ) -> impl Iterator<Item = &ColumnList> {
        self.columns.iter().filter(move |list| table_matches(&list.table, schema, table))
    }

    /// The conditions for a table.
    pub fn conditions_for(
        &self,
        schema: Option<&str>,
        table: &str,
    ) -> impl Iterator<Item = &Condition> {
        self.rows.iter().filter(move |condition| table_matches(&condition.table, schema, table))
    }

    /// The mask of a column, if it has one.
    pub fn mask_of(&self, (schema, table, name): ColumnName<'_>) -> Option<&MaskRule> {
        let matching =
            self.masks.iter().filter(|it| column_matches(&it.pattern, schema, table, name));
        matching.max_by_key(|it| (is_literal(&it.pattern), it.pattern.len(), it.mask))
    }

    /// Whether some condition reads this column.
    pub fn filters_on(&self, (schema, table, name): ColumnName<'_>) -> bool {
        self.conditions_for(schema, table).any(|condition| condition.reads(name))
    }

    /// The key. Fails if there is none, or if it is not known here.
    pub fn key(&self) -> Result<&MaskKey, Fault> {
        let key = self.key.as_ref().ok_or_else(|| {
            Fault::new(FaultKind::Config, "a mask is \"hash\", and there is no mask_key; set one")
        })?;
        key.secret().map(|_| key)
    }

    /// Whether some mask needs the key.
    pub fn needs_key(&self) -> bool {
        self.masks.iter().any(|rule| rule.mask == Mask::Hash)
    }
}

impl ColumnList {
    /// A list for the tables that match a pattern.
    pub fn new<S: Into<String>>(table: &str, names: impl IntoIterator<Item = S>) -> Self {
        let names = names.into_iter().map(Into::into).collect();
        Self { table: table.to_owned(), names, origin: Origin::default() }
    }

    /// Whether it lists this column.
    pub fn has(&self, column: &str) -> bool {
        self.names.iter().any(|name| name_matches(name, column))
    }
}

impl MaskRule {
    /// A mask for the columns that match a pattern.
    pub fn new(pattern: &str, mask: Mask) -> Self {
        Self { pattern: pattern.to_owned(), mask, origin: Origin::default() }
    }
}

impl Condition {
    /// A condition for the tables that match a pattern.
    pub fn new(table: &str, column: &str, values: impl IntoIterator<Item = Literal>) -> Self {
        Self {
            table: table.to_owned(),
            column: column.to_owned(),
            values: values.into_iter().collect(),
            origin: Origin::default(),
        }
    }

    /// Whether it is about a column of this name.
    pub fn reads(&self, column: &str) -> bool {
        name_matches(&self.column, column)
    }
}

impl FromStr for Mask {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let lower = text.trim().to_ascii_lowercase();
        let mask = match lower.split_once(':') {
            Some(("last", count)) => count.trim().parse().ok().map(Self::Last),
            None if lower == "hash" => Some(Self::Hash),
            None if lower == "null" => Some(Self::Null),
            _ => None,
        };
        mask.ok_or_else(|| {
            Invalid(format!(
                "{text:?} is not a mask; use \"hash\", \"null\", or \"last:N\" with N from 1 to 255"
            ))
        })
    }
}

impl fmt::Display for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Last(count) => write!(f, "last:{count}"),
            Self::Hash => f.write_str("hash"),
            Self::Null => f.write_str("null"),
        }
    }
}

impl Origin {
    /// A place, as a message should name it.
    pub fn new(place: impl Into<String>) -> Self {
        Self(Some(place.into()))
    }

    /// A message about the rule, which starts with its place if that is known.
    pub fn says(&self, what: impl fmt::Display) -> String {
        self.0.as_ref().map_or_else(|| what.to_string(), |place| format!("{place}: {what}"))
    }
}

impl PartialEq for Origin {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Origin {}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl MaskKey {
    /// The fewest bytes that a key may have.
    pub const MIN_BYTES: usize = 16;
    const FINGERPRINT_ROUNDS: std::num::NonZeroU32 = std::num::NonZeroU32::new(10_000).unwrap();

    /// Takes these bytes as they are. Fails if there are too few.
    pub fn new(bytes: impl Into<Vec<u8>>) -> Result<Self, Invalid> {
        let bytes = bytes.into();
        if bytes.len() < Self::MIN_BYTES {
            return Err(Invalid(format!(
                "mask_key is empty or too short; give it {} bytes or more, such as what `openssl rand \
                 -hex 32` prints",
                Self::MIN_BYTES
            )));
        }
        Ok(Self(Ok(Arc::new(Secret { bytes, fingerprint: OnceLock::new() }))))
    }

    /// A key that cannot be had here, and why. Only what needs it then fails.
    pub fn unknown(why: &Fault) -> Self {
        Self(Err(why.to_string()))
    }

    /// The key, ready to sign with.
    pub fn hmac(&self) -> Result<hmac::Key, Fault> {
        Ok(hmac::Key::new(hmac::HMAC_SHA256, &self.secret()?.bytes))
    }

    /// Tells this key from another, and may be stored. It is slow to make, so that it is no cheap
    /// test of a guess.
    pub fn fingerprint(&self) -> Result<u64, Fault> {
        let Secret { bytes, fingerprint } = self.secret()?;
        Ok(*fingerprint.get_or_init(|| {
            let (mut derived, salt) = ([0; 8], b"tjnl mask_key fingerprint");
            let rounds = Self::FINGERPRINT_ROUNDS;
            pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, rounds, salt, bytes, &mut derived);
            u64::from_be_bytes(derived)
        }))
    }

    fn secret(&self) -> Result<&Secret, Fault> {
        self.0.as_deref().map_err(|why| Fault::new(FaultKind::Config, why.clone()))
    }
}

impl PartialEq for MaskKey {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_ref().ok().map(|it| &it.bytes) == other.0.as_ref().ok().map(|it| &it.bytes)
    }
}

impl Eq for MaskKey {}

/// It is the same for a key that is not known, since sources tell scopes apart by this text.
impl fmt::Debug for MaskKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MaskKey(..)")
    }
}
