//! Sending the existing rows of tables down the stream, and the other answers to a table change.

use std::time::Duration;

use tjnl_journal::Journal;
use tjnl_model::admin::{Admin, SnapshotRequest};
use tjnl_model::scope::table_matches;
use tjnl_model::{Fault, FaultKind, Remedy, Table, did_you_mean, some_of};

use crate::capture::journal_full;
use crate::config::Distribution;
use crate::faults::{failed, unless_lasting, usage};
use crate::gap::{found_in, refuse_gap};
use crate::names::QueueName;
use crate::request::{Outcome, Request};
use crate::rule_changes::request_snapshots;
use crate::stage_id::StageId;
use crate::stores::is_shared;
use crate::system::{System, started};
use crate::vitals::Vitals;

/// Each look costs the database a query, and perhaps a connection.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Distribution that is merely slower than capture makes room sooner than this.
const PATIENCE_WHEN_FULL: Duration = Duration::from_secs(13);

impl System {
    /// Sends the tables that match these patterns anew, or all of them if there is none, and waits until
    /// they are in the journal. With `only_queue`, no other queue receives them.
    pub fn snapshot(&self, tables: &[String], only_queue: Option<&QueueName>) -> Result<(), Fault> {
        let receivers = self.receivers(only_queue)?;
        only_queue.map_or(Ok(()), |queue| self.check_run_knows(queue))?;
        self.check_run_is_current(&receivers, "ask for the snapshot")?;
        let journal = self.started_journal()?;
        let mut admin = self.admin(&journal)?.ok_or_else(feed_has_no_snapshots)?;
        check_is_received(&journal, tables, &receivers)?;
        let mut request = SnapshotRequest::default();
        request.tables = tables.to_vec();
        request.only_queue = only_queue.map(QueueName::to_string);
        self.request_snapshot(&journal, &mut *admin, &request)?;
        let awaited = self.awaited_of(&journal, &mut *admin, &request)?;
        self.edit_rule_notes(|notes| notes.awaited.extend(awaited.iter().cloned()))?;
        self.take_snapshot(&journal, &mut *admin)?;
        self.edit_rule_notes(|notes| notes.awaited.retain(|it| !awaited.contains(it)))?;
        // The journal may not have known a table until now.
        check_is_received(&journal, tables, &receivers)
    }

    /// Withdraws every snapshot that has been asked for and has not reached the journal.
    pub fn withdraw_snapshots(&self) -> Result<(), Fault> {
        let mut admin = self.admin(&self.started_journal()?)?.ok_or_else(feed_has_no_snapshots)?;
        if admin.withdraw_snapshots()? {
            // Without these, a copy would stay as it was under the earlier rules, or lack what was passed over.
            request_snapshots(&mut *admin, &self.rule_notes()?.needed())?;
            return self.edit_rule_notes(|notes| notes.awaited = notes.needed());
        }
        Err(usage("this source cannot withdraw a snapshot")
            .advise(Remedy::Run, |run| format!("; {run} takes those that were asked for")))
    }

    /// Lets capture go on past the table changes that hold it, without sending those tables anew.
    pub fn accept_table_changes(&self) -> Result<(), Fault> {
        let journal = self.started_journal()?;
        refuse_gap(&journal)?;
        if let Some(mut admin) = self.admin(&journal)? {
            let has_new_rules = self.scope.may_hold() && self.has_rule_changes(&journal)?;
            self.edit_rule_notes(|notes| notes.is_accepted |= has_new_rules)?;
            if admin.accept_table_changes()? || has_new_rules {
                return Ok(());
            }
        } else if self.has_rule_changes(&journal)? {
            return self.edit_rule_notes(|notes| notes.is_accepted = true);
        }
        Err(usage("this source reports no table changes, so there are none to accept")
            .advise(Remedy::Status, |status| format!("; for a gap, {status} names the remedy")))
    }

    /// Whether every snapshot that was asked for is in the journal.
    pub(crate) fn has_taken_snapshots(&self) -> Result<bool, Fault> {
        let journal = self.started_journal()?;
        let Some(mut admin) = self.admin(&journal)? else { return Ok(true) };
        let position = journal.status()?.source_position;
        Ok(!is_pending(&mut *admin, started(position.as_deref())?)?)
    }

