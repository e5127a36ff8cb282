//! Keeps two systems of one name out of one queue, where their rows could not be told apart.
//!
//! A queue remembers each system as a sender named `SYSTEM-` and that name, which puts nothing, and
//! whose position is `version u8 | id u128`.

use crate::definition::check_label;
use crate::producer::QueueProducer;
use crate::store::{Mode, lost_at};
use crate::{Error, ErrorKind, Manager, Producer, Remedy, Result, SenderStatus};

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
        match producer.position().filter(|known| lost_at(known).is_none()) {
            None => producer.commit(&position),
            Some(known) if known == position => Ok(()),
            Some(_) => {
                let forget = Remedy::ForgetSender { queue: queue.to_owned(), sender: name };
                let text = format!(
                    "queue {queue} has had messages of another system named {}, and those of {group} \
                     could not be told from them, so they wait. Give each system its own name or its \
                     own queue. If this one takes the other's place, run {forget} at the system that \
                     holds the queue",
                    self.system
                );
                Err(Error::new(ErrorKind::Failed, text).with_remedies([forget]))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MemoryStore;

    /// Every release must read these bytes, so they never change.
    #[test]
    fn a_position_of_version_1_is_written_and_read() {
        let queues = Manager::new(MemoryStore::new());
        queues.ensure_local("in").unwrap();
        let origin = Origin { system: "SHOP".to_owned(), id: 0x0102 };
        origin.claim(&queues, "in", "GROUP").unwrap();
        let stored = b"\x01\x02\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0".to_vec();
        let sender = SenderStatus::new("SYSTEM-SHOP".to_owned(), Mode::Staged, stored, false);
        assert_eq!(Origin::of(&sender), Some(origin));
        assert_eq!(queues.status("in").unwrap().senders, [sender]);
    }
}
