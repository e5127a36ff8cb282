//! The batches that a queue has delivered, and making them again from what it retains.

use std::ops::{ControlFlow, Range};

use tjnl_model::{Checkpoint, Fault};
use tjnl_queue::Manager;

use crate::compose::{Outline, hand_over};
use crate::destination::{Intent, Progress};
use crate::error::Error;
use crate::lineage::Lineage;
use crate::manifest::Summary;
use crate::places::Places;
use crate::publish::Target;
use crate::range::RangeReader;
use crate::receipt::Receipt;
use crate::state::State;
use crate::storage::Publisher;

/// A queue's past as it was when this was opened. It takes no role, and consumes nothing.
pub struct Archive {
    queues: Manager,
    queue: String,
    reader: RangeReader,
    state: State,
    retained_from: u64,
}

/// Whether a batch that is made again in its own format must have the checksum that it had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    /// It must, or nothing is published.
    SameBytes,
    /// It need not, as where a newer release compresses otherwise. A difference gives a warning.
    SameRecords,
}

impl Archive {
    /// Opens the queue of this name.
    pub fn open(queues: &Manager, queue: &str) -> Result<Self, Fault> {
        let reader = RangeReader::open(queues, queue)?;
        let status = queues.status(queue)?;
        Ok(Self {
            queues: queues.clone(),
            queue: queue.to_owned(),
            reader,
            state: State::parse(&status.consumer_state)?,
            retained_from: status.retained_from,
        })
    }

    /// How many batches the queue has delivered.
    pub fn batches(&self) -> u64 {
        self.state.batches
    }

    /// Whether the queue has all that it takes to make this batch again.
    pub fn retains(&self, receipt: &Receipt) -> bool {
        receipt.messages.start >= self.retained_from && receipt.imprint.is_some()
    }

    /// Visits those of these batches that are on record, in order.
    pub fn each(
        &self,
        batches: Range<u64>,
        visit: &mut dyn FnMut(Receipt) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let delivered = batches.start..batches.end.min(self.batches() + 1).max(batches.start);
        let mut outcome = Ok(());
        self.queues.receipts(&self.queue, delivered, &mut |batch, bytes| {
            outcome = Receipt::parse(batch, bytes).map_err(Fault::from).and_then(&mut *visit);
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        outcome
    }

    /// The receipt of a batch that can be made again.
    pub fn receipt(&self, batch: u64) -> Result<Receipt, Fault> {
        let mut found = None;
        self.each(batch..batch.saturating_add(1), &mut |receipt| {
            found = Some(receipt);
            Ok(())
        })?;
        found.filter(|receipt| self.retains(receipt)).ok_or_else(|| self.lacks(batch).into())
    }

    /// Fails unless each of these batches can be made again.
    pub fn require(&self, batches: Range<u64>) -> Result<(), Fault> {
        let mut next = batches.start;
        self.each(batches.clone(), &mut |receipt| {
            if receipt.summary.batch != next || !self.retains(&receipt) {
                return Err(self.lacks(next).into());
            }
            next += 1;
            Ok(())
        })?;
        if next < batches.end { Err(self.lacks(next).into()) } else { Ok(()) }
    }

    /// The batches since the checkpoint of the same name before `goal`, up to the one that ends at it.
    pub fn period(&self, goal: &Checkpoint) -> Result<Range<u64>, Fault> {
        if let Some(period) = goal.id().and_then(|id| self.state.period(goal.name(), id)) {
            return Ok(period);
        }
        // The receipts reach further back than the consumer's state does. Where they do not reach the
        // period's start, it is taken to be the first batch, which then is not on record.
        let (mut start, mut period) = (1, None);
        self.each(1..u64::MAX, &mut |Receipt { summary, .. }| {
            if summary.checkpoint.as_deref() == Some(goal.name()) {
                if summary.checkpoint_id.as_deref() == goal.id() {
                    period = Some(start..summary.batch + 1);
                }
                start = summary.batch + 1;
            }
            Ok(())
        })?;
        Ok(period.ok_or_else(|| Error::NotPassed(self.queue.clone(), goal.clone()))?)
    }

    /// Publishes a batch again, with the number and the `seq` that it had, in the format that `to` has
    /// been set up for. What is at the target already stays, if it is the same.
    pub fn publish(
        &mut self,
        receipt: &Receipt,
        to: &mut dyn Publisher,
        target: &Target,
        likeness: Likeness,
    ) -> Result<Summary, Fault> {
        to.aim(target.clone());
        let prepared = self.prepare(receipt, to).and_then(|intent| {
            check_likeness(receipt, &intent, likeness)?;
            Ok(intent)
        });
        let intent = prepared.inspect_err(|_| to.abort())?;
        to.commit(&intent)?;
        to.sync(&intent)?;
        Ok(Summary { path: target.path_as_asked(&intent.summary.path), ..intent.summary })
    }

    fn prepare(&mut self, receipt: &Receipt, to: &mut dyn Publisher) -> Result<Intent, Fault> {
        let first = &receipt.summary;
        let imprint = receipt.imprint.as_ref().ok_or_else(|| self.lacks(first.batch))?;
        let summary = Summary {
            batch: first.batch,
            messages: first.messages,
            bytes: first.bytes,
            stop: first.stop,
            continued: first.continued,
            continues: first.continues,
            after_gap: first.after_gap,
            ..Summary::starting_at(first.first_seq)
        };
        let original_sha256 = Some(imprint.sha256.clone());
        let lineage = Lineage { original_sha256, ..imprint.lineage.clone() };
        let messages = receipt.messages.clone();
        let progress = Progress {
            system: &receipt.system,
            queue: &self.queue,
            queue_id: self.reader.queue_id(),
            cursor: messages.start,
            batches: first.batch - 1,
            records: first.first_seq - 1,
            attempts: 0,
            is_again: true,
            places: &Places::default(),
            before_ledgers: 0,
        };
        let outline = Outline { summary, messages, lineage };
        let batch = hand_over(outline, &progress, self.reader.supply(&mut |_| ()), to);
        batch.and_then(|batch| to.prepare(&batch)).map_err(|fault| match fault.downcast_ref() {
            Some(Error::Swept(_) | Error::Lacking(_)) => self.lacks(first.batch).into(),
            _ => fault,
        })
    }

    fn lacks(&self, batch: u64) -> Error {
        let queue = self.queue.clone();
        match (1..=self.batches()).contains(&batch) {
            true => Error::NotRetained { queue, batch },
            false => Error::NotDelivered { queue, batch, delivered: self.batches() },
        }
    }
}

fn check_likeness(receipt: &Receipt, made: &Intent, likeness: Likeness) -> Result<(), Error> {
    let counts = |it: &Summary| (it.records, it.transactions, it.checkpoint.clone());
    let batch = receipt.summary.batch;
    if counts(&receipt.summary) != counts(&made.summary) {
        return Err(Error::Receipt(batch));
    }
    let is_own_format = made.imprint.as_ref().map(|it| &it.format) == receipt.format();
    match likeness {
        _ if !is_own_format || made.sha256() == receipt.sha256() => {}
        Likeness::SameBytes => return Err(Error::OtherBytes(batch)),
        Likeness::SameRecords => {
            tracing::warn!(
                "batch {batch} has the same records as before, but not the bytes that it first had"
            );
        }
    }
    Ok(())
}
