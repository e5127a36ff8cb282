//! Where the changes of open transactions wait: in memory, in the spill, or in the journal itself.
//!
//! A large transaction whose commit has been [foretold](tjnl_model::source::Sink::foretell) goes straight
//! to the journal, where nothing shows before it is committed. If anything else must be journaled
//! first, or it ends otherwise than foretold, it is taken back.

use std::collections::BTreeMap;

use tjnl_model::journal::JournalWrite;
use tjnl_model::source::{Commit, TxKey};
use tjnl_model::time::Timestamp;
use tjnl_model::{Fault, Table};

use crate::spill::{Spill, Spilled};

/// A transaction's chunk goes to disk once it is this long.
const CHUNK_BYTES: usize = 1 << 20;

pub(crate) struct Pending {
    pub(crate) memory_bytes: usize,
    spill: Spill,
    open: BTreeMap<u64, Open>,
    /// The capacity of all open transactions' `tail`s.
    held_bytes: usize,
    /// An ended transaction's buffer, for the next to use.
    spare: Vec<u8>,
    foretold: Option<(TxKey, Commit)>,
    /// The transaction that has been begun in the journal, which is the foretold one.
    in_journal: Option<TxKey>,
}

#[derive(Default)]
pub(crate) struct Open {
    spilled: Vec<Spilled>,
    /// Its newest changes.
    pub(crate) tail: Vec<u8>,
    /// How much of the tail's capacity is counted in `held_bytes`.
    counted_bytes: usize,
    /// To move it to and fro would take time that goes with the square of its size.
    was_taken_back: bool,
    pub(crate) changes: u64,
    /// Noted only while some table is awaited.
    pub(crate) truncated: Vec<Table>,
}

/// What a committed transaction held.
pub(crate) struct Committed {
    pub(crate) changes: u64,
    pub(crate) truncated: Vec<Table>,
}

impl Pending {
    pub(crate) fn new(spill: Spill) -> Self {
        let (open, held_bytes, spare, foretold, in_journal) = Default::default();
        Self { memory_bytes: 8 << 20, spill, open, held_bytes, spare, foretold, in_journal }
    }

    pub(crate) fn changes(&self) -> u64 {
        self.open.values().map(|open| open.changes).sum()
    }

    /// Lets `write` add a change to a transaction, which that may begin.
    #[inline]
    pub(crate) fn add(
        &mut self,
        tx: TxKey,
        journal: &mut dyn JournalWrite,
        write: impl FnOnce(&mut Open, &mut dyn JournalWrite) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let begin = || Open { tail: std::mem::take(&mut self.spare), ..Open::default() };
        let open = self.open.entry(tx.0).or_insert_with(begin);
        write(open, journal)?;
        open.changes += 1;
        self.held_bytes += open.tail.capacity() - open.counted_bytes;
        open.counted_bytes = open.tail.capacity();
        if open.tail.len() >= CHUNK_BYTES {
            open.store_tail(self.in_journal == Some(tx), journal, &mut self.spill)?;
        }
        if self.held_bytes > self.memory_bytes {
            self.free_memory(journal)?;
        }
        Ok(())
    }

    pub(crate) fn foretell(&mut self, tx: TxKey, commit: &Commit) {
        if self.in_journal.is_none() {
            self.foretold = Some((tx, commit.clone()));
        }
    }

    /// Begins the foretold transaction in the journal, if it has outgrown memory. `now` stands in for a
    /// time that its source does not give.
    pub(crate) fn move_to_journal(
        &mut self,
        journal: &mut dyn JournalWrite,
        now: impl FnOnce() -> Timestamp,
    ) -> Result<(), Fault> {
        if let Some((tx, commit)) = &self.foretold
            && let Some(open) = self.open.get_mut(&tx.0)
            && !open.spilled.is_empty()
            && !open.was_taken_back
            && journal.can_take_back()
        {
            open.begin(commit.clone(), journal, &self.spill, now)?;
            self.in_journal = Some(*tx);
        }
        Ok(())
    }

