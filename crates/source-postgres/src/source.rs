//! Takes turns between the stream, looks at the catalog, and snapshots.

use std::time::{Duration, Instant};

use tjnl_model::source::{Batch, Sink, Source};
use tjnl_model::stage::Wait;
use tjnl_model::{Fault, FaultKind, TableChange};

use crate::catalog_watch::CatalogWatch;
use crate::form::{self, Form};
use crate::installation::Installation;
use crate::lsn::Lsn;
use crate::position::PostgresPosition;
use crate::resend::Resender;
use crate::stream::Event;
use crate::transactions::Transactions;
use crate::transport::Transport;
use crate::{check, continuity, hold, objects, status, upgrade};

/// The most that waits for one sync of the journal. A batch ends sooner when nothing more has arrived.
pub(crate) const BATCH_BYTES: usize = 8 << 20;
/// How often to move the slot past WAL that holds nothing for us.
const UPKEEP_EVERY: Duration = Duration::from_secs(10);
/// So much WAL is worth a sync of the journal at once.
const IDLE_ADVANCE_BYTES: u64 = 16 << 20;
/// The catalog is probed between two waits.
const LONGEST_WAIT: Duration = Duration::from_millis(250);
/// After so long with nothing from the stream, we ask whether the server holds it back.
const STALLED_AFTER: Duration = Duration::from_secs(30);

pub(crate) struct PostgresSource {
    flow: Flow,
    resender: Resender,
    is_announced: bool,
    /// All that had committed when we opened lies before this.
    goal: Lsn,
    /// Once it has caught up, the tables that a replay did not give then.
    caught_up: Option<Vec<TableChange>>,
    /// The next acknowledgement may be the last of the run.
    must_confirm: bool,
    last_upkeep: Instant,
}

/// The stream, and all that reading it takes.
pub(crate) struct Flow {
    pub(crate) watch: CatalogWatch,
    pub(crate) transactions: Transactions,
    transport: Transport,
    /// The last position given to the journal.
    reported: Lsn,
    last_progress: Instant,
}

impl PostgresSource {
    pub(crate) fn open(
        installation: Installation,
        mut position: PostgresPosition,
    ) -> Result<Self, Fault> {
        let (wire, slot) = continuity::connect(&installation, &mut position)?;
        let mut sql = installation.client()?;
        let server = check::server(&mut sql, &installation)?;
        objects::renew(&mut sql, &installation)?;
        if position.needs_upgrade() {
            upgrade::alter_publication(&mut sql, &installation, &position)?;
            upgrade::open_ledger(&mut sql, &installation, &server, &mut position)?;
        }
        let mut watch = CatalogWatch::open(installation, sql, server, position.publication)?;
        position.first_snapshot &= watch.latest.heading.withdrawn == Lsn(0);
        // The marker ends where its commit record starts, or before.
        let goal = Lsn(watch.place()?.unwrap_or_default().0 + 1);
        let reported = position.lsn;
        let mut transactions = Transactions::new(position, slot.confirmed);
        let transport = Transport::start((wire, slot), &mut watch, &mut transactions)?;
        Ok(Self {
            flow: Flow { watch, transactions, transport, reported, last_progress: Instant::now() },
            resender: Resender::default(),
            is_announced: false,
            goal,
            caught_up: None,
            must_confirm: false,
            last_upkeep: Instant::now(),
        })
    }

    fn announce(&mut self, sink: &mut dyn Sink) -> Result<(), Fault> {
        let Flow { watch, transactions, .. } = &mut self.flow;
        let (catalog, layouts) = (watch.latest.clone(), &mut transactions.relations.layouts);
        for table in catalog.tables.iter().filter(|table| table.is_published()) {
            let (scope, account) =
                (&watch.installation.scope, transactions.position.ledger.get(table.oid));
            let Some(account) = account.filter(|_| check::is_candidate(scope, table)) else {
                continue;
            };
            let now = Form::of(table, scope, account.form.exclusions_under(scope, &catalog));
            now.check_exclusions(scope)?;
            if let Some(layout) =
                layouts.of(watch, &table.relation(), &form::hidden(&now.columns))?
            {
                sink.table(&layout.table)?;
            }
        }
        Ok(())
    }

    /// Looks at the catalog if it is time to, and acts on what has changed there.
    fn look(&mut self, sink: &mut dyn Sink) -> Result<(), Fault> {
        let Flow { watch, transactions, .. } = &mut self.flow;
        watch.poll()?;
        self.is_announced &= !watch.take_news();
        watch.place()?;
        let position = &mut transactions.position;
        let withdrawn = watch.latest.heading.withdrawn;
        if position.first_snapshot && withdrawn > Lsn(0) {
            let message =
                "the first snapshot is withdrawn, so the changes since `init` are read again";
            return Err(Fault::new(FaultKind::Transient, message));
        }
        transactions.has_news |= position.withdraw_requests(withdrawn);
        if !self.is_announced && !transactions.is_inside() && self.resender.is_at_rest() {
            let position = &mut transactions.position;
            transactions.has_news |=
                hold::check_patterns(&watch.installation.scope, position, &watch.latest)?;
            hold::check(watch, &transactions.position)?;
            self.announce(sink)?;
            self.is_announced = true;
        }
        Ok(())
    }

