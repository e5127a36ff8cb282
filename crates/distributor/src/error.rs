//! What can go wrong in distribution.

use tjnl_codec::message::{MAX_BYTES, MIN_BYTES};
use tjnl_model::{Fault, FaultKind};
use tjnl_queue::ErrorKind;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Queue(#[from] tjnl_queue::Error),
    #[error("max_message is {0} bytes; it must be from {MIN_BYTES} to {MAX_BYTES}")]
    MessageSize(usize),
    #[error(
        "the position that the queue holds for this system is not a distributor's, or is newer \
             than this program; upgrade it, or use another queue"
    )]
    Position,
    #[error("the journal does not hold {0}; restore it from a backup")]
    Missing(&'static str),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let kind = match &error {
            Error::Queue(error) => match error.kind() {
                ErrorKind::Transient => FaultKind::Transient,
                ErrorKind::Busy => FaultKind::Busy,
                ErrorKind::Gap => FaultKind::Gap,
                ErrorKind::NotFound | ErrorKind::Invalid => FaultKind::Config,
                _ => FaultKind::Failed,
            },
            Error::MessageSize(_) => FaultKind::Config,
            Error::Position | Error::Missing(_) => FaultKind::Failed,
        };
        Self::new(kind, error)
    }
}

/// Shortens the step from a queue's errors to a fault.
pub(crate) fn fault(error: tjnl_queue::Error) -> Fault {
    Error::from(error).into()
}
