//! A file system in memory that fails on request, and loses what was not synced.

mod content;
mod names;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::Errno;

use crate::{Access, Error, File, Fs, Kind, Lock, Open, Result};
use content::Content;
use names::{Names, Node};

/// A simulated file system, deterministic for a seed. Clones share it. It has a root directory, and
/// relative paths start there.
#[derive(Clone, Debug)]
pub struct SimFs(Arc<Mutex<State>>);

/// How an operation fails. A failed write writes a random part, and a failed sync drops what it
/// should have saved while leaving it readable, as Linux does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// This one operation fails with an I/O error.
    Once,
    /// Every operation fails from here on, as if the process had died, until [`SimFs::heal`].
    Stop,
    /// Whatever needs space fails from here on, until [`SimFs::heal`].
    Full,
}

#[derive(Debug)]
struct State {
    rng: fastrand::Rng,
    names: Names,
    files: Vec<Content>,
    locks: BTreeSet<Node>,
    /// Counts power losses, so that handles from before one stop working.
    boot: u64,
    operations: u64,
    failure: Option<(u64, Failure)>,
}

impl SimFs {
    /// An empty file system.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            rng: fastrand::Rng::with_seed(seed),
            names: Names::default(),
            files: Vec::new(),
            locks: BTreeSet::new(),
            boot: 0,
            operations: 0,
            failure: None,
        })))
    }

    /// How many operations have been asked of it.
    pub fn operations(&self) -> u64 {
        self.0.lock().operations
    }

    /// Lets this many more operations succeed, then fails.
    pub fn fail_after(&self, operations: u64, failure: Failure) {
        let mut state = self.0.lock();
        state.failure = Some((state.operations + operations, failure));
    }

    /// Cancels the failure.
    pub fn heal(&self) {
        self.0.lock().failure = None;
    }

    /// Cuts the power and restarts. Each unsynced write, change of length and change of name is
    /// kept, torn or lost on its own. Locks are released, open files die, and the failure is healed.
    pub fn power_loss(&self) {
        let state = &mut *self.0.lock();
        state.names.power_loss(&mut state.rng);
        for file in &mut state.files {
            file.power_loss(&mut state.rng);
        }
        state.locks.clear();
        state.boot += 1;
        state.failure = None;
    }

    fn run<T>(
        &self,
        action: &'static str,
        path: &Path,
        needs_space: bool,
        operation: impl FnOnce(&mut State) -> io::Result<T>,
    ) -> Result<T> {
        let state = &mut *self.0.lock();
        state
            .count(needs_space)
            .and_then(|()| operation(state))
            .map_err(|error| Error::new(action, path, error))
    }
}

impl State {
    fn count(&mut self, needs_space: bool) -> io::Result<()> {
        let number = self.operations;
        self.operations += 1;
        match self.failure {
            Some((at, Failure::Once)) if number == at => Err(Errno::IO.into()),
            Some((at, Failure::Stop)) if number >= at => Err(Errno::IO.into()),
            Some((at, Failure::Full)) if number >= at && needs_space => Err(Errno::NOSPC.into()),
            _ => Ok(()),
        }
    }

    fn find_or_create(&mut self, path: &Path) -> io::Result<Node> {
        if let Some(node) = self.names.find(path) {
            return Ok(node);
        }
        let node = Node::File(self.files.len());
        self.names.link(path, node)?;
        self.files.push(Content::default());
        Ok(node)
    }
}

impl Fs for SimFs {
    fn open(&self, path: &Path, how: Open) -> Result<Box<dyn File>> {
        let create = matches!(how, Open::Create(_) | Open::CreateNew(_));
        self.run("open", path, create, |state| {
            if matches!(how, Open::CreateNew(_)) && state.names.find(path).is_some() {
                return Err(ErrorKind::AlreadyExists.into());
            }
            let node = match create {
                true => state.find_or_create(path)?,
                false => state.names.find(path).ok_or(ErrorKind::NotFound)?,
            };
            let Node::File(index) = node else {
                return Err(ErrorKind::IsADirectory.into());
            };
            if create {
                state.files[index].set_size(0);
            }
            let (fs, path, boot) = (self.clone(), path.to_owned(), state.boot);
            Ok(Box::new(SimFile { fs, path, index, boot }) as Box<dyn File>)
        })
    }

