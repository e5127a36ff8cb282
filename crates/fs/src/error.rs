//! A failed file operation, with the path that it failed on.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustix::io::Errno;

/// The result of a file operation.
pub type Result<T> = std::result::Result<T, Error>;

/// A failed file operation.
#[derive(Debug, thiserror::Error)]
pub struct Error {
    action: &'static str,
    path: PathBuf,
    cause: io::Error,
}

impl Error {
    /// `action` completes "cannot … PATH".
    pub fn new(action: &'static str, path: &Path, cause: impl Into<io::Error>) -> Self {
        Self { action, path: path.to_owned(), cause: cause.into() }
    }

    /// What the system said.
    pub fn kind(&self) -> ErrorKind {
        self.cause.kind()
    }

    /// Whether it may pass with no change to the command, as a full disk may.
    pub fn is_transient(&self) -> bool {
        let errno = Errno::from_io_error(&self.cause);
        matches!(self.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
            || self.kind() == ErrorKind::ReadOnlyFilesystem
            || matches!(errno, Some(Errno::IO | Errno::MFILE | Errno::NFILE | Errno::NOMEM))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {} {:?}: {}", self.action, self.path, self.cause)?;
        f.write_str(match self.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "; make room, nothing is lost",
            ErrorKind::ReadOnlyFilesystem => "; make it writable, nothing is lost",
            ErrorKind::PermissionDenied => "; check its owner and mode, and which user this is",
            _ if Errno::from_io_error(&self.cause) == Some(Errno::MFILE) => {
                "; raise the hard limit on open files (`ulimit -Hn`, or systemd's LimitNOFILE)"
            }
            _ => "",
        })
    }
}
