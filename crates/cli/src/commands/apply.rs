//! `tjnl apply`.

use std::path::Path;

use anyhow::Result;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use tjnl_model::{Checkpoint, Fault};
use tjnl_system::{Application, Applied, ApplyOptions, QueueName, System};

use crate::config::{Interval, locate_target};
use crate::exit::{Done, usage};
use crate::global::Global;
use crate::{batches, host};

#[derive(Args)]
pub(crate) struct Apply {
    #[command(flatten)]
    copy: CopyArgs,
    /// Write to tables that the target has already
    #[arg(long)]
    adopt: bool,
    /// Send every table anew, for a target that is new, restored or otherwise out of step
    #[arg(long)]
    restart: bool,
    /// Wait for this checkpoint, and stop exactly at it
    #[arg(long, value_name = "NAME", conflicts_with = "restart")]
    until: Option<String>,
    /// The checkpoint's id. If the copy stands at it already, nothing is done
    #[arg(long, requires = "until")]
    id: Option<String>,
    /// How long to wait for the checkpoint
    #[arg(long, value_name = "TIME", requires = "until", default_value = "10m")]
    timeout: Interval,
}

/// The arguments that name a copy.
#[derive(Args)]
pub(crate) struct CopyArgs {
    /// The queue
    pub(crate) queue: QueueName,
    /// sqlite:FILE, postgres://USER@HOST/DATABASE or mysql://USER@HOST/DATABASE
    /// [default: that of the queue's apply section]
    #[arg(long, value_name = "TARGET")]
    pub(crate) to: Option<String>,
    /// The target's schema for all tables [default: each table's own]
    #[arg(long, requires = "to", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) schema: Option<String>,
}

impl CopyArgs {
    /// Where --to names the configured target, the rest of its section holds too.
    pub(crate) fn application(&self, system: &System) -> Result<Application, Fault> {
        let (queue, configured) = (&self.queue, system.config().application(&self.queue));
        let Some(url) = &self.to else {
            system.find_queue(queue)?;
            let unknown =
                || usage(format!("queue {queue} has no [[apply]]; name a target with --to"));
            return configured.cloned().ok_or_else(unknown);
        };
        let target = locate_target(url, Path::new(""))?;
        let same = configured.filter(|it| it.target.to_string() == target.to_string());
        let mut application = Application::new(queue.clone(), target);
        application.schema = self.schema.clone().or(same.and_then(|it| it.schema.clone()));
        application.adopt = same.is_some_and(|it| it.adopt);
        Ok(application)
    }
}

impl Apply {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let goal = self.until.as_ref().map(|name| Checkpoint::new(name, self.id.as_deref()));
        let mut options = ApplyOptions::default();
        options.until = goal.transpose().map_err(usage)?.map(|goal| (goal, self.timeout.0));
        options.restart = self.restart;
        let (system, output) = (host::open(global)?, global.output());
        let mut application = self.copy.application(&system)?;
        application.adopt |= self.adopt;
        // The copy is the result, and the job goes on whether or not anybody reads this.
        let applied =
            system.apply(&application, &options, move |batch| _ = batches::print(output, batch))?;
        Ok(if applied == Applied::Nothing { Done::NothingToExtract } else { Done::Ok })
    }
}
