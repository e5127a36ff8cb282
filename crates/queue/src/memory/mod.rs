//! A store in the memory of one process.

mod past;

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use self::past::{Past, Stored};
use crate::store::{
    Appender, Bookmark, Change, Claim, Contents, Depth, Entry, Mode, Reader, Resume, Retained,
    Role, Stamp, Store, Terms, Verdict, Visit, VisitReceipt, Want, busy, missing, unsettled,
};
use crate::{Address, Name, Queue, Result, Retention, SenderStatus};

/// A store that lasts as long as it or a clone of it does. It retains nothing unless it is told to.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Catalog>>);

#[derive(Default)]
struct Catalog {
    queues: BTreeMap<Name, (Queue, Arc<Shared>)>,
    addresses: BTreeMap<Name, Address>,
    notes: BTreeMap<Name, String>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    arrived: Condvar,
}

#[derive(Default)]
struct State {
    /// From the cursor on.
    messages: VecDeque<Stored>,
    bytes: u64,
    bookmark: Bookmark,
    attachments: Vec<(String, Vec<u8>)>,
    senders: BTreeMap<String, (SenderStatus, Vec<Stored>)>,
    producers: BTreeMap<String, Mode>,
    claimed: bool,
    past: Past,
}

impl State {
    fn push(&mut self, message: Stored) {
        self.bytes += message.1.len() as u64;
        self.messages.push_back(message);
    }

    fn depth(&self) -> Depth {
        Depth { messages: self.messages.len() as u64, bytes: self.bytes }
    }

    fn end(&self) -> u64 {
        self.bookmark.cursor + self.messages.len() as u64
    }

    fn contents(&self) -> Contents {
        Contents {
            depth: self.depth(),
            bookmark: self.bookmark.clone(),
            oldest: self.messages.front().map(|message| message.0),
            senders: self.senders.values().map(|sender| sender.0.clone()).collect(),
            has_producer: !self.producers.is_empty(),
            has_consumer: self.claimed,
        }
    }
}

impl Catalog {
    fn find(&mut self, queue: &Queue) -> Result<&mut (Queue, Arc<Shared>)> {
        let found = self.queues.get_mut(&queue.name).filter(|found| found.0.id == queue.id);
        found.ok_or_else(|| missing(&queue.name))
    }
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    /// Holds the catalog meanwhile, so that no role is taken on a queue that is being deleted.
    fn with<T>(
        &self,
        queue: &Queue,
        work: impl FnOnce(&mut State, &Arc<Shared>) -> Result<T>,
    ) -> Result<T> {
        let mut catalog = self.0.lock();
        let shared = &catalog.find(queue)?.1;
        work(&mut shared.state.lock(), shared)
    }
}

impl Store for MemoryStore {
    fn queues(&self) -> Result<Vec<Queue>> {
        Ok(self.0.lock().queues.values().map(|found| found.0.clone()).collect())
    }

    fn create(&self, queue: &Queue) -> Result<bool> {
        let mut catalog = self.0.lock();
        if catalog.queues.contains_key(&queue.name) {
            return Ok(false);
        }
        let shared = Arc::<Shared>::default();
        if let Some(note) = catalog.notes.get(&queue.name).filter(|_| !queue.kind.is_stored()) {
            return Err(unsettled(&queue.name, note));
        }
        if let Some(note) = catalog.notes.remove(&queue.name) {
            shared.state.lock().push((Stamp::gap(), note.as_bytes().into()));
        }
        catalog.queues.insert(queue.name.clone(), (queue.clone(), shared));
        Ok(true)
    }

    fn alter(&self, queue: &Queue, change: &Change<'_>) -> Result<()> {
        let mut catalog = self.0.lock();
        let attributes = &mut catalog.find(queue)?.0.attributes;
        *attributes = change(*attributes)?;
        Ok(())
    }