    /// The position, if it is worth a sync.
    fn report(&mut self, upkeep_is_due: bool) -> Option<Vec<u8>> {
        let Flow { transactions, reported, watch, .. } = &mut self.flow;
        let Transactions { position, has_news, .. } = transactions;
        let advance = position.lsn.0 - reported.0;
        let is_worth_it =
            *has_news || advance >= IDLE_ADVANCE_BYTES || advance > 0 && upkeep_is_due;
        position.horizon = watch.settled_horizon().unwrap_or(position.horizon);
        // The first snapshot can be withdrawn, and then the changes that it stands for are needed.
        (is_worth_it && !position.first_snapshot).then(|| {
            (*has_news, *reported) = (false, position.lsn);
            position.encode()
        })
    }
}

impl Flow {
    /// Delivers from the stream until it runs dry, which is returned, or something else is due.
    pub(crate) fn follow(
        &mut self,
        until: Option<Lsn>,
        sink: &mut dyn Sink,
    ) -> Result<bool, Fault> {
        let Self { watch, transactions, transport, reported, .. } = self;
        let (mut bytes, before, mut is_dry) = (0, transactions.position.lsn, false);
        while bytes < BATCH_BYTES && !until.is_some_and(|point| transactions.has_reached(point)) {
            // Much that is due can be done only between two transactions.
            if bytes >= BATCH_BYTES / 8 * 7 && transactions.is_between() {
                break;
            }
            match transport.next(watch)? {
                Some(Event::Data(data)) => {
                    bytes += data.len();
                    transactions.take(data, watch, sink)?;
                }
                Some(Event::Reached { lsn, wants_reply }) => {
                    transactions.advance(lsn)?;
                    if wants_reply {
                        // A server that shuts down waits until we have confirmed all of its log.
                        transactions.has_news |= transactions.position.lsn > *reported;
                        transport.stream().map_or(Ok(()), |stream| stream.send_status())?;
                        break;
                    }
                }
                Some(Event::BacklogEnded(reached)) => {
                    reached.map_or(Ok(()), |lsn| transactions.advance(lsn))?;
                    transport.start_streaming(watch, transactions)?;
                    // The next peek starts where the slot is confirmed, so the journal comes first.
                    transactions.has_news |= transactions.position.lsn > transport.acknowledged;
                    break;
                }
                Some(Event::Other(count)) => bytes += count,
                None => {
                    is_dry = true;
                    break;
                }
            }
        }
        if bytes > 0 || transactions.position.lsn > before {
            self.last_progress = Instant::now();
        }
        Ok(is_dry)
    }

    /// Fails if the server has been holding the stream back for a standby.
    fn check_progress(&mut self) -> Result<(), Fault> {
        if self.last_progress.elapsed() < STALLED_AFTER {
            return Ok(());
        }
        self.last_progress = Instant::now();
        match status::idle_standby(&mut self.watch.sql, &self.watch.installation)? {
            Some(finding) => Err(Fault::new(FaultKind::Transient, check::describe(&finding))),
            None => Ok(()),
        }
    }
}

impl Source for PostgresSource {
    fn read(&mut self, sink: &mut dyn Sink) -> Result<Batch, Fault> {
        // Only reading needs the stream, and will find out if it is gone. A snapshot goes on.
        let _ = self.flow.transport.stream().map(|stream| stream.keep_alive());
        self.look(sink)?;
        let flow = &mut self.flow;
        if self.resender.is_at_rest() {
            flow.transport.release_large(&mut flow.watch, &mut flow.transactions)?;
        }
        // Snapshots wait for the backlog, so that one serves all the tables that are due.
        let has_backlog = flow.transactions.position.lsn < self.goal;
        if !has_backlog && flow.transactions.is_at_boundary() {
            self.resender.settle(flow, self.caught_up.is_none(), sink)?;
        }
        let is_between = self.resender.is_at_rest() && flow.transactions.is_between();
        if is_between && flow.transport.acknowledged == flow.reported {
            flow.transport.peek_again(&mut flow.watch, &mut flow.transactions)?;
        }
        if self.resender.is_at_rest() {
            flow.transport.confirm(false, &mut flow.watch, &mut flow.transactions)?;
        }
        let mut batch = self.resender.go_on(flow, sink)?;
        flow.check_progress()?;
        let upkeep_is_due = is_between && self.last_upkeep.elapsed() >= UPKEEP_EVERY;
        if upkeep_is_due {
            self.last_upkeep = Instant::now();
        }
        // Only the stream can confirm the slot, so a run must not end before it has taken over.
        let is_streaming = flow.transport.stream().is_some() && !flow.transport.holds_large();
        if self.caught_up.is_none() && is_streaming && !has_backlog {
            self.caught_up = self.resender.outcome(flow);
            self.must_confirm = self.caught_up.is_some();
            flow.transactions.has_news |= self.must_confirm;
        }
        batch.position = self.report(upkeep_is_due);
        batch.caught_up = self.caught_up.is_some();
        batch.stale_tables = self.caught_up.clone().unwrap_or_default();
        Ok(batch)
    }

    fn acknowledge(&mut self, position: &[u8]) -> Result<(), Fault> {
        let Flow { watch, transactions, transport, .. } = &mut self.flow;
        if !transactions.is_verified() {
            return Ok(());
        }
        let lsn = PostgresPosition::decode_without_ledger(position)?.lsn;
        transport.acknowledged = lsn;
        transport.stream().map_or(Ok(()), |stream| stream.note(lsn))?;
        transport.confirm(std::mem::take(&mut self.must_confirm), watch, transactions)
    }

    fn wait(&mut self, at_most: Duration) -> Result<Wait, Fault> {
        let at_most = at_most.min(LONGEST_WAIT);
        if !self.resender.wait(at_most)? {
            self.flow.transport.wait(at_most)?;
        }
        Ok(Wait::Done)
    }
}
