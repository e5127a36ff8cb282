//! `tjnl run`.

use anyhow::Result;
use clap::{Args, ValueEnum};
use tjnl_system::{Role, RunOptions};

use crate::exit::Done;
use crate::global::Global;
use crate::host;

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
    Apply,
    Sweep,
}

impl Run {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let roles = self.only.iter().map(|part| match part {
            Part::Capture => Role::Capture,
            Part::Distribute => Role::Distribute,
            Part::Transmit => Role::Transmit,
            Part::Extract => Role::Extract,
            Part::Apply => Role::Apply,
            Part::Sweep => Role::Sweep,
        });
        host::open(global)?.run(&RunOptions::default().once(self.once).only(roles))?;
        Ok(Done::Ok)
    }
}
