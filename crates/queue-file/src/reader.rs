//! Reading a queue's messages by number, and consuming them.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};
use std::time::Duration;

use tjnl_log::{Log, Position, Writer};
use tjnl_queue::store::{Bookmark, Claim, Reader, Role, Visit, Want, busy};

use crate::dir::{QueueDir, Result, save, take};
use crate::format::{Consumed, Head, Hex, decode, decode_message};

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
        let mut reader = log.reader()?;
        let oldest = reader.position();
        // If the cursor's segment is gone, the numbers in the next one show what is missing.
        let position = consumed.at.map_or(oldest, |place| place.position().max(oldest));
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
        let known = self.recent.iter().chain([&self.end]).filter(|s| s.messages < numbers.start);
        let mut spot = known.fold(self.cursor, |a, &b| if b.position > a.position { b } else { a });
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
        self.walk(numbers, visit).or_else(|failure| self.dir.run(|| Err(failure)))
    }
}

pub(crate) struct FileClaim {
    reader: FileReader,
    log: Log,
    writer: Writer,
}

impl FileClaim {
    pub(crate) fn open(dir: &QueueDir) -> Result<(Box<dyn Claim>, Bookmark)> {
        let log = dir.consumer()?;
        let writer = take(&log, || busy(&dir.name, Role::Consumer))?;
        let consumed: Consumed = decode(writer.state())?;
        let reader = FileReader::open(dir, &consumed)?;
        Ok((Box::new(Self { reader, log, writer }), consumed.bookmark()))
    }
}

impl Reader for FileClaim {
    fn end(&mut self) -> tjnl_queue::Result<u64> {
        self.reader.end()
    }

    fn read(
        &mut self,
        numbers: Range<u64>,
        want: Want,
        visit: &mut Visit<'_>,
    ) -> tjnl_queue::Result<()> {
        self.reader.read(numbers, want, visit)
    }
}

impl Claim for FileClaim {
    fn save(&mut self, bookmark: &Bookmark) -> tjnl_queue::Result<()> {
        self.reader.dir.clone().run(|| {
            let cursor = self.reader.locate(bookmark.cursor)?;
            let consumed = Consumed {
                messages: cursor.messages,
                bytes: cursor.bytes,
                at: Some(cursor.position.into()),
                skip: bookmark.skip.clone(),
                taken_from: bookmark.taken_from,
                state: Hex(bookmark.state.clone()),
            };
            save(&self.log, &mut self.writer, &consumed)?;
            self.reader.cursor = cursor;
            Ok(self.reader.log.release(cursor.position)?)
        })
    }

    fn wait(&mut self, _: Duration) -> tjnl_queue::Result<bool> {
        Ok(false)
    }
}
