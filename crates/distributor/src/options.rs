//! A distribution definition.

use serde::{Deserialize, Serialize};
use tjnl_codec::Layout;
use tjnl_codec::fixed::LayoutSet;
use tjnl_codec::message::{MAX_BYTES, MIN_BYTES};
use tjnl_model::scope::{Definition, Projection, Scope};
use tjnl_model::{Fault, Table};

use crate::Fixed;
use crate::error::Error;

/// What one queue receives, and in what form. Start from the default and set the fields that differ.
///
/// The serialised form is stored with a transaction that is part-way sent, so that the rest of it is
/// sent the same way whatever the configuration has become, unless a value does not fit: then the
/// rest takes the present [`fixed`](Self::fixed).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Options {
    /// The tables, columns and checkpoints. By default, all.
    #[serde(with = "definition")]
    pub definition: Definition,
    /// How an update that keeps its key is sent.
    pub update: UpdateMode,
    /// Whether to leave out the items of other tables, and the checkpoint item. By default, yes.
    pub omit_invalid: bool,
    /// Whether a message takes as many records of a transaction as fit. By default, yes.
    pub pack: bool,
    /// The longest message, with its journal header: 256 to 2,088,960. By default, 32 KiB.
    pub max_message_bytes: usize,
    /// The options of the fixed layout. By default there are none, and the layout is variable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fixed: Option<Fixed>,
}

/// How an update that keeps its key is sent. Any other is always a delete and an insert.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum UpdateMode {
    /// One record with the new values.
    #[default]
    Update,
    /// A delete with the old values, then an insert with the new.
    DeleteInsert,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            definition: Definition::everything(),
            update: UpdateMode::Update,
            omit_invalid: true,
            pack: true,
            max_message_bytes: 32 << 10,
            fixed: None,
        }
    }
}

impl Options {
    /// Fails if an option is out of its range.
    pub fn check(&self) -> Result<(), Fault> {
        match self.max_message_bytes {
            MIN_BYTES..=MAX_BYTES => Ok(()),
            bytes => Err(Error::MessageSize(bytes).into()),
        }
    }

    /// The layouts that the system named `origin` would give those of `tables` that the queue takes.
    /// Fails, naming all that lack one, if a fixed item has no width.
    pub fn layouts(&self, origin: &str, tables: &[Table]) -> Result<Vec<Layout>, Fault> {
        if let Some(fixed) = self.fixed.as_ref().filter(|_| !tables.is_empty()) {
            fixed.warn_of_idle_keys(tables);
        }
        let (mut layouts, mut lacking) = (Vec::new(), Vec::new());
        for table in tables {
            match self.project(table)?.map(|projection| self.layout(origin, projection.table)) {
                Some(Err(Error::Widths(columns))) => lacking.extend(columns),
                found => layouts.extend(found.transpose()?),
            }
        }
        if !lacking.is_empty() {
            return Err(Error::Widths(lacking).into());
        }
        if self.fixed.is_some() {
            LayoutSet::new(layouts.clone(), self.omit_invalid).map_err(Error::Layout)?;
        }
        Ok(layouts)
    }

    pub(crate) fn project(&self, table: &Table) -> Result<Option<Projection>, Fault> {
        Scope::new([self.definition.clone()]).project(table)
    }

    pub(crate) fn layout(&self, origin: &str, table: Table) -> Result<Layout, Error> {
        match self.fixed.as_ref().map(|fixed| fixed.form(&table)).transpose()? {
            Some(form) => Layout::fixed(origin, table, form),
            None => Layout::new(origin, table),
        }
        .map_err(Error::Layout)
    }

    /// Whether each record ends with an invalid checkpoint item.
    pub(crate) fn checkpoint_item(&self) -> bool {
        !self.omit_invalid && !self.definition.checkpoints.is_empty()
    }
}

/// As three lists: tables, excluded columns, checkpoints.
mod definition {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use tjnl_model::scope::Definition;

    pub(super) fn serialize<S: Serializer>(value: &Definition, to: S) -> Result<S::Ok, S::Error> {
        [&value.tables, &value.exclude_columns, &value.checkpoints].serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Definition, D::Error> {
        let [tables, excluded, checkpoints] = <[Vec<String>; 3]>::deserialize(from)?;
        Ok(Definition::new(tables).exclude_columns(excluded).checkpoints(checkpoints))
    }
}
