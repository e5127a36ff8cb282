//! `tjnl run`.

use std::sync::Arc;

use anyhow::Result;
use clap::{Args, ValueEnum};
use tjnl_pipeline::Pipeline;

use super::extract::report;
use crate::args::Global;
use crate::exit::{Done, completed, usage};
use crate::signals;
use crate::stages::Totals;
use crate::system::System;

#[derive(Args)]
pub(crate) struct Run {
    /// Stop when all that had committed at the start has been passed on
    #[arg(long)]
    once: bool,
    /// Run only these stages
    #[arg(long, value_name = "STAGE", value_delimiter = ',', ignore_case = true)]
    only: Vec<Part>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    Capture,
    Distribute,
    /// And receive
    Transmit,
    Extract,
    Sweep,
}

impl Run {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let (system, output) = (System::open(global)?, global.output());
        let totals = Arc::<Totals>::default();
        let mut pipeline = Pipeline::new(signals::stop());
        let wanted = |part| self.only.is_empty() || self.only.contains(&part);
        if wanted(Part::Capture) {
            system.add_capture(&mut pipeline, &totals)?;
        }
        let captures = !pipeline.is_empty();
        if wanted(Part::Distribute) {
            system.add_distribution(&mut pipeline)?;
        }
        if wanted(Part::Transmit) {
            system.add_transfers(&mut pipeline, self.once)?;
        }
        if wanted(Part::Sweep) {
            system.add_sweeper(&mut pipeline);
        }
        if wanted(Part::Extract) {
            // The files are the result, and they go on coming whether or not anybody reads this.
            system.add_extraction(&mut pipeline, self.once, move |batch| _ = report(output, batch));
        }
        if pipeline.is_empty() {
            return Err(usage(format!(
                "there is nothing to run: capture needs a database as the source (a feed is \
                 captured by `tjnl feed`), transmission a transmit queue, and the other stages their \
                 sections in {:?}",
                system.config.path
            ))
            .into());
        }
        let name = &system.config.system;
        if self.once {
            completed(pipeline.run_once()?)?;
        } else {
            tracing::info!("system {name} is running; SIGINT or SIGTERM stops it");
            pipeline.run()?;
        }
        let state = if self.once { "has caught up" } else { "has stopped" };
        match captures {
            true => tracing::info!("system {name} {state}: {}", totals.describe()),
            false => tracing::info!("system {name} {state}"),
        }
        Ok(Done::Ok)
    }
}
