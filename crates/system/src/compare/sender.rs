//! The system whose source is compared, and bringing what has committed there into the queue.

use std::time::{Duration, Instant};

use tjnl_distributor::SenderPosition;
use tjnl_journal::Journal;
use tjnl_model::admin::Admin;
use tjnl_model::view::View;
use tjnl_model::{Fault, FaultKind, Remedy};
use tjnl_pipeline::{Ending, Role};
use tjnl_queue::QueueStatus;
use tjnl_queue::transfer::Inbox;

use crate::capture::journal_full;
use crate::config::{Application, Distribution};
use crate::faults::{failed, usage};
use crate::gap::refuse_gap;
use crate::names::QueueName;
use crate::request::{Outcome, Request};
use crate::run::RunOptions;
use crate::stage_id::StageId;
use crate::system::{System, started};
use crate::vitals::{Condition, Vitals};

/// A running stage that is in trouble tries again at least every ten seconds.
const PATIENCE: Duration = Duration::from_secs(13);

pub(super) struct Sender<'a> {
    pub(super) system: &'a System,
    /// Its distribution to the queue, which it may know by another name.
    pub(super) distribution: &'a Distribution,
    journal: Journal,
    /// The system and the queue to which that is transmitted, unless it is the copy's queue itself.
    far_end: Option<(&'a System, QueueName)>,
}

