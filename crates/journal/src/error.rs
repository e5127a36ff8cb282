//! What can go wrong with a journal, and what each case means for a caller.

use tjnl_model::{Fault, FaultKind};

pub(crate) type Result<T> = std::result::Result<T, Error>;

const GO_ON: &str = "to accept the gap and go on, run `tjnl init --restart`, with --snapshot if the \
                     source is a database";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Log(tjnl_log::Error),
    #[error("another process is capturing for this system ({0:?}); stop it, or wait for it to end")]
    Busy(std::path::PathBuf),
    #[error("transactions that this queue never received are gone, since {0}; {GO_ON}")]
    Gap(tjnl_log::Error),
    #[error(
        "transactions that this queue never received are gone, since {0}; `tjnl repair` says which, \
         and goes on after a gap"
    )]
    Removed(tjnl_log::Error),
    #[error("damage has cost the journal its record of how far the source was captured; {GO_ON}")]
    PositionLost,
    #[error("{0}")]
    SourceGap(String),
    #[error("this queue was filled from another capture journal, which has been replaced; {GO_ON}")]
    Foreign,
    #[error(
        "the journal's catalog is missing or is not the one its entries need; run `tjnl repair`"
    )]
    Catalog,
    #[error("the journal has format version {0}, which is newer than this program; upgrade it")]
    Newer(u8),
    #[error("the journal holds a malformed {0}; restore it from a backup")]
    Malformed(&'static str),
    #[error("the journal was given {0}")]
    Misuse(&'static str),
}

impl From<tjnl_log::Error> for Error {
    fn from(error: tjnl_log::Error) -> Self {
        use tjnl_log::Error::{Diverged, Locked, Released};
        match error {
            Locked(dir) => Self::Busy(dir),
            Released { .. } => Self::Removed(error),
            Diverged { .. } => Self::Gap(error),
            other => Self::Log(other),
        }
    }
}

impl From<tjnl_fs::Error> for Error {
    fn from(error: tjnl_fs::Error) -> Self {
        Self::Log(error.into())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let kind = match &error {
            Error::Log(error) if error.is_transient() => FaultKind::Transient,
            Error::Busy(_) => FaultKind::Busy,
            Error::Gap(_)
            | Error::Removed(_)
            | Error::Foreign
            | Error::PositionLost
            | Error::SourceGap(_) => FaultKind::Gap,
            _ => FaultKind::Failed,
        };
        Self::new(kind, error)
    }
}

/// Shortens the step from the log's errors to a fault.
pub(crate) fn fault(error: tjnl_log::Error) -> Fault {
    Error::from(error).into()
}
