//! Decides what becomes of each file operation, and knows who is dead.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash};
use std::path::Path;

use fastrand::Rng;
use tjnl_fs::{Action, SimFs, Verdict};

use super::actor::Actor;
use super::case::Setting;
use super::counts::{Count, Counts};
use super::machines::JOURNAL_DIR;
use super::shortcuts::Shortcuts;
use super::trouble::{Counting, Incident, Trouble};
use super::{Options, Site};

pub(super) struct Director {
    pub(super) rng: Rng,
    pub(super) counts: Counts,
    pub(super) cast: Vec<Member>,
    /// Who is at work. One that is held up lies below the one that runs meanwhile.
    pub(super) working: Vec<usize>,
    /// Machines that have lost power, and whose logs have not been read through since.
    pub(super) rebooted: [bool; 2],
    /// Counts what may give a quiet process work.
    pub(super) happenings: u64,
    pub(super) operations: Vec<Operation>,
    pub(super) digest: DefaultHasher,
    options: Options,
    troubled_setup: bool,
    disks: [SimFs; 2],
    incidents: VecDeque<Incident>,
    later_seed: Option<u64>,
    lasting: Option<Lasting>,
    /// The operations until a machine empties its cache.
    evictions: [Option<u32>; 2],
}

pub(super) struct Member {
    pub(super) actor: Actor,
    /// The machines whose disks its process uses.
    machines: [bool; 2],
    pub(super) dead: bool,
    /// An operation has failed since it was opened.
    pub(super) hurt: bool,
    pub(super) recovering: bool,
    /// Its last step found nothing to do, and nothing has happened since.
    pub(super) quiet: bool,
    pub(super) shortcuts: Shortcuts,
}

/// A file operation, as a sweep needs to know it.
pub(super) struct Operation {
    pub(super) actor: Actor,
    pub(super) action: Action,
    pub(super) in_recovery: bool,
}

struct Lasting {
    trouble: Trouble,
    machine: usize,
    steps: u32,
}

impl Director {
    pub(super) fn new(setting: &Setting, disks: &[SimFs; 2], options: &Options) -> Self {
        let member = |actor: Actor| {
            let machines = actor.machines(&setting.scenario);
            let (dead, hurt, recovering, quiet, shortcuts) = Default::default();
            Member { actor, machines, dead, hurt, recovering, quiet, shortcuts }
        };
        Self {
            rng: Rng::with_seed(setting.seeds[0]),
            counts: Counts::default(),
            cast: Actor::all(&setting.scenario).into_iter().map(member).collect(),
            working: Vec::new(),
            rebooted: [false; 2],
            happenings: 0,
            operations: Vec::new(),
            digest: DefaultHasher::new(),
            options: options.clone(),
            troubled_setup: setting.scenario.troubled_setup,
            disks: disks.clone(),
            incidents: setting.incidents.iter().copied().collect(),
            later_seed: Some(setting.seeds[1]),
            lasting: None,
            evictions: [None; 2],
        }
    }

    /// Whether the one at work lives. Nobody is at work while a finished run is taken apart.
    pub(super) fn is_alive(&self) -> bool {
        self.working.last().is_some_and(|&index| !self.cast[index].dead)
    }

    pub(super) fn decide(&mut self, machine: usize, action: Action, path: &Path) -> Verdict {
        let Some(&index) = self.working.last().filter(|_| self.is_alive()) else {
            return Verdict::Refuse;
        };
        if action == Action::Wait {
            // Whoever has the lock is held up beneath it, so it dies waiting.
            self.kill(index);
            return Verdict::Refuse;
        }
        self.record(index, action, path);
        let lasting = self.lasting.as_ref().filter(|lasting| lasting.machine == machine);
        let failed = lasting.and_then(|lasting| lasting.trouble.verdict(action));
        let failed = failed.or_else(|| self.strike(index, machine, action));
        self.cast[index].hurt |= failed.is_some();
        self.mind_cache(machine, action, failed);
        let skipped = self.leaves_out(action);
        let verdict = failed.unwrap_or(if skipped { Verdict::SkipSync } else { Verdict::Proceed });
        let (number, actor) = (self.counts.get(Count::Operations) - 1, self.cast[index].actor);
        self.trace(format_args!(
            "{number} {actor:?} {} {machine}:{path:?} {verdict:?}",
            Shown(action)
        ));
        verdict
    }

    /// Lets a lasting error run its course. It may take a restart of the machine to end it.
    pub(super) fn end_step(&mut self) {
        let over = |lasting: &mut Lasting| {
            lasting.steps -= 1;
            lasting.steps == 0
        };
        if let Some(Lasting { machine, .. }) = self.lasting.take_if(over) {
            self.trace(format_args!("the disk of machine {machine} works again"));
            if self.rng.u8(..3) == 0 {
                self.counts.add(Count::PowerLosses, 1);
                self.cut_power(machine);
            }
        }
    }

    pub(super) fn stop_faults(&mut self) {
        self.incidents.clear();
        self.lasting = None;
    }

    pub(super) fn cut_power(&mut self, machine: usize) {
        self.trace(format_args!("machine {machine} loses power"));
        self.disks[machine].power_loss();
        self.rebooted[machine] = true;
        self.lasting.take_if(|lasting| lasting.machine == machine);
        self.cast.iter_mut().for_each(|member| member.dead |= member.machines[machine]);
    }

