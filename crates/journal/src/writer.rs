//! The end that capture writes.

use tjnl_log::Writer;
use tjnl_model::journal::{JournalWrite, Transaction, VisitChunk};
use tjnl_model::source::Commit;
use tjnl_model::time::Timestamp;
use tjnl_model::{Checkpoint, Fault, Gap, Table, TableChange};

use crate::catalog::{Catalog, checkpoint_frame, table_frame};
use crate::error::{Error, Result, fault};
use crate::format::{Frame, LOST_POSITION, State};
use crate::long_position::LastPosition;
use crate::{Journal, gap};

/// Holds the capture role. What is not committed when it is dropped is lost, whole.
pub struct JournalWriter {
    entries: Writer,
    catalog_log: Writer,
    catalog: Catalog,
    catalog_unsynced: bool,
    state: State,
    position: LastPosition,
    open: Open,
    head: Vec<u8>,
    journal: Journal,
    /// Before this offset the cap is known not to be reached.
    room_until: u64,
}

enum Open {
    Nothing,
    /// A transaction with no chunk yet, and its order key.
    Begun(Transaction, u64),
    Continuing,
}

impl JournalWriter {
    pub(crate) fn open(journal: &Journal) -> Result<Self> {
        let entries = journal.entries.writer()?;
        let state = State::decode(entries.state())?;
        let catalog_log = journal.catalog.writer()?;
        let mut catalog = Catalog::default();
        catalog.catch_up(&mut journal.catalog.reader()?, state.catalog_end)?;
        let mut writer = Self {
            entries,
            catalog_log,
            catalog,
            catalog_unsynced: false,
            position: LastPosition::read(&journal.catalog, &state)?,
            state,
            open: Open::Nothing,
            head: Vec::new(),
            journal: journal.clone(),
            room_until: 0,
        };
        for checkpoint in std::mem::take(&mut writer.state.new_checkpoints) {
            if writer.catalog.checkpoints.insert(checkpoint.clone()) {
                writer.add_to_catalog(&checkpoint_frame(&checkpoint))?;
            }
        }
        Ok(writer)
    }

    /// The source's position in the last commit. `None` until capture has been started.
    pub fn source_position(&self) -> Option<&[u8]> {
        let started = self.state.catalog_end.is_some() && !self.has_lost_position();
        started.then_some(self.position.whole())
    }

    pub(crate) fn has_lost_position(&self) -> bool {
        self.position.whole() == LOST_POSITION
    }

    /// Makes later transaction ids exceed the microseconds from 1970 to `now`. A journal that was
    /// restored or rebuilt does not know which ids it gave, and this steps over them all.
    pub fn skip_transaction_ids(&mut self, now: Timestamp) {
        let last = &mut self.state.last_transaction_id;
        *last = now.micros().unsigned_abs().max(*last);
    }

    /// Removes the stored [gap](Journal::gap), if there is one. Where capture starts afresh, commit its
    /// position first, so that a crash leaves the gap open.
    pub fn close_gap(&mut self) -> std::result::Result<(), Fault> {
        Ok(gap::remove(&*self.journal.fs, &self.journal.dir)?)
    }

    fn append(&mut self, frame: &Frame<'_>) -> Result<()> {
        let changes = frame.encode(&mut self.head);
        self.entries.append(&[&self.head, changes])?;
        self.state.entries_end = self.entries.position().offset();
        Ok(())
    }

    fn add_to_catalog(&mut self, frame: &[u8]) -> Result<()> {
        self.catalog_unsynced = true;
        Ok(self.catalog_log.append(&[frame])?)
    }

    fn between_transactions(&self) -> Result<()> {
        match self.open {
            Open::Nothing => Ok(()),
            _ => Err(Error::Misuse("something else in the middle of a transaction")),
        }
    }
}

impl JournalWrite for JournalWriter {
    fn table(&mut self, table: &Table) -> std::result::Result<(), Fault> {
        match self.catalog.tables.contains_key(&table.id()) {
            true => Ok(()),
            false => self.current_table(table),
        }
    }

    fn current_table(&mut self, table: &Table) -> std::result::Result<(), Fault> {
        if !self.catalog.is_current(table) {
            self.add_to_catalog(&table_frame(table))?;
            self.catalog.add_table(table.clone());
        }
        Ok(())
    }

    fn has_room(&mut self) -> std::result::Result<bool, Fault> {
        let end = self.entries.position().offset();
        if end < self.room_until {
            return Ok(true);
        }
        let room = self.journal.room_bytes(self.state.entries_end)?;
        self.room_until = end.saturating_add(room.unwrap_or(0));
        Ok(room.is_some())
    }

