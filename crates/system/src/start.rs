//! A run that starts capture if that has never been done, and so is the same at every start.
//!
//! A state directory that is empty may be new, lost, or not mounted. Only the database and the queues
//! can tell which, so both are asked before anything is installed.

use tjnl_fs::{Access, Lock};
use tjnl_model::admin::Admin;
use tjnl_model::stage::{Stage, Step};
use tjnl_model::{Fault, FaultKind, Remedy};
use tjnl_pipeline::{Ending, Role};

use crate::faults::{failed, of_fs, of_stage, require_caught_up, unless_lasting};
use crate::init::InitOptions;
use crate::remark::Remark;
use crate::run::RunOptions;
use crate::stage::Opener;
use crate::stage_id::StageId;
use crate::system::System;
use crate::totals::Captured;

/// Whoever looks whether capture has started, and starts it, holds this file locked.
const SET_UP_FILE: &str = "init.lock";
/// A run holds the file of each of its roles locked. The roles themselves would not do: two runs that
/// start together may each take some of them, and then both fail.
const ROLE_FILES: [(Role, &str); 6] = [
    (Role::Capture, "run-capture.lock"),
    (Role::Distribute, "run-distribute.lock"),
    (Role::Transmit, "run-transmit.lock"),
    (Role::Extract, "run-extract.lock"),
    (Role::Apply, "run-apply.lock"),
    (Role::Sweep, "run-sweep.lock"),
];

impl System {
    /// As [`run`](Self::run), but first starts capture if that has never been done. The run itself takes
    /// the snapshot, if `init` asks for one. `before_install` is as in [`init_with`](Self::init_with).
    ///
    /// It fails if the database or a queue shows that capture was started from a state directory other
    /// than this one. It never restarts, so a gap and a detachment stand. Unless the run is only
    /// [once](RunOptions::once), it waits for a database that is down, and for another such run to end.
    pub fn init_and_run(
        &self,
        init: &InitOptions,
        options: &RunOptions,
        before_install: impl Fn() -> Result<(), Fault> + Send + 'static,
    ) -> Result<Captured, Fault> {
        self.host.fs.create_dirs(&self.config.state_dir, Access::Private).map_err(of_fs)?;
        let roles = self.await_roles(options)?;
        if roles.is_none() || !self.set_up(init, options.once, before_install)? {
            if options.once {
                require_caught_up(Ending::Stopped)?;
            }
            tracing::info!("system {} has stopped before it ran", self.name());
            return Ok(Captured::default());
        }
        self.run(options)
    }

    /// Gives `None` if the system is stopped first.
    fn await_roles(&self, options: &RunOptions) -> Result<Option<Vec<Lock>>, Fault> {
        let files = ROLE_FILES.iter().filter(|(role, _)| options.wants(*role));
        let files: Vec<_> = files.map(|(_, file)| *file).collect();
        let taken = format!("another process runs system {}", self.name());
        self.await_locks(&files, || match options.once {
            true => {
                Err(Fault::new(FaultKind::Busy, format!("{taken}; try again after it has ended")))
            }
            false => {
                tracing::info!("{taken}; this one takes over when that ends");
                Ok(())
            }
        })
    }

    /// Takes all the locks, and holds none while it waits. `before_waiting` is called once at most.
    fn await_locks(
        &self,
        files: &[&str],
        before_waiting: impl FnOnce() -> Result<(), Fault> + Send,
    ) -> Result<Option<Vec<Lock>>, Fault> {
        let (mut locks, mut before_waiting) = (None, Some(before_waiting));
        let try_lock = |file: &&str| self.host.fs.try_lock(&self.config.state_dir.join(file));
        self.poll(None, &mut || {
            locks = files.iter().map(try_lock).collect::<Result<_, _>>().map_err(of_fs)?;
            if locks.is_none() {
                before_waiting.take().map_or(Ok(()), |tell| tell())?;
            }
            Ok(locks.is_some())
        })?;
        Ok(locks)
    }

    /// Returns false if the system is stopped first. The work is the opening of a capture stage, so it is
    /// tried again as capture would be, and the system's status shows what stands in its way.
    fn set_up(
        &self,
        init: &InitOptions,
        once: bool,
        before_install: impl Fn() -> Result<(), Fault> + Send + 'static,
    ) -> Result<bool, Fault> {
        // A feed needs no start, and one whose journal is lost is refused when it is fed.
        if self.has_started()? || self.config.source()?.is_none() || self.database()?.is_none() {
            return Ok(true);
        }
        let Some(_turn) = self.await_locks(&[SET_UP_FILE], || Ok(()))? else { return Ok(false) };
        let (system, done) = (self.clone(), self.host.heed_stop().child());
        let init = init.clone().restart(false).defer_snapshot(true);
        let stop = done.clone();
        let open = move || {
            if !system.has_started()? {
                let _reserved = system.refuse_lost_state()?;
                system.init_with(&init, &before_install)?;
                tracing::info!("capture has been started for system {}", system.name());
            }
            done.request();
            Ok(Box::new(Finished) as _)
        };
        let pipeline = self.pipeline([Opener::new(StageId::capture(), open)], stop);
        if once { pipeline.run_once() } else { pipeline.run() }.map_err(of_stage)?;
        Ok(!self.host.stop.is_requested())
    }

    /// Gives what keeps another system of this name from installing meanwhile.
    fn refuse_lost_state(&self) -> Result<Option<Box<dyn Admin>>, Fault> {
        let journal = self.journal()?;
        // Only a writer tells a position that a repair found lost from none.
        journal.as_ref().map(|journal| journal.writer()).transpose()?;
        let Some(database) = self.database()? else { return Ok(None) };
        // No journal is made before this, so that a lost one can be put back into an empty directory.
        let mut admin = database.admin(self.owner(journal.map_or(0, |journal| journal.id())))?;
        let namesakes = admin.namesakes()?;
        namesakes.iter().for_each(|finding| Remark::from(finding).log());
        if !namesakes.is_empty() {
            return Err(self.lost_state("its capture is installed in the database"));
        }
        for queue in self.config.distributions.iter().map(|it| it.queue.as_str()) {
            let status = unless_lasting(self.queues.target_status(queue).map_err(Fault::from))?;
            if status.is_some_and(|status| status.senders.iter().any(|it| it.name == self.name())) {
                return Err(self.lost_state(&format!("it has distributed to queue {queue}")));
            }
        }
        Ok(Some(admin))
    }

    fn lost_state(&self, evidence: &str) -> Fault {
        let dir = &self.config.state_dir;
        let dir = std::path::absolute(dir).unwrap_or_else(|_| dir.clone());
        failed(format!(
            "a system {} has been started before ({evidence}), but not from the state directory \
             {dir:?}, so nothing was changed. If its state directory is not mounted there, mount it. \
             If it is another system, give this one another name",
            self.name()
        ))
        .advise(Remedy::Restart, |restart| {
            format!(
                ". If its state directory is lost, what it had not delivered is a gap: run {restart} \
                 once, and start this again"
            )
        })
    }
}

/// A stage with nothing left to do.
struct Finished;

impl Stage for Finished {
    fn step(&mut self) -> Result<Step, Fault> {
        Ok(Step::Idle)
    }
}
