//! `tjnl run`.

mod listen;

use anyhow::Result;
use clap::{Args, ValueEnum};
use tjnl_fs::{Access, Fs, RealFs};
use tjnl_model::{Fault, FaultKind};
use tjnl_system::{Config, InitOptions, Role, RunOptions};

use super::status::Limits;
use crate::config::{self, Note};
use crate::exit::{Done, usage};
use crate::global::Global;
use crate::host;

#[derive(Args)]
#[command(mut_group("Limits", |limits| limits.requires("listen")))]
pub(crate) struct Run {
    /// Stop when all that had committed at the start has been passed on
    #[arg(long)]
    once: bool,
    /// Run only these stages
    #[arg(long, value_name = "STAGE", value_delimiter = ',', ignore_case = true)]
    only: Vec<Part>,
    /// First start capture, with a snapshot, if that has never been done. It is safe at every start
    #[arg(long)]
    init: bool,
    /// Start with the rows that exist, which is the default
    #[arg(long, requires = "init", overrides_with = "no_snapshot", hide = true)]
    snapshot: bool,
    /// With --init, send only the changes from then on, and not the rows that exist
    #[arg(long, requires = "init")]
    no_snapshot: bool,
    /// With --init, run the statements that mend the tables, where it would print them and stop
    #[arg(long, requires = "init")]
    mend: bool,
    /// Serve /healthz and /metrics on HOST:PORT, or on a PORT of 127.0.0.1
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    #[command(flatten)]
    limits: Limits,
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
        let options = RunOptions::default().once(self.once).only(roles);
        let system = host::open(global)?;
        let (config, limits) = (system.config(), self.limits.into());
        if self.init && !config.has_state {
            let text = "--init needs a configuration or TJNL_SOURCE, and only a queue store is \
                named; give a configuration in place of the store, or leave out --init";
            return Err(usage(text).into());
        }
        let serve = |address: String| listen::serve(&address, system.clone(), limits);
        let _serving = self.listen.map(serve).transpose()?;
        let note = Note::of(config);
        match &config.file {
            Some(file) if config.has_state => {
                config::warn_of_unused_variables(file);
                note.record()?;
            }
            Some(_) => {}
            None => {
                config::refuse_changed_defaults(&system)?;
                if self.init {
                    make_state_dir(config)?;
                }
            }
        }
        if self.init {
            let init = InitOptions::default().snapshot(!self.no_snapshot).mend(self.mend);
            system.init_and_run(&init, &options, move || note.record())?;
        } else {
            system.run(&options)?;
        }
        Ok(Done::Ok)
    }
}

/// A container's working directory is often read-only, and the way out of that is a variable.
fn make_state_dir(config: &Config) -> Result<(), Fault> {
    RealFs.create_dirs(&config.state_dir, Access::Private).map_err(|error| {
        let advice = ". TJNL_STATE_DIR says where the state is kept; set it to a lasting volume";
        Fault::new(FaultKind::Failed, error).with_advice(advice)
    })
}