    fn create_dir(&self, path: &Path, _: Access) -> Result<()> {
        self.run("create", path, true, |state| state.names.create_dir(path))
    }

    fn list(&self, dir: &Path) -> Result<Vec<OsString>> {
        self.run("list", dir, false, |state| state.names.list(dir))
    }

    fn kind(&self, path: &Path) -> Result<Option<Kind>> {
        self.run("look at", path, false, |state| {
            Ok(state.names.find(path).map(|node| match node {
                Node::File(_) => Kind::File,
                Node::Dir(_) => Kind::Directory,
            }))
        })
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.run("rename a file to", to, true, |state| state.names.rename(from, to))
    }

    fn rename_new(&self, from: &Path, to: &Path) -> Result<()> {
        self.run("rename a file to", to, true, |state| match state.names.find(to) {
            Some(_) => Err(ErrorKind::AlreadyExists.into()),
            None => state.names.rename(from, to),
        })
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.run("remove", path, false, |state| state.names.unlink(path))
    }

    fn sync_dir(&self, dir: &Path) -> Result<()> {
        self.run("sync", dir, false, |state| state.names.sync(dir))
    }

    fn try_lock(&self, path: &Path) -> Result<Option<Lock>> {
        self.run("lock", path, false, |state| {
            let node = state.find_or_create(path)?;
            let free = state.locks.insert(node);
            Ok(free.then(|| Lock::new(SimLock { fs: self.clone(), node, boot: state.boot })))
        })
    }

    fn lock(&self, path: &Path) -> Result<Lock> {
        // A simulation runs on one thread, so waiting would be for ever.
        self.try_lock(path)?.ok_or_else(|| Error::new("lock", path, ErrorKind::Deadlock))
    }

    fn random_id(&self) -> Result<u128> {
        Ok(self.0.lock().rng.u128(..))
    }
}

struct SimFile {
    fs: SimFs,
    path: PathBuf,
    index: usize,
    boot: u64,
}

impl SimFile {
    /// Runs `operation` even if it is to fail, and tells it so, since failures have effects too.
    fn run<T>(
        &self,
        action: &'static str,
        needs_space: bool,
        operation: impl FnOnce(&mut Content, Option<&mut fastrand::Rng>) -> T,
    ) -> Result<T> {
        let state = &mut *self.fs.0.lock();
        let stopped = matches!(state.failure, Some((at, Failure::Stop)) if state.operations > at);
        if state.boot != self.boot || stopped {
            return Err(Error::new(action, &self.path, Errno::IO));
        }
        let verdict = state.count(needs_space);
        let failing = verdict.is_err().then_some(&mut state.rng);
        let result = operation(&mut state.files[self.index], failing);
        verdict.map(|()| result).map_err(|error| Error::new(action, &self.path, error))
    }
}

impl File for SimFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        self.run("read", false, |content, _| content.read(offset as usize, buffer))
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.run("write", true, |content, failing| {
            let count = failing.map_or(bytes.len(), |rng| rng.usize(..=bytes.len()));
            content.write(offset as usize, &bytes[..count]);
        })
    }

    fn size(&self) -> Result<u64> {
        self.run("look at", false, |content, _| content.size() as u64)
    }

    fn set_size(&self, bytes: u64) -> Result<()> {
        self.run("resize", false, |content, failing| {
            if failing.is_none() {
                content.set_size(bytes as usize);
            }
        })
    }

    fn sync(&self) -> Result<()> {
        self.run("sync", true, |content, failing| match failing {
            None => content.sync(),
            Some(rng) => content.fail_sync(rng),
        })
    }
}

struct SimLock {
    fs: SimFs,
    node: Node,
    boot: u64,
}

impl Drop for SimLock {
    fn drop(&mut self) {
        let mut state = self.fs.0.lock();
        if state.boot == self.boot {
            state.locks.remove(&self.node);
        }
    }
}
