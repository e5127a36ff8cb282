//! What can go wrong, and what a caller can do about it.

use std::fmt::Display;
use std::io;
use std::path::Path;

use rusqlite::ErrorCode;
use tjnl_model::{Fault, FaultKind, Invalid, Remedy, printable};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{}{}", printable(&.0.to_string()), advice(.0))]
    Sqlite(#[from] rusqlite::Error),
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error(transparent)]
    Gap(Fault),
    /// A gap that is confined to some tables.
    #[error(transparent)]
    TableGap(Fault),
    #[error("{0}")]
    Config(String),
    /// As `Config`, with the remedy that its text names.
    #[error("{0}")]
    Refused(String, Remedy),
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
    /// A gap that only a restart closes.
    pub(crate) fn gap(cause: impl Display) -> Self {
        Self::Gap(missed(cause).advise_restart())
    }

    /// A gap that is void if the file proves to be the wrong one.
    pub(crate) fn other_database(cause: impl Display) -> Self {
        Self::Gap(missed(cause).advise_restart().offer_recheck())
    }

    /// A gap after which nothing is left that could be captured.
    pub(crate) fn capture_dropped(cause: impl Display) -> Self {
        let gap = missed(cause).advise(Remedy::Detach, |detach| {
            format!(". {detach} removes what is left, if capture is not to go on")
        });
        Self::Gap(gap.advise_restart())
    }

    /// A gap that a snapshot of the tables in `causes` closes.
    pub(crate) fn table_gap(causes: impl Display) -> Self {
        let advice = format!(
            " ({} changes a schema with no gap); run {} to send just those tables anew, or run {}",
            Remedy::Migrate,
            Remedy::SnapshotOfTables,
            Remedy::Restart
        );
        let fault = missed(causes).with_advice(&advice);
        Self::TableGap(fault.remedy(Remedy::Snapshot).remedy(Remedy::Restart))
    }

    /// Whether another connection holds a lock that was needed.
    pub(crate) fn is_busy(&self) -> bool {
        matches!(self, Self::Sqlite(e) if e.sqlite_error_code() == Some(ErrorCode::DatabaseBusy))
    }

    pub(crate) fn into_fault(self, database: &Path) -> Fault {
        let database = printable(&database.to_string_lossy()).to_string();
        let kind = match self {
            Self::Other(fault) => return fault,
            Self::Gap(fault) | Self::TableGap(fault) => return fault.context(database),
            Self::Refused(text, remedy) => {
                return Fault::new(FaultKind::Config, text).remedy(remedy).context(database);
            }
            Self::Config(_) => FaultKind::Config,
            Self::Transient(_) | Self::Io(_) => FaultKind::Transient,
            Self::Sqlite(ref error) if may_pass(error) => FaultKind::Transient,
            Self::Sqlite(_) | Self::Failed(_) => FaultKind::Failed,
        };
        Fault::new(kind, self.to_string()).context(database)
    }
}

fn missed(cause: impl Display) -> Fault {
    Fault::new(FaultKind::Gap, format!("changes may have been missed: {cause}"))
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