    /// Leaves no open transaction in the journal, so that something else can be stored there.
    pub(crate) fn clear_journal(&mut self, journal: &mut dyn JournalWrite) -> Result<(), Fault> {
        let Some(open) = self.in_journal.take().and_then(|tx| self.open.get_mut(&tx.0)) else {
            return Ok(());
        };
        open.was_taken_back = true;
        journal.take_back(&mut |chunk| {
            open.spilled.push(self.spill.write(chunk)?);
            Ok(())
        })
    }

    /// Gives `None`, and journals nothing, if it has neither changes nor table changes.
    pub(crate) fn commit(
        &mut self,
        (tx, commit): (TxKey, Commit),
        journal: &mut dyn JournalWrite,
        now: impl FnOnce() -> Timestamp,
    ) -> Result<Option<Committed>, Fault> {
        let is_as_foretold =
            self.foretold.take_if(|(it, _)| *it == tx).is_some_and(|it| it.1 == commit);
        let is_begun = self.in_journal.take_if(|_| is_as_foretold).is_some();
        if !self.open.contains_key(&tx.0) && commit.table_changes.is_empty() {
            return Ok(None);
        }
        self.clear_journal(journal)?;
        let mut open = self.end(tx).unwrap_or_default();
        if !is_begun {
            open.begin(commit, journal, &self.spill, now)?;
        }
        let Open { mut tail, changes, truncated, .. } = open;
        journal.chunk(&tail, true)?;
        tail.clear();
        self.spare = tail;
        Ok(Some(Committed { changes, truncated }))
    }

    pub(crate) fn rollback(
        &mut self,
        tx: TxKey,
        journal: &mut dyn JournalWrite,
    ) -> Result<(), Fault> {
        self.foretold.take_if(|(it, _)| *it == tx);
        self.end(tx);
        match self.in_journal.take_if(|it| *it == tx) {
            Some(_) => journal.take_back(&mut |_| Ok(())),
            None => Ok(()),
        }
    }

    /// Discards them all.
    pub(crate) fn forget(&mut self, journal: &mut dyn JournalWrite) -> Result<(), Fault> {
        self.foretold = None;
        while let Some(&tx) = self.open.keys().next() {
            self.rollback(TxKey(tx), journal)?;
        }
        Ok(())
    }

    fn free_memory(&mut self, journal: &mut dyn JournalWrite) -> Result<(), Fault> {
        for (&tx, open) in &mut self.open {
            if !open.tail.is_empty() {
                open.store_tail(self.in_journal == Some(TxKey(tx)), journal, &mut self.spill)?;
            }
            (open.tail, open.counted_bytes) = (Vec::new(), 0);
        }
        self.held_bytes = 0;
        Ok(())
    }

    fn end(&mut self, tx: TxKey) -> Option<Open> {
        let open = self.open.remove(&tx.0)?;
        self.held_bytes -= open.counted_bytes;
        Some(open)
    }
}

impl Open {
    /// Begins it in the journal, and moves there what it has spilled.
    fn begin(
        &mut self,
        mut commit: Commit,
        journal: &mut dyn JournalWrite,
        spill: &Spill,
        now: impl FnOnce() -> Timestamp,
    ) -> Result<(), Fault> {
        commit.time.get_or_insert_with(now);
        journal.begin(&commit)?;
        let mut chunk = Vec::new();
        for spilled in self.spilled.drain(..) {
            spill.read(&spilled, &mut chunk)?;
            journal.chunk(&chunk, false)?;
        }
        Ok(())
    }

    fn store_tail(
        &mut self,
        is_in_journal: bool,
        journal: &mut dyn JournalWrite,
        spill: &mut Spill,
    ) -> Result<(), Fault> {
        match is_in_journal {
            true => journal.chunk(&self.tail, false)?,
            false => self.spilled.push(spill.write(&self.tail)?),
        }
        self.tail.clear();
        Ok(())
    }
}
