//! Lists of entries that go to a file once they outgrow a little memory.
//!
//! The file loses its name at once, so that it goes with the process however that ends.

use std::path::PathBuf;
use std::sync::Arc;

use tjnl_fs::{Access, File, Fs, Open};
use tjnl_model::{Fault, FaultKind};

const LENGTH_BYTES: usize = 4;

/// Where unnamed files are made.
#[derive(Clone)]
pub(crate) struct Scratch {
    pub(crate) fs: Arc<dyn Fs>,
    pub(crate) dir: PathBuf,
}

/// Many lists in one file, so that their number costs no descriptors.
pub(crate) struct Spool {
    scratch: Scratch,
    file: Option<Box<dyn File>>,
    written: u64,
    lists: Vec<List>,
    buffered_bytes: usize,
    max_buffered_bytes: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct ListId(usize);

#[derive(Default)]
struct List {
    /// The offset and length of each run of whole entries in the file.
    chunks: Vec<(u64, usize)>,
    buffer: Vec<u8>,
}

/// Reads a list from its start.
pub(crate) struct Cursor<'a> {
    spool: &'a Spool,
    list: &'a List,
    next_chunk: usize,
    chunk: Vec<u8>,
    entry: std::ops::Range<usize>,
}

impl Spool {
    pub(crate) fn new(scratch: Scratch, max_buffered_bytes: usize) -> Self {
        let (file, lists) = (None, Vec::new());
        Self { scratch, file, written: 0, lists, buffered_bytes: 0, max_buffered_bytes }
    }

    pub(crate) fn new_list(&mut self) -> ListId {
        self.lists.push(List::default());
        ListId(self.lists.len() - 1)
    }

    pub(crate) fn clear(&mut self, list: ListId) {
        self.buffered_bytes -= std::mem::take(&mut self.lists[list.0]).buffer.len();
    }

    /// Adds the entry that is these parts, end to end.
    pub(crate) fn push(&mut self, list: ListId, parts: &[&[u8]]) -> Result<(), Fault> {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let buffer = &mut self.lists[list.0].buffer;
        buffer.extend_from_slice(&(length as u32).to_le_bytes());
        parts.iter().for_each(|part| buffer.extend_from_slice(part));
        self.buffered_bytes += LENGTH_BYTES + length;
        if self.buffered_bytes >= self.max_buffered_bytes {
            self.flush().map_err(of_fs)?;
        }
        Ok(())
    }

    pub(crate) fn cursor(&self, list: ListId) -> Cursor<'_> {
        Cursor {
            spool: self,
            list: &self.lists[list.0],
            next_chunk: 0,
            chunk: Vec::new(),
            entry: 0..0,
        }
    }

    fn flush(&mut self) -> tjnl_fs::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(self.scratch.file()?),
        };
        for list in self.lists.iter_mut().filter(|list| !list.buffer.is_empty()) {
            let buffer = std::mem::take(&mut list.buffer);
            file.write_at(self.written, &buffer)?;
            list.chunks.push((self.written, buffer.len()));
            self.written += buffer.len() as u64;
        }
        self.buffered_bytes = 0;
        Ok(())
    }
}

impl Cursor<'_> {
    /// Moves to the next entry, and says whether there is one.
    pub(crate) fn advance(&mut self) -> Result<bool, Fault> {
        while self.entry.end == self.chunk.len() {
            match (self.list.chunks.get(self.next_chunk), &self.spool.file) {
                (Some(&(offset, length)), Some(file)) => {
                    self.chunk.resize(length, 0);
                    if file.read_at(offset, &mut self.chunk).map_err(of_fs)? != length {
                        return Err(damaged());
                    }
                }
                _ if self.next_chunk > self.list.chunks.len() => return Ok(false),
                _ => self.chunk.clone_from(&self.list.buffer),
            }
            self.next_chunk += 1;
            self.entry = 0..0;
        }
        let length = self.chunk[self.entry.end..].first_chunk().ok_or_else(damaged)?;
        let start = self.entry.end + LENGTH_BYTES;
        self.entry = start..start + u32::from_le_bytes(*length) as usize;
        if self.entry.end > self.chunk.len() { Err(damaged()) } else { Ok(true) }
    }

    pub(crate) fn entry(&self) -> &[u8] {
        &self.chunk[self.entry.clone()]
    }
}

impl Scratch {
    fn file(&self) -> tjnl_fs::Result<Box<dyn File>> {
        let path = self.dir.join(format!("compare-{:032x}", self.fs.random_id()?));
        let file = self.fs.open(&path, Open::CreateNew(Access::Private))?;
        self.fs.remove(&path)?;
        Ok(file)
    }
}

fn of_fs(error: tjnl_fs::Error) -> Fault {
    Fault::new(FaultKind::Failed, error).context("the comparison's temporary file")
}

fn damaged() -> Fault {
    Fault::new(FaultKind::Failed, "the comparison's temporary file is damaged; check its disk")
}
