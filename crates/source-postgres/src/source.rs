//! Takes turns between the stream, snapshots and the upkeep of the publication.

use std::collections::HashSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use tjnl_model::source::{Batch, Sink, Source};
use tjnl_model::stage::Wait;
use tjnl_model::{Fault, TableId};
use tjnl_pg_connect::Wire;
use tjnl_pg_connect::postgres::Client;

use crate::backlog::Backlog;
use crate::catalog::Entry;
use crate::continuity::{Slot, connect};
use crate::install::once_slot_is_free;
use crate::marker::Marker;
use crate::position::{Lsn, Position};
use crate::publication::Keeper;
use crate::site::{Site, Sql};
use crate::snapshot::{Delivery, Job, Readiness, Snapshot};
use crate::stream::{Event, Stream};
use crate::transactions::Transactions;
use crate::{check, continuity};

/// The most that waits for one sync of the journal. A batch ends sooner when nothing more has arrived.
const BATCH_BYTES: usize = 8 << 20;
/// How often to look for new tables, and to move the slot past WAL that holds nothing for us.
const UPKEEP_EVERY: Duration = Duration::from_secs(10);
/// So much WAL is worth a sync of the journal at once.
const IDLE_ADVANCE_BYTES: u64 = 16 << 20;

enum Transport {
    Backlog(Backlog),
    Stream(Stream),
}

pub(crate) struct PostgresSource {
    site: Site,
    client: Client,
    transport: Transport,
    /// The stream is new, and has yet to be weighed against another peek.
    may_peek_again: bool,
    transactions: Transactions,
    keeper: Keeper,
    snapshot: Option<Snapshot>,
    waits_for_snapshot: bool,
    to_announce: Vec<Entry>,
    announced: HashSet<TableId>,
    /// All that had committed when we opened lies before this.
    goal: Lsn,
    caught_up: bool,
    /// The last position given to the journal.
    reported: Lsn,
    acknowledged: Lsn,
    last_upkeep: Instant,
}

impl PostgresSource {
    pub(crate) fn open(site: Site, mut position: Position) -> Result<Self, Fault> {
        let (wire, slot) = connect(&site, &mut position)?;
        // A slot falls back in a crash, and also when the server's files are restored. Only after
        // a crash can it send our last commit again.
        let expected = position.last_commit.filter(|commit| slot.confirmed <= commit.lsn);
        let mut client = site.client()?;
        let mut keeper = Keeper::new(check::server(&mut client, &site)?.role);
        let to_announce = keeper.reconcile(&mut client, &site, true)?;
        // The marker ends where its commit record starts, or before.
        let goal = Lsn(client.row(&Marker::Flush.sql(&site.name))?.parse::<Lsn>(0)?.0 + 1);
        let (reported, may_peek_again) = (position.lsn, site.backlog_step_bytes > 0);
        let step = backlog_step(&site, &mut client, &slot, &position)?;
        let mut transactions = Transactions::new(position, expected);
        let transport = match step {
            Some(step) => Transport::Backlog(Backlog::start(wire, &site, step)?),
            None => Transport::Stream(stream(&site, &mut transactions, Some(wire))?),
        };
        Ok(Self {
            reported,
            acknowledged: Lsn(0),
            transactions,
            site,
            client,
            transport,
            may_peek_again,
            keeper,
            snapshot: None,
            waits_for_snapshot: false,
            to_announce,
            announced: HashSet::new(),
            goal,
            caught_up: false,
            last_upkeep: Instant::now(),
        })
    }

    fn reconcile(&mut self) -> Result<Vec<Entry>, Fault> {
        continuity::verify_publication(&mut self.client, &self.site, &self.transactions.position)?;
        self.keeper.reconcile(&mut self.client, &self.site, false)
    }

    fn announce(&mut self, sink: &mut dyn Sink) -> Result<(), Fault> {
        let layouts = &mut self.transactions.relations.layouts;
        for table in self.to_announce.drain(..) {
            if let Some(layout) =
                layouts.of(&mut self.client, &self.site.scope, &table.relation())?
                && self.announced.insert(layout.table.id())
            {
                sink.table(&layout.table)?;
            }
        }
        Ok(())
    }

