//! What a restart after a gap does, beside installing capture afresh.

use std::collections::BTreeSet;
use std::sync::Arc;

use tjnl_distributor::{Predecessor, SenderPosition};
use tjnl_journal::{Journal, JournalWriter};
use tjnl_model::admin::Admin;
use tjnl_model::journal::JournalWrite;
use tjnl_model::source::Commit;
use tjnl_model::{Fault, FaultKind, Remedy, TableChange};
use tjnl_queue::{Kind, Producer};

use crate::capture::{Turn, require_captured};
use crate::faults::{failed, of_stage, unless_lasting};
use crate::gap::found_in;
use crate::outcome::SNAPSHOT_FOLLOWS;
use crate::replaced_queues::first_kept_after;
use crate::stores::is_shared;
use crate::system::{System, started};

impl System {
    /// Captures what can still be read of a backlog that the restart is about to discard.
    pub(crate) fn capture_before_restart(&self, journal: &Journal) -> Result<(), Fault> {
        if !self.database()?.is_some_and(|database| database.restart_discards_backlog())
            || started(journal.status()?.source_position.as_deref()).is_err()
        {
            return Ok(());
        }
        let is_for_good = |fault: &Fault| {
            !matches!(fault.kind(), FaultKind::Transient | FaultKind::Busy)
                && !self.host.stop.is_requested()
        };
        let captured = match self.run_capture(Turn::ToBeAwaited, &Arc::default()) {
            Ok(Err(failure)) if is_for_good(&failure.fault) => {
                tracing::info!(
                    "the old replication slot can be read no further, so the restart goes on"
                );
                Ok(())
            }
            tried => tried.and_then(|ending| require_captured(ending.map_err(of_stage)?)),
        };
        captured.map_err(|fault| {
            fault.context(format!(
                "nothing was restarted, since changes may still wait in the slot (if a queue's gap \
                 holds them up, restart without {} first)",
                Remedy::SnapshotOption
            ))
        })
    }

    /// Refuses to go on into a queue that came back from a backup with the journal. It has forgotten the
    /// numbers that it gave out since, and a reader would take new rows for ones that it has had.
    pub(crate) fn refuse_restored_queues(&self, journal: &Journal) -> Result<(), Fault> {
        let config = &self.config;
        let is_inside = config.store_dir().is_some_and(|dir| dir.starts_with(&config.state_dir));
        if !is_inside || !self.is_older_copy(journal)? {
            return Ok(());
        }
        for name in self.queues.list()? {
            let status = self.queues.status(&name).map_err(Fault::from);
            let Some(status) = unless_lasting(status)? else { continue };
            let queue = status.queue.name.as_str();
            let is_as_old = match self.position_in(&status)? {
                Some(position) => {
                    unless_lasting(journal.check_reached(position.journal()))?.is_some()
                }
                None => self.distributes_to(queue) && !self.was_removed(queue)?,
            };
            if is_as_old && matches!(status.queue.kind, Kind::Local { .. }) {
                return Err(self.restored_queue(queue));
            }
        }
        Ok(())
    }

    /// Adds to the restart's commit a transaction that says of each table that changes were missed.
    /// `captured` names the tables that the source captures from now on.
    pub(crate) fn report_missed_changes(
        &self,
        journal: &Journal,
        writer: &mut JournalWriter,
        cause: &str,
        captured: &[String],
        has_snapshot: bool,
    ) -> Result<(), Fault> {
        let missed = |schema: Option<&str>, table: &str| {
            let mut change = TableChange::new(schema, table, "");
            change.changes_missed = true;
            change.by_policy = false;
            change
        };
        let mut changes: Vec<_> =
            journal.tables()?.iter().map(|table| missed(table.schema(), table.name())).collect();
        let known: BTreeSet<_> = changes.iter().map(TableChange::qualified_name).collect();
        let has_schemas = self.database()?.is_some_and(|database| database.has_schemas());
        for name in captured.iter().filter(|name| !known.contains(*name)) {
            changes.push(match name.split_once('.').filter(|_| has_schemas) {
                Some((schema, table)) => missed(Some(schema), table),
                None => missed(None, name),
            });
        }
        let captured: BTreeSet<_> = captured.iter().collect();
        for change in &mut changes {
            let outcome = match captured.contains(&change.qualified_name()) {
                _ if !has_snapshot => "the table is not sent anew",
                true => SNAPSHOT_FOLLOWS,
                false => "the table is no longer captured",
            };
            change.what = format!("capture started afresh after a gap, and {outcome} ({cause})");
        }
        if !changes.is_empty() {
            let mut commit = Commit::default();
            commit.table_changes = changes;
            writer.begin(&commit)?;
            writer.chunk(&[], true)?;
        }
        Ok(())
    }

