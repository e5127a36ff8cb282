//! The end that a distributor reads.
//!
//! Where the log is in key order already, it is read straight through. Elsewhere the reader fixes a
//! range of it, up to a checkpoint or a bound, and sorts that. The range is part of its position, so
//! the order is the same after a restart, whatever has been added since.

use tjnl_log::{Position, Reader};
use tjnl_model::journal::{Entry, JournalRead};
use tjnl_model::{Fault, Table, TableChange, TableId};

use crate::Journal;
use crate::catalog::Catalog;
use crate::error::{Error, Result, fault};
use crate::format::{Frame, ReaderPosition, State};

/// A position that has only idle commits behind it is not worth a sync until they add up to this.
const IDLE_BYTES: u64 = 1 << 20;

/// One queue's view of the journal.
pub struct JournalReader {
    journal: Journal,
    name: String,
    entries: Reader,
    catalog_log: Reader,
    catalog: Catalog,
    disorder_end: u64,
    entries_end: u64,
    place: ReaderPosition,
    /// The order key and the start of each transaction in the range, sorted.
    order: Vec<(u64, Position)>,
    current: Option<CurrentTransaction>,
    first_chunk: Vec<u8>,
    /// Those of the last checkpoint that was given.
    stale_tables: Vec<TableChange>,
    acknowledged: Option<Box<dyn tjnl_fs::File>>,
    /// Its last acknowledgement may have left files that could go.
    owes_release: bool,
    observer: Box<dyn FnMut(u64) + Send>,
}

/// The transaction that is being read.
struct CurrentTransaction {
    first_chunk_given: bool,
    last_chunk_read: bool,
}

impl JournalReader {
    pub(crate) fn open(journal: &Journal, name: &str) -> Result<Self> {
        let entries = journal.entries.reader()?;
        let mut reader = Self {
            journal: journal.clone(),
            name: name.to_owned(),
            place: ReaderPosition::at(entries.position()),
            entries,
            catalog_log: journal.catalog.reader()?,
            catalog: Catalog::default(),
            disorder_end: 0,
            entries_end: 0,
            order: Vec::new(),
            current: None,
            first_chunk: Vec::new(),
            stale_tables: Vec::new(),
            acknowledged: None,
            owes_release: false,
            observer: Box::new(|_| ()),
        };
        reader.load_state()?;
        Ok(reader)
    }

    /// Has `observer` told, at each acknowledgement, about how many bytes of entries are still to be
    /// read. That falls within a long transaction too.
    #[must_use]
    pub fn observe(self, observer: impl FnMut(u64) + Send + 'static) -> Self {
        Self { observer: Box::new(observer), ..self }
    }

    /// Where to go on from `position` once an operator has accepted a gap, or `None` if there is no
    /// gap. That is the first transaction kept, unless the journal is an older copy of the one that
    /// gave `position`: then it is the end, since what that copy holds has been sent.
    pub fn position_past_gap(
        mut self,
        position: &[u8],
    ) -> std::result::Result<Option<Vec<u8>>, Fault> {
        let (first, end) = (self.place, ReaderPosition::at(self.entries.end()));
        match self.go_to(position) {
            Ok(()) => Ok(None),
            Err(Error::Foreign | Error::Removed(_)) => Ok(Some(first.encode(self.journal.id()))),
            Err(Error::Gap(_)) => Ok(Some(end.encode(self.journal.id()))),
            Err(other) => Err(other.into()),
        }
    }

    /// Makes it find no entry from this offset on.
    pub(crate) fn stop_at(&mut self, offset: u64) {
        self.entries.stop_at(offset);
    }

    fn go_to(&mut self, position: &[u8]) -> Result<()> {
        let place = ReaderPosition::decode(position, self.journal.id())?;
        // Seeking may move the end that the log's reader knows, so the state is loaded after it.
        self.entries.seek_checked(place.end)?;
        self.entries.seek_checked(place.start)?;
        self.load_state()?;
        (self.place, self.current) = (place, None);
        self.order.clear();
        if place.start != place.end {
            self.sort_range(Some(place.end))?;
            if self.place.end != place.end || place.rank as usize >= self.order.len() {
                return Err(Error::Malformed("position"));
            }
        }
        Ok(self.entries.seek(place.start)?)
    }

    fn remember(&mut self) -> tjnl_fs::Result<()> {
        let position = self.position();
        let file = match &mut self.acknowledged {
            Some(file) => file,
            None => self.acknowledged.insert(self.journal.open_reader_file(&self.name)?),
        };
        crate::acknowledged::write(&**file, &position)
    }

    fn load_state(&mut self) -> Result<()> {
        let state = State::decode(&self.entries.state()?)?;
        (self.disorder_end, self.entries_end) = (state.disorder_end, state.entries_end);
        self.catalog.catch_up(&mut self.catalog_log, state.catalog_end)
    }

    fn refresh(&mut self) -> Result<()> {
        if self.entries.end() != self.entries.refresh()? {
            self.load_state()?;
        }
        Ok(())
    }

