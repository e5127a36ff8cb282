//! Giving retained messages up when the disk runs short.
//!
//! This happens in the midst of whatever write has met the shortage, under whichever locks that
//! writer holds. So it waits for no lock, and needs no space itself.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use tjnl_fs::{Access, File, Fs, Kind, Lock, Open, Result, parent_dir};
use tjnl_log::Log;
use tjnl_queue::Name;

use crate::format::{Consumed, decode};

/// Retained messages go while less than this is free, so that other programs find room too.
const LEAST_FREE_BYTES: u64 = 256 << 20;
/// The free space is looked at with a process's first write, and then after each this many bytes.
const LOOK_EVERY_BYTES: u64 = 4 << 20;

/// The retained messages of one store, as space that can be had back.
#[derive(Debug)]
pub(crate) struct Reserve {
    fs: Arc<dyn Fs>,
    dir: PathBuf,
    written_since_look: AtomicU64,
    has_warned: AtomicBool,
}

impl Reserve {
    pub(crate) fn new(fs: Arc<dyn Fs>, dir: PathBuf) -> Self {
        let written_since_look = AtomicU64::new(LOOK_EVERY_BYTES);
        Self { fs, dir, written_since_look, has_warned: AtomicBool::new(false) }
    }

    /// Gives up as much as it takes to have enough free.
    pub(crate) fn keep_room(&self) {
        let is_short =
            || self.fs.space(&self.dir).is_some_and(|it| it.free_bytes < LEAST_FREE_BYTES);
        while is_short() && self.give_up_oldest() {}
    }

    fn will_write(&self, bytes: usize) {
        if self.written_since_look.fetch_add(bytes as u64, Relaxed) >= LOOK_EVERY_BYTES {
            self.written_since_look.store(0, Relaxed);
            self.keep_room();
        }
    }

    /// Repeats an operation for as long as it lacks space that can be made.
    fn with_room<T>(&self, path: &Path, operation: impl Fn() -> Result<T>) -> Result<T> {
        loop {
            match operation() {
                Err(error) if self.relieves(&error, path) => {}
                result => return result,
            }
        }
    }

    /// Whether the error is a lack of space at `path`, and some has now been made there.
    fn relieves(&self, error: &tjnl_fs::Error, path: &Path) -> bool {
        matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
            && self.may_share_disk(path)
            && self.give_up_oldest()
    }

    fn may_share_disk(&self, path: &Path) -> bool {
        match (self.fs.space(&self.dir), self.fs.space(parent_dir(path))) {
            // Subvolumes of one disk differ as devices, and run short together.
            (Some(own), Some(other)) => {
                own.device == other.device || own.free_bytes < LEAST_FREE_BYTES
            }
            _ => true,
        }
    }

    /// Deletes each queue's oldest segment if all of that is delivered. Says whether any was.
    fn give_up_oldest(&self) -> bool {
        let names = self.fs.list(&self.dir).unwrap_or_default();
        let is_queue = |name: &&str| Name::new(name).is_ok_and(|it| it.as_str() == *name);
        let mut queues: Vec<_> =
            names.iter().filter_map(|name| name.to_str()).filter(is_queue).collect();
        queues.sort_unstable();
        let has_given = |queue: &&str| self.release_oldest(&self.dir.join(queue)).unwrap_or(false);
        let given = queues.into_iter().filter(has_given).count() > 0;
        if given && !self.has_warned.swap(true, Relaxed) {
            tracing::warn!(
                "the disk of {:?} is short of space, so its queues give up the oldest of what they \
                 have delivered and retained; make room there",
                self.dir
            );
        }
        given
    }

    fn release_oldest(&self, queue: &Path) -> crate::dir::Result<bool> {
        let open = |log| Log::open(self.fs.clone(), &queue.join(log));
        let consumed: Consumed = decode(&open("consumer")?.peek_state()?)?;
        Ok(open("messages")?.try_release_oldest(consumed.cursor().offset)?)
    }
}

/// A file system whose writes draw on a reserve.
#[derive(Debug)]
pub(crate) struct RoomyFs(pub(crate) Arc<Reserve>);

impl Fs for RoomyFs {
    fn open(&self, path: &Path, how: Open) -> Result<Box<dyn File>> {
        let file = self.0.with_room(path, || self.0.fs.open(path, how))?;
        Ok(match how {
            Open::Read => file,
            _ => Box::new(RoomyFile { file, path: path.to_owned(), reserve: self.0.clone() }),
        })
    }

    fn create_dir(&self, path: &Path, access: Access) -> Result<()> {
        self.0.with_room(path, || self.0.fs.create_dir(path, access))
    }

    fn list(&self, dir: &Path) -> Result<Vec<OsString>> {
        self.0.fs.list(dir)
    }

    fn kind(&self, path: &Path) -> Result<Option<Kind>> {
        self.0.fs.kind(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.0.with_room(to, || self.0.fs.rename(from, to))
    }

    fn rename_new(&self, from: &Path, to: &Path) -> Result<()> {
        self.0.with_room(to, || self.0.fs.rename_new(from, to))
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.0.fs.remove(path)
    }

    #[track_caller]
    fn sync_dir(&self, dir: &Path) -> Result<()> {
        self.0.fs.sync_dir(dir)
    }

    fn try_lock(&self, path: &Path) -> Result<Option<Lock>> {
        self.0.with_room(path, || self.0.fs.try_lock(path))
    }

    fn lock(&self, path: &Path) -> Result<Lock> {
        self.0.with_room(path, || self.0.fs.lock(path))
    }

    fn size_of(&self, path: &Path) -> Result<u64> {
        self.0.fs.size_of(path)
    }

    fn is_same_place(&self, one: &Path, other: &Path) -> bool {
        self.0.fs.is_same_place(one, other)
    }

    fn random_id(&self) -> Result<u128> {
        self.0.fs.random_id()
    }

    fn space(&self, path: &Path) -> Option<tjnl_fs::Space> {
        self.0.fs.space(path)
    }
}

struct RoomyFile {
    file: Box<dyn File>,
    path: PathBuf,
    reserve: Arc<Reserve>,
}

impl File for RoomyFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        self.file.read_at(offset, buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.reserve.will_write(bytes.len());
        self.reserve.with_room(&self.path, || self.file.write_at(offset, bytes))
    }

    fn size(&self) -> Result<u64> {
        self.file.size()
    }

    fn set_size(&self, bytes: u64) -> Result<()> {
        self.reserve.with_room(&self.path, || self.file.set_size(bytes))
    }

    /// A failed sync is never repeated. The room is for whoever writes it all again.
    #[track_caller]
    fn sync(&self) -> Result<()> {
        let synced = self.file.sync();
        if let Err(error) = &synced {
            self.reserve.relieves(error, &self.path);
        }
        synced
    }

    fn will_sync(&mut self) {
        self.file.will_sync();
    }
}
