//! The queue stores of the two machines, and what an operator does to them.

use std::sync::Arc;
use std::time::SystemTime;

use tjnl_fs::SimFs;
use tjnl_model::Fault;
use tjnl_queue::transfer::Dialer;
use tjnl_queue::{
    Address, Attributes, Destination, ErrorKind, Kind, Manager, Message, Name, QueueId, Result,
    Retention,
};
use tjnl_queue_file::FileStore;

use super::scenario::{Route, Scenario, Way};
use super::timeless::Timeless;
use super::violation;

pub(super) const QUEUES_DIR: &str = "/state/system/store/queues";
const SCRATCH_DIR: &str = "/scratch/queues";
const SCRATCH: &str = "SCRATCH";

#[derive(Clone)]
pub(super) struct Queues {
    disks: [SimFs; 2],
    segment_bytes: u64,
    retention: Retention,
    clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
}

/// The queue that a route is distributed to.
pub(super) fn source_queue(index: usize) -> String {
    format!("Q{index}")
}

/// The queue that a route is extracted from.
pub(super) fn target_queue(index: usize, route: &Route) -> String {
    if route.way == Way::Local { source_queue(index) } else { format!("IN{index}") }
}

impl Dialer for Queues {
    fn manager(&self, _: &Address) -> Result<Manager> {
        Ok(self.manager(1))
    }
}

impl Queues {
    pub(super) fn new(
        disks: &[SimFs; 2],
        scenario: &Scenario,
        clock: impl Fn() -> SystemTime + Send + Sync + 'static,
    ) -> Self {
        let Scenario { segment_bytes, retention, .. } = *scenario;
        Self { disks: disks.clone(), segment_bytes, retention, clock: Arc::new(clock) }
    }

    /// The same stores, through other handles on their disks.
    pub(super) fn on(&self, disks: &[SimFs; 2]) -> Self {
        Self { disks: disks.clone(), ..self.clone() }
    }

    pub(super) fn manager(&self, machine: usize) -> Manager {
        self.store(machine, QUEUES_DIR).dialer(self.clone())
    }

    /// Makes what is missing.
    pub(super) fn set_up(&self, routes: &[Route]) -> Result<()> {
        let far = Name::new("FAR")?;
        if routes.iter().any(|route| route.way != Way::Local) {
            self.manager(0).set_address(&Address::new(far.clone(), QUEUES_DIR))?;
        }
        for (index, route) in routes.iter().enumerate() {
            let (source, target) = (source_queue(index), target_queue(index, route));
            let to = Destination { address: far.clone(), queue: Name::new(&target)? };
            let local = Kind::Local { persistent: true };
            let (sending, receiving) = match route.way {
                Way::Local => (None, local),
                Way::Transmit => (Some(Kind::Transmit { persistent: true, to }), local),
                Way::Shared => {
                    (Some(Kind::SharedSend { to }), Kind::SharedReceive { message_bytes: 4096 })
                }
            };
            let mut capped = Attributes::default();
            capped.max_messages = route.max_queued_messages;
            self.ensure(route.machine(), &target, receiving, capped)?;
            if let Some(kind) = sending {
                self.ensure(0, &source, kind, Attributes::default())?;
            }
        }
        Ok(())
    }

    /// What `tjnl queue sweep` and `tjnl status` do.
    pub(super) fn tend(&self, machine: usize) -> Result<()> {
        let manager = self.manager(machine);
        manager.sweep()?;
        manager.list()?.iter().try_for_each(|queue| manager.status(queue).map(drop))
    }

    /// Deletes a drained queue behind its system's back. Returns whether it was drained.
    pub(super) fn lose(&self, disk: &SimFs, queue: &str) -> Result<bool> {
        let manager = self.on(&[disk.clone(), disk.clone()]).manager(0);
        let is_drained = manager.status(queue).is_ok_and(|status| {
            status.messages == 0 && status.senders.iter().all(|sender| !sender.mid_unit)
        });
        if is_drained {
            manager.delete(queue, false)?;
        }
        Ok(is_drained)
    }

    /// Makes sure of a queue in a store of its own, which must not be one that was `deleted`.
    pub(super) fn make_scratch(&self, deleted: &[QueueId]) -> std::result::Result<QueueId, Fault> {
        let manager = self.store(0, SCRATCH_DIR);
        manager.ensure_local(SCRATCH)?;
        let id = manager.queue(SCRATCH)?.id;
        if deleted.contains(&id) { Err(violation("a deleted queue has come back")) } else { Ok(id) }
    }

    pub(super) fn use_and_delete_scratch(&self) -> Result<()> {
        let manager = self.store(0, SCRATCH_DIR);
        let mut producer = manager.producer(SCRATCH, "HAND")?;
        producer.put(Message::new(b"trial"))?;
        producer.commit(b"")?;
        drop(producer);
        manager.take(SCRATCH, 100, &mut |_, _| Ok(()))?;
        manager.delete(SCRATCH, false)
    }

    fn ensure(&self, machine: usize, name: &str, kind: Kind, attributes: Attributes) -> Result<()> {
        let manager = self.manager(machine);
        match manager.queue(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                manager.create(name, kind, attributes)
            }
            found => found,
        }
        .map(drop)
    }

    fn store(&self, machine: usize, dir: &str) -> Manager {
        let store = FileStore::new(Arc::new(self.disks[machine].clone()), dir);
        let clock = self.clock.clone();
        let manager = Manager::new(Timeless(store.segment_bytes(self.segment_bytes)));
        manager.retention(self.retention).clock(move || clock())
    }
}
