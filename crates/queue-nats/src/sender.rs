//! The sending side.
//!
//! One parcel is in flight at a time. With more, a full stream could refuse one and take the next,
//! and the receiver would see a gap where nothing is lost.

use tjnl_queue::store::Entry;
use tjnl_queue::transfer::{Link, Origin};
use tjnl_queue::{Name, QueueId, Result};

use crate::Broker;
use crate::jetstream::JetStream;
use crate::notice::Announcement;
use crate::parcel::{
    PARCEL_HEADER_BYTES, PART_HEADER_BYTES, PIECE_HEADER_BYTES, Parcel, Part, Piece,
};

pub(crate) struct Sender {
    jetstream: JetStream,
    group: QueueId,
    attachments: u32,
    /// Empty until it has a piece.
    parcel: Vec<u8>,
}

impl Sender {
    pub(crate) fn open(broker: &Broker, queue: &Name, group: QueueId) -> Result<Self> {
        let jetstream = JetStream::open(broker, queue)?;
        Ok(Self { jetstream, group, attachments: 0, parcel: Vec::new() })
    }
}

/// With their offsets. Nothing at all is one empty chunk.
fn chunks(bytes: &[u8], size: usize) -> impl Iterator<Item = (usize, &[u8])> {
    let offsets = (0..bytes.len().max(1)).step_by(size);
    offsets.map(move |offset| (offset, &bytes[offset..bytes.len().min(offset + size)]))
}

impl Link for Sender {
    fn has_room(&mut self) -> Result<bool> {
        Ok(true)
    }

    fn announce(&mut self, sent: u64, origins: &[Origin]) -> Result<()> {
        Announcement::publish(&self.jetstream, self.group, sent, origins)
    }

    fn attach(&mut self, name: &str, content: &[u8]) -> Result<()> {
        self.flush()?;
        let room = self.jetstream.parcel_bytes - PART_HEADER_BYTES;
        for (part, (offset, bytes)) in (0..).zip(chunks(content, room)) {
            let data = Part { name, length: content.len(), offset, bytes }.to_bytes();
            self.jetstream.keep(&Part::key(self.group, self.attachments, part), data.into())?;
        }
        self.attachments += 1;
        Ok(())
    }

    fn send(&mut self, entry: Entry, payload: &[u8]) -> Result<()> {
        let limit = self.jetstream.parcel_bytes - PIECE_HEADER_BYTES;
        for (offset, bytes) in chunks(payload, limit - PARCEL_HEADER_BYTES) {
            if self.parcel.len() + bytes.len() > limit {
                self.flush()?;
            }
            if self.parcel.is_empty() {
                self.parcel = Parcel::header(self.group, self.attachments);
            }
            Piece { entry, offset, bytes }.write(&mut self.parcel);
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if !self.parcel.is_empty() {
            self.jetstream.publish(std::mem::take(&mut self.parcel).into())?;
            self.jetstream.wake();
        }
        Ok(())
    }
}
