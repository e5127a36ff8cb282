//! Descriptors of files that SQLite locks.
//!
//! POSIX drops all of a process's locks on a file when it closes any descriptor of it. So each such
//! file is opened once, and stays open until it has been deleted.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

static OPEN_FILES: Mutex<Vec<Arc<File>>> = Mutex::new(Vec::new());

/// Opens the file for reading.
pub(crate) fn open(path: &Path) -> io::Result<Arc<File>> {
    let mut files = OPEN_FILES.lock().unwrap_or_else(PoisonError::into_inner);
    files.retain(|file| !file.metadata().is_ok_and(|metadata| metadata.nlink() == 0));
    let wanted = path.metadata()?;
    let is_wanted = |found: Metadata| (found.dev(), found.ino()) == (wanted.dev(), wanted.ino());
    if let Some(file) = files.iter().find(|file| file.metadata().is_ok_and(is_wanted)) {
        return Ok(file.clone());
    }
    let file = Arc::new(File::open(path)?);
    files.push(file.clone());
    Ok(file)
}
