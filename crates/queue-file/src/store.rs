//! The store: its catalog, and opening the ends of its queues.

use std::ops::{ControlFlow, Range};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use tjnl_fs::{Access, Fs, Lock};
use tjnl_log::{DEFAULT_SEGMENT_BYTES, Log};
use tjnl_queue::store::{
    Appender, Bookmark, Change, Claim, Contents, Mode, Reader, Resume, Retained, Role, Store,
    Terms, Verdict, VisitReceipt, busy, missing, unsettled,
};
use tjnl_queue::{Address, ErrorKind, Name, Queue, SenderStatus};

use crate::appender::DirectAppender;
use crate::attachments::Attachments;
use crate::claim::FileClaim;
use crate::dir::{QueueDir, Result, STATE_SEGMENT_BYTES, encoded_state, save, state};
use crate::format::{Catalog, Consumed, Staged, decode};
use crate::reader::FileReader;
use crate::room::{Reserve, RoomyFs};
use crate::stage::StagedAppender;
use crate::{long_state, receipts, retention};

/// A queue store in a directory. Segments are deleted once their messages' retention is over.
#[derive(Clone, Debug)]
pub struct FileStore {
    pub(crate) fs: Arc<dyn Fs>,
    pub(crate) dir: PathBuf,
    pub(crate) segment_bytes: u64,
    reserve: Arc<Reserve>,
    attachments: Arc<Attachments>,
    last_catalog: Arc<Mutex<ParsedCatalog>>,
}

/// Each stage looks its queue up at each turn, and parsing all queues for that is too dear.
#[derive(Debug, Default)]
struct ParsedCatalog {
    encoded: Vec<u8>,
    catalog: Arc<Catalog>,
}

impl FileStore {
    /// The store in `dir`, which is made, private to this user, with its first queue or address.
    pub fn new(fs: Arc<dyn Fs>, dir: impl Into<PathBuf>) -> Self {
        let dir = dir.into();
        let reserve = Arc::new(Reserve::new(fs, dir.clone()));
        let fs = Arc::new(RoomyFs(reserve.clone()));
        let (attachments, last_catalog) = Default::default();
        Self { fs, dir, segment_bytes: DEFAULT_SEGMENT_BYTES, reserve, attachments, last_catalog }
    }

    /// Its file system, for a program's other writers. A write that finds the store's disk full, or
    /// with less than 256 MiB free, makes the queues give up what they retain, oldest first.
    pub fn fs(&self) -> Arc<dyn Fs> {
        self.fs.clone()
    }

    /// Gives up retained messages while less than 256 MiB of the disk is free.
    pub fn keep_room(&self) {
        self.reserve.keep_room();
    }

    /// Sets the size at which a new segment file is begun. The default is 32 MiB.
    #[must_use]
    pub fn segment_bytes(self, segment_bytes: u64) -> Self {
        Self { segment_bytes, ..self }
    }

    pub(crate) fn run<T>(&self, work: impl FnOnce() -> Result<T>) -> tjnl_queue::Result<T> {
        work().map_err(|failure| failure.at(&self.dir))
    }

    fn catalog(&self) -> Result<Arc<Catalog>> {
        let encoded = match Log::open(self.fs.clone(), &self.dir.join("catalog")) {
            Err(tjnl_log::Error::NotFound(_)) => Vec::new(),
            log => encoded_state(&log?)?,
        };
        let mut last = self.last_catalog.lock().unwrap_or_else(PoisonError::into_inner);
        if last.encoded != encoded {
            *last = ParsedCatalog { catalog: Arc::new(decode(&encoded)?), encoded };
        }
        Ok(last.catalog.clone())
    }

    /// Held briefly to change the catalog or to take a role, so that no role is taken on a queue
    /// that is being deleted.
    pub(crate) fn lock(&self) -> Result<Lock> {
        Ok(self.fs.lock(&self.dir.join("catalog.lock"))?)
    }

    fn edit<T>(&self, change: impl FnOnce(&mut Catalog) -> Result<T>) -> Result<T> {
        self.fs.create_dirs(&self.dir, Access::Private)?;
        let _lock = self.lock()?;
        let log = Log::create(self.fs.clone(), &self.dir.join("catalog"))?;
        let log = log.segment_bytes(STATE_SEGMENT_BYTES.min(self.segment_bytes));
        let mut writer = log.writer()?;
        let mut catalog = decode(writer.state())?;
        let result = change(&mut catalog)?;
        save(&log, &mut writer, &catalog)?;
        Ok(result)
    }

