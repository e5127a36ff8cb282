//! `tjnl extract --until`.

use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;
use tjnl_extractor::{Extractor, Listed, StaleTables, Until};
use tjnl_fs::RealFs;
use tjnl_model::stage::{Stage, Step};
use tjnl_model::{Checkpoint, Fault};
use tjnl_pipeline::Ending;
use tjnl_queue::Manager;

use super::{report, waiting_hint};
use crate::config::QueueName;
use crate::exit::{Done, completed};
use crate::output::{Output, count, some_of, unless_closed};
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
        self.wait_for(&mut until)?;
        self.refuse_stale(until.stale_tables())?;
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
        watch.period.into_iter().flatten().try_for_each(|listed| print(self.output, listed))?;
        self.refuse_stale(watch.stale.as_ref())?;
        Ok(Done::Ok)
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
    period: Option<Vec<Listed>>,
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
        Listed::Moved(batch, path) => output.result(
            &format!("{}: published earlier, and no longer there", path.display()),
            &json!({"path": path, "batch": batch, "moved": true}),
        ),
    })
}
