//! A log's directory: making it, opening its two ends, and deleting what has been consumed.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tjnl_fs::{Access, Fs, Lock, Open};

use crate::frame::{HEADER_BYTES, Header};
use crate::mark::{self, Mark, MarkFile};
use crate::recovery::{newest_unless_tail, recover};
use crate::segment::{self, Segment};
use crate::{Error, Position, Reader, Result, Writer};

/// The size at which a new segment is begun, unless another is set.
pub const DEFAULT_SEGMENT_BYTES: u64 = 32 << 20;
/// Held by the writer for as long as it lives.
pub(crate) const WRITER_LOCK: &str = "writer.lock";
/// Held briefly by whoever creates or recovers the log, or tries the writer's lock, so that a reader
/// never sees a log in mid-recovery, and a writer never mistakes a reader for a rival.
pub(crate) const OPEN_LOCK: &str = "open.lock";

/// A handle on a log. It holds no lock, and is cheap to clone.
#[derive(Clone, Debug)]
pub struct Log {
    pub(crate) fs: Arc<dyn Fs>,
    pub(crate) dir: PathBuf,
    pub(crate) id: u128,
    pub(crate) segment_bytes: u64,
    /// The offset before which a release is not worth a listing of the segments.
    next_release: Arc<AtomicU64>,
}

impl Log {
    /// Opens the log in `dir`, or fails with [`Error::NotFound`].
    pub fn open(fs: Arc<dyn Fs>, dir: &Path) -> Result<Self> {
        let mut log = Self::handle(fs, dir, 0);
        if log.fs.kind(dir)?.is_none() {
            return Err(Error::NotFound(log.dir));
        }
        // Looked at first: frames that are there while the mark is not cannot be a new log's.
        let has_frames = log.has_frames()?;
        if log.fs.kind(&dir.join(mark::FILE_NAME))?.is_none() {
            let (file, problem) = (dir.join(mark::FILE_NAME), "the file is missing");
            return Err(match has_frames {
                true => Error::Damaged { file, offset: 0, problem },
                false => Error::NotFound(log.dir),
            });
        }
        log.id = log.marks()?.read()?.log_id;
        Ok(log)
    }

    /// Opens the log in `dir`, first making it, private to this user, if there is none.
    pub fn create(fs: Arc<dyn Fs>, dir: &Path) -> Result<Self> {
        match Self::open(fs.clone(), dir) {
            Err(Error::NotFound(_)) => fs.create_dirs(dir, Access::Private)?,
            opened => return opened,
        }
        let _creating = fs.lock(&dir.join(OPEN_LOCK))?;
        match Self::open(fs.clone(), dir) {
            Err(Error::NotFound(_)) => {}
            opened => return opened,
        }
        let id = fs.random_id()?;
        let log = Self::handle(fs, dir, id);
        let origin = Position::origin(id);
        let (segment, commit) = (Segment::create(&log, origin)?, Header::new(origin, true, &[]));
        segment.file.write_at(segment.file_offset(0), &commit.to_bytes())?;
        segment.file.sync()?;
        let mark = Mark { commit: origin, end: commit.position_after(origin) };
        MarkFile::create(&*log.fs, dir, id, mark)?;
        Ok(log)
    }

    /// Sets the size at which this handle's writers start a new segment. The default is 32 MiB.
    #[must_use]
    pub fn segment_bytes(self, segment_bytes: u64) -> Self {
        Self { segment_bytes, ..self }
    }

    /// Its random id, which a rebuilt log does not share.
    pub fn id(&self) -> u128 {
        self.id
    }

    /// Takes the writer's role, or fails with [`Error::Locked`].
    pub fn writer(&self) -> Result<Writer> {
        let _opening = self.opening()?;
        let lock = self.try_writer_lock()?.ok_or_else(|| Error::Locked(self.dir.clone()))?;
        Ok(Writer::new(self.clone(), lock, recover(self)?))
    }

    /// Opens a reader at the oldest frame that is still kept. If the last writer died, the log is
    /// recovered first, so that all it committed is visible.
    pub fn reader(&self) -> Result<Reader> {
        let marks = self.marks()?;
        let opening = self.opening()?;
        let (mark, newest) = self.find_end(&marks, &opening)?;
        Ok(Reader::new(self.clone(), marks, mark, newest, self.first()?))
    }

    /// As [`reader`](Self::reader), but at the end. Damage to older segments does not hinder it.
    pub fn reader_at_end(&self) -> Result<Reader> {
        let marks = self.marks()?;
        let (mark, newest) = self.find_end(&marks, &self.opening()?)?;
        Ok(Reader::new(self.clone(), marks, mark, newest, mark.end))
    }

    /// The state in a recent durable commit. It takes no lock and writes nothing.
    pub fn peek_state(&self) -> Result<Vec<u8>> {
        let marks = self.marks()?;
        let mark = marks.read()?.newest;
        Reader::new(self.clone(), marks, mark, None, mark.end).state()
    }

    /// The offsets at which its segments begin, ascending.
    pub fn segments(&self) -> Result<Vec<u64>> {
        segment::list(self)
    }

