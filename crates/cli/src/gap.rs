//! A gap in the source: storing it, and which remedy may close it.
//!
//! The evidence of a gap can vanish, as when a restored server's log grows past the position again. So
//! it stays in the journal until capture starts afresh, or until one of the remedies here applies.

use anyhow::{Result, bail};
use tjnl_journal::{Journal, JournalWriter};
use tjnl_model::admin::{Admin, Lag, SnapshotRequest};
use tjnl_model::journal::JournalWrite;
use tjnl_model::source::Source;
use tjnl_model::{Fault, FaultKind};

use crate::sources::SourceUrl;
use crate::system::{System, started};

/// Every gap names this remedy.
const RESTART: &str = "tjnl init --restart";
/// A gap that is confined to some tables names this one too.
const SNAPSHOT: &str = "`tjnl snapshot";
/// A source names this one for a gap that is void if the source opens again.
const RECHECK: &str = "`tjnl init --recheck`";

impl System {
    /// Fails with the stored gap, if there is one.
    pub(crate) fn refuse_gap(&self, journal: &Journal) -> Result<(), Fault> {
        journal.gap()?.map_or(Ok(()), |gap| Err(self.explain(Fault::new(FaultKind::Gap, gap))))
    }

    /// Opens the source at the writer's position, and stores a gap that this meets.
    pub(crate) fn open_source(
        &self,
        admin: &mut dyn Admin,
        writer: &mut JournalWriter,
    ) -> Result<Box<dyn Source>, Fault> {
        let opened = admin.open(started(writer.source_position())?);
        opened.map_err(|fault| {
            if fault.kind() == FaultKind::Gap {
                store(writer, &fault.to_string());
            }
            self.explain(fault)
        })
    }

    /// Stores a gap that was seen without the capture role. It looks again with the role, since capture
    /// may have moved on or started afresh meanwhile. Whoever else has the role will meet the gap.
    pub(crate) fn confirm_gap(&self, journal: &Journal, admin: &mut dyn Admin) {
        let Ok(Some(_turn)) = self.try_turn() else { return };
        let Ok(mut writer) = journal.writer() else { return };
        let lag = started(writer.source_position()).and_then(|position| admin.lag(position));
        if let Some(gap) = lag.ok().and_then(|lag| found_in(&lag).or(behind_source(&lag))) {
            store(&mut writer, &gap);
        }
    }

    /// Passes on the fault of a request, having stored the gap if it is one.
    pub(crate) fn met(&self, fault: Fault, journal: &Journal, admin: &mut dyn Admin) -> Fault {
        if fault.kind() == FaultKind::Gap {
            self.confirm_gap(journal, admin);
        }
        self.explain(fault)
    }

    /// Adds to a gap's words that it can be rechecked, if it can.
    pub(crate) fn explain(&self, fault: Fault) -> Fault {
        let gap = fault.to_string();
        if fault.kind() != FaultKind::Gap || gap.contains(RECHECK) || !self.can_disprove(&gap) {
            return fault;
        }
        let advice =
            format!("If that was the wrong database, put the right one back and run {RECHECK}");
        Fault::new(FaultKind::Gap, format!("{gap}. {advice}"))
    }

    /// Whether a source that opens again proves that nothing was missed. That holds for a gap which says
    /// only that the database is not the one that the position is of.
    pub(crate) fn can_disprove(&self, gap: &str) -> bool {
        let causes: &[&str] = match self.source() {
            Ok(SourceUrl::Sqlite(_)) => {
                &["it is another database", "is not installed in it", "it lacks the last change"]
            }
            Ok(SourceUrl::Mssql(_)) => &["no longer has capture's schema", "was installed anew"],
            Ok(SourceUrl::Postgres(_)) => {
                &["is not the cluster that capture began on", "belongs to another database"]
            }
            _ => &[],
        };
        gap.contains(RECHECK) || causes.iter().any(|cause| gap.contains(cause))
    }

    /// Closes the stored gap if the source goes on from the journal's position after all. Returns false
    /// if there is none.
    pub(crate) fn recheck_gap(&self) -> Result<bool> {
        let journal = self.started_journal()?;
        let (Some(_), Some(mut admin)) = (journal.gap()?, self.admin(&journal)?) else {
            return Ok(false);
        };
        let mut writer = journal.restarting_writer()?;
        if let Some(gap) = journal.gap()?.filter(|gap| !self.can_disprove(gap)) {
            bail!("no check can disprove this gap, even if the database looks sound now: {gap}");
        }
        self.open_source(&mut *admin, &mut writer)?;
        writer.close_gap()?;
        Ok(true)
    }

    /// Asks for a snapshot. One that sends anew the tables to which a stored gap is confined closes that.
    pub(crate) fn request_snapshot(
        &self,
        journal: &Journal,
        admin: &mut dyn Admin,
        request: &SnapshotRequest,
    ) -> Result<()> {
        let is_confined =
            || Ok::<_, Fault>(journal.gap()?.is_some_and(|gap| gap.contains(SNAPSHOT)));
        if request.only_queue.is_some() || !is_confined()? {
            self.refuse_gap(journal)?;
            return Ok(admin.snapshot(request).map_err(|fault| self.met(fault, journal, admin))?);
        }
        let mut writer = journal.restarting_writer()?;
        // The source refuses a request that leaves out one of the tables, if it still knows them.
        let lag = admin.lag(started(writer.source_position())?)?;
        if !request.tables.is_empty() && found_in(&lag).is_none() {
            self.refuse_gap(journal).map_err(|gap| {
                anyhow::anyhow!(
                    "the database no longer shows which tables the stored gap is in, so only `tjnl \
                     snapshot` of all tables closes it: {gap}"
                )
            })?;
        }
        admin.snapshot(request)?;
        Ok(writer.close_gap()?)
    }
}

/// The words of the gap that a source has found, if it has.
pub(crate) fn found_in(lag: &Lag) -> Option<String> {
    lag.findings.iter().find(|finding| finding.is_gap).map(|finding| finding.message.clone())
}

/// The gap of a journal that is behind what the database has handed over, and is not moving on.
pub(crate) fn behind_source(lag: &Lag) -> Option<String> {
    lag.is_past_position.then(|| {
        format!(
            "the database has handed over changes that the journal lacks, as after the state \
             directory was restored from a backup; run `{RESTART} --snapshot`"
        )
    })
}

fn store(writer: &mut JournalWriter, gap: &str) {
    if let Err(error) = writer.note_gap(gap) {
        tracing::error!("the gap could not be stored, so a later run may miss it: {error}");
    }
}
