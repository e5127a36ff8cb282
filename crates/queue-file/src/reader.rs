//! Reading a queue's messages by number.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};

use tjnl_log::{Log, Position};
use tjnl_queue::store::{Entry, Reader, Visit, Want};

use crate::dir::{Failure, QueueDir, Result};
use crate::format::{Consumed, Head, PREFIX_BYTES, Place, decode, decode_message};

/// Enough for a consumer that scans ahead while it reads behind.
const RECENT_SPOTS: usize = 8;

/// A place in the log, with the amount of messages that lie before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct CountedPosition {
    pub(crate) messages: u64,
    pub(crate) bytes: u64,
    pub(crate) position: Position,
}

pub(crate) struct FileReader {
    pub(crate) dir: QueueDir,
    pub(crate) log: Log,
    reader: tjnl_log::Reader,
    end: CountedPosition,
    /// The log has no index, so a read walks on from the nearest of these: the cursor, and the
    /// places where the last reads stopped.
    pub(crate) cursor: CountedPosition,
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
        let spot = self.start_for(numbers.start)?;
        self.walk_from(spot, numbers, false, visit)
    }

    /// As [`walk`](Self::walk), but of a long message it reads only the start, unchecked. Whoever takes
    /// the message reads and checks all of it then. The last is checked here, since what its header says
    /// can keep it from being taken.
    pub(crate) fn skim(&mut self, numbers: Range<u64>, visit: &mut Visit<'_>) -> Result<()> {
        let (spot, recent, mut next) = (self.start_for(numbers.start)?, self.recent.clone(), 0);
        let skimmed = self.walk_from(spot, numbers.clone(), true, &mut |entry, payload| {
            next = entry.number + 1;
            visit(entry, payload)
        });
        if skimmed.is_err() {
            // A wrong length leads astray, so only a walk that checks all can say where the damage is.
            self.recent = recent;
            let pass = &mut |_, _: &[u8]| ControlFlow::Continue(());
            self.walk_from(spot, numbers.start..next.max(numbers.start), false, pass)?;
        }
        skimmed
    }

    fn start_for(&mut self, number: u64) -> Result<CountedPosition> {
        match number > self.cursor.messages {
            true => Ok(self.nearest(number, self.cursor)),
            false => self.search(number),
        }
    }

    /// Passes over the next message if it is long, and plainly the one that follows `spot`.
    fn skim_message(&mut self, spot: CountedPosition) -> Result<Option<Entry>> {
        Ok(self.reader.skim(|prefix: [u8; PREFIX_BYTES], frame_bytes| {
            let (entry, bytes_before, _) = decode_message(&prefix).ok()?;
            let follows = (entry.number, bytes_before) == (spot.messages + 1, spot.bytes);
            let payload_bytes = (frame_bytes - PREFIX_BYTES) as u32;
            (follows && !entry.stamp.is_gap()).then_some(Entry { payload_bytes, ..entry })
        })?)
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
        may_skim: bool,
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        let (mut before, mut is_checked) = (spot, true);
        self.reader.seek(spot.position)?;
        while spot.messages + 1 < numbers.end {
            let skimmed = if may_skim { self.skim_message(spot)? } else { None };
            let (entry, bytes_before, payload) = match skimmed {
                Some(entry) => (entry, spot.bytes, &[][..]),
                None => match self.reader.next_frame()? {
                    Some(frame) => decode_message(frame)?,
                    None => break,
                },
            };
            if entry.number >= numbers.end {
                spot.bytes = bytes_before;
                break;
            }
            let wanted = entry.number >= numbers.start;
            let stop = wanted && visit(entry, payload).is_break();
            let (messages, bytes) = (entry.number, bytes_before + u64::from(entry.payload_bytes));
            (before, is_checked) = (spot, skimmed.is_none());
            spot = CountedPosition { messages, bytes, position: self.reader.position() };
            if stop {
                break;
            }
        }
        if !is_checked {
            self.reader.seek(before.position)?;
            self.reader.next_frame()?;
        }
        self.recent.retain(|known| *known != spot && *known != before);
        self.recent.push_front(before);
        self.recent.push_front(spot);
        self.recent.truncate(RECENT_SPOTS);
        Ok(())
    }

    /// The place before message `number`.
    pub(crate) fn locate(&mut self, number: u64) -> Result<CountedPosition> {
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

    /// It checks whatever it passes, since a status relies on that to find damage.
    fn read(
        &mut self,
        numbers: Range<u64>,
        _: Want,
        visit: &mut Visit<'_>,
    ) -> tjnl_queue::Result<()> {
        self.walk_beside_sweeps(numbers, visit).or_else(|failure| self.dir.run(|| Err(failure)))
    }
}
