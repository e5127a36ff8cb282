//! A batch under its temporary name: written and synced.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tjnl_fs::{Access, File, Fs, Kind, Lock, Open};
use tjnl_model::Fault;
use tjnl_model::encode::{Parts, Shape};

use crate::error::{Error, Result};
use crate::hash::Hasher;
use crate::manifest::{INNER_NAME, Manifest};
use crate::shelf::{Disk, Shelf};

/// A batch may have a part for each of thousands of tables.
const MAX_OPEN_FILES: usize = 64;

pub(crate) struct Output {
    fs: Arc<dyn Fs>,
    path: PathBuf,
    shape: Shape,
    sizes: BTreeMap<String, u64>,
    open: BTreeMap<String, Box<dyn File>>,
}

/// Makes an empty file or directory at `path`, in place of what an interrupted extraction left. The
/// lock keeps out an extraction of another queue that was given the same name.
pub(crate) fn claim(fs: &dyn Fs, path: &Path, shape: Shape) -> Result<Lock> {
    let create = || match shape {
        Shape::File => fs.open(path, Open::CreateNew(Access::Umask)).map(drop),
        Shape::Directory => fs.create_dir(path, Access::Group),
    };
    let lock = || fs.try_lock(path)?.ok_or_else(|| Error::TargetBusy(path.to_owned()));
    match create() {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            let _abandoned = lock()?;
            fs.remove_all(path)?;
            create()?;
        }
        created => created?,
    }
    lock()
}

impl Output {
    /// Writes to a path that has been claimed.
    pub(crate) fn new(fs: Arc<dyn Fs>, path: &Path, shape: Shape) -> Self {
        Self { fs, path: path.to_owned(), shape, sizes: BTreeMap::new(), open: BTreeMap::new() }
    }

    /// Syncs the parts. A directory gets its manifest.
    pub(crate) fn finish(&mut self, manifest: &Manifest) -> Result<()> {
        self.sync_open_parts()?;
        if self.shape == Shape::Directory {
            self.fs.write(&self.path.join(INNER_NAME), &manifest.to_json(), Access::Umask)?;
            self.fs.sync_dir(&self.path)?;
        }
        Ok(())
    }

    fn append(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        if !self.open.contains_key(name) {
            self.open_part(name)?;
        }
        if let (Some(file), Some(size)) = (self.open.get(name), self.sizes.get_mut(name)) {
            file.write_at(*size, bytes)?;
            *size += bytes.len() as u64;
        }
        Ok(())
    }

    fn open_part(&mut self, name: &str) -> Result<()> {
        let path = match self.shape {
            Shape::File => self.path.clone(),
            Shape::Directory => self.path.join(name),
        };
        if self.open.len() >= MAX_OPEN_FILES {
            self.sync_open_parts()?;
        }
        let exists = self.shape == Shape::File || self.sizes.contains_key(name);
        let how = if exists { Open::Write } else { Open::CreateNew(Access::Umask) };
        let mut file = self.fs.open(&path, how)?;
        file.will_sync();
        self.open.insert(name.to_owned(), file);
        self.sizes.entry(name.to_owned()).or_default();
        Ok(())
    }

    /// A file is synced before it is closed, or an error in writing it back could go unseen.
    fn sync_open_parts(&mut self) -> Result<()> {
        Ok(std::mem::take(&mut self.open).values().try_for_each(|file| file.sync())?)
    }
}

impl Parts for Output {
    fn write(&mut self, name: &str, bytes: &[u8]) -> std::result::Result<(), Fault> {
        Ok(self.append(name, bytes)?)
    }
}

/// Whether what is at `path` is the batch with this checksum.
pub(crate) fn is_batch(fs: &dyn Fs, path: &Path, kind: Kind, sha256: &str) -> Result<bool> {
    if kind == Kind::Directory {
        return match Manifest::read(&Disk(fs), path) {
            Err(Error::Manifest(..)) => Ok(false),
            found => Ok(found?.is_some_and(|manifest| manifest.sha256 == sha256)),
        };
    }
    Ok(measure(&Disk(fs), path)?.1 == sha256)
}

/// A file's size, and its SHA-256 in hex.
pub(crate) fn measure(shelf: &dyn Shelf, path: &Path) -> Result<(u64, String)> {
    let file = shelf.open(path)?;
    let (mut hash, mut buffer, mut offset) = (Hasher::default(), vec![0; 256 << 10], 0);
    while let count @ 1.. = file.read_at(offset, &mut buffer)? {
        hash.update(&buffer[..count]);
        offset += count as u64;
    }
    Ok((offset, hash.finish()))
}
