//! `tjnl snapshot`.

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tjnl_system::QueueName;

use crate::exit::Done;
use crate::global::Global;
use crate::host;

#[derive(Args)]
pub(crate) struct Snapshot {
    /// Tables, or patterns with * [default: every captured table]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// Send it to this queue only
    #[arg(long)]
    queue: Option<QueueName>,
    /// Withdraw every snapshot that has been asked for and has not reached the journal
    #[arg(long, conflicts_with_all = ["tables", "queue"])]
    cancel: bool,
}

impl Snapshot {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let (system, output) = (host::open(global)?, global.output());
        if self.cancel {
            system.withdraw_snapshots()?;
            let text = "every snapshot that had not reached the journal is withdrawn";
            output.result(text, &json!({"withdrawn": true}))?;
        } else {
            system.snapshot(&self.tables, self.queue.as_ref())?;
            let queue = self.queue.as_ref().map(QueueName::as_str);
            let result = json!({"tables": self.tables, "queue": queue});
            output.result("the snapshot is in the journal", &result)?;
        }
        Ok(Done::Ok)
    }
}