    fn begin(&mut self, commit: &Commit) -> std::result::Result<(), Fault> {
        self.between_transactions()?;
        if commit.only_queue.as_ref().is_some_and(|name| !(1..=255).contains(&name.len())) {
            return Err(Error::Misuse("a queue name that is empty or too long").into());
        }
        self.state.last_transaction_id += 1;
        let mut transaction = Transaction::default();
        transaction.id = self.state.last_transaction_id;
        transaction.time = commit.time.unwrap_or_default();
        transaction.merged = commit.merged;
        transaction.only_queue.clone_from(&commit.only_queue);
        if !commit.table_changes.is_empty() {
            transaction.table_changes.clone_from(&commit.table_changes);
            self.state.is_extended = true;
        }
        self.open = Open::Begun(transaction, commit.order_key.unwrap_or(self.state.highest_key));
        Ok(())
    }

    fn chunk(&mut self, changes: &[u8], last: bool) -> std::result::Result<(), Fault> {
        let next = if last { Open::Nothing } else { Open::Continuing };
        match std::mem::replace(&mut self.open, next) {
            Open::Nothing => return Err(Error::Misuse("a chunk outside a transaction").into()),
            Open::Continuing => self.append(&Frame::Next { changes, last })?,
            Open::Begun(transaction, order_key) => {
                self.append(&Frame::First { transaction, order_key, changes, last })?;
                if order_key < self.state.highest_key {
                    self.state.disorder_end = self.state.entries_end;
                }
                self.state.highest_key = self.state.highest_key.max(order_key);
            }
        }
        Ok(())
    }

    fn can_take_back(&self) -> bool {
        !self.entries.has_uncommitted() && matches!(self.open, Open::Nothing)
    }

    fn take_back(&mut self, visit: &mut VisitChunk<'_>) -> std::result::Result<(), Fault> {
        if matches!(self.open, Open::Nothing) {
            return Err(Error::Misuse("an order to take back no transaction").into());
        }
        let chunk = |frame: &[u8]| match Frame::decode(frame)? {
            Frame::First { changes, last: false, .. } | Frame::Next { changes, last: false } => {
                visit(changes)
            }
            _ => Err(Error::Misuse("an order to take back more than an open transaction").into()),
        };
        self.entries.take_back(chunk).map_err(fault)??;
        let State { highest_key, disorder_end, entries_end, .. } =
            State::decode(self.entries.state())?;
        let last_transaction_id = self.state.last_transaction_id - 1;
        self.state = State {
            last_transaction_id,
            highest_key,
            disorder_end,
            entries_end,
            ..std::mem::take(&mut self.state)
        };
        self.open = Open::Nothing;
        Ok(())
    }

    fn checkpoint(
        &mut self,
        checkpoint: &Checkpoint,
        time: Timestamp,
    ) -> std::result::Result<bool, Fault> {
        self.stale_checkpoint(checkpoint, time, &[])
    }

    fn stale_checkpoint(
        &mut self,
        checkpoint: &Checkpoint,
        time: Timestamp,
        stale: &[TableChange],
    ) -> std::result::Result<bool, Fault> {
        self.between_transactions()?;
        if checkpoint.id().is_some() {
            if !self.catalog.checkpoints.insert(checkpoint.clone()) {
                return Ok(false);
            }
            self.state.new_checkpoints.push(checkpoint.clone());
        }
        self.state.is_extended |= !stale.is_empty();
        self.append(&Frame::Checkpoint(checkpoint.clone(), time, stale.to_vec()))?;
        Ok(true)
    }

    fn note_gap(&mut self, gap: &Gap) -> std::result::Result<(), Fault> {
        Ok(gap::write(&*self.journal.fs, &self.journal.dir, gap)?)
    }

    fn commit(&mut self, source_position: &[u8]) -> std::result::Result<(), Fault> {
        self.between_transactions()?;
        for frame in self.position.advance(source_position, &mut self.state) {
            self.add_to_catalog(&frame)?;
        }
        if self.catalog_unsynced {
            self.catalog_log.commit(&[]).map_err(fault)?;
            self.catalog_unsynced = false;
        }
        let catalog_end = self.catalog_log.position();
        self.entries.commit(&self.state.encode(catalog_end)).map_err(fault)?;
        self.state.catalog_end = Some(catalog_end);
        // The commit that was just made names these until the next, which syncs the catalog first.
        for checkpoint in std::mem::take(&mut self.state.new_checkpoints) {
            self.add_to_catalog(&checkpoint_frame(&checkpoint))?;
        }
        Ok(())
    }
}
