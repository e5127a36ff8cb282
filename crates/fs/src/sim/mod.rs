//! A file system in memory that fails on request, and loses what was not synced.

mod content;
mod file;
mod names;
mod supervisor;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt;
use std::io::{self, ErrorKind};
use std::panic::Location;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use rustix::io::Errno;

use crate::{Access, Error, File, Fs, Kind, Lock, Open, Result};
use content::Content;
use file::{SimFile, SimLock};
use names::{Names, Node};
pub use supervisor::{Action, Supervisor, Verdict};

/// A simulated file system, deterministic for a seed. Clones share it. It has a root directory, and
/// relative paths start there.
#[derive(Clone)]
pub struct SimFs {
    state: Arc<Mutex<State>>,
    supervisor: Option<Arc<dyn Supervisor>>,
}

/// How operations fail, with the effects of [`Verdict::Fail`].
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

/// How much of what was unsynced reaches the disk. The extremes would be rare if each change were
/// always drawn on its own.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Luck {
    Nothing,
    Everything,
    Mixed,
}

impl Luck {
    fn draw(rng: &mut Rng) -> Self {
        [Self::Nothing, Self::Everything, Self::Mixed, Self::Mixed, Self::Mixed][rng.usize(..5)]
    }

    fn keeps(self, rng: &mut Rng) -> bool {
        self == Self::Everything || self == Self::Mixed && rng.bool()
    }
}

struct State {
    rng: Rng,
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
        let state = State {
            rng: Rng::with_seed(seed),
            names: Names::new(),
            files: Vec::new(),
            locks: BTreeSet::new(),
            boot: 0,
            operations: 0,
            failure: None,
        };
        Self { state: Arc::new(Mutex::new(state)), supervisor: None }
    }

    /// Another handle on this file system, whose operations `supervisor` decides on.
    #[must_use]
    pub fn supervised(&self, supervisor: Arc<dyn Supervisor>) -> Self {
        Self { state: self.state.clone(), supervisor: Some(supervisor) }
    }

    /// Draws what is left to chance from this seed from now on.
    pub fn reseed(&self, seed: u64) {
        self.state.lock().rng.seed(seed);
    }

    /// How many operations have been asked of it.
    pub fn operations(&self) -> u64 {
        self.state.lock().operations
    }

    /// Lets this many more operations succeed, then fails.
    pub fn fail_after(&self, operations: u64, failure: Failure) {
        let mut state = self.state.lock();
        state.failure = Some((state.operations + operations, failure));
    }

    /// Cancels the failure.
    pub fn heal(&self) {
        self.state.lock().failure = None;
    }

    /// Cuts the power and restarts. Each unsynced write, change of length and change of name is
    /// kept, torn or lost on its own. Locks are released, open files die, and the failure is healed.
    pub fn power_loss(&self) {
        let state = &mut *self.state.lock();
        state.names.power_loss(Luck::draw(&mut state.rng), &mut state.rng);
        let luck = Luck::draw(&mut state.rng);
        for file in &mut state.files {
            file.power_loss(luck, &mut state.rng);
        }
        state.locks.clear();
        state.boot += 1;
        state.failure = None;
    }

    /// Empties the cache, so that what a failed sync dropped can no longer be read.
    pub fn evict(&self) {
        self.state.lock().files.iter_mut().for_each(Content::evict);
    }

    fn decide(&self, action: Action, path: &Path) -> (MutexGuard<'_, State>, Verdict) {
        let ruled = self.supervisor.as_ref().map(|supervisor| supervisor.decide(action, path));
        let mut state = self.state.lock();
        let planned = state.count(action);
        (state, ruled.filter(|&verdict| verdict != Verdict::Proceed).unwrap_or(planned))
    }

    fn run<T>(
        &self,
        verb: &'static str,
        action: Action,
        path: &Path,
        operation: impl FnOnce(&mut State) -> io::Result<T>,
    ) -> Result<T> {
        let (mut state, verdict) = self.decide(action, path);
        let result = match verdict {
            Verdict::Proceed | Verdict::SkipSync | Verdict::FailAfterwards => operation(&mut state),
            _ => Err(Errno::IO.into()),
        };
        // What the operation made may have to take the state again as it is dropped.
        drop(state);
        report(verdict).and(result).map_err(|error| Error::new(verb, path, error))
    }
}

