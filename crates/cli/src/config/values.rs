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
use tjnl_model::did_you_mean;

/// A number of bytes: `32768`, `"32KiB"`, `"1.5 GB"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Size(pub(crate) u64);

/// A length of time: `"500ms"`, `"60s"`, `"5m"`, `"2h"`, `"1d"`, or a number of seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interval(pub(crate) Duration);

/// One of a fixed set of words, in any letter case.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Word<T>(pub(crate) T);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bytes = parse_size::parse_size(text.trim());
        bytes.map(Self).map_err(|_| "expected a size such as 64MiB or 1.5GB".into())
    }
}

impl FromStr for Interval {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The library would take a capital M for months, and wants a unit after every number.
        let unit = if text.contains(char::is_alphabetic) { "" } else { "s" };
        let time = humantime::parse_duration(&(text.trim().to_lowercase() + unit)).ok();
        let time = time.filter(|time| u64::try_from(time.as_millis()).is_ok());
        time.map(Self).ok_or_else(|| "expected a time such as 500ms, 60s, 5m, 2h or 1d".into())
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
        return Err(
            "this is a URL or another host's path, and only a local one will do here. For \
                    a folder of that name, put ./ before it",
        );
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_their_documented_values() {
        let binary =
            [("32KiB", 32 << 10), ("64 mib", 64 << 20), ("1.5GiB", 3 << 29), ("1TiB", 1 << 40)];
        let decimal = [("1KB", 1000), ("2mb", 2_000_000), (" 1.5 GB ", 1_500_000_000)];
        let others = [("0", 0), ("32768", 32768), ("256B", 256), ("1TB", 1_000_000_000_000)];
        for (text, bytes) in [&binary[..], &decimal, &others].concat() {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        }
        for text in ["", "MiB", "-1", "64MiBs", "1,5GB", "99999999999TiB"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn times_have_their_documented_values() {
        let short =
            [("0", 0), ("0s", 0), ("500ms", 500), ("0.25", 250), ("1.5 s", 1500), ("60", 60_000)];
        let long = [("5M", 300_000), ("5min", 300_000), ("1.5h", 5_400_000), ("1D", 86_400_000)];
        for (text, millis) in [&short[..], &long].concat() {
            assert_eq!(text.parse(), Ok(Interval(Duration::from_millis(millis))), "{text}");
        }
        for text in ["", "s", "-1s", "5 parsecs", "1h30", "18446744073709551615s"] {
            assert!(text.parse::<Interval>().is_err(), "{text}");
        }
    }
}
