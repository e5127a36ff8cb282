//! `tjnl run`.

use std::sync::Arc;

use anyhow::Result;
use clap::{Args, ValueEnum};
use tjnl_pipeline::{Ending, Pipeline, Stop};

use super::extract::report;
use super::init::resend::Resends;
use crate::args::Global;
use crate::exit::{Done, completed, usage};
use crate::output::Output;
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
        let (system, totals) = (System::open(global)?, Arc::<Totals>::default());
        let name = &system.config.system;
        let mut resends = Resends::default();
        let (ending, captures) = loop {
            let restart = signals::stop().child();
            let mut pipeline = Pipeline::new(restart.clone());
            if self.wants(Part::Capture) {
                system.add_capture(&mut pipeline, &totals)?;
            }
            let captures = !pipeline.is_empty();
            self.add_the_rest(&system, &mut pipeline, &restart, global.output())?;
            let ending = if self.once {
                pipeline.run_once()
            } else {
                tracing::info!("system {name} is running; SIGINT or SIGTERM stops it");
                pipeline.run()
            };
            match ending {
                Err(failure) if captures => resends.recover(&system, failure)?,
                Ok(_) if restart.is_requested() && !signals::was_received() => {}
                ending => break (ending?, captures),
            }
        };
        let state = match ending {
            Ending::CaughtUp => "has caught up",
            Ending::Blocked(_) => "has gone as far as it can",
            _ => "has stopped",
        };
        match captures {
            true => tracing::info!("system {name} {state}: {}", totals.describe()),
            false => tracing::info!("system {name} {state}"),
        }
        if self.once {
            completed(ending)?;
            totals.refuse_stale()?;
        }
        Ok(Done::Ok)
    }

    fn wants(&self, part: Part) -> bool {
        self.only.is_empty() || self.only.contains(&part)
    }

    /// Adds the stages after capture.
    fn add_the_rest<'a>(
        &self,
        system: &'a System,
        pipeline: &mut Pipeline<'a>,
        restart: &Stop,
        output: Output,
    ) -> Result<()> {
        let wanted = |part, stages: usize| if self.wants(part) { stages } else { 0 };
        crate::open_files::check(
            wanted(Part::Distribute, system.config.distributions.len()),
            wanted(Part::Extract, system.config.extractions.len()),
        )?;
        if self.wants(Part::Distribute) {
            system.add_distribution(pipeline)?;
        }
        if self.wants(Part::Transmit) {
            system.add_transfers(pipeline, restart)?;
        }
        if self.wants(Part::Sweep) {
            system.add_sweeper(pipeline);
        }
        if self.wants(Part::Extract) {
            // The files are the result, and they go on coming whether or not anybody reads this.
            system.add_extraction(pipeline, self.once, move |batch| _ = report(output, batch));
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
        Ok(())
    }
}
