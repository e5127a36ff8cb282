//! Two machines, and a scheduler that steps their processes in a seeded order.
//!
//! It all runs on one thread. To show races, a process can be held up before any file operation
//! while others take whole steps, which are then calls from within that operation.

use std::hash::{Hash, Hasher};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tjnl_fs::{Action, Fs, SimFs, Supervisor, Verdict};
use tjnl_model::stage::Step;
use tjnl_model::{Fault, FaultKind};

use super::actor::Actor;
use super::case::Setting;
use super::counts::{Count, Counts};
use super::director::{Director, Member, Operation};
use super::launcher::{Launcher, Running};
use super::machines::Machines;
use super::shortcuts::Shortcuts;
use super::{Options, audit, violation};

/// Far more than any scenario needs.
const MAX_STEPS: u32 = 50_000;

/// A run that passed.
pub(super) struct Report {
    pub(super) counts: Counts,
    /// With [`Options::record`]: the operations, and a hash of them and of all that the disks hold.
    pub(super) operations: Vec<Operation>,
    pub(super) digest: u64,
}

struct World {
    launcher: Launcher,
    /// Whether the operator is at work, as of the last step.
    is_stopped: AtomicBool,
    director: Mutex<Director>,
    /// For each member of the cast.
    running: Mutex<Vec<Option<Running>>>,
    weights: Vec<u32>,
    /// What went wrong in a step that ran while another was held up.
    failure: Mutex<Option<Fault>>,
}

struct Gate {
    world: Weak<World>,
    machine: usize,
}

impl Supervisor for Gate {
    fn decide(&self, action: Action, path: &Path) -> Verdict {
        match self.world.upgrade().filter(|_| !std::thread::panicking()) {
            Some(world) => {
                world.preempt();
                let verdict = world.director.lock().decide(self.machine, action, path);
                world.launcher.machines.was_full.fetch_or(verdict == Verdict::NoSpace, SeqCst);
                verdict
            }
            None => Verdict::Refuse,
        }
    }
}

pub(super) fn run(setting: &Setting, options: &Options) -> Result<Report, Fault> {
    let world = World::new(setting, options);
    world.come_to_rest()?;
    let operations = std::mem::take(&mut world.director.lock().operations);
    // All that was committed must be in the files now, for good, and a restart must add nothing.
    world.director.lock().stop_faults();
    (0..2).for_each(|machine| world.director.lock().cut_power(machine));
    let judged = world.launcher.machines.judge(options.trace)?;
    world.audit()?;
    // A restart costs as much as the rest of a small run, and most runs have had several.
    if world.director.lock().rng.u8(..4) == 0 {
        world.reap();
        world.come_to_rest()?;
        if world.launcher.machines.judge(options.trace)? != judged {
            return Err(violation("a restart with nothing to do has published more"));
        }
    }
    let director = &mut *world.director.lock();
    director.counts.add(Count::Runs, 1);
    director.counts.merge(&judged);
    world.launcher.machines.requesters.iter().for_each(|it| director.counts.merge(&it.counts()));
    director.counts.merge(&world.launcher.operator.lock().counts);
    // The gap that a forced deletion leaves bears the real time.
    if options.record && setting.scenario.upheavals.is_empty() {
        for disk in &world.launcher.machines.disks {
            for file in audit::files(disk, Path::new("/"))? {
                disk.read(&file).map_err(violation)?.hash(&mut director.digest);
            }
        }
    }
    Ok(Report { counts: director.counts.clone(), operations, digest: director.digest.finish() })
}

