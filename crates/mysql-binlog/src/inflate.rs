//! MariaDB's compression, which packs a statement's text or an event's row images with zlib.

use flate2::{Decompress, FlushDecompress, Status};

use crate::header::{Header, within_limit};
use crate::{Error, buffer};

/// How much of the buffer is prepared at once. The library wants its output initialized.
const STEP_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Inflater {
    zlib: Option<Decompress>,
    plain: Vec<u8>,
}

impl Inflater {
    /// Forgets the last event.
    pub(crate) fn reset(&mut self) {
        buffer::reset(&mut self.plain);
    }

    /// Unpacks a byte that gives the method and a width, a length of that width, and the stream.
    pub(crate) fn inflate(&mut self, header: &Header, packed: &[u8]) -> Result<&[u8], Error> {
        let (width, rest) = match packed {
            [first @ 0x81..=0x84, rest @ ..] => (usize::from(first & 7), rest),
            [0x90..=0xFF, ..] => return Err(Error::Unsupported("a method of compression")),
            _ => return Err(header.malformed()),
        };
        let (length, stream) = rest.split_at_checked(width).ok_or_else(|| header.malformed())?;
        let length = within_limit(length.iter().fold(0, |sum, &byte| sum << 8 | byte as usize))?;

        let zlib = self.zlib.get_or_insert_with(|| Decompress::new(true));
        zlib.reset(true);
        // One spare byte shows a stream that is longer than it claims.
        let room = length + 1;
        loop {
            let (read, written) = (zlib.total_in() as usize, zlib.total_out() as usize);
            if written == self.plain.capacity() {
                buffer::grow(&mut self.plain, room)?;
            }
            self.plain.resize(room.min(self.plain.capacity()).min(written + STEP_BYTES), 0);
            let output = &mut self.plain[written..];
            let status = zlib.decompress(&stream[read..], output, FlushDecompress::None);
            let now_written = zlib.total_out() as usize;
            match status {
                Ok(Status::StreamEnd) if now_written == length => return Ok(&self.plain[..length]),
                Ok(Status::Ok) if now_written > written && now_written <= length => {}
                _ => return Err(header.malformed()),
            }
        }
    }
}