impl fmt::Debug for SimFs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimFs").finish_non_exhaustive()
    }
}

fn report(verdict: Verdict) -> io::Result<()> {
    match verdict {
        Verdict::Proceed | Verdict::SkipSync => Ok(()),
        Verdict::NoSpace => Err(Errno::NOSPC.into()),
        Verdict::Fail | Verdict::FailAfterwards | Verdict::Refuse => Err(Errno::IO.into()),
    }
}

impl State {
    fn count(&mut self, action: Action) -> Verdict {
        let number = self.operations;
        self.operations += 1;
        match self.failure {
            Some((at, Failure::Once | Failure::Stop)) if number == at => Verdict::Fail,
            Some((at, Failure::Stop)) if number > at => Verdict::Refuse,
            Some((at, Failure::Full)) if number >= at && action.needs_space() => Verdict::NoSpace,
            _ => Verdict::Proceed,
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
        self.run("open", if create { Action::Create } else { Action::Look }, path, |state| {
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
            let writable = how != Open::Read;
            Ok(Box::new(SimFile { fs, path, index, boot, writable }) as Box<dyn File>)
        })
    }

    fn create_dir(&self, path: &Path, _: Access) -> Result<()> {
        self.run("create", Action::Create, path, |state| state.names.create_dir(path))
    }

    fn list(&self, dir: &Path) -> Result<Vec<OsString>> {
        self.run("list", Action::Look, dir, |state| state.names.list(dir))
    }

    fn kind(&self, path: &Path) -> Result<Option<Kind>> {
        self.run("look at", Action::Look, path, |state| {
            Ok(state.names.find(path).map(|node| match node {
                Node::File(_) => Kind::File,
                Node::Dir(_) => Kind::Directory,
            }))
        })
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.run("rename a file to", Action::Rename, to, |state| state.names.rename(from, to))
    }

    fn rename_new(&self, from: &Path, to: &Path) -> Result<()> {
        self.run("rename a file to", Action::Rename, to, |state| match state.names.find(to) {
            Some(_) => Err(ErrorKind::AlreadyExists.into()),
            None => state.names.rename(from, to),
        })
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.run("remove", Action::Remove, path, |state| state.names.unlink(path))
    }

    fn sync_dir(&self, dir: &Path) -> Result<()> {
        let (mut state, verdict) = self.decide(Action::Sync(Location::caller()), dir);
        let synced = match verdict {
            Verdict::Proceed | Verdict::FailAfterwards => state.names.sync(dir),
            _ => Ok(()),
        };
        report(verdict).and(synced).map_err(|error| Error::new("sync", dir, error))
    }

    fn try_lock(&self, path: &Path) -> Result<Option<Lock>> {
        self.run("lock", Action::Lock, path, |state| {
            let node = state.find_or_create(path)?;
            let free = state.locks.insert(node);
            Ok(free.then(|| Lock::new(SimLock { fs: self.clone(), node, boot: state.boot })))
        })
    }

    fn lock(&self, path: &Path) -> Result<Lock> {
        match self.try_lock(path)? {
            Some(lock) => Ok(lock),
            None => self.run("lock", Action::Wait, path, |_| Err(ErrorKind::Deadlock.into())),
        }
    }

    fn size_of(&self, path: &Path) -> Result<u64> {
        self.open(path, Open::Read)?.size()
    }

    fn is_same_place(&self, one: &Path, other: &Path) -> bool {
        std::path::absolute(one).ok() == std::path::absolute(other).ok()
    }

    fn random_id(&self) -> Result<u128> {
        Ok(self.state.lock().rng.u128(..))
    }
}
