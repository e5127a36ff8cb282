//! An open file of the Linux file system.

use std::fs;
use std::io::{self, ErrorKind};
use std::num::NonZeroU64;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use rustix::fs::{Advice, fadvise};

use super::failed;
use crate::{Error, File, Result};

/// So much is worth handing to the disk.
const WRITEBACK_BYTES: u64 = 1 << 20;
/// So much is worth a sync ahead of the one that counts. With less, the extra flush costs more than
/// it saves.
const EARLY_SYNC_BYTES: usize = 5 << 20;

pub(super) struct RealFile {
    file: Arc<fs::File>,
    path: PathBuf,
    early: Option<Mutex<EarlySync>>,
}

/// Starts the writeback of a file that is still being written, and syncs it on another thread: on a
/// disk with a large cache, most of a sync's time is the flush of that cache.
#[derive(Default)]
struct EarlySync {
    /// Written since the last sync began.
    new_bytes: usize,
    /// How many of the last bytes written the disk has not been handed.
    held_bytes: u64,
    running: Option<JoinHandle<io::Result<()>>>,
    /// The kernel reports a lost write once, so the sync that counts must report it in its place.
    failure: Option<io::Error>,
}

impl RealFile {
    pub(super) fn new(file: fs::File, path: PathBuf) -> Self {
        Self { file: Arc::new(file), path, early: None }
    }
}

impl EarlySync {
    fn wrote(&mut self, offset: u64, bytes: usize, file: &Arc<fs::File>) {
        self.held_bytes += bytes as u64;
        if self.held_bytes >= WRITEBACK_BYTES {
            // Linux answers this advice by starting to write dirty pages, and keeps those in its
            // cache. The sync reports any error.
            let start = (offset + bytes as u64).saturating_sub(self.held_bytes);
            let _ = fadvise(file, start, NonZeroU64::new(self.held_bytes), Advice::DontNeed);
            self.held_bytes = 0;
        }
        self.new_bytes += bytes;
        if self.new_bytes >= EARLY_SYNC_BYTES
            && self.running.as_ref().is_none_or(JoinHandle::is_finished)
        {
            self.join();
            let file = Arc::clone(file);
            // Without a thread, the sync that counts has that much more to do.
            self.running = thread::Builder::new().spawn(move || file.sync_data()).ok();
            self.new_bytes = 0;
        }
    }

    /// How all the syncs since the last call have ended.
    fn outcome(&mut self) -> io::Result<()> {
        self.join();
        (self.new_bytes, self.held_bytes) = (0, 0);
        self.failure.take().map_or(Ok(()), Err)
    }

    fn join(&mut self) {
        if let Some(thread) = self.running.take()
            && let Err(error) = thread.join().unwrap_or(Err(ErrorKind::Other.into()))
        {
            self.failure.get_or_insert(error);
        }
    }
}

impl Drop for EarlySync {
    fn drop(&mut self) {
        // The thread would keep the file open, and so a removed file's space taken.
        self.join();
    }
}

impl File for RealFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.file.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(Error::new("read", &self.path, error)),
            }
        }
        Ok(filled)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, offset).map_err(failed("write", &self.path))?;
        if let Some(early) = &self.early {
            early.lock().wrote(offset, bytes.len(), &self.file);
        }
        Ok(())
    }

    fn size(&self) -> Result<u64> {
        Ok(self.file.metadata().map_err(failed("look at", &self.path))?.len())
    }

    fn set_size(&self, bytes: u64) -> Result<()> {
        self.file.set_len(bytes).map_err(failed("resize", &self.path))
    }

    fn sync(&self) -> Result<()> {
        let own = self.file.sync_data();
        let early = self.early.as_ref().map_or(Ok(()), |early| early.lock().outcome());
        early.and(own).map_err(failed("sync", &self.path))
    }

    fn will_sync(&mut self) {
        self.early.get_or_insert_default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sync_reports_the_failure_of_an_early_one_though_its_own_succeeds() {
        let mut file = RealFile::new(tempfile::tempfile().unwrap(), "ledger".into());
        file.will_sync();
        // The kernel refuses to sync this one.
        let null = Arc::new(fs::File::open("/dev/null").unwrap());
        let early = file.early.as_ref().unwrap();
        early.lock().wrote(0, EARLY_SYNC_BYTES - 1, &null);
        file.sync().unwrap();

        early.lock().wrote(0, EARLY_SYNC_BYTES, &null);
        early.lock().join();
        file.write_at(0, &vec![1; EARLY_SYNC_BYTES]).unwrap();
        assert!(early.lock().running.is_some(), "a later one, which succeeds");
        assert_eq!(file.sync().unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}
