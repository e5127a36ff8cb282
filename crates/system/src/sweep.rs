//! Ending retention, as a stage of a run.

use std::sync::Arc;
use std::time::Duration;

use tjnl_model::Fault;
use tjnl_model::stage::{Clock, Stage, Step};
use tjnl_model::time::Timestamp;
use tjnl_queue::Manager;
use tjnl_queue_file::FileStore;

use crate::stage::Opener;
use crate::stage_id::StageId;
use crate::system::System;

/// Another program may fill the disk at any time, and a look costs one system call.
const LOOK_AT_DISK_EVERY: Duration = Duration::from_secs(1);

impl System {
    pub(crate) fn sweep_stage(&self) -> Opener {
        let (queues, host) = (self.queues.clone(), self.host.clone());
        let files = self.config.store_dir().map(|dir| FileStore::new(host.fs.clone(), dir));
        let (every, is_directory) = (self.config.queues.sweep_every, files.is_some());
        let open = move || {
            Ok(Box::new(Sweeper {
                queues: queues.clone(),
                files: files.clone(),
                clock: host.clock.clone(),
                sweep: Chore { every, done: None },
                look_at_disk: Chore { every: LOOK_AT_DISK_EVERY, done: None },
            }) as _)
        };
        let opener = Opener::new(StageId::sweep(), open);
        if is_directory { opener.unrecorded() } else { opener }
    }
}

struct Chore {
    every: Duration,
    done: Option<Timestamp>,
}

impl Chore {
    fn is_due(&self, now: Timestamp) -> bool {
        // A clock that was set back must not hold it up.
        let micros_since = |done: Timestamp| u128::from(now.micros().abs_diff(done.micros()));
        self.done.is_none_or(|done| micros_since(done) >= self.every.as_micros())
    }
}

struct Sweeper {
    queues: Manager,
    /// The store, if it is a directory.
    files: Option<FileStore>,
    clock: Arc<dyn Clock>,
    sweep: Chore,
    look_at_disk: Chore,
}

impl Stage for Sweeper {
    fn step(&mut self) -> Result<Step, Fault> {
        let now = self.clock.now();
        if let Some(files) = self.files.as_ref().filter(|_| self.look_at_disk.is_due(now)) {
            files.keep_room();
            self.look_at_disk.done = Some(now);
        }
        if self.sweep.is_due(now) {
            match self.queues.sweep() {
                Ok(true) => return Ok(Step::Progress),
                Ok(false) => {}
                // A directory's consumers remove messages too, and they and the status report
                // whatever is wrong with a queue. A run that has no use for that queue goes on.
                Err(error) if self.files.is_some() => tracing::debug!("not all is swept: {error}"),
                Err(error) => return Err(error.into()),
            }
            self.sweep.done = Some(self.clock.now());
        }
        Ok(Step::Idle)
    }

    fn flush(&mut self) {
        self.sweep.done = None;
    }
}