    /// Stops every process for the operator, whose commands get faults of their own.
    pub(super) fn stop_all(&mut self) {
        self.cast.iter_mut().for_each(|member| member.dead = true);
        self.lasting = None;
        self.troubled_setup = true;
        for _ in 0..self.rng.u8(..4) {
            self.incidents.push_front(Incident::random(&mut self.rng, 30));
        }
    }

    /// Kills the operator at some point of starting capture, and cuts the power some time later.
    pub(super) fn interrupt_the_start(&mut self) {
        self.troubled_setup = true;
        for (trouble, within) in [(Trouble::PowerLoss, 120), (Trouble::Kill, 40)] {
            let after = self.rng.u64(..within);
            self.incidents.push_front(Incident { after, counting: Counting::Changes, trouble });
        }
    }

    pub(super) fn stir(&mut self) {
        self.happenings += 1;
        self.cast.iter_mut().for_each(|member| member.quiet = false);
    }

    pub(super) fn trace(&self, line: std::fmt::Arguments<'_>) {
        if self.options.trace {
            println!("{:indent$}{line}", "", indent = 4 * self.working.len().saturating_sub(1));
        }
    }

    fn record(&mut self, index: usize, action: Action, path: &Path) {
        self.counts.add(Count::Operations, 1);
        self.cast[index].shortcuts.note(action, path);
        match action {
            Action::Sync(at) => _ = self.counts.syncs.insert(Site::from(at)),
            Action::Write(_) if path.ends_with("spill") => self.counts.add(Count::Spills, 1),
            Action::Remove if path.extension().is_some_and(|extension| extension == "seg") => {
                let of_journal = path.starts_with(JOURNAL_DIR);
                let count = if of_journal { Count::JournalSegments } else { Count::QueueSegments };
                self.counts.add(count, 1);
            }
            _ => {}
        }
        // A step that is idle or blocked can still make room in the journal, or let another do so.
        let makes_room = action == Action::Remove || action.changes() && path.ends_with("mark");
        if makes_room && path.starts_with(JOURNAL_DIR) {
            self.stir();
        }
        if self.options.record {
            let Member { actor, recovering, .. } = self.cast[index];
            (index, action, path).hash(&mut self.digest);
            self.operations.push(Operation { actor, action, in_recovery: recovering });
        }
    }

    fn strike(&mut self, index: usize, machine: usize, action: Action) -> Option<Verdict> {
        let Member { actor, recovering, .. } = self.cast[index];
        let exposed = self.lasting.is_none() && (actor != Actor::Operator || self.troubled_setup);
        let incident = self.incidents.front_mut().filter(|_| exposed)?;
        let counts = match incident.counting {
            Counting::All => true,
            Counting::Changes => action.changes(),
            Counting::Recovery => recovering || !self.cast.iter().any(|member| member.recovering),
        };
        if incident.after > 0 || !counts {
            incident.after -= u64::from(counts);
            return None;
        }
        let (trouble, verdict) = (incident.trouble, incident.trouble.verdict(action)?);
        self.incidents.pop_front();
        if let Some(seed) = self.later_seed.take() {
            self.rng.seed(seed);
            self.disks.iter().for_each(|disk| disk.reseed(self.rng.u64(..)));
        }
        self.trace(format_args!("{trouble:?} strikes"));
        self.counts.add(Count::InRecovery, recovering.into());
        let count = match trouble {
            Trouble::Kill => {
                self.kill(index);
                Count::Kills
            }
            Trouble::PowerLoss => {
                self.cut_power(machine);
                Count::PowerLosses
            }
            _ if trouble.lasts() => {
                self.lasting = Some(Lasting { trouble, machine, steps: self.rng.u32(2..10) });
                Count::LastingErrors
            }
            _ => Count::Errors,
        };
        self.counts.add(count, 1);
        Some(verdict)
    }

    /// The lack of some syncs shows only for a few operations, so the next fault is often moved there.
    fn leaves_out(&mut self, action: Action) -> bool {
        let (Action::Sync(at), Some(site)) = (action, &self.options.without) else { return false };
        if site.is(at)
            && let Some(next) = self.incidents.front_mut()
            && self.rng.u8(..4) == 0
        {
            let (counting, trouble) = (Counting::Changes, Trouble::PowerLoss);
            *next = Incident { after: self.rng.u64(..5), counting, trouble };
        }
        site.is(at) && !self.options.control
    }

    fn kill(&mut self, index: usize) {
        let actor = self.cast[index].actor;
        self.cast.iter_mut().for_each(|member| member.dead |= member.actor.shares_process(actor));
    }

    /// What a failed sync has dropped can be read only until the kernel wants the memory.
    fn mind_cache(&mut self, machine: usize, action: Action, failed: Option<Verdict>) {
        let eviction = &mut self.evictions[machine];
        if matches!(action, Action::Sync(_)) && failed.is_some_and(|v| v != Verdict::Refuse) {
            *eviction = eviction.or(self.rng.bool().then(|| self.rng.u32(..120)));
        } else if eviction.take_if(|left| *left == 0).is_some() {
            self.trace(format_args!("machine {machine} empties its cache"));
            self.counts.add(Count::Evictions, 1);
            self.disks[machine].evict();
        } else if let Some(left) = eviction {
            *left -= 1;
        }
    }
}

struct Shown(Action);

impl std::fmt::Display for Shown {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 {
            Action::Sync(at) => write!(f, "Sync({})", Site::from(at)),
            action => write!(f, "{action:?}"),
        }
    }
}
