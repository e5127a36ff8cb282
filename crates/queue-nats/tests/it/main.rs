//! Transfers through a real NATS server.

mod access;
mod cluster;
mod flow;
mod losses;

use tjnl_queue::transfer::{Dialer, Link, Step};
use tjnl_queue::{Address, Manager, MemoryStore, Name, QueueId, Result};
use tjnl_queue_nats::{Broker, Receiver};
use tjnl_testkit::queue_contract::{create_transmit, put, transmit};

struct Through(Broker);

impl Dialer for Through {
    fn manager(&self, _: &Address) -> Result<Manager> {
        unreachable!("these tests have no shared-send queue")
    }

    fn link(&self, _: &Address, queue: &Name, group: QueueId) -> Result<Box<dyn Link>> {
        self.0.link(queue, group)
    }
}

/// A system with the transmit queue `OUT`.
fn sender(broker: &Broker) -> Manager {
    let near = Manager::new(MemoryStore::new()).dialer(Through(broker.clone()));
    create_transmit(&near);
    near
}

/// A system with the local queue `IN`.
fn receiver() -> Manager {
    let far = Manager::new(MemoryStore::new());
    far.ensure_local("in").unwrap();
    far
}

fn send(near: &Manager, script: &str) -> Result<Step> {
    put(&mut *near.producer("out", "s").unwrap(), script);
    transmit(near)
}

fn open(broker: &Broker, far: &Manager) -> Result<Receiver> {
    Receiver::open(broker, &Name::new("q")?, far, "in")
}

fn receive(broker: &Broker, far: &Manager) -> Step {
    let mut receiver = open(broker, far).unwrap();
    std::iter::repeat_with(|| receiver.step().unwrap()).find(|s| *s != Step::Progress).unwrap()
}
