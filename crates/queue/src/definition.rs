//! What a queue is: its name, its kind and its attributes.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Error, QueueId, Result};

/// The longest payload that any queue takes.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// The name of a queue or of a logical address: a letter, then up to 31 letters, digits or `_`.
/// Case does not count, and it is kept in upper case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    /// Checks `text`.
    pub fn new(text: &str) -> Result<Self> {
        let valid = text.len() <= 32
            && text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        match valid {
            true => Ok(Self(text.to_ascii_uppercase())),
            false => Err(Error::invalid(format!(
                "{text:?} is not a valid name: use a letter, then up to 31 letters, digits or _"
            ))),
        }
    }

    /// Its text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        Self::new(&text)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A queue of another system.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Destination {
    /// The logical [`Address`](crate::Address) of that system.
    pub address: Name,
    /// The queue's name there.
    pub queue: Name,
}

/// What a queue does. It is fixed when the queue is created.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// Put and get.
    Local {
        /// If not, its messages live in one [`Manager`](crate::Manager) and its clones.
        persistent: bool,
    },
    /// Put only. A [`Transmitter`](crate::transfer::Transmitter) forwards its messages.
    Transmit {
        /// As for a local queue.
        persistent: bool,
        /// Where to.
        to: Destination,
    },
    /// Any number of senders put into it at once. A unit takes its place when it is complete.
    SharedReceive {
        /// The longest payload that it takes.
        message_bytes: u32,
    },
    /// A sender's name for another system's shared-receive queue.
    SharedSend {
        /// That queue.
        to: Destination,
    },
}

impl Kind {
    /// `local`, `transmit`, `shared-receive` or `shared-send`.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Local { .. } => "local",
            Self::Transmit { .. } => "transmit",
            Self::SharedReceive { .. } => "shared-receive",
            Self::SharedSend { .. } => "shared-send",
        }
    }

    /// Whether what is put outlives the process.
    pub fn is_persistent(&self) -> bool {
        !matches!(
            self,
            Self::Local { persistent: false } | Self::Transmit { persistent: false, .. }
        )
    }

    /// Whether the store that defines the queue keeps its messages too.
    pub fn is_stored(&self) -> bool {
        self.is_persistent() && !matches!(self, Self::SharedSend { .. })
    }

    /// Whether it can keep what it has delivered. What is passed on is kept where it arrives.
    pub fn can_retain(&self) -> bool {
        self.is_persistent() && self.destination().is_none()
    }

    /// The queue that its messages go to, if they leave the system.
    pub fn destination(&self) -> Option<&Destination> {
        match self {
            Self::Transmit { to, .. } | Self::SharedSend { to } => Some(to),
            Self::Local { .. } | Self::SharedReceive { .. } => None,
        }
    }
}

/// What can be altered while a queue is in use. The default has no caps and no pauses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attributes {
    /// No new unit is taken while the queue holds this many messages.
    pub max_messages: Option<u64>,
    /// No new unit is taken while the queue holds this many bytes of payload.
    pub max_bytes: Option<u64>,
    /// No new unit is taken.
    pub put_paused: bool,
    /// A consumer's scan is refused.
    pub get_paused: bool,
    /// Nothing is forwarded.
    pub transmit_paused: bool,
    /// How long a delivered message stays. `None` leaves it to the [`Manager`](crate::Manager).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retain: Option<Duration>,
    /// How many bytes of delivered messages stay. `None` leaves it to the manager.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retain_bytes: Option<u64>,
}

impl Attributes {
    pub(crate) fn check(&self, name: &Name, kind: &Kind) -> Result<()> {
        let caps = [self.max_messages, self.max_bytes];
        let problem = if caps.iter().flatten().any(|&cap| cap == 0 || cap > i64::MAX as u64) {
            "a maximum is from 1 to 2^63 - 1; to have the queue take no messages, pause put"
        } else if matches!(kind, Kind::SharedSend { .. }) && caps != [None, None] {
            "it holds no messages, so set the maximum on the shared-receive queue"
        } else if !kind.can_retain() && (self.retain.is_some() || self.retain_bytes.is_some()) {
            "only a persistent local or shared-receive queue retains what it has delivered"
        } else if self.retain.is_some_and(|time| time.as_micros() > i64::MAX as u128)
            || self.retain_bytes.is_some_and(|bytes| bytes > i64::MAX as u64)
        {
            "it retains for at most 290,000 years, and at most 2^63 - 1 bytes"
        } else if self.get_paused && kind.destination().is_some() {
            "its messages are taken from another queue, so get cannot be paused"
        } else if self.transmit_paused && !matches!(kind, Kind::Transmit { .. }) {
            "it transmits nothing, so transmission cannot be paused"
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("{} queue {name}: {problem}", kind.label())))
    }
}

/// A queue's definition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Queue {
    /// Its name.
    pub name: Name,
    /// Its random id.
    pub id: QueueId,
    /// Its kind.
    pub kind: Kind,
    /// Its caps, pauses and retention.
    pub attributes: Attributes,
}

impl Queue {
    /// Puts a definition together, as a store does when it reads one.
    pub fn new(name: Name, id: QueueId, kind: Kind, attributes: Attributes) -> Self {
        Self { name, id, kind, attributes }
    }
}

/// Checks the name of a sender or an attachment, which a store may use as a file name.
pub(crate) fn check_label(what: &str, text: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    match (1..=64).contains(&text.len()) && text.chars().all(allowed) {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "{text:?} cannot name {what}: use 1 to 64 letters, digits, - or _"
        ))),
    }
}
