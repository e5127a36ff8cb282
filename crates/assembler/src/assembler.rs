//! Open transactions, and what becomes of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tjnl_model::journal::JournalWrite;
use tjnl_model::scope::{Projection, Scope};
use tjnl_model::source::{Change, Commit, Sink, TxKey};
use tjnl_model::stage::Clock;
use tjnl_model::{Checkpoint, Fault, Table, TableChange, TableId};

use crate::error::Error;
use crate::spill::{Spill, Spilled};
use crate::{Progress, edit};

/// A transaction's chunk goes to disk once it is this long.
const CHUNK_BYTES: usize = 1 << 20;

pub(crate) type ReadScope = Box<dyn FnMut() -> Result<Scope, Fault> + Send>;

pub(crate) struct Assembler {
    pub(crate) journal: Box<dyn JournalWrite>,
    pub(crate) scope: Scope,
    /// Gives the scope as it is configured now.
    pub(crate) read_scope: Option<ReadScope>,
    /// The tables outside the scope whose changes this batch has brought.
    passed_over: BTreeSet<TableId>,
    pub(crate) memory_bytes: usize,
    /// Counts what has been handed to the journal, committed there or not.
    pub(crate) progress: Progress,
    pub(crate) clock: Arc<dyn Clock>,
    spill: Spill,
    tables: BTreeMap<TableId, Option<Projection>>,
    open: BTreeMap<u64, Open>,
    /// The capacity of all open transactions' `tail`s.
    held_bytes: usize,
    /// An ended transaction's buffer, for the next to use.
    spare: Vec<u8>,
}

#[derive(Default)]
struct Open {
    spilled: Vec<Spilled>,
    tail: Vec<u8>,
    changes: u64,
}

impl Assembler {
    pub(crate) fn new(journal: Box<dyn JournalWrite>, spill: Spill, clock: Arc<dyn Clock>) -> Self {
        Self {
            journal,
            scope: Scope::everything(),
            read_scope: None,
            passed_over: BTreeSet::new(),
            memory_bytes: 8 << 20,
            progress: Progress::default(),
            clock,
            spill,
            tables: BTreeMap::new(),
            open: BTreeMap::new(),
            held_bytes: 0,
            spare: Vec::new(),
        }
    }

    pub(crate) fn open_changes(&self) -> u64 {
        self.open.values().map(|open| open.changes).sum()
    }

    /// Discards the open transactions, which a source that is opened again sends from their start.
    pub(crate) fn forget_open(&mut self) {
        self.open.clear();
        self.held_bytes = 0;
    }

    pub(crate) fn begin_batch(&mut self) {
        self.passed_over.clear();
    }

    /// Lets a change to a table outside the scope go, unless the table has been added since.
    fn pass_over(&mut self, table: &Table) -> Result<(), Fault> {
        if let Some(read_scope) = &mut self.read_scope
            && self.passed_over.insert(table.id())
            && read_scope()?.has_table(table.schema(), table.name())
        {
            return Err(Error::OlderScope(table.clone()).into());
        }
        Ok(())
    }

    /// Learns what is captured of a table that a change brings.
    fn meet(&mut self, table: &Table) -> Result<(), Fault> {
        let projection = self.scope.project(table)?;
        match &projection {
            Some(projection) => self.journal.table(&projection.table)?,
            None => tracing::warn!(
                "changes to {table} are not captured, since no capture definition lists the table"
            ),
        }
        self.tables.insert(table.id(), projection);
        Ok(())
    }

    fn spill_all(&mut self) -> Result<(), Error> {
        for open in self.open.values_mut().filter(|open| !open.tail.is_empty()) {
            open.spilled.push(self.spill.write(&open.tail)?);
        }
        self.open.values_mut().for_each(|open| open.tail = Vec::new());
        self.held_bytes = 0;
        Ok(())
    }

    fn end(&mut self, tx: TxKey) -> Option<Open> {
        let open = self.open.remove(&tx.0)?;
        self.held_bytes -= open.tail.capacity();
        Some(open)
    }
}

impl Sink for Assembler {
    fn table(&mut self, table: &Table) -> Result<(), Fault> {
        match self.scope.project(table)? {
            Some(projection) => self.journal.current_table(&projection.table),
            None => Ok(()),
        }
    }

    fn change(&mut self, tx: TxKey, table: &Table, change: Change<'_>) -> Result<(), Fault> {
        if !change.fits(table) {
            return Err(Error::Arity(table.clone()).into());
        }
        if !self.tables.contains_key(&table.id()) {
            self.meet(table)?;
        }
        let Some(Some(projection)) = self.tables.get(&table.id()) else {
            return self.pass_over(table);
        };
        let open = self.open.entry(tx.0).or_insert_with(|| {
            self.held_bytes += self.spare.capacity();
            Open { tail: std::mem::take(&mut self.spare), ..Open::default() }
        });
        let capacity = open.tail.capacity();
        let written = edit::write(&mut open.tail, projection, change);
        self.held_bytes += open.tail.capacity() - capacity;
        written?;
        open.changes += 1;
        if open.tail.len() >= CHUNK_BYTES {
            open.spilled.push(self.spill.write(&open.tail)?);
            open.tail.clear();
        }
        if self.held_bytes > self.memory_bytes {
            self.spill_all()?;
        }
        Ok(())
    }

    fn commit(&mut self, tx: TxKey, mut commit: Commit) -> Result<(), Fault> {
        let Open { spilled, mut tail, changes } = match self.end(tx) {
            Some(open) => open,
            None if commit.table_changes.is_empty() => return Ok(()),
            None => Open::default(),
        };
        commit.time.get_or_insert_with(|| self.clock.now());
        self.journal.begin(&commit)?;
        let mut chunk = Vec::new();
        for spilled in spilled {
            self.spill.read(&spilled, &mut chunk)?;
            self.journal.chunk(&chunk, false)?;
        }
        self.journal.chunk(&tail, true)?;
        self.progress.transactions += u64::from(changes > 0);
        self.progress.table_changes += commit.table_changes.len() as u64;
        self.progress.changes += changes;
        tail.clear();
        self.spare = tail;
        Ok(())
    }

    fn rollback(&mut self, tx: TxKey) -> Result<(), Fault> {
        self.end(tx);
        Ok(())
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.stale_checkpoint(checkpoint, &[])
    }

    fn stale_checkpoint(
        &mut self,
        checkpoint: &Checkpoint,
        stale: &[TableChange],
    ) -> Result<(), Fault> {
        if self.journal.stale_checkpoint(checkpoint, self.clock.now(), stale)? {
            self.progress.checkpoints += 1;
        } else {
            tracing::info!("checkpoint {checkpoint} was issued before, and is ignored");
        }
        Ok(())
    }
}
