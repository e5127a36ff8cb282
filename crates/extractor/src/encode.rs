//! From a cut's messages to the bytes of a batch.

use std::ops::ControlFlow;

use tjnl_codec::fixed::{FixedBuffer, Place};
use tjnl_codec::message::{CheckpointRecord, Content, Header, Joiner};
use tjnl_codec::{LayoutId, Record, RowBuffer, parse_table_changes};
use tjnl_model::encode::{Encoder, Row};
use tjnl_queue::Consumer;

use crate::Summary;
use crate::error::{Error, Result};
use crate::layouts::{Layouts, Missing, Used};
use crate::output::Output;
use crate::table_changes::stale_names;

const BUFFER_BYTES: usize = 256 << 10;

/// Writes one batch, and counts what it holds.
pub(crate) struct BatchWriter<'a, 'fs> {
    /// `None` writes a journal file.
    encoder: Option<&'a mut (dyn Encoder + 'static)>,
    output: &'a mut Output<'fs>,
    summary: &'a mut Summary,
    known: &'a mut Layouts,
    used: Used,
    rows: RowBuffer,
    fixed_rows: FixedBuffer,
    buffer: Vec<u8>,
    /// Records that came after one whose layout is not known yet, and that one. A queue cannot be
    /// asked for a layout while it is being read.
    deferred: Vec<(Header, Vec<u8>)>,
    /// The pieces so far of a transaction's list of table changes.
    table_changes: Vec<u8>,
    /// The id of the list that the checkpoint names.
    stale_tables: Option<LayoutId>,
}

/// A failure inside one message.
pub(crate) enum Failure {
    Codec(tjnl_codec::Error),
    Other(Error),
}

impl From<tjnl_codec::Error> for Failure {
    fn from(error: tjnl_codec::Error) -> Self {
        Self::Codec(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Failure {
    fn in_message(self, number: u64) -> Error {
        match self {
            Self::Codec(error) => Error::Message(number, error),
            Self::Other(error) => error,
        }
    }
}

impl<'a, 'fs> BatchWriter<'a, 'fs> {
    pub(crate) fn new(
        encoder: Option<&'a mut (dyn Encoder + 'static)>,
        output: &'a mut Output<'fs>,
        summary: &'a mut Summary,
        known: &'a mut Layouts,
    ) -> Self {
        let (used, rows, fixed_rows, buffer, deferred) = Default::default();
        let (table_changes, stale_tables) = Default::default();
        Self {
            encoder,
            output,
            summary,
            known,
            used,
            rows,
            fixed_rows,
            buffer,
            deferred,
            table_changes,
            stale_tables,
        }
    }

    /// Writes the `count` messages at the consumer's cursor. Returns the layouts of their records.
    pub(crate) fn write(
        mut self,
        consumer: &mut dyn Consumer,
        count: u64,
        observer: &mut dyn FnMut(u64),
    ) -> Result<Used> {
        if let Some(encoder) = &mut self.encoder {
            encoder.begin();
        }
        let (mut next, end) = (consumer.cursor(), consumer.cursor() + count);
        let mut joiner = Joiner::default();
        while next < end {
            let (from, mut outcome) = (next, Ok(()));
            consumer.read(next..end, &mut |header, payload| {
                next = header.number + 1;
                observer(header.number);
                outcome = self.message(&mut joiner, header, payload);
                match outcome.is_ok() && self.deferred.is_empty() {
                    true => ControlFlow::Continue(()),
                    false => ControlFlow::Break(()),
                }
            })?;
            let outcome = outcome.and_then(|()| self.write_deferred(consumer));
            outcome.map_err(|failure| failure.in_message(next - 1))?;
            let is_inside = joiner.inside_record() || !self.table_changes.is_empty();
            if next == from || next == end && is_inside {
                return Err(Error::Foreign(next));
            }
        }
        if let Some(id) = self.stale_tables {
            let names = stale_names(consumer, id);
            self.summary.stale_tables = names.map_err(|failure| failure.in_message(end - 1))?;
        }
        match &mut self.encoder {
            Some(encoder) => {
                encoder.finish(self.output)?;
                self.summary.damaged_items += encoder.damaged_items();
            }
            None => self.output.append("", &self.buffer)?,
        }
        Ok(self.used)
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
            self.table_changes.extend_from_slice(body);
        }
        if !self.table_changes.is_empty() && (!is_report || header.ends_transaction) {
            let changes = parse_table_changes(&std::mem::take(&mut self.table_changes))?;
            self.summary.table_changes.extend(changes.into_iter().map(Into::into));
        }
        if header.content == Content::Checkpoint {
            self.stale_tables = header.stale_tables;
            let CheckpointRecord { origin, checkpoint, .. } = CheckpointRecord::parse(body)?;
            self.summary.checkpoint = Some(checkpoint.name().to_owned());
            self.summary.checkpoint_id = checkpoint.id().map(str::to_owned);
            self.summary.checkpoint_system = Some(origin);
        } else if header.ends_transaction && !is_report {
            self.summary.transactions += 1;
            self.summary.merged_transactions += u64::from(header.merged);
        }
        // Each record is given the header with its own place.
        let mut own = header;
        joiner.push(&header, body, |record| {
            if !self.deferred.is_empty() || self.record(&own, record)?.is_some() {
                self.deferred.push((own, record.to_vec()));
            }
            own.place += 1;
            Ok(())
        })
    }

    fn write_deferred(&mut self, consumer: &mut dyn Consumer) -> std::result::Result<(), Failure> {
        for (header, record) in std::mem::take(&mut self.deferred) {
            while let Some(missing) = self.record(&header, &record)? {
                self.known.fetch(consumer, missing)?;
            }
        }
        Ok(())
    }

    /// Writes a record, or says what must be fetched first.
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
        if self.encoder.is_none() {
            self.buffer.extend_from_slice(bytes);
            if self.buffer.len() >= BUFFER_BYTES {
                self.output.append("", &self.buffer)?;
                self.buffer.clear();
            }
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
        self.used.add_layout(layout);
        record.verify()?;
        if let Some(encoder) = &mut self.encoder {
            let encoded =
                self.rows.decode(record, layout, seq, |row| encoder.row(row, self.output))?;
            encoded.map_err(Error::from)?;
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
        self.used.add_layout(set.layout_of(record)?);
        let visit = |row: &Row<'_>| {
            self.summary.damaged_items += row.damaged.len() as u64;
            match &mut self.encoder {
                Some(encoder) => return encoder.row(row, self.output),
                None => self.used.add_fixed_record(set, place, row.transaction_id),
            }
            Ok(())
        };
        self.fixed_rows.decode(record, set, place, visit)?.map_err(Error::from)?;
        Ok(None)
    }
}
