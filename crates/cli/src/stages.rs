//! Putting a system's stages together.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, bail};
use serde::Serialize;
use tjnl_assembler::{Capture, Progress};
use tjnl_distributor::Distributor;
use tjnl_extractor::{Schedule, Summary};
use tjnl_fs::RealFs;
use tjnl_journal::{Journal, JournalWriter};
use tjnl_model::source::Source;
use tjnl_model::stage::{Stage, SystemClock};
use tjnl_model::{Fault, FaultKind, TableChange};
use tjnl_pipeline::{Ending, Pipeline};

use crate::config::{Config, Text};
use crate::exit::{completed, usage};
use crate::output::{count, some_of};
use crate::progress::{Backlog, Bar, Gauge};
use crate::sources::SourceUrl;
use crate::system::{System, started};
use crate::vitals::{Recorder, StageId};
use crate::{signals, stores};

pub(crate) const JOURNAL_FULL: &str = "the journal is at its max_journal_size, and the rest waits in \
                                       the database; `tjnl run --once` passes it on";

const SCOPE_CHANGED: &str = "what the configuration captures has changed since it was read; nothing \
                             is lost, so start tjnl again";

/// What capture has journaled, over all the times that it was opened.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Totals {
    transactions: AtomicU64,
    changes: AtomicU64,
    checkpoints: AtomicU64,
    /// Read, and not yet journaled.
    #[serde(skip)]
    open_changes: AtomicU64,
    /// What the source last said, once it had caught up.
    #[serde(skip)]
    stale_tables: Mutex<Vec<TableChange>>,
}

/// Who captures.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    /// One who waits for a command that captures for a request.
    Awaited,
    /// Such a command.
    Held,
}

impl Totals {
    fn checkpoints(&self) -> u64 {
        self.checkpoints.load(Relaxed)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.transactions.load(Relaxed) + self.checkpoints() == 0
    }

    /// Fails if the source has caught up with tables that a replay does not give.
    pub(crate) fn refuse_stale(&self) -> Result<()> {
        let stale = self.stale_tables.lock().unwrap_or_else(PoisonError::into_inner);
        if !stale.is_empty() {
            let total = stale.len() as u64;
            let named = stale.iter().map(|it| format!("{} ({})", it.qualified_name(), it.what));
            bail!(
                "all else is done, but a replay does not give {}: {}. Remove the cause and run \
                 `tjnl run --once`, or leave such a table out of `tables`",
                count(total, "table"),
                some_of(named, total),
            );
        }
        Ok(())
    }

    pub(crate) fn describe(&self) -> String {
        format!(
            "captured {}, {}, {}",
            count(self.transactions.load(Relaxed), "transaction"),
            count(self.changes.load(Relaxed), "change"),
            count(self.checkpoints(), "checkpoint"),
        )
    }
}

