//! Reading and checking frames, one after another, across segments.

use std::io::ErrorKind;
use std::sync::Arc;

use tjnl_fs::Open;

use crate::frame::{HEADER_BYTES, Header, field};
use crate::segment::Segment;
use crate::{Error, Log, Position, Result};

/// Reads start small after a jump, since the next jump may be near, and grow while in sequence.
const MIN_READ_BYTES: usize = 4 << 10;
const MAX_READ_BYTES: usize = 256 << 10;

pub(crate) struct Cursor {
    log: Log,
    position: Position,
    segment: Option<Arc<Segment>>,
    /// `buffer[start..filled]` is the log from `position` on, all from `segment`.
    buffer: Vec<u8>,
    start: usize,
    filled: usize,
    read_bytes: usize,
    last_payload_bytes: usize,
}

impl Cursor {
    pub(crate) fn new(log: &Log, position: Position) -> Self {
        Self {
            log: log.clone(),
            position,
            segment: None,
            buffer: Vec::new(),
            start: 0,
            filled: 0,
            read_bytes: MIN_READ_BYTES,
            last_payload_bytes: 0,
        }
    }

    pub(crate) fn position(&self) -> Position {
        self.position
    }

    /// Reads through `open` if that is the segment which it has, so that one descriptor serves both.
    pub(crate) fn share(&mut self, open: &Arc<Segment>) {
        if let Some(own) = self.segment.as_mut().filter(|own| own.start == open.start) {
            own.clone_from(open);
        }
    }

    pub(crate) fn seek(&mut self, to: Position) {
        let buffered_from = self.position.offset - self.start as u64;
        match to.offset.checked_sub(buffered_from) {
            Some(index) if index <= self.filled as u64 => self.start = index as usize,
            _ => (self.start, self.filled, self.read_bytes) = (0, 0, MIN_READ_BYTES),
        }
        self.position = to;
    }

    /// Reads and checks the next frame, looking at no byte from the offset `limit` on.
    pub(crate) fn advance(&mut self, limit: u64) -> Result<Header> {
        self.fill(HEADER_BYTES, limit)?;
        let header = Header::from_bytes(&self.buffer[self.start..]);
        self.fill(header.frame_bytes(), limit)?;
        let end = self.start + header.frame_bytes();
        let payload = &self.buffer[self.start + HEADER_BYTES..end];
        if Header::new(self.position, header.is_commit(), &[payload]) != header {
            return self.damaged("the entry there fails its checksum");
        }
        self.last_payload_bytes = payload.len();
        self.start = end;
        self.position = header.position_after(self.position);
        Ok(header)
    }

    /// The next frame's header and the first `N` bytes of its payload, unchecked, if it is no commit and
    /// has a payload of at least `least_bytes`. It stays where it is.
    pub(crate) fn peek<const N: usize>(
        &mut self,
        least_bytes: usize,
        limit: u64,
    ) -> Result<Option<(Header, [u8; N])>> {
        self.fill(HEADER_BYTES, limit)?;
        let header = Header::from_bytes(&self.buffer[self.start..]);
        if header.is_commit()
            || header.frame_bytes() < HEADER_BYTES + least_bytes.max(N)
            || header.position_after(self.position).offset > limit
        {
            return Ok(None);
        }
        self.fill(HEADER_BYTES + N, limit)?;
        Ok(Some((header, field(&self.buffer, self.start + HEADER_BYTES))))
    }

    /// The payload of the frame that was just read.
    pub(crate) fn payload(&self) -> &[u8] {
        &self.buffer[self.start - self.last_payload_bytes..self.start]
    }

    fn fill(&mut self, needed: usize, limit: u64) -> Result<()> {
        if self.filled - self.start >= needed {
            return Ok(());
        }
        self.buffer.copy_within(self.start..self.filled, 0);
        (self.start, self.filled) = (0, self.filled - self.start);
        let offset = self.position.offset;
        let available = limit.saturating_sub(offset).min(self.enter_segment()?);
        if needed as u64 > available {
            return self.damaged("the entry there is cut short, or the next file is missing");
        }
        let wanted = available.min(needed.max(self.read_bytes) as u64) as usize;
        self.read_bytes = (self.read_bytes * 2).min(MAX_READ_BYTES);
        if self.buffer.len() < wanted || self.buffer.len() > 4 * wanted.max(MAX_READ_BYTES) {
            self.buffer.resize(wanted, 0);
            self.buffer.shrink_to_fit();
        }
        if let Some(segment) = &self.segment {
            let from = segment.file_offset(offset) + self.filled as u64;
            self.filled += segment.file.read_at(from, &mut self.buffer[self.filled..wanted])?;
        }
        if self.filled < needed {
            return self.damaged("the entry there is cut short");
        }
        Ok(())
    }

    /// Opens the segment that holds the position, and says how many bytes it has from there on.
    fn enter_segment(&mut self) -> Result<u64> {
        let offset = self.position.offset;
        let left = |segment: &Segment| -> Result<u64> {
            Ok(segment.file.size()?.saturating_sub(segment.file_offset(offset)))
        };
        if let Some(segment) = &self.segment
            && segment.start.offset <= offset
            && let left @ 1.. = left(segment)?
        {
            return Ok(left);
        }
        // A segment is named after the end of the one before. Listing them all at each would take
        // time that goes with the square of the log.
        let next = match self.segment.take().map(|_| Segment::open(&self.log, offset, Open::Read)) {
            Some(Err(Error::Fs(error))) if error.kind() == ErrorKind::NotFound => None,
            opened => opened,
        };
        let next = next.unwrap_or_else(|| Segment::holding(&self.log, offset, Open::Read))?;
        left(self.segment.insert(Arc::new(next)))
    }

    fn damaged<T>(&self, problem: &'static str) -> Result<T> {
        let offset = self.position.offset;
        Err(Segment::holding(&self.log, offset, Open::Read)?.damaged(offset, problem))
    }
}
