//! Shorthand for the faults that a system makes itself.

use tjnl_model::{Fault, FaultKind};
use tjnl_pipeline::{Ending, Failure};

/// A mistake in the configuration, or in what was asked for.
pub(crate) fn usage(message: impl ToString) -> Fault {
    Fault::new(FaultKind::Config, message.to_string())
}

pub(crate) fn failed(message: impl ToString) -> Fault {
    Fault::new(FaultKind::Failed, message.to_string())
}

#[cfg(not(all(feature = "nats", feature = "postgres")))]
pub(crate) fn not_built(feature: &str) -> Fault {
    usage(format!(
        "this tjnl was built without the `{feature}` feature; rebuild it with that feature"
    ))
}

pub(crate) fn of_fs(error: tjnl_fs::Error) -> Fault {
    Fault::new(if error.is_transient() { FaultKind::Transient } else { FaultKind::Failed }, error)
}

/// The answer to a question that a lasting fault leaves without one. A fault that may pass is returned,
/// since the answer could be another a moment later.
pub(crate) fn unless_lasting<T>(answer: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match answer {
        Err(fault) if fault.kind() == FaultKind::Transient => Err(fault),
        answer => Ok(answer.ok()),
    }
}

/// A stage's fault, with the stage's name before it.
pub(crate) fn of_stage(failure: Failure) -> Fault {
    failure.fault.context(failure.stage)
}

/// Fails if a run that was to catch up has not.
pub(crate) fn require_caught_up(ending: Ending) -> Result<(), Fault> {
    match ending {
        Ending::Stopped => {
            Err(failed("stopped before the end; what was done is kept, so run it again"))
        }
        Ending::Blocked(stages) => {
            let causes = stages.iter().map(|(role, stage)| format!("{stage}: {}", role.obstacle()));
            let causes = causes.collect::<Vec<_>>().join("; ");
            Err(failed(format!(
                "{causes}; all else is done and the rest waits, so make room and run it again"
            )))
        }
        _ => Ok(()),
    }
}
