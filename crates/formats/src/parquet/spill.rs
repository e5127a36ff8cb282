//! A temporary file for rows that must wait. It has no name, and goes with its batch or its process.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

#[derive(Debug, Default)]
pub(super) struct Spill(Option<File>);

impl Spill {
    pub(super) fn put(&mut self, bytes: &[u8]) -> io::Result<Range<u64>> {
        let file = self.file()?;
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(bytes)?;
        Ok(start..start + bytes.len() as u64)
    }

    /// Appends to `out` what was put at `range`.
    pub(super) fn get(&mut self, range: Range<u64>, out: &mut Vec<u8>) -> io::Result<()> {
        let (file, start) = (self.file()?, out.len());
        file.seek(SeekFrom::Start(range.start))?;
        out.resize(start + (range.end - range.start) as usize, 0);
        file.read_exact(&mut out[start..])
    }

    fn file(&mut self) -> io::Result<&mut File> {
        let file = self.0.take().map_or_else(tempfile::tempfile, Ok)?;
        Ok(self.0.insert(file))
    }
}
