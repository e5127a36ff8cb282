//! `tjnl status`.

mod health;
mod metrics;
mod report;
mod text;

use anyhow::Result;
use clap::Args;

use crate::args::Global;
use crate::exit::{Done, usage};
use crate::output::{self, unless_closed};
use crate::system::System;
use health::Limits;
use report::Report;

#[derive(Args)]
pub(crate) struct Status {
    /// Print only the verdict and the problems, and exit with 1 if there are any
    #[arg(long)]
    check: bool,
    /// Print metrics in Prometheus's text format
    #[arg(long)]
    prometheus: bool,
    #[command(flatten)]
    limits: Limits,
}

impl Status {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        if self.prometheus && global.json {
            return Err(usage("give --prometheus or --json, and not both").into());
        }
        let mut report = Report::gather(&System::open(global)?)?;
        report.problems = self.limits.problems(&report);
        report.healthy = report.problems.is_empty();
        unless_closed(match global.json {
            true => global.output().result("", &report),
            false if self.prometheus => output::write(metrics::render(&report).as_bytes()),
            false => output::write(text::render(&report, !self.check).as_bytes()),
        })?;
        Ok(if self.check && !report.healthy { Done::Unhealthy } else { Done::Ok })
    }
}
