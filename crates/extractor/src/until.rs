//! Extracting up to a checkpoint, in a way that is safe to run again.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tjnl_fs::Fs;
use tjnl_model::stage::{Stage, Step, Wait};
use tjnl_model::{Checkpoint, Fault};
use tjnl_queue::QueueStatus;

use crate::error::Error;
use crate::manifest::Identity;
use crate::publish::batch_path;
use crate::state::State;
use crate::{Extractor, Manifest, StaleTables, Summary, Target};

/// A batch on the way to a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listed {
    /// One that was published now, or earlier and is still there.
    Batch(Summary),
    /// One that was published earlier under this number and path, and has been moved away.
    Moved(u64, PathBuf),
}

/// Publishes full batches into a directory until it has passed a checkpoint; then it is caught up.
///
/// A goal without an id is the next checkpoint of that name. For a goal with an id, the batches that
/// were published since the checkpoint of that name before it are listed first, so a job that is run
/// again sees its whole period, and takes nothing of the next.
pub struct Until {
    extractor: Extractor,
    dir: PathBuf,
    goal: Checkpoint,
    reached: bool,
    observer: Box<dyn FnMut(Listed) + Send>,
}

impl Until {
    /// `observer` is called for each batch, in order.
    pub fn new(
        mut extractor: Extractor,
        dir: &Path,
        goal: Checkpoint,
        observer: impl FnMut(Listed) + Send + 'static,
    ) -> Result<Self, Fault> {
        let settled = extractor.settle()?;
        let (dir, observer) = (dir.to_owned(), Box::new(observer));
        let mut until = Self { extractor, dir, goal, reached: false, observer };
        let (state, name) = (&until.extractor.state, until.goal.name());
        let next = state.batches + 1;
        let (earlier, reached) = match (until.goal.id().map(|id| state.period(name, id)), settled) {
            (Some(Some(period)), _) => (period, true),
            (Some(None), _) => (state.period_start(name)..next, false),
            (None, Some(settled)) => (settled.batch..next, ends_at(&settled, &until.goal)),
            (None, None) => (next..next, false),
        };
        until.reached = reached;
        let Extractor { fs, identity, state, .. } = &until.extractor;
        find(&**fs, &until.dir, identity, earlier, &state.extension)?
            .into_iter()
            .for_each(&mut until.observer);
        Ok(until)
    }

    /// The batches in `dir` of the period that `goal` ended, or `None` if the queue's consumer has not
    /// passed it. This takes no role, so it can follow an extraction that another process runs.
    pub fn passed(
        fs: &dyn Fs,
        dir: &Path,
        queue: &str,
        status: &QueueStatus,
        goal: &Checkpoint,
    ) -> Result<Option<Vec<Listed>>, Fault> {
        let state = State::parse(&status.consumer_state)?;
        let identity = Identity::new("", queue, status.queue.id);
        let period = goal.id().and_then(|id| state.period(goal.name(), id));
        period.map(|batches| find(fs, dir, &identity, batches, &state.extension)).transpose()
    }

    /// The tables that were stale at the goal, if it has been reached and any were.
    pub fn stale_tables(&self) -> Option<&StaleTables> {
        self.extractor.state.stale_at(&self.goal).filter(|_| self.reached)
    }

    /// As [`stale_tables`](Self::stale_tables), for a goal that has been [`passed`](Self::passed).
    pub fn stale_tables_at(
        status: &QueueStatus,
        goal: &Checkpoint,
    ) -> Result<Option<StaleTables>, Fault> {
        Ok(State::parse(&status.consumer_state)?.stale_at(goal).cloned())
    }
}

/// A batch may have been published in another format than `extension`, which names a missing one.
fn find(
    fs: &dyn Fs,
    dir: &Path,
    identity: &Identity,
    batches: Range<u64>,
    extension: &str,
) -> Result<Vec<Listed>, Fault> {
    let mut present = BTreeMap::<_, Vec<_>>::new();
    if !batches.is_empty() && fs.kind(dir).map_err(Error::from)?.is_some() {
        let paths = fs.list(dir).map_err(Error::from)?.into_iter().map(|name| dir.join(name));
        for path in paths.filter(|path| !path.to_string_lossy().ends_with(".manifest.json")) {
            present.entry(path.file_prefix().map(OsStr::to_owned)).or_default().push(path);
        }
    }
    let listed = batches.map(|batch| {
        let expected = batch_path(dir, identity, batch, extension);
        for path in present.remove(&expected.file_prefix().map(OsStr::to_owned)).unwrap_or_default()
        {
            if let Some(manifest) = Manifest::of(fs, &path)?
                && manifest.queue_id == identity.queue_id
            {
                return Ok(Listed::Batch(Summary { path, ..manifest.summary }));
            }
        }
        Ok(Listed::Moved(batch, expected))
    });
    listed.collect()
}

impl Stage for Until {
    fn step(&mut self) -> Result<Step, Fault> {
        // A batch that is being done again has its extent fixed, and so cannot fill up.
        if !self.reached
            && (self.extractor.plan()?.is_full() || self.extractor.state.pending.is_some())
            && let Some(summary) = self.extractor.extract(&Target::Dir(self.dir.clone()))?
        {
            self.reached = ends_at(&summary, &self.goal);
            (self.observer)(Listed::Batch(summary));
            return Ok(Step::Progress);
        }
        Ok(Step::Idle)
    }

    fn caught_up(&self) -> Option<bool> {
        Some(self.reached)
    }

    fn wait(&mut self, at_most: Duration) -> Result<Wait, Fault> {
        self.extractor.wait(at_most)
    }
}

fn ends_at(summary: &Summary, goal: &Checkpoint) -> bool {
    summary.checkpoint.as_deref() == Some(goal.name())
        && goal.id().is_none_or(|id| summary.checkpoint_id.as_deref() == Some(id))
}
