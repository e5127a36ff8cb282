//! `tjnl snapshot`.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use clap::Args;
use serde_json::json;
use tjnl_journal::Journal;
use tjnl_model::admin::{Admin, SnapshotRequest};
use tjnl_model::scope::table_matches;
use tjnl_model::{Fault, FaultKind, Table};

use crate::args::Global;
use crate::config::{Distribution, QueueName, did_you_mean};
use crate::exit::{self, Done, usage};
use crate::output::some_of;
use crate::request::{Outcome, Request};
use crate::stages::JOURNAL_FULL;
use crate::system::{System, started};
use crate::vitals::{StageId, Vitals};
use crate::{gap, stores};

/// Each look costs the database a query, and perhaps a connection.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Distribution that is merely slower than capture makes room sooner than this.
const PATIENCE_WHEN_FULL: Duration = Duration::from_secs(13);

#[derive(Args)]
pub(crate) struct Snapshot {
    /// Tables, or patterns with * [default: every captured table]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// Send it to this queue only
    #[arg(long)]
    queue: Option<QueueName>,
    /// Withdraw every snapshot that has been asked for and has not reached the journal
    #[arg(long, conflicts_with_all = ["tables", "queue"])]
    cancel: bool,
}

impl Snapshot {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let system = System::open(global)?;
        if self.cancel {
            return cancel(&system, global);
        }
        if let Some(queue) = self.queue.as_ref().filter(|q| system.config.distribution(q).is_none())
        {
            let names: Vec<_> =
                system.config.distributions.iter().map(|d| d.queue.as_str()).collect();
            let hint = did_you_mean(queue.as_str(), &names);
            return Err(usage(format!("nothing is distributed to a queue {queue}{hint}")).into());
        }
        let is_asked =
            |d: &&Distribution| self.queue.as_ref().is_none_or(|queue| d.queue == *queue);
        let receivers: Vec<_> = system.config.distributions.iter().filter(is_asked).collect();
        self.queue.as_ref().map_or(Ok(()), |queue| check_is_served(&system, queue))?;
        check_is_current(&system, &receivers)?;
        let journal = system.started_journal()?;
        let mut admin = system.admin(&journal)?.ok_or_else(no_snapshots)?;
        check_is_received(&journal, &self.tables, &receivers)?;
        let mut request = SnapshotRequest::default();
        request.tables = self.tables;
        request.only_queue = self.queue.map(|queue| queue.to_string());
        system.request_snapshot(&journal, &mut *admin, &request)?;
        take(&system, &journal, &mut *admin)?;
        // The journal may not have known a table until now.
        check_is_received(&journal, &request.tables, &receivers)?;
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

/// A run that began before the configuration was changed would drop the tables that it does not know.
fn check_is_current(system: &System, receivers: &[&Distribution]) -> Result<()> {
    let stages = receivers.iter().map(|receiver| StageId::distribute(receiver.queue.as_str()));
    for stage in stages.chain([StageId::capture()]) {
        if let Some(text) =
            Vitals::of(&stage, &system.config, false).outdated(&stage, &system.config)
        {
            bail!("{text}, then ask for the snapshot");
        }
    }
    Ok(())
}

/// Fails for a pattern whose tables reach none of the queues that the snapshot is for.
fn check_is_received(
    journal: &Journal,
    patterns: &[String],
    receivers: &[&Distribution],
) -> Result<()> {
    let tables = journal.tables()?;
    let is_received = |table: &&Table| {
        receivers.iter().any(|d| d.options.definition.has_table(table.schema(), table.name()))
    };
    for pattern in patterns.iter().filter(|_| !receivers.is_empty()) {
        let mut matching =
            tables.iter().filter(|t| table_matches(pattern, t.schema(), t.name())).peekable();
        if matching.peek().is_some() && !matching.any(|table| is_received(&table)) {
            let queues = some_of(receivers.iter().map(|d| &d.queue), receivers.len() as u64);
            bail!(usage(format!(
                "{pattern:?} would reach no queue: it is not among the `tables` of {queues}; add it \
                 to the capture definition"
            )));
        }
    }
    Ok(())
}

pub(crate) fn no_snapshots() -> Fault {
    usage("a feed has no rows of its own to take a snapshot of; feed them as inserts")
}

/// Whether every snapshot that was asked for is in the journal.
pub(super) fn is_taken(journal: &Journal, admin: &mut dyn Admin) -> Result<bool, Fault> {
    let position = journal.status()?.source_position;
    Ok(!is_pending(admin, started(position.as_deref())?)?)
}

/// A source that has a gap cannot tell, and no capture will get as far as the request.
fn is_pending(admin: &mut dyn Admin, position: &[u8]) -> Result<bool, Fault> {
    let lag = admin.lag(position)?;
    Ok(lag.snapshot_pending || gap::found_in(&lag).is_some())
}

/// Captures the requested snapshot, or waits while another process does.
fn take(system: &System, journal: &Journal, admin: &mut dyn Admin) -> Result<()> {
    let request = Request {
        system,
        journal,
        is_pending: &mut |position| is_pending(admin, position),
        look_every: LOOK_EVERY,
        patience_when_full: PATIENCE_WHEN_FULL,
    };
    let stands = "the request stands, and `tjnl run` will take the snapshot";
    let explain = |error| match exit::kind(&error) {
        FaultKind::Gap => error,
        _ => anyhow!("{error:#}; {stands}"),
    };
    match request.see_through().map_err(explain)? {
        Outcome::Journaled => {}
        Outcome::JournalFull => bail!("{JOURNAL_FULL}, with the snapshot, whose request stands"),
    }
    let position = journal.status()?.source_position;
    match admin.snapshot_failure(started(position.as_deref())?)? {
        Some(failure) => bail!(failure),
        None => Ok(()),
    }
}

fn cancel(system: &System, global: &Global) -> Result<Done> {
    let mut admin = system.admin(&system.started_journal()?)?.ok_or_else(no_snapshots)?;
    if !admin.withdraw_snapshots()? {
        bail!(usage(
            "this source cannot withdraw a snapshot; `tjnl run` takes those that were asked for"
        ));
    }
    let text = "every snapshot that had not reached the journal is withdrawn";
    global.output().result(text, &json!({"withdrawn": true}))?;
    Ok(Done::Ok)
}
