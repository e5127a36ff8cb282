//! From a queue's messages to their records.

use std::ops::{ControlFlow, Range};

use tjnl_codec::fixed::{FixedBuffer, Place};
use tjnl_codec::message::{CheckpointRecord, Content, Header, Joiner};
use tjnl_codec::{LayoutId, Record, RowBuffer, parse_table_changes};
use tjnl_model::encode::Row;

use crate::error::{Error, Failure, Result};
use crate::layouts::{Layouts, Missing, Used};
use crate::manifest::Summary;
use crate::messages::Messages;
use crate::receiver::Receiver;
use crate::table_changes::stale_names;
use crate::tally::{Counter, Tally};

/// Hands a run of messages to a receiver, and counts what it holds.
pub(crate) struct Decoder<'a> {
    receiver: &'a mut dyn Receiver,
    takes_records: bool,
    summary: &'a mut Summary,
    known: &'a mut Layouts,
    so_far: Decoded,
}

/// What a decoder carries from one message to the next.
#[derive(Default)]
pub(crate) struct Decoded {
    used: Used,
    counter: Counter,
    rows: RowBuffer,
    fixed_rows: FixedBuffer,
    /// Records that came after one whose layout is not known yet, and that one. A queue cannot be
    /// asked for a layout while it is being read.
    deferred: Vec<(Header, Vec<u8>)>,
    /// The last message ended a transaction, and the receiver has yet to hear of that.
    has_ended_transaction: bool,
    joiner: Joiner,
    /// The pieces so far of a transaction's list of table changes.
    table_changes: Vec<u8>,
    /// The id of the list that the checkpoint names.
    stale_tables: Option<LayoutId>,
}

impl Decoded {
    /// Nothing yet. The columns that these patterns match are to be summed.
    pub(crate) fn summing(patterns: &[String]) -> Self {
        Self { counter: Counter::new(patterns), ..Self::default() }
    }
}

impl<'a> Decoder<'a> {
    pub(crate) fn new(
        receiver: &'a mut dyn Receiver,
        summary: &'a mut Summary,
        known: &'a mut Layouts,
    ) -> Self {
        let so_far = Decoded::default();
        Self { takes_records: receiver.takes_records(), receiver, summary, known, so_far }
    }

    /// Goes on where another has [paused](Self::pause).
    pub(crate) fn after(self, so_far: Decoded) -> Self {
        Self { so_far, ..self }
    }

    pub(crate) fn pause(self) -> Decoded {
        self.so_far
    }

    /// `observer` is told the number of each message.
    pub(crate) fn read(
        &mut self,
        queue: &mut dyn Messages,
        numbers: Range<u64>,
        observer: &mut dyn FnMut(u64),
    ) -> Result<()> {
        let mut next = numbers.start;
        let mut joiner = std::mem::take(&mut self.so_far.joiner);
        while next < numbers.end {
            let (from, mut outcome) = (next, Ok(()));
            queue.visit(next..numbers.end, &mut |header, payload| {
                next = header.number + 1;
                observer(header.number);
                outcome = self.message(&mut joiner, header, payload);
                match outcome.is_ok() && self.so_far.deferred.is_empty() {
                    true => ControlFlow::Continue(()),
                    false => ControlFlow::Break(()),
                }
            })?;
            let outcome = outcome.and_then(|()| self.pass_on_deferred(queue));
            outcome.map_err(|failure| failure.in_message(next - 1))?;
            if next == from {
                return Err(Error::Foreign(next));
            }
        }
        self.so_far.joiner = joiner;
        Ok(())
    }

    /// Completes the summary of a batch that ends before message `end`. Returns its layouts and totals.
    pub(crate) fn finish(mut self, queue: &mut dyn Messages, end: u64) -> Result<(Used, Tally)> {
        if self.so_far.joiner.inside_record() || !self.so_far.table_changes.is_empty() {
            return Err(Error::Foreign(end));
        }
        if let Some(id) = self.so_far.stale_tables {
            let names = stale_names(queue, id);
            self.summary.stale_tables = names.map_err(|failure| failure.in_message(end - 1))?;
        }
        self.so_far.counter.layouts().for_each(|layout| self.so_far.used.add_layout(layout));
        Ok((self.so_far.used, self.so_far.counter.finish()))
    }

