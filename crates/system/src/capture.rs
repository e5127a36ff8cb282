//! The capture stage of a system.

use std::sync::Arc;

use tjnl_assembler::{Capture, Exceptions, Progress, Settlement};
use tjnl_journal::{Journal, JournalWriter};
use tjnl_model::scope::Scope;
use tjnl_model::source::Source;
use tjnl_model::{Fault, Remedy};
use tjnl_pipeline::{Ending, Failure};

use crate::faults::{failed, of_stage, require_caught_up, usage};
use crate::gap::open_source;
use crate::host::{Backlog, BacklogProbe};
use crate::stage::Opener;
use crate::stage_id::StageId;
use crate::system::{System, started};
use crate::totals::Totals;

const SCOPE_CHANGED: &str = "what the configuration captures has changed since it was read; nothing \
                             is lost, so start tjnl again";

/// Whether the caller has the [turn](crate::turn) at the capture role.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Turn {
    ToBeAwaited,
    Taken,
}

impl System {
    /// The capture stage for a source that is open at the writer's position.
    pub(crate) fn capture(
        &self,
        source: Box<dyn Source>,
        writer: JournalWriter,
        totals: &Arc<Totals>,
    ) -> Capture {
        let (fs, clock) = (self.host.fs.clone(), self.host.clock.clone());
        let (for_stale_tables, for_progress) = (totals.clone(), totals.clone());
        let mut show_snapshot = self.host.observer.snapshots();
        let mut before = Progress::default();
        let capture = Capture::new(source, Box::new(writer), fs, &self.config.state_dir, clock);
        (self.config.tuning.capture_memory_bytes.into_iter().fold(capture, Capture::memory_bytes))
            .scope(Scope::clone(&self.scope))
            .observe_stale_tables(move |tables| for_stale_tables.set_stale_tables(tables))
            .observe(move |now| {
                show_snapshot(now.snapshot);
                for_progress.add(&before, now);
                before = *now;
            })
    }

    /// Has a capture apply each queue's masks, column lists and filters.
    pub(crate) fn with_rules(
        &self,
        capture: Capture,
        exceptions: Exceptions,
    ) -> Result<Capture, Fault> {
        let system = self.clone();
        Ok(capture.audience(self.audience()?).exceptions(exceptions, move |settlement| {
            system.edit_rule_notes(|notes| match settlement {
                Settlement::Missed(tables) => {
                    // Their snapshots may have been withdrawn since this capture learnt of them.
                    notes.awaited.extend(tables.iter().cloned());
                    notes.missed.extend(tables.iter().cloned());
                }
                Settlement::Arrived(tables) => {
                    for table in tables {
                        notes.awaited.remove(table);
                        notes.owed.remove(table);
                        notes.missed.remove(table);
                    }
                }
                Settlement::BarsExpired => notes.barred.clear(),
            })
        }))
    }

    /// Capture from the database, if the source is one.
    pub(crate) fn capture_stage(
        &self,
        turn: Turn,
        totals: &Arc<Totals>,
    ) -> Result<Option<Opener>, Fault> {
        if self.config.source()?.is_none() || self.database()?.is_none() {
            return Ok(None);
        }
        self.audience()?;
        let journal = self.started_journal()?;
        let backlog = self.clone().source_backlog(journal.clone(), totals.clone());
        let (system, totals) = (self.clone(), totals.clone());
        let open = move || Ok(Box::new(system.open_capture(&journal, turn, &totals)?) as _);
        Ok(Some(Opener::new(StageId::capture(), open).backlog(backlog)))
    }

    /// Captures from the database until it has caught up or the journal is full. The outer fault is
    /// one that kept capture from being tried.
    pub(crate) fn run_capture(
        &self,
        turn: Turn,
        totals: &Arc<Totals>,
    ) -> Result<Result<Ending, Failure>, Fault> {
        let stop = self.host.heed_stop();
        Ok(self.pipeline(self.capture_stage(turn, totals)?, stop).run_once())
    }

    /// Captures from the database until it has caught up. A full journal is no failure if what was
    /// wanted `is_done`.
    pub(crate) fn capture_at_least(
        &self,
        is_done: impl FnOnce() -> Result<bool, Fault>,
    ) -> Result<Arc<Totals>, Fault> {
        let totals = Arc::default();
        match self.run_capture(Turn::ToBeAwaited, &totals)?.map_err(of_stage)? {
            Ending::Blocked(_) if is_done()? => {}
            ending => require_captured(ending)?,
        }
        Ok(totals)
    }

    fn open_capture(
        &self,
        journal: &Journal,
        turn: Turn,
        totals: &Arc<Totals>,
    ) -> Result<Capture, Fault> {
        let mut writer = {
            let _turn = (turn == Turn::ToBeAwaited).then(|| self.await_turn());
            journal.writer()?
        };
        let mut admin = self.admin(journal)?.ok_or_else(|| usage("the source is a feed"))?;
        let position = started(writer.source_position())?.to_vec();
        self.refuse_older_scope()?;
        let exceptions = self.follow_rules(journal, &mut writer, Some(&mut *admin))?;
        let source = open_source(&mut *admin, &mut writer)?;
        let mut capture = self.with_rules(self.capture(source, writer, totals), exceptions)?;
        if let Some(read_scope) = self.config.read_scope_again.clone() {
            capture = capture.check_scope_with(move || read_scope());
        }
        let system = self.clone();
        Ok(capture.reopen_with(position, move |position| {
            system.refuse_older_scope().and_then(|()| admin.open(position))
        }))
    }

    /// Opening a source fits the database to the scope, and would undo what a newer one asked for.
    fn refuse_older_scope(&self) -> Result<(), Fault> {
        match &self.config.read_scope_again {
            Some(read_scope) if read_scope()? != *self.scope => Err(failed(SCOPE_CHANGED)),
            _ => Ok(()),
        }
    }

    /// Measures what waits in the database. Counting changes is slow, so for as long as capture moves
    /// on, the last count is counted down instead.
    fn source_backlog(self, journal: Journal, totals: Arc<Totals>) -> BacklogProbe {
        let (mut goal, mut last_read) = (0_u64, 0);
        BacklogProbe::remote(move || {
            let journaled = totals.captured().changes;
            let read = journaled + totals.open_changes();
            if std::mem::replace(&mut last_read, read) == read || read >= goal {
                let position = journal.status().ok()?.source_position?;
                let lag = self.admin(&journal).ok()??.lag(&position).ok()?;
                let Some(changes) = lag.pending_changes else {
                    return lag.pending_bytes.map(Backlog::Bytes);
                };
                goal = journaled + changes;
            }
            Some(Backlog::Changes(goal.saturating_sub(read)))
        })
    }
}

/// Fails if capture alone was to catch up, and has not.
pub(crate) fn require_captured(ending: Ending) -> Result<(), Fault> {
    match ending {
        Ending::Blocked(_) => Err(journal_full()),
        ending => require_caught_up(ending),
    }
}

pub(crate) fn journal_full() -> Fault {
    failed("the journal is at its max_journal_size, and the rest waits in the database")
        .advise(Remedy::RunOnce, |run| format!("; {run} passes it on"))
}
