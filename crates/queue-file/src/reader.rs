//! Reading a queue's messages by number, and consuming them.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};
use std::time::Duration;

use tjnl_log::{Log, Position, Writer};
use tjnl_queue::store::{
    Bookmark, Boundary, Claim, Deliveries, Reader, Role, Terms, Visit, Want, busy,
};

use crate::dir::{Failure, QueueDir, Result, save, take};
use crate::format::{Consumed, Head, Hex, Place, decode, decode_message};
use crate::receipts::{self, ReceiptWriter};
use crate::retention;

/// Enough for a consumer that scans ahead while it reads behind.
const RECENT_SPOTS: usize = 8;

/// A place in the log, with the amount of messages that lie before it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct CountedPosition {
    messages: u64,
    bytes: u64,
    position: Position,
}

pub(crate) struct FileReader {
    dir: QueueDir,
    log: Log,
    reader: tjnl_log::Reader,
    end: CountedPosition,
    /// The log has no index, so a read walks on from the nearest of these: the cursor, and the
    /// places where the last reads stopped.
    cursor: CountedPosition,
    recent: VecDeque<CountedPosition>,
}

impl FileReader {
    pub(crate) fn open(dir: &QueueDir, consumed: &Consumed) -> Result<Self> {
        let log = dir.messages()?;
        let oldest = || Ok::<_, Failure>(log.segments()?.first().copied().unwrap_or(0));
        loop {
            let before = oldest()?;
            match Self::open_from(dir, log.clone(), consumed, before) {
                // A sweep has removed the segment that it was about to open.
                Err(failure) if failure.is_missing_segment() && oldest()? != before => {}
                opened => return opened,
            }
        }
    }

    fn open_from(dir: &QueueDir, log: Log, consumed: &Consumed, oldest: u64) -> Result<Self> {
        // If the cursor's segment is gone, the numbers in the next one show what is missing.
        let at = consumed.at.map(Place::position).filter(|at| at.offset() >= oldest);
        let mut reader = if at.is_some() { log.reader_at_end()? } else { log.reader()? };
        let position = at.unwrap_or(reader.position());
        reader.seek(position)?;
        let cursor =
            CountedPosition { messages: consumed.messages, bytes: consumed.bytes, position };
        let end = end_of(&reader)?;
        Ok(Self { dir: dir.clone(), log, reader, end, cursor, recent: VecDeque::new() })
    }

    pub(crate) fn head(&self) -> Result<Head> {
        decode(&self.reader.state()?)
    }

    fn refresh(&mut self) -> Result<u64> {
        if self.reader.refresh()? != self.end.position {
            self.end = end_of(&self.reader)?;
        }
        Ok(self.end.messages + 1)
    }

    /// Leaves the place where it stopped first among the recent ones.
    pub(crate) fn walk(&mut self, numbers: Range<u64>, visit: &mut Visit<'_>) -> Result<()> {
        let spot = match numbers.start > self.cursor.messages {
            true => self.nearest(numbers.start, self.cursor),
            false => self.search(numbers.start)?,
        };
        self.walk_from(spot, numbers, visit)
    }

    /// The last known place before message `number`, if that lies beyond `least`.
    fn nearest(&self, number: u64, least: CountedPosition) -> CountedPosition {
        let known = self.recent.iter().chain([&self.end]).filter(|s| s.messages < number);
        known.fold(least, |a, &b| if b.position > a.position { b } else { a })
    }

    /// A place before message `number` and in its segment or, if that is gone, the oldest there is.
    fn search(&mut self, number: u64) -> Result<CountedPosition> {
        if let Some(&spot) = self.recent.iter().find(|spot| spot.messages + 1 == number) {
            return Ok(spot);
        }
        let (mut found, end) = (self.end, self.end.position.offset());
        let mut damage = None;
        for base in self.log.segments()?.into_iter().rev().filter(|&base| base < end) {
            match self.first_in_segment(base) {
                Ok(spot) => found = spot,
                Err(failure) if failure.is_missing_segment() => {}
                Err(failure) if failure.is_loss() => damage = Some(failure),
                Err(failure) => return Err(failure),
            }
            if found.messages < number {
                return Ok(self.nearest(number, found));
            }
        }
        // The message may lie in a damaged segment, which must not pass for one that was swept.
        damage.map_or(Ok(found), Err)
    }

    fn first_in_segment(&mut self, base: u64) -> Result<CountedPosition> {
        let position = self.log.segment_start(base)?;
        self.reader.seek(position)?;
        let Some(frame) = self.reader.next_frame()? else { return Ok(self.end) };
        let (entry, bytes, _) = decode_message(frame)?;
        Ok(CountedPosition { messages: entry.number.saturating_sub(1), bytes, position })
    }

    /// As [`walk`](Self::walk), for one who has no role: a sweep may remove the segments ahead of it.
    fn walk_beside_sweeps(&mut self, numbers: Range<u64>, visit: &mut Visit<'_>) -> Result<()> {
        let (mut next, mut oldest) = (numbers.start, None);
        loop {
            let walked = self.walk(next..numbers.end, &mut |entry, payload| {
                next = entry.number + 1;
                visit(entry, payload)
            });
            if !walked.as_ref().is_err_and(Failure::is_missing_segment) {
                return walked;
            }
            let now = Some(self.log.segments()?.first().copied());
            if std::mem::replace(&mut oldest, now) == now {
                return walked;
            }
            // All that it knows may be gone, so it searches from now on.
            self.recent.clear();
            self.cursor = self.end;
        }
    }

