//! The stage: read a batch, journal it with its position, and only then acknowledge it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tjnl_fs::Fs;
use tjnl_mask::Audience;
use tjnl_model::journal::JournalWrite;
use tjnl_model::scope::Scope;
use tjnl_model::source::{SnapshotProgress, Source};
use tjnl_model::stage::{Clock, Stage, Step, Wait};
use tjnl_model::time::Timestamp;
use tjnl_model::{Fault, FaultKind, Gap, TableChange};

use crate::assembler::Assembler;
use crate::error::Error;
use crate::exceptions::{Exceptions, Settlement};
use crate::spill::Spill;

/// A distributor that is only slower than capture makes room sooner than this, and opening a source
/// again is costly.
const PATIENCE_MICROS: u64 = 2_000_000;

type Reopen = Box<dyn FnMut(&[u8]) -> Result<Box<dyn Source>, Fault> + Send>;
type SettlementObserver = Box<dyn FnMut(Settlement<'_>) -> Result<(), Fault> + Send>;
type StaleObserver = Box<dyn FnMut(&[TableChange]) + Send>;

/// Moves a source's committed transactions into a journal. It is blocked while that has no room.
///
/// A gap that it meets is [stored](JournalWrite::note_gap) in the journal. One that opening the first
/// source meets is the caller's to store.
pub struct Capture {
    /// `None` once it has been closed to wait for room.
    source: Option<Box<dyn Source>>,
    /// The journal's last position, and how to open the source there.
    reopen: Option<(Vec<u8>, Reopen)>,
    /// Whether the journal has been given entries since it last said that it had room.
    has_grown: bool,
    blocked_since: Option<Timestamp>,
    assembler: Assembler,
    progress: Progress,
    caught_up: bool,
    observer: Box<dyn FnMut(&Progress) + Send>,
    stale_observer: StaleObserver,
    settlement_observer: SettlementObserver,
}

/// What a [`Capture`] has durably journaled since it was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Transactions with at least one captured change.
    pub transactions: u64,
    /// The changes in them.
    pub changes: u64,
    /// Checkpoints, other than repeats.
    pub checkpoints: u64,
    /// Table changes that commits have reported.
    pub table_changes: u64,
    /// Changes that it has read of transactions that have yet to end, and so are not journaled.
    pub open_changes: u64,
    /// How far a snapshot that is under way has come.
    pub snapshot: Option<SnapshotProgress>,
}

impl Capture {
    /// `source` must be open at the journal's last position. Large transactions wait in `spill_dir`,
    /// which only the holder of this journal's writer may use.
    pub fn new(
        source: Box<dyn Source>,
        journal: Box<dyn JournalWrite>,
        fs: Arc<dyn Fs>,
        spill_dir: &Path,
        clock: Arc<dyn Clock>,
    ) -> Self {
        Self {
            source: Some(source),
            reopen: None,
            has_grown: true,
            blocked_since: None,
            assembler: Assembler::new(journal, Spill::new(fs, spill_dir), clock),
            progress: Progress::default(),
            caught_up: false,
            observer: Box::new(|_| ()),
            stale_observer: Box::new(|_| ()),
            settlement_observer: Box::new(|_| Ok(())),
        }
    }

    /// Sets which tables and columns reach the journal. By default all do.
    #[must_use]
    pub fn scope(mut self, scope: Scope) -> Self {
        self.assembler.scope = scope;
        self
    }

    /// Names the queues for which the scope's masks, column lists and filters are applied. A queue that
    /// the journal knows by name keeps its backlog when its rules change.
    #[must_use]
    pub fn audience(mut self, audience: Audience) -> Self {
        self.assembler.audience = Some(audience);
        self
    }

