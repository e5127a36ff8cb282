//! What can go wrong in extraction.

use std::path::PathBuf;

use tjnl_codec::LayoutId;
use tjnl_model::{Checkpoint, Fault, FaultKind, Remedy};

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Fs(#[from] tjnl_fs::Error),
    #[error(transparent)]
    Queue(#[from] tjnl_queue::Error),
    /// An encoder's or a receiver's own.
    #[error(transparent)]
    Passed(#[from] Fault),
    #[error(
        "{0:?} exists, and is never replaced; move it away or choose another name. Nothing was consumed"
    )]
    Exists(PathBuf),
    #[error(
        "{0:?} exists with other content than the batch has, and is never replaced; move it away, or \
         choose another place"
    )]
    Differs(PathBuf),
    #[error("{0:?} cannot be an output: {1}")]
    BadTarget(PathBuf, &'static str),
    #[error("another extraction is writing {0:?}; choose another name, or wait for it to end")]
    TargetBusy(PathBuf),
    #[error(
        "an earlier extraction was interrupted as it published batch {batch} as {path:?}, and {found}, \
         so only you can tell whether the batch was delivered"
    )]
    Unresolved { batch: u64, path: PathBuf, found: &'static str },
    #[error(
        "{dir:?} has had queue {queue} up to batch {had} and seq {had_seq}, and the queue would now \
         publish batch {next} from seq {next_seq}, so its state was restored from an older copy. \
         Nothing was published"
    )]
    Restored { dir: PathBuf, queue: String, had: u64, had_seq: u64, next: u64, next_seq: u64 },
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
        "{0:?} is no record of a batch that this program can read; upgrade this program, or remove \
         the file if something else put it there"
    )]
    Ledger(PathBuf),
    #[error("message {0} of the queue is {1}; nothing was consumed")]
    Message(u64, tjnl_codec::Error),
    #[error("message {0} of the queue was not put there by distribution, or is out of place")]
    Foreign(u64),
    #[error("message {0} of the queue has been consumed and removed")]
    Swept(u64),
    #[error("the queue lacks message {0}, or has the note of a gap in its place")]
    Lacking(u64),
    #[error("queue {queue} no longer retains batch {batch}")]
    NotRetained { queue: String, batch: u64 },
    #[error("queue {queue} has no batch {batch}: it has delivered {delivered}, counted from 1")]
    NotDelivered { queue: String, batch: u64, delivered: u64 },
    #[error("queue {0} has no batch on record that ends at checkpoint {1}")]
    NotPassed(String, Checkpoint),
    #[error(
        "the queue's record of batch {0} does not fit that batch, or is newer than this program; \
         if a newer release wrote it, upgrade this one"
    )]
    Receipt(u64),
    #[error(
        "batch {0} would not have the bytes that it first had, as when another release wrote it, so it \
         was not published"
    )]
    OtherBytes(u64),
    #[error(
        "the hooks of batch {0} have yet to run, and the queue has no record of that batch. To \
         skip the hooks of every batch that waits for them, take the hooks out of the \
         configuration, and run the system once"
    )]
    Unannounceable(u64),
    #[error("the queue lacks layout {0}, which its records name")]
    NoLayout(LayoutId),
    #[error("the queue lacks list {0} of the stale tables of a checkpoint")]
    NoStaleTables(LayoutId),
    #[error("{0:?} cannot be an output: it names a directory")]
    NamesDirectory(PathBuf),
    #[error("a destination was used before a batch was begun")]
    NotBegun,
    #[error("a {0} gave details of its batch that are not a struct of plain data")]
    Details(String),
    #[error(
        "the queue's consumer state was not written by extraction, or is newer than this program; \
         upgrade this program, or use another queue"
    )]
    State,
    #[error("an encoder asked for a part named {0:?}, which a batch of its shape cannot have")]
    PartName(String),
    #[error("{0:?} cannot be verified: {1}")]
    Unverifiable(PathBuf, &'static str),
    #[error("{0:?} is not a manifest: {1}")]
    Manifest(PathBuf, String),
}

/// A failure inside one message.
pub(crate) enum Failure {
    Codec(tjnl_codec::Error),
    Other(Error),
}

impl From<tjnl_codec::Error> for Failure {
    fn from(error: tjnl_codec::Error) -> Self {
        Self::Codec(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Other(fault.into())
    }
}

impl Failure {
    pub(crate) fn in_message(self, number: u64) -> Error {
        match self {
            Self::Codec(error) => Error::Message(number, error),
            Self::Other(error) => error,
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Passed(fault) => return fault,
            Error::Queue(error) => return error.into(),
            Error::Fs(ref error) if error.is_transient() => FaultKind::Transient,
            Error::Gone { .. } | Error::Swept(_) => FaultKind::Transient,
            Error::TargetBusy(_) => FaultKind::Busy,
            Error::BadTarget(..) | Error::NamesDirectory(_) => FaultKind::Config,
            _ => FaultKind::Failed,
        };
        let advice = error.advice();
        let fault = Self::new(kind, error);
        advice.into_iter().fold(fault, |fault, (before, remedy, after)| {
            fault.advise(remedy, |remedy| format!("{before}{remedy}{after}"))
        })
    }
}

impl Error {
    /// Its remedies, each with the words before and after it.
    fn advice(&self) -> Vec<(&'static str, Remedy, &'static str)> {
        match self {
            Self::Unresolved { .. } => vec![
                (". If it was, extract again with ", Remedy::ResolveAsDelivered, ""),
                ("; if not, with ", Remedy::ResolveAsUndelivered, ""),
            ],
            Self::Restored { queue, .. } => vec![
                (
                    ". Extract what the queue holds into another directory, where rows may repeat \
                     those that were delivered, and replace the queue with ",
                    Remedy::DeleteQueue { queue: queue.clone() },
                    "",
                ),
                ("; if the source is a database, then run ", Remedy::Restart, ""),
            ],
            Self::NotRetained { queue, .. } => vec![
                (
                    "; ",
                    Remedy::ListBatches { queue: queue.clone() },
                    " shows the batches that it retains",
                ),
                (", and ", Remedy::Snapshot, " sends the tables as they are now"),
            ],
            Self::NotDelivered { queue, .. } | Self::NotPassed(queue, _) => {
                vec![("; ", Remedy::ListBatches { queue: queue.clone() }, " shows its batches")]
            }
            Self::OtherBytes(_) => {
                vec![("; to have the same records anyway, give ", Remedy::FormatOption, "")]
            }
            Self::Foreign(_) => vec![("; take it out with ", Remedy::TakeMessage, "")],
            Self::NoLayout(_) | Self::NoStaleTables(_) => vec![
                ("; ", Remedy::Verify, " tells what else is lost"),
                (", and ", Remedy::DeleteQueueByForce, " gives up its messages as a gap"),
            ],
            Self::NamesDirectory(_) => vec![("; use ", Remedy::DirectoryOption, " for that")],
            _ => Vec::new(),
        }
    }
}
