//! When a stage that has been opened again counts as working.
//!
//! Opening proves little, and so do the first steps: the fault may lie further on in the input, or
//! be a server that takes a request and never answers it.

use std::time::Duration;

use tjnl_model::stage::Step;

use crate::STEADY;

/// How long a stage that is still behind must last, if it gets on with its input.
const WHILE_PROGRESSING: Duration = Duration::from_secs(10);
/// The same if it only waits, which is longer than any connection does in silence.
const WHILE_WAITING: Duration = Duration::from_secs(60);

/// What the openings of one stage have shown.
#[derive(Default)]
pub(crate) struct Recovery {
    /// How long the latest opening lasted, if it never caught up.
    behind_for: Duration,
    /// The same of the one before it, which may have met its fault only then.
    to_outlast: Duration,
}

impl Recovery {
    pub(crate) fn opened(&mut self) {
        self.to_outlast = std::mem::take(&mut self.behind_for);
    }

    /// Notes a step that ended `age` after the opening, and says whether the stage is sound.
    pub(crate) fn stepped(&mut self, age: Duration, step: Step, caught_up: Option<bool>) -> bool {
        let is_behind = caught_up == Some(false);
        self.behind_for = if is_behind { age } else { Duration::ZERO };
        let outlasting = self.to_outlast + self.to_outlast.min(WHILE_WAITING);
        age >= match step {
            _ if !is_behind => STEADY,
            Step::Blocked => STEADY,
            Step::Progress => WHILE_PROGRESSING.max(outlasting),
            Step::Idle => WHILE_WAITING.max(outlasting),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stage_that_is_behind_must_outlast_its_last_opening() {
        let (mut recovery, seconds) = (Recovery::default(), Duration::from_secs);
        recovery.stepped(seconds(40), Step::Progress, Some(false));
        recovery.opened();
        assert!(!recovery.stepped(seconds(45), Step::Progress, Some(false)));
        assert!(recovery.stepped(seconds(80), Step::Progress, Some(false)));
        assert!(recovery.stepped(seconds(9000), Step::Idle, Some(true)));
        recovery.opened();
        assert!(!recovery.stepped(seconds(9), Step::Progress, Some(false)));
        assert!(recovery.stepped(seconds(10), Step::Progress, Some(false)));
        assert!(!recovery.stepped(seconds(35), Step::Idle, Some(false)));
        recovery.opened();
        assert!(recovery.stepped(seconds(1), Step::Idle, Some(true)));
    }
}
