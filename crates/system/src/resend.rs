//! [`OnGap::Resend`]: a run closes a gap by itself, as a restart with a snapshot would.

use tjnl_journal::Journal;
use tjnl_model::time::Timestamp;
use tjnl_model::{Fault, FaultKind, Gap, Remedy};
use tjnl_pipeline::Failure;

use crate::config::OnGap;
use crate::faults::{failed, of_stage};
use crate::gap::found_in;
use crate::init::InitOptions;
use crate::system::{System, started};

/// So many gaps, each so soon after the last, have a cause that a restart does not remove.
const MAX_IN_A_ROW: u32 = 5;
const IN_A_ROW_SECONDS: u64 = 60;

/// The gaps that one run has closed.
#[derive(Default)]
pub(crate) struct Resends {
    last: Option<Timestamp>,
    in_a_row: u32,
}

impl Resends {
    /// Starts capture afresh if `failure` is a gap in the source that may be closed, and else fails.
    pub(crate) fn recover(&mut self, system: &System, failure: Failure) -> Result<(), Fault> {
        let applies = system.config.on_gap == OnGap::Resend
            && failure.fault.kind() == FaultKind::Gap
            && !system.host.stop.is_requested();
        let journal = if applies { system.journal()? } else { None };
        let gap = journal.as_ref().map(Journal::gap).transpose()?.flatten();
        let Some((journal, gap)) = journal.zip(gap) else { return Err(of_stage(failure)) };
        self.close(system, &journal, &gap).map_err(|fault| {
            fault.context(format!("{failure}. on_gap = \"resend\" has not closed this gap"))
        })
    }

    fn close(&mut self, system: &System, journal: &Journal, gap: &Gap) -> Result<(), Fault> {
        let now = system.host.clock.now().seconds();
        let is_soon = self.last.is_some_and(|last| now.abs_diff(last.seconds()) < IN_A_ROW_SECONDS);
        self.in_a_row = if is_soon { self.in_a_row + 1 } else { 1 };
        if self.in_a_row > MAX_IN_A_ROW {
            return Err(failed(format!(
                "it has closed {MAX_IN_A_ROW} gaps in a row, and they keep coming; remove their cause"
            )));
        }
        // The source may have been pointed elsewhere since the gap was stored.
        let mut admin =
            system.admin(journal)?.ok_or_else(|| failed("a feed cannot be sent anew"))?;
        let position = journal.status()?.source_position;
        let present = found_in(&admin.lag(started(position.as_deref())?)?);
        if let Some(doubt) = present.iter().chain([gap]).find(|gap| gap.allows(&Remedy::Recheck)) {
            let cause = format!(
                "the source may be the wrong database, whose rows would replace the copy ({})",
                doubt.cause
            );
            return Err(failed(cause).advise(Remedy::Restart, |restart| {
                format!("; if it is the right one, run {restart}")
            }));
        }
        system.install(&InitOptions::default().restart(true).snapshot(true), || Ok(()))?;
        tracing::warn!("{}; every table is sent anew, as on_gap says", gap.cause);
        self.last = Some(system.host.clock.now());
        Ok(())
    }
}