    /// Makes a queue's files and enters it in `catalog`, or returns false if the name is taken.
    fn add(&self, catalog: &mut Catalog, queue: &Queue) -> Result<bool> {
        if catalog.queues.contains_key(&queue.name) {
            return Ok(false);
        }
        let (dir, name) = (self.queue_dir(queue), &queue.name);
        if let Some(note) = catalog.notes.get(name).filter(|_| !queue.kind.is_stored()) {
            return Err(unsettled(name, note).into());
        }
        let given_up = catalog.deleted.remove(name) || catalog.notes.contains_key(name);
        if !given_up && let Some(owner) = dir.owner()? {
            tracing::warn!(
                "the store's catalog had lost queue {name}, which is back with its messages; \
                     set its maximums, pauses and address again if it had any"
            );
            catalog.queues.insert(name.clone(), owner);
            return Ok(false);
        }
        match queue.kind.is_stored() {
            true => dir.create(queue, catalog.notes.remove(name).as_deref())?,
            false => dir.clear()?,
        }
        catalog.queues.insert(queue.name.clone(), queue.clone());
        Ok(true)
    }

    pub(crate) fn queue_dir(&self, queue: &Queue) -> QueueDir {
        let (path, name) = (self.dir.join(queue.name.as_str()), queue.name.clone());
        QueueDir { fs: self.fs.clone(), path, name, segment_bytes: self.segment_bytes }
    }

    fn in_queue<T>(
        &self,
        queue: &Queue,
        work: impl FnOnce(&QueueDir) -> Result<T>,
    ) -> tjnl_queue::Result<T> {
        let dir = self.queue_dir(queue);
        dir.run(|| work(&dir))
    }

    fn take_role<T>(
        &self,
        queue: &Queue,
        open: impl FnOnce(&QueueDir) -> Result<T>,
    ) -> tjnl_queue::Result<T> {
        let _lock = self.run(|| {
            let lock = self.lock()?;
            match self.catalog()?.queues.get(&queue.name) {
                Some(found) if found.id == queue.id => Ok(lock),
                _ => Err(missing(&queue.name).into()),
            }
        })?;
        self.in_queue(queue, open)
    }

    /// Fails if a role is held. A log too damaged to tell has no process at work on it.
    fn check_unused(&self, queue: &Queue) -> tjnl_queue::Result<()> {
        for role in [Role::Producer, Role::Consumer] {
            match self.in_queue(queue, |dir| is_held(dir, role)) {
                Ok(true) => return Err(busy(&queue.name, role)),
                Err(error) if error.kind() != ErrorKind::Gap => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}

fn find<'a>(catalog: &'a mut Catalog, queue: &Queue) -> Result<&'a mut Queue> {
    let found = catalog.queues.get_mut(&queue.name).filter(|found| found.id == queue.id);
    Ok(found.ok_or_else(|| missing(&queue.name))?)
}

fn is_held(dir: &QueueDir, role: Role<'_>) -> Result<bool> {
    Ok(match role {
        Role::Consumer => dir.consumer()?.has_writer()?,
        _ => dir.messages()?.has_writer()? || dir.has_staged_sender()?,
    })
}

fn contents(dir: &QueueDir, consumed: &Consumed) -> Result<Contents> {
    let mut reader = FileReader::open(dir, consumed)?;
    let (head, bookmark, mut oldest) = (reader.head()?, consumed.bookmark(), None);
    reader.walk(bookmark.cursor..head.messages + 1, &mut |entry, _| {
        oldest = Some(entry.stamp);
        ControlFlow::Break(())
    })?;
    let mut senders = Vec::new();
    for (name, position) in &head.positions {
        let mid_unit = head.open_unit.as_ref() == Some(name);
        senders.push(SenderStatus::new(name.clone(), Mode::Direct, position.0.clone(), mid_unit));
    }
    for (name, log) in dir.stages()? {
        if let Staged { position: Some(position), mid_unit, .. } = state(&log)? {
            senders.push(SenderStatus::new(name, Mode::Staged, position.0, mid_unit));
        }
    }
    let mut contents = Contents::default();
    (contents.depth, contents.bookmark) = (head.depth(consumed), bookmark);
    (contents.oldest, contents.senders) = (oldest, senders);
    contents.has_producer = is_held(dir, Role::Producer)?;
    contents.has_consumer = is_held(dir, Role::Consumer)?;
    Ok(contents)
}

impl Store for FileStore {
    fn random_id(&self) -> tjnl_queue::Result<u128> {
        self.run(|| Ok(self.fs.random_id()?))
    }

    fn queues(&self) -> tjnl_queue::Result<Vec<Queue>> {
        self.run(|| Ok(self.catalog()?.queues.values().cloned().collect()))
    }

    fn queue(&self, name: &Name) -> tjnl_queue::Result<Option<Queue>> {
        self.run(|| Ok(self.catalog()?.queues.get(name).cloned()))
    }

    fn create(&self, queue: &Queue) -> tjnl_queue::Result<bool> {
        self.run(|| self.edit(|catalog| self.add(catalog, queue)))
    }

