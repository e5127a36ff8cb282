//! Making files of a queue: as a stage of a run, or as a job.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tjnl_extractor::cut::Stop;
use tjnl_extractor::{Extractor, History, Listed, OwedAnnouncements, Resolve, Schedule, Target};
use tjnl_model::{Checkpoint, Fault, FaultKind, Remedy};
use tjnl_pipeline::Ending;

use crate::config::{Extraction, Format};
use crate::faults::require_caught_up;
use crate::names::QueueName;
use crate::period::{PeriodJob, Report, undistributed_hint};
use crate::stage::Opener;
use crate::stage_id::StageId;
use crate::storages::Storages;
use crate::system::System;
use crate::vitals::Recorder;

/// How much a job extracts, and where to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Extent {
    /// One batch, as this file, which must not exist.
    OneBatch(PathBuf),
    /// Batches in this directory, until the queue is drained.
    Drain(PathBuf),
    /// Batches up to a checkpoint. With an id, a period that has been passed is listed again.
    Until {
        /// Where the batches go.
        dir: PathBuf,
        /// The checkpoint.
        checkpoint: Checkpoint,
        /// How long to wait for it.
        timeout: Duration,
    },
}

/// What a job extracts. Start from [`ExtractOptions::new`] and set the fields that apply.
#[derive(Clone)]
#[non_exhaustive]
pub struct ExtractOptions {
    /// How much, and where to.
    pub extent: Extent,
    /// The format of the batches.
    pub format: Format,
    /// Whether a transaction stays in one batch, however large it is.
    pub whole: bool,
    /// Whether a file gets a manifest. A directory always has one.
    pub manifest: bool,
    /// What became of an interrupted batch whose file is gone.
    pub resolve: Option<Resolve>,
    /// Patterns of the columns to sum. The default is those of the queue's extraction, if it has one,
    /// and else those of its last batch.
    pub totals: Option<Vec<String>>,
}

/// What a job came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extracted {
    /// It has reported batches.
    Batches,
    /// The queue had nothing for it, and no file was made.
    Nothing,
}

impl Extent {
    /// The file or the directory.
    fn place(&self) -> &Path {
        let (Self::OneBatch(path) | Self::Drain(path) | Self::Until { dir: path, .. }) = self;
        path
    }
}

impl ExtractOptions {
    /// Batches with manifests, which may cut a transaction that exceeds their limits.
    pub fn new(extent: Extent, format: Format) -> Self {
        Self { extent, format, whole: false, manifest: true, resolve: None, totals: None }
    }
}

impl System {
    /// Takes transactions from a queue into files, and tells `report` of each batch. How that ends
    /// is kept for the system's status.
    pub fn extract(
        &self,
        queue: &QueueName,
        options: &ExtractOptions,
        report: impl FnMut(Listed) -> Result<(), Fault> + Send + 'static,
    ) -> Result<Extracted, Fault> {
        let extracted = self.extraction_job(queue, options, Box::new(report));
        // A job that fails may have published batches too.
        let hooks = self.run_owed_hooks(queue, options.extent.place());
        let result = extracted.and_then(|extracted| hooks.map(|()| extracted));
        Recorder::new(&StageId::extract(queue.as_str()), self).conclude(result.as_ref().err());
        result
    }

    /// A stage for each extraction. In a run that ends when it has caught up, a batch that is not full
    /// waits for that end, so that the files do not depend on timing.
    pub(crate) fn extraction_stages(&self, once: bool) -> Vec<Opener> {
        let stage = |extraction: Extraction| {
            let (system, id) = (self.clone(), StageId::extract(extraction.queue.as_str()));
            let backlog = self.queue_backlog(extraction.queue.as_str());
            let open = move || {
                let Extraction { queue, dir, format, whole, every, .. } = &extraction;
                let mut extractor = format.apply(system.extractor(queue, dir, *whole)?);
                extractor.owe_announcements(system.hooks(queue).is_some())?;
                let every = if once { Duration::MAX } else { *every };
                let (clock, observer) = (system.host.clock.clone(), system.host.observer.clone());
                let mut schedule = Schedule::new(extractor, dir.clone(), every, clock);
                if let Some(announcer) = system.announcer(queue)? {
                    schedule = schedule.announce(announcer)?;
                }
                Ok(Box::new(schedule.observe(move |batch| observer.published(batch))) as _)
            };
            Opener::new(id, open).backlog(backlog)
        };
        self.config.extractions.iter().cloned().map(stage).collect()
    }

