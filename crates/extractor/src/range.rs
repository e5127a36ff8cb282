//! Reading a queue beside its consumer.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};

use tjnl_codec::message::Tag;
use tjnl_model::{Checkpoint, Fault};
use tjnl_queue::store::{Reader, Want};
use tjnl_queue::{Header, Manager, QueueId};

use crate::compose::Supply;
use crate::decode::Decoder;
use crate::error::{Error, Result};
use crate::layouts::Layouts;
use crate::manifest::Summary;
use crate::messages::{Messages, Visit, is_checkpoint};
use crate::receiver::Receiver;

/// Decodes any range of a queue's messages. It takes no role, and consumes nothing.
///
/// Messages that have been consumed can be read until they are swept away. After that the fault is
/// transient.
pub struct RangeReader {
    queue: OpenQueue,
    layouts: Layouts,
}

struct OpenQueue {
    queues: Manager,
    name: String,
    id: QueueId,
    reader: Box<dyn Reader>,
    attachments: HashMap<String, Vec<u8>>,
}

impl RangeReader {
    /// Opens the queue of this name.
    pub fn open(queues: &Manager, queue: &str) -> std::result::Result<Self, Fault> {
        let (id, reader) = queues.reader(queue)?;
        let (queues, name) = (queues.clone(), queue.to_owned());
        let queue = OpenQueue { queues, name, id, reader, attachments: HashMap::new() };
        Ok(Self { queue, layouts: Layouts::default() })
    }

    /// The queue's id.
    pub fn queue_id(&self) -> QueueId {
        self.queue.id
    }

    /// The number that the next message will get. A transaction may be unfinished there.
    pub fn end(&mut self) -> std::result::Result<u64, Fault> {
        Ok(self.queue.reader.end()?)
    }

    /// Hands `receiver` the records that end in these messages, of which the first starts a record. The
    /// first row gets `first_seq`. Returns how many records they were.
    pub fn read(
        &mut self,
        messages: Range<u64>,
        first_seq: u64,
        receiver: &mut dyn Receiver,
    ) -> std::result::Result<u64, Fault> {
        let mut summary = Summary::starting_at(first_seq);
        let mut decoder = Decoder::new(receiver, &mut summary, &mut self.layouts);
        decoder.read(&mut self.queue, messages, &mut |_| ())?;
        Ok(summary.records)
    }

    pub(crate) fn supply<'a>(&'a mut self, observer: &'a mut dyn FnMut(u64)) -> Supply<'a> {
        Supply { queue: &mut self.queue, layouts: &mut self.layouts, observer }
    }

    /// The number of the last of these messages that is this checkpoint, if one is.
    pub fn find_checkpoint(
        &mut self,
        messages: Range<u64>,
        wanted: &Checkpoint,
    ) -> std::result::Result<Option<u64>, Fault> {
        let mut found = None;
        self.queue.visit(messages, &mut |header, payload| {
            if header.tag == Tag::Checkpoint as u8 && is_checkpoint(payload, wanted) {
                found = Some(header.number);
            }
            ControlFlow::Continue(())
        })?;
        Ok(found)
    }

    /// The first of the messages that the queue has delivered and retains.
    pub fn retained_from(&self) -> std::result::Result<u64, Fault> {
        Ok(self.queue.queues.status(&self.queue.name)?.retained_from)
    }

    /// Hands `receiver` all that follows `progress`, up to message `end`, and describes that as one
    /// batch. Its summary has what is counted, and the last checkpoint wherever that lies.
    pub fn batch(
        &mut self,
        progress: &crate::Progress<'_>,
        end: u64,
        receiver: &mut dyn Receiver,
    ) -> std::result::Result<crate::Batch, Fault> {
        let (mut summary, messages) =
            (Summary::starting_at(progress.records + 1), progress.cursor..end);
        let mut decoder = Decoder::new(receiver, &mut summary, &mut self.layouts);
        decoder.read(&mut self.queue, messages.clone(), &mut |_| ())?;
        let (used, tally) = decoder.finish(&mut self.queue, end)?;
        let (identity, lineage) = (progress.identity(), Default::default());
        Ok(crate::Batch { summary, messages, used, tally, identity, lineage })
    }
}

impl Messages for OpenQueue {
    fn visit(&mut self, numbers: Range<u64>, visit: &mut Visit<'_>) -> Result<()> {
        let (mut next, mut has_stopped, mut is_gap) = (numbers.start, false, false);
        let end = self.reader.end()?.min(numbers.end);
        self.reader.read(next.min(end)..end, Want::Payloads, &mut |entry, payload| {
            is_gap = entry.number == next && entry.stamp.is_gap();
            if entry.number != next || is_gap {
                return ControlFlow::Break(());
            }
            next += 1;
            let message = tjnl_queue::Message::new(payload).tag(entry.stamp.tag);
            let header = Header::new(entry.number, &message.last(entry.stamp.is_last()));
            let flow = visit(header, payload);
            has_stopped = flow.is_break();
            flow
        })?;
        if has_stopped || next == numbers.end {
            return Ok(());
        }
        let is_consumed = !is_gap && next < self.queues.status(&self.name)?.cursor;
        Err(if is_consumed { Error::Swept(next) } else { Error::Lacking(next) })
    }

    fn attached(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        if !self.attachments.contains_key(name) {
            self.attachments.extend(self.queues.attachments(&self.name)?);
        }
        Ok(self.attachments.get(name).cloned())
    }
}
