//! Packing records into messages, and splitting those that are too long for one.
//!
//! The newest message is always held back, since only what comes next tells whether it is the last
//! of its transaction.

use tjnl_codec::fixed::{Framing, LayoutSet};
use tjnl_codec::message::{Content, HEADER_BYTES, Header, MAX_RECORDS};
use tjnl_codec::{LayoutId, write_table_changes};
use tjnl_model::TableChange;
use tjnl_queue::{Message, Result};

use crate::Options;

/// Takes a finished message.
pub(crate) type Put<'a> = &'a mut dyn FnMut(Message<'_>) -> Result<()>;

#[derive(Debug)]
pub(crate) struct Packer {
    max_bytes: usize,
    max_records: u16,
    checkpoint_item: bool,
    /// What the header says of the record that room was last made for.
    fixed: Option<(LayoutId, Framing)>,
    held: Option<Header>,
    /// Room for the held message's header, then its body.
    message: Vec<u8>,
    /// The transaction's table changes in their stored form, until they are sent. They go with its first
    /// message, so a queue that holds any of its records holds them too, and one that holds none does not.
    table_changes: Vec<u8>,
}

impl Packer {
    pub(crate) fn new(options: &Options) -> Self {
        Self {
            max_bytes: options.max_message_bytes,
            max_records: if options.pack { MAX_RECORDS } else { 1 },
            checkpoint_item: options.checkpoint_item(),
            fixed: None,
            held: None,
            message: vec![0; HEADER_BYTES],
            table_changes: Vec::new(),
        }
    }

    /// Has the transaction that begins now report these.
    pub(crate) fn report(&mut self, changes: &[TableChange]) {
        if !changes.is_empty() {
            write_table_changes(&mut self.table_changes, changes);
        }
    }

    /// Sends the held message unless a record of this length and set can join it. Returns whether all the
    /// records so far have been sent.
    #[inline]
    pub(crate) fn make_room(
        &mut self,
        record_bytes: usize,
        set: Option<&LayoutSet>,
        put: Put<'_>,
    ) -> Result<bool> {
        self.fixed = set.map(|set| (set.id(), set.encoding().framing));
        let joins = matches!(self.held, Some(Header { content: Content::Records(count), fixed, .. })
            if fixed == self.fixed && count < self.max_records && self.message.len() + record_bytes <= self.max_bytes);
        if !joins {
            self.send(false, put)?;
        }
        Ok(!joins)
    }

    /// Adds a record that room has been made for.
    #[inline]
    pub(crate) fn add(
        &mut self,
        record: &[u8],
        place: u64,
        merged: bool,
        put: Put<'_>,
    ) -> Result<()> {
        if let Some(Header { content: Content::Records(count), .. }) = &mut self.held {
            *count += 1;
            self.message.extend_from_slice(record);
            return Ok(());
        }
        let pieces = record.chunks(self.max_bytes - HEADER_BYTES);
        let last = pieces.len() - 1;
        for (index, piece) in pieces.enumerate() {
            self.send(false, put)?;
            let mut header = Header::new(match (index == 0, index == last) {
                (true, true) => Content::Records(1),
                (true, false) => Content::FirstPiece,
                (false, false) => Content::MiddlePiece,
                (false, true) => Content::LastPiece,
            });
            (header.place, header.merged) = (place, merged);
            (header.checkpoint_item, header.fixed) = (self.checkpoint_item, self.fixed);
            self.held = Some(header);
            self.message.extend_from_slice(piece);
        }
        Ok(())
    }

    /// Whether it holds all the records of its transaction so far.
    pub(crate) fn holds_start(&self) -> bool {
        matches!(self.held, Some(Header { content: Content::Records(_), place: 1, .. }))
    }

    /// Sends the held message, if there is one.
    pub(crate) fn send(&mut self, ends_transaction: bool, put: Put<'_>) -> Result<()> {
        if !self.table_changes.is_empty() && (self.held.is_some() || ends_transaction) {
            self.send_table_changes(put)?;
        }
        let Some(mut header) = self.held.take() else {
            return Ok(());
        };
        header.ends_transaction = ends_transaction;
        let bytes = header.to_bytes(self.message.len() - HEADER_BYTES);
        self.message[..HEADER_BYTES].copy_from_slice(&bytes);
        put(Message::new(&self.message).tag(header.tag() as u8).last(ends_transaction))?;
        self.message.truncate(HEADER_BYTES);
        Ok(())
    }

    /// With no message held, they are all that the transaction has.
    fn send_table_changes(&mut self, put: Put<'_>) -> Result<()> {
        let list = std::mem::take(&mut self.table_changes);
        let mut pieces = list.chunks(self.max_bytes - HEADER_BYTES).peekable();
        while let Some(piece) = pieces.next() {
            let mut header = Header::new(Content::TABLE_CHANGES);
            header.ends_transaction = self.held.is_none() && pieces.peek().is_none();
            let message = [&header.to_bytes(piece.len()), piece].concat();
            put(Message::new(&message).tag(header.tag() as u8).last(header.ends_transaction))?;
        }
        Ok(())
    }
}
