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
use crate::outlook::{self, Outlook};
use crate::position::PostgresPosition;
use crate::stream::{COULD_BE_SYNCHRONOUS, Event, Stream};
use crate::transactions::Transactions;

/// Each confirmation costs a query.
const CONFIRM_EVERY: Duration = Duration::from_millis(100);
/// One through SQL costs a new stream too, for which the server reads its log again.
const ADVANCE_EVERY: Duration = Duration::from_secs(10);

enum Channel {
    Backlog(Box<Backlog>),
    Stream(Box<Stream>),
}

pub(crate) struct Transport {
    channel: Channel,
    /// The stream is new, and has yet to be weighed against a peek with this outlook.
    next_peek: Option<Outlook>,
    /// Once the slot is confirmed this far, it should be moved past the large transactions before that.
    large_until: Option<Lsn>,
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
        let channel = match backlog_step(watch, &slot, &transactions.position, Outlook::default())?
        {
            Some(step) => Channel::Backlog(Backlog::start(wire, &watch.installation, step)?.into()),
            None => Channel::Stream(stream(watch, transactions, Some(wire))?),
        };
        Ok(Self {
            channel,
            next_peek: (watch.installation.backlog_step_bytes > 0).then(Outlook::default),
            large_until: None,
            acknowledged: Lsn(0),
            confirmed: Lsn(0),
            confirm_at: Instant::now(),
        })
    }

    /// `None` if nothing more has arrived.
    #[inline]
    pub(crate) fn next(&mut self, watch: &mut CatalogWatch) -> Result<Option<Event<'_>>, Fault> {
        match &mut self.channel {
            Channel::Backlog(backlog) => backlog.next(&mut watch.sql, &watch.installation),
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

    /// Takes over from a peek, which has come to its end or has been given up.
    pub(crate) fn start_streaming(
        &mut self,
        watch: &mut CatalogWatch,
        transactions: &mut Transactions,
    ) -> Result<(), Fault> {
        if let Channel::Backlog(backlog) = &mut self.channel {
            self.next_peek = backlog.next_outlook;
            if backlog.has_met_large() && backlog.has_ended && transactions.is_verified() {
                self.large_until = Some(transactions.position.lsn);
            }
            backlog.close();
        }
        self.channel = Channel::Stream(stream(watch, transactions, None)?);
        Ok(())
    }

    /// Gives up a new stream for another peek, if enough of the backlog is left. That starts where
    /// the slot is confirmed, so the journal must have all that was read.
    pub(crate) fn peek_again(
        &mut self,
        watch: &mut CatalogWatch,
        transactions: &mut Transactions,
    ) -> Result<(), Fault> {
        let is_streaming = self.stream().is_some();
        let Some(outlook) = self.next_peek.take_if(|_| is_streaming) else { return Ok(()) };
        self.confirm(true, watch, transactions)?;
        let Some(mut slot) = continuity::slot(&mut watch.sql, &watch.installation)? else {
            return Ok(());
        };
        // The server may not have read our last confirmation yet.
        slot.confirmed = slot.confirmed.max(self.confirmed);
        if let Some(step) = backlog_step(watch, &slot, &transactions.position, outlook)? {
            self.stream().map_or(Ok(()), Stream::finish)?;
            let wire = reconnect(watch, &mut transactions.position)?;
            self.channel =
                Channel::Backlog(Backlog::start(wire, &watch.installation, step)?.into());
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
            self.advance(watch, transactions)?;
            self.confirm_at = Instant::now() + ADVANCE_EVERY.max(now.elapsed() * 10);
        }
        Ok(())
    }

    /// Whether the server would decode a large transaction again at the next start.
    pub(crate) fn holds_large(&self) -> bool {
        self.large_until.is_some()
    }

    /// Moves the slot's start past the large transactions of the last peek, once the journal has them.
    ///
    /// It moves only as the server reads WAL that is confirmed already. An advance reads that without
    /// decoding it, which the next stream or peek could not.
    pub(crate) fn release_large(
        &mut self,
        watch: &mut CatalogWatch,
        transactions: &mut Transactions,
    ) -> Result<(), Fault> {
        let is_ready = self.stream().is_some() && transactions.is_between();
        let released = self.large_until.take_if(|until| is_ready && *until <= self.acknowledged);
        if released.is_some() && outlook::is_mended(&mut watch.sql)? {
            self.confirm(true, watch, transactions)?;
            self.advance(watch, transactions)?;
        }
        Ok(())
    }

    /// Moves the slot through SQL, for which the stream must end and begin again.
    fn advance(
        &mut self,
        watch: &mut CatalogWatch,
        transactions: &mut Transactions,
    ) -> Result<(), Fault> {
        let (lsn, Channel::Stream(open)) = (self.acknowledged, &mut self.channel) else {
            return Ok(());
        };
        open.finish()?;
        let advance = format!(
            "SELECT pg_replication_slot_advance(slot_name, '{lsn}') FROM pg_replication_slots
             WHERE slot_name = '{}' AND confirmed_flush_lsn <= '{lsn}'",
            watch.installation.name
        );
        once_slot_is_free(|| watch.sql.rows(&advance))?;
        *open = stream(watch, transactions, None)?;
        self.confirmed = lsn;
        open.note(lsn)
    }
}

fn backlog_step(
    watch: &mut CatalogWatch,
    slot: &Slot,
    journaled: &PostgresPosition,
    outlook: Outlook,
) -> Result<Option<(Range<Lsn>, Outlook)>, Fault> {
    let CatalogWatch { sql, installation, .. } = watch;
    // A peek and the stream overlap for a moment, so they need a WAL sender each. A snapshot may
    // begin before they do.
    let needed = 1 + i64::from(journaled.owes_snapshot());
    let step = |sql: &mut Wire, outlook| -> Result<_, Fault> {
        let server = sql.row(
            "SELECT pg_current_wal_flush_lsn(),
                    current_setting('max_wal_senders')::int - (SELECT count(*) FROM pg_stat_replication)",
        )?;
        let (flushed, spare): (Lsn, i64) = (server.parse(0)?, server.parse(1)?);
        let step =
            Backlog::step(slot, journaled.lsn, flushed, (installation.backlog_step_bytes, outlook));
        Ok(step.filter(|_| spare >= needed))
    };
    if installation.backlog_step_bytes == 0 {
        return Ok(None);
    }
    let Some(usual_step) = step(sql, outlook)? else { return Ok(None) };
    let outlook = outlook.asked(sql, installation)?;
    if !outlook.is_large {
        return Ok(Some((usual_step, outlook)));
    }
    // The step is worked out anew, so that it is longer and takes in the restart point.
    outlook::ask_for_restart_point(sql, installation)?;
    Ok(step(sql, outlook)?.map(|step| (step, outlook)))
}

fn stream(
    watch: &mut CatalogWatch,
    transactions: &mut Transactions,
    mut wire: Option<Wire>,
) -> Result<Box<Stream>, Fault> {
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
        .map(Box::new)
    })
}

/// Another connection to the server that has proved its past. The older one still answers, so that
/// server has not been restarted, and so not restored.
fn reconnect(watch: &mut CatalogWatch, position: &mut PostgresPosition) -> Result<Wire, Fault> {
    let (wire, _) = connect(&watch.installation, position)?;
    watch.sql.rows("SELECT")?;
    Ok(wire)
}
