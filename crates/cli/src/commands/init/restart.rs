//! What `init --restart` does beside installing capture afresh.

use anyhow::{Result, bail};
use tjnl_distributor::{Predecessor, SenderPosition};
use tjnl_journal::Journal;
use tjnl_model::FaultKind;
use tjnl_pipeline::Failure;
use tjnl_queue::{Kind, Producer};

use crate::sources::SourceUrl;
use crate::stores::Location;
use crate::succession::first_kept_after;
use crate::system::{System, started};
use crate::{exit, signals, stores};

/// Captures what can still be read of a slot that is about to be dropped. The other databases keep a
/// log that is whole.
pub(super) fn capture_the_rest(system: &System, journal: &Journal) -> Result<()> {
    if !matches!(system.source()?, SourceUrl::Postgres(_))
        || started(journal.status()?.source_position.as_deref()).is_err()
    {
        return Ok(());
    }
    let Err(error) = system.capture_once() else { return Ok(()) };
    let may_pass = matches!(exit::kind(&error), FaultKind::Transient | FaultKind::Busy);
    if may_pass || signals::was_received() || !error.is::<Failure>() {
        return Err(error.context(
            "nothing was restarted, since changes may still wait in the slot (if a queue's gap \
             holds them up, restart without --snapshot first)",
        ));
    }
    tracing::info!("the old slot can be read no further");
    Ok(())
}

/// Refuses to go on into a queue that came back from a backup with the journal. It has forgotten the
/// numbers that it gave out since, and a reader would take new rows for ones that it has had.
pub(super) fn check_not_restored(system: &System, journal: &Journal) -> Result<()> {
    let config = &system.config;
    let is_inside = config.queues.store.as_ref().is_none_or(
        |store| matches!(store, Location::Directory(dir) if dir.starts_with(&config.state_dir)),
    );
    if !is_inside || !system.is_older_copy(journal)? {
        return Ok(());
    }
    for status in system.queues.list()?.iter().flat_map(|queue| system.queues.status(queue)) {
        let (queue, name) = (status.queue.name.as_str(), &config.system);
        let is_as_old = match system.position_in(&status)? {
            Some(position) => journal.check_reached(position.journal()).is_ok(),
            None => system.distributes_to(queue) && !system.was_removed(queue),
        };
        if is_as_old && matches!(status.queue.kind, Kind::Local { .. }) {
            bail!(
                "the database has handed over changes that the journal lacks. If the state directory \
                 is an older copy, queue {queue} would give new rows the batch numbers and `seq` of \
                 rows that it has delivered since: run `tjnl queue delete {queue}`, so that the next \
                 has a new id and counts from 1. If something else took those changes, `tjnl queue \
                 forget {queue} {name}` keeps the queue. Then run this command again"
            );
        }
    }
    Ok(())
}

/// The move of a queue's position over entries that the journal does not have.
pub(super) struct Crossing<'a> {
    system: &'a str,
    queue: &'a str,
    producer: Box<dyn Producer>,
    to: Vec<u8>,
    /// The journal had those entries, and was not kept for this queue.
    left_behind: bool,
}

impl<'a> Crossing<'a> {
    /// `None` if the journal has what the queue needs next.
    pub(super) fn plan(
        system: &'a System,
        journal: &Journal,
        queue: &'a str,
    ) -> Result<Option<Self>> {
        let name = system.config.system.as_str();
        let mut producer = system.queues.producer(queue, name)?;
        let was_held = producer.position().is_some();
        system.succeed(journal, queue, &mut *producer)?;
        let Some(position) = producer.position().map(SenderPosition::parse).transpose()? else {
            return Ok(None);
        };
        let Some(to) = journal.reader(queue)?.position_past_gap(position.journal())? else {
            return Ok(None);
        };
        if was_held && stores::is_shared(&system.queues, queue) {
            bail!(
                "shared queue {queue} has a position for {name} that this journal does not hold. If \
                 another system of that name sends to it, give each its own name. If not, run `tjnl \
                 queue forget QUEUE {name}` at the system that holds the queue, then this command again"
            );
        }
        if position.inside_transaction() {
            bail!(
                "queue {queue} ends in a transaction whose rest is lost; run `tjnl queue forget \
                 {queue} {name}` to mark that as a gap, then this command again"
            );
        }
        let left_behind = first_kept_after(journal, queue, position.journal())?.is_some();
        Ok(Some(Self { system: name, queue, producer, to, left_behind }))
    }

    /// A queue that alone has missed changes is told so, unless a snapshot makes up for them: the
    /// restart may have been for another gap.
    pub(super) fn make(mut self, has_snapshot: bool) -> Result<()> {
        tracing::warn!("queue {} goes on after a gap", self.queue);
        let mut last = Predecessor::default();
        (last.position, last.accounted_for) = (self.to, true);
        last.left_behind = self.left_behind && !has_snapshot;
        last.hand_over(self.system, self.queue, &mut *self.producer)?;
        Ok(())
    }
}
