//! One system's queues and addresses.

mod administer;

use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::time::SystemTime;

use crate::consumer::QueueConsumer;
use crate::definition::check_label;
use crate::handle::{Handle, Policy};
use crate::producer::QueueProducer;
use crate::store::{Bookmark, Entry, Mode, Reader, Store, Want, missing};
use crate::transfer::Dialer;
use crate::{
    Address, Attributes, Consumer, Destination, Error, ErrorKind, Gap, Header, Kind, MemoryStore,
    Name, Producer, Queue, QueueId, QueueStatus, Result, Retention,
};

/// One system's queues and addresses. It is cheap to clone, and any thread may use it.
#[derive(Clone)]
pub struct Manager {
    store: Arc<dyn Store>,
    /// Keeps the messages of the queues that are not persistent.
    volatile: Arc<dyn Store>,
    dialer: Option<Arc<dyn Dialer>>,
    policy: Policy,
}

/// Using queues.
impl Manager {
    /// Manages the queues in `store`.
    pub fn new(store: impl Store) -> Self {
        let policy =
            Policy { retention: store.default_retention(), clock: Arc::new(SystemTime::now) };
        let volatile = Arc::new(MemoryStore::new());
        Self { store: Arc::new(store), volatile, dialer: None, policy }
    }

    /// Sets what a queue retains unless its attributes say otherwise. The default is
    /// [`Retention::default`], and nothing in a [`MemoryStore`].
    #[must_use]
    pub fn retention(self, retention: Retention) -> Self {
        Self { policy: Policy { retention, ..self.policy }, ..self }
    }

    /// Sets the clock by which retention ends.
    #[must_use]
    pub fn clock(self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { policy: Policy { clock: Arc::new(now), ..self.policy }, ..self }
    }

    /// Sets how addresses are reached, which transmit and shared-send queues need.
    #[must_use]
    pub fn dialer(self, dialer: impl Dialer) -> Self {
        Self { dialer: Some(Arc::new(dialer)), ..self }
    }

    /// Makes sure of a queue that keeps what is put. If there is none of this name, it creates a
    /// persistent local one. If there is one that is not persistent, it fails.
    pub fn ensure_local(&self, name: &str) -> Result<()> {
        self.create_missing([name])?;
        check_persistent(&self.queue(name)?)
    }