impl World {
    fn new(setting: &Setting, options: &Options) -> Arc<Self> {
        let disks = [0, 1].map(|machine| SimFs::new(setting.seeds[0].wrapping_add(machine + 1)));
        let mut director = Director::new(setting, &disks, options);
        let weight = |member: &Member| match member.actor {
            Actor::Monitor(_) => 1,
            _ if setting.scenario.uneven => 1 << director.rng.u32(..6),
            _ => 4,
        };
        let weights: Vec<_> = director.cast.iter().map(weight).collect();
        Arc::new_cyclic(|world| {
            let supervised = [0, 1].map(|machine| {
                disks[machine].supervised(Arc::new(Gate { world: world.clone(), machine }))
            });
            Self {
                launcher: Launcher::new(Machines::new(&setting.scenario, disks, supervised)),
                is_stopped: true.into(),
                director: Mutex::new(director),
                running: Mutex::new(weights.iter().map(|_| None).collect()),
                weights,
                failure: Mutex::default(),
            }
        })
    }

    /// Steps until nobody has work, even when time has passed.
    fn come_to_rest(&self) -> Result<(), Fault> {
        let mut waiting_since = None;
        for _ in 0..MAX_STEPS {
            self.audit()?;
            let waiting = waiting_since == Some(self.director.lock().happenings);
            self.launcher.machines.clock.let_time_pass(waiting);
            if self.bring_upheaval(false)? {
                continue;
            }
            match self.choose() {
                Some(index) => self.step(index)?,
                None if waiting && self.bring_upheaval(true)? => {}
                None if waiting => return Ok(()),
                None => {
                    let director = &mut *self.director.lock();
                    director.stir();
                    waiting_since = Some(director.happenings);
                }
            }
        }
        Err(violation("the stages never come to rest"))
    }

    /// Returns whether one was due.
    fn bring_upheaval(&self, is_at_rest: bool) -> Result<bool, Fault> {
        let (machines, mut operator) = (&self.launcher.machines, self.launcher.operator.lock());
        let Some(what) = operator.take_due_upheaval(machines, is_at_rest) else { return Ok(false) };
        {
            let director = &mut *self.director.lock();
            director.trace(format_args!("everything stops for {what:?}"));
            director.stop_all();
            if director.rng.bool() {
                director.cut_power(0);
            }
        }
        self.reap();
        operator.undergo(what, machines)?;
        self.is_stopped.store(operator.is_at_work(), SeqCst);
        Ok(true)
    }

    /// Not after each power loss, since it recovers the logs, which the stages must get to do too.
    fn audit(&self) -> Result<(), Fault> {
        let director = &mut *self.director.lock();
        for (machine, disk) in self.launcher.machines.disks.iter().enumerate() {
            if std::mem::take(&mut director.rebooted[machine])
                && !self.is_stopped.load(SeqCst)
                // A queue that is half made or half deleted has logs that nobody reads.
                && self.launcher.machines.scenario.upheavals.is_empty()
                && director.rng.u8(..4) == 0
            {
                director.trace(format_args!("the logs of machine {machine} are read through"));
                audit::logs(disk)?;
            }
        }
        Ok(())
    }

    fn choose(&self) -> Option<usize> {
        let director = &mut *self.director.lock();
        let set_up = !self.is_stopped.load(SeqCst);
        let ready = |index: &usize| {
            let member = &director.cast[*index];
            let its_time = (member.actor == Actor::Operator) != set_up;
            its_time && !member.quiet && !director.working.contains(index)
        };
        let ready: Vec<_> = (0..director.cast.len()).filter(ready).collect();
        let total: u32 = ready.iter().map(|&index| self.weights[index]).sum();
        let mut draw = director.rng.u32(..total.max(1));
        ready.into_iter().find(|&index| {
            let chosen = draw < self.weights[index];
            draw = draw.saturating_sub(self.weights[index]);
            chosen
        })
    }

    fn preempt(&self) {
        let Some(every) = self.launcher.machines.scenario.preempt_every else { return };
        let steps = {
            let director = &mut *self.director.lock();
            if director.working.len() != 1 || director.rng.u32(..every) > 0 {
                return;
            }
            [1, 1, 3, 12][director.rng.usize(..4)]
        };
        for step in 0..steps {
            let alive = self.director.lock().is_alive() && self.failure.lock().is_none();
            let Some(index) = alive.then(|| self.choose()).flatten() else { return };
            self.director.lock().counts.add(Count::Preemptions, (step == 0).into());
            if let Err(failure) = self.step(index) {
                *self.failure.lock() = Some(failure);
            }
        }
    }

