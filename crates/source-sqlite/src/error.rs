//! What can go wrong, and what a caller can do about it.

use std::io;
use std::path::Path;

use rusqlite::ErrorCode;
use tjnl_model::{Fault, FaultKind, Invalid, printable};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{}{}", printable(&.0.to_string()), advice(.0))]
    Sqlite(#[from] rusqlite::Error),
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("changes may have been missed: {0}; run `tjnl init --restart --snapshot`")]
    Gap(String),
    /// A gap that is confined to some tables.
    #[error(
        "changes may have been missed: {0} (`tjnl migrate` changes a schema with no gap); run \
         `tjnl snapshot TABLE…` to send just those tables anew, or run `tjnl init --restart \
         --snapshot`"
    )]
    TableGap(String),
    #[error("{0}")]
    Config(String),
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    Transient(String),
    /// A fault of the sink or the model, whose text is complete.
    #[error(transparent)]
    Other(#[from] Fault),
}

impl From<Invalid> for Error {
    fn from(error: Invalid) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Error {
    /// Whether another connection holds a lock that was needed.
    pub(crate) fn is_busy(&self) -> bool {
        matches!(self, Self::Sqlite(e) if e.sqlite_error_code() == Some(ErrorCode::DatabaseBusy))
    }

    pub(crate) fn into_fault(self, database: &Path) -> Fault {
        let kind = match self {
            Self::Other(fault) => return fault,
            Self::Gap(_) | Self::TableGap(_) => FaultKind::Gap,
            Self::Config(_) => FaultKind::Config,
            Self::Transient(_) | Self::Io(_) => FaultKind::Transient,
            Self::Sqlite(ref error) if may_pass(error) => FaultKind::Transient,
            Self::Sqlite(_) | Self::Failed(_) => FaultKind::Failed,
        };
        Fault::new(kind, format!("{}: {self}", printable(&database.to_string_lossy())))
    }
}

fn may_pass(error: &rusqlite::Error) -> bool {
    use ErrorCode::*;
    matches!(
        error.sqlite_error_code(),
        Some(
            DatabaseBusy
                | DatabaseLocked
                | DiskFull
                | SystemIoFailure
                | FileLockingProtocolFailed
                | OutOfMemory
                | SchemaChanged
        )
    )
}

fn advice(error: &rusqlite::Error) -> &'static str {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => "; another program holds it, so try again when it is done",
        Some(ErrorCode::NotADatabase) => "; check the path, and that the file is not encrypted",
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => {
            "; tjnl must be able to write to the database and to its directory"
        }
        _ => "",
    }
}
