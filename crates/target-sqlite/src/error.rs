//! SQLite's errors, as those of a target.

use rusqlite::ErrorCode;
use tjnl_apply::target::WriteError;
use tjnl_model::{Fault, FaultKind, printable};

pub(crate) fn fault(error: rusqlite::Error) -> Fault {
    let (kind, advice) = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            (FaultKind::Transient, "; another program has a transaction open there")
        }
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => (FaultKind::Transient, ""),
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) => (
            FaultKind::Failed,
            "; its directory must exist, and this user must be able to write there",
        ),
        Some(ErrorCode::ConstraintViolation) => {
            (FaultKind::Failed, "; the source's rows must satisfy the target's constraints")
        }
        _ => (FaultKind::Failed, ""),
    };
    Fault::new(kind, format!("the target says: {}", printable(&error.to_string())))
        .with_advice(advice)
}

/// Tells a refusal of the statement or its rows from trouble with the file.
pub(crate) fn write_error(error: rusqlite::Error, row: Option<usize>) -> WriteError {
    match error.sqlite_error_code() {
        Some(
            ErrorCode::ConstraintViolation
            | ErrorCode::TypeMismatch
            | ErrorCode::TooBig
            | ErrorCode::Unknown,
        ) => WriteError::Rejected { row, why: error.to_string() },
        _ => WriteError::Fault(fault(error)),
    }
}

/// As [`write_error`], for a statement that is not about one row.
pub(crate) fn refusal(error: rusqlite::Error) -> WriteError {
    write_error(error, None)
}
