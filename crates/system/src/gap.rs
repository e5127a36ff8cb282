//! A gap in the source: storing it, and which remedy may close it.
//!
//! The evidence of a gap can vanish, as when a restored server's log grows past the position again. So
//! it stays in the journal until capture starts afresh, or until one of the remedies here applies.

use tjnl_journal::{Journal, JournalWriter};
use tjnl_model::admin::{Admin, Finding, Lag, Owner, SnapshotRequest};
use tjnl_model::journal::JournalWrite;
use tjnl_model::source::Source;
use tjnl_model::{Fault, FaultKind, Gap, Remedy};

use crate::faults::failed;
use crate::system::{System, started};

impl System {
    /// Closes the stored gap if it says only that the database was the wrong one, and the source now
    /// goes on from the journal's position. Returns false if no gap is stored.
    pub fn recheck_gap(&self) -> Result<bool, Fault> {
        let journal = self.started_journal()?;
        let (Some(_), Some(mut admin)) = (journal.gap()?, self.admin(&journal)?) else {
            return Ok(false);
        };
        let mut writer = journal.restarting_writer()?;
        if let Some(gap) = journal.gap()?.filter(|gap| !gap.allows(&Remedy::Recheck)) {
            let context = "no check can disprove this gap, even if the database looks sound now";
            return Err(Fault::from(gap).with_kind(FaultKind::Failed).context(context));
        }
        open_source(&mut *admin, &mut writer)?;
        writer.close_gap()?;
        Ok(true)
    }

    /// What the source needs to know of this system, for an operation that only one kind of source has.
    /// Fails unless capture has started and has no gap. Pass that operation's faults through
    /// [`store_if_gap`](Self::store_if_gap).
    pub fn started_owner(&self) -> Result<Owner, Fault> {
        let journal = self.started_journal()?;
        refuse_gap(&journal)?;
        Ok(self.owner(journal.id()))
    }

    /// Passes on a fault of `admin`. If that is a gap, it is stored first.
    pub fn store_if_gap(&self, fault: Fault, admin: &mut dyn Admin) -> Fault {
        if fault.kind() == FaultKind::Gap
            && let Ok(Some(journal)) = self.journal()
        {
            self.confirm_gap(&journal, admin);
        }
        fault
    }

    /// Asks the database how far behind `position` is, and stores a gap that this shows.
    pub(crate) fn lag_at(&self, journal: &Journal, position: &[u8]) -> Result<Lag, Fault> {
        let Some(mut admin) = self.admin(journal)? else { return Ok(Lag::default()) };
        let mut lag = admin.lag(position)?;
        if found_in(&lag).is_none()
            && let Some(gap) = behind_source(&lag)
            && journal.status()?.source_position.as_deref() == Some(position)
        {
            lag.findings.push(Finding::gap(&gap));
        }
        if found_in(&lag).is_some() && journal.gap()?.is_none() {
            self.confirm_gap(journal, &mut *admin);
        }
        Ok(lag)
    }

    /// Stores a gap that was seen without the capture role. It looks again with the role, since capture
    /// may have moved on or started afresh meanwhile. Whoever else has the role will meet the gap.
    fn confirm_gap(&self, journal: &Journal, admin: &mut dyn Admin) {
        let Ok(Some(_turn)) = self.try_turn() else { return };
        let Ok(mut writer) = journal.writer() else { return };
        let Ok(lag) = started(writer.source_position()).and_then(|at| admin.lag(at)) else {
            return;
        };
        if let Some(gap) = found_in(&lag).or(behind_source(&lag).as_ref().map(Gap::from)) {
            store(&mut writer, &gap);
        }
    }

    /// Asks for a snapshot. One that sends anew the tables to which a stored gap is confined closes that.
    pub(crate) fn request_snapshot(
        &self,
        journal: &Journal,
        admin: &mut dyn Admin,
        request: &SnapshotRequest,
    ) -> Result<(), Fault> {
        let is_confined = journal.gap()?.is_some_and(|gap| gap.allows(&Remedy::Snapshot));
        if request.only_queue.is_some() || !is_confined {
            refuse_gap(journal)?;
            return admin.snapshot(request).map_err(|fault| self.store_if_gap(fault, admin));
        }
        let mut writer = journal.restarting_writer()?;
        // The source refuses a request that leaves out one of the tables, if it still knows them.
        let lag = admin.lag(started(writer.source_position())?)?;
        if !request.tables.is_empty() && found_in(&lag).is_none() {
            refuse_gap(journal).map_err(|gap| {
                let text = format!(
                    "the database no longer shows which tables the stored gap is in, so only {} of \
                     all tables closes it: {gap}",
                    Remedy::Snapshot
                );
                failed(text).remedy(Remedy::Snapshot)
            })?;
        }
        admin.snapshot(request)?;
        writer.close_gap()
    }
}

/// Fails with the stored gap, if there is one.
pub(crate) fn refuse_gap(journal: &Journal) -> Result<(), Fault> {
    journal.gap()?.map_or(Ok(()), |gap| Err(gap.into()))
}

/// Opens the source at the writer's position, and stores a gap that this meets.
pub(crate) fn open_source(
    admin: &mut dyn Admin,
    writer: &mut JournalWriter,
) -> Result<Box<dyn Source>, Fault> {
    let opened = admin.open(started(writer.source_position())?);
    opened.inspect_err(|fault| {
        if fault.kind() == FaultKind::Gap {
            store(writer, &fault.into());
        }
    })
}

/// The gap that a source has found, if it has.
pub(crate) fn found_in(lag: &Lag) -> Option<Gap> {
    lag.findings.iter().find_map(|finding| finding.gap.clone())
}

/// The gap of a journal that is behind what the database has handed over, and is not moving on.
fn behind_source(lag: &Lag) -> Option<Fault> {
    let cause = "the database has handed over changes that the journal lacks, as after the state \
                 directory was restored from a backup";
    let gap = Fault::new(FaultKind::Gap, cause);
    lag.is_past_position.then(|| gap.advise(Remedy::Restart, |restart| format!("; run {restart}")))
}

fn store(writer: &mut JournalWriter, gap: &Gap) {
    if let Err(error) = writer.note_gap(gap) {
        tracing::error!("the gap could not be stored, so a later run may miss it: {error}");
    }
}
