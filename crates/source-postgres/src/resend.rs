//! Decides when to take the snapshots that are owed, takes them, and then lets the checkpoints go
//! that waited for them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tjnl_model::source::{Batch, Sink};
use tjnl_model::{Fault, Response, TableChange};

use crate::catalog::Catalog;
use crate::installation::Sql;
use crate::lsn::Lsn;
use crate::review::Timing;
use crate::snapshot::{Delivery, Snapshot};
use crate::snapshot_job::{SNAPSHOT, Sent, SnapshotJob, wanted_by};
use crate::source::{BATCH_BYTES, Flow};
use crate::{check, continuity, discrepancies, hold, status};

/// A migration is many statements, so a table waits until the catalog has been quiet this long.
const QUIET: Duration = Duration::from_secs(3);
/// It waits no longer than this, however busy the catalog stays.
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// After so many snapshots in a row have left something owed, nothing waits for the next.
const MAX_ROUNDS: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// How often to ask what a snapshot's slot waits for.
const ASK_EVERY: Duration = Duration::from_millis(500);
const WARN_AFTER: Duration = Duration::from_secs(5);
const MAX_TROUBLES: usize = 20;

#[derive(Default)]
pub(crate) struct Resender {
    taking: Option<SnapshotInProgress>,
    /// Whether the caller of the last `settle` was waiting, which a round of snapshots outlasts.
    is_urgent: bool,
    owed_since: Option<Instant>,
    rounds: u32,
    retry_at: Option<Instant>,
    /// How many checkpoints and requests were waiting at the last turn.
    awaited: usize,
    /// Nothing more can be done for now.
    is_done: bool,
    doubt_at: Option<Instant>,
}

struct SnapshotInProgress {
    snapshot: Snapshot,
    /// What it sends, and the catalog at its point, once the stream has reached that.
    job: Option<(SnapshotJob, Catalog)>,
    started: Instant,
    asked_at: Instant,
    has_warned: bool,
    /// Its point is known to lie beyond this.
    may_pass: Lsn,
    is_starved: bool,
    is_read: bool,
}

impl Resender {
    pub(crate) fn is_at_rest(&self) -> bool {
        self.taking.is_none()
    }

    /// Does what is due between two transactions. `is_urgent` says that somebody waits for that.
    pub(crate) fn settle(
        &mut self,
        flow: &mut Flow,
        is_urgent: bool,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        self.is_urgent = is_urgent;
        if self.taking.is_some() {
            return Ok(());
        }
        let (watch, position) = (&mut flow.watch, &flow.transactions.position);
        let waiting = position.waiting_checkpoints.len();
        let asked = position.requests.iter().filter(|request| !request.is_stuck).count();
        if waiting + asked > std::mem::replace(&mut self.awaited, waiting + asked) {
            (self.rounds, self.retry_at) = (0, None);
            // A table that was locked at the last try may be free by now.
            watch.keeper.retry_now();
        }
        if waiting > 0 {
            watch.probe()?;
            watch.place()?;
        }
        let is_urgent = is_urgent || waiting > 0 || asked > 0;
        let job = self.find_job(flow, is_urgent, sink)?;
        let is_current = flow.watch.settled_horizon().is_some() && !flow.watch.keeper.is_trying();
        let has_given_up = self.rounds >= MAX_ROUNDS && !flow.transactions.position.first_snapshot;
        let owed_for = self.owed_since.get_or_insert_with(Instant::now).elapsed();
        self.is_done = has_given_up || job.is_none() && (is_current || owed_for > LONGEST_DELAY);
        self.note_troubles(flow, has_given_up);
        let Flow { watch, transactions, .. } = flow;
        for request in transactions.position.requests.iter_mut().filter(|_| self.is_done) {
            transactions.has_news |= !std::mem::replace(&mut request.is_stuck, true);
        }
        if self.is_done && waiting > 0 {
            let latest = [watch.latest.clone()];
            let stale =
                discrepancies::stale(&transactions.position, &latest, Timing::Loose, watch)?;
            discrepancies::release_checkpoints(&mut transactions.position, &stale, sink)?;
            (transactions.has_news, self.awaited) = (true, 0);
        }
        let Some(job) = job else {
            (self.rounds, self.retry_at) = (0, None);
            self.owed_since = self.owed_since.filter(|_| !self.is_done);
            return Ok(());
        };
        let is_quiet = watch.changed_at.elapsed() >= QUIET || owed_for >= LONGEST_DELAY;
        if (is_urgent || is_quiet) && self.retry_at.is_none_or(|at| at <= Instant::now()) {
            self.begin(job, flow, sink)?;
        }
        Ok(())
    }

