//! What a stage looks like to whatever drives it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::Fault;
use crate::time::Timestamp;

/// A part of the flow that works in bounded, blocking steps, and never spawns, sleeps or retries.
pub trait Stage: Send {
    /// Does a bounded amount of work. Whatever it has made visible downstream is durable.
    fn step(&mut self) -> Result<Step, Fault>;

    /// Whether it has dealt with all the input that existed when it was opened, even though more
    /// keeps coming. `None` if it cannot tell: then it has once it is idle.
    fn caught_up(&self) -> Option<bool> {
        None
    }

    /// Called when it is idle or blocked: blocks for up to `at_most` until there may be work, or
    /// says when to poll.
    fn wait(&mut self, at_most: Duration) -> Result<Wait, Fault> {
        Ok(Wait::PollAfter(at_most))
    }

    /// No more input is coming in this run: stop holding work back to gather more.
    fn flush(&mut self) {}
}

/// What one [`Stage::step`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// It did something, and there may be more.
    Progress,
    /// It has no input.
    Idle,
    /// It has input, and its output is full or paused.
    Blocked,
}

/// How an idle stage or source waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// It has waited: step it now.
    Done,
    /// It cannot wait for its input: step it after this long, or when woken.
    PollAfter(Duration),
}

/// The time, passed in so that a test can set it.
pub trait Clock: Send + Sync {
    /// The current time in UTC.
    fn now(&self) -> Timestamp;
}

/// The system's clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Timestamp::from_micros(since_1970.as_micros() as i64)
    }
}

/// A clock that stands still at this time.
impl Clock for Timestamp {
    fn now(&self) -> Timestamp {
        *self
    }
}
