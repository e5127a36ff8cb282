//! Bringing a log to its last complete commit after a crash.

use tjnl_fs::Open;

use crate::cursor::Cursor;
use crate::mark::{self, Mark, MarkFile, MarkWriter};
use crate::segment::{self, Segment};
use crate::{Error, Log, Result};

const COPY_BYTES: u64 = 256 << 10;

/// A log whose files end exactly at its last commit, durably.
pub(crate) struct Recovered {
    pub(crate) marks: MarkWriter,
    pub(crate) mark: Mark,
    pub(crate) state: Vec<u8>,
    pub(crate) segment: Segment,
}

/// The newest segment, or `None` if the files may hold something above the mark.
pub(crate) fn newest_unless_tail(log: &Log, mark: Mark) -> Result<Option<Segment>> {
    match Segment::holding(log, u64::MAX, Open::Read) {
        Ok(newest) => {
            let has_tail = newest.start.offset >= mark.end.offset
                || newest.file.size()? > newest.file_offset(mark.end.offset);
            Ok((!has_tail).then_some(newest))
        }
        Err(Error::Damaged { .. }) => Ok(None),
        // A writer that is at work may have removed it.
        Err(Error::Fs(error)) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// The caller holds the writer's lock.
pub(crate) fn recover(log: &Log) -> Result<Recovered> {
    let file = MarkFile::open(&*log.fs, &log.dir, Open::Write)?;
    let slots = file.read()?;
    let (mark, state) = find_last_commit(log, slots.newest)?;

    let later = segment::list(log)?.into_iter().filter(|&base| base >= mark.end.offset);
    for base in later.rev() {
        log.fs.remove(&segment::path(&log.dir, base))?;
    }
    log.fs.sync_dir(&log.dir)?;

    // Earlier segments were synced before this one was made.
    let segment = Segment::holding(log, mark.commit.offset, Open::Write)?;
    let unproven = slots.newest.end.offset.max(segment.start.offset)..mark.end.offset;
    let end = segment.file_offset(mark.end.offset);
    if !unproven.is_empty() || segment.file.size()? != end {
        rewrite(&segment, unproven)?;
        segment.file.set_size(end)?;
        segment.file.sync()?;
        // What a failed sync left in the cache may have gone from it before it was written again.
        if find_last_commit(log, slots.newest)?.0 != mark {
            return recover(log);
        }
    }
    Ok(Recovered { marks: MarkWriter::resume(file, &slots, mark)?, mark, state, segment })
}

/// The commit at the mark must be intact. Above it, the first bad frame is where the crash came.
pub(crate) fn find_last_commit(log: &Log, mut mark: Mark) -> Result<(Mark, Vec<u8>)> {
    let mut cursor = Cursor::new(log, mark.commit);
    if !cursor.advance(mark.end.offset)?.is_commit() || cursor.position() != mark.end {
        let (file, problem) = (log.dir.join(mark::FILE_NAME), "it names no commit of this log");
        return Err(Error::Damaged { file, offset: 0, problem });
    }
    let mut state = cursor.payload().to_vec();
    loop {
        let start = cursor.position();
        match cursor.advance(u64::MAX) {
            Ok(header) if header.is_commit() => {
                mark = Mark { commit: start, end: cursor.position() };
                state = cursor.payload().to_vec();
            }
            Ok(_) => {}
            Err(Error::Damaged { .. }) => return Ok((mark, state)),
            Err(error) => return Err(error),
        }
    }
}

/// After a failed sync these bytes may be in the page cache alone, where no later sync finds them.
fn rewrite(segment: &Segment, offsets: std::ops::Range<u64>) -> Result<()> {
    let mut buffer = Vec::new();
    for offset in offsets.clone().step_by(COPY_BYTES as usize) {
        buffer.resize(COPY_BYTES.min(offsets.end - offset) as usize, 0);
        if segment.file.read_at(segment.file_offset(offset), &mut buffer)? < buffer.len() {
            return Err(segment.damaged(offset, "the file shrank while it was being recovered"));
        }
        segment.file.write_at(segment.file_offset(offset), &buffer)?;
    }
    Ok(())
}
