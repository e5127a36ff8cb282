//! The destination that publishes batches as files, by renaming them.

use std::sync::Arc;

use tjnl_fs::{Access, Fs, Lock, Open, parent_dir};
use tjnl_model::Fault;
use tjnl_model::encode::{Encoder, Row, Shape};

use crate::destination::{Batch, DIRECTORY, Destination, Fate, Intent, Progress};
use crate::error::Error;
use crate::ledger::LedgerEntry;
use crate::output::{Output, claim};
use crate::publish::{Names, Staged, Target};
use crate::receiver::Receiver;
use crate::refill::refill;
use crate::storage::Publisher;
use crate::writer::BatchWriter;

/// Writes a batch under a temporary name, and commits it by a rename.
pub struct Directory {
    fs: Arc<dyn Fs>,
    target: Target,
    writer: BatchWriter,
    writing: Option<Writing>,
}

/// A batch that has been begun, and not committed.
struct Writing {
    names: Names,
    output: Output,
    /// Which intent to publish this batch it is. A batch that is made again has none.
    attempt: Option<u64>,
    _claim: Lock,
}

impl Directory {
    /// Publishes journal files with manifests.
    pub fn new(fs: Arc<dyn Fs>, target: Target) -> Self {
        Self { fs, target, writer: BatchWriter::default(), writing: None }
    }

    /// Writes batches in this encoder's format.
    #[must_use]
    pub fn encoder(mut self, encoder: Box<dyn Encoder>) -> Self {
        self.writer.set_encoder(Some(encoder));
        self
    }

    /// Writes and syncs all that publishing needs, under temporary names.
    fn stage(&mut self, batch: &Batch) -> Result<Intent, Error> {
        let Writing { names, output, attempt, .. } =
            self.writing.as_mut().ok_or(Error::NotBegun)?;
        let written = self.writer.finish(batch, &names.path, output)?;
        output.finish(&written.manifest)?;
        let has_manifest_beside = self.writer.has_manifest() && self.writer.shape() == Shape::File;
        let temporary_manifest = has_manifest_beside.then(|| names.temporary_manifest.clone());
        if let Some(path) = &temporary_manifest {
            self.fs.write(path, &written.manifest.to_json(), Access::Umask)?;
        }
        let witness = attempt.and(names.witness.clone());
        if let Some(witness) = &witness {
            self.fs.open(witness, Open::Create(Access::Umask))?;
        }
        self.fs.sync_dir(parent_dir(&names.temporary))?;
        let staged = Staged {
            sha256: written.manifest.sha256.clone(),
            temporary: names.temporary.clone(),
            temporary_manifest,
            witness,
        };
        Ok(Intent::of_files(DIRECTORY, &written, &staged)?)
    }
}

impl Publisher for Directory {
    fn aim(&mut self, target: Target) {
        self.target = target;
    }

    fn writer(&mut self) -> &mut BatchWriter {
        &mut self.writer
    }
}

impl Receiver for Directory {
    fn row(&mut self, row: &Row<'_>) -> Result<(), Fault> {
        self.writer.row(row, &mut self.writing.as_mut().ok_or(Error::NotBegun)?.output)
    }

    fn takes_records(&self) -> bool {
        self.writer.takes_records()
    }

    fn record(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        self.writer.record(bytes, &mut self.writing.as_mut().ok_or(Error::NotBegun)?.output)
    }
}

impl Destination for Directory {
    fn kind(&self) -> &str {
        DIRECTORY
    }

    fn begin(&mut self, progress: &Progress<'_>) -> Result<(), Fault> {
        self.writing = None;
        let names = Names::new(&self.target, progress, self.writer.extension())?;
        names.prepare(&*self.fs, progress)?;
        let shape = self.writer.shape();
        self.writing = Some(Writing {
            _claim: claim(&*self.fs, &names.temporary, shape)?,
            output: Output::new(self.fs.clone(), &names.temporary, shape),
            attempt: (!progress.is_again).then_some(progress.attempts + 1),
            names,
        });
        self.writer.begin();
        Ok(())
    }

    fn prepare(&mut self, batch: &Batch) -> Result<Intent, Fault> {
        Ok(self.stage(batch)?)
    }

    fn abort(&mut self) {
        if let Some(writing) = self.writing.take() {
            // On a full disk these are what fills it. The next extraction would replace them.
            let _ = self.fs.remove_all(&writing.names.temporary);
            let _ = self.fs.remove_all(&writing.names.temporary_manifest);
        }
    }

    fn commit(&mut self, intent: &Intent) -> Result<(), Fault> {
        let (staged, summary) = (intent.details::<Staged>()?, &intent.summary);
        let writing = self.writing.as_ref().ok_or(Error::NotBegun)?;
        let Some(attempt) = writing.attempt else {
            let refilled = refill(&*self.fs, &staged, &summary.path);
            self.abort();
            return Ok(refilled?);
        };
        let writing = self.writing.take().ok_or(Error::NotBegun)?;
        writing.names.ledger.enter(&*self.fs, LedgerEntry::of(summary, attempt))?;
        Ok(staged.publish(&*self.fs, &summary.path)?)
    }

    fn fate(&mut self, intent: &Intent) -> Result<Fate, Fault> {
        Ok(intent.details::<Staged>()?.fate(&*self.fs, &intent.summary.path)?)
    }

    fn sync(&mut self, intent: &Intent) -> Result<(), Fault> {
        match self.fs.sync_dir(parent_dir(&intent.summary.path)) {
            // An operator has vouched for a batch whose directory is gone.
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
            synced => Ok(synced.map_err(Error::from)?),
        }
    }

    fn discard(&mut self, intent: &Intent) -> Result<(), Fault> {
        Ok(intent.details::<Staged>()?.discard(&*self.fs, &intent.summary.path)?)
    }

    fn release(&mut self, intent: &Intent) {
        // A witness that stays does no harm.
        let _ = intent.details::<Staged>().map(|staged| staged.remove_witness(&*self.fs));
    }
}
