//! Extracting up to a checkpoint, in a way that is safe to run again.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tjnl_model::stage::{Stage, Step, Wait};
use tjnl_model::{Checkpoint, Fault};

use crate::error::Error;
use crate::publish::batch_path;
use crate::state::Passed;
use crate::{Extractor, Manifest, Summary, Target};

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
/// earlier runs published on the way to it are listed first, so a job that is run again sees the same
/// list, and takes nothing of the next period.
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
        let state = &mut until.extractor.state;
        let earlier = if let Some(passed) = state.passed(&until.goal) {
            until.reached = true;
            passed.first..passed.last + 1
        } else {
            let heading = state.heading_for.take_if(|heading| heading.is(&until.goal));
            let first = heading.map(|heading| heading.first);
            let first = first.or(settled.as_ref().map(|s| s.batch)).unwrap_or(state.batches + 1);
            state.heading_for = Passed::starting(&until.goal, first);
            until.reached = settled.is_some_and(|summary| ends_at(&summary, &until.goal));
            first..state.batches + 1
        };
        for batch in earlier {
            let listed = until.find(batch)?;
            (until.observer)(listed);
        }
        Ok(until)
    }

    fn find(&self, batch: u64) -> Result<Listed, Fault> {
        let Extractor { fs, identity, .. } = &self.extractor;
        let path = batch_path(&self.dir, identity, batch, self.extractor.extension());
        let present = fs.kind(&path).map_err(Error::from)?.is_some();
        Ok(match Manifest::of(&**fs, &path)? {
            Some(manifest) if present && manifest.queue_id == identity.queue_id => {
                Listed::Batch(Summary { path, ..manifest.summary })
            }
            _ => Listed::Moved(batch, path),
        })
    }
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
