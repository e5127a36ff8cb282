//! Taking capture out of the database.

use tjnl_model::journal::JournalWrite;
use tjnl_model::{Fault, FaultKind, Remedy};

use crate::faults::usage;
use crate::system::{System, started};

impl System {
    /// Captures what still waits, then removes all that [`init`](Self::init) put in the database, and
    /// says what that was. With `force` it does so even if what waits cannot be captured. The journal and
    /// the queues are kept.
    pub fn detach(&self, mut force: bool) -> Result<Vec<String>, Fault> {
        let never = || {
            usage(format!(
                "{:?} has no journal, so capture was never started from here; use the state \
                 directory that it was started with",
                self.config.state_dir
            ))
        };
        let journal = self.journal()?.ok_or_else(never)?;
        let Some(mut admin) = self.admin(&journal)? else { return Ok(Vec::new()) };
        if started(journal.status()?.source_position.as_deref()).is_ok()
            && let Err(fault) = self.capture_before_detaching(force)
        {
            // With this remedy the source says that nothing waits which could still be captured.
            force = journal.gap()?.is_some_and(|gap| gap.allows(&Remedy::Detach));
            if !force || fault.kind() != FaultKind::Gap {
                return Err(fault);
            }
        }
        let mut writer = if force { journal.restarting_writer()? } else { journal.writer()? };
        let removed = admin.detach()?;
        if force {
            // A repair may have taken the last ids away, and a plain start can follow this.
            writer.skip_transaction_ids(self.host.clock.now());
        }
        writer.commit(&[])?;
        writer.close_gap()?;
        Ok(removed)
    }

    fn capture_before_detaching(&self, force: bool) -> Result<(), Fault> {
        let Err(fault) = self.capture_at_least(|| Ok(false)) else { return Ok(()) };
        if fault.kind() == FaultKind::Busy || self.host.stop.is_requested() {
            return Err(fault);
        }
        if force {
            tracing::warn!("the last changes were not captured: {fault}");
            return Ok(());
        }
        let option = Remedy::ForceOption;
        let context =
            format!("the last changes cannot be captured ({option} detaches without them)");
        Err(fault.context(context).remedy(option))
    }
}
