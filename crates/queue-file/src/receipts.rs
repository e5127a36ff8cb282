//! A queue's receipts, in a log that is made with the first of them.
//!
//! A frame is `number u64 | the cursor when it was kept u64 | bytes`. Of neighbouring frames with one
//! number the last holds. Where the numbers have gone back, the state has a [`Rewind`].

use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tjnl_log::salvage::{Piece, Salvage};
use tjnl_log::{Log, Reader, Writer};
use tjnl_queue::store::{Retained, VisitReceipt};
use tjnl_queue::{RECEIPT_BYTES_KEPT, RECEIPTS_KEPT};

use crate::dir::{Failure, QueueDir, Result};
use crate::format::{Place, decode, encode, split};

const SEGMENT_BYTES: u64 = 1 << 20;

/// The state of the log.
#[derive(Default, Serialize, Deserialize)]
struct Index {
    /// The number of the last frame, and where that begins.
    newest: Option<(u64, Place)>,
    rewinds: Vec<Rewind>,
}

/// The frames before `offset` are void from `number` on.
#[derive(Serialize, Deserialize)]
struct Rewind {
    offset: u64,
    number: u64,
}

impl Index {
    fn is_void(&self, number: u64, offset: u64) -> bool {
        self.rewinds.iter().any(|rewind| offset < rewind.offset && number >= rewind.number)
    }
}

struct Receipt<'a> {
    number: u64,
    cursor: u64,
    bytes: &'a [u8],
}

fn parse(frame: &[u8]) -> Result<Receipt<'_>> {
    let (number, rest) = split(frame)?;
    let (cursor, bytes) = split(rest)?;
    Ok(Receipt { number: u64::from_le_bytes(*number), cursor: u64::from_le_bytes(*cursor), bytes })
}

fn path(dir: &QueueDir) -> PathBuf {
    dir.path.join("receipts")
}

fn open(dir: &QueueDir) -> Result<Option<Log>> {
    match Log::open(dir.fs.clone(), &path(dir)) {
        Err(tjnl_log::Error::NotFound(_)) => Ok(None),
        log => Ok(Some(log?)),
    }
}

/// Only the queue's consumer has one.
pub(crate) struct ReceiptWriter {
    writer: Writer,
    index: Index,
}

impl ReceiptWriter {
    pub(crate) fn open(dir: &QueueDir) -> Result<Self> {
        let log = Log::create(dir.fs.clone(), &path(dir))?.segment_bytes(SEGMENT_BYTES);
        let (writer, oldest) = (log.writer()?, log.segments()?.first().copied().unwrap_or(0));
        let mut index: Index = decode(writer.state())?;
        index.rewinds.retain(|rewind| rewind.offset > oldest);
        Ok(Self { writer, index })
    }

    /// Says whether the log has grown by another segment's worth, so that it is time to prune.
    pub(crate) fn keep(&mut self, number: u64, cursor: u64, bytes: &[u8]) -> Result<bool> {
        let start = self.writer.position().offset();
        self.append(Receipt { number, cursor, bytes })?;
        self.commit()?;
        Ok(start / SEGMENT_BYTES != self.writer.position().offset() / SEGMENT_BYTES)
    }

    fn append(&mut self, Receipt { number, cursor, bytes }: Receipt<'_>) -> Result<()> {
        let start = self.writer.position();
        if self.index.newest.is_some_and(|(newest, _)| number < newest) {
            self.index.rewinds.retain(|rewind| rewind.number < number);
            self.index.rewinds.push(Rewind { offset: start.offset(), number });
        }
        self.index.newest = Some((number, start.into()));
        Ok(self.writer.append(&[&number.to_le_bytes(), &cursor.to_le_bytes(), bytes])?)
    }

    fn commit(&mut self) -> Result<()> {
        Ok(self.writer.commit(&encode(&self.index)?)?)
    }
}

/// The log as it was at one moment.
struct Snapshot {
    log: Log,
    reader: Reader,
    index: Index,
}

impl Snapshot {
    fn of(log: Log) -> Result<Self> {
        let reader = log.reader_at_end()?;
        Ok(Self { index: decode(&reader.state()?)?, log, reader })
    }

    /// The number and the cursor of a segment's first receipt, unless that is void or unreadable.
    fn first_in_segment(&mut self, base: u64) -> Result<Option<(u64, u64)>> {
        if base >= self.reader.end().offset() {
            return Ok(None);
        }
        let mut read = || -> Result<_> {
            self.reader.seek(self.log.segment_start(base)?)?;
            let receipt = self.reader.next_frame()?.map(parse).transpose()?;
            Ok(receipt.map(|receipt| (receipt.number, receipt.cursor)))
        };
        match read() {
            Err(failure) if failure.is_loss() => Ok(None),
            first => Ok(first?.filter(|&(number, _)| !self.index.is_void(number, base))),
        }
    }

