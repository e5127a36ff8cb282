//! What a store must do. Only the [`Manager`](crate::Manager) calls it, with checked arguments.
//!
//! A sender writes in one of two [`Mode`]s. A *direct* sender has the queue to itself, and each
//! commit shows all that it has put. Any number of *staged* senders work at once, and a commit shows
//! their whole units only. The two modes exclude each other on a queue.
//!
//! The types that a store must keep or obey in full are exhaustive on purpose: one that passed over a
//! new member would lose it. Those that it only reports with may grow.

use std::ops::{ControlFlow, Range};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub use crate::retention::{Boundary, Deliveries, Retained, Terms};
use crate::{
    Address, Attributes, Error, ErrorKind, Header, Name, Queue, Remedy, Result, Retention,
    SenderStatus,
};

/// Keeps one system's queues and addresses. Each change is atomic, and durable when it returns.
pub trait Store: Send + Sync + 'static {
    /// A random number for a new queue's id.
    fn random_id(&self) -> Result<u128> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| {
            Error::new(ErrorKind::Failed, format!("cannot get a random number: {error}"))
        })?;
        Ok(u128::from_le_bytes(bytes))
    }

    /// Every queue, in any order.
    fn queues(&self) -> Result<Vec<Queue>>;

    /// The queue of this name.
    fn queue(&self, name: &Name) -> Result<Option<Queue>> {
        Ok(self.queues()?.into_iter().find(|queue| queue.name == *name))
    }

    /// Makes a queue, or returns false if the name is taken. If the last queue of that name left a
    /// note, that becomes its first message, under [`Stamp::gap`]; for a kind that is not
    /// [stored](crate::Kind::is_stored), it fails with [`unsettled`].
    fn create(&self, queue: &Queue) -> Result<bool>;

    /// [Makes](Self::create) each of these queues whose name is free. A failure may leave some of them.
    fn create_all(&self, queues: &[Queue]) -> Result<()> {
        queues.iter().try_for_each(|queue| self.create(queue).map(drop))
    }

    /// Replaces a queue's attributes by what `change` makes of them.
    fn alter(&self, queue: &Queue, change: &Change<'_>) -> Result<()>;

    /// Fails with [`busy`] if a role is held. Otherwise asks `verdict`, while no role can be taken,
    /// and removes the queue.
    fn delete(&self, queue: &Queue, verdict: &Verdict<'_>) -> Result<()>;

    /// Every address, in any order.
    fn addresses(&self) -> Result<Vec<Address>>;

    /// Adds, replaces or removes an address.
    fn set_address(&self, name: &Name, address: Option<&Address>) -> Result<()>;

    /// Keeps each of these names with its content, in order, unless the queue has one of that name. A
    /// failure may leave some of them.
    fn attach(&self, queue: &Queue, attachments: &[(String, Vec<u8>)]) -> Result<()>;

    /// The attachments in the order of their arrival, but for the first `skip`.
    fn attachments(&self, queue: &Queue, skip: usize) -> Result<Vec<(String, Vec<u8>)>>;

    /// Takes a sender's role, or fails with [`busy`].
    fn appender(
        &self,
        queue: &Queue,
        sender: &str,
        mode: Mode,
    ) -> Result<(Box<dyn Appender>, Resume)>;

    /// Takes the consumer's role, or fails with [`busy`].
    fn claim(&self, queue: &Queue) -> Result<(Box<dyn Claim>, Bookmark)>;

    /// Opens a reader, which takes no role.
    fn reader(&self, queue: &Queue) -> Result<Box<dyn Reader>>;

    /// What a queue holds. It takes no role, and no longer for a backlog.
    fn contents(&self, queue: &Queue) -> Result<Contents>;

    /// What its queues retain unless they are told otherwise.
    fn default_retention(&self) -> Retention {
        Retention::default()
    }

    /// What a queue retains. It takes no role. Damage to those messages is no failure here.
    fn retained(&self, queue: &Queue, terms: Terms) -> Result<Retained>;

    /// Visits those of these receipts that exist, in order and in flat memory. It takes no role.
    fn receipts(
        &self,
        queue: &Queue,
        numbers: Range<u64>,
        visit: &mut VisitReceipt<'_>,
    ) -> Result<()>;

    /// Removes a bounded number of the messages and receipts that need not stay, and says whether
    /// there may be more.
    fn sweep(&self, queue: &Queue, terms: Terms) -> Result<bool>;
}

/// Gives new attributes for old.
pub type Change<'a> = dyn Fn(Attributes) -> Result<Attributes> + 'a;

/// Given a queue's contents, or why they cannot be read, allows its deletion or fails. It may give
/// a note for the next queue of that name.
pub type Verdict<'a> = dyn Fn(Result<Contents>) -> Result<Option<String>> + 'a;

/// Sees an entry and its payload, and says whether to go on.
pub type Visit<'a> = dyn FnMut(Entry, &[u8]) -> ControlFlow<()> + 'a;

/// Sees a receipt's number and its bytes, and says whether to go on.
pub type VisitReceipt<'a> = dyn FnMut(u64, &[u8]) -> ControlFlow<()> + 'a;

/// How a sender writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Alone, straight into the queue.
    Direct,
    /// Beside others, a whole unit at a time.
    Staged,
}

