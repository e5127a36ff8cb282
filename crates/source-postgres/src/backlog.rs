//! Reads a backlog through SQL, which is faster than the replication protocol because the
//! server does not send each message on its own.
//!
//! It only peeks, and the stream takes over where the peek ends: the slot is confirmed through the
//! stream alone. If much is left then, the stream gives way to the next peek. Each one reads the log
//! again from the slot's oldest point, so the steps are large.
//!
//! The server sends nothing until it has decoded a whole peek, on one core. So a second connection
//! peeks at the later half of a step meanwhile, through a temporary copy of the slot.
//!
//! That would not pay for large transactions, so a step that turns out to have them is begun anew.

use std::ops::Range;
use std::time::{Duration, Instant};

use tjnl_model::Fault;
use tjnl_pg_connect::Wire;

use crate::continuity::Slot;
use crate::installation::{Installation, Sql};
use crate::lsn::Lsn;
use crate::outlook::{Outlook, overflow_bytes};
use crate::peek::{Peek, Peeked};
use crate::stream::Event;

/// The server gathers the answer for a whole step in a temporary file before it sends any.
pub(crate) const DEFAULT_STEP_BYTES: u64 = 1 << 30;
/// Less WAL than this is not worth reading twice.
const MIN_BYTES: u64 = 8 << 20;
/// Less than this is not worth a second connection.
const MIN_HALVED_BYTES: u64 = 32 << 20;
/// A step through large transactions is this many times as long.
const LARGE_STEP: u64 = 4;
/// How often to ask whether the server has met a large transaction.
const ASK_EVERY: Duration = Duration::from_millis(100);

/// One step through a backlog.
pub(crate) struct Backlog {
    peek: Peek,
    later_half: Option<Box<Peek>>,
    earlier_half_has_ended: bool,
    outlook: Outlook,
    /// When to ask next, and the [`overflow_bytes`] beyond which this is a step of large transactions.
    overflow_limit: (Instant, u64),
    /// It has been read to its end, and not given up.
    pub(crate) has_ended: bool,
    /// Once it is over, how to read the next step. `None` if the rest must be streamed.
    pub(crate) next_outlook: Option<Outlook>,
}

impl Backlog {
    /// The WAL to peek at, if any. A peek sends what follows the slot's confirmed point, so it
    /// repeats all up to `journaled`.
    pub(crate) fn step(
        slot: &Slot,
        journaled: Lsn,
        flushed: Lsn,
        (step_bytes, outlook): (u64, Outlook),
    ) -> Option<Range<Lsn>> {
        // An open transaction holds the oldest point back. Steps then grow, or the time that they
        // take would go with the square of the backlog.
        let read_again = slot.confirmed.0.saturating_sub(slot.restart.0);
        let least = |read_again: u64| MIN_BYTES.min(step_bytes).max(read_again / 8);
        let times = if outlook.is_large { LARGE_STEP } else { 1 };
        let planned = step_bytes.max(read_again / 2).saturating_mul(times);
        let mut end = slot.confirmed.0.saturating_add(planned);
        // A rest that is too short for a step would be streamed, and may end a huge transaction.
        if flushed.0.saturating_sub(end) < least(end.saturating_sub(slot.restart.0)) {
            end = flushed.0;
        }
        let repeated = journaled.0.saturating_sub(slot.confirmed.0);
        let is_worth_it = end.saturating_sub(journaled.0) >= least(read_again).max(repeated);
        is_worth_it.then_some(journaled..Lsn(end))
    }

