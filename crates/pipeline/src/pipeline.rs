//! A set of stages, and running it.

use std::sync::atomic::AtomicBool;
use std::sync::mpsc;

use parking_lot::Mutex;
use tjnl_model::Fault;
use tjnl_model::stage::Stage;

use crate::Stop;
use crate::worker::{SharedRun, StageHandle, ThreadContext, Worker};

/// A stage's place in the flow. A run that is finishing waits for each role before the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Role {
    /// From a source to the journal.
    Capture,
    /// From the journal to a queue.
    Distribute,
    /// From a queue to another.
    Transmit,
    /// From a queue to files.
    Extract,
    /// From a queue to a database.
    Apply,
    /// Removing what has been consumed.
    Sweep,
}

impl Role {
    /// What it means that a stage in this role is blocked.
    pub fn obstacle(self) -> &'static str {
        match self {
            Self::Capture => "the journal is full",
            _ => "the queue is full or paused",
        }
    }
}

/// What a stage is doing, as its observer is told.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum State<'a> {
    /// It has done something, and there may be more.
    Working,
    /// It has no input.
    Idle,
    /// Its output has been full or paused for a while.
    Blocked,
    /// It is to be opened again after this fault. Nothing better is told until it has caught up, or
    /// has worked well past the point where it failed.
    Retrying(&'a Fault),
    /// This fault has ended it.
    Failed(&'a Fault),
    /// It has caught up, or was asked to stop.
    Stopped,
}

/// How a run ended, if no stage failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// Every stage dealt with all its input.
    CaughtUp,
    /// All but these did, whose output is full or paused. Each is given by its role and its name.
    Blocked(Vec<(Role, String)>),
    /// It was asked to stop.
    Stopped,
    /// What it waited for did not come in time.
    TimedOut,
}

/// The first fault that ended a stage for good. Later ones are logged.
#[derive(Debug, thiserror::Error)]
#[error("{stage}: {fault}")]
#[non_exhaustive]
pub struct Failure {
    /// The stage's name.
    pub stage: String,
    /// What went wrong.
    pub fault: Fault,
}

/// Stages that run together, each on its own thread.
pub struct Pipeline<'a> {
    stop: Stop,
    workers: Vec<Worker<'a>>,
}

impl<'a> Pipeline<'a> {
    /// An empty pipeline that obeys `stop`.
    pub fn new(stop: Stop) -> Self {
        Self { stop, workers: Vec::new() }
    }

    /// Adds a stage. `open` is called on its thread, and again after each fault that may pass.
    pub fn add(
        &mut self,
        role: Role,
        name: impl Into<String>,
        open: impl FnMut() -> Result<Box<dyn Stage>, Fault> + Send + 'a,
    ) {
        self.add_observed(role, name, open, |_| ());
    }

    /// As [`add`](Self::add), and has `observer` called on the stage's thread after each step and
    /// fault, and at its end.
    pub fn add_observed(
        &mut self,
        role: Role,
        name: impl Into<String>,
        open: impl FnMut() -> Result<Box<dyn Stage>, Fault> + Send + 'a,
        observer: impl FnMut(State<'_>) + Send + 'a,
    ) {
        self.add_for_queue(role, name, None, open, observer);
    }

    /// As [`add_observed`](Self::add_observed). A stage that fills or takes from just one `queue` is not
    /// woken by the progress of other queues' stages.
    pub fn add_for_queue(
        &mut self,
        role: Role,
        name: impl Into<String>,
        queue: Option<&str>,
        open: impl FnMut() -> Result<Box<dyn Stage>, Fault> + Send + 'a,
        observer: impl FnMut(State<'_>) + Send + 'a,
    ) {
        let (name, open, observer) = (name.into(), Box::new(open), Box::new(observer));
        let queue = queue.map(str::to_ascii_uppercase);
        self.workers.push(Worker {
            role,
            name,
            queue,
            open,
            observer,
            blocked: false,
            progressed: false,
        });
    }

    /// Whether it has no stage.
    pub fn is_empty(&self) -> bool {
        self.workers.is_empty()
    }

    /// Runs until it is asked to stop, or until capture or the only distribution fails for good; the
    /// other stages then finish what they have. Any other stage is tried again without end.
    pub fn run(mut self) -> Result<Ending, Failure> {
        self.round(false)?;
        Ok(Ending::Stopped)
    }

    /// Runs until every stage has caught up, failed, or is blocked with nobody here to make room.
    pub fn run_once(mut self) -> Result<Ending, Failure> {
        loop {
            self.round(true)?;
            if self.stop.is_requested() {
                return Ok(Ending::Stopped);
            }
            let blocked = self.workers.iter().filter(|worker| worker.blocked);
            let Some(first) = blocked.clone().map(|worker| worker.role).min() else {
                return Ok(Ending::CaughtUp);
            };
            if !self.workers.iter().any(|worker| worker.role > first && worker.progressed) {
                let stages = blocked.map(|worker| (worker.role, worker.name.clone()));
                return Ok(Ending::Blocked(stages.collect()));
            }
            self.workers.retain(|worker| worker.blocked || worker.role > first);
        }
    }

    fn round(&mut self, finishing: bool) -> Result<(), Failure> {
        let (stages, woken): (Vec<_>, Vec<_>) = (self.workers.iter())
            .map(|worker| {
                // This channel does not spin before it sleeps, which a crowd of idle stages would pay for.
                let (wake, woken) = mpsc::sync_channel(1);
                let (role, queue) = (worker.role, worker.queue.clone());
                (StageHandle { role, queue, wake, done: AtomicBool::new(false) }, woken)
            })
            .unzip();
        let shared = SharedRun {
            stop: &self.stop,
            aborted: AtomicBool::new(false),
            finishing: AtomicBool::new(finishing),
            stages,
            failure: Mutex::new(None),
        };
        std::thread::scope(|scope| {
            for ((worker, own), woken) in self.workers.iter_mut().zip(&shared.stages).zip(woken) {
                let context = ThreadContext { shared: &shared, own, woken };
                scope.spawn(move || worker.run(&context));
            }
        });
        shared.failure.into_inner().map_or(Ok(()), Err)
    }
}
