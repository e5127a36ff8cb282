//! Putting a system's stages together.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use serde::Serialize;
use tjnl_assembler::{Capture, Progress};
use tjnl_distributor::Distributor;
use tjnl_extractor::{Schedule, Summary};
use tjnl_fs::RealFs;
use tjnl_journal::JournalWriter;
use tjnl_model::source::Source;
use tjnl_model::stage::SystemClock;
use tjnl_pipeline::{Pipeline, Role};

use crate::exit::{completed, usage};
use crate::output::count;
use crate::progress::SnapshotBar;
use crate::sources::SourceUrl;
use crate::system::{System, started};
use crate::{signals, stores};

/// What capture has journaled, over all the times that it was opened.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Totals {
    transactions: AtomicU64,
    changes: AtomicU64,
    checkpoints: AtomicU64,
}

impl Totals {
    pub(crate) fn checkpoints(&self) -> u64 {
        self.checkpoints.load(Relaxed)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.transactions.load(Relaxed) + self.checkpoints() == 0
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
    /// The capture stage for a source that is open at the writer's position.
    pub(crate) fn capture(
        &self,
        source: Box<dyn Source>,
        writer: JournalWriter,
        totals: &Arc<Totals>,
    ) -> Capture {
        let (fs, clock) = (Arc::new(RealFs), Arc::new(SystemClock));
        let (totals, mut bar, mut seen) =
            (totals.clone(), SnapshotBar::default(), Progress::default());
        Capture::new(source, Box::new(writer), fs, &self.config.state_dir, clock)
            .scope(self.config.scope.clone())
            .observe(move |now| {
                bar.show(now.snapshot);
                totals.transactions.fetch_add(now.transactions - seen.transactions, Relaxed);
                totals.changes.fetch_add(now.changes - seen.changes, Relaxed);
                totals.checkpoints.fetch_add(now.checkpoints - seen.checkpoints, Relaxed);
                seen = *now;
            })
    }

    /// Adds capture from the database. The feed is captured by `tjnl feed` instead.
    pub(crate) fn add_capture<'a>(
        &'a self,
        pipeline: &mut Pipeline<'a>,
        totals: &'a Arc<Totals>,
    ) -> Result<()> {
        if self.config.source()?.is_none_or(|source| source == SourceUrl::Feed) {
            return Ok(());
        }
        let journal = self.started_journal()?;
        pipeline.add(Role::Capture, "capture", move || {
            let writer = journal.writer()?;
            let mut admin = self.admin(&journal)?.ok_or_else(|| usage("the source is a feed"))?;
            let source = admin.open(started(writer.source_position())?)?;
            Ok(Box::new(self.capture(source, writer, totals)))
        });
        Ok(())
    }

    /// Captures from the database until it has caught up.
    pub(crate) fn capture_once(&self) -> Result<Arc<Totals>> {
        let totals = Arc::default();
        let mut pipeline = Pipeline::new(signals::stop());
        self.add_capture(&mut pipeline, &totals)?;
        completed(pipeline.run_once()?)?;
        Ok(totals)
    }

    pub(crate) fn add_distribution<'a>(&'a self, pipeline: &mut Pipeline<'a>) -> Result<()> {
        let distributions = &self.config.distributions;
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
            pipeline.add(Role::Distribute, format!("distribution to {queue}"), move || {
                let system = self.config.system.as_str();
                self.queues.ensure_local(queue).map_err(stores::fault)?;
                let mut producer = self.queues.producer(queue, system).map_err(stores::fault)?;
                stores::check_fit(queue, &*producer, distribution.options.max_message_bytes)?;
                self.succeed(&journal, queue, &mut *producer)?;
                let (options, reader) = (distribution.options.clone(), journal.reader(queue)?);
                let stage = Distributor::new(system, queue, options, Box::new(reader), producer)
                    .map_err(|fault| {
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
            let report = report.clone();
            pipeline.add(Role::Extract, format!("extraction of {}", extraction.queue), move || {
                let extractor = self.extractor(&extraction.queue, extraction.whole)?;
                let extractor = extraction.format.apply(extractor);
                let every = if once { std::time::Duration::MAX } else { extraction.every };
                let (dir, clock) = (extraction.dir.clone(), Arc::new(SystemClock));
                Ok(Box::new(Schedule::new(extractor, dir, every, clock).observe(report.clone())))
            });
        }
    }
}