    /// Goes to a place that has no receipt before it which holds for `number` or a higher one.
    fn seek(&mut self, number: u64) -> Result<()> {
        if let Some((_, place)) = self.index.newest.filter(|&(newest, _)| newest <= number) {
            return Ok(self.reader.seek(place.position())?);
        }
        let mut start = 0;
        for base in self.log.segments()?.into_iter().rev() {
            start = base;
            if self.first_in_segment(base)?.is_some_and(|(first, _)| first <= number) {
                break;
            }
        }
        Ok(self.reader.seek(self.log.segment_start(start)?)?)
    }

    /// Moves the start of `numbers` past each receipt that it visits.
    fn read(&mut self, numbers: &mut Range<u64>, visit: &mut VisitReceipt<'_>) -> Result<()> {
        self.seek(numbers.start)?;
        // A frame is held back until the next shows that it was not replaced.
        let mut held: Option<(u64, Vec<u8>)> = None;
        loop {
            let next = self.reader.next_frame()?.map(parse).transpose()?;
            let next = next.map(|receipt| (receipt.number, receipt.bytes.to_vec()));
            let offset = self.reader.frame_start().offset();
            if next.as_ref().is_some_and(|next| self.index.is_void(next.0, offset)) {
                continue;
            }
            let next = next.filter(|next| next.0 < numbers.end);
            if let Some((number, bytes)) = held.filter(|held| held.0 >= numbers.start)
                && next.as_ref().is_none_or(|next| next.0 != number)
            {
                numbers.start = number + 1;
                if visit(number, &bytes).is_break() {
                    return Ok(());
                }
            }
            if next.is_none() {
                return Ok(());
            }
            held = next;
        }
    }
}

pub(crate) fn read(
    dir: &QueueDir,
    mut numbers: Range<u64>,
    visit: &mut VisitReceipt<'_>,
) -> Result<()> {
    let Some(log) = open(dir)? else { return Ok(()) };
    loop {
        let oldest = log.segments()?.first().copied();
        match Snapshot::of(log.clone()).and_then(|mut it| it.read(&mut numbers, visit)) {
            // The oldest have been pruned meanwhile.
            Err(failure)
                if failure.is_missing_segment() && log.segments()?.first().copied() != oldest => {}
            result => return result,
        }
    }
}

/// How much of the disk they take. Damage is left to those who want a receipt.
pub(crate) fn stored_bytes(dir: &QueueDir) -> Result<u64> {
    unless_lost(|| open(dir)?.map_or(Ok(0), |log| Ok(log.stored_bytes()?)))
}

/// Deletes the segments that need not stay, and returns what [`stored_bytes`] would.
pub(crate) fn prune(dir: &QueueDir, retained: impl Fn() -> Result<Retained>) -> Result<u64> {
    unless_lost(|| {
        let Some(log) = open(dir)? else { return Ok(0) };
        let bases = log.segments()?;
        if bases.len() < 2 {
            return Ok(log.stored_bytes()?);
        }
        let mut snapshot = Snapshot::of(log)?;
        let end = snapshot.reader.end().offset();
        let newest = snapshot.index.newest.map_or(0, |(number, _)| number);
        let (mut floor, mut retained_from) = (0, None);
        for &base in &bases[1..] {
            let Some((number, cursor)) = snapshot.first_in_segment(base)? else { continue };
            if end - base < RECEIPT_BYTES_KEPT && newest.saturating_sub(number) < RECEIPTS_KEPT {
                break;
            }
            let from = retained_from.map_or_else(|| retained().map(|it| it.from), Ok)?;
            if cursor > *retained_from.insert(from) {
                break;
            }
            floor = base;
        }
        snapshot.log.release_before(floor)?;
        Ok(snapshot.log.stored_bytes()?)
    })
}

fn unless_lost(size: impl FnOnce() -> Result<u64>) -> Result<u64> {
    size().or_else(|failure| if failure.is_loss() { Ok(0) } else { Err(failure) })
}

/// The log in whatever condition it is, if there is one.
pub(crate) fn salvage(dir: &QueueDir) -> Result<Option<Salvage>> {
    if matches!(open(dir), Ok(None)) {
        return Ok(None);
    }
    let log = Salvage::open(dir.fs.clone(), &path(dir), SEGMENT_BYTES)?;
    // A later release's log is refused untouched.
    log.state().map(decode::<Index>).transpose()?;
    Ok(Some(log))
}

/// Copies the receipts that can be read. The one before a hole is left out, as what replaced it may
/// have been lost there.
pub(crate) fn rebuild(old: &Salvage, new: &QueueDir) -> Result<()> {
    let index: Index = decode(old.state().unwrap_or_default())?;
    let (mut writer, mut held) = (ReceiptWriter::open(new)?, None::<Vec<u8>>);
    old.walk(&mut |piece| {
        match piece {
            Piece::Frame(at, frame) if !index.is_void(parse(frame)?.number, at.offset()) => {
                if let Some(before) = held.replace(frame.to_vec()) {
                    writer.append(parse(&before)?)?;
                }
            }
            Piece::Hole(_) => held = None,
            Piece::Frame(..) | Piece::Commit(..) => {}
        }
        Ok::<_, Failure>(())
    })?;
    if let Some(last) = held {
        writer.append(parse(&last)?)?;
    }
    writer.commit()
}
