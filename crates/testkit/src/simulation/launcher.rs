//! Starting the processes, each from a `System` of its own.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use tjnl_model::stage::{Stage, Step};
use tjnl_model::{Fault, Remedy};
use tjnl_queue::QueueId;
use tjnl_system::status::HealthLimits;
use tjnl_system::{
    Extent, ExtractOptions, Extracted, Extraction, Format, Limits, Opener, Role, RunOptions, System,
};

use super::actor::Actor;
use super::again::Request;
use super::batch::PartsEncoder;
use super::machines::{INTERVAL, Machines, SimClock};
use super::operator::Operator;
use super::queues::{source_queue, target_queue};
use super::scenario::{Route, Way};
use super::violation;

/// An open process. A call is a step.
pub(super) type Running = Box<dyn FnMut() -> Result<Step, Fault> + Send>;

/// Starts processes.
pub(super) struct Launcher {
    pub(super) machines: Arc<Machines>,
    pub(super) operator: Arc<Mutex<Operator>>,
    /// The stages of the distributors' process, while it lives.
    distributions: Mutex<Option<Arc<[Mutex<Opener>]>>>,
    deleted: Arc<Mutex<Vec<QueueId>>>,
}

fn running(mut stage: Box<dyn Stage>) -> Running {
    Box::new(move || stage.step())
}

fn format(route: &Route) -> Format {
    if route.parts { Format::encoded_by(|| PartsEncoder) } else { Format::default() }
}

fn stages(system: &System, role: Role) -> Result<Vec<Opener>, Fault> {
    system.stages(&RunOptions::default().only([role]))
}

/// Opens the stage in this role that has this queue.
fn open(system: &System, role: Role, queue: Option<&str>) -> Result<Running, Fault> {
    let mut stages = stages(system, role)?;
    // Where the queue store is down, the one stage that waits for it has no queue.
    let is_wanted =
        |stage: &&mut Opener| stage.id().queue.as_deref().is_none_or(|it| Some(it) == queue);
    let stage = stages.iter_mut().find(is_wanted).ok_or_else(|| violation("a stage is missing"))?;
    let has_queue = stage.id().queue.as_deref() == queue;
    match stage.open()? {
        stage if has_queue => Ok(running(stage)),
        _ => open(system, role, queue),
    }
}

impl Launcher {
    pub(super) fn new(machines: Machines) -> Self {
        Self {
            operator: Arc::new(Mutex::new(Operator::new(&machines.scenario.upheavals))),
            machines: Arc::new(machines),
            distributions: Mutex::default(),
            deleted: Arc::default(),
        }
    }

    /// Drops what a dead process had in memory.
    pub(super) fn forget(&self, actor: Actor) {
        self.distributions.lock().take_if(|_| matches!(actor, Actor::Distribute(_)));
    }

    pub(super) fn open(&self, actor: Actor, rng: &mut Rng) -> Result<Running, Fault> {
        let machines = self.machines.clone();
        Ok(match actor {
            Actor::Operator => {
                let (operator, mut rng) = (self.operator.clone(), rng.fork());
                Box::new(move || operator.lock().work(&machines, &mut rng).map(|()| Step::Progress))
            }
            Actor::Capture => {
                // Its time always passes, so that it closes the source when the journal stays full.
                let clock = Arc::new(SimClock::running());
                let system = machines.system_with_clock(0, machines.config(rng)?, clock)?;
                open(&system, Role::Capture, None)?
            }
            Actor::Distribute(route) => running(self.distributions(rng)?[route].lock().open()?),
            Actor::Transmit(route) => {
                let system = machines.system(0, machines.config(rng)?)?;
                open(&system, Role::Transmit, Some(&source_queue(route)))?
            }
            Actor::Extract(route) => self.extraction(route, rng)?,
            Actor::Watch(route) => {
                Box::new(move || machines.watcher(route).lock().visit().map(|()| Step::Idle))
            }
            Actor::Again(route) => self.requests(route, rng.fork())?,
            Actor::Monitor(machine) => {
                let config =
                    if machine == 0 { machines.config(rng) } else { machines.bare_config() };
                let system = machines.system(machine, config?)?;
                Box::new(move || {
                    machines.queues.tend(machine)?;
                    system.status(&HealthLimits::default()).map(|_| Step::Idle)
                })
            }
            Actor::Delete => self.deletions(),
        })
    }

