//! The kinds of value in a configuration and in arguments. Each checks itself as it is read, so that
//! its error has a line.

use std::fmt;
use std::path::{Component, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use clap::ValueEnum;
use clap::builder::{PathBufValueParser, TypedValueParser};
use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};

use super::did_you_mean;

/// A letter, then up to 7 letters or digits, in upper case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SystemName(String);

/// A letter, then up to 31 letters, digits or `_`. Its case is kept, and does not count.
#[derive(Clone, Debug)]
pub(crate) struct QueueName(String);

/// A number of bytes: `32768`, `"32KiB"`, `"1.5 GB"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Size(pub(crate) u64);

/// A length of time: `"500ms"`, `"60s"`, `"5m"`, `"2h"`, `"1d"`, or a number of seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interval(pub(crate) Duration);

/// One of a fixed set of words, in any letter case.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Word<T>(pub(crate) T);

impl Default for SystemName {
    fn default() -> Self {
        Self("TRM001".to_owned())
    }
}

impl FromStr for SystemName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match is_name(text, 8) && !text.contains('_') {
            true => Ok(Self(text.to_ascii_uppercase())),
            false => Err("a system's name is a letter, then up to 7 letters or digits".into()),
        }
    }
}

impl FromStr for QueueName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match is_name(text, 32) {
            true => Ok(Self(text.to_owned())),
            false => Err("a queue's name is a letter, then up to 31 letters, digits or _".into()),
        }
    }
}

impl PartialEq for QueueName {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let binary = [("KiB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30), ("TiB", 1 << 40)];
        let decimal = [("KB", 1), ("MB", 2), ("GB", 3), ("TB", 4), ("B", 0)];
        let decimal = decimal.map(|(unit, power)| (unit, 1000_u64.pow(power)));
        quantity(text, &[&binary[..], &decimal].concat(), 1, "a size such as 64MiB").map(Self)
    }
}

impl FromStr for Interval {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let short = [("ms", 1), ("s", 1000), ("m", 60_000), ("min", 60_000)];
        let units = [&short[..], &[("h", 3_600_000), ("d", 86_400_000)]].concat();
        let millis = quantity(text, &units, 1000, "a time such as 60s or 5m")?;
        Ok(Self(Duration::from_millis(millis)))
    }
}

impl<T: ValueEnum> FromStr for Word<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        T::from_str(text, true).map(Self).map_err(|_| {
            let values = T::value_variants().iter().filter_map(T::to_possible_value);
            let words: Vec<_> = values.map(|value| value.get_name().to_owned()).collect();
            format!("unknown value {text:?}{}", did_you_mean(text, &words))
        })
    }
}

macro_rules! names {
    ($($name:ty),*) => {$(
        impl $name {
            pub(crate) fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}
names!(SystemName, QueueName);

macro_rules! deserialize_by_parsing {
    ($(impl$(<$generic:ident>)? for $name:ty;)*) => {$(
        impl<'de $(, $generic: ValueEnum)?> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_any(TextOrNumber)?.parse().map_err(D::Error::custom)
            }
        }
    )*};
}
deserialize_by_parsing! {
    impl for SystemName;
    impl for QueueName;
    impl for Size;
    impl for Interval;
    impl<T> for Word<T>;
}

struct TextOrNumber;

impl Visitor<'_> for TextOrNumber {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text in quotes")
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.to_owned())
    }

    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }
}

/// Refuses a path that was meant as something else, and would make a folder named `s3:` or `~`.
pub(crate) fn local_path(path: PathBuf) -> Result<PathBuf, &'static str> {
    let first = match path.components().next() {
        None => return Err("the path is empty"),
        Some(Component::Normal(first)) => first.as_encoded_bytes(),
        Some(_) => return Ok(path),
    };
    if first.ends_with(b":") {
        return Err("this is a URL or another host's path, and tjnl writes only to local \
                    directories; name one, and copy from there. For a folder of that name, put ./ \
                    before it");
    }
    if first == b"~" {
        return Err(
            "only a shell expands ~, so write ${HOME}; for a folder of that name, write ./~",
        );
    }
    Ok(path)
}

/// [`local_path`], for an argument.
pub(crate) fn local_path_parser() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(local_path)
}

fn is_name(text: &str, max_bytes: usize) -> bool {
    text.len() <= max_bytes
        && text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// A number and one of `units`, or a bare number of `bare` units.
fn quantity(text: &str, units: &[(&str, u64)], bare: u64, example: &str) -> Result<u64, String> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number = number.trim_end().parse::<f64>().ok().filter(|number| *number >= 0.0);
    let number = number.ok_or_else(|| format!("expected {example}"))?;
    let scale = match units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit)) {
        Some((_, scale)) => *scale,
        None if unit.is_empty() => bare,
        None => {
            let names: Vec<_> = units.iter().map(|(name, _)| name).collect();
            return Err(format!("unknown unit {unit:?}{}", did_you_mean(unit, &names)));
        }
    };
    Ok((number * scale as f64).round() as u64)
}
