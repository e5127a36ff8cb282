//! Extracting up to a checkpoint, in a way that is safe to run again.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tjnl_codec::message::Tag;
use tjnl_model::stage::{Stage, Step, Wait};
use tjnl_model::{Checkpoint, Fault};
use tjnl_queue::QueueStatus;

use crate::error::Error;
use crate::messages::is_checkpoint;
use crate::period::Search;
use crate::places::Identity;
use crate::shelf::Shelf;
use crate::state::State;
use crate::{Extractor, Listed, Period, StaleTables, Summary, Target};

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
    ended_elsewhere: bool,
    /// While the goal [may be forgotten](Self::may_be_forgotten), the next message to look at.
    searched_to: Option<u64>,
    /// The batches of the period that have yet to be listed.
    earlier: Vec<Listed>,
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
        let (state, name) = (&extractor.deliverer.state, goal.name());
        let next = state.batches + 1;
        let (earlier, reached) = match (goal.id().map(|id| state.period(name, id)), settled) {
            (Some(Some(period)), _) => (period, true),
            (Some(None), _) => (state.period_start(name)..next, false),
            (None, Some(settled)) => (settled.batch..next, ends_at(&settled, &goal)),
            (None, None) => (next..next, false),
        };
        let identity = extractor.deliverer.progress().identity();
        let search = Search { shelf: &*extractor.storage, dir: &dir, identity: &identity, state };
        let Period { batches: earlier, ended_elsewhere } = search.find(earlier)?;
        let ended_elsewhere = reached && ended_elsewhere;
        let is_in_doubt = !reached && goal.id().is_some_and(|id| state.forgotten.may_hold(id));
        let searched_to = is_in_doubt.then(|| extractor.deliverer.cursor());
        let mut until =
            Self { extractor, dir, goal, reached, ended_elsewhere, searched_to, earlier, observer };
        until.list_earlier();
        Ok(until)
    }

    /// Whether the goal had been passed before, by a batch that went to another directory.
    pub fn ended_elsewhere(&self) -> bool {
        self.ended_elsewhere
    }

    /// Whether the goal may be one that was passed too long ago to be remembered. Nothing is published
    /// then, unless the goal shows up in the queue.
    pub fn may_be_forgotten(&self) -> bool {
        self.searched_to.is_some()
    }

    fn list_earlier(&mut self) {
        if !self.may_be_forgotten() {
            self.earlier.drain(..).for_each(&mut self.observer);
        }
    }

    /// Looks for the goal among the messages that have arrived since the last look.
    fn look_ahead(&mut self) -> Result<(), Error> {
        let Some(next) = &mut self.searched_to else { return Ok(()) };
        let (consumer, mut checkpoints) = (&mut self.extractor.deliverer.consumer, Vec::new());
        consumer.scan(*next, &mut |header| {
            *next = header.number + 1;
            checkpoints.extend((header.tag == Tag::Checkpoint as u8).then_some(header.number));
            ControlFlow::Continue(())
        })?;
        let mut is_found = false;
        for number in checkpoints {
            consumer.read(number..number + 1, &mut |_, payload| {
                is_found |= is_checkpoint(payload, &self.goal);
                ControlFlow::Break(())
            })?;
        }
        if is_found {
            self.searched_to = None;
            self.list_earlier();
        }
        Ok(())
    }

    /// The batches of the period that `goal` ended, or `None` if the queue's consumer has not
    /// passed it. This takes no role, so it can follow an extraction that another process runs.
    pub fn passed(
        shelf: &dyn Shelf,
        dir: &Path,
        queue: &str,
        status: &QueueStatus,
        goal: &Checkpoint,
    ) -> Result<Option<Period>, Fault> {
        let state = State::parse(&status.consumer_state)?;
        let identity = Identity::new("", queue, status.queue.id);
        let period = goal.id().and_then(|id| state.period(goal.name(), id));
        let search = Search { shelf, dir, identity: &identity, state: &state };
        Ok(period.map(|batches| search.find(batches)).transpose()?)
    }

    /// The tables that were stale at the goal, if it has been reached and any were.
    pub fn stale_tables(&self) -> Option<&StaleTables> {
        self.extractor.deliverer.state.stale_at(&self.goal).filter(|_| self.reached)
    }

    /// As [`stale_tables`](Self::stale_tables), for a goal that has been [`passed`](Self::passed).
    pub fn stale_tables_at(
        status: &QueueStatus,
        goal: &Checkpoint,
    ) -> Result<Option<StaleTables>, Fault> {
        Ok(State::parse(&status.consumer_state)?.stale_at(goal).cloned())
    }
}

impl Stage for Until {
    fn step(&mut self) -> Result<Step, Fault> {
        self.look_ahead()?;
        // A batch that is being done again has its extent fixed, and so cannot fill up.
        if !self.reached
            && !self.may_be_forgotten()
            && (self.extractor.plan()?.is_full() || self.extractor.deliverer.is_redoing())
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