    fn delete(&self, queue: &Queue, verdict: &Verdict<'_>) -> Result<()> {
        let mut catalog = self.0.lock();
        let contents = catalog.find(queue)?.1.state.lock().contents();
        if contents.has_producer || contents.has_consumer {
            let role = if contents.has_producer { Role::Producer } else { Role::Consumer };
            return Err(busy(&queue.name, role));
        }
        catalog.notes.extend(verdict(Ok(contents))?.map(|note| (queue.name.clone(), note)));
        catalog.queues.remove(&queue.name);
        Ok(())
    }

    fn addresses(&self) -> Result<Vec<Address>> {
        Ok(self.0.lock().addresses.values().cloned().collect())
    }

    fn set_address(&self, name: &Name, address: Option<&Address>) -> Result<()> {
        match address {
            Some(address) => self.0.lock().addresses.insert(name.clone(), address.clone()),
            None => self.0.lock().addresses.remove(name),
        };
        Ok(())
    }

    fn attach(&self, queue: &Queue, attachments: &[(String, Vec<u8>)]) -> Result<()> {
        self.with(queue, |state, _| {
            let mut names: HashSet<_> = state.attachments.iter().map(|it| &it.0).collect();
            let new: Vec<_> =
                attachments.iter().filter(|it| names.insert(&it.0)).cloned().collect();
            state.attachments.extend(new);
            Ok(())
        })
    }

    fn attachments(&self, queue: &Queue, skip: usize) -> Result<Vec<(String, Vec<u8>)>> {
        self.with(queue, |state, _| Ok(state.attachments.iter().skip(skip).cloned().collect()))
    }

    fn appender(
        &self,
        queue: &Queue,
        sender: &str,
        mode: Mode,
    ) -> Result<(Box<dyn Appender>, Resume)> {
        self.with(queue, |state, shared| {
            if state.producers.values().any(|&other| other == Mode::Direct || mode == Mode::Direct)
            {
                return Err(busy(&queue.name, Role::Producer));
            }
            if state.producers.insert(sender.to_owned(), mode).is_some() {
                return Err(busy(&queue.name, Role::Sender(sender)));
            }
            let own = state.senders.get(sender).map(|sender| &sender.0);
            let mut all = state.senders.values().map(|sender| &sender.0);
            let open_unit = all.find(|s| s.mode == Mode::Direct && s.mid_unit);
            let resume = Resume {
                position: own.map(|own| own.position.clone()),
                mid_unit: own.is_some_and(|own| own.mid_unit),
                open_unit: open_unit.map(|sender| sender.name.clone()),
            };
            let status = SenderStatus::new(sender.to_owned(), mode, Vec::new(), resume.mid_unit);
            let appender =
                MemoryAppender { shared: shared.clone(), status, put: Vec::new(), discard: false };
            Ok((Box::new(appender) as Box<dyn Appender>, resume))
        })
    }

    fn claim(&self, queue: &Queue) -> Result<(Box<dyn Claim>, Bookmark)> {
        self.with(queue, |state, shared| {
            if std::mem::replace(&mut state.claimed, true) {
                return Err(busy(&queue.name, Role::Consumer));
            }
            let claim = MemoryReader { shared: shared.clone(), claimed: true, end: 1 };
            Ok((Box::new(claim) as Box<dyn Claim>, state.bookmark.clone()))
        })
    }

    fn reader(&self, queue: &Queue) -> Result<Box<dyn Reader>> {
        let shared = self.with(queue, |_, shared| Ok(shared.clone()))?;
        Ok(Box::new(MemoryReader { shared, claimed: false, end: 1 }))
    }

    fn contents(&self, queue: &Queue) -> Result<Contents> {
        self.with(queue, |state, _| Ok(state.contents()))
    }

    fn default_retention(&self) -> Retention {
        Retention { time: Duration::ZERO, ..Retention::default() }
    }

    fn retained(&self, queue: &Queue, terms: Terms) -> Result<Retained> {
        self.with(queue, |state, _| Ok(state.past.trim(state.bookmark.cursor, terms)))
    }

