//! `tjnl snapshot`.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::Args;
use serde_json::json;
use tjnl_journal::Journal;
use tjnl_model::admin::{Admin, SnapshotRequest};
use tjnl_model::stage::{Stage, Step};
use tjnl_model::{Fault, FaultKind};

use crate::args::Global;
use crate::config::{QueueName, did_you_mean};
use crate::exit::{self, Done, completed, usage};
use crate::system::{System, started};
use crate::{signals, stores};

/// Each look costs the database a query, and perhaps a connection.
const LOOK_EVERY: Duration = Duration::from_millis(250);

#[derive(Args)]
pub(crate) struct Snapshot {
    /// Tables, or patterns with * [default: every captured table]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// Send it to this queue only
    #[arg(long)]
    queue: Option<QueueName>,
}

impl Snapshot {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let system = System::open(global)?;
        if let Some(queue) = self.queue.as_ref().filter(|q| system.config.distribution(q).is_none())
        {
            let names: Vec<_> =
                system.config.distributions.iter().map(|d| d.queue.as_str()).collect();
            let hint = did_you_mean(queue.as_str(), &names);
            return Err(usage(format!("nothing is distributed to a queue {queue}{hint}")).into());
        }
        self.queue.as_ref().map_or(Ok(()), |queue| check_is_served(&system, queue))?;
        let journal = system.started_journal()?;
        let mut admin = system.admin(&journal)?.ok_or_else(no_snapshots)?;
        let mut request = SnapshotRequest::default();
        request.tables = self.tables;
        request.only_queue = self.queue.map(|queue| queue.to_string());
        admin.snapshot(&request)?;
        take(&system, journal, admin)?;
        let result = json!({"tables": request.tables, "queue": request.only_queue});
        global.output().result("the snapshot is in the journal", &result)?;
        Ok(Done::Ok)
    }
}

/// A run that began before the queue had its `[[distribute]]` would not keep the snapshot for it.
fn check_is_served(system: &System, queue: &QueueName) -> Result<()> {
    let status = system.queues.target_status(queue.as_str()).ok();
    let is_new =
        status.is_none_or(|q| !q.has_producer && matches!(system.position_in(&q), Ok(None)));
    // A shared queue's sender may be another system's.
    let mut own = system.config.distributions.iter().map(|d| d.queue.as_str());
    let is_served = |queue| {
        !stores::is_shared(&system.queues, queue)
            && system.queues.status(queue).is_ok_and(|queue| queue.has_producer)
    };
    if is_new && own.any(is_served) {
        bail!(
            "the `tjnl run` that is up does not distribute to queue {queue}; start it again, so \
             that it reads the configuration, then ask for the snapshot"
        );
    }
    Ok(())
}

pub(crate) fn no_snapshots() -> Fault {
    usage("a feed has no rows of its own to take a snapshot of; feed them as inserts")
}

/// Whether every snapshot that was asked for is in the journal.
pub(super) fn is_taken(journal: &Journal, admin: &mut dyn Admin) -> Result<bool, Fault> {
    let position = journal.status()?.source_position;
    Ok(!admin.lag(started(position.as_deref())?)?.snapshot_pending)
}

/// Captures the requested snapshot, or waits while another process does.
fn take(system: &System, journal: Journal, admin: Box<dyn Admin>) -> Result<()> {
    let interrupted = |error: anyhow::Error| match signals::stop().is_requested() {
        true => {
            anyhow::anyhow!("stopped; the request stands, and `tjnl run` will take the snapshot")
        }
        false => error,
    };
    let mut watch = Watch { journal, admin, pending: true, looked: None };
    while watch.pending {
        match system.capture_at_least(|| is_taken(&watch.journal, &mut *watch.admin)) {
            Err(error) if exit::kind(&error) == FaultKind::Busy => {}
            taken => return taken.map(drop).map_err(interrupted),
        }
        tracing::info!("waiting for the running capture to take the snapshot");
        completed(tjnl_pipeline::drive(&mut watch, &signals::stop(), None)?)
            .map_err(interrupted)?;
    }
    Ok(())
}

/// Blocked for as long as another process is capturing and the snapshot is pending.
struct Watch {
    journal: Journal,
    admin: Box<dyn Admin>,
    pending: bool,
    looked: Option<Instant>,
}

impl Stage for Watch {
    fn step(&mut self) -> Result<Step, Fault> {
        if self.looked.is_some_and(|looked| looked.elapsed() < LOOK_EVERY) {
            return Ok(Step::Blocked);
        }
        let capturing = self.journal.status()?.capturing;
        self.pending = !is_taken(&self.journal, &mut *self.admin)?;
        self.looked = Some(Instant::now());
        Ok(if self.pending && capturing { Step::Blocked } else { Step::Idle })
    }
}
