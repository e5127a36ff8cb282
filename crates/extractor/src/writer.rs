//! From a batch's records to its files and its manifest, wherever those are written.

use std::collections::BTreeMap;
use std::path::Path;

use tjnl_model::Fault;
use tjnl_model::encode::{Encoder, Parts, Row, Shape};

use crate::destination::{Batch, Imprint, RecordedFormat};
use crate::error::Error;
use crate::hash::Hasher;
use crate::manifest::{INNER_NAME, Manifest, Part, Summary, option_value};

/// The name and the extension of the format that is the records themselves.
const JOURNAL: (&str, &str) = ("journal", "jnl");
const BUFFER_BYTES: usize = 256 << 10;
/// A batch of one file that is longer than this is worth a thread to hash it.
const HASH_THREAD_BYTES: u64 = 1 << 20;

/// Encodes and hashes one batch after another. The default writes journal files with manifests.
#[derive(Default)]
pub struct BatchWriter {
    /// `None` writes a journal file.
    encoder: Option<Box<dyn Encoder>>,
    lacks_manifest: bool,
    /// The records of a journal file that have yet to be written.
    buffer: Vec<u8>,
    measures: Measures,
}

/// A batch whose parts have all been written.
#[derive(Debug)]
#[non_exhaustive]
pub struct Written {
    /// Its summary, with its whole path.
    pub summary: Summary,
    /// Its manifest, which has yet to be written.
    pub manifest: Manifest,
    pub(crate) imprint: Imprint,
}

/// The size and the checksum so far of each part.
type Measures = BTreeMap<String, (u64, Hasher)>;

/// Checks and measures what is written to `out`.
struct Measured<'a> {
    shape: Shape,
    measures: &'a mut Measures,
    out: &'a mut dyn Parts,
}

impl BatchWriter {
    /// Writes batches in this encoder's format, or journal files if there is none.
    pub fn set_encoder(&mut self, encoder: Option<Box<dyn Encoder>>) {
        self.encoder = encoder;
    }

    /// Sets whether a batch that is one file should get a manifest.
    pub fn set_manifest(&mut self, has_manifest: bool) {
        self.lacks_manifest = !has_manifest;
    }

    /// Whether its batches should get a manifest. One that is a directory always does.
    pub fn has_manifest(&self) -> bool {
        !self.lacks_manifest || self.shape() == Shape::Directory
    }

    /// Whether a batch is one file or a directory.
    pub fn shape(&self) -> Shape {
        self.encoder.as_ref().map_or(Shape::File, |encoder| encoder.shape())
    }

    /// What the name of a batch ends in, without the first dot.
    pub fn extension(&self) -> &str {
        self.encoder.as_ref().map_or(JOURNAL.1, |encoder| encoder.extension())
    }

    /// Its format, as a receipt keeps it.
    pub fn format(&self) -> RecordedFormat {
        let options = self.encoder.iter().flat_map(|encoder| encoder.options());
        RecordedFormat {
            name: self.encoder.as_ref().map_or(JOURNAL.0, |encoder| encoder.format()).to_owned(),
            extension: self.extension().to_owned(),
            options: options.map(|(name, value)| (name.to_owned(), option_value(value))).collect(),
        }
    }

    /// Whether it takes each [`record`](Self::record) as it is stored, in place of its row.
    pub fn takes_records(&self) -> bool {
        self.encoder.is_none()
    }

    /// Starts a batch, and forgets whatever is left of another.
    pub fn begin(&mut self) {
        self.buffer.clear();
        self.measures.clear();
        self.encoder.iter_mut().for_each(|encoder| encoder.begin());
    }

    /// Encodes the next row. `out` sees only names that a batch of this shape may have.
    #[inline]
    pub fn row(&mut self, row: &Row<'_>, out: &mut dyn Parts) -> Result<(), Fault> {
        let encoder = self.encoder.as_mut().ok_or(Error::NotBegun)?;
        let shape = encoder.shape();
        encoder.row(row, &mut Measured { shape, measures: &mut self.measures, out })
    }

    /// Adds the next record to a journal file.
    #[inline]
    pub fn record(&mut self, bytes: &[u8], out: &mut dyn Parts) -> Result<(), Fault> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= BUFFER_BYTES {
            Measured { shape: Shape::File, measures: &mut self.measures, out }
                .write("", &self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    /// Writes what it still holds, and describes the batch that is to appear at `path`. A batch of one
    /// file has had a write by then, even if it is empty.
    pub fn finish(
        &mut self,
        batch: &Batch,
        path: &Path,
        out: &mut dyn Parts,
    ) -> Result<Written, Fault> {
        let (shape, format) = (self.shape(), self.format());
        let mut summary = Summary { path: path.to_owned(), ..batch.summary.clone() };
        let mut out = Measured { shape, measures: &mut self.measures, out };
        if let Some(encoder) = &mut self.encoder {
            encoder.finish(&mut out)?;
            summary.damaged_items += encoder.damaged_items();
        }
        if shape == Shape::File {
            out.write("", &self.buffer)?;
        }
        let mut manifest = Manifest::new(batch, &format, summary.clone());
        manifest.describe(&batch.used, &batch.tally)?;
        self.list_parts(batch, &mut manifest);
        let original = batch.lineage.original_sha256.clone();
        manifest.original_sha256 = original.filter(|original| *original != manifest.sha256);
        let imprint = Imprint {
            format,
            sha256: manifest.sha256.clone(),
            bytes: manifest.files.iter().map(|part| part.bytes).sum(),
            lineage: batch.lineage.clone(),
        };
        Ok(Written { summary, manifest, imprint })
    }

    fn list_parts(&mut self, batch: &Batch, manifest: &mut Manifest) {
        let mut listing = Hasher::default();
        for (name, (bytes, hash)) in std::mem::take(&mut self.measures) {
            let sha256 = hash.finish();
            listing.update(format!("{sha256}  {name}\n").as_bytes());
            let mut part = Part::new(name, bytes, sha256, batch);
            if self.shape() == Shape::File {
                part.name = manifest.summary.path.to_string_lossy().into_owned();
                manifest.sha256.clone_from(&part.sha256);
            }
            manifest.files.push(part);
        }
        if self.shape() == Shape::Directory {
            manifest.sha256 = listing.finish();
        }
    }
}

impl Parts for Measured<'_> {
    fn write(&mut self, name: &str, bytes: &[u8]) -> Result<(), Fault> {
        if !self.measures.contains_key(name) {
            let is_plain =
                !["", ".", "..", INNER_NAME].contains(&name) && !name.contains(['/', '\0']);
            let is_allowed = if self.shape == Shape::File { name.is_empty() } else { is_plain };
            if !is_allowed {
                return Err(Error::PartName(name.to_owned()).into());
            }
            self.measures.insert(name.to_owned(), Default::default());
        }
        self.out.write(name, bytes)?;
        if let Some((size, hash)) = self.measures.get_mut(name) {
            *size += bytes.len() as u64;
            if self.shape == Shape::File && *size > HASH_THREAD_BYTES {
                hash.move_to_thread();
            }
            hash.update(bytes);
        }
        Ok(())
    }
}
