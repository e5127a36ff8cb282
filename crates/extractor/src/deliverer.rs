//! One delivery, from settling the last to consuming this one.

mod prepare;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use tjnl_codec::message::Tag;
use tjnl_model::stage::{Clock, Wait};
use tjnl_model::{Checkpoint, Fault};
use tjnl_queue::{Consumer, Header};

use crate::compose::Draft;
use crate::cut::{Boundary, Cut, Cutter, Limits, Message};
use crate::decode::Decoder;
use crate::destination::{Destination, Fate, Progress};
use crate::error::Error;
use crate::layouts::Layouts;
use crate::manifest::Summary;
use crate::receipt::Receipt;
use crate::receiver::Receiver;
use crate::state::{Pending, State};
use crate::tally::Patterns;

/// An operator's word on an interrupted batch whose fate its destination cannot tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolve {
    /// It was delivered: consume it.
    Delivered,
    /// It was not: deliver it again.
    Redo,
}

/// Cuts a queue into batches, and delivers each to a [`Destination`] exactly once. After a fault both
/// must be dropped, and new ones settle the matter.
pub struct Deliverer {
    system: String,
    queue: String,
    pub(crate) state: State,
    pub(crate) consumer: Box<dyn Consumer>,
    limits: Limits,
    resolve: Option<Resolve>,
    layouts: Layouts,
    pub(crate) totals: Patterns,
    scan: Option<Scan>,
    clock: Option<Arc<dyn Clock>>,
    observer: Box<dyn FnMut(u64) + Send>,
    is_pinned: Box<dyn Fn() -> bool + Send>,
}

/// How far the queue has been scanned for the next batch.
struct Scan {
    cutter: Cutter,
    next: u64,
    decided: Option<Cut>,
}

impl Deliverer {
    /// A deliverer under the default limits.
    pub fn new(system: &str, queue: &str, consumer: Box<dyn Consumer>) -> Result<Self, Fault> {
        Ok(Self {
            system: system.to_owned(),
            queue: queue.to_owned(),
            state: State::parse(consumer.state())?,
            consumer,
            limits: Limits::default(),
            resolve: None,
            layouts: Layouts::default(),
            totals: Patterns::default(),
            scan: None,
            clock: None,
            observer: Box::new(|_| ()),
            is_pinned: Box::new(|| false),
        })
    }

