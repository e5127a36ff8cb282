//! A queue's errors as the faults of a stage, so that each is retried, or not, in the same way.

use tjnl_model::{Fault, FaultKind};

use crate::{Error, ErrorKind};

impl From<ErrorKind> for FaultKind {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::Transient => Self::Transient,
            ErrorKind::Busy => Self::Busy,
            ErrorKind::Gap => Self::Gap,
            ErrorKind::NotFound | ErrorKind::Invalid => Self::Config,
            ErrorKind::Failed => Self::Failed,
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let remedies = error.remedies().to_vec();
        Self::new(error.kind().into(), error).with_remedies(remedies)
    }
}
