//! One sender's share of a stream: fetching its attachments, and joining its pieces.

use serde::{Deserialize, Serialize};
use tjnl_queue::store::Entry;
use tjnl_queue::transfer::{Inbox, Link};
use tjnl_queue::{ErrorKind, Manager, QueueId, Result};

use crate::jetstream::JetStream;
use crate::notice::Announcement;
use crate::parcel::{Parcel, Part, Piece};
use crate::receiver::{load, store};

pub(crate) struct Group {
    id: QueueId,
    inbox: Inbox,
    mark: Mark,
    partial: Option<Partial>,
    /// Whether the queue has admitted the systems that it had announced when the parcels were fetched.
    pub(crate) is_admitted: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Mark {
    /// The last parcel that brought a new message, or whose loss has been set against its numbers.
    seq: u64,
    /// How many of the group's attachments the queue has.
    attachments: u32,
}

/// The start of a message, which only the stream keeps safe.
struct Partial {
    entry: Entry,
    first_seq: u64,
    bytes: Vec<u8>,
}

impl Group {
    pub(crate) fn open(manager: &Manager, queue: &str, id: QueueId) -> Result<Self> {
        let inbox = Inbox::open(manager, queue, id)?;
        Ok(Self { id, mark: load(&inbox)?, inbox, partial: None, is_admitted: false })
    }

    /// The earliest parcel that it would need again after a restart.
    pub(crate) fn needs(&self) -> Option<u64> {
        self.partial.as_ref().map(|partial| partial.first_seq)
    }

    pub(crate) fn drop_partial(&mut self) {
        self.partial = None;
    }

    /// Returns false if the queue has no room for the rest of the parcel, which must be given again.
    /// `last_hole` is the last parcel whose loss the queue has a note of.
    pub(crate) fn take(
        &mut self,
        jetstream: &JetStream,
        parcel: &Parcel<'_>,
        seq: u64,
        last_hole: u64,
    ) -> Result<bool> {
        for piece in &parcel.pieces {
            let Piece { entry, offset, bytes } = *piece;
            if self.inbox.has(entry) {
                continue;
            }
            if offset == 0 && entry.stamp.is_first() && !self.inbox.has_room()? {
                return Ok(false);
            }
            self.admit(jetstream)?;
            let whole = bytes.len() == entry.payload_bytes as usize;
            let joined = if whole { Some(Vec::new()) } else { self.join(piece, seq) };
            let Some(joined) = joined else { continue };
            while self.mark.attachments < parcel.attachments {
                let (name, content) = self.fetch(jetstream, self.mark.attachments)?;
                self.inbox.attach(&name, &content)?;
                self.mark.attachments += 1;
            }
            if self.mark.seq < last_hole {
                self.inbox.excuse_gap();
            }
            self.inbox.send(entry, if whole { bytes } else { &joined })?;
            (self.mark.seq, self.partial) = (seq, None);
        }
        Ok(true)
    }

    /// Notes a gap unless its messages up to `sent` have come, or went with a parcel up to `last_hole`.
    pub(crate) fn expect(&mut self, sent: u64, last_hole: u64) -> Result<()> {
        if self.mark.seq < last_hole {
            self.inbox.excuse_gap();
            self.mark.seq = last_hole;
        }
        self.inbox.expect(sent)?;
        self.partial.take_if(|partial| partial.entry.number <= sent);
        self.flush()
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        store(&mut self.inbox, &self.mark)
    }

    fn admit(&mut self, jetstream: &JetStream) -> Result<()> {
        if !self.is_admitted
            && let Some((announcement, _)) = Announcement::of(jetstream, self.id)?
        {
            self.inbox.admit(&announcement.origins()).map_err(|error| match error.kind() {
                ErrorKind::Failed => {
                    let remedy = format!(
                        "To go on without them, add abandon = [\"GROUP-{}\"] to the [[receive]] section",
                        self.id
                    );
                    jetstream.failed(ErrorKind::Failed, format!("{error}. {remedy}"))
                }
                _ => error,
            })?;
        }
        self.is_admitted = true;
        Ok(())
    }

    /// A sender that starts a message again may cut it differently, and a parcel that it had given
    /// up on may still arrive among the new ones, so pieces can overlap.
    fn join(&mut self, &Piece { entry, offset, bytes }: &Piece<'_>, seq: u64) -> Option<Vec<u8>> {
        if offset == 0 && self.partial.as_ref().is_none_or(|partial| partial.entry != entry) {
            self.partial = Some(Partial { entry, first_seq: seq, bytes: Vec::new() });
        }
        let partial = self.partial.as_mut().filter(|partial| partial.entry == entry)?;
        partial.bytes.extend_from_slice(bytes.get(partial.bytes.len().checked_sub(offset)?..)?);
        let done = |partial: &mut Partial| partial.bytes.len() == entry.payload_bytes as usize;
        self.partial.take_if(done).map(|partial| partial.bytes)
    }

    fn fetch(&self, jetstream: &JetStream, index: u32) -> Result<(String, Vec<u8>)> {
        let mut content = Vec::new();
        for number in 0.. {
            let (data, _) = jetstream.kept(&Part::key(self.id, index, number))?.unwrap_or_default();
            match Part::parse(&data) {
                Ok(part) if part.offset == content.len() => {
                    content.extend_from_slice(part.bytes);
                    if content.len() == part.length {
                        return Ok((part.name.to_owned(), content));
                    }
                }
                _ => break,
            }
        }
        let cause = format!(
            "an attachment of GROUP-{0} is missing from the broker; restart that sender, which \
             publishes them all again with its next message. If it is gone for good, add \
             abandon = [\"GROUP-{0}\"] to the [[receive]] section, and its messages become a gap",
            self.id
        );
        Err(jetstream.failed(ErrorKind::Transient, cause))
    }
}