    /// Takes a queue's consumer role, for batches that go to `place`.
    fn extractor(&self, queue: &QueueName, place: &Path, whole: bool) -> Result<Extractor, Fault> {
        let storage = self.host.storage(place)?;
        let name = self.find_queue(queue)?;
        let mut consumer = self.queues.consumer(&name)?;
        let unsettled = History::parse(consumer.state())?.unsettled;
        let elsewhere =
            unsettled.filter(|it| Storages::scheme_of(it) != Storages::scheme_of(place));
        if let Some(storage) = elsewhere.and_then(|path| self.host.storage(&path).ok()) {
            // Only the storage that an interrupted batch went to can tell what became of it.
            let there = Extractor::with_storage(self.name(), &name, consumer, storage)?;
            if let Err(fault) = there.clock(self.host.clock.clone()).settle() {
                tracing::warn!("{fault}");
            }
            consumer = self.queues.consumer(&name)?;
        }
        let mut extractor = Extractor::with_storage(self.name(), &name, consumer, storage)?;
        extractor = self.with_totals(extractor, queue);
        if self.hooks(queue).is_some() {
            extractor.owe_announcements(true)?;
        }
        Ok(extractor.limits(self.config.limits.whole(whole)).clock(self.host.clock.clone()))
    }

    fn extraction_job(
        &self,
        queue: &QueueName,
        options: &ExtractOptions,
        mut report: Report,
    ) -> Result<Extracted, Fault> {
        let extractor =
            self.extractor(queue, options.extent.place(), options.whole).map(|extractor| {
                let progress =
                    self.host.observer.messages(&|| self.queues.status(queue.as_str()).ok());
                let extractor = options.format.apply(extractor).manifest(options.manifest);
                let extractor = options.totals.iter().fold(extractor, Extractor::totals);
                options.resolve.into_iter().fold(extractor.observe(progress), Extractor::resolve)
            });
        let is_busy = extractor.as_ref().is_err_and(|fault| fault.kind() == FaultKind::Busy);
        let scheduled = self.config.extraction(queue).filter(|_| is_busy);
        let extractor = extractor.map_err(|fault| scheduled.into_iter().fold(fault, left_to_run));
        match &options.extent {
            Extent::OneBatch(file) => self.one_batch(queue, extractor?, file, &mut report),
            Extent::Drain(dir) => self.drain(queue, extractor?, dir, &mut report),
            Extent::Until { dir, checkpoint, timeout } => {
                let job =
                    PeriodJob { system: self, queue, dir, goal: checkpoint, timeout: *timeout };
                // A run sums only what its own extraction names.
                let asked = options.totals.as_ref();
                let sums_alike =
                    asked.is_none_or(|it| scheduled.is_some_and(|run| run.totals == *it));
                match is_busy && sums_alike && job.can_follow_run()? {
                    true => job.follow_run(report)?,
                    false => job.extract(extractor?, report)?,
                }
                Ok(Extracted::Batches)
            }
        }
    }

