//! Reads a backlog through SQL, which is faster than the replication protocol because the
//! server does not send each message on its own.
//!
//! It only peeks, and the stream takes over where the peek ends: the slot is confirmed through the
//! stream alone. If much is left then, the stream gives way to the next peek. Each one reads the log
//! again from the slot's oldest point, so the steps are large.
//!
//! The server sends nothing until it has decoded a whole peek, on one core. So a second connection
//! peeks at the later half of a step meanwhile, through a temporary copy of the slot.

use std::ops::Range;
use std::time::Duration;

use tjnl_model::{Fault, FaultKind};
use tjnl_pg_connect::Wire;

use crate::continuity::{self, Slot};
use crate::installation::{Installation, Sql, fault, stop_when_we_die, unexpected};
use crate::lsn::Lsn;
use crate::stream::{COULD_BE_SYNCHRONOUS, Event, Stream, has_frame};

/// The server gathers the answer for a whole step in a temporary file before it sends any.
pub(crate) const DEFAULT_STEP_BYTES: u64 = 1 << 30;
/// Less WAL than this is not worth reading twice.
const MIN_BYTES: u64 = 8 << 20;
/// Less than this is not worth a second connection.
const MIN_HALVED_BYTES: u64 = 32 << 20;

/// A signature, flags, and the length of no extension.
const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";

/// One step through a backlog.
pub(crate) struct Backlog {
    peek: Peek,
    later_half: Option<Box<Peek>>,
    earlier_half_has_ended: bool,
}

struct Peek {
    wire: Wire,
    end: Lsn,
    has_begun: bool,
}

impl Backlog {
    /// The WAL to peek at, if any. A peek sends what follows the slot's confirmed point, so it
    /// repeats all up to `journaled`.
    pub(crate) fn step(
        slot: &Slot,
        journaled: Lsn,
        flushed: Lsn,
        step_bytes: u64,
    ) -> Option<Range<Lsn>> {
        // An open transaction holds the oldest point back. Steps then grow, or the time that they
        // take would go with the square of the backlog.
        let read_again = slot.confirmed.0.saturating_sub(slot.restart.0);
        let least = |read_again: u64| MIN_BYTES.min(step_bytes).max(read_again / 8);
        let mut end = slot.confirmed.0.saturating_add(step_bytes.max(read_again / 2));
        // A rest that is too short for a step would be streamed, and may end a huge transaction.
        if flushed.0.saturating_sub(end) < least(end.saturating_sub(slot.restart.0)) {
            end = flushed.0;
        }
        let repeated = journaled.0.saturating_sub(slot.confirmed.0);
        let is_worth_it = end.saturating_sub(journaled.0) >= least(read_again).max(repeated);
        is_worth_it.then_some(journaled..Lsn(end))
    }

    pub(crate) fn start(
        wire: Wire,
        installation: &Installation,
        step: Range<Lsn>,
    ) -> Result<Self, Fault> {
        let bytes = step.end.0 - step.start.0;
        let middle = Lsn(step.start.0 + bytes / 2);
        let later_half = (bytes >= MIN_HALVED_BYTES.min(installation.backlog_step_bytes))
            .then(|| Peek::through_copy(installation, middle..step.end).map(Box::new))
            .transpose()
            .unwrap_or_else(|fault| {
                tracing::debug!("the backlog is read on one connection: {fault}");
                None
            });
        let end = if later_half.is_some() { middle } else { step.end };
        let peek = Peek::start(wire, installation, &installation.name, end)?;
        Ok(Self { peek, later_half, earlier_half_has_ended: false })
    }