impl System {
    /// Adds a stage whose state is recorded, and whose backlog a terminal is shown.
    pub(crate) fn add_stage<'a>(
        &self,
        pipeline: &mut Pipeline<'a>,
        stage: StageId,
        mut gauge: Option<Gauge<'a>>,
        open: impl FnMut() -> Result<Box<dyn Stage>, Fault> + Send + 'a,
    ) {
        let mut recorder = Recorder::new(&stage, &self.config);
        pipeline.add_observed(stage.role, stage.title, open, move |state| {
            recorder.observe(state);
            gauge.iter_mut().for_each(|gauge| gauge.observe(state));
        });
    }

    /// A gauge of what waits in the queue that a stage takes from.
    pub(crate) fn queue_gauge<'a>(&'a self, stage: &StageId) -> Option<Gauge<'a>> {
        let queue = stage.queue.clone()?;
        let measure = move || Some(Backlog::Bytes(self.queues.status(&queue).ok()?.bytes));
        Some(Gauge::local(&stage.title, measure))
    }

    /// The capture stage for a source that is open at the writer's position.
    pub(crate) fn capture(
        &self,
        source: Box<dyn Source>,
        writer: JournalWriter,
        totals: &Arc<Totals>,
    ) -> Capture {
        let (fs, clock) = (Arc::new(RealFs), Arc::new(SystemClock));
        let of_source = totals.clone();
        let (totals, mut bar, mut seen) =
            (totals.clone(), Bar::new("snapshot"), Progress::default());
        Capture::new(source, Box::new(writer), fs, &self.config.state_dir, clock)
            .scope(self.config.scope.clone())
            .observe_stale_tables(move |now| {
                let stale = of_source.stale_tables.lock();
                now.clone_into(&mut stale.unwrap_or_else(PoisonError::into_inner));
            })
            .observe(move |now| {
                bar.show_snapshot(now.snapshot);
                totals.transactions.fetch_add(now.transactions - seen.transactions, Relaxed);
                totals.changes.fetch_add(now.changes - seen.changes, Relaxed);
                totals.checkpoints.fetch_add(now.checkpoints - seen.checkpoints, Relaxed);
                let open_changes = if now.snapshot.is_some() { 0 } else { now.open_changes };
                totals.open_changes.store(open_changes, Relaxed);
                seen = *now;
            })
    }

    /// Adds capture from the database. The feed is captured by `tjnl feed` instead.
    pub(crate) fn add_capture<'a>(
        &'a self,
        pipeline: &mut Pipeline<'a>,
        totals: &'a Arc<Totals>,
    ) -> Result<()> {
        self.add_capture_as(Turn::Awaited, pipeline, totals)
    }

    fn add_capture_as<'a>(
        &'a self,
        turn: Turn,
        pipeline: &mut Pipeline<'a>,
        totals: &'a Arc<Totals>,
    ) -> Result<()> {
        if self.config.source()?.is_none_or(|source| source == SourceUrl::Feed) {
            return Ok(());
        }
        let journal = self.started_journal()?;
        let stage = StageId::capture();
        let gauge = Gauge::remote(&stage.title, self.source_backlog(journal.clone(), totals));
        self.add_stage(pipeline, stage, Some(gauge), move || {
            let mut writer = {
                let _turn = (turn == Turn::Awaited).then(|| self.await_turn());
                journal.writer().map_err(|fault| self.explain(fault))?
            };
            let mut admin = self.admin(&journal)?.ok_or_else(|| usage("the source is a feed"))?;
            let position = started(writer.source_position())?.to_vec();
            let (path, scope) = (self.config.path.clone(), self.config.scope.clone());
            let read_scope = move || Ok(Config::parse(Text::read(&path)?)?.scope);
            let read_again = read_scope.clone();
            // Opening a source fits the database to the scope, and would undo what a newer one asked for.
            let refuse_older = move || match read_again()? != scope {
                true => Err(Fault::new(FaultKind::Failed, SCOPE_CHANGED)),
                false => Ok(()),
            };
            refuse_older()?;
            let source = self.open_source(&mut *admin, &mut writer)?;
            let capture = self.capture(source, writer, totals).check_scope_with(read_scope);
            Ok(Box::new(capture.reopen_with(position, move |position| {
                refuse_older().and_then(|()| admin.open(position))
            })))
        });
        Ok(())
    }

    /// Captures until it has caught up or the journal is full, for a command that holds the turn.
    pub(crate) fn capture_in_turn(&self) -> Result<Ending> {
        let totals = Arc::default();
        let mut pipeline = Pipeline::new(signals::stop());
        self.add_capture_as(Turn::Held, &mut pipeline, &totals)?;
        Ok(pipeline.run_once()?)
    }

    /// Captures from the database until it has caught up.
    pub(crate) fn capture_once(&self) -> Result<Arc<Totals>> {
        self.capture_at_least(|| Ok(false))
    }

    /// As [`capture_once`](Self::capture_once), but a full journal is no failure if what was wanted
    /// `is_done`.
    pub(crate) fn capture_at_least(
        &self,
        is_done: impl FnOnce() -> Result<bool, Fault>,
    ) -> Result<Arc<Totals>> {
        let totals = Arc::default();
        let mut pipeline = Pipeline::new(signals::stop());
        self.add_capture(&mut pipeline, &totals)?;
        match pipeline.run_once()? {
            Ending::Blocked(_) if is_done()? => {}
            Ending::Blocked(_) => bail!(JOURNAL_FULL),
            ending => completed(ending)?,
        }
        Ok(totals)
    }

    /// Measures what waits in the database. Counting changes is slow, so for as long as capture moves
    /// on, the last count is counted down instead.
    fn source_backlog<'a>(
        &'a self,
        journal: Journal,
        totals: &'a Totals,
    ) -> impl FnMut() -> Option<Backlog> + Send + 'a {
        let (mut goal, mut last_read) = (0_u64, 0);
        move || {
            let journaled = totals.changes.load(Relaxed);
            let read = journaled + totals.open_changes.load(Relaxed);
            if std::mem::replace(&mut last_read, read) == read || read >= goal {
                let position = journal.status().ok()?.source_position?;
                let lag = self.admin(&journal).ok()??.lag(&position).ok()?;
                let Some(changes) = lag.pending_changes else {
                    return lag.pending_bytes.map(Backlog::Bytes);
                };
                goal = journaled + changes;
            }
            Some(Backlog::Changes(goal.saturating_sub(read)))
        }
    }

    pub(crate) fn add_distribution<'a>(&'a self, pipeline: &mut Pipeline<'a>) -> Result<()> {
        let distributions = &self.config.distributions;
        if let Some(journal) = self.journal()? {
            self.retention_warnings(&journal)?.iter().for_each(|text| tracing::warn!("{text}"));
        }
        if distributions.is_empty() {
            return Ok(());
        }
        let journal = match self.journal()? {
            Some(journal) => journal,
            None => self.started_journal()?,
        };
        let journal = journal.kept_for(distributions.iter().map(|d| d.queue.as_str()));
        for distribution in distributions {
            let (journal, queue) = (journal.clone(), distribution.queue.as_str());
            let (stage, unread) = (StageId::distribute(queue), Arc::new(AtomicU64::new(0)));
            let seen = unread.clone();
            let gauge =
                Gauge::local(&stage.title, move || Some(Backlog::Bytes(seen.load(Relaxed))));
            self.add_stage(pipeline, stage, Some(gauge), move || {
                let system = self.config.system.as_str();
                self.queues.ensure_local(queue)?;
                let mut producer = self.queues.producer(queue, system)?;
                stores::check_fit(queue, &*producer, distribution.options.max_message_bytes)?;
                self.succeed(&journal, queue, &mut *producer)?;
                let (options, unread) = (distribution.options.clone(), unread.clone());
                let reader =
                    journal.reader(queue)?.observe(move |bytes| unread.store(bytes, Relaxed));
                let stage = Distributor::new(system, queue, options, Box::new(reader), producer)
                    .map_err(|fault| {
                        let fault = self.mention_absence(&journal, queue, fault);
                        stores::mention_namesake(&self.queues, queue, system, fault)
                    })?;
                Ok(Box::new(stage))
            });
        }
        Ok(())
    }

    /// Adds the `[[extract]]` sections. In a run that ends when it has caught up, a batch that is not
    /// full waits for that end, so that the files do not depend on timing.
    pub(crate) fn add_extraction<'a>(
        &'a self,
        pipeline: &mut Pipeline<'a>,
        once: bool,
        report: impl Fn(&Summary) + Clone + Send + 'static,
    ) {
        for extraction in &self.config.extractions {
            let (report, stage) = (report.clone(), StageId::extract(extraction.queue.as_str()));
            let gauge = self.queue_gauge(&stage);
            self.add_stage(pipeline, stage, gauge, move || {
                let extractor = self.extractor(&extraction.queue, extraction.whole)?;
                let extractor = extraction.format.apply(extractor);
                let every = if once { std::time::Duration::MAX } else { extraction.every };
                let (dir, clock) = (extraction.dir.clone(), Arc::new(SystemClock));
                Ok(Box::new(Schedule::new(extractor, dir, every, clock).observe(report.clone())))
            });
        }
    }
}
