//! The stage: read a batch, journal it with its position, and only then acknowledge it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tjnl_fs::Fs;
use tjnl_model::Fault;
use tjnl_model::journal::JournalWrite;
use tjnl_model::scope::Scope;
use tjnl_model::source::{SnapshotProgress, Source};
use tjnl_model::stage::{Clock, Stage, Step, Wait};

use crate::assembler::Assembler;
use crate::error::Error;
use crate::spill::Spill;

/// Moves a source's committed transactions into a journal.
pub struct Capture {
    source: Box<dyn Source>,
    assembler: Assembler,
    progress: Progress,
    caught_up: bool,
    observer: Box<dyn FnMut(&Progress) + Send>,
}

/// What a [`Capture`] has durably journaled since it was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Transactions with at least one captured change.
    pub transactions: u64,
    /// The changes in them.
    pub changes: u64,
    /// Checkpoints, other than repeats.
    pub checkpoints: u64,
    /// How far a snapshot that is under way has come.
    pub snapshot: Option<SnapshotProgress>,
}

impl Capture {
    /// `source` must be open at the journal's last position. Large transactions wait in `spill_dir`,
    /// which only the holder of this journal's writer may use.
    pub fn new(
        source: Box<dyn Source>,
        journal: Box<dyn JournalWrite>,
        fs: Arc<dyn Fs>,
        spill_dir: &Path,
        clock: Arc<dyn Clock>,
    ) -> Self {
        Self {
            source,
            assembler: Assembler::new(journal, Spill::new(fs, spill_dir), clock),
            progress: Progress::default(),
            caught_up: false,
            observer: Box::new(|_| ()),
        }
    }

    /// Sets which tables and columns reach the journal. By default all do.
    #[must_use]
    pub fn scope(mut self, scope: Scope) -> Self {
        self.assembler.scope = scope;
        self
    }

    /// Sets how much memory open transactions may take before they spill. The default is 8 MiB.
    #[must_use]
    pub fn memory_bytes(mut self, bytes: usize) -> Self {
        self.assembler.memory_bytes = bytes;
        self
    }

    /// Has `observer` called whenever the progress changes.
    #[must_use]
    pub fn observe(self, observer: impl FnMut(&Progress) + Send + 'static) -> Self {
        Self { observer: Box::new(observer), ..self }
    }

    /// What it has done so far.
    pub fn progress(&self) -> Progress {
        self.progress
    }
}

impl Stage for Capture {
    fn step(&mut self) -> Result<Step, Fault> {
        let batch = self.source.read(&mut self.assembler)?;
        let progress = Progress { snapshot: batch.snapshot, ..self.assembler.progress };
        match &batch.position {
            Some(position) => self.assembler.journal.commit(position)?,
            None if (Progress { snapshot: batch.snapshot, ..self.progress }) != progress => {
                return Err(Error::NoPosition.into());
            }
            None => {}
        }
        if std::mem::replace(&mut self.progress, progress) != progress {
            (self.observer)(&progress);
        }
        if let Some(position) = &batch.position {
            self.source.acknowledge(position)?;
        }
        self.caught_up |= batch.caught_up;
        Ok(if batch.idle && batch.position.is_none() { Step::Idle } else { Step::Progress })
    }

    fn caught_up(&self) -> Option<bool> {
        Some(self.caught_up)
    }

    fn wait(&mut self, at_most: Duration) -> Result<Wait, Fault> {
        self.source.wait(at_most)
    }
}
