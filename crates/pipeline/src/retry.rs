//! The one place that decides what a fault leads to.

use std::time::Duration;

use tjnl_model::FaultKind;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// With doubling pauses, about six seconds.
const TRIES_WHEN_FINISHING: u32 = 8;

/// What is known when a stage fails.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Situation {
    pub(crate) kind: FaultKind,
    /// Faults in a row, this one included.
    pub(crate) faults: u32,
    /// The stage has been open before in this run.
    pub(crate) had_opened: bool,
    /// The run is to end once its stages have caught up.
    pub(crate) finishing: bool,
    /// Without this stage the others have nothing to do, or nowhere to send it.
    pub(crate) essential: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    ReopenAfter(Duration),
    /// End this stage. The others finish what they have.
    GiveUp,
    /// The run should not have been started.
    StopAll,
}

pub(crate) fn decide(situation: Situation) -> Decision {
    let Situation { kind, faults, had_opened, finishing, essential } = situation;
    match kind {
        FaultKind::Config if !had_opened => Decision::StopAll,
        FaultKind::Busy if !had_opened && faults == 1 => Decision::StopAll,
        // Between two tries a role may be taken by another command, or by our own lost connection.
        FaultKind::Transient | FaultKind::Busy if !finishing || faults < TRIES_WHEN_FINISHING => {
            let doublings = faults.saturating_sub(1).min(16);
            Decision::ReopenAfter((FIRST_PAUSE * (1 << doublings)).min(LONGEST_PAUSE))
        }
        // One queue's trouble must not hold up the others, and an operator may mend it meanwhile.
        _ if !finishing && !essential => Decision::ReopenAfter(LONGEST_PAUSE),
        _ => Decision::GiveUp,
    }
}
