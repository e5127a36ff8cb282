//! The values of the fixed layout's keys in `[[distribute]]`.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use clap::ValueEnum;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use tjnl_system::Width;
use toml::{Table, Value};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Layout {
    Variable,
    Fixed,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Order {
    #[value(alias = "little-endian")]
    Little,
    #[value(alias = "big-endian")]
    Big,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Decimal {
    Packed,
    Zoned,
}

/// Whatever parses from text.
pub(super) struct Parsed<T>(pub(super) T);

/// `UTC`, or an offset such as `+09:00`, in minutes.
pub(super) struct Zone(pub(super) i16);

pub(super) struct Widths(pub(super) BTreeMap<String, Width>);

pub(super) struct Aliases(pub(super) BTreeMap<String, String>);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map(Self).map_err(D::Error::custom)
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let offset = || {
            let (sign, rest) = text.split_at_checked(1)?;
            let (hours, minutes) = rest.split_once(':')?;
            let below = |digits: &str, limit| digits.parse::<u8>().ok().filter(|n| *n < limit);
            let offset = i16::from(below(hours, 24)?) * 60 + i16::from(below(minutes, 60)?);
            matches!(sign, "+" | "-").then_some(if sign == "-" { -offset } else { offset })
        };
        let minutes = if text.eq_ignore_ascii_case("utc") { Some(0) } else { offset() };
        minutes.map(Self).ok_or_else(|| {
            format!("{text:?} is not a time zone here; use \"UTC\" or an offset such as \"+09:00\"")
        })
    }
}

impl<'de> Deserialize<'de> for Widths {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let width = |value: Value| match value {
            Value::Integer(width @ 1..=0xFFFF) => Ok(Width::Length(width as u16)),
            Value::String(item) => item.parse().map(Width::Item).map_err(|e| format!("{e}")),
            _ => Err("give a width from 1 to 65535, or an item such as \"packed(12,2)\"".into()),
        };
        by_dotted_key(from, width).map(Self)
    }
}

impl<'de> Deserialize<'de> for Aliases {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let alias = |value: Value| match value {
            Value::String(alias) if !alias.trim().is_empty() => Ok(alias),
            _ => Err("give a name in quotes".into()),
        };
        by_dotted_key(from, alias).map(Self)
    }
}

/// TOML reads `orders.note = 1` as a table in a table. It means the same as `"orders.note" = 1`.
fn by_dotted_key<'de, D: Deserializer<'de>, T>(
    from: D,
    convert: impl Fn(Value) -> Result<T, String>,
) -> Result<BTreeMap<String, T>, D::Error> {
    let (mut found, mut rest) = (BTreeMap::new(), Vec::from_iter(Table::deserialize(from)?));
    while let Some((key, value)) = rest.pop() {
        if let Value::Table(inner) = value {
            rest.extend(inner.into_iter().map(|(name, value)| (format!("{key}.{name}"), value)));
        } else {
            let value =
                convert(value).map_err(|why| D::Error::custom(format!("{key:?}: {why}")))?;
            found.insert(key, value);
        }
    }
    Ok(found)
}
