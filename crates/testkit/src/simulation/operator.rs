//! The operator of a stopped system: sets it up, meets each upheaval, and does what a gap's fault says.

use std::collections::VecDeque;

use fastrand::Rng;
use tjnl_fs::Fs;
use tjnl_model::{Fault, FaultKind, Remedy};
use tjnl_queue::ErrorKind;
use tjnl_system::{InitOptions, System};

use super::actor::Actor;
use super::counts::{Count, Counts};
use super::machines::{JOURNAL_DIR, Machines, STATE_DIR, SYSTEM};
use super::queues::source_queue;
use super::upheaval::{Backup, Upheaval, What};
use super::violation;

/// A command. One that a fault interrupts is given again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Task {
    MakeQueues,
    Init,
    /// With a snapshot.
    Restart,
    /// If this route's queue is drained.
    Replace(usize),
    /// Whatever it holds.
    Discard(usize),
    ForgetSender(usize),
    AcceptGap(usize),
    /// For a record of a queue's position that a power loss has torn, and that a new queue needs.
    Repair,
}

#[derive(Default)]
pub(super) struct Operator {
    pub(super) counts: Counts,
    tasks: VecDeque<Task>,
    upheavals: VecDeque<Upheaval>,
    backup: Backup,
    /// Whether the first task has been begun before.
    is_retry: bool,
    /// Whether something has happened for which capture or a distribution may report a gap.
    capture_may_have_gap: bool,
    /// The routes whose extraction may.
    queues_with_gaps: Vec<usize>,
}

impl Operator {
    pub(super) fn new(upheavals: &[Upheaval]) -> Self {
        let (tasks, upheavals) = ([Task::MakeQueues, Task::Init].into(), upheavals.to_vec().into());
        Self { tasks, upheavals, ..Self::default() }
    }

    /// Nothing else runs meanwhile.
    pub(super) fn is_at_work(&self) -> bool {
        !self.tasks.is_empty()
    }

    pub(super) fn is_about_to_start_capture(&self) -> bool {
        self.tasks.front() == Some(&Task::Init) && !self.is_retry
    }

    pub(super) fn take_due_upheaval(
        &mut self,
        machines: &Machines,
        is_at_rest: bool,
    ) -> Option<What> {
        let read = machines.database.log.lock().read;
        let is_due = |it: &mut Upheaval| is_at_rest || !it.at_rest && read >= it.after_events;
        self.tasks.is_empty().then(|| self.upheavals.pop_front_if(is_due))?.map(|it| it.what)
    }

    /// Every process is dead by now.
    pub(super) fn undergo(&mut self, what: What, machines: &Machines) -> Result<(), Fault> {
        let (disk, log) = (&machines.disks[0], &mut *machines.database.log.lock());
        let next = self.upheavals.front().map(|next| next.after_events);
        log.horizon = next.unwrap_or(machines.scenario.script.events.len());
        match what {
            What::LoseLog => {
                log.read = log.horizon.min(log.read + 5);
                log.is_lost = true;
                self.capture_may_have_gap = true;
            }
            What::ReplaceQueue(route) => self.tasks.push_back(Task::Replace(route)),
            What::LoseQueue(route) => {
                machines.watcher(route).lock().keep_for_good();
                if machines.queues.lose(disk, &source_queue(route))? {
                    self.start_new_queue(route, machines, true);
                }
            }
            What::BackUp => self.backup = Backup::of(disk, STATE_DIR.as_ref())?,
            What::RestoreJournal | What::RestoreState => {
                let dir = if what == What::RestoreJournal { JOURNAL_DIR } else { STATE_DIR };
                self.backup.restore(disk, dir.as_ref()).map_err(violation)?;
                disk.sync_dir("/state".as_ref()).map_err(violation)?;
                log.was_restored = true;
                self.capture_may_have_gap = true;
                self.counts.add(Count::Restores, 1);
            }
        }
        Ok(())
    }

