//! Transmission, receiving and sweeping, as stages of a run.

use std::time::{Duration, Instant};

use anyhow::Result;
use tjnl_model::stage::{Stage, Step, Wait};
use tjnl_model::{Fault, FaultKind};
use tjnl_pipeline::{Pipeline, Role};
use tjnl_queue::transfer::{self, Transmitter};
use tjnl_queue::{Kind, Manager, Queue};

use crate::config::Reception;
use crate::signals;
use crate::stores::{self, Location, fault};
use crate::system::System;

impl System {
    /// Adds each persistent transmit queue that exists now, and the `[[receive]]` sections.
    pub(crate) fn add_transfers<'a>(
        &'a self,
        pipeline: &mut Pipeline<'a>,
        once: bool,
    ) -> Result<()> {
        for Queue { name, kind, .. } in self.await_queues(once)? {
            if let Kind::Transmit { persistent: true, to } = kind {
                let title = format!("transmission of {name} to {}", to.address);
                pipeline.add(Role::Transmit, title, move || {
                    let transmitter =
                        Transmitter::open(&self.queues, name.as_str()).map_err(fault)?;
                    Ok(Box::new(Transmission {
                        transmitter,
                        idle: false,
                        finishing: false,
                        goal: None,
                    }))
                });
            }
        }
        for reception in &self.config.queues.receptions {
            let title =
                format!("receiving of {} from {}", reception.remote_queue, reception.address);
            pipeline.add(Role::Transmit, title, move || self.receiver(reception).map_err(fault));
        }
        Ok(())
    }

    /// Adds the sweeper. A store in a directory needs none: it deletes as messages are consumed.
    pub(crate) fn add_sweeper<'a>(&'a self, pipeline: &mut Pipeline<'a>) {
        if let Some(Location::Postgres(_)) = self.config.queues.store {
            pipeline.add(Role::Sweep, "sweeper", || {
                let (queues, every) = (self.queues.clone(), self.config.queues.sweep_every);
                Ok(Box::new(Sweeper { queues, every, swept: None }))
            });
        }
    }

    /// The queues. A run that does not end by itself waits for a store that is down.
    fn await_queues(&self, once: bool) -> Result<Vec<Queue>> {
        let mut queues = Vec::new();
        loop {
            let mut pipeline = Pipeline::new(signals::stop());
            pipeline.add(Role::Transmit, "queue store", || {
                queues = self.queues.queues().map_err(fault)?;
                Ok(Box::new(Nothing))
            });
            match pipeline.run_once() {
                Err(failure) if !once && failure.fault.kind() == FaultKind::Transient => {}
                Err(failure) => return Err(failure.fault.into()),
                Ok(_) => return Ok(queues),
            }
        }
    }

    #[cfg(feature = "nats")]
    fn receiver(&self, reception: &Reception) -> tjnl_queue::Result<Box<dyn Stage>> {
        let Reception { queue, address, remote_queue, keep, abandon } = reception;
        let broker = stores::broker(&self.queues.address(address.as_str())?)?;
        self.queues.ensure_local(queue.as_str())?;
        let remote = tjnl_queue::Name::new(remote_queue.as_str())?;
        let receiver =
            tjnl_queue_nats::Receiver::open(&broker, &remote, &self.queues, queue.as_str())?;
        Ok(Box::new(Receiving(receiver.keep(*keep).abandon(abandon.clone()))))
    }

    #[cfg(not(feature = "nats"))]
    fn receiver(&self, _: &Reception) -> tjnl_queue::Result<Box<dyn Stage>> {
        Err(stores::not_built("nats"))
    }
}

fn step(result: tjnl_queue::Result<transfer::Step>) -> Result<Step, Fault> {
    Ok(match result.map_err(fault)? {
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
            let unsent = self.transmitter.unsent().map_err(fault)?;
            let end = self.goal.map_or(unsent.end, |goal| goal.0);
            self.goal = Some((end, unsent.start >= end));
        }
        Ok(step)
    }

    fn caught_up(&self) -> Option<bool> {
        self.goal.map(|goal| goal.1)
    }

    fn wait(&mut self, at_most: Duration) -> Result<Wait, Fault> {
        let waited = self.transmitter.wait(at_most).map_err(fault)?;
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
            if self.queues.sweep().map_err(fault)? {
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
