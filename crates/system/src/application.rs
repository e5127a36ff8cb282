//! Keeping a copy in step with a queue: as a stage of a run, or as a job.

use std::sync::Arc;
use std::time::Duration;

use tjnl_apply::{Applier, CopyId, Database, Settings};
use tjnl_distributor::SenderPosition;
use tjnl_distributor::UpdateMode;
use tjnl_extractor::cut::Stop;
use tjnl_extractor::{Deliverer, RangeReader, Summary};
use tjnl_model::journal::{Entry, JournalRead};
use tjnl_model::stage::{Stage, Step};
use tjnl_model::{Checkpoint, Fault, FaultKind, Remedy};
use tjnl_pipeline::{Ending, Role};

use crate::config::Application;
use crate::faults::{failed, require_caught_up, usage};
use crate::names::QueueName;
use crate::period::undistributed_hint;
use crate::run::RunOptions;
use crate::stage::Opener;
use crate::stage_id::StageId;
use crate::system::System;
use crate::vitals::Recorder;

/// How far a job applies a queue. The default is all that the queue holds. Set the fields that apply.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ApplyOptions {
    /// The checkpoint at which the copy is to stand, and how long to wait for it.
    pub until: Option<(Checkpoint, Duration)>,
    /// Whether to send every table anew first, and to go on from there whatever the target holds. This
    /// mends a target that was restored, and fills a new one.
    pub restart: bool,
}

/// What a job came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Applied {
    /// It has committed batches, or found the copy at its checkpoint.
    Done,
    /// The queue had nothing for it.
    Nothing,
}

impl System {
    /// Applies a queue's transactions to a target, and tells `report` of each commit. How that ends is
    /// kept for the system's status.
    pub fn apply(
        &self,
        application: &Application,
        options: &ApplyOptions,
        report: impl FnMut(&Summary) + Send + 'static,
    ) -> Result<Applied, Fault> {
        let result = self.application_job(application, options, report);
        let stage = StageId::apply(application.queue.as_str());
        Recorder::new(&stage, self).conclude(result.as_ref().err());
        result
    }

    /// What tells an application's copy from the others in its target.
    pub fn copy_id(&self, Application { queue, schema, .. }: &Application) -> CopyId {
        CopyId { system: self.name().to_owned(), queue: queue.to_string(), schema: schema.clone() }
    }

    pub(crate) fn application_stages(&self, once: bool) -> Vec<Opener> {
        let stage = |application: Application| {
            let (system, id) = (self.clone(), StageId::apply(application.queue.as_str()));
            let backlog = self.queue_backlog(application.queue.as_str());
            let open = move || {
                let settings = system.copy_settings(&application)?;
                let applier = Applier::open(system.deliverer(&application.queue)?, settings)?;
                Ok(Box::new(if once { applier.patient() } else { applier }) as _)
            };
            Opener::new(id, open).backlog(backlog)
        };
        self.config.applications.iter().cloned().map(stage).collect()
    }

    /// Fails if a target cannot be reached, or would feed back into capture.
    pub(crate) fn check_targets(&self) -> Result<(), Fault> {
        for application in &self.config.applications {
            Database::new(self.copy_settings(application)?).position()?;
        }
        Ok(())
    }

    fn copy_settings(&self, application: &Application) -> Result<Settings, Fault> {
        let Application { target, schema, adopt, .. } = application;
        if schema.is_some() && !target.has_schemas() {
            return Err(usage(format!("{target} has no schemas; leave the schema out")));
        }
        let distribution = self.config.distribution(&application.queue);
        if distribution.is_some_and(|distribution| distribution.options.fixed.is_some()) {
            return Err(usage(format!(
                "queue {} has the fixed layout, which does not keep every value as it is; for a copy, \
                 distribute to another queue",
                application.queue
            )));
        }
        let splits_updates =
            distribution.is_some_and(|it| it.options.update == UpdateMode::DeleteInsert);
        if splits_updates && self.config.copies_cascade {
            return Err(usage(format!(
                "queue {} has each update as a delete and an insert, so a copy cannot tell which deletes \
                 are to cascade; for a copy, distribute to another queue",
                application.queue
            )));
        }
        // A job that only applies needs neither the source's variables nor its password.
        let source = self.config.source().ok().flatten();
        if source.is_some_and(|source| target.is_named_by(&source.to_string())) {
            return Err(usage(format!(
                "{target} is the source, so the copy would feed back into itself; choose another database"
            )));
        }
        let source_file = source.and_then(|source| source.file());
        if source_file
            .zip(target.file())
            .is_some_and(|(one, other)| self.host.fs.is_same_place(one, other))
        {
            return Err(usage(format!(
                "{target} is the source, so the copy would feed back into itself; choose another file"
            )));
        }
        let mut settings = Settings::new(target.clone(), self.copy_id(application));
        settings.adopt = *adopt;
        settings.cascades = self.config.copies_cascade;
        settings.capture = self.journal()?.map(|journal| self.owner(journal.id()));
        settings.clock = self.host.clock.clone();
        let (queues, queue) = (self.queues.clone(), application.queue.clone());
        settings.retained = Some(Arc::new(move || RangeReader::open(&queues, queue.as_str())));
        Ok(settings)
    }

