//! From a cut's messages to the bytes of a batch.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use tjnl_codec::message::{CheckpointRecord, Content, Header, Joiner};
use tjnl_codec::{Layout, LayoutId, Record, RowBuffer};
use tjnl_model::encode::Encoder;
use tjnl_queue::Consumer;

use crate::Summary;
use crate::error::{Error, Result};
use crate::output::Output;

const BUFFER_BYTES: usize = 256 << 10;

/// The layouts that the queue has been asked for.
pub(crate) type Layouts = BTreeMap<LayoutId, Layout>;

/// Writes one batch, and counts what it holds.
pub(crate) struct BatchWriter<'a, 'fs> {
    /// `None` writes a journal file.
    encoder: Option<&'a mut (dyn Encoder + 'static)>,
    output: &'a mut Output<'fs>,
    summary: &'a mut Summary,
    known: &'a mut Layouts,
    used: Layouts,
    rows: RowBuffer,
    buffer: Vec<u8>,
    /// Records that came after one whose layout is not known yet, and that one. A queue cannot be
    /// asked for a layout while it is being read.
    deferred: Vec<Vec<u8>>,
}

/// A failure inside one message.
enum Failure {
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
        let (used, rows, buffer, deferred) = Default::default();
        Self { encoder, output, summary, known, used, rows, buffer, deferred }
    }

    /// Writes the `count` messages at the consumer's cursor. Returns the layouts of their records.
    pub(crate) fn write(mut self, consumer: &mut dyn Consumer, count: u64) -> Result<Layouts> {
        if let Some(encoder) = &mut self.encoder {
            encoder.begin();
        }
        let (mut next, end) = (consumer.cursor(), consumer.cursor() + count);
        let mut joiner = Joiner::default();
        while next < end {
            let (from, mut outcome) = (next, Ok(()));
            consumer.read(next..end, &mut |header, payload| {
                next = header.number + 1;
                outcome = self.message(&mut joiner, header, payload);
                match outcome.is_ok() && self.deferred.is_empty() {
                    true => ControlFlow::Continue(()),
                    false => ControlFlow::Break(()),
                }
            })?;
            let outcome = outcome.and_then(|()| self.write_deferred(consumer));
            outcome.map_err(|failure| failure.in_message(next - 1))?;
            if next == from || next == end && joiner.inside_record() {
                return Err(Error::Foreign(next));
            }
        }
        match &mut self.encoder {
            Some(encoder) => encoder.finish(self.output)?,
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
        if header.content == Content::Checkpoint {
            let CheckpointRecord { origin, checkpoint, .. } = CheckpointRecord::parse(body)?;
            self.summary.checkpoint = Some(checkpoint.name().to_owned());
            self.summary.checkpoint_id = checkpoint.id().map(str::to_owned);
            self.summary.checkpoint_system = Some(origin);
        } else if header.ends_transaction {
            self.summary.transactions += 1;
            self.summary.merged_transactions += u64::from(header.merged);
        }
        joiner.push(&header, body, |bytes| {
            if !self.deferred.is_empty() || !self.record(&Record::parse(bytes)?)? {
                self.deferred.push(bytes.to_vec());
            }
            Ok(())
        })
    }

    fn write_deferred(&mut self, consumer: &mut dyn Consumer) -> std::result::Result<(), Failure> {
        for bytes in std::mem::take(&mut self.deferred) {
            let record = Record::parse(&bytes)?;
            while !self.record(&record)? {
                let id = record.head().layout;
                let stored = consumer.attachment(&id.attachment_name()).map_err(Error::from)?;
                let layout = stored.as_deref().map(Layout::parse).transpose()?;
                let layout = layout.filter(|layout| layout.id() == id);
                self.known.insert(id, layout.ok_or(Error::NoLayout(id))?);
            }
        }
        Ok(())
    }

    /// Writes a record, unless its layout is not known.
    fn record(&mut self, record: &Record<'_>) -> std::result::Result<bool, Failure> {
        let id = record.head().layout;
        let Some(layout) = self.known.get(&id) else {
            return Ok(false);
        };
        self.used.entry(id).or_insert_with(|| layout.clone());
        record.verify()?;
        let seq = self.summary.first_seq + self.summary.records;
        self.summary.records += 1;
        if let Some(encoder) = &mut self.encoder {
            let encoded =
                self.rows.decode(record, layout, seq, |row| encoder.row(row, self.output))?;
            encoded.map_err(Error::from)?;
        } else {
            self.buffer.extend_from_slice(record.as_bytes());
            if self.buffer.len() >= BUFFER_BYTES {
                self.output.append("", &self.buffer)?;
                self.buffer.clear();
            }
        }
        Ok(true)
    }
}
