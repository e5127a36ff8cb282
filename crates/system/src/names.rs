//! The names of systems and queues. Each checks itself as it is parsed.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, de};
use tjnl_model::Fault;

use crate::faults::usage;

/// A letter, then up to 7 letters or digits, in upper case. The default is `TRM001`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SystemName(String);

/// A letter, then up to 31 letters, digits or `_`. Its case is kept, and does not count.
#[derive(Clone, Debug, Eq)]
pub struct QueueName(String);

impl Default for SystemName {
    fn default() -> Self {
        Self("TRM001".to_owned())
    }
}

impl FromStr for SystemName {
    type Err = Fault;

    fn from_str(text: &str) -> Result<Self, Fault> {
        match is_name(text, 8) && !text.contains('_') {
            true => Ok(Self(text.to_ascii_uppercase())),
            false => Err(usage("a system's name is a letter, then up to 7 letters or digits")),
        }
    }
}

impl FromStr for QueueName {
    type Err = Fault;

    fn from_str(text: &str) -> Result<Self, Fault> {
        match is_name(text, 32) {
            true => Ok(Self(text.to_owned())),
            false => Err(usage("a queue's name is a letter, then up to 31 letters, digits or _")),
        }
    }
}

impl PartialEq for QueueName {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

macro_rules! names {
    ($($name:ty),*) => {$(
        impl $name {
            /// The name as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(de::Error::custom)
            }
        }
    )*};
}
names!(SystemName, QueueName);

fn is_name(text: &str, max_bytes: usize) -> bool {
    text.len() <= max_bytes
        && text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
