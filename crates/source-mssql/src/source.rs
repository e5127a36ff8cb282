//! The stream.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use tjnl_model::source::{Batch, Sink, Source};
use tjnl_model::stage::Wait;
use tjnl_model::{Fault, Table};

use crate::backlog::PAGE;
use crate::database::{Database, Failure, Fingerprint};
use crate::delivery::{Decoder, Delivery};
use crate::discrepancies::OperatorAnswer;
use crate::error::{Error, Result};
use crate::plan::{Plan, RecordedLayout};
use crate::position::{JournaledTx, MAX_ENTRIES, MssqlPosition};
use crate::review::{Review, explain};
use crate::select::{Extent, Selector};
use crate::sql::capture;

const POLL: Duration = Duration::from_millis(100);
/// How often an idle reader looks for failures and changed tables.
const GLANCE: Duration = Duration::from_secs(1);
/// How often the tables are compared in full, even if no date in the catalog has changed.
const SURVEY: Duration = Duration::from_secs(30);

pub(crate) struct MssqlSource {
    database: Database,
    selector: Selector,
    delivery: Delivery,
    decoder: Decoder,
    position: MssqlPosition,
    acknowledged: i64,
    /// Whether the last scan found the end of the backlog.
    drained: bool,
    unannounced: Vec<Table>,
    layouts: Vec<RecordedLayout>,
    failures: Vec<Failure>,
    fingerprint: Fingerprint,
    /// The revision of the ledger when the waiting reports were last listed.
    revision: Option<i64>,
    glanced: Instant,
    surveyed: Instant,
}

impl MssqlSource {
    pub(crate) fn open(mut database: Database, mut position: MssqlPosition) -> Result<Self> {
        let control = database.started()?;
        database.verify(&control, &position)?;
        // The position comes from the journal, so whatever it lists is safe there. The server may
        // still be running the last acknowledgement of a reader that was killed.
        database.acknowledge(control.acknowledged..=position.number, &position)?;
        position.entries.clear();
        for retired in database.layouts()?.iter().filter(|layout| !layout.is_current) {
            // A login that may not drop tables can capture all the same.
            let sweep = capture::sweep(&database.schema, retired.id);
            if let Err(error) = database.connection.execute(&sweep) {
                tracing::debug!("an empty table of rows was left in place: {error}");
            }
        }
        let mut source = Self {
            database,
            selector: Selector::new(PAGE),
            delivery: Delivery::default(),
            decoder: Decoder { layouts: HashMap::new(), key_base: position.key_base },
            acknowledged: position.number,
            position,
            drained: false,
            unannounced: Vec::new(),
            layouts: Vec::new(),
            failures: Vec::new(),
            fingerprint: (-1, None),
            revision: None,
            glanced: Instant::now(),
            surveyed: Instant::now(),
        };
        source.watch()?;
        Ok(source)
    }

    /// Finds more to deliver. The tables are looked at after the scan, so that nothing is delivered
    /// that a trigger copied after it had fallen behind its table.
    fn select(&mut self) -> Result<()> {
        let taken: HashSet<_> = self.position.entries.iter().map(|entry| entry.tx).collect();
        let selection = self.selector.step(&mut self.database, |tx| taken.contains(&tx))?;
        self.drained = selection.drained;
        if !selection.ready.is_empty() || self.glanced.elapsed() >= GLANCE {
            self.watch()?;
        }
        self.delivery.add(selection.ready);
        Ok(())
    }

    fn watch(&mut self) -> Result<()> {
        let fingerprint = self.database.fingerprint()?;
        if fingerprint != self.fingerprint || self.surveyed.elapsed() >= SURVEY {
            self.follow_tables()?;
            (self.fingerprint, self.surveyed) = (fingerprint, Instant::now());
        }
        let failures = self.database.failures()?;
        for failure in failures.iter().filter(|failure| !self.failures.contains(failure)) {
            tracing::warn!("{}", failure.describe(&self.layouts));
        }
        (self.failures, self.glanced) = (failures, Instant::now());
        Ok(())
    }

