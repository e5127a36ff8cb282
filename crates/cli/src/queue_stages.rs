//! Transmission, receiving and sweeping, as stages of a run.

use std::time::{Duration, Instant};

use anyhow::Result;
use tjnl_model::stage::{Stage, Step, Wait};
use tjnl_model::{Fault, FaultKind};
use tjnl_pipeline::{Pipeline, Role, Stop};
use tjnl_queue::transfer::{self, Origin, Transmitter};
use tjnl_queue::{Destination, Kind, Manager, Queue};

use crate::config::Reception;
use crate::stores::Location;
use crate::system::System;
use crate::vitals::StageId;

impl System {
    /// Adds each persistent transmit queue that exists now, and the `[[receive]]` sections. A store
    /// that is down must not hold capture up, so its transmit queues then come by a `restart`.
    pub(crate) fn add_transfers<'a>(
        &'a self,
        pipeline: &mut Pipeline<'a>,
        restart: &Stop,
    ) -> Result<()> {
        let queues = match self.queues.queues().map_err(Fault::from) {
            Err(fault) if fault.kind() == FaultKind::Transient => {
                self.await_store(pipeline, restart.clone());
                Vec::new()
            }
            queues => queues?,
        };
        for queue in queues {
            let Some(to) = forwarded_to(&queue) else { continue };
            let stage = StageId::transmit(queue.name.as_str(), to);
            let gauge = self.queue_gauge(&stage);
            self.add_stage(pipeline, stage, gauge, move || {
                let transmitter = Transmitter::open(&self.queues, queue.name.as_str())?
                    .origin(self.origin_of(queue.name.as_str())?);
                Ok(Box::new(Transmission {
                    transmitter,
                    idle: false,
                    finishing: false,
                    goal: None,
                }))
            });
        }
        for reception in &self.config.queues.receptions {
            let open = move || self.receiver(reception).map_err(Fault::from);
            self.add_stage(pipeline, StageId::receive(reception), None, open);
        }
        Ok(())
    }

    /// Adds the sweeper. A store in a directory needs none: it deletes as messages are consumed.
    pub(crate) fn add_sweeper<'a>(&'a self, pipeline: &mut Pipeline<'a>) {
        if let Some(Location::Postgres(_)) = self.config.queues.store {
            self.add_stage(pipeline, StageId::sweep(), None, || {
                let (queues, every) = (self.queues.clone(), self.config.queues.sweep_every);
                Ok(Box::new(Sweeper { queues, every, swept: None }))
            });
        }
    }

    /// This system, if it distributes to the queue.
    fn origin_of(&self, queue: &str) -> Result<Option<Origin>, Fault> {
        if !self.distributes_to(queue) {
            return Ok(None);
        }
        let system = self.config.system.to_string();
        Ok(self.journal()?.map(|journal| Origin { system, id: journal.id() }))
    }

    /// Adds a stage that waits for the queue store, and requests `restart` if that has queues to transmit.
    fn await_store<'a>(&'a self, pipeline: &mut Pipeline<'a>, restart: Stop) {
        pipeline.add(Role::Transmit, "queue store", move || {
            let queues = self.queues.queues()?;
            if queues.iter().any(|queue| forwarded_to(queue).is_some()) {
                tracing::info!("the queue store is back; starting again, with its transmit queues");
                restart.request();
            }
            Ok(Box::new(Nothing))
        });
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
        Err(crate::stores::invalid(crate::exit::not_built("nats")))
    }
}

/// Where `tjnl run` transmits a queue to, if it does.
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

struct Sweeper {
    queues: Manager,
    every: Duration,
    swept: Option<Instant>,
}

impl Stage for Sweeper {
    fn step(&mut self) -> Result<Step, Fault> {
        if self.swept.is_none_or(|swept| swept.elapsed() >= self.every) {
            if self.queues.sweep()? {
                return Ok(Step::Progress);
            }
            self.swept = Some(Instant::now());
        }
        Ok(Step::Idle)
    }

    fn flush(&mut self) {
        self.swept = None;
    }
}