/// A sender's hold on a queue. Memory stays flat however much is put before a commit.
pub trait Appender: Send {
    /// Adds a message.
    fn put(&mut self, stamp: Stamp, payload: &[u8]) -> Result<()>;

    /// With the next commit, drops the unit that this staged sender has begun. It is called only
    /// when nothing has been put since the last commit.
    fn discard(&mut self) -> Result<()>;

    /// Stores what was put, with the sender's position. `None` makes the queue forget the sender.
    fn commit(&mut self, position: Option<&[u8]>) -> Result<()>;

    /// How much the queue holds now.
    fn depth(&mut self) -> Result<Depth>;
}

/// Where a sender goes on from.
#[derive(Clone, Debug, Default)]
pub struct Resume {
    /// The position in its last commit.
    pub position: Option<Vec<u8>>,
    /// Whether that commit fell in the middle of a unit.
    pub mid_unit: bool,
    /// The direct sender whose unfinished unit is at the queue's tail.
    pub open_unit: Option<String>,
}

const LOST: &[u8] = b"\0lost";

/// What a repair stores for a sender whose position it has found lost. Such a sender must not start
/// from its beginning, since the queue may have delivered anything that it held until now.
pub fn lost_position() -> Vec<u8> {
    [LOST, &Stamp::gap().put_micros.to_le_bytes()].concat()
}

/// If `position` is a [`lost_position`], when it was made, in microseconds since 1970.
pub fn lost_at(position: &[u8]) -> Option<i64> {
    position.strip_prefix(LOST)?.try_into().ok().map(i64::from_le_bytes)
}

/// Reads committed messages.
pub trait Reader: Send {
    /// The number that the next message will get.
    fn end(&mut self) -> Result<u64>;

    /// Visits those of these messages that exist, in order and in flat memory. The range lies below
    /// an [`end`](Self::end). Unless they are wanted, the payloads may be empty.
    fn read(&mut self, numbers: Range<u64>, want: Want, visit: &mut Visit<'_>) -> Result<()>;
}

/// What a read is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// Entries alone, to plan a read of the payloads. Damage to any but the last may show only then.
    Headers,
    /// Entries alone, to be acted on as they are.
    CheckedHeaders,
    /// Payloads too.
    Payloads,
}

/// The consumer's hold on a queue.
pub trait Claim: Reader {
    /// Stores the bookmark, with the time of the delivery. It must fail if the role has been lost.
    fn save(&mut self, bookmark: &Bookmark, terms: Terms) -> Result<()>;

    /// As [`Consumer::keep_receipt`](crate::Consumer::keep_receipt), with the cursor at `cursor`.
    fn keep_receipt(&mut self, number: u64, cursor: u64, bytes: &[u8]) -> Result<()>;

    /// As [`Consumer::wait`](crate::Consumer::wait).
    fn wait(&mut self, at_most: Duration) -> Result<bool>;

    /// As [`Consumer::is_quiet`](crate::Consumer::is_quiet).
    fn is_quiet(&self) -> bool {
        false
    }
}

/// How far a queue is consumed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bookmark {
    /// The first message that is not consumed.
    pub cursor: u64,
    /// The messages of the gap that was last accepted.
    pub skip: Range<u64>,
    /// From this message to the cursor, messages were taken by hand, and the consumer has not seen them.
    pub taken_from: Option<u64>,
    /// The consumer's own state.
    pub state: Vec<u8>,
}

