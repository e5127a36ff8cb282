//! The consumer's end of a queue.

use std::ops::Range;
use std::time::Duration;

use tjnl_queue::store::{
    Bookmark, Boundary, Claim, Deliveries, Reader, Role, Terms, Visit, Want, busy,
};

use crate::dir::{QueueDir, Result, take};
use crate::format::Consumed;
use crate::long_state::ConsumerLog;
use crate::reader::FileReader;
use crate::receipts::{self, ReceiptWriter};
use crate::retention;

pub(crate) struct FileClaim {
    reader: FileReader,
    log: ConsumerLog,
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
        let (log, consumed) = ConsumerLog::open(log, writer)?;
        let reader = FileReader::open(dir, &consumed)?;
        let (bookmark, cursor, deliveries) =
            (consumed.bookmark(), consumed.cursor(), consumed.deliveries);
        let claim = Self { reader, log, cursor, deliveries, receipt_bytes: None };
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
        want: Want,
        visit: &mut Visit<'_>,
    ) -> tjnl_queue::Result<()> {
        let walked = match want {
            Want::Headers => self.reader.skim(numbers, visit),
            Want::CheckedHeaders | Want::Payloads => self.reader.walk(numbers, visit),
        };
        walked.or_else(|failure| self.reader.dir.run(|| Err(failure)))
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
                deliveries: self.deliveries.clone(),
                ..Consumed::default()
            };
            self.log.save(&consumed, &bookmark.state)?;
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
