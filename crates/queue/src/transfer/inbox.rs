//! The receiving end of a transfer.

use crate::definition::check_label;
use crate::manager::check_persistent;
use crate::producer::QueueProducer;
use crate::store::{Entry, Mode, Stamp, lost_at};
use crate::transfer::{Link, Origin};
use crate::{Error, ErrorKind, Manager, Name, Producer, QueueId, QueueStatus, Result};

const VERSION: u8 = 1;

/// Puts one group's messages into a queue, once each and a whole unit at a time.
///
/// Where numbers are missing it drops the units that they broke, puts a note of the gap in their
/// place, and goes on. The queue's consumer stops at the note.
pub struct Inbox {
    manager: Manager,
    producer: QueueProducer,
    queue: Name,
    sender: String,
    seen: LastReceived,
    /// The systems that the queue has been found to accept.
    admitted: Vec<Origin>,
    /// The last note, if nothing has been put since, so that a run of the same one is put once.
    noted: Option<String>,
    excused: bool,
    dirty: bool,
}

/// The sender's position: `version u8 | number u64 | time i64 | mark`.
#[derive(Default)]
struct LastReceived {
    last: u64,
    /// The latest time at which any of those messages was put.
    latest_micros: i64,
    mark: Vec<u8>,
}

impl Inbox {
    /// Takes the role of sender `GROUP-` and the group's id, on a persistent queue.
    pub fn open(manager: &Manager, queue: &str, group: QueueId) -> Result<Self> {
        if manager.queue(queue)?.id == group {
            return Err(Error::invalid("a queue cannot transmit to itself"));
        }
        Self::named(manager, queue, &format!("GROUP-{group}"))
    }

    /// Takes the role of any sender, as a transport does for its own mark and notes.
    pub fn named(manager: &Manager, queue: &str, sender: &str) -> Result<Self> {
        check_label("a sender", sender)?;
        let (handle, sender) = (manager.holding(queue)?, sender.to_ascii_uppercase());
        check_persistent(&handle.kept)?;
        let queue = handle.kept.name.clone();
        let producer = QueueProducer::open(handle, &sender, Mode::Staged)?;
        let seen = producer.position().map_or(Some(LastReceived::default()), LastReceived::decode);
        let seen = seen.ok_or_else(|| {
            let text = format!("a newer release has sent to queue {queue}; upgrade this one");
            Error::new(ErrorKind::Failed, text)
        })?;
        Ok(Self {
            manager: manager.clone(),
            producer,
            queue,
            sender,
            seen,
            admitted: Vec::new(),
            noted: None,
            excused: false,
            dirty: false,
        })
    }

    /// The number of the last message that a queue has had of this group, if it knows the group.
    pub fn last_received(queue: &QueueStatus, group: QueueId) -> Option<u64> {
        let name = format!("GROUP-{group}");
        let sender = queue.senders.iter().find(|sender| sender.name.eq_ignore_ascii_case(&name))?;
        Some(LastReceived::decode(&sender.position)?.last)
    }

    /// Whether [`send`](Link::send) would drop this message as one that it has had.
    pub fn has(&self, entry: Entry) -> bool {
        if self.seen.last == 0 {
            // The time is that of a repair which lost the number, and left a gap for these.
            return entry.stamp.put_micros < self.seen.latest_micros;
        }
        // A sender that is restored from a backup uses numbers again, for messages that it puts later.
        entry.number <= self.seen.last
            && (entry.stamp.is_gap() || entry.stamp.put_micros <= self.seen.latest_micros)
    }

    /// Bytes of the transport's own, which are stored with the position. There are none at first.
    pub fn mark(&self) -> &[u8] {
        &self.seen.mark
    }

    /// Sets the [`mark`](Self::mark), for the next flush.
    pub fn set_mark(&mut self, mark: Vec<u8>) {
        self.dirty |= self.seen.mark != mark;
        self.seen.mark = mark;
    }

    /// Says that if numbers are missing before the next new message, the queue has a note of it.
    pub fn excuse_gap(&mut self) {
        self.excused = true;
    }

    /// Fails if the queue has had messages of another system that has the name of one of these.
    pub fn admit(&mut self, origins: &[Origin]) -> Result<()> {
        for origin in origins {
            if !self.admitted.contains(origin) {
                origin.claim(&self.manager, self.queue.as_str(), &self.sender)?;
                self.admitted.push(origin.clone());
            }
        }
        Ok(())
    }