impl Default for Bookmark {
    fn default() -> Self {
        Self { cursor: 1, skip: 0..0, taken_from: None, state: Vec::new() }
    }
}

/// An amount of messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Depth {
    /// How many.
    pub messages: u64,
    /// The length of their payloads.
    pub bytes: u64,
}

/// What a queue holds. A store starts from the default, which is an empty queue.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Contents {
    /// What is not consumed.
    pub depth: Depth,
    /// How far it is consumed.
    pub bookmark: Bookmark,
    /// The stamp of the first message that is not consumed.
    pub oldest: Option<Stamp>,
    /// Every sender that has a position.
    pub senders: Vec<SenderStatus>,
    /// Whether a sender holds its role.
    pub has_producer: bool,
    /// Whether the consumer's role is held.
    pub has_consumer: bool,
}

/// What is stored with a payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// The sender's byte.
    pub tag: u8,
    /// Bits that a store keeps as they are. Of them it needs only [`is_last`](Self::is_last).
    pub flags: u8,
    /// When it was put, in microseconds since 1970.
    pub put_micros: i64,
}

impl Stamp {
    const FIRST: u8 = 1;
    const LAST: u8 = 2;
    const GAP: u8 = 4;

    /// For a message that is put now.
    pub fn new(tag: u8, first: bool, last: bool) -> Self {
        let flags = (u8::from(first) * Self::FIRST) | (u8::from(last) * Self::LAST);
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { tag, flags, put_micros: now.as_micros() as i64 }
    }

    /// For a note that stands in the place of lost messages. Its payload says what they were.
    pub fn gap() -> Self {
        Self { flags: Self::LAST | Self::GAP, ..Self::new(0, false, true) }
    }

    /// Whether it begins a unit.
    pub fn is_first(self) -> bool {
        self.flags & Self::FIRST != 0
    }

    /// Whether it ends a unit.
    pub fn is_last(self) -> bool {
        self.flags & Self::LAST != 0
    }

    /// Whether it is a note of a gap.
    pub fn is_gap(self) -> bool {
        self.flags & Self::GAP != 0
    }

    /// When it was put.
    pub fn put_at(self) -> SystemTime {
        UNIX_EPOCH + Duration::from_micros(self.put_micros.max(0) as u64)
    }
}

/// A stored message without its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its number in the queue.
    pub number: u64,
    /// The length of its payload.
    pub payload_bytes: u32,
    /// The rest.
    pub stamp: Stamp,
}

impl Entry {
    pub(crate) fn header(self) -> Header {
        let Self { number, payload_bytes, stamp } = self;
        Header { number, payload_bytes, tag: stamp.tag, last: stamp.is_last() }
    }
}

/// What another process is doing with a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role<'a> {
    /// Putting.
    Producer,
    /// Putting under this name.
    Sender(&'a str),
    /// Getting, or forwarding.
    Consumer,
}

/// The error for a role that is held.
pub fn busy(queue: &Name, role: Role<'_>) -> Error {
    let doing = match role {
        Role::Producer => format!("putting into queue {queue}"),
        Role::Sender(sender) => format!("putting into queue {queue} as sender {sender}"),
        Role::Consumer => format!("taking messages from queue {queue}"),
    };
    Error::new(
        ErrorKind::Busy,
        format!("another process is {doing}; stop it, or wait for it to end"),
    )
}

/// The error for a queue that does not exist, or no longer does.
pub fn missing(queue: &Name) -> Error {
    let text =
        format!("there is no queue {queue}; {} shows those that there are", Remedy::ListQueues);
    Error::new(ErrorKind::NotFound, text).with_remedies([Remedy::ListQueues])
}

/// The error for a queue that would have nowhere to keep the note that its predecessor left.
pub fn unsettled(queue: &Name, note: &str) -> Error {
    let create = Remedy::CreateQueue { queue: queue.to_string() };
    let accept = Remedy::AcceptQueueGap { queue: queue.to_string() };
    let delete = Remedy::DeleteQueue { queue: queue.to_string() };
    let text = format!(
        "{note}, and this kind of queue could not show that gap. To accept the loss, run {create}, \
         {accept} and {delete}, then this command again"
    );
    Error::new(ErrorKind::Gap, text).with_remedies([create, accept, delete])
}
