//! Running a system's stages.

use std::sync::Arc;

use tjnl_model::{Fault, Remedy};
use tjnl_pipeline::{Ending, Role, Stop};

use crate::capture::Turn;
use crate::faults::{of_stage, require_caught_up, usage};
use crate::resend::Resends;
use crate::stage::Opener;
use crate::system::System;
use crate::totals::{Captured, Totals};

/// The files that capture and connections keep open, and those that are open for a moment.
const BASE_FILES: u64 = 48;
const FILES_PER_DISTRIBUTION: u64 = 10;
const FILES_PER_EXTRACTION: u64 = 6;
const FILES_PER_APPLICATION: u64 = 10;

/// Which stages to run, and for how long. The default is all of them, until the system is stopped.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    pub(crate) once: bool,
    only: Vec<Role>,
}

impl RunOptions {
    /// Sets whether the run ends when all that had committed at its start has been passed on.
    #[must_use]
    pub fn once(self, once: bool) -> Self {
        Self { once, ..self }
    }

    /// Runs only the stages in these roles, unless there are none.
    #[must_use]
    pub fn only(self, roles: impl IntoIterator<Item = Role>) -> Self {
        Self { only: roles.into_iter().collect(), ..self }
    }

    pub(crate) fn wants(&self, role: Role) -> bool {
        self.only.is_empty() || self.only.contains(&role)
    }
}

impl System {
    /// Runs every stage until all that had committed at the start has been passed on. If it succeeds,
    /// replaying the batches gives the tables.
    pub fn run_once(&self) -> Result<Captured, Fault> {
        self.run(&RunOptions::default().once(true))
    }

    /// Runs the stages, each on a thread, and opens one again after a fault that may pass.
    pub fn run(&self, options: &RunOptions) -> Result<Captured, Fault> {
        let (name, totals) = (self.name(), Arc::<Totals>::default());
        let stop = self.host.heed_stop();
        let mut resends = Resends::default();
        let (ending, captures) = loop {
            let restart = stop.child();
            let stages = self.stages_for_run(options, &totals, &restart)?;
            let captures = stages.iter().any(|stage| stage.id().role == Role::Capture);
            if stages.is_empty() {
                return Err(self.nothing_to_run());
            }
            let pipeline = self.pipeline(stages, restart.clone());
            let ending = if options.once {
                pipeline.run_once()
            } else {
                self.host.observer.running(name);
                pipeline.run()
            };
            match ending {
                Err(failure) if captures => resends.recover(self, failure)?,
                Ok(_) if restart.is_requested() && !stop.is_requested() => {}
                ending => break (ending.map_err(of_stage)?, captures),
            }
        };
        let state = match ending {
            Ending::CaughtUp => "has caught up",
            Ending::Blocked(_) => "has gone as far as it can",
            _ => "has stopped",
        };
        match captures {
            true => tracing::info!("system {name} {state}: {}", totals.captured()),
            false => tracing::info!("system {name} {state}"),
        }
        if options.once {
            require_caught_up(ending)?;
            totals.refuse_stale()?;
        }
        Ok(totals.captured())
    }

    /// The stages that [`run`](Self::run) would put on threads, for a caller that steps them itself.
    pub fn stages(&self, options: &RunOptions) -> Result<Vec<Opener>, Fault> {
        self.stages_for_run(options, &Arc::default(), &Stop::default())
    }

    /// A stage requests `restart` if the run should be put together anew.
    fn stages_for_run(
        &self,
        options: &RunOptions,
        totals: &Arc<Totals>,
        restart: &Stop,
    ) -> Result<Vec<Opener>, Fault> {
        let mut stages = Vec::new();
        if options.wants(Role::Capture) {
            stages.extend(self.capture_stage(Turn::ToBeAwaited, totals)?);
        }
        self.check_open_files(options)?;
        if options.wants(Role::Distribute) {
            stages.extend(self.distribution_stages()?);
            self.create_distributed_queues();
        }
        if options.wants(Role::Transmit) {
            stages.extend(self.transfer_stages(restart)?);
        }
        if options.wants(Role::Extract) {
            stages.extend(self.extraction_stages(options.once));
        }
        if options.wants(Role::Apply) {
            stages.extend(self.application_stages(options.once));
        }
        // Sweeping a directory is no reason for a run, unless that is asked for.
        let has_reason = !stages.is_empty() || self.config.store_dir().is_none();
        if options.only.contains(&Role::Sweep) || options.wants(Role::Sweep) && has_reason {
            stages.push(self.sweep_stage());
        }
        Ok(stages)
    }

    /// Fails unless all the stages can be open together. Some would otherwise wait for ever for the others.
    fn check_open_files(&self, options: &RunOptions) -> Result<(), Fault> {
        let wanted = |role, stages: usize| if options.wants(role) { stages as u64 } else { 0 };
        let needed = BASE_FILES
            + FILES_PER_DISTRIBUTION * wanted(Role::Distribute, self.config.distributions.len())
            + FILES_PER_EXTRACTION * wanted(Role::Extract, self.config.extractions.len())
            + FILES_PER_APPLICATION * wanted(Role::Apply, self.config.applications.len());
        let limit = (self.host.open_file_limit)();
        if limit >= needed {
            return Ok(());
        }
        let cause = format!("these queues need {needed} open files, and the hard limit is {limit}");
        Err(usage(cause).advise(Remedy::OnlyOption, |only| {
            format!(
                "; raise it (`ulimit -Hn`, or systemd's LimitNOFILE), or run the stages apart with \
                 {only}"
            )
        }))
    }

    fn nothing_to_run(&self) -> Fault {
        usage(format!(
            "there is nothing to run: capture needs a database as the source (a feed is captured by \
             {}), transmission a transmit queue, and the other stages their sections in {}",
            Remedy::Feed,
            self.config.label()
        ))
    }
}
