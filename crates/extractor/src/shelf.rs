//! Reading batches where they lie: in a file system, or in an object store.

use std::io::ErrorKind;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use tjnl_fs::{Fs, Kind, Open};
use tjnl_model::Fault;

use crate::error::Error;

/// Reads what has been published. A path that belongs to another kind of storage names nothing.
pub trait Shelf: Send + Sync {
    /// What is at `path`, if anything. In an object store, a prefix of any object is a directory.
    fn kind(&self, path: &Path) -> Result<Option<Kind>, Fault>;

    /// The names in a directory, in no order. A missing directory has none.
    fn names(&self, dir: &Path) -> Result<Vec<String>, Fault>;

    /// Opens a file to read it.
    fn open(&self, path: &Path) -> Result<Box<dyn ShelvedFile>, Fault>;

    /// Whether two paths lead to one place, which need not exist.
    fn is_same_place(&self, one: &Path, other: &Path) -> bool {
        one == other
    }

    /// Reads a whole file.
    fn read(&self, path: &Path) -> Result<Vec<u8>, Fault> {
        let file = self.open(path)?;
        let mut content = vec![0; file.size()? as usize];
        let length = file.read_at(0, &mut content)?;
        content.truncate(length);
        Ok(content)
    }
}

/// A published file, open to be read.
pub trait ShelvedFile: Send + Sync {
    /// Its length in bytes.
    fn size(&self) -> Result<u64, Fault>;

    /// Fills `buffer` from `offset`, or as much of it as the file holds. Returns the count.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize, Fault>;
}

/// A file system as a place for batches. It wraps a reference or an [`Arc`].
#[derive(Clone, Debug)]
pub struct Disk<F = Arc<dyn Fs>>(pub F);

impl<F: Deref<Target: Fs> + Send + Sync> Shelf for Disk<F> {
    fn kind(&self, path: &Path) -> Result<Option<Kind>, Fault> {
        self.0.kind(path).map_err(fault)
    }

    fn names(&self, dir: &Path) -> Result<Vec<String>, Fault> {
        match self.0.list(dir) {
            Ok(names) => Ok(names.iter().map(|name| name.to_string_lossy().into()).collect()),
            Err(it) if matches!(it.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Ok(Vec::new())
            }
            Err(error) => Err(fault(error)),
        }
    }

    fn open(&self, path: &Path) -> Result<Box<dyn ShelvedFile>, Fault> {
        Ok(Box::new(self.0.open(path, Open::Read).map_err(fault)?))
    }

    fn is_same_place(&self, one: &Path, other: &Path) -> bool {
        self.0.is_same_place(one, other)
    }
}

impl ShelvedFile for Box<dyn tjnl_fs::File> {
    fn size(&self) -> Result<u64, Fault> {
        (**self).size().map_err(fault)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize, Fault> {
        (**self).read_at(offset, buffer).map_err(fault)
    }
}

fn fault(error: tjnl_fs::Error) -> Fault {
    Error::from(error).into()
}