    /// Triggers are renewed even if capture is then held, since an old one may fail every write.
    fn follow_tables(&mut self) -> Result<()> {
        let database = &mut self.database;
        database.require_nesting()?;
        let (mut review, mut plan) = database.follow(true)?;
        if plan.renews_triggers {
            // A transaction of its own: it locks readers out too, and must outlast a failed snapshot.
            carry_out(database, &review, &plan)?;
            (review, plan) = database.follow(true)?;
        }
        let secrecy_hold = review.secrecy_hold(&database.schema);
        if secrecy_hold.is_none() {
            plan.settle(&database.schema, &database.owner.scope, OperatorAnswer::None);
        }
        if carry_out(database, &review, &plan)? {
            review.layouts = database.layouts()?;
            self.revision = None;
        }
        (self.delivery.uncaptured, self.layouts) = (review.uncaptured(), review.layouts);
        if let Some(hold) = secrecy_hold.or_else(|| database.table_hold(&plan.discrepancies)) {
            return Err(Error::Held(hold));
        }
        let is_revised =
            self.revision.replace(review.ledger.revision) != Some(review.ledger.revision);
        let reports = if is_revised { database.reports()? } else { Vec::new() };
        if !reports.is_empty() {
            // Another process may have made them since the review.
            self.layouts = database.layouts()?;
        }
        for recorded in &self.layouts {
            let table = recorded.layout.table()?;
            let entry = (recorded.layout.clone(), table.clone());
            if self.decoder.layouts.insert(recorded.id, entry).is_none() && recorded.is_current {
                self.unannounced.push(table);
            }
        }
        for report in reports {
            let change = self.decoder.table_change(&report)?;
            if self.position.entries.iter().all(|entry| entry.tx != report.tx) {
                self.delivery.awaited.insert(report.id, change);
            }
        }
        Ok(())
    }

    fn advance(&mut self, ended: &[Extent]) -> Vec<u8> {
        let position = &mut self.position;
        position.number += 1;
        for &Extent { tx, last, .. } in ended {
            position.entries.push(JournaledTx { tx, last, number: position.number });
            position.highest_key = position.highest_key.max(position.key_base + last);
        }
        position.to_bytes()
    }
}

/// Says whether there was anything to do.
fn carry_out(database: &mut Database, review: &Review, plan: &Plan) -> Result<bool> {
    let script = database.script(review, plan)?;
    if script.0.is_empty() {
        return Ok(false);
    }
    database.connection.execute(&script.batch()).map_err(|e| explain(e, &review.layouts))?;
    plan.news.iter().for_each(|news| tracing::warn!("{news}"));
    Ok(true)
}

impl Source for MssqlSource {
    fn read(&mut self, sink: &mut dyn Sink) -> Result<Batch, Fault> {
        let mut batch = Batch::default();
        // A scan can select a page of transactions and a checkpoint's.
        let has_room = self.position.entries.len() + PAGE < MAX_ENTRIES;
        if self.delivery.is_empty() && has_room {
            self.select()?;
        }
        self.unannounced.drain(..).try_for_each(|table| sink.table(&table))?;
        if !self.delivery.is_empty() {
            let ended = self.delivery.step(&mut self.database, &self.decoder, sink)?;
            batch.position = (!ended.is_empty()).then(|| self.advance(&ended));
        }
        let is_settled = self.delivery.is_empty() && self.delivery.awaited.is_empty();
        batch.idle = self.delivery.is_empty() && (self.drained && is_settled || !has_room);
        batch.caught_up = self.selector.caught_up() && is_settled;
        if batch.caught_up {
            batch.stale_tables.clone_from(&self.delivery.uncaptured);
        }
        batch.snapshot = self.delivery.snapshot;
        Ok(batch)
    }

    fn acknowledge(&mut self, position: &[u8]) -> Result<(), Fault> {
        let position = MssqlPosition::parse(position)?;
        if position.number > self.acknowledged {
            self.database.acknowledge(self.acknowledged..=self.acknowledged, &position)?;
            self.acknowledged = position.number;
            self.position.entries.retain(|entry| entry.number > position.number);
        }
        Ok(())
    }

    fn wait(&mut self, at_most: Duration) -> Result<Wait, Fault> {
        Ok(Wait::PollAfter(at_most.min(POLL)))
    }
}