    /// Captures the requested snapshot, or waits while another process does.
    pub(crate) fn take_snapshot(
        &self,
        journal: &Journal,
        admin: &mut dyn Admin,
    ) -> Result<(), Fault> {
        let request = Request {
            system: self,
            journal,
            is_pending: &mut |position| is_pending(admin, position),
            look_every: LOOK_EVERY,
            patience_when_full: PATIENCE_WHEN_FULL,
        };
        let outcome = request.see_through().map_err(|fault| match fault.kind() {
            FaultKind::Gap => fault,
            _ => fault.with_kind(FaultKind::Failed).advise(Remedy::Run, |run| {
                format!("; the request stands, and {run} will take the snapshot")
            }),
        })?;
        if outcome == Outcome::JournalFull {
            return Err(journal_full()
                .with_advice(", with the snapshot, which need not be asked for again"));
        }
        let position = journal.status()?.source_position;
        let failure = admin.snapshot_failure(started(position.as_deref())?)?;
        failure.map_or(Ok(()), |failure| Err(failed(failure)))
    }

    fn receivers(&self, only_queue: Option<&QueueName>) -> Result<Vec<&Distribution>, Fault> {
        let all = &self.config.distributions;
        let Some(queue) = only_queue else { return Ok(all.iter().collect()) };
        self.config.distribution(queue).map(|only| vec![only]).ok_or_else(|| {
            let names: Vec<_> =
                all.iter().map(|distribution| distribution.queue.as_str()).collect();
            let hint = did_you_mean(queue.as_str(), &names);
            usage(format!("nothing is distributed to a queue {queue}{hint}"))
        })
    }

    /// A run that began before the queue had its distribution would not keep the snapshot for it.
    fn check_run_knows(&self, queue: &QueueName) -> Result<(), Fault> {
        let status =
            unless_lasting(self.queues.target_status(queue.as_str()).map_err(Fault::from))?;
        let is_new =
            status.is_none_or(|q| !q.has_producer && matches!(self.position_in(&q), Ok(None)));
        if is_new && self.serves_any_queue()? {
            let text = format!(
                "the {} that is up does not distribute to queue {queue}; start it again, so that it \
                 reads the configuration, then ask for the snapshot",
                Remedy::Run
            );
            return Err(failed(text).remedy(Remedy::Run));
        }
        Ok(())
    }

    /// Whether some process of this system distributes to any of its queues.
    fn serves_any_queue(&self) -> Result<bool, Fault> {
        for Distribution { queue, .. } in &self.config.distributions {
            let status = unless_lasting(self.queues.status(queue.as_str()).map_err(Fault::from))?;
            // A shared queue's sender may be another system's.
            if status.is_some_and(|it| it.has_producer) && !is_shared(&self.queues, queue.as_str())?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A run that began before the configuration was changed would drop the tables that it does not know.
    pub(crate) fn check_run_is_current(
        &self,
        receivers: &[&Distribution],
        next: &str,
    ) -> Result<(), Fault> {
        let stages = receivers.iter().map(|receiver| StageId::distribute(receiver.queue.as_str()));
        for stage in stages.chain([StageId::capture()]) {
            if let Some(text) = Vitals::of(&stage, self, false).outdated(&stage, &self.config) {
                return Err(failed(format!("{text}, then {next}")).remedy(Remedy::Run));
            }
        }
        Ok(())
    }
}

pub(crate) fn feed_has_no_snapshots() -> Fault {
    usage("a feed has no rows of its own to take a snapshot of; feed them as inserts")
}

/// Fails for a pattern whose tables reach none of the queues that the snapshot is for.
fn check_is_received(
    journal: &Journal,
    patterns: &[String],
    receivers: &[&Distribution],
) -> Result<(), Fault> {
    let tables = journal.tables()?;
    let is_received = |table: &&Table| {
        receivers.iter().any(|d| d.options.definition.has_table(table.schema(), table.name()))
    };
    for pattern in patterns.iter().filter(|_| !receivers.is_empty()) {
        let mut matching =
            tables.iter().filter(|t| table_matches(pattern, t.schema(), t.name())).peekable();
        if matching.peek().is_some() && !matching.any(|table| is_received(&table)) {
            let queues = some_of(receivers.iter().map(|d| &d.queue), receivers.len() as u64);
            return Err(usage(format!(
                "{pattern:?} would reach no queue: it is not among the `tables` of {queues}; add it \
                 to the capture definition"
            )));
        }
    }
    Ok(())
}

/// A source that has a gap cannot tell, and no capture will get as far as the request.
fn is_pending(admin: &mut dyn Admin, position: &[u8]) -> Result<bool, Fault> {
    let lag = admin.lag(position)?;
    Ok(lag.snapshot_pending || found_in(&lag).is_some())
}