    /// Takes a queue's consumer role.
    fn deliverer(&self, queue: &QueueName) -> Result<Deliverer, Fault> {
        let name = self.find_queue(queue)?;
        let deliverer = Deliverer::new(self.name(), &name, self.queues.consumer(&name)?)?;
        let (system, queue) = (self.clone(), queue.clone());
        let deliverer = deliverer.pinned_while(move || system.is_queue_pinned(&queue));
        Ok(deliverer.clock(self.host.clock.clone()))
    }

    fn application_job(
        &self,
        application: &Application,
        options: &ApplyOptions,
        mut report: impl FnMut(&Summary) + Send + 'static,
    ) -> Result<Applied, Fault> {
        let (queue, settings) = (&application.queue, self.copy_settings(application)?);
        let deliverer = self.deliverer(queue).map_err(|fault| self.left_to_run(queue, fault))?;
        if options.restart {
            Database::new(settings.clone()).position()?;
            self.send_anew(queue)?;
        }
        let progress = self.host.observer.messages(&|| self.queues.status(queue.as_str()).ok());
        let deliverer = deliverer.observe(progress);
        let mut applier = match (options.restart, options.until.clone()) {
            (false, None) => Applier::open(deliverer, settings)?,
            (false, Some((goal, _))) => Applier::open_until(deliverer, settings, goal)?,
            (true, None) => Applier::restart(deliverer, settings)?,
            (true, Some((goal, _))) => Applier::restart(deliverer, settings)?.until(goal)?,
        };
        let stop = self.host.heed_stop();
        if let Some((goal, timeout)) = &options.until {
            let mut applier = applier.observe(report);
            return match tjnl_pipeline::drive(&mut applier, &stop, Some(*timeout))? {
                Ending::TimedOut => Err(self.not_reached(queue, goal, *timeout)),
                ending => require_caught_up(ending).map(|()| Applied::Done),
            };
        }
        let mut applied = if applier.has_mended_copy() { Applied::Done } else { Applied::Nothing };
        while let Some(batch) = applier.apply_batch()? {
            report(&batch);
            applied = Applied::Done;
            // Under a busy writer there is always a little more, so this must end somewhere.
            if matches!(batch.stop, Stop::Drained | Stop::Incomplete) {
                break;
            }
            if stop.is_requested() {
                require_caught_up(Ending::Stopped)?;
            }
        }
        if applied == Applied::Nothing {
            let hint =
                self.waits_undistributed(queue).then(|| format!(" ({})", undistributed_hint()));
            tracing::info!("nothing to apply from {queue}{}", hint.unwrap_or_default());
        }
        Ok(applied)
    }

    /// Puts a snapshot of every table into a queue, if this system fills that from a database.
    fn send_anew(&self, queue: &QueueName) -> Result<(), Fault> {
        if self.config.distribution(queue).is_none() || self.database()?.is_none() {
            return Ok(());
        }
        self.snapshot(&[], Some(queue))?;
        let last_id = self.started_journal()?.status()?.last_transaction_id;
        let mut distribution = AwaitedDistribution { system: self, queue, last_id, is_done: false };
        require_caught_up(tjnl_pipeline::drive(&mut distribution, &self.host.heed_stop(), None)?)
    }

    /// Adds to the fault of a role that is taken that a run may have it.
    fn left_to_run(&self, queue: &QueueName, fault: Fault) -> Fault {
        if fault.kind() != FaultKind::Busy || self.config.application(queue).is_none() {
            return fault;
        }
        fault.advise(Remedy::Run, |run| format!(". {run} applies this queue, as [[apply]] says"))
    }

    fn not_reached(&self, queue: &QueueName, goal: &Checkpoint, timeout: Duration) -> Fault {
        let (remedy, hint) = match self.waits_undistributed(queue) {
            true => (Remedy::RunOnce, undistributed_hint()),
            false => (Remedy::Run, format!("was it issued, and is {} up?", Remedy::Run)),
        };
        let text = format!(
            "checkpoint {goal} did not reach queue {queue} within {timeout:?} ({hint}); what is not yet \
             applied stays in the queue"
        );
        failed(text).remedy(remedy)
    }
}

/// Distributes to a queue up to a transaction, or waits while another process does.
struct AwaitedDistribution<'a> {
    system: &'a System,
    queue: &'a QueueName,
    last_id: u64,
    is_done: bool,
}

impl AwaitedDistribution<'_> {
    fn has_passed(&self) -> Result<bool, Fault> {
        let status = self.system.queues.target_status(self.queue.as_str())?;
        let position = self.system.position_in(&status)?;
        let mut reader = self.system.started_journal()?.reader(self.queue.as_str())?;
        position.as_ref().map(SenderPosition::journal).map_or(Ok(()), |at| reader.seek(at))?;
        Ok(match reader.next_entry()? {
            Some(Entry::Transaction(next)) => next.id > self.last_id,
            Some(Entry::Checkpoint(..)) => false,
            None => true,
        })
    }
}

impl Stage for AwaitedDistribution<'_> {
    fn step(&mut self) -> Result<Step, Fault> {
        let status = self.system.queues.target_status(self.queue.as_str())?;
        self.is_done = match status.has_producer {
            // The other process may have moved on meanwhile, and the journal with it.
            true if self.has_passed().unwrap_or(false) => true,
            _ => {
                match self.system.run(&RunOptions::default().once(true).only([Role::Distribute])) {
                    Err(fault) if fault.kind() == FaultKind::Busy => false,
                    outcome => outcome.map(|_| true)?,
                }
            }
        };
        Ok(Step::Idle)
    }

    fn caught_up(&self) -> Option<bool> {
        Some(self.is_done)
    }
}