    /// Whether the database has handed over more than the journal has, as after a restore.
    fn is_older_copy(&self, journal: &Journal) -> Result<bool, Fault> {
        let position = journal.status()?.source_position;
        let (Ok(at), Some(mut admin)) = (started(position.as_deref()), self.admin(journal)?) else {
            return Ok(false);
        };
        let is_past = unless_lasting(admin.lag(at))?.is_some_and(|lag| lag.is_past_position);
        Ok(is_past && journal.status()?.source_position == position)
    }

    fn restored_queue(&self, queue: &str) -> Fault {
        let cause = format!(
            "the database has handed over changes that the journal lacks. If the state directory is an \
             older copy, queue {queue} would give new rows the batch numbers and `seq` of rows that it \
             has delivered since"
        );
        failed(cause)
            .advise(Remedy::DeleteQueue { queue: queue.to_owned() }, |delete| {
                format!(": run {delete}, so that the queue is made again with a new id and counts \
                    from 1")
            })
            .advise(self.forgetting_by(queue), |forget| {
                format!(
                    ". If something else took those changes, {forget} keeps the queue. Then run this \
                     command again"
                )
            })
    }

    /// The remedy by which a queue forgets this system.
    fn forgetting_by(&self, queue: &str) -> Remedy {
        Remedy::ForgetSender { queue: queue.to_owned(), sender: self.name().to_owned() }
    }
}

/// Why a restart loses changes, if it does. It may also be for the sake of one queue, and lose none.
pub(crate) fn cause_of_missed_changes(
    journal: &Journal,
    admin: Option<&mut (dyn Admin + '_)>,
    position: Option<&[u8]>,
) -> Result<Option<String>, Fault> {
    if let Some(gap) = journal.gap()? {
        return Ok(Some(gap.cause));
    }
    let Some(admin) = admin else { return Ok(None) };
    let Some(position) = position else { return Ok(Some("the journal is new".to_owned())) };
    // No run need have met the gap yet.
    Ok(match unless_lasting(admin.lag(position))? {
        Some(lag) if lag.is_past_position => Some("the journal is an older copy".to_owned()),
        Some(lag) => found_in(&lag).map(|gap| gap.cause),
        None => Some("the source could not be read at the journal's position".to_owned()),
    })
}

/// The move of a queue's position over entries that the journal does not have.
pub(crate) struct SkipOverGap<'a> {
    system: &'a str,
    queue: &'a str,
    producer: Box<dyn Producer>,
    to: Vec<u8>,
    /// The journal had those entries, and was not kept for this queue.
    left_behind: bool,
}

impl<'a> SkipOverGap<'a> {
    /// Gives `None` if the journal has what the queue needs next. Either way the journal learns of a
    /// queue that has a position. One that was restored from before the queue's first distribution would
    /// otherwise take the queue's successor for a new queue, and send it everything again with no gap.
    pub(crate) fn plan(
        system: &'a System,
        journal: &Journal,
        queue: &'a str,
    ) -> Result<Option<Self>, Fault> {
        let name = system.name();
        let mut producer = system.queues.producer(queue, name)?;
        let had_position = producer.position().is_some();
        system.resume_replaced_queue(journal, queue, &mut *producer)?;
        let Some(position) = producer.position().map(SenderPosition::parse).transpose()? else {
            return Ok(None);
        };
        let Some(to) = journal.reader(queue)?.position_past_gap(position.journal())? else {
            journal.register_reader(queue, position.journal())?;
            return Ok(None);
        };
        if had_position && is_shared(&system.queues, queue)? {
            let cause = format!(
                "shared queue {queue} has a position for {name} that this journal does not hold"
            );
            // The queue may have another name at the system that holds it.
            return Err(failed(cause).advise(system.forgetting_by("QUEUE"), |forget| {
                format!(
                    ". If another system of that name sends to it, give each its own name. If not, run \
                     {forget} at the system that holds the queue, then this command again"
                )
            }));
        }
        if position.inside_transaction() {
            let cause = format!("queue {queue} ends in a transaction whose rest is lost");
            return Err(failed(cause).advise(system.forgetting_by(queue), |forget| {
                format!("; run {forget} to mark that as a gap, then this command again")
            }));
        }
        let left_behind = first_kept_after(journal, queue, position.journal())?.is_some();
        journal.register_reader(queue, &to)?;
        Ok(Some(Self { system: name, queue, producer, to, left_behind }))
    }

    /// A queue that alone has missed changes is told so, unless a snapshot makes up for them: the
    /// restart may have been for another gap.
    pub(crate) fn commit(mut self, has_snapshot: bool) -> Result<(), Fault> {
        tracing::warn!("queue {} goes on after a gap", self.queue);
        let mut predecessor = Predecessor::default();
        predecessor.position = self.to;
        predecessor.accounted_for = true;
        predecessor.left_behind = self.left_behind && !has_snapshot;
        predecessor.hand_over(self.system, self.queue, &mut *self.producer)?;
        Ok(())
    }
}
