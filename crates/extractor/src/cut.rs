//! The cut rule: which prefix of a queue one extraction takes.

use std::fmt;

use serde::{Deserialize, Serialize};
use tjnl_model::{Fault, FaultKind};

/// How far below each hard limit its soft limit lies.
const SOFT_MARGIN: Size = Size { messages: 192, bytes: 4 << 20 };

/// The bounds of a batch. By default 8000 and 8192 messages, and 60 and 64 MiB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    hard: Size,
    whole: bool,
}

/// What the rule needs to know of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message {
    /// Records, or a piece of one.
    Data {
        /// Its journal header and records.
        bytes: u32,
        /// The largest thing that ends with it.
        ends: Boundary,
    },
    /// A checkpoint, which lies between transactions.
    Checkpoint,
}

/// What ends with a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    /// Nothing: a record goes on in the next message.
    Piece,
    /// A record, but not its transaction.
    Record,
    /// A transaction.
    Transaction,
}

/// Why an extraction ends where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stop {
    /// The queue holds no more.
    Drained,
    /// What follows is a transaction whose last message has not arrived.
    Incomplete,
    /// A limit was reached, at the end of a transaction.
    Limit,
    /// The first transaction does not fit, and goes on in the next extraction.
    Oversized,
    /// A checkpoint follows, and is consumed with the batch.
    Checkpoint,
}

/// The prefix that one extraction takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cut {
    /// Its messages, not counting a checkpoint.
    pub messages: u64,
    /// Their size.
    pub bytes: u64,
    /// Why it ends there.
    pub stop: Stop,
}

/// Applies the rule to the messages of a queue, reading no further than it must.
pub fn cut(limits: Limits, queue: impl IntoIterator<Item = Message>) -> Cut {
    Cutter::new(limits, false).run(queue)
}

/// As [`cut`], for the extraction that follows one which stopped with `last`. After an oversized one
/// the queue starts inside a transaction, so even an empty queue is not drained.
pub fn cut_after(last: Stop, limits: Limits, queue: impl IntoIterator<Item = Message>) -> Cut {
    Cutter::new(limits, last == Stop::Oversized).run(queue)
}

impl Default for Limits {
    fn default() -> Self {
        Self { hard: Size { messages: 8192, bytes: 64 << 20 }, whole: false }
    }
}

impl Limits {
    /// Sets point B, which must be more than 4 MiB. Point A lies 4 MiB below it.
    pub fn max_bytes(self, bytes: u64) -> Result<Self, Fault> {
        if bytes <= SOFT_MARGIN.bytes {
            let problem =
                format!("a batch size of {bytes} bytes is too small; it must exceed 4MiB");
            return Err(Fault::new(FaultKind::Config, problem));
        }
        Ok(Self { hard: Size { bytes, ..self.hard }, ..self })
    }

    /// Sets the hard limit on messages, which must be more than 192. The soft one lies 192 below it.
    pub fn max_messages(self, messages: u64) -> Result<Self, Fault> {
        if messages <= SOFT_MARGIN.messages {
            let problem =
                format!("a batch of {messages} messages is too small; it must exceed 192");
            return Err(Fault::new(FaultKind::Config, problem));
        }
        Ok(Self { hard: Size { messages, ..self.hard }, ..self })
    }

    /// Sets whether a first transaction that does not fit is taken alone and uncut.
    #[must_use]
    pub fn whole(self, whole: bool) -> Self {
        Self { whole, ..self }
    }

    fn soft(self) -> Size {
        let Size { messages, bytes } = self.hard;
        Size { messages: messages - SOFT_MARGIN.messages, bytes: bytes - SOFT_MARGIN.bytes }
    }
}

impl Cut {
    /// How many messages it consumes. If none, there is nothing to extract.
    pub fn consumed(&self) -> u64 {
        self.messages + u64::from(self.stop == Stop::Checkpoint)
    }

    /// Whether it ends at a limit or a checkpoint, so that waiting would add no transaction to it.
    pub fn is_full(&self) -> bool {
        !matches!(self.stop, Stop::Drained | Stop::Incomplete)
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Size {
    messages: u64,
    bytes: u64,
}

impl Size {
    fn reaches(self, limit: Self) -> bool {
        self.messages >= limit.messages || self.bytes >= limit.bytes
    }

    fn fits(self, limit: Self) -> bool {
        self.messages <= limit.messages && self.bytes <= limit.bytes
    }

    fn stop(self, stop: Stop) -> Cut {
        Cut { messages: self.messages, bytes: self.bytes, stop }
    }
}

/// The rule, a message at a time, so that a queue that is being watched is scanned once.
#[derive(Clone, Debug)]
pub(crate) struct Cutter {
    limits: Limits,
    seen: Size,
    /// The whole transactions that are taken.
    taken: Size,
    /// The most whole records that fit, or else the first record.
    records: Option<Size>,
    /// `taken` is final, and only a checkpoint that follows at once can still join it.
    closed: bool,
    /// The last message, here or in the batch before, did not end its transaction.
    unfinished: bool,
}

impl Cutter {
    pub(crate) fn new(limits: Limits, unfinished: bool) -> Self {
        let (seen, taken) = Default::default();
        Self { limits, seen, taken, records: None, closed: false, unfinished }
    }

    fn run(mut self, queue: impl IntoIterator<Item = Message>) -> Cut {
        queue.into_iter().find_map(|message| self.push(message)).unwrap_or_else(|| self.so_far())
    }

    /// Takes the next message, and gives the cut if no later one can change it.
    pub(crate) fn push(&mut self, message: Message) -> Option<Cut> {
        let (bytes, ends) = match message {
            Message::Checkpoint => return Some(self.seen.stop(Stop::Checkpoint)),
            Message::Data { .. } if self.closed => return Some(self.taken.stop(Stop::Limit)),
            Message::Data { bytes, ends } => (u64::from(bytes), ends),
        };
        let Limits { hard, whole } = self.limits;
        let seen = Size { messages: self.seen.messages + 1, bytes: self.seen.bytes + bytes };
        (self.seen, self.unfinished) = (seen, ends != Boundary::Transaction);
        if ends != Boundary::Piece && (seen.fits(hard) || self.records.is_none()) {
            self.records = Some(seen);
        }
        let first = self.taken.messages == 0;
        if ends == Boundary::Transaction {
            if seen.fits(hard) || first && (whole || self.records == Some(seen)) {
                (self.taken, self.closed) = (seen, seen.reaches(self.limits.soft()));
                return None;
            }
        } else if !seen.reaches(hard) {
            return None;
        }
        // The transaction is known not to fit.
        match self.records {
            _ if !first => Some(self.taken.stop(Stop::Limit)),
            Some(records) if !whole => Some(records.stop(Stop::Oversized)),
            _ => None,
        }
    }

    /// Whether all that has been pushed is the start of one transaction, which will be a full batch as
    /// soon as it ends.
    pub(crate) fn awaits_end_of_batch(&self) -> bool {
        self.limits.whole && self.taken.messages == 0 && self.seen.reaches(self.limits.soft())
    }

    /// The cut if the queue holds no more than has been pushed.
    pub(crate) fn so_far(&self) -> Cut {
        self.taken.stop(match (self.closed, self.unfinished) {
            (true, _) => Stop::Limit,
            (false, false) => Stop::Drained,
            (false, true) => Stop::Incomplete,
        })
    }
}