    fn receipts(
        &self,
        queue: &Queue,
        mut numbers: Range<u64>,
        visit: &mut VisitReceipt<'_>,
    ) -> Result<()> {
        // The lock is not held during a visit, which may use the store.
        while let Some((number, bytes)) =
            self.with(queue, |state, _| Ok(state.past.first_receipt(&numbers)))?
            && visit(number, &bytes).is_continue()
        {
            numbers.start = number + 1;
        }
        Ok(())
    }

    fn sweep(&self, queue: &Queue, terms: Terms) -> Result<bool> {
        self.retained(queue, terms).map(|_| false)
    }
}

struct MemoryAppender {
    shared: Arc<Shared>,
    status: SenderStatus,
    put: Vec<Stored>,
    discard: bool,
}

impl Appender for MemoryAppender {
    fn put(&mut self, stamp: Stamp, payload: &[u8]) -> Result<()> {
        self.status.mid_unit = !stamp.is_last();
        self.put.push((stamp, payload.into()));
        Ok(())
    }

    fn discard(&mut self) -> Result<()> {
        (self.discard, self.status.mid_unit) = (true, false);
        Ok(())
    }

    fn commit(&mut self, position: Option<&[u8]>) -> Result<()> {
        let mut state = self.shared.state.lock();
        let mut staged = state.senders.remove(&self.status.name).map_or(Vec::new(), |s| s.1);
        if std::mem::take(&mut self.discard) {
            staged.clear();
        }
        let shows = |message: &Stored| self.status.mode == Mode::Direct || message.0.is_last();
        let shown = self.put.iter().rposition(shows).map_or(0, |last| staged.len() + last + 1);
        staged.append(&mut self.put);
        staged.drain(..shown).for_each(|message| state.push(message));
        if let Some(position) = position {
            let status = SenderStatus { position: position.to_vec(), ..self.status.clone() };
            state.senders.insert(status.name.clone(), (status, staged));
        }
        self.shared.arrived.notify_all();
        Ok(())
    }

    fn depth(&mut self) -> Result<Depth> {
        Ok(self.shared.state.lock().depth())
    }
}

impl Drop for MemoryAppender {
    fn drop(&mut self) {
        self.shared.state.lock().producers.remove(&self.status.name);
    }
}

struct MemoryReader {
    shared: Arc<Shared>,
    claimed: bool,
    end: u64,
}

impl Reader for MemoryReader {
    fn end(&mut self) -> Result<u64> {
        self.end = self.shared.state.lock().end();
        Ok(self.end)
    }

    fn read(&mut self, numbers: Range<u64>, _: Want, visit: &mut Visit<'_>) -> Result<()> {
        for number in numbers {
            let state = self.shared.state.lock();
            let found = match number.checked_sub(state.bookmark.cursor) {
                Some(index) => state.messages.get(index as usize).cloned(),
                None => state.past.before_cursor(state.bookmark.cursor - number),
            };
            drop(state);
            if let Some((stamp, payload)) = found
                && visit(Entry { number, payload_bytes: payload.len() as u32, stamp }, &payload)
                    .is_break()
            {
                break;
            }
        }
        Ok(())
    }
}

impl Claim for MemoryReader {
    fn save(&mut self, bookmark: &Bookmark, terms: Terms) -> Result<()> {
        let state = &mut *self.shared.state.lock();
        let consumed = state.messages.drain(..(bookmark.cursor - state.bookmark.cursor) as usize);
        state.bytes -= state.past.deliver(state.bookmark.cursor, consumed, terms);
        state.bookmark = bookmark.clone();
        Ok(())
    }

    fn keep_receipt(&mut self, number: u64, cursor: u64, bytes: &[u8]) -> Result<()> {
        self.shared.state.lock().past.keep_receipt(number, cursor, bytes);
        Ok(())
    }

    fn wait(&mut self, at_most: Duration) -> Result<bool> {
        let mut state = self.shared.state.lock();
        self.shared.arrived.wait_while_for(&mut state, |state| state.end() == self.end, at_most);
        self.end = state.end();
        Ok(true)
    }
}

impl Drop for MemoryReader {
    fn drop(&mut self) {
        if self.claimed {
            self.shared.state.lock().claimed = false;
        }
    }
}