    /// Plans the answer to a gap. Returns false if the fault is none, or if nothing has happened that
    /// could have made it.
    pub(super) fn answer_gap(&mut self, actor: Actor, fault: &Fault, machines: &Machines) -> bool {
        let is_gap = fault.kind() == FaultKind::Gap;
        let has_lost_rest =
            matches!(fault.remedies(), [Remedy::Verify, Remedy::ForgetSender { .. }]);
        match actor {
            Actor::Extract(route) if is_gap && self.queues_with_gaps.contains(&route) => {
                self.tasks.extend([Task::AcceptGap(route), Task::Restart]);
            }
            Actor::Capture | Actor::Distribute(_) if is_gap && self.capture_may_have_gap => {
                self.tasks.push_back(Task::Restart);
            }
            Actor::Distribute(route)
                if has_lost_rest && machines.database.log.lock().was_restored =>
            {
                self.tasks.push_back(Task::ForgetSender(route));
            }
            Actor::Distribute(_) if self.needs_repair(fault) => self.tasks.push_back(Task::Repair),
            _ => return false,
        }
        true
    }

    /// Gives the next command.
    pub(super) fn work(&mut self, machines: &Machines, rng: &mut Rng) -> Result<(), Fault> {
        let Some(&task) = self.tasks.front() else { return Ok(()) };
        let is_retry = std::mem::replace(&mut self.is_retry, true);
        let system = machines.system(0, machines.config(rng)?)?;
        match task {
            Task::MakeQueues => machines.queues.set_up(&machines.scenario.routes)?,
            Task::Init if system.has_started()? => {}
            Task::Init => drop(system.init(&InitOptions::default())?),
            Task::Restart => {
                // Transaction ids go on from the time, which a real restart takes.
                machines.clock.skip_an_interval();
                let options = InitOptions::default().restart(true).snapshot(true);
                if let Err(fault) = system.init(&options.defer_snapshot(true)) {
                    return self.follow_remedy(fault, machines);
                }
                self.capture_may_have_gap = false;
                self.counts.add(Count::Restarts, 1);
            }
            Task::Replace(route) | Task::Discard(route) => {
                let force = task == Task::Discard(route);
                machines.watcher(route).lock().keep_for_good();
                if delete(&system, &source_queue(route), force)? {
                    // An interrupted deletion may have left no note of itself, and a forced one is a gap.
                    self.start_new_queue(route, machines, is_retry || force);
                    if force {
                        machines.watcher(route).lock().excuse_gap();
                    }
                }
            }
            Task::ForgetSender(route) => {
                self.queues_with_gaps.push(route);
                let queue = source_queue(route);
                if system.queues().status(&queue)?.senders.iter().any(|it| it.name == SYSTEM) {
                    system.forget_sender(&queue, SYSTEM)?;
                }
            }
            Task::Repair => {
                // Its own tests sweep a repair with crashes.
                machines.faultless_system(machines.config(rng)?)?.repair(&mut |_| ())?;
                self.queues_with_gaps.extend(0..machines.scenario.routes.len());
            }
            Task::AcceptGap(route) => {
                system.queues().accept_gap(&source_queue(route))?;
                machines.watcher(route).lock().excuse_gap();
            }
        }
        self.is_retry = false;
        self.tasks.pop_front();
        Ok(())
    }

    fn needs_repair(&self, fault: &Fault) -> bool {
        self.counts.get(Count::ReplacedQueues) > 0
            && fault.remedies().contains(&Remedy::Repair)
            && fault.to_string().contains(".reader")
    }

    fn follow_remedy(&mut self, fault: Fault, machines: &Machines) -> Result<(), Fault> {
        let route =
            |queue| (0..machines.scenario.routes.len()).find(|&it| source_queue(it) == queue);
        let task = match fault.remedies().first().filter(|_| fault.kind() == FaultKind::Failed) {
            Some(Remedy::DeleteQueue { queue }) => route(&**queue).map(Task::Discard),
            Some(Remedy::ForgetSender { queue, .. }) => route(queue).map(Task::ForgetSender),
            _ => self.needs_repair(&fault).then_some(Task::Repair),
        };
        self.tasks.push_front(task.ok_or(fault)?);
        self.is_retry = false;
        Ok(())
    }

    fn start_new_queue(&mut self, route: usize, machines: &Machines, may_have_gap: bool) {
        machines.start_watcher(route);
        self.queues_with_gaps.extend(may_have_gap.then_some(route));
        self.counts.add(Count::ReplacedQueues, 1);
    }
}

/// Returns whether the queue is gone.
fn delete(system: &System, queue: &str, force: bool) -> Result<bool, Fault> {
    let status = match system.queues().status(queue) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(true),
        status => status?,
    };
    let is_drained = status.messages == 0 && status.senders.iter().all(|sender| !sender.mid_unit);
    if is_drained || force {
        system.delete_queue(queue, force)?;
    }
    Ok(is_drained || force)
}
