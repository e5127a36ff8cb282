//! A distribution definition.

use serde::{Deserialize, Serialize};
use tjnl_codec::Layout;
use tjnl_codec::fixed::LayoutSet;
use tjnl_codec::message::{MAX_BYTES, MIN_BYTES};
use tjnl_mask::Rendering;
use tjnl_model::scope::Definition;
use tjnl_model::{Fault, Table, TableChange};

use crate::Fixed;
use crate::error::Error;

/// What one queue receives, and in what form. Start from the default and set the fields that differ.
///
/// The serialised form is stored with a transaction that is part-way sent, so that the rest of it is
/// sent the same way whatever the configuration has become, unless a value does not fit: then the
/// rest takes the present [`fixed`](Self::fixed). It lacks the definition's rules, since the rest always
/// gets the present masks and column lists.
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
    /// One record with the old values and the new.
    BeforeAfter,
}

impl UpdateMode {
    /// Whether it needs the whole old row from the source.
    pub fn needs_old_rows(self) -> bool {
        self != Self::Update
    }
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
            match self
                .render(table)?
                .map(|rendering| self.layout(origin, rendering.table().clone()))
            {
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

    /// `None` if the queue does not take the table.
    pub(crate) fn render(&self, table: &Table) -> Result<Option<Rendering>, Fault> {
        let is_taken = self.definition.has_table(table.schema(), table.name());
        is_taken.then(|| Rendering::new(&self.definition, table)).transpose()
    }

    pub(crate) fn layout(&self, origin: &str, table: Table) -> Result<Layout, Error> {
        match self.fixed.as_ref().map(|fixed| fixed.form(&table)).transpose()? {
            Some(form) => Layout::fixed(origin, table, form),
            None => Layout::new(origin, table),
        }
        .and_then(
            |it| if self.update == UpdateMode::BeforeAfter { it.with_old_rows() } else { Ok(it) },
        )
        .map_err(Error::Layout)
    }

    /// A transaction's table changes as the queue is told of them.
    pub(crate) fn reported(&self, changes: &[TableChange]) -> Vec<TableChange> {
        let told = |change: &TableChange| {
            let mut told = change.clone();
            told.resent = change.is_resent_under(self.definition.on_table_change);
            told
        };
        changes.iter().filter(|change| self.takes(change)).map(told).collect()
    }

    /// Whether the queue gets none of a table's changes from the transaction that reports this.
    pub(crate) fn withholds(&self, change: &TableChange) -> bool {
        change.resent && !change.is_resent_under(self.definition.on_table_change)
    }

    /// Those of a checkpoint's stale tables that are stale in the queue.
    pub(crate) fn stale(&self, changes: &[TableChange]) -> Vec<TableChange> {
        let policy = self.definition.on_table_change;
        changes.iter().filter(|it| self.takes(it) && it.is_stale_under(policy)).cloned().collect()
    }

    fn takes(&self, change: &TableChange) -> bool {
        self.definition.has_table(change.schema.as_deref(), &change.table)
    }

    /// Whether each record ends with an invalid checkpoint item.
    pub(crate) fn checkpoint_item(&self) -> bool {
        !self.omit_invalid && !self.definition.checkpoints.is_empty()
    }
}

/// As three lists, which are the tables, the excluded columns and the checkpoints, and then
/// `on_table_change` unless it is the default.
mod definition {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use tjnl_model::OnTableChange;
    use tjnl_model::scope::Definition;

    #[derive(Serialize, Deserialize)]
    struct Stored(
        Vec<String>,
        Vec<String>,
        Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")] Option<Policy>,
    );

    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "lowercase")]
    enum Policy {
        Stop,
        Notify,
    }

    pub(super) fn serialize<S: Serializer>(value: &Definition, to: S) -> Result<S::Ok, S::Error> {
        let Definition { tables, exclude_columns, checkpoints, .. } = value.clone();
        let policy = match value.on_table_change {
            OnTableChange::Stop => Some(Policy::Stop),
            OnTableChange::Notify => Some(Policy::Notify),
            _ => None,
        };
        Stored(tables, exclude_columns, checkpoints, policy).serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Definition, D::Error> {
        let Stored(tables, excluded, checkpoints, policy) = Stored::deserialize(from)?;
        let definition = Definition::new(tables).exclude_columns(excluded).checkpoints(checkpoints);
        Ok(definition.on_table_change(match policy {
            None => OnTableChange::Resend,
            Some(Policy::Stop) => OnTableChange::Stop,
            Some(Policy::Notify) => OnTableChange::Notify,
        }))
    }
}
