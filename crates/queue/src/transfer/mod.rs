//! Moving a transmit queue's messages to another system, exactly once and in order.
//!
//! A message is known by its *group*, which is the id of the transmit queue, and its number there.
//! A [`Transmitter`] sends messages down a [`Link`], again if in doubt. At the far end an [`Inbox`]
//! stores the last number atomically with the messages, and drops what it has had. An inbox is itself
//! a link; a transport such as a broker goes between the two.

mod inbox;
mod origin;
mod transmitter;

pub use inbox::Inbox;
pub use origin::Origin;
pub use transmitter::Transmitter;

use crate::store::Entry;
use crate::{Address, Manager, Name, QueueId, Result};

/// Reaches other systems.
pub trait Dialer: Send + Sync + 'static {
    /// Opens the store at an address.
    fn manager(&self, address: &Address) -> Result<Manager>;

    /// Opens a link to a queue at an address.
    fn link(&self, address: &Address, queue: &Name, group: QueueId) -> Result<Box<dyn Link>> {
        Ok(Box::new(Inbox::open(&self.manager(address)?, queue.as_str(), group)?))
    }
}

/// Carries one group's messages. After an error it must be dropped.
pub trait Link: Send {
    /// Whether the far end welcomes a new unit.
    fn has_room(&mut self) -> Result<bool>;

    /// Tells the far end that the sender has let go of its messages up to number `sent`, so that their
    /// loss shows even if none follows. `origins` are the systems whose messages it sends. It comes
    /// first on each link, and then again from time to time, always after a flush.
    fn announce(&mut self, sent: u64, origins: &[Origin]) -> Result<()>;

    /// Sends an attachment. On each link, all that the queue has are sent in their order, and before
    /// the messages that were put after them.
    fn attach(&mut self, name: &str, content: &[u8]) -> Result<()>;

    /// Sends a message.
    fn send(&mut self, entry: Entry, payload: &[u8]) -> Result<()>;

    /// Returns once all that was sent is safe.
    fn flush(&mut self) -> Result<()>;
}

/// What one bounded step did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// It moved something, and there may be more.
    Progress,
    /// There is nothing to move.
    Idle,
    /// There is, but a queue is full or paused.
    Blocked,
}
