//! Starting capture, for the first time or afresh after a gap.

use tjnl_model::admin::{Admin, Install, Severity};
use tjnl_model::journal::JournalWrite;
use tjnl_model::{Fault, Remedy};

use crate::faults::{failed, usage};
use crate::remark::Remark;
use crate::restart::{SkipOverGap, cause_of_missed_changes};
use crate::snapshot::feed_has_no_snapshots;
use crate::system::{System, started};

/// How to start capture. Start from the default and set what applies.
#[derive(Clone, Debug, Default)]
pub struct InitOptions {
    snapshot: bool,
    defer_snapshot: bool,
    mend: bool,
    restart: bool,
}

/// What starting capture came to.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Started {
    /// The names of the captured tables.
    pub tables: Vec<String>,
    /// What the operator should know. All of it has been logged too.
    pub findings: Vec<Remark>,
}

impl InitOptions {
    /// Sets whether the stream starts with the rows that exist.
    #[must_use]
    pub fn snapshot(self, snapshot: bool) -> Self {
        Self { snapshot, ..self }
    }

    /// Sets whether to return without waiting for the snapshot, which the next run then takes.
    #[must_use]
    pub fn defer_snapshot(self, defer_snapshot: bool) -> Self {
        Self { defer_snapshot, ..self }
    }

    /// Sets whether to run the statements that make the tables fit for capture, and not only name them.
    #[must_use]
    pub fn mend(self, mend: bool) -> Self {
        Self { mend, ..self }
    }

    /// Sets whether to accept a gap and start capture afresh. The journal and the queues are kept.
    #[must_use]
    pub fn restart(self, restart: bool) -> Self {
        Self { restart, ..self }
    }
}

impl System {
    /// Checks the database, installs capture in it, and takes the snapshot if one is asked for. Without
    /// a restart, it fails if capture [has started](Self::has_started) already.
    pub fn init(&self, options: &InitOptions) -> Result<Started, Fault> {
        self.init_with(options, || Ok(()))
    }

    /// As [`init`](Self::init), and calls `before_install` once all checks have passed and before the
    /// database is touched. A program stores its configuration then, so that it can always detach.
    pub fn init_with(
        &self,
        options: &InitOptions,
        before_install: impl FnOnce() -> Result<(), Fault>,
    ) -> Result<Started, Fault> {
        // After a gap, capture must start again even if a target is down.
        let check_targets = || if options.restart { Ok(()) } else { self.check_targets() };
        let mut started =
            self.install(options, || check_targets().and_then(|()| before_install()))?;
        let has_started = |fault: Fault| fault.context("capture has started");
        // Only what has been installed tells the source under another URL.
        check_targets().map_err(|fault| {
            has_started(fault).advise(Remedy::Detach, |detach| {
                format!(
                    ". Correct the target in the configuration, or undo the start with {detach}"
                )
            })
        })?;
        self.check_rules().map_err(has_started)?;
        if options.snapshot && !options.defer_snapshot {
            let totals = self.capture_at_least(|| self.has_taken_snapshots()).map_err(|fault| {
                let run = Remedy::Run;
                let context = format!(
                    "capture has started, but its snapshot did not finish; {run} takes it anew"
                );
                fault.context(context).remedy(run)
            })?;
            tracing::info!("snapshot: {}", totals.captured());
            totals.refuse_stale().map_err(has_started)?;
        }
        let overflows = self.overflows_at_start().map_err(has_started)?;
        overflows.iter().for_each(Remark::log);
        started.findings.extend(overflows);
        Ok(started)
    }

    /// The script with which a DBA can install capture ahead of [`init`](Self::init), if the source has
    /// one. What it installs belongs to no journal until `init` takes it over.
    pub fn install_script(&self) -> Result<Option<String>, Fault> {
        self.database()?.map_or(Ok(None), |database| database.install_script(self.owner(0)))
    }

