//! A queue in memory that a test fills with rows.

use tjnl_codec::message::{CheckpointRecord, Content, Header, Tag};
use tjnl_codec::{Layout, RecordHead, write_record};
use tjnl_extractor::Deliverer;
use tjnl_model::{Checkpoint, Operation, Table, Value};
use tjnl_queue::{Manager, MemoryStore, Message, Producer};

/// One record of a transaction.
pub type TestChange<'a> = (&'a Table, Operation, &'a [Value<'a>]);

/// The queue `Q` of the system `SYS`.
pub struct TestQueue {
    /// Its store.
    pub queues: Manager,
    /// The system that the next transactions come from.
    pub origin: &'static str,
    producer: Box<dyn Producer>,
    transactions: u64,
}

impl Default for TestQueue {
    fn default() -> Self {
        let queues = Manager::new(MemoryStore::new());
        queues.ensure_local("Q").unwrap();
        let producer = queues.producer("Q", "SYS").unwrap();
        Self { queues, origin: "SYS", producer, transactions: 0 }
    }
}

impl TestQueue {
    /// Puts a transaction, with a message for each record.
    pub fn commit(&mut self, changes: &[TestChange<'_>]) {
        self.transactions += 1;
        for (place, &(table, operation, values)) in (1..).zip(changes) {
            let layout = Layout::new(self.origin, table.clone()).unwrap();
            self.producer.attach(&layout.id().attachment_name(), layout.as_bytes()).unwrap();
            let mut head = RecordHead::new(layout.id(), operation);
            head.transaction_id = self.transactions;
            head.place = place;
            let mut record = Vec::new();
            write_record(&mut record, &head, table, values).unwrap();
            let mut header = Header::new(Content::Records(1));
            header.place = place;
            header.ends_transaction = place == changes.len() as u64;
            let payload = [&header.to_bytes(record.len()), &record[..]].concat();
            let message = Message::new(&payload).tag(header.tag() as u8);
            self.producer.put(message.last(header.ends_transaction)).unwrap();
        }
        self.producer.commit(b"position").unwrap();
    }

    /// Puts a checkpoint.
    pub fn checkpoint(&mut self, name: &str, id: Option<&str>) {
        let checkpoint = Checkpoint::new(name, id).unwrap();
        let record = CheckpointRecord::new(self.origin, Default::default(), checkpoint);
        let payload = record.to_message().unwrap();
        self.producer.put(Message::new(&payload).tag(Tag::Checkpoint as u8)).unwrap();
        self.producer.commit(b"position").unwrap();
    }

    /// Takes the consumer's role.
    pub fn deliverer(&self) -> Deliverer {
        Deliverer::new("SYS", "Q", self.queues.consumer("Q").unwrap()).unwrap()
    }

    /// How many messages are not consumed.
    pub fn depth(&self) -> u64 {
        self.queues.status("Q").unwrap().messages
    }
}