    /// Delivers from the stream until it runs dry, which is returned, or something else is due.
    fn follow(&mut self, until: Option<Lsn>, sink: &mut dyn Sink) -> Result<bool, Fault> {
        let transactions = &mut self.transactions;
        let mut bytes = 0;
        while bytes < BATCH_BYTES {
            let is_due = match until {
                Some(point) => transactions.has_reached(point),
                // Snapshots wait for the backlog, so that one serves all the tables that are new.
                None => transactions.is_between() && snapshot_is_due(transactions, self.goal),
            };
            if is_due {
                break;
            }
            let event = match &mut self.transport {
                Transport::Backlog(backlog) => backlog.next()?,
                Transport::Stream(stream) => stream.next()?,
            };
            match event {
                Some(Event::Data(data)) => {
                    bytes += data.len();
                    transactions.take(data, &self.site, &mut self.client, sink)?;
                }
                Some(Event::Reached { lsn, wants_reply }) => {
                    transactions.advance(lsn)?;
                    if wants_reply {
                        // A server that shuts down waits until we have confirmed all of its log.
                        transactions.has_news |= transactions.position.lsn > self.reported;
                        if let Transport::Stream(stream) = &mut self.transport {
                            stream.send_status()?;
                        }
                        break;
                    }
                }
                Some(Event::BacklogEnded(reached)) => {
                    reached.map_or(Ok(()), |lsn| transactions.advance(lsn))?;
                    let mut stream = stream(&self.site, transactions, None)?;
                    stream.confirm(self.acknowledged)?;
                    self.transport = Transport::Stream(stream);
                    // The next peek starts where the slot is confirmed, so the journal comes first.
                    transactions.has_news |= transactions.position.lsn > self.reported;
                    self.may_peek_again = reached.is_some();
                    break;
                }
                Some(Event::Other) => {}
                None => return Ok(true),
            }
        }
        Ok(false)
    }

    /// Gives up the stream for another peek, if enough of the backlog is left.
    fn peek_again(&mut self) -> Result<(), Fault> {
        let Transport::Stream(stream) = &mut self.transport else { return Ok(()) };
        let Some(mut slot) = continuity::slot(&mut self.client, &self.site)? else { return Ok(()) };
        // The server may not have read our last confirmation yet.
        slot.confirmed = slot.confirmed.max(self.acknowledged);
        let position = &mut self.transactions.position;
        if let Some(step) = backlog_step(&self.site, &mut self.client, &slot, position)? {
            stream.finish()?;
            let (wire, _) = connect(&self.site, position)?;
            self.transport = Transport::Backlog(Backlog::start(wire, &self.site, step)?);
        }
        Ok(())
    }

    fn begin_snapshot(&mut self, sink: &mut dyn Sink) -> Result<(), Fault> {
        let captured = self.reconcile()?;
        let job = Job::next(&self.transactions.position, &captured);
        if job.oids.is_empty() {
            return self.settle(&job, sink);
        }
        self.snapshot = Some(Snapshot::begin(&self.site, job)?);
        Ok(())
    }

    fn go_on_with(&mut self, mut snapshot: Snapshot, sink: &mut dyn Sink) -> Result<Batch, Fault> {
        let mut batch = Batch::default();
        let layouts = &mut self.transactions.relations.layouts;
        match snapshot.prepare(&self.site, &mut self.client, layouts)? {
            Readiness::Spoiled => return Ok(batch),
            // The point is not known yet, and the stream must not pass it.
            Readiness::Waiting => self.waits_for_snapshot = true,
            Readiness::At(point) if !self.transactions.has_reached(point) => {
                batch.idle = self.follow(Some(point), sink)?;
            }
            Readiness::At(point) => match snapshot.deliver(BATCH_BYTES, sink)? {
                Delivery::Done => {
                    let position = &mut self.transactions.position;
                    position.lsn = position.lsn.max(point);
                    self.settle(&snapshot.job, sink)?;
                    batch.snapshot = Some(snapshot.progress);
                    return Ok(batch);
                }
                delivery => self.waits_for_snapshot = delivery == Delivery::Starved,
            },
        }
        batch.idle |= self.waits_for_snapshot;
        batch.snapshot = Some(snapshot.progress);
        self.snapshot = Some(snapshot);
        Ok(batch)
    }

    fn settle(&mut self, job: &Job, sink: &mut dyn Sink) -> Result<(), Fault> {
        job.settle(&mut self.transactions.position);
        self.transactions.has_news = true;
        self.transactions.release_checkpoints(sink)
    }