    /// Installs capture, and journals the position where it starts. It captures nothing.
    pub(crate) fn install(
        &self,
        options: &InitOptions,
        before_install: impl FnOnce() -> Result<(), Fault>,
    ) -> Result<Started, Fault> {
        let &InitOptions { snapshot, mend, restart, .. } = options;
        if self.database()?.is_none() && snapshot {
            return Err(feed_has_no_snapshots());
        }
        self.audience()?;
        let journal = self.create_journal()?;
        if restart {
            self.refuse_restored_queues(&journal)?;
        }
        if restart && snapshot {
            self.capture_before_restart(&journal)?;
        }
        let mut writer = if restart { journal.restarting_writer()? } else { journal.writer()? };
        let previous = started(writer.source_position()).ok().map(<[u8]>::to_vec);
        let is_again = restart || writer.source_position().is_some();
        let mut result = Started::default();
        let mut admin = self.admin(&journal)?;
        if let Some(admin) = &mut admin {
            if previous.is_some() && !restart {
                return Err(started_already());
            }
            result.findings = check_database(&mut **admin, previous.as_deref(), mend)?;
        }
        let missed = match restart {
            true => cause_of_missed_changes(&journal, admin.as_deref_mut(), previous.as_deref())?,
            false => None,
        };
        self.create_distributed_queues();
        let mut skips = Vec::new();
        for distribution in &self.config.distributions {
            self.queues.ensure_local(distribution.queue.as_str())?;
            if restart {
                skips.extend(SkipOverGap::plan(self, &journal, distribution.queue.as_str())?);
            }
        }
        // From here a stop waits for the journal. A start that is killed can be repeated.
        self.host.heed_stop();
        before_install()?;
        let mut position = previous.clone().unwrap_or_default();
        if let Some(admin) = &mut admin {
            let mut install = Install::default();
            install.snapshot = snapshot;
            install.mend = mend;
            install.restart = restart;
            install.previous_position = previous;
            install.has_gap = journal.gap()?.is_some_and(|gap| !gap.allows(&Remedy::Recheck));
            let installed = admin.install(&install)?;
            (position, result.tables) = (installed.position, installed.tables);
        }
        if restart {
            writer.skip_transaction_ids(self.host.clock.now());
        }
        if let Some(cause) = &missed {
            self.report_missed_changes(&journal, &mut writer, cause, &result.tables, snapshot)?;
        }
        if let Err(fault) = writer.commit(&position) {
            let _ = admin.filter(|_| !restart).map(|mut admin| admin.detach());
            return Err(fault);
        }
        if restart {
            writer.close_gap()?;
        }
        // This comes last, so that a restart that fails leaves each queue's gap in sight.
        skips.into_iter().try_for_each(|skip| skip.commit(snapshot))?;
        if is_again && !snapshot && admin.is_some() {
            tracing::warn!("if changes were missed, copies stay wrong until {}", Remedy::Snapshot);
        }
        Ok(result)
    }
}

/// Logs what the source finds, and fails if that stands in the way.
fn check_database(
    admin: &mut dyn Admin,
    previous: Option<&[u8]>,
    mend: bool,
) -> Result<Vec<Remark>, Fault> {
    let mut findings = match previous {
        Some(position) => admin.check_restart(position)?,
        None => admin.check()?,
    };
    for finding in findings.iter_mut().filter(|it| mend && it.severity == Severity::Mendable) {
        finding.severity = Severity::Note;
        finding.message += &format!("; {} runs:", Remedy::MendOption);
    }
    let remarks: Vec<_> = findings.iter().map(Remark::from).collect();
    remarks.iter().for_each(Remark::log);
    let refusal = failed("capture was not started, and nothing was changed");
    match findings.iter().map(|finding| finding.severity).max() {
        Some(Severity::Mendable) => Err(refusal.advise(Remedy::MendOption, |mend| {
            format!("; run the statements above, or add {mend} to have them run")
        })),
        Some(Severity::Lack) => Err(refusal.with_advice("; mend the errors above")),
        _ => Ok(remarks),
    }
}

fn started_already() -> Fault {
    usage("capture has been started for this system already, and nothing was changed")
        .advise(Remedy::Run, |run| format!("; {run} goes on with it"))
        .advise(Remedy::Snapshot, |snapshot| format!(", {snapshot} sends the existing rows"))
        .advise(Remedy::RestartWithoutSnapshot, |restart| {
            format!(", and {restart} starts afresh after a gap")
        })
}
