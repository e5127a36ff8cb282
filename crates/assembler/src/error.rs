//! What can go wrong between a source and the journal.

use std::path::PathBuf;

use tjnl_model::{Fault, FaultKind, Table};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Fs(#[from] tjnl_fs::Error),
    #[error("{0:?} did not read back as it was written; check the disk. Nothing is lost")]
    SpillDamaged(PathBuf),
    #[error("a change to {0} cannot be captured: {1}")]
    Change(Table, tjnl_codec::Error),
    #[error("the source gave a row of {0} that does not have one value for each column")]
    Arity(Table),
    #[error(
        "the source gave an update of {0}, which has no key, without its old row, so the row cannot \
         be found; give the table a key, or have the source send old rows"
    )]
    NoOldRow(Table),
    #[error(
        "{0} has been added to the configuration since this capture read it; its changes wait in the \
         source, so start tjnl again"
    )]
    OlderScope(Table),
    #[error("the source delivered a commit or a checkpoint without a position that covers it")]
    NoPosition,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let transient = match &error {
            Error::Fs(error) => error.is_transient(),
            other => matches!(other, Error::SpillDamaged(_)),
        };
        Self::new(if transient { FaultKind::Transient } else { FaultKind::Failed }, error)
    }
}
