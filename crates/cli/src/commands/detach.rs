//! `tjnl detach`.

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::exit::Done;
use crate::global::Global;
use crate::host;

#[derive(Args)]
pub(crate) struct Detach {
    /// Detach even if the changes that wait in the database cannot be captured first
    #[arg(long)]
    force: bool,
}

impl Detach {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let system = host::open(global)?;
        let removed = system.detach(self.force)?;
        let lines: String = removed.iter().map(|item| format!("removed {item}\n")).collect();
        let text = format!(
            "{lines}nothing of system {} is left in the source. Its journal and queues are kept in \
             {}; `tjnl run --once --only distribute` passes on what the journal still holds",
            system.config().system,
            crate::output::shown(&system.config().state_dir),
        );
        global.output().result(&text, &json!({"removed": removed}))?;
        Ok(Done::Ok)
    }
}
