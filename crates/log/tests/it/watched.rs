//! A simulated file system that notes what the log does to it, and lets a rival get in first.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tjnl_fs::{Access, File, Fs, Kind, Lock, Open, Result, SimFs};
use tjnl_log::Log;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Open,
    Read { bytes: usize },
    Write { offset: u64, bytes: usize },
    WillSync,
    Sync,
    List,
    Remove,
}

type Rival = Box<dyn FnMut(&SimFs, Op, &Path) + Send>;

#[derive(Clone)]
pub(crate) struct Watched {
    pub(crate) inner: SimFs,
    seen: Arc<Mutex<Vec<(Op, PathBuf)>>>,
    rival: Arc<Mutex<Rival>>,
}

struct WatchedFile(Watched, PathBuf, Box<dyn File>);

impl Watched {
    pub(crate) fn with_log() -> (Self, Log) {
        let rival: Rival = Box::new(|_, _, _| ());
        let fs = Self { inner: SimFs::new(1), seen: Arc::default(), rival: Arc::new(rival.into()) };
        (fs.clone(), Log::create(Arc::new(fs), "/log".as_ref()).unwrap())
    }

    /// Has `rival` run before each operation.
    pub(crate) fn race(&self, rival: impl FnMut(&SimFs, Op, &Path) + Send + 'static) {
        *self.rival.lock().unwrap() = Box::new(rival);
    }

    /// What `work` does to the files whose names end in `suffix`.
    pub(crate) fn during(&self, suffix: &str, work: impl FnOnce()) -> Vec<Op> {
        self.seen.lock().unwrap().clear();
        work();
        let seen = self.seen.lock().unwrap();
        let named = seen.iter().filter(|(_, path)| path.to_string_lossy().ends_with(suffix));
        named.map(|(op, _)| *op).collect()
    }

    fn note(&self, op: Op, path: &Path) -> &SimFs {
        self.rival.lock().unwrap()(&self.inner, op, path);
        self.seen.lock().unwrap().push((op, path.to_owned()));
        &self.inner
    }
}

impl std::fmt::Debug for Watched {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.inner.fmt(f)
    }
}

impl Fs for Watched {
    fn open(&self, path: &Path, how: Open) -> Result<Box<dyn File>> {
        let file = self.note(Op::Open, path).open(path, how)?;
        Ok(Box::new(WatchedFile(self.clone(), path.to_owned(), file)))
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.note(Op::Remove, path).remove(path)
    }

    fn create_dir(&self, path: &Path, access: Access) -> Result<()> {
        self.inner.create_dir(path, access)
    }

    fn list(&self, dir: &Path) -> Result<Vec<OsString>> {
        self.note(Op::List, dir).list(dir)
    }

    fn kind(&self, path: &Path) -> Result<Option<Kind>> {
        self.inner.kind(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.inner.rename(from, to)
    }

    fn rename_new(&self, from: &Path, to: &Path) -> Result<()> {
        self.inner.rename_new(from, to)
    }

    fn sync_dir(&self, dir: &Path) -> Result<()> {
        self.inner.sync_dir(dir)
    }

    fn try_lock(&self, path: &Path) -> Result<Option<Lock>> {
        self.inner.try_lock(path)
    }

    fn lock(&self, path: &Path) -> Result<Lock> {
        self.inner.lock(path)
    }

    fn size_of(&self, path: &Path) -> Result<u64> {
        self.inner.size_of(path)
    }

    fn is_same_place(&self, one: &Path, other: &Path) -> bool {
        self.inner.is_same_place(one, other)
    }

    fn random_id(&self) -> Result<u128> {
        self.inner.random_id()
    }
}

impl File for WatchedFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        self.0.note(Op::Read { bytes: buffer.len() }, &self.1);
        self.2.read_at(offset, buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.0.note(Op::Write { offset, bytes: bytes.len() }, &self.1);
        self.2.write_at(offset, bytes)
    }

    fn sync(&self) -> Result<()> {
        self.0.note(Op::Sync, &self.1);
        self.2.sync()
    }

    fn will_sync(&mut self) {
        self.0.note(Op::WillSync, &self.1);
    }

    fn size(&self) -> Result<u64> {
        self.2.size()
    }

    fn set_size(&self, bytes: u64) -> Result<()> {
        self.2.set_size(bytes)
    }
}