    /// Sets what may be passed over. `observer` is told what comes of it, and must store that.
    #[must_use]
    pub fn exceptions(
        mut self,
        exceptions: Exceptions,
        observer: impl FnMut(Settlement<'_>) -> Result<(), Fault> + Send + 'static,
    ) -> Self {
        self.assembler.allowance.exceptions = exceptions;
        Self { settlement_observer: Box::new(observer), ..self }
    }

    /// Has it call `read` for the scope as it is configured now, before it passes over a table's
    /// changes. If that takes the table, it fails, and the changes stay in the source.
    #[must_use]
    pub fn check_scope_with(
        mut self,
        read: impl FnMut() -> Result<Scope, Fault> + Send + 'static,
    ) -> Self {
        self.assembler.read_scope = Some(Box::new(read));
        self
    }

    /// Sets how much memory open transactions may take before they spill. The default is 8 MiB.
    #[must_use]
    pub fn memory_bytes(mut self, bytes: usize) -> Self {
        self.assembler.pending.memory_bytes = bytes;
        self
    }

    /// Lets it close the source while the journal stays full, and `open` it when there is room. A
    /// source that is left open and unread holds a database's read transaction, or misses its
    /// keepalives. `position` is the one that the source is open at now.
    #[must_use]
    pub fn reopen_with(
        self,
        position: Vec<u8>,
        open: impl FnMut(&[u8]) -> Result<Box<dyn Source>, Fault> + Send + 'static,
    ) -> Self {
        Self { reopen: Some((position, Box::new(open))), ..self }
    }

    /// Has `observer` called whenever the progress changes.
    #[must_use]
    pub fn observe(self, observer: impl FnMut(&Progress) + Send + 'static) -> Self {
        Self { observer: Box::new(observer), ..self }
    }

    /// Has `observer` called after each batch of a source that has caught up, with the tables that a
    /// replay does not give. Mostly there are none.
    #[must_use]
    pub fn observe_stale_tables(
        self,
        observer: impl FnMut(&[TableChange]) + Send + 'static,
    ) -> Self {
        Self { stale_observer: Box::new(observer), ..self }
    }

    /// What it has done so far.
    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// The journal is asked only after it has taken something, so each opening of the source gets
    /// a transaction through, however large.
    fn is_blocked(&mut self) -> Result<bool, Fault> {
        if !self.has_grown || self.assembler.journal.has_room()? {
            (self.has_grown, self.blocked_since) = (false, None);
            return Ok(false);
        }
        let now = self.assembler.clock.now();
        let waited = now.micros().abs_diff(self.blocked_since.get_or_insert(now).micros());
        if waited >= PATIENCE_MICROS && self.reopen.is_some() && self.source.take().is_some() {
            tracing::debug!("the source is closed until the journal has room");
            self.assembler.forget_open()?;
        }
        Ok(true)
    }

    fn take_batch(&mut self) -> Result<Step, Fault> {
        if self.is_blocked()? {
            return Ok(Step::Blocked);
        }
        let source = match (&mut self.source, &mut self.reopen) {
            (Some(source), _) => source,
            (closed, Some((position, open))) => closed.insert(open(position)?),
            (None, None) => unreachable!("a source is closed only if it can be opened again"),
        };
        self.assembler.begin_batch()?;
        let mut batch = source.read(&mut self.assembler)?;
        let (snapshot, open_changes) = (batch.snapshot, self.assembler.pending.changes());
        let progress = Progress { snapshot, open_changes, ..self.assembler.progress };
        // Before the commit: a crash between the two must not leave a loss that nothing tells of, nor a
        // table awaited with no snapshot to come.
        let missed = std::mem::take(&mut self.assembler.allowance.newly_missed);
        if !missed.is_empty() {
            (self.settlement_observer)(Settlement::Missed(&missed))?;
        }
        let arrived = std::mem::take(&mut self.assembler.allowance.arrived);
        if !arrived.is_empty() {
            (self.settlement_observer)(Settlement::Arrived(&arrived))?;
        }
        match &batch.position {
            Some(position) => self.assembler.store(position)?,
            None if (Progress { snapshot, open_changes, ..self.progress }) != progress => {
                return Err(Error::NoPosition.into());
            }
            None => {}
        }
        let entries = |of: Progress| of.transactions + of.checkpoints + of.table_changes;
        self.has_grown = entries(progress) > entries(self.progress);
        if std::mem::replace(&mut self.progress, progress) != progress {
            (self.observer)(&progress);
        }
        if let Some(position) = &batch.position {
            source.acknowledge(position)?;
            self.reopen.iter_mut().for_each(|(last, _)| last.clone_from(position));
        }
        if batch.caught_up {
            self.caught_up = true;
            if self.assembler.lift_bars() {
                (self.settlement_observer)(Settlement::BarsExpired)?;
            }
            batch.stale_tables.extend(self.assembler.allowance.exceptions.stale_tables());
            (self.stale_observer)(&batch.stale_tables);
        }
        Ok(if batch.idle && batch.position.is_none() { Step::Idle } else { Step::Progress })
    }

    /// Stores a gap, which the source might not show again.
    fn noted(&mut self, fault: Fault) -> Fault {
        if fault.kind() == FaultKind::Gap
            && let Err(error) = self.assembler.journal.note_gap(&Gap::from(&fault))
        {
            tracing::error!("the gap could not be stored, so a later run may miss it: {error}");
        }
        fault
    }
}

impl Stage for Capture {
    fn step(&mut self) -> Result<Step, Fault> {
        self.take_batch().map_err(|fault| self.noted(fault))
    }

    fn caught_up(&self) -> Option<bool> {
        Some(self.caught_up)
    }

    fn wait(&mut self, at_most: Duration) -> Result<Wait, Fault> {
        match &mut self.source {
            Some(source) if self.blocked_since.is_none() => {
                source.wait(at_most).map_err(|fault| self.noted(fault))
            }
            _ => Ok(Wait::PollAfter(at_most)),
        }
    }
}
