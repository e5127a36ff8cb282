//! What a batch says of tables that changed without row events.

use serde::{Deserialize, Serialize};
use tjnl_codec::message::CheckpointRecord;
use tjnl_codec::{LayoutId, parse_table_changes};
use tjnl_model::TableChange;

use crate::error::{Error, Failure};
use crate::messages::Messages;

/// How many of a checkpoint's stale tables the queue's consumer state names.
const NAMED_TABLES: usize = 10;

/// A [`TableChange`] as a batch's summary gives it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReportedChange {
    /// The table's schema, where the source has schemas.
    pub schema: Option<String>,
    /// The table's name.
    pub table: String,
    /// What happened, as a clause for people.
    pub what: String,
    /// Whether the transaction that reports it sends the table anew: a truncate, then any rows.
    pub resent: bool,
    /// Whether single inserts, updates or deletes may be missing from what came before.
    pub changes_missed: bool,
}

/// What a queue remembers of the tables that were stale at a checkpoint. The manifest of the
/// checkpoint's batch names them all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StaleTables {
    /// How many they were.
    pub count: u64,
    /// The first few, as `schema.table`. There are none if many such checkpoints have followed.
    pub names: Vec<String>,
}

impl From<TableChange> for ReportedChange {
    fn from(change: TableChange) -> Self {
        let TableChange { schema, table, what, resent, changes_missed, .. } = change;
        Self { schema, table, what, resent, changes_missed }
    }
}

impl StaleTables {
    /// `None` if there are none.
    pub fn of(names: &[String]) -> Option<Self> {
        let first = names.iter().take(NAMED_TABLES).cloned().collect();
        (!names.is_empty()).then_some(Self { count: names.len() as u64, names: first })
    }
}

/// The names in the list of stale tables that the queue keeps under this id, sorted.
pub(crate) fn stale_names(from: &mut dyn Messages, id: LayoutId) -> Result<Vec<String>, Failure> {
    let list = from.attached(&CheckpointRecord::attachment_name(id))?;
    let list = list.filter(|list| LayoutId::of(list) == id).ok_or(Error::NoStaleTables(id))?;
    let mut names: Vec<_> =
        parse_table_changes(&list)?.iter().map(TableChange::qualified_name).collect();
    names.sort();
    names.dedup();
    Ok(names)
}