    /// Creates a persistent local queue for each of these names that has no queue. For many names that
    /// can cost far less than one at a time.
    pub fn create_missing<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let mut missing = Vec::new();
        for name in names {
            let name = Name::new(name)?;
            if self.store.queue(&name)?.is_none() {
                let (id, kind) = (self.store.random_id()?, Kind::Local { persistent: true });
                missing.push(Queue::new(name, QueueId(id), kind, Attributes::default()));
            }
        }
        if missing.is_empty() { Ok(()) } else { self.store.create_all(&missing) }
    }

    /// Takes a sender's role. Its name is up to 64 letters, digits, `-` or `_`, in any case. A
    /// shared queue takes any number of senders at once, and any other queue one.
    pub fn producer(&self, name: &str, sender: &str) -> Result<Box<dyn Producer>> {
        check_label("a sender", sender)?;
        let (handle, sender) = (self.handle(name)?, sender.to_ascii_uppercase());
        Ok(Box::new(match &handle.kept.kind {
            Kind::SharedSend { to } => {
                let mut producer = QueueProducer::open(self.shared(to)?, &sender, Mode::Staged)?;
                producer.alias = Some(handle);
                producer
            }
            Kind::SharedReceive { .. } => QueueProducer::open(handle, &sender, Mode::Staged)?,
            _ => QueueProducer::open(handle, &sender, Mode::Direct)?,
        }))
    }

    /// Takes the consumer's role on a local or shared-receive queue.
    pub fn consumer(&self, name: &str) -> Result<Box<dyn Consumer>> {
        Ok(Box::new(QueueConsumer::open(self.gettable(name)?)?))
    }

    /// The names of the queues, in order.
    pub fn list(&self) -> Result<Vec<String>> {
        Ok(self.queues()?.iter().map(|queue| queue.name.to_string()).collect())
    }

    /// The definitions of the queues, by name.
    pub fn queues(&self) -> Result<Vec<Queue>> {
        let mut queues = self.store.queues()?;
        queues.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(queues)
    }

    /// A queue's definition.
    pub fn queue(&self, name: &str) -> Result<Queue> {
        let name = Name::new(name)?;
        self.store.queue(&name)?.ok_or_else(|| missing(&name))
    }

    /// A queue's state. It takes no role. A shared-send queue holds nothing.
    pub fn status(&self, name: &str) -> Result<QueueStatus> {
        self.handle(name)?.status()
    }

    /// As [`status`](Self::status), but for a shared-send queue it is that of the queue that it names.
    pub fn target_status(&self, name: &str) -> Result<QueueStatus> {
        let Kind::SharedSend { to } = self.queue(name)?.kind else { return self.status(name) };
        self.shared(&to)?.status()
    }

    /// A queue's attachments, oldest first. It takes no role. A shared-send queue has none.
    pub fn attachments(&self, name: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let Handle { keeper, kept, .. } = self.handle(name)?;
        match kept.kind {
            Kind::SharedSend { .. } => Ok(Vec::new()),
            _ => keeper.attachments(&kept, 0),
        }
    }

    /// Visits the messages that are not consumed, from number `from` on, and the notes of gaps among
    /// them. It takes no role.
    pub fn browse(
        &self,
        name: &str,
        from: u64,
        visit: &mut dyn FnMut(Entry, &[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        let Handle { keeper, kept, .. } = self.holding(name)?;
        let from = from.max(keeper.contents(&kept)?.bookmark.cursor);
        let mut reader = keeper.reader(&kept)?;
        let end = reader.end()?;
        reader.read(from.min(end)..end, Want::Payloads, visit)
    }

    /// Visits those of these [receipts](Consumer::keep_receipt) that the queue has, in order and in
    /// flat memory. It takes no role.
    pub fn receipts(
        &self,
        name: &str,
        numbers: Range<u64>,
        visit: &mut dyn FnMut(u64, &[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        let Handle { keeper, kept, .. } = self.holding(name)?;
        keeper.receipts(&kept, numbers, visit)
    }

    /// A queue's id, and a reader of all its messages that have not been swept. It takes no role. A
    /// sweep may overtake it, which shows as missing numbers.
    pub fn reader(&self, name: &str) -> Result<(QueueId, Box<dyn Reader>)> {
        let Handle { keeper, kept, .. } = self.holding(name)?;
        Ok((kept.id, keeper.reader(&kept)?))
    }

    /// The first gap that a queue's consumer will stop at. It takes no role, so while messages are
    /// being consumed it may find one that a second look does not.
    pub fn gap(&self, name: &str) -> Result<Option<Gap>> {
        let Handle { keeper, kept, .. } = self.holding(name)?;
        let Bookmark { cursor, skip, taken_from, .. } = keeper.contents(&kept)?.bookmark;
        let gap = crate::gap::find(&mut *keeper.reader(&kept)?, taken_from, cursor.max(skip.end))?;
        // A transmit queue passes its gaps on by itself.
        Ok(gap.filter(|_| kept.kind.destination().is_none()))
    }

    /// Takes up to `count` messages by hand, and leaves the consumer's state as it is. If `visit`
    /// fails, none is consumed. Messages with a tag other than 0 are meant for a consumer that knows
    /// the tag, so taking one leaves that consumer a gap.
    pub fn take(
        &self,
        name: &str,
        count: u64,
        visit: &mut dyn FnMut(Header, &[u8]) -> Result<()>,
    ) -> Result<u64> {
        QueueConsumer::open(self.gettable(name)?)?.take(count, visit)
    }

    /// Removes a bounded number of messages whose retention is over, and says whether there may be more.
    pub fn sweep(&self) -> Result<bool> {
        let stored = self.store.queues()?.into_iter().filter(|queue| queue.kind.is_stored());
        // All are swept before any failure is reported: a damaged queue must not stop the others.
        let terms = |queue: &Queue| self.policy.terms(&queue.kind, &queue.attributes);
        let results: Vec<_> = stored.map(|queue| self.store.sweep(&queue, terms(&queue))).collect();
        results.into_iter().try_fold(false, |more, result| match result {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(more),
            result => Ok(result? || more),
        })
    }
}

impl Manager {
    pub(crate) fn handle(&self, name: &str) -> Result<Handle> {
        let mut kept = self.queue(name)?;
        let (mut keeper, defined_id) = (self.store.clone(), kept.id);
        if !kept.kind.is_persistent() {
            // It starts empty in each process, so there it is a new queue, with an id of its own.
            keeper = self.volatile.clone();
            kept.id = QueueId(keeper.random_id()?);
            keeper.create(&kept)?;
            kept.id = keeper.queue(&kept.name)?.ok_or_else(|| missing(&kept.name))?.id;
        }
        Ok(Handle {
            keeper,
            kept,
            catalog: self.store.clone(),
            defined_id,
            policy: self.policy.clone(),
        })
    }

    pub(crate) fn route(&self, to: &Destination) -> Result<(&dyn Dialer, Address)> {
        let dialer = self.dialer.as_deref().ok_or_else(|| {
            Error::invalid(format!("this manager has no dialer to reach address {}", to.address))
        })?;
        Ok((dialer, self.address(to.address.as_str())?))
    }

    fn shared(&self, to: &Destination) -> Result<Handle> {
        let (dialer, address) = self.route(to)?;
        let handle = dialer.manager(&address).and_then(|far| far.handle(to.queue.as_str()));
        let handle = handle.map_err(|error| error.at(&to.address))?;
        match &handle.kept.kind {
            Kind::SharedReceive { .. } => Ok(handle),
            kind => Err(Error::invalid(format!(
                "queue {} at address {} is a {} queue, and a shared-send queue can only name a \
                 shared-receive queue",
                to.queue,
                to.address,
                kind.label()
            ))),
        }
    }

    pub(crate) fn holding(&self, name: &str) -> Result<Handle> {
        let handle = self.handle(name)?;
        match &handle.kept.kind {
            Kind::SharedSend { to } => Err(elsewhere(&handle.kept, to)),
            _ => Ok(handle),
        }
    }

    fn gettable(&self, name: &str) -> Result<Handle> {
        let handle = self.handle(name)?;
        match handle.kept.kind.destination() {
            Some(to) => Err(elsewhere(&handle.kept, to)),
            None => Ok(handle),
        }
    }
}

fn elsewhere(queue: &Queue, to: &Destination) -> Error {
    Error::invalid(format!(
        "{} is a {} queue: its messages go to queue {} at address {}, so take them from there",
        queue.name,
        queue.kind.label(),
        to.queue,
        to.address
    ))
}

pub(crate) fn check_persistent(queue: &Queue) -> Result<()> {
    match queue.kind.is_persistent() {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "queue {} is in memory and would lose what it is sent; only a persistent queue can be \
             the target of a distribution or a transfer",
            queue.name
        ))),
    }
}
