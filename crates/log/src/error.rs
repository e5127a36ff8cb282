//! What can go wrong with a log.

use std::path::PathBuf;

use tjnl_remedy::Remedy;

/// The result of an operation on a log.
pub type Result<T> = std::result::Result<T, Error>;

/// What can go wrong with a log.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file system failed.
    #[error(transparent)]
    Fs(#[from] tjnl_fs::Error),
    /// There is no log in this directory.
    #[error("there is no log in {0:?}")]
    NotFound(PathBuf),
    /// Another writer has this log open.
    #[error("another process is writing to {0:?}; stop it, or wait for it to end")]
    Locked(PathBuf),
    /// Committed bytes are wrong or missing.
    #[error(
        "{file:?} is damaged at offset {offset}: {problem}; nothing after it is read. {} says what \
         that costs, and {} goes on without it",
        Remedy::Verify,
        Remedy::Repair
    )]
    Damaged {
        /// The file.
        file: PathBuf,
        /// The offset in it.
        offset: u64,
        /// What is wrong there.
        problem: &'static str,
    },
    /// The segment that holds this position has been deleted.
    #[error("{dir:?} no longer holds position {position}: its segment file has been removed")]
    Released {
        /// The log's directory.
        dir: PathBuf,
        /// The logical offset that was asked for.
        position: u64,
    },
    /// A position that this log never had: it has been replaced by an older copy.
    #[error("{dir:?} never reached position {position}: it has been replaced by an older copy")]
    Diverged {
        /// The log's directory.
        dir: PathBuf,
        /// The logical offset that was asked for.
        position: u64,
    },
    /// A later release wrote this file.
    #[error(
        "{file:?} has format version {version}, which is newer than this program; upgrade the program"
    )]
    Newer {
        /// The file.
        file: PathBuf,
        /// Its version.
        version: u32,
    },
    /// A frame is longer than [`MAX_FRAME_BYTES`](crate::MAX_FRAME_BYTES).
    #[error("an entry of {0} bytes is over the log's limit of 2 GiB")]
    TooLong(usize),
    /// The writer has failed, and the log is of no use until that is dropped.
    #[error("an earlier write to {0:?} failed; open the log again")]
    Poisoned(PathBuf),
}

impl Error {
    /// The remedies that its text names.
    pub fn remedies(&self) -> Vec<Remedy> {
        match self {
            Self::Damaged { .. } => vec![Remedy::Verify, Remedy::Repair],
            _ => Vec::new(),
        }
    }

    /// Whether a segment is not there, as when it has just been released.
    pub fn is_missing_segment(&self) -> bool {
        match self {
            Self::Fs(error) => error.kind() == std::io::ErrorKind::NotFound,
            other => matches!(other, Self::Released { .. }),
        }
    }

    /// Whether opening the log again may succeed with no help, as it may after a full disk.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Fs(error) => error.is_transient(),
            other => matches!(other, Self::Poisoned(_)),
        }
    }
}
