//! Telling of each batch at least once, in order.
//!
//! The last batch that has been dealt with is a part of the consumer's state. So it lasts as long as
//! the queue does, and a batch is delivered and owed an announcement in one step.

use std::time::Duration;

use tjnl_model::Fault;
use tjnl_model::stage::{Stage, Step, Wait};

use crate::error::Error;
use crate::extractor::Extractor;
use crate::receipt::Receipt;

/// Is told of a queue's batches.
pub trait Announcer: Send {
    /// Starts to tell of this batch, or looks how that goes. It is called with the same batch until it
    /// gives true, for done. After a fault it is dropped, and a new one starts the batch over.
    fn announce(&mut self, batch: &Receipt) -> Result<bool, Fault>;

    /// How soon it is worth asking again.
    fn poll_after(&self) -> Duration;
}

/// An announcer, and the batch that it is at.
pub(crate) struct Announcements {
    announcer: Box<dyn Announcer>,
    current: Option<Receipt>,
}

/// A stage that announces the batches that are owed, and extracts nothing.
pub struct OwedAnnouncements {
    extractor: Extractor,
    announcements: Announcements,
}

impl Extractor {
    /// Says whether the batches that follow must be announced. The queue remembers it, so it also
    /// holds for those that another extractor publishes.
    pub fn owe_announcements(&mut self, are_owed: bool) -> Result<(), Fault> {
        let state = &self.deliverer.state;
        match state.announced.is_some() == are_owed {
            true => Ok(()),
            false => self.note_announced(are_owed.then_some(state.batches)),
        }
    }

    fn note_announced(&mut self, batch: Option<u64>) -> Result<(), Fault> {
        let deliverer = &mut self.deliverer;
        deliverer.state.announced = batch;
        let cursor = deliverer.consumer.cursor();
        Ok(deliverer.consumer.acknowledge(cursor, &deliverer.state.encode())?)
    }

    fn unannounced(&self) -> Option<u64> {
        let state = &self.deliverer.state;
        state.announced.filter(|&last| last < state.batches).map(|last| last + 1)
    }
}

impl Announcements {
    pub(crate) fn new(announcer: Box<dyn Announcer>) -> Self {
        Self { announcer, current: None }
    }

    /// Works on the first batch that is owed. Gives `None` if none is.
    pub(crate) fn step(&mut self, extractor: &mut Extractor) -> Result<Option<Step>, Fault> {
        let Some(batch) = extractor.unannounced() else { return Ok(None) };
        let receipt = match self.current.take() {
            Some(receipt) => receipt,
            None => {
                let stored = extractor.deliverer.consumer.receipt(batch)?;
                Receipt::parse(batch, &stored.ok_or(Error::Unannounceable(batch))?)?
            }
        };
        if !self.announcer.announce(&receipt)? {
            self.current = Some(receipt);
            return Ok(Some(Step::Idle));
        }
        extractor.note_announced(Some(batch))?;
        Ok(Some(Step::Progress))
    }

    /// How to wait, if an announcement is under way.
    pub(crate) fn wait(&self, at_most: Duration) -> Option<Wait> {
        self.current.as_ref().map(|_| Wait::PollAfter(self.announcer.poll_after().min(at_most)))
    }
}

impl OwedAnnouncements {
    /// It has caught up when `announcer` has dealt with the last batch that was delivered.
    pub fn new(extractor: Extractor, announcer: Box<dyn Announcer>) -> Self {
        Self { extractor, announcements: Announcements::new(announcer) }
    }
}

impl Stage for OwedAnnouncements {
    fn step(&mut self) -> Result<Step, Fault> {
        Ok(self.announcements.step(&mut self.extractor)?.unwrap_or(Step::Idle))
    }

    fn caught_up(&self) -> Option<bool> {
        Some(self.extractor.unannounced().is_none())
    }

    fn wait(&mut self, at_most: Duration) -> Result<Wait, Fault> {
        Ok(self.announcements.wait(at_most).unwrap_or(Wait::Done))
    }
}