    fn run_owed_hooks(&self, queue: &QueueName, place: &Path) -> Result<(), Fault> {
        let Some(announcer) = self.announcer(queue)? else { return Ok(()) };
        let mut owed = match self.extractor(queue, place, false) {
            // Whoever has the queue owes them.
            Err(fault) if fault.kind() == FaultKind::Busy => return Ok(()),
            extractor => OwedAnnouncements::new(extractor?, announcer),
        };
        let ending = tjnl_pipeline::drive(&mut owed, &self.host.heed_stop(), None);
        let advice = ". The batch is published, and the next extraction runs its hooks again";
        require_caught_up(ending.map_err(|fault| fault.with_advice(advice))?)
    }

    fn one_batch(
        &self,
        queue: &QueueName,
        mut extractor: Extractor,
        file: &Path,
        report: &mut Report,
    ) -> Result<Extracted, Fault> {
        // From here a stop lets the batch finish, so that no temporary file is left.
        self.host.heed_stop();
        if self.report_settled(&mut extractor, report, |_| file.to_owned())? {
            return Ok(Extracted::Batches);
        }
        match extractor.extract(&Target::File(file.to_owned()))? {
            Some(batch) => report(Listed::Batch(batch)).map(|()| Extracted::Batches),
            None => self.explain_nothing(queue, &mut extractor),
        }
    }

    fn drain(
        &self,
        queue: &QueueName,
        mut extractor: Extractor,
        dir: &Path,
        report: &mut Report,
    ) -> Result<Extracted, Fault> {
        let (target, stop) = (Target::Dir(dir.to_owned()), self.host.heed_stop());
        let has_settled = self.report_settled(&mut extractor, report, |name| dir.join(name))?;
        let mut has_published = false;
        while let Some(batch) = extractor.extract(&target)? {
            // Under a busy writer there is always a little more, so this must end somewhere. But the
            // first batch may be an interrupted one, which keeps its `stop` whatever has come since.
            let is_drained = matches!(batch.stop, Stop::Drained | Stop::Incomplete);
            report(Listed::Batch(batch))?;
            if std::mem::replace(&mut has_published, true) && is_drained {
                break;
            }
            if stop.is_requested() {
                require_caught_up(Ending::Stopped)?;
            }
        }
        match has_published || has_settled {
            true => Ok(Extracted::Batches),
            false => self.explain_nothing(queue, &mut extractor),
        }
    }

    /// Settles an interrupted extraction. If its batch lies where this job was asked to put one, the
    /// caller that is trying again has never heard of it, so it is reported now.
    fn report_settled(
        &self,
        extractor: &mut Extractor,
        report: &mut Report,
        asked: impl FnOnce(&OsStr) -> PathBuf,
    ) -> Result<bool, Fault> {
        let Some(mut batch) = extractor.settle()? else { return Ok(false) };
        let asked = asked(batch.path.file_name().unwrap_or_default());
        let storage = self.host.storage(&asked)?;
        let exists = storage.kind(&asked).is_ok_and(|kind| kind.is_some());
        let is_there = exists && storage.is_same_place(&asked, &batch.path);
        if is_there {
            batch.path = asked;
            report(Listed::Batch(batch))?;
        }
        Ok(is_there)
    }

    fn explain_nothing(
        &self,
        queue: &QueueName,
        extractor: &mut Extractor,
    ) -> Result<Extracted, Fault> {
        let hint = match extractor.plan()?.stop {
            Stop::Incomplete => " (its first transaction has not fully arrived)".to_owned(),
            _ if self.waits_undistributed(queue) => format!(" ({})", undistributed_hint()),
            _ => String::new(),
        };
        tracing::info!("nothing to extract from {queue}{hint}");
        Ok(Extracted::Nothing)
    }
}

/// Adds to the fault of a role that is taken that a run may have it, and how a job can follow that.
fn left_to_run(fault: Fault, scheduled: &Extraction) -> Fault {
    fault.advise(Remedy::FollowRun, |follow| {
        format!(
            ". {} extracts this queue into {:?}: wait for its batches with {follow}, or remove the \
             [[extract]] section",
            Remedy::Run,
            scheduled.dir
        )
    })
}
