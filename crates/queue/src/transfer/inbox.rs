//! The receiving end of a transfer.

use crate::manager::check_persistent;
use crate::producer::QueueProducer;
use crate::store::{Entry, Mode, Stamp};
use crate::transfer::Link;
use crate::{Error, ErrorKind, Manager, Name, Producer, QueueId, Result};

const VERSION: u8 = 1;

/// Puts one group's messages into a queue, once each and a whole unit at a time.
///
/// Where numbers are missing it drops the units that they broke, puts a note of the gap in their
/// place, and goes on. The queue's consumer stops at the note.
pub struct Inbox {
    producer: QueueProducer,
    queue: Name,
    group: QueueId,
    /// The number of the last message that it has had.
    last: u64,
    mark: u64,
    excused: bool,
    dirty: bool,
}

impl Inbox {
    /// Takes the role of sender `GROUP-` and the group's id, on a persistent queue.
    pub fn open(manager: &Manager, queue: &str, group: QueueId) -> Result<Self> {
        let handle = manager.holding(queue)?;
        check_persistent(&handle.kept)?;
        let queue = handle.kept.name.clone();
        if handle.kept.id == group {
            return Err(Error::invalid(format!("queue {queue} would transmit to itself")));
        }
        let producer = QueueProducer::open(handle, &format!("GROUP-{group}"), Mode::Staged)?;
        let (last, mark) = match producer.position().map(decode) {
            None => (0, 0),
            Some(Some(position)) => position,
            Some(None) => {
                let text = format!("a newer release has sent to queue {queue}; upgrade this one");
                return Err(Error::new(ErrorKind::Failed, text));
            }
        };
        Ok(Self { producer, queue, group, last, mark, excused: false, dirty: false })
    }

    /// A number of the transport's own, which is stored with the group's position. It is 0 at first.
    pub fn mark(&self) -> u64 {
        self.mark
    }

    /// Sets the [`mark`](Self::mark), for the next flush.
    pub fn set_mark(&mut self, mark: u64) {
        self.dirty |= std::mem::replace(&mut self.mark, mark) != mark;
    }

    /// Says that if numbers are missing before the next new message, the queue has a note of it.
    pub fn excuse_gap(&mut self) {
        self.excused = true;
    }

    /// Puts a note that messages were lost on the way, where no number shows it.
    pub fn note_gap(&mut self, cause: &str) -> Result<()> {
        tracing::warn!("queue {} has a gap: {cause}", self.queue);
        self.drop_unit()?;
        self.dirty = true;
        self.producer.append(Stamp::gap(), cause.as_bytes())
    }

    /// Whether the next message continues a unit, and so needs no room.
    pub fn mid_unit(&self) -> bool {
        self.producer.mid_unit()
    }

    fn drop_unit(&mut self) -> Result<()> {
        if self.producer.mid_unit() {
            self.flush()?;
            self.producer.discard()?;
        }
        Ok(())
    }

    fn loss(&self, before: u64) -> String {
        let (first, last, group) = (self.last + 1, before - 1, self.group);
        let why = match self.last {
            0 => "went to an earlier queue, or were lost on the way",
            _ => "were lost on the way, or this queue was restored from a backup",
        };
        format!("messages {first} to {last} of transfer group {group} {why}")
    }
}

impl Link for Inbox {
    fn delivered(&self) -> Option<u64> {
        Some(self.last)
    }

    fn has_room(&mut self) -> Result<bool> {
        self.producer.has_room()
    }

    fn attach(&mut self, name: &str, content: &[u8]) -> Result<()> {
        self.producer.attach(name, content)
    }

    fn send(&mut self, Entry { number, stamp, .. }: Entry, payload: &[u8]) -> Result<()> {
        if number <= self.last {
            return Ok(());
        }
        let excused = std::mem::take(&mut self.excused);
        if number > self.last + 1 {
            match excused {
                true => self.drop_unit()?,
                false => self.note_gap(&self.loss(number))?,
            }
        }
        if stamp.is_gap() {
            self.note_gap(&String::from_utf8_lossy(payload).replace(char::is_control, " "))?;
        } else if stamp.is_first() && self.producer.mid_unit() {
            self.note_gap(&format!("transfer group {} left a unit unfinished", self.group))?;
        }
        // What neither begins nor continues a unit is the rest of one that a gap broke.
        if !stamp.is_gap() && (stamp.is_first() || self.producer.mid_unit()) {
            self.producer.append(stamp, payload)?;
        }
        (self.last, self.dirty) = (number, true);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.dirty {
            let position = [&[VERSION][..], &self.last.to_le_bytes(), &self.mark.to_le_bytes()];
            self.producer.commit(&position.concat())?;
            self.dirty = false;
        }
        Ok(())
    }
}

fn decode(position: &[u8]) -> Option<(u64, u64)> {
    let (last, mark) = position.strip_prefix(&[VERSION])?.split_first_chunk()?;
    Some((u64::from_le_bytes(*last), u64::from_le_bytes(mark.try_into().ok()?)))
}
