//! The stores of one system, and what connects them.

use std::path::PathBuf;
use std::sync::Arc;

use tjnl_distributor::Options;
use tjnl_fs::Fs;
use tjnl_log::DEFAULT_SEGMENT_BYTES;
use tjnl_queue::{Manager, Name};
use tjnl_queue_file::FileStore;

/// A system's capture journal and queues.
pub struct Stores {
    pub(crate) system: String,
    pub(crate) fs: Arc<dyn Fs>,
    pub(crate) journal_dir: PathBuf,
    pub(crate) journal_segment_bytes: u64,
    pub(crate) queues: Manager,
    pub(crate) files: Option<FileStore>,
    pub(crate) distributions: Vec<(Name, Options)>,
}

impl Stores {
    /// Of the system of this name, whose journal, if it has one, is in `journal_dir`.
    pub fn new(
        system: &str,
        fs: Arc<dyn Fs>,
        journal_dir: impl Into<PathBuf>,
        queues: Manager,
    ) -> Self {
        let (system, journal_dir) = (system.to_ascii_uppercase(), journal_dir.into());
        Self {
            system,
            fs,
            journal_dir,
            journal_segment_bytes: DEFAULT_SEGMENT_BYTES,
            queues,
            files: None,
            distributions: Vec::new(),
        }
    }

    /// Says that the journal's files are not of the usual size, as [under a small
    /// cap](tjnl_journal::Journal::segment_bytes_under). Without it the loss of one can go unnoticed.
    #[must_use]
    pub fn journal_segment_bytes(self, journal_segment_bytes: u64) -> Self {
        Self { journal_segment_bytes, ..self }
    }

    /// Says that the queues are in this directory store. Any other store is checked for gaps only.
    #[must_use]
    pub fn files(self, files: FileStore) -> Self {
        Self { files: Some(files), ..self }
    }

    /// Adds a queue that the journal is distributed to. A repair must be told of them all.
    #[must_use]
    pub fn distribution(mut self, queue: Name, options: Options) -> Self {
        self.distributions.push((queue, options));
        self
    }
}