    /// A process that fails is dropped, and opened at its next step.
    fn step(&self, index: usize) -> Result<(), Fault> {
        let (actor, mut rng, before) = {
            let director = &mut *self.director.lock();
            director.working.push(index);
            (director.cast[index].actor, director.rng.fork(), director.happenings)
        };
        let open = self.running.lock()[index].take();
        if open.is_none() {
            self.director.lock().cast[index].hurt = false;
        }
        let open = open.map_or_else(|| self.launcher.open(actor, &mut rng), Ok);
        let outcome = open.and_then(|mut running| {
            self.director.lock().cast[index].shortcuts = Shortcuts::default();
            let step = running()?;
            let stops = self.launcher.machines.scenario.fickle && rng.u8(..8) == 0;
            Ok((step, (!stops).then_some(running)))
        });
        let outcome = outcome.map(|(step, running)| {
            self.running.lock()[index] = running;
            step
        });
        self.conclude(index, outcome, before)?;
        self.reap();
        self.failure.lock().take().map_or(Ok(()), Err)
    }

    /// Only a fault may make a step fail, and then in a way that `tjnl run` tries again by itself.
    /// Only an upheaval may make it report a gap.
    fn conclude(
        &self,
        index: usize,
        outcome: Result<Step, Fault>,
        happenings_before: u64,
    ) -> Result<(), Fault> {
        let director = &mut *self.director.lock();
        let actor = director.cast[index].actor;
        director.trace(format_args!("{actor:?}: {:?}", outcome.as_ref().map_err(Fault::to_string)));
        director.working.pop();
        let (machines, operator) = (&self.launcher.machines, &self.launcher.operator);
        if actor == Actor::Operator {
            self.is_stopped.store(operator.lock().is_at_work(), SeqCst);
            if machines.scenario.interrupted_start && operator.lock().is_about_to_start_capture() {
                director.interrupt_the_start();
            }
        }
        let member = &mut director.cast[index];
        member.recovering = outcome.is_err();
        let happened = match outcome {
            Ok(step) => {
                director.counts.add(Count::Blocked, (step == Step::Blocked).into());
                std::mem::take(&mut member.shortcuts).count(actor, &mut director.counts);
                // What others did while it was held up may have come too late for it to see.
                member.quiet = director.happenings == happenings_before;
                step == Step::Progress
            }
            Err(fault) if member.dead || member.hurt && fault.kind() == FaultKind::Transient => {
                true
            }
            Err(fault) if operator.lock().answer_gap(actor, &fault, machines) => {
                director.stop_all();
                self.is_stopped.store(true, SeqCst);
                true
            }
            Err(fault) => {
                let how = if member.hurt { "for good" } else { "with no fault of the disk" };
                return Err(violation(format!("{actor:?} fails {how}: {fault}")));
            }
        };
        if happened {
            director.stir();
        }
        director.end_step();
        Ok(())
    }

    /// Drops the dead, whose last words reach no disk.
    fn reap(&self) {
        for index in 0..self.weights.len() {
            let actor = {
                let director = &mut *self.director.lock();
                if !director.cast[index].dead || director.working.contains(&index) {
                    continue;
                }
                director.working.push(index);
                director.cast[index].actor
            };
            let running = self.running.lock()[index].take();
            drop(running);
            self.launcher.forget(actor);
            let director = &mut *self.director.lock();
            director.working.pop();
            director.stir();
            let member = &mut director.cast[index];
            member.dead = false;
            member.recovering = actor != Actor::Operator || self.is_stopped.load(SeqCst);
        }
    }
}
