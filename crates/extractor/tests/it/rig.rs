//! A queue in memory that is filled by hand, and a simulated disk to extract to. The queue outlives
//! the disk's crashes, as a store on another machine would.

use std::path::Path;
use std::sync::Arc;

use tjnl_codec::message::{CheckpointRecord, Content, HEADER_BYTES, Header, Tag};
use tjnl_codec::{Layout, RecordHead, write_record};
use tjnl_extractor::Extractor;
use tjnl_fs::{Fs, SimFs};
use tjnl_model::{Checkpoint, Column, ColumnType, Fault, Operation, Table, Value};
use tjnl_queue::{Manager, MemoryStore, Message, Producer};

pub(crate) struct Rig {
    pub(crate) fs: SimFs,
    pub(crate) queues: Manager,
    /// Every record that was sent, end to end.
    pub(crate) sent: Vec<u8>,
    pub(crate) layout: Layout,
    producer: Box<dyn Producer>,
    transactions: u64,
}

impl Rig {
    pub(crate) fn in_memory() -> Self {
        Self::new(SimFs::new(1), Manager::new(MemoryStore::new()))
    }

    pub(crate) fn new(fs: SimFs, queues: Manager) -> Self {
        let table = Table::new(None, "t", vec![Column::new("v", ColumnType::Blob)]).unwrap();
        let layout = Layout::new("SYS", table).unwrap();
        queues.ensure_local("Q").unwrap();
        let mut producer = queues.producer("Q", "SYS").unwrap();
        producer.attach(&layout.id().attachment_name(), layout.as_bytes()).unwrap();
        Self { fs, queues, sent: Vec::new(), layout, producer, transactions: 0 }
    }

    /// Puts a transaction of `records`, each in `pieces` messages of `message_bytes`.
    pub(crate) fn send(&mut self, records: usize, pieces: usize, message_bytes: usize, ends: bool) {
        self.transactions += 1;
        let body_bytes = message_bytes - HEADER_BYTES;
        let value = vec![self.transactions as u8; pieces * body_bytes - 73 - 8];
        for place in 1..=records {
            let mut head = RecordHead::new(self.layout.id(), Operation::Insert);
            (head.transaction_id, head.place) = (self.transactions, place as u64);
            let start = self.sent.len();
            write_record(&mut self.sent, &head, self.layout.table(), &[Value::Binary(&value)])
                .unwrap();
            for (index, body) in self.sent[start..].chunks(body_bytes).enumerate() {
                let mut header = Header::new(match (index == 0, index + 1 == pieces) {
                    (true, true) => Content::Records(1),
                    (true, false) => Content::FirstPiece,
                    (false, false) => Content::MiddlePiece,
                    (false, true) => Content::LastPiece,
                });
                header.place = head.place;
                header.ends_transaction = ends && (place, index + 1) == (records, pieces);
                let payload = [&header.to_bytes(body.len()), body].concat();
                let message = Message::new(&payload).tag(header.tag() as u8);
                self.producer.put(message.last(header.ends_transaction)).unwrap();
            }
        }
    }

    pub(crate) fn checkpoint(&mut self, name: &str, id: Option<&str>) {
        let record =
            CheckpointRecord::new("SYS", Default::default(), Checkpoint::new(name, id).unwrap());
        self.put(Message::new(&record.to_message().unwrap()).tag(Tag::Checkpoint as u8));
    }

    pub(crate) fn put(&mut self, message: Message<'_>) {
        self.producer.put(message).unwrap();
    }

    pub(crate) fn commit(&mut self) {
        self.producer.commit(b"position").unwrap();
    }

    pub(crate) fn extractor(&self) -> Result<Extractor, Fault> {
        let consumer = self.queues.consumer("Q");
        let consumer =
            consumer.map_err(|error| Fault::new(tjnl_model::FaultKind::Failed, error))?;
        Extractor::new("SYS", "Q", consumer, Arc::new(self.fs.clone()))
    }

    /// The extractor's stored state.
    pub(crate) fn state(&self) -> Vec<u8> {
        self.queues.status("Q").unwrap().consumer_state
    }

    /// Puts a state back, and leaves the messages as they are.
    pub(crate) fn restore(&self, state: &[u8]) {
        let mut consumer = self.queues.consumer("Q").unwrap();
        consumer.acknowledge(consumer.cursor(), state).unwrap();
    }

    /// Reads a batch and durably removes it, as a watcher does.
    pub(crate) fn take(&self, path: &Path) -> Vec<u8> {
        let content = self.fs.read(path).unwrap();
        self.fs.remove(path).unwrap();
        self.fs.sync_dir(tjnl_fs::parent_dir(path)).unwrap();
        content
    }

    /// The names in a directory that are not hidden, in order. None if it is missing.
    pub(crate) fn names(&self, dir: &str) -> Vec<String> {
        let names = self.fs.list(dir.as_ref()).unwrap_or_default();
        let names = names.into_iter().map(|name| name.into_string().unwrap());
        names.filter(|name| !name.starts_with('.')).collect()
    }
}