    /// Notes a gap, for the next flush, unless it has had the messages up to number `sent`.
    pub fn expect(&mut self, sent: u64) -> Result<()> {
        let excused = std::mem::take(&mut self.excused);
        if sent > self.seen.last {
            match excused {
                true => self.drop_unit()?,
                false => self.note_gap(&self.missing_through(sent))?,
            }
            (self.seen.last, self.dirty) = (sent, true);
        }
        Ok(())
    }

    /// Puts a note that messages were lost.
    pub fn note_gap(&mut self, cause: &str) -> Result<()> {
        if self.noted.as_deref() == Some(cause) {
            return Ok(());
        }
        tracing::warn!("queue {} has a gap: {cause}", self.queue);
        self.drop_unit()?;
        (self.dirty, self.noted) = (true, Some(cause.to_owned()));
        self.producer.append(Stamp::gap(), cause.as_bytes())
    }

    fn drop_unit(&mut self) -> Result<()> {
        if self.producer.mid_unit() {
            self.flush()?;
            self.producer.discard()?;
        }
        Ok(())
    }

    fn missing_through(&self, last: u64) -> String {
        let fate = match self.seen.last {
            0 => "went to an earlier queue, or were lost on the way",
            _ => "were lost on the way, or this store was restored from a backup",
        };
        format!("messages {} to {last} of {} {fate}", self.seen.last + 1, self.sender)
    }

    /// What is wrong with this message coming next.
    fn break_before(&self, Entry { number, stamp, .. }: Entry) -> Option<String> {
        let (next, sender) = (self.seen.last + 1, &self.sender);
        Some(if number < next {
            format!(
                "the store of {sender} was restored from a backup, and what it sends from its \
                 message {number} on may repeat or leave out what it had sent"
            )
        } else if number > next {
            self.missing_through(number - 1)
        } else if stamp.is_first() && self.producer.mid_unit() {
            format!("{sender} left a unit unfinished")
        } else {
            return None;
        })
    }
}

impl Link for Inbox {
    fn has_room(&mut self) -> Result<bool> {
        self.producer.has_room()
    }

    fn announce(&mut self, sent: u64, origins: &[Origin]) -> Result<()> {
        self.admit(origins)?;
        self.expect(sent)?;
        self.flush()
    }

    fn attach(&mut self, name: &str, content: &[u8]) -> Result<()> {
        self.producer.attach(name, content)
    }

    fn send(&mut self, entry: Entry, payload: &[u8]) -> Result<()> {
        if self.has(entry) {
            return Ok(());
        }
        let excused = std::mem::take(&mut self.excused) && entry.number > self.seen.last + 1;
        match self.break_before(entry) {
            Some(_) if excused => self.drop_unit()?,
            Some(cause) => self.note_gap(&cause)?,
            None => {}
        }
        let Entry { number, stamp, .. } = entry;
        if stamp.is_gap() {
            self.note_gap(&String::from_utf8_lossy(payload).replace(char::is_control, " "))?;
        } else if stamp.is_first() || self.producer.mid_unit() {
            // Anything else is the rest of a unit that a gap broke.
            // It gets this queue's own time, by which the next hop can tell a restored relay.
            self.producer
                .append(Stamp::new(stamp.tag, stamp.is_first(), stamp.is_last()), payload)?;
            self.noted = None;
        }
        self.seen.latest_micros = self.seen.latest_micros.max(stamp.put_micros);
        (self.seen.last, self.dirty) = (number, true);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.dirty {
            self.producer.commit(&self.seen.encode())?;
            self.dirty = false;
        }
        Ok(())
    }
}

impl LastReceived {
    fn encode(&self) -> Vec<u8> {
        let (last, latest) = (self.last.to_le_bytes(), self.latest_micros.to_le_bytes());
        [&[VERSION][..], &last, &latest, &self.mark].concat()
    }

    fn decode(position: &[u8]) -> Option<Self> {
        if let Some(latest_micros) = lost_at(position) {
            return Some(Self { latest_micros, ..Self::default() });
        }
        let (last, rest) = position.strip_prefix(&[VERSION])?.split_first_chunk()?;
        let (latest, mark) = rest.split_first_chunk()?;
        let (last, latest_micros) = (u64::from_le_bytes(*last), i64::from_le_bytes(*latest));
        Some(Self { last, latest_micros, mark: mark.to_vec() })
    }
}