    /// Reads on from the start of the range, to `end` or as far as a new range may go, and sorts.
    fn sort_range(&mut self, end: Option<Position>) -> Result<()> {
        let bound = end.map_or(self.journal.range_transactions as usize, |_| usize::MAX);
        let mut reached = self.place.start;
        while Some(reached) != end
            && let Some(frame) = self.entries.next_frame()?
        {
            match Frame::decode(frame)? {
                Frame::First { order_key, .. } if self.order.len() < bound => {
                    self.order.push((order_key, self.entries.frame_start()));
                }
                Frame::Next { .. } => {}
                _ => break,
            }
            reached = self.entries.position();
        }
        self.order.sort_unstable();
        if !self.order.is_empty() {
            self.place.end = reached;
        }
        Ok(self.entries.seek(self.place.start)?)
    }

    fn next(&mut self) -> Result<Option<Entry>> {
        while self.next_changes(&mut Vec::new())? {}
        if self.order.is_empty() && !self.place.begun {
            // A new range takes in all that is stored by now, so a backlog is sorted as a whole.
            let here = self.entries.position().offset();
            if here >= self.entries_end || here < self.disorder_end {
                self.refresh()?;
            }
            if here < self.disorder_end {
                self.sort_range(None)?;
            }
        }
        if let Some(&(_, start)) = self.order.get(self.place.rank as usize) {
            self.entries.seek(start)?;
        }
        while let Some(frame) = self.entries.next_frame()? {
            match Frame::decode(frame)? {
                Frame::First { transaction, changes, last, .. } => {
                    changes.clone_into(&mut self.first_chunk);
                    self.place.begun = self.order.is_empty();
                    self.current = Some(CurrentTransaction {
                        first_chunk_given: false,
                        last_chunk_read: last,
                    });
                    return Ok(Some(Entry::Transaction(transaction)));
                }
                Frame::Checkpoint(checkpoint, time, stale) => {
                    self.stale_tables = stale;
                    self.place = ReaderPosition::at(self.entries.position());
                    return Ok(Some(Entry::Checkpoint(checkpoint, time)));
                }
                // A new reader may start in the tail of a transaction whose head is deleted.
                Frame::Next { .. } => self.place = ReaderPosition::at(self.entries.position()),
            }
        }
        if self.entries.position().offset() - self.place.start.offset() >= IDLE_BYTES {
            self.place = ReaderPosition::at(self.entries.position());
        }
        // A capped journal that waits for those files gives it nothing more to acknowledge.
        self.owes_release = self.owes_release && self.journal.release_again()?;
        Ok(None)
    }

    fn next_changes(&mut self, changes: &mut Vec<u8>) -> Result<bool> {
        let Some(current) = &mut self.current else {
            return Ok(false);
        };
        if !std::mem::replace(&mut current.first_chunk_given, true) {
            std::mem::swap(changes, &mut self.first_chunk);
            return Ok(true);
        }
        if current.last_chunk_read {
            self.finish_transaction()?;
            return Ok(false);
        }
        match self.entries.next_frame()?.map(Frame::decode).transpose()? {
            Some(Frame::Next { changes: chunk, last }) => {
                chunk.clone_into(changes);
                current.last_chunk_read = last;
                Ok(true)
            }
            _ => Err(Error::Malformed("transaction")),
        }
    }

    fn finish_transaction(&mut self) -> Result<()> {
        self.current = None;
        self.place.rank += 1;
        if self.order.is_empty() {
            self.place = ReaderPosition::at(self.entries.position());
        } else if self.place.rank as usize == self.order.len() {
            self.order.clear();
            self.place = ReaderPosition::at(self.place.end);
            self.entries.seek(self.place.start)?;
        }
        Ok(())
    }
}

impl JournalRead for JournalReader {
    fn seek(&mut self, position: &[u8]) -> std::result::Result<(), Fault> {
        Ok(self.go_to(position)?)
    }

    fn position(&self) -> Vec<u8> {
        self.place.encode(self.journal.id())
    }

    fn acknowledge(&mut self) -> std::result::Result<(), Fault> {
        self.remember().map_err(|error| fault(error.into()))?;
        let here = if self.order.is_empty() { self.entries.position() } else { self.place.start };
        (self.observer)(self.entries_end.saturating_sub(here.offset()));
        self.owes_release = true;
        Ok(self.journal.acknowledge(&self.name, self.place.start)?)
    }

    fn next_entry(&mut self) -> std::result::Result<Option<Entry>, Fault> {
        Ok(self.next()?)
    }

    fn next_chunk(&mut self, changes: &mut Vec<u8>) -> std::result::Result<bool, Fault> {
        Ok(self.next_changes(changes)?)
    }

    fn stale_tables(&self) -> &[TableChange] {
        &self.stale_tables
    }

    fn table(&self, id: TableId) -> Option<Table> {
        self.catalog.tables.get(&id).cloned()
    }

    fn tables(&self) -> &[Table] {
        &self.catalog.current
    }
}
