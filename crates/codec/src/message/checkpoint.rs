//! The checkpoint item, a CHAR(32) that holds a checkpoint's name, and the record that it is valid in.

use tjnl_model::time::Timestamp;
use tjnl_model::{Checkpoint, ColumnType, Value};

use super::{Content, Header};
use crate::error::within_limit;
use crate::fixed::{Framing, ItemType};
use crate::item::{self, at, code, short, validity};
use crate::layout::MAX_ORIGIN_BYTES;
use crate::parse::{Parsed, entirely, fail};
use crate::record::{PREFIX_BYTES, system_item};
use crate::{Error, LayoutId, Result};

const NAME_BYTES: usize = Checkpoint::MAX_NAME_BYTES;
const ITEM: ItemType = ItemType::Char(NAME_BYTES as u16);
const ITEMS: u16 = 4;

impl Framing {
    /// Adds an invalid checkpoint item to `record`, which holds one record, and raises its length.
    pub fn append_checkpoint_item(self, record: &mut Vec<u8>) {
        self.write_prefix(record, ITEM, validity::INVALID);
        record.extend_from_slice(&[b' '; NAME_BYTES]);
        self.set_length(record);
    }

    pub(super) fn strip_checkpoint_item(self, record: &mut Vec<u8>) -> Result<()> {
        let end = record.len().saturating_sub(self.item_bytes(ITEM));
        match self.take_item(&mut &record[end..], ITEM) {
            Some((validity::INVALID, _)) if end >= PREFIX_BYTES => {
                record.truncate(end);
                self.set_length(record);
                Ok(())
            }
            _ => Err(Error::damaged(0, "a record lacks its checkpoint item")),
        }
    }
}

/// The one record of a checkpoint's message: origin, time, id or NULL, and the checkpoint item. The
/// message is never longer than the smallest `max_message`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CheckpointRecord {
    /// The system whose checkpoint it is.
    pub origin: String,
    /// When it was captured.
    pub time: Timestamp,
    /// Its name and id.
    pub checkpoint: Checkpoint,
}

impl CheckpointRecord {
    /// Describes a checkpoint.
    pub fn new(origin: &str, time: Timestamp, checkpoint: Checkpoint) -> Self {
        Self { origin: origin.to_owned(), time, checkpoint }
    }

    /// The name under which a queue keeps the [list](crate::write_table_changes) of stale tables
    /// with this id.
    pub fn attachment_name(stale_tables: LayoutId) -> String {
        format!("stale-{stale_tables}")
    }

    /// The whole message, with its journal header.
    pub fn to_message(&self) -> Result<Vec<u8>> {
        self.to_message_with(None)
    }

    /// As [`to_message`](Self::to_message), with the id of the list of its stale tables, if any.
    pub fn to_message_with(&self, stale_tables: Option<LayoutId>) -> Result<Vec<u8>> {
        within_limit("system name", self.origin.len(), MAX_ORIGIN_BYTES)?;
        let mut record = [&[0; 4][..], &ITEMS.to_le_bytes()].concat();
        item::write(&mut record, ColumnType::Text, &Value::Text(&self.origin))?;
        short(&mut record, code::INT64, self.time.micros().to_le_bytes());
        let id = self.checkpoint.id().map_or(Value::Null, Value::Text);
        item::write(&mut record, ColumnType::Text, &id)?;
        let name = format!("{:NAME_BYTES$}", self.checkpoint.name());
        short::<NAME_BYTES>(&mut record, code::CHAR, at(name.as_bytes(), 0));
        Framing::default().set_length(&mut record);
        let header = Header { stale_tables, ..Header::new(Content::Checkpoint) };
        Ok([&header.to_bytes(record.len())[..], &record].concat())
    }

    /// Reads the body of a checkpoint's message.
    pub fn parse(body: &[u8]) -> Result<Self> {
        let parsed = entirely(body, record)?;
        within_limit("system name", parsed.origin.len(), MAX_ORIGIN_BYTES)?;
        Ok(parsed)
    }
}

fn record(input: &[u8]) -> Parsed<'_, CheckpointRecord> {
    let prefix = [&(input.len() as u32).to_le_bytes()[..], &ITEMS.to_le_bytes()].concat();
    let Some(rest) = input.strip_prefix(&prefix[..]) else {
        return fail(input, "a checkpoint has a wrong length");
    };
    let (rest, origin) = item::value(rest)?;
    let (rest, time) = system_item(rest, code::INT64)?;
    let (rest, id) = item::value(rest)?;
    let (rest, name) = system_item::<NAME_BYTES>(rest, code::CHAR)?;
    let name = String::from_utf8_lossy(name.trim_ascii_end());
    let checkpoint = match id {
        Some(Value::Text(id)) => Checkpoint::new(&name, Some(id)).ok(),
        Some(Value::Null) => Checkpoint::new(&name, None).ok(),
        _ => None,
    };
    let (Some(Value::Text(origin)), Some(checkpoint)) = (origin, checkpoint) else {
        return fail(input, "a checkpoint has a wrong origin, name or id");
    };
    let time = Timestamp::from_micros(i64::from_le_bytes(time));
    Ok((rest, CheckpointRecord::new(origin, time, checkpoint)))
}
