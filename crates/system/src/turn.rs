//! Taking turns at the capture role.
//!
//! A checkpoint or a snapshot captures for a moment if no run is up. It holds the turn meanwhile, so
//! that a run which starts just then waits for it, and does not fail on a role that is taken.

use std::time::Duration;

use tjnl_fs::Lock;
use tjnl_model::Fault;
use tjnl_model::stage::{Stage, Step};
use tjnl_pipeline::Ending;

use crate::faults::{failed, of_fs};
use crate::system::System;

/// Whoever has the turn holds this file locked.
const TURN_FILE: &str = "request.lock";
/// How long a run waits for the turn.
const TURN_PATIENCE: Duration = Duration::from_secs(10);

type IsDone<'a> = dyn FnMut() -> Result<bool, Fault> + Send + 'a;

impl System {
    /// Waits a while for the turn. Without it, the role itself tells whether capture can start.
    pub(crate) fn await_turn(&self) -> Option<Lock> {
        let mut turn = None;
        let mut take = || {
            turn = self.try_turn()?;
            Ok(turn.is_some())
        };
        self.poll(Some(TURN_PATIENCE), &mut take).ok().and(turn)
    }

    /// Takes the turn, unless another has it.
    pub(crate) fn try_turn(&self) -> Result<Option<Lock>, Fault> {
        self.host.fs.try_lock(&self.config.state_dir.join(TURN_FILE)).map_err(of_fs)
    }

    /// Asks until the answer is yes. Fails if the system is stopped first.
    pub(crate) fn await_until(&self, is_done: &mut IsDone<'_>) -> Result<(), Fault> {
        match self.poll(None, is_done)? {
            Ending::Stopped => Err(failed("stopped")),
            _ => Ok(()),
        }
    }

    /// Asks until the answer is yes, the time is up, or the system is stopped.
    pub(crate) fn poll(
        &self,
        timeout: Option<Duration>,
        is_done: &mut IsDone<'_>,
    ) -> Result<Ending, Fault> {
        struct Asking<'a, 'b>(&'a mut IsDone<'b>);

        impl Stage for Asking<'_, '_> {
            fn step(&mut self) -> Result<Step, Fault> {
                Ok(if (self.0)()? { Step::Idle } else { Step::Blocked })
            }
        }

        tjnl_pipeline::drive(&mut Asking(is_done), &self.host.heed_stop(), timeout)
    }
}