    fn message(
        &mut self,
        joiner: &mut Joiner,
        stored: tjnl_queue::Header,
        payload: &[u8],
    ) -> std::result::Result<(), Failure> {
        let (header, body) = Header::parse(payload)?;
        // The cut was made on the queue's word, so the message itself must agree.
        if (header.tag() as u8, header.ends_transaction) != (stored.tag, stored.last) {
            return Err(Error::Foreign(stored.number).into());
        }
        if header.place == 1 && self.summary.records == 0 {
            // The transaction that the last batch began may have lost its rest in a gap.
            self.summary.continued = false;
        }
        let is_report = header.content == Content::TABLE_CHANGES;
        if is_report {
            self.so_far.table_changes.extend_from_slice(body);
        }
        if !self.so_far.table_changes.is_empty() && (!is_report || header.ends_transaction) {
            let changes = parse_table_changes(&std::mem::take(&mut self.so_far.table_changes))?;
            self.receiver.table_changes(&changes)?;
            self.summary.table_changes.extend(changes.into_iter().map(Into::into));
        }
        if header.content == Content::Checkpoint {
            self.so_far.stale_tables = header.stale_tables;
            let CheckpointRecord { origin, checkpoint, .. } = CheckpointRecord::parse(body)?;
            self.receiver.checkpoint(&origin, &checkpoint)?;
            self.summary.checkpoint = Some(checkpoint.name().to_owned());
            self.summary.checkpoint_id = checkpoint.id().map(str::to_owned);
            self.summary.checkpoint_system = Some(origin);
        } else if header.ends_transaction && !is_report {
            self.so_far.has_ended_transaction = true;
            self.summary.transactions += 1;
            self.summary.merged_transactions += u64::from(header.merged);
        }
        // Each record is given the header with its own place.
        let mut own = header;
        joiner.push(&header, body, |record| {
            if !self.so_far.deferred.is_empty() || self.record(&own, record)?.is_some() {
                self.so_far.deferred.push((own, record.to_vec()));
            }
            own.place += 1;
            Ok::<_, Failure>(())
        })?;
        self.pass_on_transaction_end()
    }

    fn pass_on_deferred(&mut self, queue: &mut dyn Messages) -> std::result::Result<(), Failure> {
        for (header, record) in std::mem::take(&mut self.so_far.deferred) {
            while let Some(missing) = self.record(&header, &record)? {
                self.known.fetch(queue, missing)?;
            }
        }
        self.pass_on_transaction_end()
    }

    fn pass_on_transaction_end(&mut self) -> std::result::Result<(), Failure> {
        if self.so_far.deferred.is_empty() && std::mem::take(&mut self.so_far.has_ended_transaction)
        {
            self.receiver.end_transaction()?;
        }
        Ok(())
    }

    /// Passes a record on, or says what must be fetched first.
    fn record(
        &mut self,
        header: &Header,
        bytes: &[u8],
    ) -> std::result::Result<Option<Missing>, Failure> {
        let seq = self.summary.first_seq + self.summary.records;
        let missing = match header.fixed {
            Some((set, _)) => {
                let place = Place { seq, in_transaction: header.place, merged: header.merged };
                self.fixed_record(bytes, set, place)?
            }
            None => self.variable_record(&Record::parse(bytes)?, seq)?,
        };
        if missing.is_some() {
            return Ok(missing);
        }
        self.summary.records += 1;
        if self.takes_records {
            self.receiver.record(bytes)?;
        }
        Ok(None)
    }

    fn variable_record(
        &mut self,
        record: &Record<'_>,
        seq: u64,
    ) -> std::result::Result<Option<Missing>, Failure> {
        let id = record.head().layout;
        let Some(layout) = self.known.layout(id) else {
            return Ok(Some(Missing::Layout(id)));
        };
        record.verify()?;
        let slot = self.so_far.counter.count(layout, record.head().operation, seq)?;
        if !self.takes_records || slot.has_sums() {
            let visit = |row: &Row<'_>| {
                slot.sum(row);
                if self.takes_records { Ok(()) } else { self.receiver.row(row) }
            };
            self.so_far.rows.decode(record, layout, seq, visit)??;
        }
        Ok(None)
    }

    fn fixed_record(
        &mut self,
        record: &[u8],
        id: LayoutId,
        place: Place,
    ) -> std::result::Result<Option<Missing>, Failure> {
        let Some(set) = self.known.set(id) else {
            return Ok(Some(Missing::Set(id)));
        };
        let layout = set.layout_of(record)?;
        let visit = |row: &Row<'_>| {
            self.summary.damaged_items += (row.damaged.len() + row.damaged_before.len()) as u64;
            self.so_far.counter.count(layout, row.operation, row.seq)?.sum(row);
            if !self.takes_records {
                return self.receiver.row(row);
            }
            self.so_far.used.add_fixed_record(set, place, row.transaction_id);
            Ok(())
        };
        self.so_far.fixed_rows.decode(record, set, place, visit)??;
        Ok(None)
    }
}