    fn distributions(&self, rng: &mut Rng) -> Result<Arc<[Mutex<Opener>]>, Fault> {
        if let Some(stages) = self.distributions.lock().clone() {
            return Ok(stages);
        }
        let system = self.machines.system(0, self.machines.config(rng)?)?;
        let stages = stages(&system, Role::Distribute)?.into_iter().map(Mutex::new).collect();
        Ok(self.distributions.lock().get_or_insert(stages).clone())
    }

    fn extraction(&self, index: usize, rng: &mut Rng) -> Result<Running, Fault> {
        let machines = &self.machines;
        let (route, tuning) = (machines.scenario.routes[index], machines.tuning(index, rng));
        let (name, watcher) = (target_queue(index, &route), machines.watcher(index));
        let mut extraction = Extraction::new(name.parse()?, &watcher.lock().dir, format(&route));
        extraction.whole = route.whole;
        extraction.every = if tuning.patient { INTERVAL } else { Duration::ZERO };
        let mut config =
            if route.way == Way::Local { machines.config(rng) } else { machines.bare_config() }?;
        config.limits = Limits::default().max_messages(tuning.max_batch_messages)?;
        if !route.named {
            config.extractions.push(extraction);
            return open(&machines.system(route.machine(), config)?, Role::Extract, Some(&name));
        }
        let (system, mut rng) = (machines.system(route.machine(), config)?, rng.fork());
        Ok(Box::new(move || {
            let file = Extent::OneBatch(watcher.lock().next_name());
            let mut options = ExtractOptions::new(file, extraction.format.clone());
            options.whole = extraction.whole;
            let extracted = match system.extract(&extraction.queue, &options, |_| Ok(())) {
                Err(fault) if fault.remedies().contains(&Remedy::ResolveAsDelivered) => {
                    options.resolve = Some(watcher.lock().resolve(&fault.to_string(), &mut rng)?);
                    system.extract(&extraction.queue, &options, |_| Ok(()))
                }
                extracted => extracted,
            };
            Ok(if extracted? == Extracted::Batches { Step::Progress } else { Step::Idle })
        }))
    }

    fn requests(&self, index: usize, mut rng: Rng) -> Result<Running, Fault> {
        let (machines, route) = (self.machines.clone(), self.machines.scenario.routes[index]);
        let system = machines.system(route.machine(), machines.bare_config()?)?;
        let (queue, format) = (target_queue(index, &route).parse()?, format(&route));
        Ok(Box::new(move || {
            let must_retain = &|| machines.must_retain();
            let request = Request { system: &system, queue: &queue, format: &format, must_retain };
            machines.requesters[index].ask(&request, &mut rng).map(|()| Step::Idle)
        }))
    }

    fn deletions(&self) -> Running {
        let (queues, deleted) = (self.machines.queues.clone(), self.deleted.clone());
        let (wanted, mut fresh) = (self.machines.scenario.deletions as usize, true);
        Box::new(move || {
            let so_far = deleted.lock().clone();
            // A new process looks in any case, to see whether a deleted queue has come back.
            if std::mem::take(&mut fresh) || so_far.len() < wanted {
                let id = queues.make_scratch(&so_far)?;
                if so_far.len() < wanted {
                    queues.use_and_delete_scratch()?;
                    deleted.lock().push(id);
                    return Ok(Step::Progress);
                }
            }
            Ok(Step::Idle)
        })
    }
}
