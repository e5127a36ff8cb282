//! Reads a backlog through SQL, which is faster than the replication protocol because the
//! server does not send each message on its own.
//!
//! Every such call decodes from the slot's oldest point, so there is only one, and the stream
//! takes over where it ends. It only peeks: the slot is confirmed through the stream alone.

use std::time::Duration;

use tjnl_model::Fault;
use tjnl_pg_connect::Wire;

use crate::position::Lsn;
use crate::site::{Site, Sql, fault, unexpected};
use crate::stream::{Event, has_frame};

/// Less WAL than this is not worth decoding twice.
const MIN_BYTES: u64 = 8 << 20;
/// The server gathers the whole answer in a temporary file before it sends any.
const MAX_BYTES: u64 = 1 << 30;

/// A signature, flags, and the length of no extension.
const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";

pub(crate) struct Backlog {
    wire: Wire,
    has_begun: bool,
}

impl Backlog {
    /// How far to peek, if at all. A peek starts at `confirmed`, and repeats all up to `journaled`.
    pub(crate) fn end(confirmed: Lsn, journaled: Lsn, flushed: Lsn) -> Option<Lsn> {
        let end = flushed.0.min(confirmed.0.saturating_add(MAX_BYTES));
        let repeated = journaled.0.saturating_sub(confirmed.0);
        (end.saturating_sub(journaled.0) >= MIN_BYTES.max(repeated)).then_some(Lsn(end))
    }

    pub(crate) fn start(mut wire: Wire, site: &Site, end: Lsn) -> Result<Self, Fault> {
        // If we die, the server is to stop and give the slot back.
        wire.rows("SET client_connection_check_interval = '200ms'")?;
        let query = format!(
            "COPY (SELECT data FROM pg_logical_slot_peek_binary_changes('{0}', '{end}', NULL,
                   'proto_version', '1', 'publication_names', '{0}', 'messages', 'true'))
             TO STDOUT (FORMAT binary)",
            site.name
        );
        wire.send_query(&query).map_err(fault)?;
        Ok(Self { wire, has_begun: false })
    }

    /// `None` if nothing more has arrived.
    pub(crate) fn next(&mut self) -> Result<Option<Event<'_>>, Fault> {
        if !has_frame(&mut self.wire)? {
            return Ok(None);
        }
        let frame = match self.wire.next_frame() {
            Ok(Some(frame)) => frame,
            Ok(None) => return Ok(None),
            // The stream needs no temporary file, and meets any other trouble again.
            Err(error) if !self.has_begun => {
                tracing::debug!("the backlog is streamed, because a peek failed: {error}");
                return Ok(Some(Event::BacklogEnded));
            }
            Err(error) => return Err(fault(error)),
        };
        Ok(Some(match (frame.tag, frame.body.strip_prefix(COPY_HEADER).unwrap_or(frame.body)) {
            // One field, and its length.
            (b'd', [0, 1, _, _, _, _, data @ ..]) => {
                self.has_begun = true;
                Event::Data(data)
            }
            (b'd', [] | [0xff, 0xff]) => Event::Other,
            (b'd', _) => return Err(unexpected("a malformed row of changes")),
            (b'Z', _) => Event::BacklogEnded,
            _ => Event::Other,
        }))
    }

    pub(crate) fn wait(&mut self, at_most: Duration) -> Result<(), Fault> {
        self.wire.receive(at_most).map(drop).map_err(fault)
    }
}
