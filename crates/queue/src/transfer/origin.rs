//! Keeps two systems of one name out of one queue, where their rows could not be told apart.
//!
//! A queue remembers each system as a sender named `SYSTEM-` and that name, which puts nothing, and
//! whose position is `version u8 | id u128`.

use crate::definition::check_label;
use crate::producer::QueueProducer;
use crate::store::Mode;
use crate::{Error, ErrorKind, Manager, Producer, Result, SenderStatus};

const PREFIX: &str = "SYSTEM-";
const VERSION: u8 = 1;

/// A system whose name is in the messages that it has made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// Its name, in upper case.
    pub system: String,
    /// What tells it from every other system of that name.
    pub id: u128,
}

impl Origin {
    /// The one that this sender of a queue stands for, if any.
    pub(crate) fn of(sender: &SenderStatus) -> Option<Self> {
        let system = sender.name.strip_prefix(PREFIX)?.to_owned();
        let id = sender.position.strip_prefix(&[VERSION])?.try_into().ok()?;
        Some(Self { system, id: u128::from_le_bytes(id) })
    }

    /// Has `queue` remember it, unless that knows another system of its name.
    pub(crate) fn claim(&self, manager: &Manager, queue: &str, group: &str) -> Result<()> {
        let name = format!("{PREFIX}{}", self.system.to_ascii_uppercase());
        check_label("a system", &name)?;
        let mut producer = QueueProducer::open(manager.holding(queue)?, &name, Mode::Staged)?;
        let position = [&[VERSION][..], &self.id.to_le_bytes()].concat();
        match producer.position() {
            None => producer.commit(&position),
            Some(known) if known == position => Ok(()),
            Some(_) => Err(Error::new(
                ErrorKind::Failed,
                format!(
                    "queue {queue} has had messages of another system named {}, and those of {group} \
                     could not be told from them, so they wait. Give each system its own name or its \
                     own queue. If this one takes the other's place, run `tjnl queue forget {queue} \
                     {name}` at the system that holds the queue",
                    self.system
                ),
            )),
        }
    }
}
