//! Brings `pgoutput`'s messages, by peeks at a backlog or by the stream, and moves the slot on.

use std::ops::Range;
use std::time::{Duration, Instant};

use tjnl_model::Fault;
use tjnl_pg_connect::Wire;

use crate::backlog::Backlog;
use crate::catalog_watch::CatalogWatch;
use crate::continuity::{self, Slot, connect};
use crate::install::once_slot_is_free;
use crate::installation::Sql;
use crate::lsn::Lsn;
use crate::position::PostgresPosition;
use crate::stream::{COULD_BE_SYNCHRONOUS, Event, Stream};
use crate::transactions::Transactions;

/// Each confirmation costs a query.
const CONFIRM_EVERY: Duration = Duration::from_millis(100);
/// One through SQL costs a new stream too, for which the server reads its log again.
const ADVANCE_EVERY: Duration = Duration::from_secs(10);

enum Channel {
    Backlog(Backlog),
    Stream(Stream),
}

pub(crate) struct Transport {
    channel: Channel,
    /// The stream is new, and has yet to be weighed against another peek.
    may_peek_again: bool,
    pub(crate) acknowledged: Lsn,
    confirmed: Lsn,
    confirm_at: Instant,
}

impl Transport {
    pub(crate) fn start(
        (wire, slot): (Wire, Slot),
        watch: &mut CatalogWatch,
        transactions: &mut Transactions,
    ) -> Result<Self, Fault> {
        let channel = match backlog_step(watch, &slot, &transactions.position)? {
            Some(step) => Channel::Backlog(Backlog::start(wire, &watch.installation, step)?),
            None => Channel::Stream(stream(watch, transactions, Some(wire))?),
        };
        Ok(Self {
            channel,
            may_peek_again: watch.installation.backlog_step_bytes > 0,
            acknowledged: Lsn(0),
            confirmed: Lsn(0),
            confirm_at: Instant::now(),
        })
    }

    /// `None` if nothing more has arrived.
    pub(crate) fn next(&mut self) -> Result<Option<Event<'_>>, Fault> {
        match &mut self.channel {
            Channel::Backlog(backlog) => backlog.next(),
            Channel::Stream(stream) => stream.next(),
        }
    }

    pub(crate) fn wait(&mut self, at_most: Duration) -> Result<(), Fault> {
        match &mut self.channel {
            Channel::Backlog(backlog) => backlog.wait(at_most),
            Channel::Stream(stream) => stream.wait(at_most),
        }
    }

    pub(crate) fn stream(&mut self) -> Option<&mut Stream> {
        match &mut self.channel {
            Channel::Stream(stream) => Some(stream),
            Channel::Backlog(_) => None,
        }
    }

    /// Takes over from a peek, which has come to its end or has failed.
    pub(crate) fn start_streaming(
        &mut self,
        has_ended: bool,
        watch: &mut CatalogWatch,
        transactions: &mut Transactions,
    ) -> Result<(), Fault> {
        self.channel = Channel::Stream(stream(watch, transactions, None)?);
        self.may_peek_again = has_ended;
        Ok(())
    }

    /// Gives up a new stream for another peek, if enough of the backlog is left. That starts where
    /// the slot is confirmed, so the journal must have all that was read.
    pub(crate) fn peek_again(
        &mut self,
        watch: &mut CatalogWatch,
        transactions: &mut Transactions,
    ) -> Result<(), Fault> {
        if !self.may_peek_again || self.stream().is_none() {
            return Ok(());
        }
        self.may_peek_again = false;
        self.confirm(true, watch, transactions)?;
        let Some(mut slot) = continuity::slot(&mut watch.sql, &watch.installation)? else {
            return Ok(());
        };
        // The server may not have read our last confirmation yet.
        slot.confirmed = slot.confirmed.max(self.confirmed);
        if let Some(step) = backlog_step(watch, &slot, &transactions.position)? {
            self.stream().map_or(Ok(()), Stream::finish)?;
            let wire = reconnect(watch, &mut transactions.position)?;
            self.channel = Channel::Backlog(Backlog::start(wire, &watch.installation, step)?);
        }
        Ok(())
    }

    /// Moves the slot to what the journal has, if that is due or `is_urgent`.
    pub(crate) fn confirm(
        &mut self,
        is_urgent: bool,
        watch: &mut CatalogWatch,
        transactions: &mut Transactions,
    ) -> Result<(), Fault> {
        let (lsn, now) = (self.acknowledged, Instant::now());
        let Channel::Stream(open) = &mut self.channel else { return Ok(()) };
        if lsn <= self.confirmed || !is_urgent && now < self.confirm_at {
            return Ok(());
        }
        if !watch.sql.row(&format!("SELECT {COULD_BE_SYNCHRONOUS}"))?.flag(0) {
            (self.confirmed, self.confirm_at) = (lsn, now + CONFIRM_EVERY);
            return open.confirm(lsn);
        }
        if transactions.is_between() {
            open.finish()?;
            let advance = format!(
                "SELECT pg_replication_slot_advance(slot_name, '{lsn}') FROM pg_replication_slots
                 WHERE slot_name = '{}' AND confirmed_flush_lsn < '{lsn}'",
                watch.installation.name
            );
            once_slot_is_free(|| watch.sql.rows(&advance))?;
            *open = stream(watch, transactions, None)?;
            open.note(lsn)?;
            self.confirmed = lsn;
            self.confirm_at = Instant::now() + ADVANCE_EVERY.max(now.elapsed() * 10);
        }
        Ok(())
    }
}

fn backlog_step(
    watch: &mut CatalogWatch,
    slot: &Slot,
    journaled: &PostgresPosition,
) -> Result<Option<Range<Lsn>>, Fault> {
    let step_bytes = watch.installation.backlog_step_bytes;
    if step_bytes == 0 {
        return Ok(None);
    }
    // A peek and the stream overlap for a moment, so they need a WAL sender each. A snapshot may
    // begin before they do.
    let needed = 1 + i64::from(journaled.owes_snapshot());
    let server = watch.sql.row(
        "SELECT pg_current_wal_flush_lsn(),
                current_setting('max_wal_senders')::int - (SELECT count(*) FROM pg_stat_replication)",
    )?;
    let spare: i64 = server.parse(1)?;
    let step = Backlog::step(slot, journaled.lsn, server.parse(0)?, step_bytes);
    Ok(step.filter(|_| spare >= needed))
}

fn stream(
    watch: &mut CatalogWatch,
    transactions: &mut Transactions,
    mut wire: Option<Wire>,
) -> Result<Stream, Fault> {
    once_slot_is_free(|| {
        let wire = match wire.take() {
            Some(wire) => wire,
            None => reconnect(watch, &mut transactions.position)?,
        };
        Stream::start(
            wire,
            &watch.installation,
            &watch.installation.name,
            transactions.resumes_at(),
        )
    })
}

/// Another connection to the server that has proved its past. The older one still answers, so that
/// server has not been restarted, and so not restored.
fn reconnect(watch: &mut CatalogWatch, position: &mut PostgresPosition) -> Result<Wire, Fault> {
    let (wire, _) = connect(&watch.installation, position)?;
    watch.sql.rows("SELECT")?;
    Ok(wire)
}
