//! One stage on the caller's thread, for input that cannot be opened twice.

use std::time::{Duration, Instant};

use tjnl_model::Fault;
use tjnl_model::stage::{Stage, Step, Wait};

use crate::{Ending, POLL, Stop};

/// Steps `stage` until it has caught up. It does not retry, and it times out only while it waits.
pub fn drive(
    stage: &mut dyn Stage,
    stop: &Stop,
    timeout: Option<Duration>,
) -> Result<Ending, Fault> {
    let start = Instant::now();
    while !stop.is_requested() {
        let step = stage.step()?;
        if stage.caught_up().unwrap_or(step == Step::Idle) {
            return Ok(Ending::CaughtUp);
        }
        if step != Step::Progress {
            if timeout.is_some_and(|timeout| start.elapsed() >= timeout) {
                return Ok(Ending::TimedOut);
            }
            if let Wait::PollAfter(pause) = stage.wait(POLL)? {
                std::thread::sleep(pause.min(POLL));
            }
        }
    }
    Ok(Ending::Stopped)
}
