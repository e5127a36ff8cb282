//! The reading end.

use std::sync::Arc;

use tjnl_fs::Open;

use crate::cursor::Cursor;
use crate::frame::HEADER_BYTES;
use crate::mark::{Mark, MarkFile};
use crate::recovery::find_last_commit;
use crate::segment::{self, Segment};
use crate::{Error, Log, Position, Result};

/// A shorter frame costs less to read than to jump over.
const SKIMMED_BYTES: usize = 8 << 10;

/// Reads the frames that were committed when it was opened or last refreshed.
pub struct Reader {
    log: Log,
    marks: MarkFile,
    mark: Mark,
    /// The segment in which the files were last seen to end, with nothing above the mark.
    newest: Option<Arc<Segment>>,
    cursor: Cursor,
    frame_start: Position,
    stop: u64,
}

impl Reader {
    pub(crate) fn new(
        log: Log,
        marks: MarkFile,
        mark: Mark,
        newest: Option<Segment>,
        first: Position,
    ) -> Self {
        Self {
            cursor: Cursor::new(&log, first),
            log,
            marks,
            mark,
            newest: newest.map(Arc::new),
            frame_start: first,
            stop: u64::MAX,
        }
    }

    /// Looks for new commits, and returns the new [`end`](Self::end). If the last writer died, the log
    /// is recovered first, as for a new reader. On an idle log it takes no lock and lists no files.
    pub fn refresh(&mut self) -> Result<Position> {
        self.mark = self.mark.max(self.marks.read()?.newest);
        // A writer may die before it moves the mark, and a mark whose sync has failed may fall back.
        if !self.files_end_at_mark()? {
            let (mark, newest) = self.log.find_end(&self.marks, &self.log.opening()?)?;
            (self.mark, self.newest) = (self.mark.max(mark), newest.map(Arc::new));
        }
        self.share_newest();
        Ok(self.end())
    }

    /// The end of the last commit that it knows of.
    pub fn end(&self) -> Position {
        self.mark.end
    }

    /// The writer's state in that commit. Empty for a new log.
    pub fn state(&self) -> Result<Vec<u8>> {
        let mut cursor = Cursor::new(&self.log, self.mark.commit);
        cursor.advance(self.mark.end.offset)?;
        Ok(cursor.payload().to_vec())
    }

    /// Where it will read next.
    pub fn position(&self) -> Position {
        self.cursor.position()
    }

    /// Goes to a position that a reader or the writer of this log gave.
    pub fn seek(&mut self, position: Position) -> Result<()> {
        let beyond = |end: Position| position.offset >= end.offset && position != end;
        if beyond(self.end()) && beyond(self.refresh()?) {
            let dir = self.log.dir.clone();
            return Err(match beyond(find_last_commit(&self.log, self.mark)?.0.end) {
                true => Error::Diverged { dir, position: position.offset },
                // The mark has fallen back, under a failed writer that has yet to let go of the log.
                false => Error::Poisoned(dir),
            });
        }
        self.cursor.seek(position);
        Ok(())
    }

    /// As [`seek`](Self::seek), for a position that was stored elsewhere. It also fails if the position
    /// has been released, or belongs to another history of a log that has since grown past it.
    pub fn seek_checked(&mut self, position: Position) -> Result<()> {
        self.seek(position)?;
        let end = self.mark.end.offset;
        if position.offset < end
            && let Err(error) = self.cursor.advance(end)
        {
            // If the segment reads cleanly from its start, the position is wrong and not the file.
            if let Error::Damaged { .. } = error {
                self.cursor.seek(Segment::holding(&self.log, position.offset, Open::Read)?.start);
                while self.position().offset <= position.offset {
                    self.cursor.advance(end)?;
                }
                return Err(Error::Diverged {
                    dir: self.log.dir.clone(),
                    position: position.offset,
                });
            }
            return Err(error);
        }
        self.cursor.seek(position);
        Ok(())
    }

    /// Makes [`next_frame`](Self::next_frame) give no frame that starts at or after `offset`.
    pub fn stop_at(&mut self, offset: u64) {
        self.stop = offset;
    }

    /// The next frame, or `None` at [`end`](Self::end).
    pub fn next_frame(&mut self) -> Result<Option<&[u8]>> {
        while self.position().offset < self.mark.end.offset.min(self.stop) {
            self.frame_start = self.position();
            if !self.cursor.advance(self.mark.end.offset)?.is_commit() {
                return Ok(Some(self.cursor.payload()));
            }
        }
        self.share_newest();
        Ok(None)
    }

    /// Passes over the next frame if it is long, and `accept` makes something of the start of its payload
    /// and of its length. Those are not checked, and nor is the place where the frame ends. Whoever is to
    /// rely on any of that must read the frame too.
    pub fn skim<const N: usize, T>(
        &mut self,
        accept: impl FnOnce([u8; N], usize) -> Option<T>,
    ) -> Result<Option<T>> {
        let (start, end) = (self.position(), self.mark.end.offset);
        if start.offset >= end.min(self.stop) {
            return Ok(None);
        }
        let Some((header, bytes)) = self.cursor.peek(SKIMMED_BYTES, end)? else { return Ok(None) };
        let accepted = accept(bytes, header.frame_bytes() - HEADER_BYTES);
        if accepted.is_some() {
            self.cursor.seek(header.position_after(start));
        }
        Ok(accepted)
    }

    /// Where the frame that [`next_frame`](Self::next_frame) last gave starts.
    pub fn frame_start(&self) -> Position {
        self.frame_start
    }

    fn share_newest(&mut self) {
        if let Some(newest) = &self.newest {
            self.cursor.share(newest);
        }
    }

    /// The next frame would lengthen the newest segment, or begin one that is named after its offset.
    fn files_end_at_mark(&self) -> Result<bool> {
        let (Some(newest), end) = (&self.newest, self.mark.end.offset) else { return Ok(false) };
        Ok(newest.file.size()? == newest.file_offset(end)
            && self.log.fs.kind(&segment::path(&self.log.dir, end))?.is_none())
    }
}
