//! The destination that publishes batches as files, by renaming them.

use std::sync::Arc;

use tjnl_fs::{Access, Fs, Lock, Open, parent_dir};
use tjnl_model::Fault;
use tjnl_model::encode::{Encoder, Row, Shape};

use crate::destination::{Batch, DIRECTORY, Destination, Fate, Intent, Progress};
use crate::error::Error;
use crate::ledger::LedgerEntry;
use crate::manifest::{Identity, Manifest};
use crate::output::{Output, claim};
use crate::publish::{Names, Staged, Target};
use crate::receiver::Receiver;

/// The name and the extension of the format that is the records themselves.
const JOURNAL: (&str, &str) = ("journal", "jnl");
const BUFFER_BYTES: usize = 256 << 10;

/// Writes a batch under a temporary name, and commits it by a rename.
pub struct Directory {
    pub(crate) fs: Arc<dyn Fs>,
    pub(crate) target: Target,
    /// `None` writes a journal file.
    encoder: Option<Box<dyn Encoder>>,
    has_manifest: bool,
    writing: Option<Writing>,
}

/// A batch that has been begun, and not committed.
struct Writing {
    identity: Identity,
    names: Names,
    output: Output,
    /// The records of a journal file that have yet to be written.
    buffer: Vec<u8>,
    attempt: u64,
    _claim: Lock,
}

impl Directory {
    /// Publishes journal files with manifests.
    pub fn new(fs: Arc<dyn Fs>, target: Target) -> Self {
        Self { fs, target, encoder: None, has_manifest: true, writing: None }
    }

    /// Writes batches in this encoder's format.
    #[must_use]
    pub fn encoder(self, encoder: Box<dyn Encoder>) -> Self {
        Self { encoder: Some(encoder), ..self }
    }

    /// Sets whether a file gets a manifest. A batch that is a directory always has one.
    #[must_use]
    pub fn manifest(self, has_manifest: bool) -> Self {
        Self { has_manifest, ..self }
    }

    fn shape(&self) -> Shape {
        self.encoder.as_ref().map_or(Shape::File, |encoder| encoder.shape())
    }

    /// Writes and syncs all that publishing needs, under temporary names.
    fn stage(&mut self, batch: &Batch) -> Result<Intent, Error> {
        let has_manifest_beside = self.has_manifest && self.shape() == Shape::File;
        let Writing { identity, names, output, buffer, .. } =
            self.writing.as_mut().ok_or(Error::NotBegun)?;
        let mut summary = batch.summary.clone();
        summary.path.clone_from(&names.path);
        match &mut self.encoder {
            Some(encoder) => {
                encoder.finish(output)?;
                summary.damaged_items += encoder.damaged_items();
            }
            None => output.append("", buffer)?,
        }
        let format = self.encoder.as_ref().map_or(JOURNAL.0, |encoder| encoder.format());
        let mut manifest = Manifest::new(identity, format, summary.clone());
        for (name, value) in self.encoder.iter().flat_map(|encoder| encoder.options()) {
            manifest.add_format_option(name, value);
        }
        manifest.describe(&batch.used)?;
        output.finish(&mut manifest)?;
        let temporary_manifest = has_manifest_beside.then(|| names.temporary_manifest.clone());
        if let Some(path) = &temporary_manifest {
            self.fs.write(path, &manifest.to_json(), Access::Umask)?;
        }
        if let Some(witness) = &names.witness {
            self.fs.open(witness, Open::Create(Access::Umask))?;
        }
        self.fs.sync_dir(parent_dir(&names.temporary))?;
        let staged = Staged {
            sha256: manifest.sha256,
            temporary: names.temporary.clone(),
            temporary_manifest,
            witness: names.witness.clone(),
        };
        Ok(Intent::new(DIRECTORY, summary, &staged)?)
    }
}

impl Receiver for Directory {
    fn row(&mut self, row: &Row<'_>) -> Result<(), Fault> {
        match (&mut self.encoder, &mut self.writing) {
            (Some(encoder), Some(writing)) => encoder.row(row, &mut writing.output),
            _ => Err(Error::NotBegun.into()),
        }
    }

    fn takes_records(&self) -> bool {
        self.encoder.is_none()
    }

    fn record(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        let Some(Writing { output, buffer, .. }) = &mut self.writing else {
            return Err(Error::NotBegun.into());
        };
        buffer.extend_from_slice(bytes);
        if buffer.len() >= BUFFER_BYTES {
            output.append("", buffer)?;
            buffer.clear();
        }
        Ok(())
    }
}

impl Destination for Directory {
    fn kind(&self) -> &str {
        DIRECTORY
    }

    fn begin(&mut self, progress: &Progress<'_>) -> Result<(), Fault> {
        self.writing = None;
        let identity = Identity::new(progress.system, progress.queue, progress.queue_id);
        let extension = self.encoder.as_ref().map_or(JOURNAL.1, |encoder| encoder.extension());
        let names = Names::new(&self.target, &identity, progress.batches + 1, extension)?;
        names.prepare(&*self.fs, &identity, progress)?;
        self.writing = Some(Writing {
            _claim: claim(&*self.fs, &names.temporary, self.shape())?,
            output: Output::new(self.fs.clone(), &names.temporary, self.shape()),
            buffer: Vec::new(),
            attempt: progress.attempts + 1,
            identity,
            names,
        });
        self.encoder.iter_mut().for_each(|encoder| encoder.begin());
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
        let writing = self.writing.take().ok_or(Error::NotBegun)?;
        let summary = &intent.summary;
        let last_seq = summary.first_seq + summary.records - 1;
        let entry = LedgerEntry { batch: summary.batch, last_seq, attempt: writing.attempt };
        writing.names.ledger.enter(&*self.fs, entry)?;
        Ok(intent.details::<Staged>()?.publish(&*self.fs, &summary.path)?)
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
