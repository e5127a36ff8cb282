//! A journal to write, a queue to distribute to, and a reading of what arrives.

use std::ops::ControlFlow;
use std::sync::Arc;

use tjnl_codec::message::{CheckpointRecord, Content, Header, Joiner};
use tjnl_codec::{Layout, Record, RowBuffer, change};
use tjnl_distributor::{Distributor, Options};
use tjnl_fs::SimFs;
use tjnl_journal::{Journal, JournalWriter};
use tjnl_model::journal::JournalWrite;
use tjnl_model::source::{Change, Commit};
use tjnl_model::stage::{Stage, Step};
use tjnl_model::{Checkpoint, Column, ColumnType, Table, Value};
use tjnl_queue::{Manager, MemoryStore};

pub(crate) struct Rig {
    pub(crate) journal: Journal,
    pub(crate) queues: Manager,
    writer: JournalWriter,
}

/// A table of a key and a value.
pub(crate) fn table(name: &str) -> Table {
    let columns =
        [Column::new("id", ColumnType::BigInt).key(true), Column::new("v", ColumnType::Text)];
    Table::new(None, name, columns.to_vec()).unwrap()
}

pub(crate) fn options(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    change(&mut options);
    options
}

impl Rig {
    pub(crate) fn new() -> Self {
        let journal = Journal::create(Arc::new(SimFs::new(1)), "/journal".as_ref()).unwrap();
        Self {
            writer: journal.writer().unwrap(),
            journal,
            queues: Manager::new(MemoryStore::new()),
        }
    }

    /// Journals a transaction, in chunks of three changes.
    pub(crate) fn commit_as(&mut self, commit: &Commit, changes: &[(&Table, Change<'_>)]) {
        self.writer.begin(commit).unwrap();
        for run in changes.chunks(3) {
            let mut chunk = Vec::new();
            for (table, each) in run {
                self.writer.table(table).unwrap();
                change::write(&mut chunk, table, *each).unwrap();
            }
            self.writer.chunk(&chunk, false).unwrap();
        }
        self.writer.chunk(&[], true).unwrap();
        self.writer.commit(b"position").unwrap();
    }

    pub(crate) fn commit(&mut self, changes: &[(&Table, Change<'_>)]) {
        self.commit_as(&Commit::default(), changes);
    }

    /// A transaction of inserts whose text values have these lengths.
    pub(crate) fn insert(&mut self, lengths: &[usize]) {
        let texts: Vec<_> = lengths.iter().map(|&length| "x".repeat(length)).collect();
        let rows: Vec<_> =
            (0..).zip(&texts).map(|(n, t)| [Value::Int(n), Value::Text(t)]).collect();
        let table = table("t");
        self.commit(&rows.iter().map(|new| (&table, Change::Insert { new })).collect::<Vec<_>>());
    }

    pub(crate) fn checkpoint(&mut self, name: &str) {
        self.writer.checkpoint(&Checkpoint::new(name, None).unwrap(), Default::default()).unwrap();
        self.writer.commit(b"position").unwrap();
    }

    pub(crate) fn distributor(&self, queue: &str, options: &Options) -> Distributor {
        self.queues.ensure_local(queue).unwrap();
        let producer = self.queues.producer(queue, "SYS").unwrap();
        let reader = Box::new(self.journal.reader(queue).unwrap());
        Distributor::new("SYS", queue, options.clone(), reader, producer).unwrap()
    }

    /// Steps until there is no progress, and says why.
    pub(crate) fn distribute(&self, queue: &str, options: &Options) -> Step {
        let mut distributor = self.distributor(queue, options);
        std::iter::repeat_with(|| distributor.step().unwrap())
            .find(|s| *s != Step::Progress)
            .unwrap()
    }

    pub(crate) fn messages(&self, queue: &str) -> Vec<Vec<u8>> {
        let (status, mut messages) = (self.queues.status(queue).unwrap(), Vec::new());
        let numbers = status.cursor..status.cursor + status.messages;
        let mut visit = |stored: tjnl_queue::Header, payload: &[u8]| {
            let header = Header::parse(payload).unwrap().0;
            assert_eq!((stored.tag, stored.last), (header.tag() as u8, header.ends_transaction));
            messages.push(payload.to_vec());
            ControlFlow::Continue(())
        };
        self.queues.consumer(queue).unwrap().read(numbers, &mut visit).unwrap();
        messages
    }

    /// Each record as `transaction.place operation table values`, and each checkpoint by name.
    pub(crate) fn records(&self, queue: &str) -> Vec<String> {
        let attachments = self.queues.attachments(queue).unwrap();
        let layouts: Vec<_> = attachments.iter().map(|(_, a)| Layout::parse(a).unwrap()).collect();
        let (mut joiner, mut lines) = (Joiner::default(), Vec::new());
        for message in self.messages(queue) {
            let (header, body) = Header::parse(&message).unwrap();
            if header.content == Content::Checkpoint {
                lines.push(CheckpointRecord::parse(body).unwrap().checkpoint.to_string());
            }
            let decoded = joiner.push(&header, body, |bytes| {
                let record = Record::parse(bytes)?;
                record.verify()?;
                let layout = layouts.iter().find(|l| l.id() == record.head().layout).unwrap();
                RowBuffer::default().decode(&record, layout, 0, |row| {
                    let (id, place, op) = (row.transaction_id, row.place, row.operation.letter());
                    let before = row.before.map_or(String::new(), |old| format!(" from {old:?}"));
                    lines.push(format!("{id}.{place} {op} {} {:?}{before}", row.table, row.values));
                })
            });
            decoded.unwrap();
        }
        lines
    }
}