    pub(crate) fn start(
        mut wire: Wire,
        installation: &Installation,
        (step, outlook): (Range<Lsn>, Outlook),
    ) -> Result<Self, Fault> {
        let bytes = step.end.0 - step.start.0;
        let overflow_limit =
            (Instant::now() + ASK_EVERY, overflow_bytes(&mut wire, installation)? + bytes / 8);
        let middle = Lsn(step.start.0 + bytes / 2);
        let is_halved = bytes >= MIN_HALVED_BYTES.min(installation.backlog_step_bytes);
        let later_half = (is_halved && !outlook.is_large)
            .then(|| Peek::through_copy(installation, middle..step.end, outlook).map(Box::new))
            .transpose()
            .unwrap_or_else(|fault| {
                tracing::debug!("the backlog is read on one connection: {fault}");
                None
            });
        let end = if later_half.is_some() { middle } else { step.end };
        let peek = Peek::start(wire, installation, (&installation.name, end), outlook)?;
        let (earlier_half_has_ended, has_ended, next_outlook) = Default::default();
        Ok(Self {
            peek,
            later_half,
            earlier_half_has_ended,
            outlook,
            overflow_limit,
            has_ended,
            next_outlook,
        })
    }

    /// Whether it would cost the server much to read this step's WAL again.
    pub(crate) fn has_met_large(&self) -> bool {
        self.outlook.is_large || self.peek.has_met_large
    }

    /// `None` if nothing more has arrived. `sql` is another connection.
    #[inline]
    pub(crate) fn next(
        &mut self,
        sql: &mut dyn Sql,
        installation: &Installation,
    ) -> Result<Option<Event<'_>>, Fault> {
        if self.earlier_half_has_ended
            && let Some(mut later_half) = self.later_half.take()
        {
            later_half.has_met_large = self.peek.has_met_large;
            self.peek = *later_half;
        }
        let Self { peek, outlook, next_outlook, .. } = self;
        let (end, cuts_large) = (peek.end, peek.unfinished.has_open());
        let may_begin_anew = !peek.has_begun && !self.earlier_half_has_ended && !outlook.is_large;
        Ok(Some(match peek.next(sql)? {
            Peeked::Message(message) => Event::Data(message),
            Peeked::Other(bytes) => Event::Other(bytes),
            Peeked::Nothing if may_begin_anew && Instant::now() >= self.overflow_limit.0 => {
                self.overflow_limit.0 = Instant::now() + ASK_EVERY;
                if overflow_bytes(sql, installation)? <= self.overflow_limit.1 {
                    return Ok(None);
                }
                tracing::debug!("the backlog has large transactions, so its step is begun anew");
                *next_outlook = Some(Outlook { is_large: true, ..*outlook });
                Event::BacklogEnded(None)
            }
            Peeked::Nothing => return Ok(None),
            Peeked::End if self.later_half.is_some() => {
                self.earlier_half_has_ended = true;
                Event::Other(0)
            }
            Peeked::End => {
                self.has_ended = true;
                *next_outlook = Some(Outlook { is_large: cuts_large, ..Outlook::default() });
                Event::BacklogEnded(Some(end))
            }
            Peeked::Failed => Event::BacklogEnded(None),
            Peeked::Unusable(obstacle) => {
                tracing::debug!("a large transaction is read again, since {obstacle}");
                *next_outlook = Some(Outlook { is_large: true, takes_blocks: false });
                Event::BacklogEnded(None)
            }
        }))
    }

    /// Has the server give up what it still does for this step, and so free the slot.
    pub(crate) fn close(&mut self) {
        self.later_half = None;
        self.peek.close();
    }

    pub(crate) fn wait(&mut self, at_most: Duration) -> Result<(), Fault> {
        self.peek.wait(at_most)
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
            let usual = (DEFAULT_STEP_BYTES, Outlook::default());
            while let Some(step) = Backlog::step(&slot, slot.confirmed, flushed, usual) {
                let planned = DEFAULT_STEP_BYTES.max(step.start.0 / 2);
                assert!(step.end.0 <= (step.start.0 + planned) / 8 * 9 + 8, "{mebibytes}");
                slot.confirmed = step.end;
            }
            assert_eq!(slot.confirmed, flushed, "{mebibytes}");
        }
    }
}