    /// Reads from the stream, or from the snapshot that is under way.
    pub(crate) fn go_on(&mut self, flow: &mut Flow, sink: &mut dyn Sink) -> Result<Batch, Fault> {
        let mut batch = Batch::default();
        let Some(mut taking) = self.taking.take() else {
            batch.idle = flow.follow(None, sink)?;
            return Ok(batch);
        };
        let delivery = taking.go_on(flow, &mut batch, sink)?;
        batch.snapshot = Some(taking.snapshot.progress);
        let Flow { watch, transactions, .. } = flow;
        match (delivery, taking.job.take()) {
            (Delivery::More | Delivery::Starved, job) => {
                self.taking = Some(SnapshotInProgress { job, ..taking })
            }
            (delivery, job) => {
                let SnapshotInProgress { snapshot: Snapshot { sent, .. }, .. } = taking;
                if let Some((job, catalog)) = job {
                    let (position, relations) =
                        (&mut transactions.position, &mut transactions.relations);
                    match delivery {
                        Delivery::Done => {
                            job.finish(&sent, position, (watch, &mut relations.layouts), sink)
                        }
                        _ => sink.rollback(SNAPSHOT),
                    }?;
                    relations.forget_routes();
                    transactions.has_news = true;
                    watch.start_over(catalog)?;
                }
                self.end_round();
                // A checkpoint that waited takes its place here, before the stream goes on.
                if flow.transactions.is_at_boundary() {
                    self.settle(flow, self.is_urgent, sink)?;
                }
            }
        }
        Ok(batch)
    }

    /// Waits for the snapshot, if that is what there is to wait for.
    pub(crate) fn wait(&mut self, at_most: Duration) -> Result<bool, Fault> {
        match self.taking.as_mut().filter(|taking| taking.is_starved) {
            Some(taking) => taking.snapshot.wait(at_most).map(|_| true),
            None => Ok(false),
        }
    }

    /// Once nothing more can be done, the tables that a replay does not give or a request still lacks.
    pub(crate) fn outcome(&self, flow: &Flow) -> Option<Vec<TableChange>> {
        (self.is_done && self.taking.is_none()).then(|| undone(flow))
    }

    /// Reports what needs no snapshot, and finds the next one.
    fn find_job(
        &mut self,
        flow: &mut Flow,
        is_urgent: bool,
        sink: &mut dyn Sink,
    ) -> Result<Option<SnapshotJob>, Fault> {
        let Flow { watch, transactions, .. } = flow;
        let position = &mut transactions.position;
        if !position.owes_snapshot() {
            return Ok(None);
        }
        hold::check(watch, position)?;
        // A look may have more to say of the same table.
        let is_ripe = is_urgent || watch.changed_at.elapsed() >= QUIET;
        if is_ripe && !position.first_snapshot && watch.settled_horizon().is_some() {
            watch.probe()?;
            if watch.settled_horizon().is_some()
                && discrepancies::report(&mut position.ledger, &watch.installation.scope, sink)?
            {
                transactions.relations.forget_routes();
                transactions.has_news = true;
            }
        }
        // A right that lets us read a table may have been granted.
        if self.doubt_at.is_none_or(|at| at <= Instant::now()) {
            self.doubt_at = Some(Instant::now() + LONGEST_PAUSE);
            watch.doubt();
        }
        Ok(SnapshotJob::next(position, &watch.latest, &watch.installation.scope))
    }

    fn begin(
        &mut self,
        job: SnapshotJob,
        flow: &mut Flow,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        let Flow { watch, transactions, .. } = flow;
        let (position, now) = (&mut transactions.position, Instant::now());
        if job.tables.is_empty() && !position.first_snapshot {
            // A look that is on its way may show that another table has taken the name.
            if watch.settled_horizon().is_some() {
                let layouts = &mut transactions.relations.layouts;
                job.finish(&Sent::new(), position, (watch, layouts), sink)?;
                transactions.has_news = true;
                return self.settle(flow, self.is_urgent, sink);
            }
            if self.owed_since.is_some_and(|since| since.elapsed() < LONGEST_DELAY) {
                return Ok(());
            }
        }
        let lacks = check::server(&mut watch.sql, &watch.installation)?.for_snapshots;
        if position.first_snapshot {
            check::refuse(&lacks)?;
        } else if !lacks.is_empty() {
            self.end_round();
            return Ok(());
        }
        self.taking = Some(SnapshotInProgress {
            snapshot: Snapshot::begin(&watch.installation)?,
            job: None,
            started: now,
            asked_at: now,
            has_warned: false,
            may_pass: Lsn(0),
            is_starved: false,
            is_read: false,
        });
        Ok(())
    }

    fn end_round(&mut self) {
        let pause = (FIRST_PAUSE * (1 << self.rounds.min(10))).min(LONGEST_PAUSE);
        self.retry_at = Some(Instant::now() + pause);
        (self.rounds, self.owed_since) = (self.rounds.saturating_add(1), None);
    }

    fn note_troubles(&self, flow: &mut Flow, has_given_up: bool) {
        let unsent = if has_given_up { undone(flow) } else { Vec::new() };
        let unsent = unsent.into_iter().map(|change| {
            format!("{change}. It could not be sent yet, as when it stays locked or keeps changing")
        });
        let troubles: Vec<_> =
            flow.watch.keeper.troubles().chain(unsent).take(MAX_TROUBLES).collect();
        if flow.transactions.position.troubles != troubles {
            (flow.transactions.position.troubles, flow.transactions.has_news) = (troubles, true);
        }
    }
}

