//! Creating, changing and deleting queues and addresses.

use super::Manager;
use crate::consumer::QueueConsumer;
use crate::handle::Handle;
use crate::producer::QueueProducer;
use crate::store::{Contents, Stamp};
use crate::{
    Address, Attributes, Error, ErrorKind, Gap, Kind, MAX_MESSAGE_BYTES, Name, Queue, QueueId,
    Remedy, Result,
};

/// Administering queues.
impl Manager {
    /// Creates a queue. The address that it names, if any, must exist.
    pub fn create(&self, name: &str, kind: Kind, attributes: Attributes) -> Result<Queue> {
        let name = Name::new(name)?;
        attributes.check(&name, &kind)?;
        if let Kind::SharedReceive { message_bytes } = kind
            && !(1..=MAX_MESSAGE_BYTES).contains(&(message_bytes as usize))
        {
            return Err(Error::invalid("a message length is from 1 byte to 256 MiB"));
        }
        if let Some(to) = kind.destination() {
            self.address(to.address.as_str())?;
        }
        let queue = Queue::new(name, QueueId(self.store.random_id()?), kind, attributes);
        match self.store.create(&queue)? {
            true => Ok(queue),
            false => Err(Error::invalid(format!("there is a queue {} already", queue.name))),
        }
    }

    /// Changes caps, pauses and retention. A running producer sees them after its next commit, and a running
    /// consumer at its next scan.
    pub fn alter(&self, name: &str, change: impl Fn(&mut Attributes)) -> Result<()> {
        let queue = self.queue(name)?;
        self.store.alter(&queue, &|mut attributes| {
            change(&mut attributes);
            attributes.check(&queue.name, &queue.kind).map(|()| attributes)
        })
    }

    /// Deletes a queue that is not in use. If it holds messages, or cannot be read, that takes
    /// `force`. Where they came from a sender that keeps a position, and so will not send them
    /// again, the next queue of this name begins with a gap.
    pub fn delete(&self, name: &str, force: bool) -> Result<()> {
        let Handle { keeper, kept, .. } = self.handle(name)?;
        if !kept.kind.is_persistent() {
            keeper.delete(&kept, &|contents| verdict(&kept.name, force, contents).map(|_| None))?;
        }
        self.store.delete(&self.queue(name)?, &|contents| verdict(&kept.name, force, contents))
    }

    /// Lets the consumer pass over the first gap, and with it what is left of the units that it
    /// broke. The whole units before it are still delivered: a scan ends there, once. Returns `None`
    /// if there is no gap. It takes the consumer's role.
    pub fn accept_gap(&self, name: &str) -> Result<Option<Gap>> {
        QueueConsumer::open(self.gettable(name)?)?.accept_gap()
    }

    /// Forgets a sender that is gone for good. If it comes back, it has no position. Returns whether
    /// it left a unit unfinished, which becomes a gap.
    pub fn forget(&self, name: &str, sender: &str) -> Result<bool> {
        let handle = self.holding(name)?;
        let senders = handle.keeper.contents(&handle.kept)?.senders;
        let Some(sender) = senders.iter().find(|s| s.name.eq_ignore_ascii_case(sender)) else {
            let queue = &handle.kept.name;
            let show = Remedy::ShowQueue { queue: queue.to_string() };
            let text = format!("queue {queue} has no sender {sender:?}; {show} lists them");
            return Err(Error::invalid(text).with_remedies([show]));
        };
        let mut producer = QueueProducer::open(handle, &sender.name, sender.mode)?;
        let unfinished = producer.mid_unit();
        if unfinished {
            producer.discard()?;
            let note = format!("sender {} was forgotten in the middle of a unit", sender.name);
            producer.append(Stamp::gap(), note.as_bytes())?;
        }
        producer.commit_or_forget(None)?;
        Ok(unfinished)
    }

    /// The logical addresses, by name.
    pub fn addresses(&self) -> Result<Vec<Address>> {
        let mut addresses = self.store.addresses()?;
        addresses.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(addresses)
    }

    /// The address of this name.
    pub fn address(&self, name: &str) -> Result<Address> {
        let name = Name::new(name)?;
        self.store.addresses()?.into_iter().find(|address| address.name == name).ok_or_else(|| {
            let add = Remedy::AddAddress;
            Error::invalid(format!("there is no address {name}; {add} makes one"))
                .with_remedies([add])
        })
    }

    /// Adds an address, or replaces the one of that name. Its location may hold no password.
    pub fn set_address(&self, address: &Address) -> Result<()> {
        address.check()?;
        self.store.set_address(&address.name, Some(address))
    }

    /// Removes an address that no queue names.
    pub fn remove_address(&self, name: &str) -> Result<()> {
        let name = self.address(name)?.name;
        let uses = |queue: &Queue| queue.kind.destination().is_some_and(|to| to.address == name);
        match self.queues()?.into_iter().find(uses) {
            None => self.store.set_address(&name, None),
            Some(Queue { name: queue, .. }) => Err(Error::invalid(format!(
                "queue {queue} sends to address {name}; delete the queue first"
            ))),
        }
    }
}

fn verdict(name: &Name, force: bool, contents: Result<Contents>) -> Result<Option<String>> {
    let (held, tracked) = match contents {
        Err(error) if !force || error.kind() == ErrorKind::Transient => return Err(error),
        Err(_) => ("messages that could not be read".to_owned(), true),
        Ok(Contents { depth, senders, bookmark, oldest, .. }) => {
            let gap = bookmark.taken_from.is_some() || oldest.is_some_and(Stamp::is_gap);
            let held = match depth.messages {
                0 if senders.iter().any(|sender| sender.mid_unit) => "part of a unit".to_owned(),
                0 if gap => "a gap that was not accepted".to_owned(),
                0 => return Ok(None),
                1 => "1 message".to_owned(),
                count => format!("{count} messages"),
            };
            (held, gap || senders.iter().any(|sender| !sender.position.is_empty()))
        }
    };
    if !force {
        let option = Remedy::ForceOption;
        let text = format!("queue {name} holds {held}; consume first, or delete it with {option}");
        return Err(Error::invalid(text).with_remedies([option]));
    }
    Ok(tracked.then(|| format!("an earlier queue {name} was deleted while it held {held}")))
}
