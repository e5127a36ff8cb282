//! `tjnl extract --until`.

use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use tjnl_extractor::{Extractor, Listed, Period, StaleTables, Until};
use tjnl_fs::RealFs;
use tjnl_model::stage::{Stage, Step};
use tjnl_model::{Checkpoint, Fault};
use tjnl_pipeline::Ending;
use tjnl_queue::Manager;

use super::{report, waiting_hint};
use crate::config::QueueName;
use crate::exit::{Done, completed};
use crate::output::{Output, count, shown, some_of, unless_closed};
use crate::signals;
use crate::system::System;

/// A wait for a checkpoint.
pub(super) struct Job<'a> {
    pub(super) system: &'a System,
    pub(super) queue: &'a QueueName,
    pub(super) dir: &'a Path,
    pub(super) goal: Checkpoint,
    pub(super) timeout: Duration,
    pub(super) output: Output,
}

impl Job<'_> {
    pub(super) fn extract(&self, extractor: Extractor) -> Result<Done> {
        let ((failed, failures), output) = (mpsc::channel(), self.output);
        let mut until = Until::new(extractor, self.dir, self.goal.clone(), move |listed| {
            let _ = print(output, listed).map_err(|error| failed.send(error));
        })?;
        if until.may_be_forgotten() {
            tracing::info!("waiting for checkpoint {} to show up in the queue", self.goal);
        }
        let waited = self.wait_for(&mut until);
        if until.may_be_forgotten() {
            waited.with_context(|| {
                format!(
                    "nothing was taken, since checkpoint {} may have been passed longer ago than the \
                     queue remembers; if so, `checkpoint_id` in the manifests tells its batch",
                    self.goal
                )
            })?;
        } else {
            waited?;
        }
        self.refuse_stale(until.stale_tables())?;
        self.refuse_elsewhere(until.ended_elsewhere())?;
        failures.try_recv().map_or(Ok(Done::Ok), Err)
    }

    /// Whether it can be left to a `tjnl run` that extracts this queue into this directory. Without an
    /// id, a checkpoint that the run has just passed could not be told from yesterday's.
    pub(super) fn can_follow(&self) -> bool {
        let resolved = |dir: &Path| dir.canonicalize().or_else(|_| std::path::absolute(dir)).ok();
        let scheduled = self.system.config.extraction(self.queue);
        self.goal.id().is_some()
            && scheduled.is_some_and(|e| resolved(&e.dir) == resolved(self.dir))
    }

    /// Waits until the process that holds the queue has passed the checkpoint, and lists the period.
    pub(super) fn follow(&self) -> Result<Done> {
        let name = self.system.find_queue(self.queue)?;
        let queues = &self.system.queues;
        let (dir, goal) = (self.dir, &self.goal);
        let mut watch = Watch { queues, name, dir, goal, period: None, stale: None };
        self.wait_for(&mut watch)?;
        let period = watch.period.unwrap_or_default();
        period.batches.into_iter().try_for_each(|listed| print(self.output, listed))?;
        self.refuse_stale(watch.stale.as_ref())?;
        self.refuse_elsewhere(period.ended_elsewhere)?;
        Ok(Done::Ok)
    }

    fn refuse_elsewhere(&self, ended_elsewhere: bool) -> Result<()> {
        ensure!(
            !ended_elsewhere,
            "checkpoint {} has been passed, and its batch went to another directory than {:?}. A batch is \
             published once, so take the period from where it went",
            self.goal,
            self.dir
        );
        Ok(())
    }

    fn refuse_stale(&self, stale: Option<&StaleTables>) -> Result<()> {
        let Some(StaleTables { count: total, names, .. }) = stale else { return Ok(()) };
        let which = match names.is_empty() {
            true => "`stale_tables` in the manifest of its batch names them".to_owned(),
            false => some_of(names, *total),
        };
        bail!(
            "the batches up to checkpoint {} are published, but leave {} stale: {which}. What \
             could not be sent anew before the checkpoint follows in the next period, unless `tjnl \
             status` names an obstacle; load the two periods together",
            self.goal,
            count(*total, "table"),
        )
    }

    fn wait_for(&self, stage: &mut dyn Stage) -> Result<()> {
        let Self { system, queue, goal, timeout, .. } = self;
        match tjnl_pipeline::drive(stage, &signals::stop(), Some(*timeout))? {
            Ending::TimedOut => bail!(
                "checkpoint {goal} did not reach queue {queue} within {timeout:?}{}; what is not yet \
                 in a file stays in the queue",
                waiting_hint(system, queue).unwrap_or(" (was it issued, and is `tjnl run` up?)"),
            ),
            ending => completed(ending),
        }
    }
}

struct Watch<'a> {
    queues: &'a Manager,
    name: String,
    dir: &'a Path,
    goal: &'a Checkpoint,
    period: Option<Period>,
    stale: Option<StaleTables>,
}

impl Stage for Watch<'_> {
    fn step(&mut self) -> Result<Step, Fault> {
        let status = self.queues.status(&self.name)?;
        self.period = Until::passed(&RealFs, self.dir, &self.name, &status, self.goal)?;
        self.stale = Until::stale_tables_at(&status, self.goal)?;
        Ok(Step::Idle)
    }

    fn caught_up(&self) -> Option<bool> {
        Some(self.period.is_some())
    }
}

fn print(output: Output, listed: Listed) -> Result<()> {
    unless_closed(match listed {
        Listed::Batch(batch) => report(output, &batch),
        Listed::Moved(batch, path) => {
            let text = match &path {
                Some(path) => format!("{}: published earlier, and no longer there", shown(path)),
                None => format!("batch {batch}: published earlier, and not in this directory"),
            };
            output.result(&text, &json!({"path": path, "batch": batch, "moved": true}))
        }
    })
}