    fn walk_from(
        &mut self,
        mut spot: CountedPosition,
        numbers: Range<u64>,
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        let mut before = spot;
        self.reader.seek(spot.position)?;
        while spot.messages + 1 < numbers.end
            && let Some(frame) = self.reader.next_frame()?
        {
            let (entry, bytes_before, payload) = decode_message(frame)?;
            if entry.number >= numbers.end {
                spot.bytes = bytes_before;
                break;
            }
            let wanted = entry.number >= numbers.start;
            let stop = wanted && visit(entry, payload).is_break();
            let (messages, bytes) = (entry.number, bytes_before + u64::from(entry.payload_bytes));
            before = spot;
            spot = CountedPosition { messages, bytes, position: self.reader.position() };
            if stop {
                break;
            }
        }
        self.recent.retain(|known| *known != spot && *known != before);
        self.recent.push_front(before);
        self.recent.push_front(spot);
        self.recent.truncate(RECENT_SPOTS);
        Ok(())
    }

    /// The place before message `number`.
    fn locate(&mut self, number: u64) -> Result<CountedPosition> {
        self.walk(number..number, &mut |_, _| ControlFlow::Break(()))?;
        Ok(CountedPosition { messages: number - 1, ..self.recent[0] })
    }
}

fn end_of(reader: &tjnl_log::Reader) -> Result<CountedPosition> {
    let Head { messages, bytes, .. } = decode(&reader.state()?)?;
    Ok(CountedPosition { messages, bytes, position: reader.end() })
}

impl Reader for FileReader {
    fn end(&mut self) -> tjnl_queue::Result<u64> {
        self.refresh().or_else(|failure| self.dir.run(|| Err(failure)))
    }

    fn read(
        &mut self,
        numbers: Range<u64>,
        _: Want,
        visit: &mut Visit<'_>,
    ) -> tjnl_queue::Result<()> {
        self.walk_beside_sweeps(numbers, visit).or_else(|failure| self.dir.run(|| Err(failure)))
    }
}

pub(crate) struct FileClaim {
    reader: FileReader,
    log: Log,
    writer: Writer,
    /// What the last commit says of the cursor, and of the times of delivery.
    cursor: Boundary,
    deliveries: Deliveries,
    /// The size of the receipts when it was last looked at, or `None` if it is time for a look.
    receipt_bytes: Option<u64>,
}

impl FileClaim {
    pub(crate) fn open(dir: &QueueDir) -> Result<(Box<dyn Claim>, Bookmark)> {
        let log = dir.consumer()?;
        let writer = take(&log, || busy(&dir.name, Role::Consumer))?;
        let consumed: Consumed = decode(writer.state())?;
        let reader = FileReader::open(dir, &consumed)?;
        let (bookmark, cursor, deliveries) =
            (consumed.bookmark(), consumed.cursor(), consumed.deliveries);
        let claim = Self { reader, log, writer, cursor, deliveries, receipt_bytes: None };
        Ok((Box::new(claim), bookmark))
    }

    fn release(&mut self, consumed: &Consumed, terms: Terms) -> Result<()> {
        let FileReader { dir, log, .. } = &self.reader;
        let receipt_bytes = match self.receipt_bytes {
            Some(bytes) => bytes,
            None => receipts::prune(dir, || retention::retained(dir, consumed, terms))?,
        };
        self.receipt_bytes = Some(receipt_bytes);
        Ok(log.release_before(retention::floor(consumed, terms, receipt_bytes))?)
    }
}

impl Reader for FileClaim {
    fn end(&mut self) -> tjnl_queue::Result<u64> {
        self.reader.end()
    }

    fn read(
        &mut self,
        numbers: Range<u64>,
        _: Want,
        visit: &mut Visit<'_>,
    ) -> tjnl_queue::Result<()> {
        self.reader.walk(numbers, visit).or_else(|failure| self.reader.dir.run(|| Err(failure)))
    }
}

impl Claim for FileClaim {
    fn save(&mut self, bookmark: &Bookmark, terms: Terms) -> tjnl_queue::Result<()> {
        self.reader.dir.clone().run(|| {
            let cursor = self.reader.locate(bookmark.cursor)?;
            let boundary = Boundary { number: bookmark.cursor, offset: cursor.position.offset() };
            self.deliveries.note(std::mem::replace(&mut self.cursor, boundary), boundary, terms);
            let consumed = Consumed {
                messages: cursor.messages,
                bytes: cursor.bytes,
                at: Some(cursor.position.into()),
                skip: bookmark.skip.clone(),
                taken_from: bookmark.taken_from,
                state: Hex(bookmark.state.clone()),
                deliveries: self.deliveries.clone(),
            };
            save(&self.log, &mut self.writer, &consumed)?;
            self.reader.cursor = cursor;
            self.release(&consumed, terms)
        })
    }

    fn keep_receipt(&mut self, number: u64, cursor: u64, bytes: &[u8]) -> tjnl_queue::Result<()> {
        self.reader.dir.run(|| {
            // It is not kept open: a run with many queues would run out of files.
            if ReceiptWriter::open(&self.reader.dir)?.keep(number, cursor, bytes)? {
                self.receipt_bytes = None;
            }
            Ok(())
        })
    }

    fn wait(&mut self, _: Duration) -> tjnl_queue::Result<bool> {
        Ok(false)
    }
}
