//! What can go wrong in extraction.

use std::path::PathBuf;

use tjnl_codec::LayoutId;
use tjnl_model::{Fault, FaultKind};

use crate::ledger::Entry;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Fs(#[from] tjnl_fs::Error),
    #[error(transparent)]
    Queue(#[from] tjnl_queue::Error),
    #[error(transparent)]
    Encoder(#[from] Fault),
    #[error(
        "{0:?} exists, and is never replaced; move it away or choose another name. Nothing was consumed"
    )]
    Exists(PathBuf),
    #[error("{0:?} cannot be an output: {1}")]
    BadTarget(PathBuf, &'static str),
    #[error("another extraction is writing {0:?}; choose another name, or wait for it to end")]
    TargetBusy(PathBuf),
    #[error(
        "an earlier extraction was interrupted as it published batch {batch} as {path:?}, and {found}, \
         so only you can tell whether the batch was delivered. If it was, extract again with \
         `--resolve delivered`; if not, with `--resolve redo`"
    )]
    Unresolved { batch: u64, path: PathBuf, found: &'static str },
    #[error(
        "{dir:?} has had queue {queue} up to batch {} and seq {}, and the queue would now publish \
         batch {next} from seq {next_seq}, so its state was restored from an older copy. Nothing was \
         published. Extract what it holds into another directory, where rows may repeat those that \
         were delivered, and replace it with `tjnl queue delete {queue}`; a database then needs \
         `tjnl init --restart --snapshot`",
        had.batch, had.last_seq
    )]
    Restored { dir: PathBuf, queue: String, had: Entry, next: u64, next_seq: u64 },
    #[error(
        "{dir:?} has had batches of another queue named {queue}, and this one would give their \
         numbers and `seq` to other rows. Nothing was published. Choose another directory; or move \
         the old batches away, have their readers start afresh, and remove the directory {ledger:?}"
    )]
    Namesake { dir: PathBuf, queue: String, ledger: PathBuf },
    #[error(
        "{what:?} is gone, though batches were published there. If it is on a volume, mount that. If \
         it was removed on purpose, make the directory {ledger:?} with `mkdir -p`. Nothing is lost \
         meanwhile"
    )]
    Gone { what: PathBuf, ledger: PathBuf },
    #[error(
        "{0:?} is no record of a batch that this program can read; upgrade it, or remove that if \
         something else put it there"
    )]
    Ledger(PathBuf),
    #[error("message {0} of the queue is {1}; nothing was consumed")]
    Message(u64, tjnl_codec::Error),
    #[error(
        "message {0} of the queue was not put there by distribution, or is out of place; take it out \
         with `tjnl queue get`"
    )]
    Foreign(u64),
    #[error(
        "the queue lacks layout {0}, which its records name; `tjnl verify` tells what else is lost, \
         and `tjnl queue delete --force` gives up its messages as a gap"
    )]
    NoLayout(LayoutId),
    #[error(
        "the queue lacks list {0} of the stale tables of a checkpoint; `tjnl verify` tells what else \
         is lost, and `tjnl queue delete --force` gives up its messages as a gap"
    )]
    NoStaleTables(LayoutId),
    #[error(
        "the queue's consumer state is not an extractor's, or is newer than this program; upgrade it"
    )]
    State,
    #[error("an encoder asked for a part named {0:?}, which a batch of its shape cannot have")]
    PartName(String),
    #[error("{0:?} cannot be verified: {1}")]
    Unverifiable(PathBuf, &'static str),
    #[error("{0:?} is not a manifest: {1}")]
    Manifest(PathBuf, String),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let kind = match &error {
            Error::Encoder(fault) => fault.kind(),
            Error::Fs(error) if error.is_transient() => FaultKind::Transient,
            Error::Gone { .. } => FaultKind::Transient,
            Error::Queue(error) => error.kind().into(),
            Error::TargetBusy(_) => FaultKind::Busy,
            Error::BadTarget(..) => FaultKind::Config,
            _ => FaultKind::Failed,
        };
        Self::new(kind, error)
    }
}
