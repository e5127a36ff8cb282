//! How far a copy has got: its row in the table `tjnl_position`.

use serde::{Deserialize, Serialize};
use tjnl_extractor::Progress;
use tjnl_model::ColumnType::{BigInt, Boolean, Text, TimestampTz};
use tjnl_model::time::Timestamp;
use tjnl_model::{Checkpoint, Fault, Value};

use crate::bookkeeping::{Fields, OwnTable, POSITION_TABLE, VERSION, text_or_null};
use crate::names::{CopyId, SourceName};
use crate::target::Session;

/// How far a copy has got. It is stored in the transaction that holds the rows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Position {
    /// The id of the queue that it follows, as that prints.
    pub queue_id: String,
    /// The last of the queue's batches that it holds.
    pub batch: u64,
    /// The first of the queue's messages that it lacks.
    pub next_message: u64,
    /// The `seq` of its last record.
    pub seq: u64,
    /// The last checkpoint that it has passed.
    pub checkpoint: Option<Checkpoint>,
    /// The system whose checkpoint that is.
    pub checkpoint_system: Option<String>,
    /// Whether it has had no change since that checkpoint.
    pub is_at_checkpoint: bool,
    /// The tables that are not as of this position, because they have yet to be sent anew.
    pub stale_tables: Vec<String>,
    /// When its last transaction committed in the source.
    pub source_time: Option<Timestamp>,
    /// When it was stored.
    pub applied_time: Option<Timestamp>,
    pub(crate) awaited: Vec<AwaitedTable>,
}

/// A table whose changes are passed over, because the queue holds it anew further on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct AwaitedTable {
    #[serde(flatten)]
    pub(crate) table: SourceName,
    /// The `seq` of the truncate that ends the wait.
    pub(crate) seq: u64,
}

impl Position {
    /// That of a copy which has all that the queue has delivered.
    pub(crate) fn at(progress: &Progress<'_>) -> Self {
        Self {
            queue_id: progress.queue_id.to_string(),
            batch: progress.batches,
            next_message: progress.cursor,
            seq: progress.records,
            checkpoint: None,
            checkpoint_system: None,
            is_at_checkpoint: false,
            stale_tables: Vec::new(),
            source_time: None,
            applied_time: None,
            awaited: Vec::new(),
        }
    }

    /// Whether it follows this queue, which has delivered more since.
    pub(crate) fn is_behind(&self, progress: &Progress<'_>) -> bool {
        self.queue_id == progress.queue_id.to_string()
            && self.batch < progress.batches
            && self.next_message < progress.cursor
            && self.seq <= progress.records
    }

    /// `home` is the schema of the applier's own tables.
    pub(crate) fn read(
        session: &mut dyn Session,
        home: Option<&str>,
        id: &CopyId,
    ) -> Result<Option<Self>, Fault> {
        let (system, queue) = id.stored();
        let is_ours = |row: &[Value<'_>]| row[..2] == [Value::Text(&system), Value::Text(&queue)];
        Ok(table(home).read(session, is_ours, Self::parse)?.pop())
    }

    pub(crate) fn write(
        &self,
        session: &mut dyn Session,
        home: Option<&str>,
        id: &CopyId,
        is_new: bool,
    ) -> Result<(), Fault> {
        let (system, queue) = id.stored();
        let stale_tables = json_list(&self.stale_tables);
        let awaited = json_list(&self.awaited);
        let time = |time: Option<Timestamp>| {
            time.map_or(Value::Null, |it| {
                Value::TimestampTz(Timestamp::from_micros(it.micros()), 0)
            })
        };
        let values = [
            Value::Text(&system),
            Value::Text(&queue),
            Value::Int(VERSION),
            Value::Text(&self.queue_id),
            Value::Int(self.batch as i64),
            Value::Int(self.next_message as i64),
            Value::Int(self.seq as i64),
            text_or_null(self.checkpoint.as_ref().map(Checkpoint::name)),
            text_or_null(self.checkpoint.as_ref().and_then(Checkpoint::id)),
            text_or_null(self.checkpoint_system.as_deref()),
            Value::Bool(self.is_at_checkpoint),
            text_or_null(stale_tables.as_deref()),
            time(self.source_time),
            time(self.applied_time),
            text_or_null(awaited.as_deref()),
        ];
        table(home).write(session, is_new, &values)
    }

    fn parse(mut fields: Fields<'_>) -> Option<Self> {
        let (_system, _queue, _version) = (fields.text()?, fields.text()?, fields.count()?);
        Some(Self {
            queue_id: fields.text()?,
            batch: fields.count()?,
            next_message: fields.count()?,
            seq: fields.count()?,
            checkpoint: match (fields.optional_text()?, fields.optional_text()?) {
                (Some(name), id) => Some(Checkpoint::new(&name, id.as_deref()).ok()?),
                (None, _) => None,
            },
            checkpoint_system: fields.optional_text()?,
            is_at_checkpoint: fields.flag()?,
            stale_tables: serde_json::from_str(fields.optional_text()?.as_deref().unwrap_or("[]"))
                .ok()?,
            source_time: fields.optional_time()?,
            applied_time: fields.optional_time()?,
            awaited: serde_json::from_str(fields.optional_text()?.as_deref().unwrap_or("[]"))
                .ok()?,
        })
    }
}

/// `None` for an empty list, so that a report can ask for NULL.
fn json_list(list: &[impl Serialize]) -> Option<String> {
    (!list.is_empty()).then(|| serde_json::to_string(list).expect("it is plain data"))
}

fn table(home: Option<&str>) -> OwnTable {
    let columns = [
        ("system", Text),
        ("queue", Text),
        ("format_version", BigInt),
        ("queue_id", Text),
        ("batch", BigInt),
        ("next_message", BigInt),
        ("seq", BigInt),
        ("checkpoint", Text),
        ("checkpoint_id", Text),
        ("checkpoint_system", Text),
        ("at_checkpoint", Boolean),
        ("stale_tables", Text),
        ("source_time", TimestampTz),
        ("applied_time", TimestampTz),
        ("awaited_tables", Text),
    ];
    OwnTable::new(home, POSITION_TABLE, &columns)
}
