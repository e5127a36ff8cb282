//! `tjnl detach`.

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tjnl_model::FaultKind;
use tjnl_model::journal::JournalWrite;
use tjnl_model::stage::{Clock, SystemClock};

use crate::args::Global;
use crate::exit::{self, Done, usage};
use crate::signals;
use crate::system::{System, started};

#[derive(Args)]
pub(crate) struct Detach {
    /// Detach even if the changes that wait in the database cannot be captured first
    #[arg(long)]
    force: bool,
}

impl Detach {
    pub(crate) fn run(mut self, global: &Global) -> Result<Done> {
        let system = System::open(global)?;
        let never = || usage("this system has no journal, so capture was never started from here");
        let journal = system.journal()?.ok_or_else(never)?;
        let mut removed = Vec::new();
        if let Some(mut database) = system.admin(&journal)? {
            if started(journal.status()?.source_position.as_deref()).is_ok()
                && let Err(error) = self.capture_the_rest(&system)
            {
                // Then the source has said that nothing waits which could still be captured.
                self.force =
                    journal.gap()?.is_some_and(|gap| gap.contains("`tjnl detach` removes"));
                if !self.force || exit::kind(&error) != FaultKind::Gap {
                    return Err(error);
                }
            }
            let mut writer =
                if self.force { journal.restarting_writer()? } else { journal.writer()? };
            removed = database.detach()?;
            if self.force {
                // A repair may have taken the last ids away, and a plain `init` can follow this.
                writer.skip_transaction_ids(SystemClock.now());
            }
            writer.commit(&[])?;
            writer.close_gap()?;
        }
        let lines: String = removed.iter().map(|item| format!("removed {item}\n")).collect();
        let text = format!(
            "{lines}nothing of system {} is left in the source. Its journal and queues are kept in \
             {}; `tjnl run --once --only distribute` passes on what the journal still holds",
            system.config.system,
            crate::output::shown(&system.config.state_dir),
        );
        global.output().result(&text, &json!({"removed": removed}))?;
        Ok(Done::Ok)
    }

    fn capture_the_rest(&self, system: &System) -> Result<()> {
        let Err(error) = system.capture_once() else {
            return Ok(());
        };
        match exit::kind(&error) {
            FaultKind::Busy => Err(error),
            _ if signals::was_received() => Err(error),
            _ if self.force => {
                tracing::warn!("the last changes were not captured: {error:#}");
                Ok(())
            }
            _ => Err(error.context("the last changes cannot be captured (--force leaves them)")),
        }
    }
}
