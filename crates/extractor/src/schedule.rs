//! Extraction as a stage of a running system.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tjnl_model::Fault;
use tjnl_model::stage::{Clock, Stage, Step, Wait};
use tjnl_model::time::Timestamp;

use crate::announce::{Announcements, Announcer};
use crate::{Extractor, Summary, Target};

/// Publishes a batch into a directory at each limit and checkpoint, and otherwise at an interval.
pub struct Schedule {
    extractor: Extractor,
    target: Target,
    every: Duration,
    clock: Arc<dyn Clock>,
    last: Timestamp,
    /// Whether a batch was due, if the last step found nothing to do.
    idle: Option<bool>,
    finishing: bool,
    observer: Box<dyn FnMut(&Summary) + Send>,
    announcements: Option<Announcements>,
}

impl Schedule {
    /// A batch that is not full waits until `every` has passed since the last.
    pub fn new(extractor: Extractor, dir: PathBuf, every: Duration, clock: Arc<dyn Clock>) -> Self {
        let (target, last) = (Target::Dir(dir), clock.now());
        Self {
            extractor,
            target,
            every,
            clock,
            last,
            idle: None,
            finishing: false,
            observer: Box::new(|_| ()),
            announcements: None,
        }
    }

    /// Has `observer` called with each batch that is published.
    #[must_use]
    pub fn observe(self, observer: impl FnMut(&Summary) + Send + 'static) -> Self {
        Self { observer: Box::new(observer), ..self }
    }

    /// Has `announcer` deal with each batch before the next is published.
    pub fn announce(mut self, announcer: Box<dyn Announcer>) -> Result<Self, Fault> {
        self.extractor.owe_announcements(true)?;
        Ok(Self { announcements: Some(Announcements::new(announcer)), ..self })
    }

    fn waits_for_announcer(&self, at_most: Duration) -> Option<Wait> {
        self.announcements.as_ref()?.wait(at_most)
    }
}

impl Stage for Schedule {
    fn step(&mut self) -> Result<Step, Fault> {
        if let Some(announcements) = &mut self.announcements {
            // A batch that turns out to have been delivered is owed too.
            self.extractor.settle()?;
            if let Some(step) = announcements.step(&mut self.extractor)? {
                return Ok(step);
            }
        }
        let now = self.clock.now();
        // A clock that was set back must not hold files up.
        let due = u128::from(now.micros().abs_diff(self.last.micros())) >= self.every.as_micros();
        if self.idle == Some(due) && !self.finishing && self.extractor.deliverer.is_quiet() {
            return Ok(Step::Idle);
        }
        self.idle = None;
        let cut = self.extractor.plan()?;
        let is_ready = cut.is_full() || due || self.extractor.deliverer.is_redoing();
        if is_ready && let Some(summary) = self.extractor.extract(&self.target)? {
            (self.observer)(&summary);
            self.last = now;
            return Ok(Step::Progress);
        }
        if self.extractor.draft(&self.target)? {
            return Ok(Step::Progress);
        }
        self.idle = Some(due);
        Ok(Step::Idle)
    }

    fn caught_up(&self) -> Option<bool> {
        self.waits_for_announcer(Duration::ZERO).map(|_| false)
    }

    fn wait(&mut self, at_most: Duration) -> Result<Wait, Fault> {
        self.waits_for_announcer(at_most).map_or_else(|| self.extractor.wait(at_most), Ok)
    }

    fn flush(&mut self) {
        (self.every, self.finishing) = (Duration::ZERO, true);
    }
}