    /// The position, if it is worth a sync.
    fn report(&mut self, upkeep_is_due: bool) -> Option<Vec<u8>> {
        let Transactions { position, has_news, .. } = &mut self.transactions;
        let advance = position.lsn.0 - self.reported.0;
        let is_worth_it =
            *has_news || advance >= IDLE_ADVANCE_BYTES || advance > 0 && upkeep_is_due;
        // Checkpoints that wait for the first snapshot are in no position, so a crash must bring
        // them again.
        (is_worth_it && !position.first_snapshot).then(|| {
            (*has_news, self.reported) = (false, position.lsn);
            position.encode()
        })
    }
}

fn backlog_step(
    site: &Site,
    client: &mut Client,
    slot: &Slot,
    journaled: &Position,
) -> Result<Option<Range<Lsn>>, Fault> {
    if site.backlog_step_bytes == 0 {
        return Ok(None);
    }
    // A peek and the stream overlap for a moment, so they need a WAL sender each. A snapshot may
    // begin before they do.
    let needed = 1 + i64::from(journaled.owes_snapshot());
    let server = client.row(
        "SELECT pg_current_wal_flush_lsn(),
                current_setting('max_wal_senders')::int - (SELECT count(*) FROM pg_stat_replication)",
    )?;
    let spare: i64 = server.parse(1)?;
    let step = Backlog::step(slot, journaled.lsn, server.parse(0)?, site.backlog_step_bytes);
    Ok(step.filter(|_| spare >= needed))
}

fn stream(
    site: &Site,
    transactions: &mut Transactions,
    mut wire: Option<Wire>,
) -> Result<Stream, Fault> {
    once_slot_is_free(|| {
        let wire = match wire.take() {
            Some(wire) => wire,
            None => connect(site, &mut transactions.position)?.0,
        };
        Stream::start(wire, site, &site.name, transactions.resumes_at())
    })
}

fn snapshot_is_due(transactions: &Transactions, goal: Lsn) -> bool {
    transactions.position.owes_snapshot() && transactions.position.lsn >= goal
}

impl Source for PostgresSource {
    fn read(&mut self, sink: &mut dyn Sink) -> Result<Batch, Fault> {
        // Only reading needs the stream, and will find out if it is gone. A snapshot goes on.
        if let Transport::Stream(stream) = &mut self.transport {
            let _ = stream.keep_alive();
        }
        self.waits_for_snapshot = false;
        let is_between = self.snapshot.is_none() && self.transactions.is_between();
        let upkeep_is_due = is_between && self.last_upkeep.elapsed() >= UPKEEP_EVERY;
        if upkeep_is_due {
            self.to_announce = self.reconcile()?;
            self.last_upkeep = Instant::now();
        }
        self.announce(sink)?;
        if is_between && snapshot_is_due(&self.transactions, self.goal) {
            self.begin_snapshot(sink)?;
        } else if is_between && self.may_peek_again && self.acknowledged == self.reported {
            self.may_peek_again = false;
            self.peek_again()?;
        }
        let mut batch = match self.snapshot.take() {
            Some(snapshot) => self.go_on_with(snapshot, sink)?,
            None => {
                let mut batch = Batch::default();
                batch.idle = self.follow(None, sink)?;
                batch
            }
        };
        batch.position = self.report(upkeep_is_due);
        let position = &self.transactions.position;
        // Only the stream can confirm the slot, so a run must not end before it has taken over.
        let is_streaming = matches!(self.transport, Transport::Stream(_));
        self.caught_up |= is_streaming && self.reported >= self.goal && !position.owes_snapshot();
        batch.caught_up = self.caught_up;
        Ok(batch)
    }

    fn acknowledge(&mut self, position: &[u8]) -> Result<(), Fault> {
        if self.transactions.is_verified() {
            self.acknowledged = Position::decode(position)?.lsn;
        }
        match &mut self.transport {
            Transport::Stream(stream) => stream.confirm(self.acknowledged),
            Transport::Backlog(_) => Ok(()),
        }
    }

    fn wait(&mut self, at_most: Duration) -> Result<Wait, Fault> {
        let at_most = at_most.min(UPKEEP_EVERY);
        match (&mut self.snapshot, &mut self.transport) {
            (Some(snapshot), _) if self.waits_for_snapshot => drop(snapshot.wait(at_most)?),
            (_, Transport::Backlog(backlog)) => backlog.wait(at_most)?,
            (_, Transport::Stream(stream)) => stream.wait(at_most)?,
        }
        Ok(Wait::Done)
    }
}