    /// The position at which the segment of this offset begins.
    pub fn segment_start(&self, base: u64) -> Result<Position> {
        Ok(Segment::open(self, base, Open::Read)?.start)
    }

    /// Whether a writer has the log open.
    pub fn has_writer(&self) -> Result<bool> {
        let _opening = self.opening()?;
        Ok(self.try_writer_lock()?.is_none())
    }

    /// Deletes the segments that lie wholly before `position`. The last one always stays, and in a
    /// long log they may wait until a 64th of it can go at once.
    pub fn release(&self, position: Position) -> Result<()> {
        self.release_before(position.offset)
    }

    /// As [`release`](Self::release), for any offset.
    pub fn release_before(&self, offset: u64) -> Result<()> {
        if offset < self.next_release.load(Relaxed) {
            return Ok(());
        }
        let bases = segment::list(self)?;
        let kept = &bases[bases.partition_point(|&base| base <= offset)..];
        let next = if kept.len() < 64 { 0 } else { kept[kept.len() / 64] };
        self.next_release.store(next, Relaxed);
        if bases.get(1).is_none_or(|&second| second > offset) {
            return Ok(());
        }
        self.remove_segments(&bases, offset, &self.opening()?).map(drop)
    }

    /// Deletes the oldest segment if it lies wholly before `offset`, and says whether it did. It waits
    /// for no lock, so it may be called from the midst of any work on any log.
    pub fn try_release_oldest(&self, offset: u64) -> Result<bool> {
        let bases = segment::list(self)?;
        let Some(oldest) = bases.get(..2).filter(|pair| pair[1] <= offset) else {
            return Ok(false);
        };
        match self.fs.try_lock(&self.dir.join(OPEN_LOCK))? {
            Some(opening) => self.remove_segments(oldest, offset, &opening),
            None => Ok(false),
        }
    }

    fn remove_segments(&self, bases: &[u64], offset: u64, _opening: &Lock) -> Result<bool> {
        let floor = offset.min(self.marks()?.read()?.oldest.commit.offset);
        for pair in bases.windows(2).take_while(|pair| pair[1] <= floor) {
            // The removal before, perhaps of a call that failed, is made durable first. Otherwise a
            // power loss could bring that segment back without this one, and leave a hole.
            self.fs.sync_dir(&self.dir)?;
            match self.fs.remove(&segment::path(&self.dir, pair[0])) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
                _ => {}
            }
        }
        Ok(bases.get(1).is_some_and(|&second| second <= floor))
    }

    /// Whether a segment lies wholly before this offset, for [`release`](Self::release) to delete.
    pub fn has_segment_before(&self, offset: u64) -> Result<bool> {
        Ok(segment::list(self)?.get(1).is_some_and(|&second| second <= offset))
    }

    /// How many bytes of committed frames are on disk.
    pub fn stored_bytes(&self) -> Result<u64> {
        let first = segment::list(self)?.first().copied().unwrap_or(0);
        Ok(self.marks()?.read()?.newest.end.offset.saturating_sub(first))
    }

    pub(crate) fn handle(fs: Arc<dyn Fs>, dir: &Path, id: u128) -> Self {
        let (dir, next_release) = (dir.to_owned(), Arc::default());
        Self { fs, dir, id, segment_bytes: DEFAULT_SEGMENT_BYTES, next_release }
    }

    pub(crate) fn opening(&self) -> Result<Lock> {
        Ok(self.fs.lock(&self.dir.join(OPEN_LOCK))?)
    }

    /// How far a reader may read, and the newest segment if that holds nothing further. What lies above
    /// the mark is left to a writer that lives, and is otherwise recovered.
    pub(crate) fn find_end(
        &self,
        marks: &MarkFile,
        _opening: &Lock,
    ) -> Result<(Mark, Option<Segment>)> {
        // Read once: if its sync has failed, the mark may fall back when it leaves the cache.
        let mark = marks.read()?.newest;
        let newest = newest_unless_tail(self, mark)?;
        if newest.is_none()
            && let Some(_writing) = self.try_writer_lock()?
        {
            return recover(self).map(|recovered| (recovered.mark, Some(recovered.segment)));
        }
        Ok((mark, newest))
    }

    fn first(&self) -> Result<Position> {
        let base = segment::list(self)?.first().copied().unwrap_or(0);
        Ok(Segment::holding(self, base, Open::Read)?.start)
    }

    fn marks(&self) -> Result<MarkFile> {
        MarkFile::open(&*self.fs, &self.dir, Open::Read)
    }

    fn try_writer_lock(&self) -> Result<Option<Lock>> {
        Ok(self.fs.try_lock(&self.dir.join(WRITER_LOCK))?)
    }

    /// Whether there is more than an interrupted `create` leaves.
    fn has_frames(&self) -> Result<bool> {
        match segment::list(self)?.as_slice() {
            [] => Ok(false),
            [0] => match self.fs.open(&segment::path(&self.dir, 0), Open::Read) {
                Ok(file) => {
                    let created = segment::sealed_bytes(Position::BYTES) + HEADER_BYTES;
                    Ok(file.size()? > created as u64)
                }
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(true),
                Err(error) => Err(error.into()),
            },
            _ => Ok(true),
        }
    }
}
