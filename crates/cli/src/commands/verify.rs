//! `tjnl verify`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use tjnl_extractor::verify;

use crate::exit::Done;
use crate::global::Global;
use crate::output::unless_closed;
use tjnl_model::count;

#[derive(Args)]
pub(crate) struct Verify {
    /// A batch, or a directory of batches [default: the system's journal and queues]
    #[arg(value_name = "FILE|DIR", value_parser = crate::config::batch_place_parser())]
    path: Option<PathBuf>,
}

impl Verify {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let Some(path) = self.path else { return super::repair::verify_store(global) };
        let found = verify(&*crate::host::storage(&path)?, &path)?;
        let mut lines: Vec<_> = found.problems.iter().map(ToString::to_string).collect();
        let mut total = format!(
            "{} intact, with {}",
            count(found.batches, "batch"),
            count(found.records, "record")
        );
        if found.damaged_items > 0 {
            total += &format!(" and {} marked damaged", count(found.damaged_items, "item"));
        }
        for sequence in &found.sequences {
            total += &format!("; {} from {} to {}", sequence.queue, sequence.first, sequence.last);
        }
        lines.push(total);
        unless_closed(global.output().result(&lines.join("\n"), &found))?;
        ensure!(
            found.problems.is_empty(),
            "{path:?} has {}; fetch what is named again from where it was published",
            count(found.problems.len() as u64, "problem")
        );
        Ok(Done::Ok)
    }
}
