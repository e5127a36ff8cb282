//! A published file as a stream of bytes.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use flate2::bufread::MultiGzDecoder;
use tjnl_extractor::{Shelf, ShelvedFile};
use tjnl_model::Fault;

use crate::error::{Error, Result};

/// Each read of an object store is a request.
const READ_BYTES: u64 = 4 << 20;
const DECOMPRESSED_BYTES: usize = 128 << 10;

/// An open file, and a place in it.
#[derive(Clone)]
pub(crate) struct Input {
    file: Arc<dyn ShelvedFile>,
    /// The first fault of the shelf, which the readers between would wrap as an error of their own.
    fault: Arc<OnceLock<Fault>>,
    pub(crate) size: u64,
    offset: u64,
}

impl Input {
    pub(crate) fn open(shelf: &dyn Shelf, path: &Path) -> std::result::Result<Self, Fault> {
        let file = shelf.open(path)?;
        Ok(Self { size: file.size()?, file: file.into(), fault: Arc::default(), offset: 0 })
    }

    /// The same file from `offset` on.
    #[cfg(feature = "parquet")]
    pub(crate) fn at(&self, offset: u64) -> Self {
        Self { offset, ..self.clone() }
    }

    /// Its content, with this compression undone.
    pub(crate) fn stream(self, compression: &str) -> Result<Box<dyn BufRead>> {
        let stored = BufReader::with_capacity(self.size.clamp(1, READ_BYTES) as usize, self);
        let content: Box<dyn Read> = match compression {
            "" => return Ok(Box::new(stored)),
            "gz" => Box::new(MultiGzDecoder::new(stored)),
            "zst" => Box::new(zstd::Decoder::with_buffer(stored)?),
            other => return Err(Error::Format(other.to_owned())),
        };
        Ok(Box::new(BufReader::with_capacity(DECOMPRESSED_BYTES, content)))
    }

    /// Fails if a read has, here or in a clone. The clones must have been dropped.
    pub(crate) fn require_no_fault(self) -> std::result::Result<(), Fault> {
        Arc::into_inner(self.fault).and_then(OnceLock::into_inner).map_or(Ok(()), Err)
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.offset >= self.size {
            return Ok(0);
        }
        let count = self
            .file
            .read_at(self.offset, buffer)
            .map_err(|fault| io::Error::other(self.fault.get_or_init(|| fault).to_string()))?;
        self.offset += count as u64;
        Ok(count)
    }
}