impl<'a> Sender<'a> {
    pub(super) fn find(
        receiver: &'a System,
        Application { queue, .. }: &Application,
        other: Option<&'a System>,
    ) -> Result<Self, Fault> {
        let system = other.unwrap_or(receiver);
        let received = receiver.queues.status(&receiver.find_queue(queue)?)?;
        let leads_there = |distribution: &'a Distribution| {
            let id = system.queues.target_status(distribution.queue.as_str()).ok()?.queue.id;
            let is_transmitted = Inbox::last_received(&received, id).is_some();
            (id == received.queue.id || is_transmitted).then_some((distribution, is_transmitted))
        };
        let Some((distribution, is_transmitted)) =
            system.config.distributions.iter().find_map(leads_there)
        else {
            let cause =
                format!("system {} has sent nothing straight to queue {queue}", system.name());
            return Err(usage(cause).advise(Remedy::SenderOption, |option| {
                format!("; name the system whose source is to be compared with {option}")
            }));
        };
        if system.database()?.is_none() {
            return Err(usage("a feed has no tables of its own to compare a copy with"));
        }
        let journal = system.started_journal()?;
        refuse_gap(&journal)?;
        system.check_run_is_current(&[distribution], "compare")?;
        let far_end = is_transmitted.then(|| (receiver, queue.clone()));
        Ok(Self { system, distribution, journal, far_end })
    }

    /// Opens a view of the source, and gives the id of the last transaction that it is sure to show.
    pub(super) fn view(&self) -> Result<(Box<dyn View>, u64), Fault> {
        let status = self.journal.status()?;
        let view = self.admin()?.view(started(status.source_position.as_deref())?)?;
        Ok((view, status.last_transaction_id))
    }

    /// Brings all that has committed into the queue, or waits while a run does. With `follows_tables`, it
    /// captures even if no change waits, since a table may have been altered.
    pub(super) fn catch_up(&self, mut follows_tables: bool) -> Result<(), Fault> {
        let mut barrier = self.admin()?.barrier()?;
        let request = Request {
            system: self.system,
            journal: &self.journal,
            is_pending: &mut |at| Ok(std::mem::take(&mut follows_tables) || barrier.is_pending(at)?),
            look_every: Duration::ZERO,
            patience_when_full: PATIENCE,
        };
        match request.see_through()? {
            Outcome::Journaled => self.pass_on(),
            Outcome::JournalFull => Err(journal_full()),
        }
    }

    /// Brings all that the journal holds into the queue, or waits while a run does.
    pub(super) fn pass_on(&self) -> Result<(), Fault> {
        self.distribute()?;
        self.far_end.as_ref().map_or(Ok(()), |(receiver, queue)| self.transmit(receiver, queue))
    }

    fn transmit(&self, receiver: &System, queue: &QueueName) -> Result<(), Fault> {
        let status = || self.system.queues.status(self.distribution.queue.as_str());
        let QueueStatus { queue: group, cursor, messages, .. } = status()?;
        let transmit_in = |system: &System| match system
            .run(&RunOptions::default().once(true).only([Role::Transmit]))
        {
            Err(fault) if fault.kind() != FaultKind::Busy => Err(fault),
            _ => Ok(()),
        };
        let is_received = receiver.config.queues.receptions.iter().any(|it| it.queue == *queue);
        let mut last_progress = (0, Instant::now());
        self.system.await_until(&mut || {
            let far = receiver.queues.status(queue.as_str())?;
            let last = Inbox::last_received(&far, group.id).unwrap_or(0);
            if last + 1 >= cursor + messages {
                return Ok(true);
            }
            if last != last_progress.0 {
                last_progress = (last, Instant::now());
            } else if last_progress.1.elapsed() > PATIENCE {
                let text = format!(
                    "queue {queue} is not getting what system {} sends",
                    self.system.name()
                );
                return Err(
                    failed(text).advise(Remedy::Status, |it| format!("; {it} may tell why"))
                );
            }
            if !status()?.has_consumer {
                transmit_in(self.system)?;
            }
            if is_received && !far.has_producer {
                transmit_in(receiver)?;
            }
            Ok(false)
        })
    }

    fn distribute(&self) -> Result<(), Fault> {
        let (system, queue) = (self.system, self.distribution.queue.as_str());
        let (end, stage, mut last_at_work) =
            (self.journal.end()?, StageId::distribute(queue), Instant::now());
        let mut look = || {
            let position = system.position_in(&system.queues.target_status(queue)?)?;
            if self.journal.has_passed(position.as_ref().map(SenderPosition::journal), end)? {
                return Ok(true);
            }
            let vitals = Vitals::of(&stage, system, false);
            match vitals.state {
                state if state.has_ended() => return self.distribute_here(&stage),
                Condition::Running => last_at_work = Instant::now(),
                _ if last_at_work.elapsed() < PATIENCE => {}
                Condition::Blocked => return Err(self.queue_is_full()),
                _ => {
                    let error = vitals.last_error.map(|(_, text)| text).unwrap_or_default();
                    return Err(failed(format!("the running distribution cannot go on: {error}")));
                }
            }
            Ok(false)
        };
        system.await_until(&mut look)
    }

    /// Gives false if another process has the role.
    fn distribute_here(&self, id: &StageId) -> Result<bool, Fault> {
        let mut stages = self.system.distribution_stages()?.into_iter();
        let mut opener =
            stages.find(|stage| stage.id().title == id.title).expect("it has this distribution");
        let mut stage = match opener.open() {
            Err(fault) if fault.kind() == FaultKind::Busy => return Ok(false),
            opened => opened?,
        };
        match tjnl_pipeline::drive(
            &mut *stage,
            &self.system.host.heed_stop(),
            Some(Duration::ZERO),
        )? {
            Ending::TimedOut => Err(self.queue_is_full()),
            ending => Ok(ending == Ending::CaughtUp),
        }
    }

    fn queue_is_full(&self) -> Fault {
        let queue = &self.distribution.queue;
        failed(format!(
            "queue {queue} is full or paused, and a comparison needs it to take all that has \
             committed"
        ))
        .advise(Remedy::AlterOrResumeQueue, |remedy| format!("; {remedy} makes room"))
    }

    fn admin(&self) -> Result<Box<dyn Admin>, Fault> {
        Ok(self.system.admin(&self.journal)?.expect("its source is a database"))
    }
}
