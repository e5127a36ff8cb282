//! Runs stages on threads. This is the only part of tjnl that schedules, sleeps or retries.
//!
//! Stages hand work on through durable stores, so the channels here carry only wake-ups, and stages
//! in other processes, which cannot be woken, are served by polling.
//!
//! ```
//! use tjnl_model::Fault;
//! use tjnl_model::stage::{Stage, Step};
//! use tjnl_pipeline::{Ending, Pipeline, Role, Stop};
//!
//! struct Countdown(u32);
//! impl Stage for Countdown {
//!     fn step(&mut self) -> Result<Step, Fault> {
//!         self.0 = self.0.saturating_sub(1);
//!         Ok(if self.0 > 0 { Step::Progress } else { Step::Idle })
//!     }
//! }
//!
//! let mut pipeline = Pipeline::new(Stop::default());
//! pipeline.add(Role::Capture, "countdown", || Ok(Box::new(Countdown(3))));
//! assert_eq!(pipeline.run_once()?, Ending::CaughtUp);
//! # Ok::<(), tjnl_pipeline::Failure>(())
//! ```

mod drive;
mod pipeline;
mod recovery;
mod retry;
mod stop;
mod worker;

pub use drive::drive;
pub use pipeline::{Ending, Failure, Pipeline, Role, State};
pub use stop::Stop;

use std::time::Duration;

/// How long a stage waits before it looks again for work, or for a request to stop.
const POLL: Duration = Duration::from_millis(50);
/// The same, once it has had nothing to do for [`DOZE_AFTER`]. Waking is most of what an idle run costs.
const DOZING_POLL: Duration = Duration::from_millis(250);
const DOZE_AFTER: Duration = Duration::from_secs(2);
/// With more stages than this, each that has no input looks less often, so that all of them together
/// cost no more. The first of each role keeps its pace.
const CROWD: usize = 25;
/// No stage in a crowd waits longer than this.
const LONGEST_POLL: Duration = Duration::from_secs(2);
/// A state that lasts less says nothing: a stage that is blocked for less is only faster than the
/// next, and one that works for less may be about to fail again.
const STEADY: Duration = Duration::from_secs(1);