impl SnapshotInProgress {
    fn go_on(
        &mut self,
        flow: &mut Flow,
        batch: &mut Batch,
        sink: &mut dyn Sink,
    ) -> Result<Delivery, Fault> {
        self.is_starved = false;
        let position = &flow.transactions.position;
        let is_withdrawn = match &self.job {
            Some((job, _)) => {
                job.request.is_some() && !position.requests.iter().any(|r| job.serves(r))
            }
            None => !position.owes_snapshot(),
        };
        if is_withdrawn {
            return Ok(Delivery::Spoiled);
        }
        let Some(point) = self.snapshot.point()? else {
            // The point is not known yet, and the stream must not pass it.
            self.ask_why_it_waits(flow)?;
            self.is_starved = flow.transactions.has_reached(self.may_pass);
            batch.idle = self.is_starved || flow.follow(Some(self.may_pass), sink)?;
            return Ok(Delivery::More);
        };
        if self.job.is_none() {
            if !flow.transactions.has_reached(point) {
                batch.idle = flow.follow(Some(point), sink)?;
                return Ok(Delivery::More);
            }
            if !flow.transactions.is_at_boundary() || flow.transactions.position.has_read(point) {
                return Ok(Delivery::Spoiled);
            }
            if !self.plan(point, flow, sink)? {
                return Ok(Delivery::Spoiled);
            }
        }
        let delivery = self.snapshot.deliver(BATCH_BYTES, &mut flow.watch, sink)?;
        if delivery == Delivery::Done && !std::mem::replace(&mut self.is_read, true) {
            // It may have been withdrawn a moment ago, which the next turn finds.
            return flow.watch.probe().map(|()| Delivery::More);
        }
        self.is_starved = delivery == Delivery::Starved;
        batch.idle = self.is_starved;
        Ok(delivery)
    }

    /// Enters the catalog at the point, and chooses the tables by it. Says whether there is a job.
    fn plan(&mut self, point: Lsn, flow: &mut Flow, sink: &mut dyn Sink) -> Result<bool, Fault> {
        let Flow { watch, transactions, .. } = flow;
        let catalog = self.snapshot.catalog(&watch.installation)?;
        let (now, then) = (catalog.heading.publication, transactions.position.publication);
        continuity::verify_publication(&watch.installation, now, then)?;
        transactions.position.lsn = transactions.position.lsn.max(point);
        transactions.enter(watch, &catalog, Timing::Exact)?;
        let Some(job) =
            SnapshotJob::next(&transactions.position, &catalog, &watch.installation.scope)
        else {
            return watch.start_over(catalog).map(|()| false);
        };
        let tables = catalog.tables.iter().filter(|table| job.tables.contains(&table.oid));
        let ledger = &transactions.position.ledger;
        let tables = tables.filter_map(|table| Some((table, &ledger.get(table.oid)?.form)));
        self.snapshot.plan(tables, watch, &mut transactions.relations.layouts)?;
        job.foretell(&transactions.position, sink);
        self.job = Some((job, catalog));
        Ok(true)
    }

    /// While the slot waits for a transaction, its point lies beyond the present end of the log, so the
    /// other tables' changes need not wait too.
    fn ask_why_it_waits(&mut self, flow: &mut Flow) -> Result<(), Fault> {
        if self.asked_at.elapsed() < ASK_EVERY {
            return Ok(());
        }
        self.asked_at = Instant::now();
        let watch = &mut flow.watch;
        let end = watch.sql.row("SELECT pg_current_wal_flush_lsn()")?.parse(0)?;
        let Some(awaited) = status::awaited_by(&mut watch.sql, self.snapshot.pid)? else {
            return Ok(());
        };
        self.may_pass = end;
        if self.started.elapsed() >= WARN_AFTER && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("a snapshot waits for {awaited} to end");
        }
        Ok(())
    }
}

/// What is owed or asked for and not sent, and what is in scope and not captured.
fn undone(flow: &Flow) -> Vec<TableChange> {
    let (position, catalog): (_, &Arc<Catalog>) = (&flow.transactions.position, &flow.watch.latest);
    let (ledger, scope) = (&position.ledger, &flow.watch.installation.scope);
    let owed = discrepancies::owed(ledger).filter(|(change, is_accepted)| {
        let response = scope.response(change.schema.as_deref(), &change.table, *is_accepted);
        !change.by_policy || response != Response::Report
    });
    let asked = position.requests.iter().flat_map(|request| wanted_by(request, position));
    let asked = asked
        .filter_map(|oid| Some(ledger.get(oid)?.form.name.change("its snapshot was asked for")));
    let outside =
        catalog.tables.iter().filter(|t| check::is_candidate(scope, t) && !t.is_published());
    let outside = outside.map(|table| {
        let obstacles = crate::publication::obstacles(
            &flow.watch.installation,
            flow.watch.keeper.role(),
            table,
        );
        let why =
            obstacles.first().map_or("it could not be published yet".to_owned(), check::describe);
        crate::form::Name::of(table).change(why)
    });
    discrepancies::once_each(owed.map(|(change, _)| change).chain(asked).chain(outside))
}
