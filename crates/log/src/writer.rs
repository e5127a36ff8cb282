//! The writing end.

use tjnl_fs::Lock;

use crate::cursor::Cursor;
use crate::frame::Header;
use crate::mark::{Mark, MarkWriter};
use crate::recovery::{Recovered, recover};
use crate::segment::Segment;
use crate::{Error, Log, MAX_FRAME_BYTES, Position, Result};

const BUFFER_BYTES: usize = 256 << 10;

/// Appends frames and commits them. What is not committed when it is dropped is lost, whole.
///
/// After a failure it refuses all work. Whether a failed commit took effect shows in the
/// [`state`](Self::state) of the next writer.
pub struct Writer {
    log: Log,
    marks: MarkWriter,
    mark: Mark,
    state: Vec<u8>,
    segment: Segment,
    position: Position,
    /// Frames that are not yet written, and the offset of their first byte.
    buffer: Vec<u8>,
    written: u64,
    /// Where the mark was when it was last synced.
    settled: Mark,
    poisoned: bool,
    _lock: Lock,
}

impl Writer {
    pub(crate) fn new(log: Log, lock: Lock, recovered: Recovered) -> Self {
        let Recovered { marks, mark, state, mut segment } = recovered;
        segment.file.will_sync();
        Self {
            log,
            marks,
            mark,
            state,
            segment,
            position: mark.end,
            buffer: Vec::new(),
            written: mark.end.offset,
            settled: mark,
            poisoned: false,
            _lock: lock,
        }
    }

    /// The state in the last commit. Empty for a new log.
    pub fn state(&self) -> &[u8] {
        &self.state
    }

    /// Where the next frame will start.
    pub fn position(&self) -> Position {
        self.position
    }

    /// Appends one frame, whose payload is `parts` end to end. Memory stays flat however many
    /// frames come before a commit.
    pub fn append(&mut self, parts: &[&[u8]]) -> Result<()> {
        self.guarded(|writer| writer.frame(false, parts))
    }

    /// Makes the appended frames and `state` durable and visible, all or none.
    pub fn commit(&mut self, state: &[u8]) -> Result<()> {
        self.guarded(|writer| {
            let commit = writer.position;
            writer.frame(true, &[state])?;
            writer.flush()?;
            writer.segment.file.sync()?;
            writer.mark = Mark { commit, end: writer.position };
            state.clone_into(&mut writer.state);
            // A segment can be released only once the durable mark has left it.
            match writer.settled.commit.offset < writer.segment.start.offset {
                true => writer.settle(),
                false => writer.marks.publish(writer.mark),
            }
        })
    }

    /// Whether frames have been appended since the last commit.
    pub fn has_uncommitted(&self) -> bool {
        self.position != self.mark.end
    }

    /// Shows `visit` each frame that has been appended since the last commit, and then removes them all.
    /// If `visit` fails, they stay.
    pub fn take_back<E>(
        &mut self,
        mut visit: impl FnMut(&[u8]) -> std::result::Result<(), E>,
    ) -> Result<std::result::Result<(), E>> {
        self.guarded(Self::flush)?;
        let mut cursor = Cursor::new(&self.log, self.mark.end);
        while cursor.position().offset < self.position.offset {
            cursor.advance(self.position.offset)?;
            if let Err(error) = visit(cursor.payload()) {
                return Ok(Err(error));
            }
        }
        // To recovery these frames are what a crash would have left.
        self.guarded(|writer| {
            let _opening = writer.log.opening()?;
            let Recovered { marks, mark, mut segment, .. } = recover(&writer.log)?;
            segment.file.will_sync();
            (writer.marks, writer.segment, writer.settled) = (marks, segment, mark);
            (writer.mark, writer.position, writer.written) = (mark, mark.end, mark.end.offset);
            Ok(())
        })
        .map(Ok)
    }

    fn guarded(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if std::mem::replace(&mut self.poisoned, true) {
            return Err(Error::Poisoned(self.log.dir.clone()));
        }
        work(self)?;
        self.poisoned = false;
        Ok(())
    }

    fn frame(&mut self, commit: bool, parts: &[&[u8]]) -> Result<()> {
        let length = parts.iter().map(|part| part.len()).sum();
        if length > MAX_FRAME_BYTES {
            return Err(Error::TooLong(length));
        }
        if self.position.offset - self.segment.start.offset >= self.log.segment_bytes.max(1) {
            self.flush()?;
            self.segment.file.sync()?;
            self.segment = Segment::create(&self.log, self.position)?;
            self.segment.file.will_sync();
        }
        let header = Header::new(self.position, commit, parts);
        self.buffer.extend_from_slice(&header.to_bytes());
        for part in parts {
            if self.buffer.len() + part.len() > BUFFER_BYTES {
                self.flush()?;
            }
            if part.len() < BUFFER_BYTES {
                self.buffer.extend_from_slice(part);
            } else {
                self.segment.file.write_at(self.segment.file_offset(self.written), part)?;
                self.written += part.len() as u64;
            }
        }
        self.position = header.position_after(self.position);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if !self.buffer.is_empty() {
            self.segment.file.write_at(self.segment.file_offset(self.written), &self.buffer)?;
            self.written += self.buffer.len() as u64;
            self.buffer.clear();
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        self.settled = self.mark;
        self.marks.settle(self.mark)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // A durable mark lets later damage be told from a torn tail. No commit depends on it.
        if !self.poisoned && self.settled != self.mark {
            let _ = self.settle();
        }
    }
}
