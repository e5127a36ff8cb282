//! What a system takes from the program and the machine around it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tjnl_extractor::{Disk, Storage, Summary};
use tjnl_fs::{Fs, RealFs};
use tjnl_model::Fault;
use tjnl_model::source::SnapshotProgress;
use tjnl_model::stage::{Clock, SystemClock};
use tjnl_pipeline::{State, Stop};
use tjnl_queue::QueueStatus;

use crate::storages::Storages;

/// The world of a system. Start from [`Host::real`] or [`Host::new`] and set the fields that apply.
#[derive(Clone)]
#[non_exhaustive]
pub struct Host {
    /// Holds the state directory, the queues and the batches.
    pub fs: Arc<dyn Fs>,
    /// Where else batches may go.
    pub storages: Storages,
    /// Tells the time.
    pub clock: Arc<dyn Clock>,
    /// Once it is requested, whatever the system is doing ends after its current step.
    pub stop: Stop,
    /// Is told how the work goes.
    pub observer: Arc<dyn Observer>,
    /// How many bytes are free on the disk of a path, if that is known.
    pub free_bytes: fn(&Path) -> Option<u64>,
    /// Raises the limit on open files as far as it goes, and gives it.
    pub open_file_limit: fn() -> u64,
    /// Where another system keeps its queues, if its configuration is in this directory.
    pub store_configured_in: fn(&Path) -> Result<Option<PathBuf>, Fault>,
}

/// Follows a system's work, to show progress or to act on a batch. Each method has a default that does
/// nothing. Warnings and other remarks go to `tracing`.
pub trait Observer: Send + Sync {
    /// From now on the system looks at [`Host::stop`]. Until then, a signal may as well end the process.
    fn heeds_stop(&self) {}

    /// A run that goes on until it is stopped is about to open its stages.
    fn running(&self, _system: &str) {}

    /// A run has published a batch.
    fn published(&self, _batch: &Summary) {}

    /// Gives what is called after each step of the stage with this title.
    fn stage(&self, _title: &str, _backlog: BacklogProbe) -> Box<dyn FnMut(State<'_>) + Send> {
        Box::new(|_| ())
    }

    /// Gives what is called as capture goes on, with `None` while no snapshot is under way.
    fn snapshots(&self) -> Box<dyn FnMut(Option<SnapshotProgress>) + Send> {
        Box::new(|_| ())
    }

    /// Gives what is called as a comparison goes on, with the rows read and about how many there are.
    fn comparison(&self) -> Box<dyn FnMut(u64, u64) + Send> {
        Box::new(|_, _| ())
    }

    /// Gives what is called with the number of each message that a job takes from this queue.
    fn messages(&self, _queue: &dyn Fn() -> Option<QueueStatus>) -> Box<dyn FnMut(u64) + Send> {
        Box::new(|_| ())
    }
}

/// What a stage has yet to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backlog {
    /// So many bytes.
    Bytes(u64),
    /// So many changes.
    Changes(u64),
}

/// Measures a stage's backlog when it is asked to.
#[non_exhaustive]
pub struct BacklogProbe {
    /// Takes a measurement.
    pub measure: Box<dyn FnMut() -> Option<Backlog> + Send>,
    /// Whether a measurement costs a database something.
    pub is_remote: bool,
}

struct Unobserved;

impl Observer for Unobserved {}

impl Host {
    /// This machine's file system and clock.
    pub fn real() -> Self {
        Self {
            free_bytes: |path| RealFs.free_bytes(path).ok(),
            open_file_limit: || RealFs.raise_open_file_limit(),
            ..Self::new(Arc::new(RealFs), Arc::new(SystemClock))
        }
    }

    /// Any file system and clock, such as a simulation's.
    pub fn new(fs: Arc<dyn Fs>, clock: Arc<dyn Clock>) -> Self {
        Self {
            fs,
            storages: Storages::default(),
            clock,
            stop: Stop::default(),
            observer: Arc::new(Unobserved),
            free_bytes: |_| None,
            open_file_limit: || u64::MAX,
            store_configured_in: |_| Ok(None),
        }
    }

    /// The storage that holds `path`: the file system, unless that is a URL.
    pub fn storage(&self, path: &Path) -> Result<Arc<dyn Storage>, Fault> {
        Ok(self.storages.locate(path)?.unwrap_or_else(|| Arc::new(Disk(self.fs.clone()))))
    }

    /// The stop, for work that is about to look at it.
    pub(crate) fn heed_stop(&self) -> Stop {
        self.observer.heeds_stop();
        self.stop.clone()
    }
}

impl BacklogProbe {
    pub(crate) fn local(measure: impl FnMut() -> Option<Backlog> + Send + 'static) -> Self {
        Self { measure: Box::new(measure), is_remote: false }
    }

    pub(crate) fn remote(measure: impl FnMut() -> Option<Backlog> + Send + 'static) -> Self {
        Self { measure: Box::new(measure), is_remote: true }
    }
}