    /// Sets the bounds of a batch.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, scan: None, ..self }
    }

    /// Changes the bounds from the next batch on.
    pub fn set_limits(&mut self, limits: Limits) {
        self.limits = limits;
        self.scan = None;
    }

    /// Says what became of an interrupted batch. It counts only where the destination cannot tell.
    #[must_use]
    pub fn resolve(self, resolve: Resolve) -> Self {
        Self { resolve: Some(resolve), ..self }
    }

    /// Has the queue's [`History`](crate::History) keep the time of the last batch and checkpoint.
    #[must_use]
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Has `observer` called with the number of each message that is read into a batch.
    #[must_use]
    pub fn observe(self, observer: impl FnMut(u64) + Send + 'static) -> Self {
        Self { observer: Box::new(observer), ..self }
    }

    /// Leaves delivered messages in the queue for as long as `is_pinned` says so, for the sake of a
    /// [`RangeReader`](crate::RangeReader). It is asked after each commit.
    #[must_use]
    pub fn pinned_while(self, is_pinned: impl Fn() -> bool + Send + 'static) -> Self {
        Self { is_pinned: Box::new(is_pinned), ..self }
    }

    /// What the queue has delivered, without a batch that has yet to be [settled](Self::settle).
    pub fn progress(&self) -> Progress<'_> {
        self.state.progress(&self.system, &self.queue, self.consumer.queue_id(), self.cursor())
    }

    /// Whether the next batch is an interrupted one, whose extent is fixed.
    pub fn is_redoing(&self) -> bool {
        self.state.pending.is_some()
    }

    /// Whether a checkpoint with an id is known to have been delivered.
    pub fn has_passed(&self, checkpoint: &Checkpoint) -> bool {
        checkpoint.id().is_some_and(|id| self.state.period(checkpoint.name(), id).is_some())
    }

    /// Settles an interrupted delivery, as every other call does first. Returns its batch if that
    /// turns out to have been delivered; one that was not is the next to be delivered.
    pub fn settle(&mut self, to: &mut dyn Destination) -> Result<Option<Summary>, Fault> {
        let Some(mut pending) = self.state.pending.clone() else {
            return Ok(None);
        };
        let Summary { batch, ref path, .. } = pending.intent.summary;
        let is_its_own = pending.intent.kind() == to.kind();
        if pending.withdrawn && is_its_own && !to.needs_same_batch_again() {
            to.discard(&pending.intent)?;
            self.state.pending = None;
            self.scan = None;
            self.consumer.acknowledge(self.consumer.cursor(), &self.state.encode())?;
            return Ok(None);
        }
        if pending.withdrawn {
            // Messages have been taken out by hand, so the extent no longer holds.
            if pending.start != self.cursor() || !self.holds(pending.cut.consumed())? {
                self.state.pending = None;
            }
            return Ok(None);
        }
        let fate = match is_its_own {
            true => to.fate(&pending.intent)?,
            false => Fate::Unknown("that is another kind of destination than this one"),
        };
        let delivered = match (fate, self.resolve) {
            (Fate::Delivered, _) | (Fate::Unknown(_), Some(Resolve::Delivered)) => true,
            (Fate::NotDelivered, _) | (Fate::Unknown(_), Some(Resolve::Redo)) => false,
            (Fate::Unknown(found), None) => {
                return Err(Error::Unresolved { batch, path: path.clone(), found }.into());
            }
        };
        if delivered {
            tracing::info!("batch {batch} was published as {path:?} before an interruption");
            self.consume(&pending, to)?;
            return Ok(Some(pending.intent.summary));
        }
        tracing::info!("batch {batch} was interrupted before it was published, and is done again");
        // Stored before the traces go, or their absence would read as delivery.
        pending.withdrawn = true;
        self.store(pending)?;
        self.settle(to)
    }

    /// What a delivery would take now.
    pub fn plan(&mut self, to: &mut dyn Destination) -> Result<Cut, Fault> {
        self.settle(to)?;
        if let Some(pending) = &self.state.pending {
            return Ok(pending.cut);
        }
        if self.state.delivered_to.is_some() && !(self.is_pinned)() {
            self.acknowledge(self.cursor())?;
        }
        let cutter = Cutter::new(self.limits, self.state.continues);
        let next = self.cursor();
        let scan = self.scan.get_or_insert(Scan { cutter, next, decided: None });
        let mut foreign = None;
        if scan.decided.is_none() {
            self.consumer.scan(scan.next, &mut |header| {
                let Some(message) = classify(header) else {
                    foreign = Some(header.number);
                    return ControlFlow::Break(());
                };
                scan.next = header.number + 1;
                scan.decided = scan.cutter.push(message);
                scan.decided.map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()))
            })?;
        }
        let cut = scan.decided.unwrap_or_else(|| scan.cutter.so_far());
        match foreign {
            Some(number) if cut.consumed() == 0 => Err(Error::Foreign(number).into()),
            _ => Ok(cut),
        }
    }

    /// Delivers the next batch. Gives `None`, and begins none, if there is nothing to deliver.
    pub fn deliver(&mut self, to: &mut dyn Destination) -> Result<Option<Summary>, Fault> {
        self.deliver_after(&mut None, to)
    }

    /// As [`deliver`](Self::deliver), where `to` may have had a [draft](Self::draft) of the batch.
    pub(crate) fn deliver_after(
        &mut self,
        draft: &mut Option<Draft>,
        to: &mut dyn Destination,
    ) -> Result<Option<Summary>, Fault> {
        let cut = self.plan(to)?;
        if cut.consumed() == 0 {
            return Ok(None);
        }
        if let Some(withdrawn) = &self.state.pending
            && withdrawn.intent.kind() == to.kind()
        {
            to.discard(&withdrawn.intent)?;
        }
        let (intent, counted) = self.prepare(cut, draft.take(), to).inspect_err(|_| to.abort())?;
        // Only a manifest can state totals, so no other destination pays for keeping them.
        let counted = intent.sha256().map(|_| counted);
        let pending = Pending { start: self.cursor(), cut, intent, withdrawn: false, counted };
        self.state.attempts += 1;
        self.store(pending.clone())?;
        to.commit(&pending.intent)?;
        self.consume(&pending, to)?;
        Ok(Some(pending.intent.summary))
    }

    /// Hands `receiver` the whole transactions that wait, up to any gap, and consumes nothing.
    pub fn preview(&mut self, receiver: &mut dyn Receiver) -> Result<(), Fault> {
        let start = self.cursor();
        let mut end = start;
        let scanned = self.consumer.scan(start, &mut |header| {
            if classify(header).is_none() {
                return ControlFlow::Break(());
            }
            if header.last {
                end = header.number + 1;
            }
            ControlFlow::Continue(())
        });
        match scanned {
            Err(error) if error.kind() == tjnl_queue::ErrorKind::Gap => {}
            other => other?,
        }
        let mut summary = Summary::starting_at(self.state.records + 1);
        let mut decoder = Decoder::new(receiver, &mut summary, &mut self.layouts);
        Ok(decoder.read(&mut self.consumer, start..end, &mut |_| ())?)
    }

    /// Blocks for up to `at_most` until the queue may have more, or says when to poll.
    pub fn wait(&mut self, at_most: Duration) -> Result<Wait, Fault> {
        let waited = self.consumer.wait(at_most)?;
        Ok(if waited { Wait::Done } else { Wait::PollAfter(at_most) })
    }

    /// Whether the last wait ran out with no word of a new message, from a store that sends word.
    pub fn is_quiet(&self) -> bool {
        self.consumer.is_quiet()
    }

    /// The first message that has not been delivered.
    pub(crate) fn cursor(&self) -> u64 {
        self.consumer.cursor().max(self.state.delivered_to.unwrap_or(0))
    }

    /// Whether a scan shows this many messages, which it does not past a gap that was accepted.
    fn holds(&mut self, mut messages: u64) -> Result<bool, Fault> {
        self.consumer.scan(self.cursor(), &mut |_| {
            messages = messages.saturating_sub(1);
            if messages > 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(messages == 0)
    }

    fn store(&mut self, pending: Pending) -> Result<(), Fault> {
        self.state.pending = Some(pending);
        Ok(self.consumer.acknowledge(self.consumer.cursor(), &self.state.encode())?)
    }

    fn acknowledge(&mut self, cursor: u64) -> Result<(), Fault> {
        let is_pinned = (self.is_pinned)();
        self.state.delivered_to = is_pinned.then_some(cursor);
        self.scan = None;
        let consumed_to = if is_pinned { self.consumer.cursor() } else { cursor };
        Ok(self.consumer.acknowledge(consumed_to, &self.state.encode())?)
    }

    fn consume(&mut self, pending: &Pending, to: &mut dyn Destination) -> Result<(), Fault> {
        let is_its_own = pending.intent.kind() == to.kind();
        if is_its_own {
            to.sync(&pending.intent)?;
        }
        let time = self.clock.as_ref().map(|clock| clock.now());
        let messages = pending.start..pending.start + pending.cut.consumed();
        let cursor = self.cursor().max(messages.end);
        if pending.intent.place().is_some() {
            let receipt = Receipt::new(&self.system, &pending.intent, messages, time);
            self.consumer.keep_receipt(receipt.summary.batch, &receipt.encode())?;
        }
        self.state.deliver(pending, time);
        self.acknowledge(cursor)?;
        if is_its_own {
            to.release(&pending.intent);
        }
        Ok(())
    }
}

/// `None` for a message that no distributor sends.
fn classify(header: Header) -> Option<Message> {
    let ends = match (Tag::from_byte(header.tag)?, header.last) {
        (Tag::Checkpoint, true) => return Some(Message::Checkpoint),
        (Tag::EndsRecord, true) => Boundary::Transaction,
        (Tag::EndsRecord, false) => Boundary::Record,
        (Tag::InsideRecord, false) => Boundary::Piece,
        (Tag::Checkpoint, false) | (Tag::InsideRecord, true) => return None,
    };
    Some(Message::Data { bytes: header.payload_bytes, ends })
}
