//! The options of the fixed layout, and the form that they give a table.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tjnl_codec::CodeSet;
use tjnl_codec::fixed::{ByteOrder, Encoding, Form, ItemType};
use tjnl_model::scope::{self, is_literal, table_matches};
use tjnl_model::{Column, Table};

use crate::error::Error;

/// How a queue's fixed records are written. Start from the default and set the fields that differ.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Fixed {
    /// Tags, byte order, code set and time zone.
    #[serde(with = "encoding")]
    pub encoding: Encoding,
    /// Whether decimals are zoned, and not packed.
    pub zoned: bool,
    /// Whether a value that does not fit its item stops distribution, and is not marked damaged.
    /// By default it does.
    pub strict: bool,
    /// Items by column pattern. A pattern with no `*` wins, and then the longest. One with a `*` is
    /// only for columns whose type gives them no width.
    pub widths: BTreeMap<String, Width>,
    /// What records call a table, by its name.
    pub aliases: BTreeMap<String, String>,
}

/// What the configuration says of a column's item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Width {
    /// Its width, for an item of the column's own kind, or of text.
    Length(u16),
    /// Its whole type.
    Item(#[serde(with = "as_text")] ItemType),
}

impl Default for Fixed {
    fn default() -> Self {
        let (encoding, widths, aliases) = Default::default();
        Self { encoding, zoned: false, strict: true, widths, aliases }
    }
}

impl Fixed {
    /// Fails with all that the table lacks.
    pub(crate) fn form(&self, table: &Table) -> Result<Form, Error> {
        let (mut items, mut lacking) = (Vec::new(), Vec::new());
        for column in table.columns() {
            match self.item(table, column) {
                Some(item) => items.push(item),
                None => lacking.push(format!("{}.{}", table.name(), column.name)),
            }
        }
        let alias = best(&self.aliases, |name| table_matches(name, table.schema(), table.name()));
        let name = match (alias, table.schema()) {
            (Some(alias), _) => alias.clone(),
            (None, Some(schema)) => format!("{schema}.{}", table.name()),
            (None, None) => table.name().to_owned(),
        };
        let form = Form::new(self.encoding, &name, items);
        match form.name_problem() {
            Some(problem) => Err(Error::Name { table: table.name().to_owned(), name, problem }),
            None if lacking.is_empty() => Ok(form),
            None => Err(Error::Widths(lacking)),
        }
    }

    /// A misspelt key would leave its column to a wildcard unnoticed. Its table may also be yet to come.
    pub(crate) fn warn_of_idle_keys(&self, tables: &[Table]) {
        let has_column = |key, t: &Table| t.columns().iter().any(|c| column_matches(key, t, c));
        for key in self.widths.keys().filter(|key| !tables.iter().any(|t| has_column(key, t))) {
            tracing::warn!("the key {key:?} of `widths` matches no column so far");
        }
        let is_named = |key, table: &Table| table_matches(key, table.schema(), table.name());
        for key in self.aliases.keys().filter(|key| !tables.iter().any(|t| is_named(key, t))) {
            tracing::warn!("the key {key:?} of `aliases` matches no table so far");
        }
    }

    fn item(&self, table: &Table, column: &Column) -> Option<ItemType> {
        let own = ItemType::of(column);
        let applies = |pattern: &str| {
            (own.is_none() || is_literal(pattern)) && column_matches(pattern, table, column)
        };
        match (best(&self.widths, applies), own) {
            (Some(Width::Length(width)), _) => Some(ItemType::with_width(column, *width)),
            (Some(Width::Item(item)), _) => Some(*item),
            (None, Some(ItemType::Packed(p, s))) if self.zoned => Some(ItemType::Zoned(p, s)),
            (None, own) => own,
        }
    }
}

fn column_matches(pattern: &str, table: &Table, column: &Column) -> bool {
    scope::column_matches(pattern, table.schema(), table.name(), &column.name)
}

fn best<T>(by_pattern: &BTreeMap<String, T>, applies: impl Fn(&str) -> bool) -> Option<&T> {
    let matching = by_pattern.iter().filter(|(pattern, _)| applies(pattern));
    matching.max_by_key(|(pattern, _)| (is_literal(pattern), pattern.len())).map(|(_, found)| found)
}

mod as_text {
    use std::fmt::Display;
    use std::str::FromStr;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(value: &impl Display, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(value)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
        from: D,
    ) -> Result<T, D::Error> {
        String::deserialize(from)?.parse().map_err(D::Error::custom)
    }
}

mod encoding {
    use serde::{Deserializer, Serializer};

    use super::*;

    #[derive(Serialize, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Stored {
        tags: bool,
        big_endian: bool,
        #[serde(with = "as_text")]
        code_set: CodeSet,
        zone_minutes: i16,
    }

    pub(super) fn serialize<S: Serializer>(value: &Encoding, to: S) -> Result<S::Ok, S::Error> {
        let Encoding { framing, code_set, zone_minutes, .. } = *value;
        let big_endian = framing.byte_order == ByteOrder::Big;
        Stored { tags: framing.tags, big_endian, code_set, zone_minutes }.serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Encoding, D::Error> {
        let (stored, mut value) = (Stored::deserialize(from)?, Encoding::default());
        value.framing.tags = stored.tags;
        value.framing.byte_order =
            if stored.big_endian { ByteOrder::Big } else { ByteOrder::Little };
        (value.code_set, value.zone_minutes) = (stored.code_set, stored.zone_minutes);
        Ok(value)
    }
}
