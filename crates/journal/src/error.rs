//! What can go wrong with a journal, and what each case means for a caller.

use tjnl_model::{Fault, FaultKind, Remedy};

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Log(tjnl_log::Error),
    #[error("another process is capturing for this system ({0:?}); stop it, or wait for it to end")]
    Busy(std::path::PathBuf),
    #[error("transactions that this queue never received are gone, since {0}")]
    Gap(tjnl_log::Error),
    #[error("transactions that this queue never received are gone, since {0}")]
    Removed(tjnl_log::Error),
    #[error("the journal was damaged, and has lost its record of how far the source was captured")]
    PositionLost,
    #[error("this queue was filled from another capture journal, which has been replaced")]
    Foreign,
    #[error("the journal's catalog is missing or is not the one its entries need")]
    Catalog,
    #[error(
        "the journal has format version {0}, which is newer than this program; upgrade the program"
    )]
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
            Error::Gap(_) | Error::Removed(_) | Error::Foreign | Error::PositionLost => {
                FaultKind::Gap
            }
            _ => FaultKind::Failed,
        };
        let advise: fn(Self) -> Self = match &error {
            Error::Gap(_) | Error::Foreign | Error::PositionLost => advise_restart,
            Error::Removed(_) => |fault| {
                fault.advise(Remedy::Repair, |repair| {
                    format!("; {repair} says which transactions, and goes on after a gap")
                })
            },
            Error::Catalog => {
                |fault| fault.advise(Remedy::Repair, |repair| format!("; run {repair}"))
            }
            _ => |fault| fault,
        };
        let named = match &error {
            Error::Log(error) => error.remedies(),
            _ => Vec::new(),
        };
        advise(Self::new(kind, error).with_remedies(named))
    }
}

fn advise_restart(fault: Fault) -> Fault {
    let advice = format!(
        "; to accept the gap and go on, run {}, with {} if the source is a database",
        Remedy::RestartWithoutSnapshot,
        Remedy::SnapshotOption
    );
    fault.with_advice(&advice).remedy(Remedy::Restart).remedy(Remedy::RestartWithoutSnapshot)
}

/// Shortens the step from the log's errors to a fault.
pub(crate) fn fault(error: tjnl_log::Error) -> Fault {
    Error::from(error).into()
}
