//! `tjnl checkpoint`.

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tjnl_model::Checkpoint;
use tjnl_system::QueueName;

use crate::exit::{Done, usage};
use crate::global::Global;
use crate::host;

#[derive(Args)]
pub(crate) struct Issue {
    /// 1 to 32 letters, digits, @ or _
    pub(crate) name: String,
    /// An id, such as a date. The same name and id again is ignored, so a job is safe to retry
    #[arg(long)]
    pub(crate) id: Option<String>,
}

impl Issue {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let checkpoint = Checkpoint::new(&self.name, self.id.as_deref()).map_err(usage)?;
        let queues = host::open(global)?.checkpoint(&checkpoint)?;
        let queues: Vec<_> = queues.iter().map(QueueName::as_str).collect();
        let result = json!({"checkpoint": self.name, "checkpoint_id": self.id, "queues": queues});
        global.output().result(&format!("checkpoint {checkpoint} is issued"), &result)?;
        Ok(Done::Ok)
    }
}
