//! Extracting the period that a checkpoint ends.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tjnl_extractor::{Extractor, Listed, Period, StaleTables, Storage, Until};
use tjnl_model::stage::{Stage, Step};
use tjnl_model::{Checkpoint, Fault, Remedy, count, some_of};
use tjnl_pipeline::Ending;

use crate::faults::{failed, require_caught_up};
use crate::names::QueueName;
use crate::system::System;

/// Is told of each batch, in order.
pub(crate) type Report = Box<dyn FnMut(Listed) -> Result<(), Fault> + Send>;

/// A wait for a checkpoint.
pub(crate) struct PeriodJob<'a> {
    pub(crate) system: &'a System,
    pub(crate) queue: &'a QueueName,
    pub(crate) dir: &'a Path,
    pub(crate) goal: &'a Checkpoint,
    pub(crate) timeout: Duration,
}

impl PeriodJob<'_> {
    pub(crate) fn extract(&self, extractor: Extractor, mut report: Report) -> Result<(), Fault> {
        let (unreported, failures) = mpsc::channel();
        let mut until = Until::new(extractor, self.dir, self.goal.clone(), move |listed| {
            let _ = report(listed).map_err(|fault| unreported.send(fault));
        })?;
        if until.may_be_forgotten() {
            tracing::info!("waiting for checkpoint {} to show up in the queue", self.goal);
        }
        self.wait_for(&mut until).map_err(|fault| match until.may_be_forgotten() {
            true => fault.context(format!(
                "nothing was taken, since checkpoint {} may have been passed longer ago than the \
                 queue remembers; if so, find its batch by the `checkpoint_id` in the manifests",
                self.goal
            )),
            false => fault,
        })?;
        refuse_stale(self.goal, until.stale_tables())?;
        self.refuse_elsewhere(until.ended_elsewhere())?;
        failures.try_recv().map_or(Ok(()), Err)
    }

    /// Whether it can be left to a run that extracts this queue into this directory. Without an id, a
    /// checkpoint that the run has just passed could not be told from yesterday's.
    pub(crate) fn can_follow_run(&self) -> Result<bool, Fault> {
        let storage = self.system.host.storage(self.dir)?;
        let scheduled = self.system.config.extraction(self.queue);
        let is_here = scheduled.is_some_and(|it| storage.is_same_place(&it.dir, self.dir));
        Ok(self.goal.id().is_some() && is_here)
    }

    /// Waits until the process that holds the queue has passed the checkpoint, and lists the period.
    pub(crate) fn follow_run(&self, report: Report) -> Result<(), Fault> {
        let name = self.system.find_queue(self.queue)?;
        let storage = self.system.host.storage(self.dir)?;
        let mut follower = Follower { job: self, name, storage, period: None, stale: None };
        self.wait_for(&mut follower)?;
        let period = follower.period.unwrap_or_default();
        period.batches.into_iter().try_for_each(report)?;
        refuse_stale(self.goal, follower.stale.as_ref())?;
        self.refuse_elsewhere(period.ended_elsewhere)
    }

    fn refuse_elsewhere(&self, ended_elsewhere: bool) -> Result<(), Fault> {
        if !ended_elsewhere {
            return Ok(());
        }
        Err(failed(format!(
            "checkpoint {} has been passed, and its batch went to another directory than {:?}. A batch \
             is published once, so take the period from where it went",
            self.goal, self.dir
        )))
    }

    fn wait_for(&self, stage: &mut dyn Stage) -> Result<(), Fault> {
        let Self { system, queue, goal, timeout, .. } = self;
        let ending = tjnl_pipeline::drive(stage, &system.host.heed_stop(), Some(*timeout))?;
        if ending != Ending::TimedOut {
            return require_caught_up(ending);
        }
        let (remedy, hint) = match system.waits_undistributed(queue) {
            true => (Remedy::RunOnce, undistributed_hint()),
            false => (Remedy::Run, format!("was it issued, and is {} up?", Remedy::Run)),
        };
        let text = format!(
            "checkpoint {goal} did not reach queue {queue} within {timeout:?} ({hint}); what is not yet \
             in a file stays in the queue"
        );
        Err(failed(text).remedy(remedy))
    }
}

/// Watches another process's extraction, until that has passed the goal.
struct Follower<'a> {
    job: &'a PeriodJob<'a>,
    name: String,
    storage: Arc<dyn Storage>,
    period: Option<Period>,
    stale: Option<StaleTables>,
}

impl Stage for Follower<'_> {
    fn step(&mut self) -> Result<Step, Fault> {
        let PeriodJob { system, dir, goal, .. } = self.job;
        let status = system.queues.status(&self.name)?;
        self.period = Until::passed(&*self.storage, dir, &self.name, &status, goal)?;
        self.stale = Until::stale_tables_at(&status, goal)?;
        Ok(Step::Idle)
    }

    fn caught_up(&self) -> Option<bool> {
        Some(self.period.is_some())
    }
}

/// Fails if any table was stale at the checkpoint.
pub(crate) fn refuse_stale(goal: &Checkpoint, stale: Option<&StaleTables>) -> Result<(), Fault> {
    let Some(StaleTables { count: total, names, .. }) = stale else { return Ok(()) };
    let which = match names.is_empty() {
        true => "`stale_tables` in the manifest of its batch names them".to_owned(),
        false => some_of(names, *total),
    };
    let cause = format!(
        "the batches up to checkpoint {goal} are published, but leave {} stale: {which}",
        count(*total, "table"),
    );
    Err(failed(cause).advise(Remedy::Status, |status| {
        format!(
            ". What could not be sent anew before the checkpoint follows in the next period, \
                 unless {status} names an obstacle; load the two periods together"
        )
    }))
}

pub(crate) fn undistributed_hint() -> String {
    format!("changes wait in the journal: {} distributes them", Remedy::RunOnce)
}