    /// `None` if nothing more has arrived.
    pub(crate) fn next(&mut self) -> Result<Option<Event<'_>>, Fault> {
        if self.earlier_half_has_ended
            && let Some(later_half) = self.later_half.take()
        {
            self.peek = *later_half;
        }
        let Peek { wire, end, has_begun } = &mut self.peek;
        if !has_frame(wire)? {
            wire.check_alive("the changes of a backlog").map_err(fault)?;
            return Ok(None);
        }
        let frame = match wire.next_frame() {
            Ok(Some(frame)) => frame,
            Ok(None) => return Ok(None),
            // The stream needs no temporary file, and meets any other trouble again.
            Err(error) if !*has_begun => {
                tracing::debug!("the backlog is streamed, because a peek failed: {error}");
                return Ok(Some(Event::BacklogEnded(None)));
            }
            Err(error) => return Err(fault(error)),
        };
        Ok(Some(match (frame.tag, frame.body.strip_prefix(COPY_HEADER).unwrap_or(frame.body)) {
            // One field, and its length.
            (b'd', [0, 1, _, _, _, _, data @ ..]) => {
                *has_begun = true;
                Event::Data(data)
            }
            (b'd', [] | [0xff, 0xff]) => Event::Other,
            (b'd', _) => return Err(unexpected("a malformed row of changes")),
            (b'Z', _) if self.later_half.is_some() => {
                self.earlier_half_has_ended = true;
                Event::Other
            }
            (b'Z', _) => Event::BacklogEnded(Some(*end)),
            _ => Event::Other,
        }))
    }

    pub(crate) fn wait(&mut self, at_most: Duration) -> Result<(), Fault> {
        self.peek.wire.receive(at_most).map(drop).map_err(fault)
    }
}

impl Peek {
    /// Asks for the transactions whose commit records start before `end`.
    fn start(
        mut wire: Wire,
        installation: &Installation,
        slot: &str,
        end: Lsn,
    ) -> Result<Self, Fault> {
        // A peek that the log ends early says nothing of it, and `end` came by another connection.
        if continuity::identify(&mut wire)?.flushed < end {
            let message = "the server has less WAL than it had a moment ago, as after a failover";
            return Err(Fault::new(FaultKind::Transient, message));
        }
        stop_when_we_die(&mut wire)?;
        let query = format!(
            "COPY (SELECT data FROM pg_logical_slot_peek_binary_changes('{slot}', '{end}', NULL,
                   'proto_version', '1', 'publication_names', '{}', 'messages', 'true'))
             TO STDOUT (FORMAT binary)",
            installation.name
        );
        wire.send_query(&query).map_err(fault)?;
        Ok(Self { wire, end, has_begun: false })
    }

    /// Fails unless the server has a slot and a connection to spare, with one of each left over.
    /// It fails too where the slot must wait for standbys, since a copy of it would not.
    fn through_copy(installation: &Installation, range: Range<Lsn>) -> Result<Self, Fault> {
        let mut wire = installation.wire()?;
        let name = &installation.name;
        let copy: String = (wire.row(&format!(
            "SELECT (pg_copy_logical_replication_slot('{name}', '{name}_' || pg_backend_pid(), true))
                    .slot_name
             WHERE (SELECT count(*) + 2 FROM pg_replication_slots)
                       <= current_setting('max_replication_slots')::int
               AND (SELECT count(*) FROM pg_stat_replication)
                       < current_setting('max_wal_senders')::int
               AND coalesce(current_setting('synchronized_standby_slots', true), '') = ''"
        ))?)
        .parse(0)?;
        if wire.row(&format!("SELECT {COULD_BE_SYNCHRONOUS}"))?.flag(0) {
            wire.rows(&format!("SELECT pg_replication_slot_advance('{copy}', '{}')", range.start))?;
        } else {
            let mut stream = Stream::start(wire, installation, &copy, range.start)?;
            stream.confirm(range.start)?;
            stream.finish()?;
            wire = stream.into_wire();
        }
        Self::start(wire, installation, &copy, range.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_reach_the_end_of_a_transaction_that_spans_them_all() {
        for mebibytes in (8..9000).step_by(7) {
            let mut slot = Slot { confirmed: Lsn(0), restart: Lsn(0), loss: None };
            let flushed = Lsn(mebibytes << 20);
            while let Some(step) = Backlog::step(&slot, slot.confirmed, flushed, DEFAULT_STEP_BYTES)
            {
                let planned = DEFAULT_STEP_BYTES.max(step.start.0 / 2);
                assert!(step.end.0 <= (step.start.0 + planned) / 8 * 9 + 8, "{mebibytes}");
                slot.confirmed = step.end;
            }
            assert_eq!(slot.confirmed, flushed, "{mebibytes}");
        }
    }
}
