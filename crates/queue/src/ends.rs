//! The two ends of a queue.

use std::fmt;
use std::ops::{ControlFlow, Range};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Result;

/// A queue's random id, which a rebuilt queue does not share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct QueueId(pub u128);

impl fmt::Display for QueueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032X}", self.0)
    }
}

/// A message to put.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message<'a> {
    /// Opaque bytes.
    pub payload: &'a [u8],
    /// A byte of the sender's own, which a consumer can see without reading the payload.
    pub tag: u8,
    /// Whether it ends its unit.
    pub last: bool,
}

impl<'a> Message<'a> {
    /// A message with tag 0 that is a whole unit.
    pub fn new(payload: &'a [u8]) -> Self {
        Self { payload, tag: 0, last: true }
    }

    /// Sets the tag.
    #[must_use]
    pub fn tag(self, tag: u8) -> Self {
        Self { tag, ..self }
    }

    /// Sets whether it ends its unit.
    #[must_use]
    pub fn last(self, last: bool) -> Self {
        Self { last, ..self }
    }
}

/// What is known of a stored message without its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// Its number in the queue.
    pub number: u64,
    /// The length of its payload.
    pub payload_bytes: u32,
    /// The sender's byte.
    pub tag: u8,
    /// Whether it ends its unit.
    pub last: bool,
}

impl Header {
    /// The header of `message`, stored under this number.
    pub fn new(number: u64, message: &Message<'_>) -> Self {
        let payload_bytes = message.payload.len() as u32;
        Self { number, payload_bytes, tag: message.tag, last: message.last }
    }
}

/// One sender's end of a queue. Nothing is visible or durable before [`commit`](Self::commit), and
/// what is not committed when it is dropped is lost, whole.
pub trait Producer: Send {
    /// The position in this sender's last commit, if it has ever committed.
    fn position(&self) -> Option<&[u8]>;

    /// Whether a new unit is welcome, counting what was put and not yet committed. It is cheap
    /// enough to ask before each. A unit that has begun is never refused.
    fn has_room(&mut self) -> Result<bool>;

    /// Stores bytes that the queue keeps for good, and forwards ahead of later messages. The name is
    /// up to 64 ASCII letters, digits, `-` or `_`, and stands for the content: a repeat is ignored.
    fn attach(&mut self, name: &str, content: &[u8]) -> Result<()>;

    /// The longest payload that the queue takes.
    fn max_message_bytes(&self) -> usize {
        crate::MAX_MESSAGE_BYTES
    }

    /// Adds a message. One that begins a unit is refused if there is no room.
    fn put(&mut self, message: Message<'_>) -> Result<()>;

    /// Adds, between units, a gap: a note that messages are lost, which stops the consumer until an
    /// operator accepts it.
    fn note_gap(&mut self, note: &str) -> Result<()>;

    /// Stores what was attached and put, atomically with the sender's own opaque position, and
    /// syncs. It may fall in the middle of a unit, which the sender goes on with even after a
    /// restart.
    fn commit(&mut self, position: &[u8]) -> Result<()>;
}

/// The consuming end of a queue. There is one at a time.
pub trait Consumer: Send {
    /// The queue's id.
    fn queue_id(&self) -> QueueId;

    /// The number of the first message that is not consumed.
    fn cursor(&self) -> u64;

    /// The state in the last acknowledgement. Empty if there has been none.
    fn state(&self) -> &[u8];

    /// Visits the headers from message `from`, which is not below the cursor, to the last that is
    /// committed now, or until `visit` breaks. A missing number is an error, never passed over.
    /// Damage to a long message may show only when it is [read](Self::read).
    fn scan(&mut self, from: u64, visit: &mut dyn FnMut(Header) -> ControlFlow<()>) -> Result<()>;

    /// Visits messages that a scan has shown, in flat memory, until `visit` breaks.
    fn read(
        &mut self,
        numbers: Range<u64>,
        visit: &mut dyn FnMut(Header, &[u8]) -> ControlFlow<()>,
    ) -> Result<()>;

    /// The attachment of this name, if the queue has one.
    fn attachment(&mut self, name: &str) -> Result<Option<Vec<u8>>>;

    /// Durably consumes the messages before `cursor`, atomically with the consumer's own opaque
    /// state. With the present cursor it stores the state alone. If a gap that has been
    /// [accepted](crate::Manager::accept_gap) comes next, the cursor moves on past it.
    fn acknowledge(&mut self, cursor: u64, state: &[u8]) -> Result<()>;

    /// Durably keeps the consumer's own note of what it is about to acknowledge. It replaces a
    /// receipt of that number, and drops those of higher numbers. A receipt stays for as long as the
    /// message at the cursor does, and then [within a bound](crate::RECEIPTS_KEPT).
    fn keep_receipt(&mut self, number: u64, bytes: &[u8]) -> Result<()>;

    /// The receipt of this number, if the queue has one.
    fn receipt(&mut self, number: u64) -> Result<Option<Vec<u8>>>;

    /// Blocks for up to `at_most` until there may be new messages, and returns true. A store that
    /// can only be polled returns false at once.
    fn wait(&mut self, at_most: Duration) -> Result<bool> {
        let _ = at_most;
        Ok(false)
    }

    /// Whether the last wait ran out with no word of a new message, from a store that sends word.
    /// A caller that will wait again can then spare it a scan.
    fn is_quiet(&self) -> bool {
        false
    }
}
