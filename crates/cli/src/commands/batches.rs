//! `tjnl batches`.

use anyhow::Result;
use clap::Args;
use tjnl_model::{Fault, FaultKind};
use tjnl_system::{BatchRecord, QueueName};

use crate::batches::ending;
use crate::exit::Done;
use crate::global::Global;
use crate::host;
use crate::output::{Output, shown, unless_closed};

const HEADINGS: [&str; 8] =
    ["BATCH", "PUBLISHED", "TRANSACTIONS", "RECORDS", "FIRST SEQ", "RETAINED", "STOP", "PATH"];

#[derive(Args)]
pub(crate) struct Batches {
    /// The queue
    queue: QueueName,
}

impl Batches {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let (output, mut listed) = (global.output(), 0);
        let delivered = host::open(global)?.batches(&self.queue, |record| {
            listed += 1;
            let printed = unless_closed(print(output, &record, listed == 1));
            printed.map_err(|error| Fault::new(FaultKind::Failed, format!("{error:#}")))
        })?;
        match delivered.saturating_sub(listed) {
            _ if delivered == 0 => tracing::info!("queue {} has delivered no batch", self.queue),
            0 => {}
            others => tracing::info!(
                "{others} of the queue's {delivered} batches are not on record: they went to a \
                 copy in a database, or are too old"
            ),
        }
        Ok(Done::Ok)
    }
}

fn print(output: Output, record: &BatchRecord, is_first: bool) -> Result<()> {
    let summary = &record.summary;
    let text = line([
        &summary.batch.to_string(),
        record.time.as_deref().unwrap_or("-"),
        &summary.transactions.to_string(),
        &summary.records.to_string(),
        &summary.first_seq.to_string(),
        if record.retained == Some(true) { "yes" } else { "no" },
        &ending(summary),
        &shown(&summary.path),
    ]);
    let headings = if is_first { line(HEADINGS) + "\n" } else { String::new() };
    output.result(&(headings + &text), record)
}

/// The widths are fixed, so that a long list is printed as it is read.
fn line([batch, time, transactions, records, seq, retained, stop, path]: [&str; 8]) -> String {
    format!(
        "{batch:>7}  {time:<20}  {transactions:>12}  {records:>9}  {seq:>11}  {retained:<8}  \
         {stop:<30}  {path}"
    )
}
