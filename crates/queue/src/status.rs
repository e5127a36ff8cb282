//! What can be seen of a queue without taking a role.

use std::time::SystemTime;

use crate::store::{Contents, Mode, Retained, Stamp};
use crate::{Queue, Retention};

/// A queue's state at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QueueStatus {
    /// Its definition.
    pub queue: Queue,
    /// How many messages are not consumed. Staged ones do not count.
    pub messages: u64,
    /// The length of their payloads.
    pub bytes: u64,
    /// The number of the first of them.
    pub cursor: u64,
    /// When the first of them was put.
    pub oldest: Option<SystemTime>,
    /// How much it keeps of what it has delivered.
    pub retention: Retention,
    /// The first delivered message that it retains, or the cursor if there is none. All from there
    /// on can be [read again](crate::Manager::reader), but for what was lost to a gap or to damage.
    pub retained_from: u64,
    /// How many bytes those take. They count towards no maximum.
    pub retained_bytes: u64,
    /// The state in the consumer's last acknowledgement.
    pub consumer_state: Vec<u8>,
    /// Whether any sender holds its role.
    pub has_producer: bool,
    /// Whether the consumer's role is held.
    pub has_consumer: bool,
    /// Those that have committed, by name.
    pub senders: Vec<SenderStatus>,
}

impl QueueStatus {
    pub(crate) fn new(
        queue: Queue,
        mut contents: Contents,
        retention: Retention,
        retained: Retained,
    ) -> Self {
        contents.senders.sort_by(|a, b| a.name.cmp(&b.name));
        Self {
            queue,
            messages: contents.depth.messages,
            bytes: contents.depth.bytes,
            cursor: contents.bookmark.cursor,
            oldest: contents.oldest.map(Stamp::put_at),
            retention,
            retained_from: retained.from.min(contents.bookmark.cursor),
            retained_bytes: retained.bytes,
            consumer_state: contents.bookmark.state,
            has_producer: contents.has_producer,
            has_consumer: contents.has_consumer,
            senders: contents.senders,
        }
    }
}

/// What a queue keeps of one sender.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SenderStatus {
    /// Its name, in upper case.
    pub name: String,
    /// How it writes.
    pub mode: Mode,
    /// The position in its last commit.
    pub position: Vec<u8>,
    /// Whether that commit fell in the middle of a unit.
    pub mid_unit: bool,
}

impl SenderStatus {
    /// Puts one together, as a store does.
    pub fn new(name: String, mode: Mode, position: Vec<u8>, mid_unit: bool) -> Self {
        Self { name, mode, position, mid_unit }
    }
}