    /// Each edit writes the whole catalog, so an edit for each queue would cost the square of their number.
    fn create_all(&self, queues: &[Queue]) -> tjnl_queue::Result<()> {
        let change = |catalog: &mut Catalog| {
            queues.iter().try_for_each(|queue| self.add(catalog, queue).map(drop))
        };
        self.run(|| self.edit(change))
    }

    fn alter(&self, queue: &Queue, change: &Change<'_>) -> tjnl_queue::Result<()> {
        let change = |catalog: &mut Catalog| {
            let attributes = &mut find(catalog, queue)?.attributes;
            *attributes = change(*attributes)?;
            Ok(())
        };
        self.run(|| self.edit(change))
    }

    fn delete(&self, queue: &Queue, verdict: &Verdict<'_>) -> tjnl_queue::Result<()> {
        let change = |catalog: &mut Catalog| {
            find(catalog, queue)?;
            if queue.kind.is_stored() {
                self.check_unused(queue)?;
                let note = verdict(self.contents(queue))?;
                catalog.notes.extend(note.map(|note| (queue.name.clone(), note)));
            }
            catalog.queues.remove(&queue.name);
            catalog.deleted.insert(queue.name.clone());
            Ok(())
        };
        let clear = |catalog: &mut Catalog| {
            if catalog.deleted.remove(&queue.name) {
                self.fs.remove_all(&self.queue_dir(queue).path)?;
                self.fs.sync_dir(&self.dir)?;
            }
            Ok(())
        };
        self.run(|| self.edit(change).and_then(|()| self.edit(clear)))
    }

    fn addresses(&self) -> tjnl_queue::Result<Vec<Address>> {
        self.run(|| Ok(self.catalog()?.addresses.values().cloned().collect()))
    }

    fn set_address(&self, name: &Name, address: Option<&Address>) -> tjnl_queue::Result<()> {
        let change = |catalog: &mut Catalog| {
            Ok(match address {
                Some(address) => catalog.addresses.insert(name.clone(), address.clone()),
                None => catalog.addresses.remove(name),
            })
        };
        self.run(|| self.edit(change).map(drop))
    }

    fn attach(&self, queue: &Queue, attachments: &[(String, Vec<u8>)]) -> tjnl_queue::Result<()> {
        self.in_queue(queue, |dir| self.attachments.add(dir, attachments))
    }

    fn attachments(
        &self,
        queue: &Queue,
        skip: usize,
    ) -> tjnl_queue::Result<Vec<(String, Vec<u8>)>> {
        self.in_queue(queue, |dir| self.attachments.list(dir, skip))
    }

    fn appender(
        &self,
        queue: &Queue,
        sender: &str,
        mode: Mode,
    ) -> tjnl_queue::Result<(Box<dyn Appender>, Resume)> {
        self.take_role(queue, |dir| match mode {
            Mode::Direct => DirectAppender::open(dir, sender),
            Mode::Staged => StagedAppender::open(dir, sender),
        })
    }

    fn claim(&self, queue: &Queue) -> tjnl_queue::Result<(Box<dyn Claim>, Bookmark)> {
        self.take_role(queue, FileClaim::open)
    }

    fn reader(&self, queue: &Queue) -> tjnl_queue::Result<Box<dyn Reader>> {
        let reader =
            self.in_queue(queue, |dir| FileReader::open(dir, &state(&dir.consumer()?)?))?;
        Ok(Box::new(reader))
    }

    fn contents(&self, queue: &Queue) -> tjnl_queue::Result<Contents> {
        self.in_queue(queue, |dir| {
            let consumer = dir.consumer()?;
            loop {
                let consumed = long_state::read(&consumer)?;
                match contents(dir, &consumed) {
                    // The consumer may have moved on meanwhile, and deleted what was being read.
                    Err(_) if state::<Consumed>(&consumer)?.messages != consumed.messages => {}
                    contents => return contents,
                }
            }
        })
    }

    fn retained(&self, queue: &Queue, terms: Terms) -> tjnl_queue::Result<Retained> {
        self.in_queue(queue, |dir| retention::retained(dir, &state(&dir.consumer()?)?, terms))
    }

    fn receipts(
        &self,
        queue: &Queue,
        numbers: Range<u64>,
        visit: &mut VisitReceipt<'_>,
    ) -> tjnl_queue::Result<()> {
        self.in_queue(queue, |dir| receipts::read(dir, numbers, visit))
    }

    fn sweep(&self, queue: &Queue, terms: Terms) -> tjnl_queue::Result<bool> {
        self.in_queue(queue, |dir| {
            self.keep_room();
            let consumed = state(&dir.consumer()?)?;
            let receipt_bytes =
                receipts::prune(dir, || retention::retained(dir, &consumed, terms))?;
            dir.messages()?.release_before(retention::floor(&consumed, terms, receipt_bytes))?;
            Ok(false)
        })
    }
}
