//! Why a table or a row cannot be read. No message holds a value of a row.

use tjnl_model::{Fault, FaultKind};

/// Why a table's columns or rows cannot be read exactly.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The table map lacks what only `binlog_row_metadata = FULL` logs.
    #[error("its rows were logged without column names, as binlog_row_metadata was not FULL")]
    NoMetadata,
    /// The table has something that is refused. The text is a clause about the table.
    #[error("{0}")]
    Unsupported(String),
    /// The bytes are not what a server writes. The text names the part.
    #[error("{0} is malformed")]
    Malformed(String),
}

impl Error {
    pub(crate) fn unknown_type(column: &str, name: &str) -> Self {
        Self::Unsupported(format!("its column {column:?} has the unknown type {name}"))
    }

    pub(crate) fn old_temporal(column: &str, name: &str) -> Self {
        Self::Unsupported(format!(
            "its column {column:?} is a {name} in the old format of MySQL 5.5 or MariaDB 5.3, whose \
             precision the log does not tell; ALTER TABLE … FORCE converts it"
        ))
    }

    pub(crate) fn versioned() -> Self {
        Self::Unsupported(
            "it has system versioning, under which a DELETE is logged as an update".to_owned(),
        )
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::new(FaultKind::Failed, error)
    }
}
