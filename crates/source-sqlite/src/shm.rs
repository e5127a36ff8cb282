//! Looks at the `-shm` file, as SQLite's "WAL-mode File Format" describes it, and takes no lock.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use rustix::process::{Flock, FlockType, fcntl_getlk};

use crate::connection::{RETRY, beside};
use crate::open_files;

const HEADER_BYTES: usize = 48;
/// The bytes that SQLite locks: to write, to checkpoint, to recover, and five to read.
const ALL_LOCKS: Range<u64> = 120..128;
const CHECKPOINT_LOCK: Range<u64> = 121..122;
/// How often to read a header that is being written.
const ATTEMPTS: usize = 40;

/// How far the WAL is committed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WalIndexHeader {
    /// Names the WAL's generation.
    pub(crate) salt: [u8; 8],
    pub(crate) frames: u64,
    /// Counts commits, through all generations.
    pub(crate) commits: u32,
}

#[derive(Debug)]
pub(crate) struct Shm(Arc<File>);

impl Shm {
    /// The process must have a connection that has read `database` in WAL mode.
    pub(crate) fn open(database: &Path) -> io::Result<Self> {
        open_files::open(&beside(database, "-shm")).map(Self)
    }

    /// Gives `None` if a writer stays in the middle of changing it.
    pub(crate) fn published(&self) -> io::Result<Option<WalIndexHeader>> {
        for _ in 0..ATTEMPTS {
            let mut copies = [0; 2 * HEADER_BYTES];
            self.0.read_exact_at(&mut copies, 0)?;
            let (header, copy) = copies.split_at(HEADER_BYTES);
            if header == copy && header[12] == 1 {
                let word = |at: usize| u32::from_ne_bytes(std::array::from_fn(|n| header[at + n]));
                let salt = std::array::from_fn(|n| header[32 + n]);
                return Ok(Some(WalIndexHeader {
                    salt,
                    frames: word(16).into(),
                    commits: word(8),
                }));
            }
            std::thread::sleep(RETRY);
        }
        Ok(None)
    }

    /// Whether another process is in a transaction, even one that has only read so far.
    pub(crate) fn is_in_use(&self) -> io::Result<bool> {
        self.is_locked(ALL_LOCKS)
    }

    /// Whether another process is checkpointing.
    pub(crate) fn is_checkpointing(&self) -> io::Result<bool> {
        self.is_locked(CHECKPOINT_LOCK)
    }

    fn is_locked(&self, bytes: Range<u64>) -> io::Result<bool> {
        let mut lock = Flock::from(FlockType::WriteLock);
        (lock.start, lock.length) = (bytes.start, bytes.end - bytes.start);
        Ok(fcntl_getlk(&*self.0, &lock)?.is_some())
    }
}
