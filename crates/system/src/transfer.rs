//! Transmission and receiving, as stages of a run.

use std::time::Duration;

use tjnl_model::stage::{Stage, Step, Wait};
use tjnl_model::{Fault, FaultKind};
use tjnl_pipeline::Stop;
use tjnl_queue::transfer::{self, Origin, Transmitter};
use tjnl_queue::{Destination, Kind, Queue};

use crate::config::Reception;
use crate::stage::Opener;
use crate::stage_id::StageId;
use crate::system::System;

impl System {
    /// A stage for each persistent transmit queue that exists now, and for each reception. A store
    /// that is down must not hold capture up, so its transmit queues then come by a `restart`.
    pub(crate) fn transfer_stages(&self, restart: &Stop) -> Result<Vec<Opener>, Fault> {
        let mut stages = match self.queues.queues().map_err(Fault::from) {
            Err(fault) if fault.kind() == FaultKind::Transient => {
                vec![self.wait_for_store(restart.clone())]
            }
            queues => queues?.iter().filter_map(|queue| self.transmission(queue)).collect(),
        };
        for reception in self.config.queues.receptions.clone() {
            let (system, id) = (self.clone(), StageId::receive(&reception));
            stages.push(Opener::new(id, move || Ok(system.receiver(&reception)?)));
        }
        Ok(stages)
    }

    fn transmission(&self, queue: &Queue) -> Option<Opener> {
        let (system, name) = (self.clone(), queue.name.to_string());
        let id = StageId::transmit(&name, forwarded_to(queue)?);
        let backlog = self.queue_backlog(&name);
        let open = move || {
            let transmitter =
                Transmitter::open(&system.queues, &name)?.origin(system.origin_of(&name)?);
            let stage = Transmission { transmitter, idle: false, finishing: false, goal: None };
            Ok(Box::new(stage) as _)
        };
        Some(Opener::new(id, open).backlog(backlog))
    }

    /// This system, if it distributes to the queue.
    fn origin_of(&self, queue: &str) -> Result<Option<Origin>, Fault> {
        if !self.distributes_to(queue) {
            return Ok(None);
        }
        let system = self.config.system.to_string();
        Ok(self.journal()?.map(|journal| Origin { system, id: journal.id() }))
    }

    /// A stage that opens once the queue store is up, and requests `restart` if that has queues to
    /// transmit.
    fn wait_for_store(&self, restart: Stop) -> Opener {
        let queues = self.queues.clone();
        let open = move || {
            if queues.queues()?.iter().any(|queue| forwarded_to(queue).is_some()) {
                tracing::info!("the queue store is back; starting again, with its transmit queues");
                restart.request();
            }
            Ok(Box::new(Nothing) as _)
        };
        Opener::new(StageId::queue_store(), open).unrecorded()
    }

    #[cfg(feature = "nats")]
    fn receiver(&self, reception: &Reception) -> tjnl_queue::Result<Box<dyn Stage>> {
        let Reception { queue, address, remote_queue, keep, abandon } = reception;
        let broker = crate::addresses::broker(&self.queues.address(address.as_str())?)?;
        self.queues.ensure_local(queue.as_str())?;
        let remote = tjnl_queue::Name::new(remote_queue.as_str())?;
        let receiver =
            tjnl_queue_nats::Receiver::open(&broker, &remote, &self.queues, queue.as_str())?;
        let receiver = receiver.system(&tjnl_queue::Name::new(self.config.system.as_str())?);
        Ok(Box::new(Receiving(receiver.keep(*keep).abandon(abandon.clone()))))
    }

    #[cfg(not(feature = "nats"))]
    fn receiver(&self, _: &Reception) -> tjnl_queue::Result<Box<dyn Stage>> {
        Err(crate::stores::invalid(crate::faults::not_built("nats")))
    }
}

/// Where a run transmits a queue to, if it does.
pub(crate) fn forwarded_to(queue: &Queue) -> Option<&Destination> {
    match &queue.kind {
        Kind::Transmit { persistent: true, to } => Some(to),
        _ => None,
    }
}

fn step(result: tjnl_queue::Result<transfer::Step>) -> Result<Step, Fault> {
    Ok(match result? {
        transfer::Step::Progress => Step::Progress,
        transfer::Step::Idle => Step::Idle,
        transfer::Step::Blocked => Step::Blocked,
    })
}

struct Nothing;

impl Stage for Nothing {
    fn step(&mut self) -> Result<Step, Fault> {
        Ok(Step::Idle)
    }
}

struct Transmission {
    transmitter: Transmitter,
    idle: bool,
    finishing: bool,
    /// The queue's end when the stages before it had finished, and whether that has been reached.
    goal: Option<(u64, bool)>,
}

impl Stage for Transmission {
    fn step(&mut self) -> Result<Step, Fault> {
        if self.idle && !self.finishing && self.transmitter.is_quiet() {
            return Ok(Step::Idle);
        }
        let step = step(self.transmitter.step())?;
        self.idle = step == Step::Idle;
        if self.finishing {
            let unsent = self.transmitter.unsent()?;
            let end = self.goal.map_or(unsent.end, |goal| goal.0);
            self.goal = Some((end, unsent.start >= end));
        }
        Ok(step)
    }

    fn caught_up(&self) -> Option<bool> {
        self.goal.map(|goal| goal.1)
    }

    fn wait(&mut self, at_most: Duration) -> Result<Wait, Fault> {
        let waited = self.transmitter.wait(at_most)?;
        Ok(if waited { Wait::Done } else { Wait::PollAfter(at_most) })
    }

    fn flush(&mut self) {
        self.finishing = true;
    }
}

#[cfg(feature = "nats")]
struct Receiving(tjnl_queue_nats::Receiver);

#[cfg(feature = "nats")]
impl Stage for Receiving {
    fn step(&mut self) -> Result<Step, Fault> {
        if self.0.is_quiet() { Ok(Step::Idle) } else { step(self.0.step()) }
    }

    fn caught_up(&self) -> Option<bool> {
        Some(self.0.caught_up())
    }

    fn wait(&mut self, at_most: Duration) -> Result<Wait, Fault> {
        self.0.wait(at_most);
        Ok(Wait::Done)
    }
}
