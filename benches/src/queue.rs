//! The file queue beside a plain file, in bytes.

use std::fs::File;
use std::hint::black_box;
use std::io::Write;
use std::ops::ControlFlow;
use std::sync::Arc;

use criterion::{BatchSize, Criterion, Throughput};
use tempfile::TempDir;
use tjnl_codec::message::Tag;
use tjnl_fs::RealFs;
use tjnl_queue::{Manager, Message};
use tjnl_queue_file::FileStore;

use crate::orders;

pub(crate) const QUEUE: &str = "QUE01";

/// An empty queue in a directory of its own.
pub(crate) struct Scratch {
    pub(crate) queues: Manager,
    pub(crate) dir: TempDir,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let queues = Manager::new(FileStore::new(Arc::new(RealFs), dir.path().join("queues")));
        queues.ensure_local(QUEUE).unwrap();
        Self { queues, dir }
    }

    pub(crate) fn put(&self, messages: &[Vec<u8>]) {
        let mut producer = self.queues.producer(QUEUE, "TRM001").unwrap();
        let layout = orders::layout();
        producer.attach(&layout.id().attachment_name(), layout.as_bytes()).unwrap();
        for message in messages {
            producer.put(Message::new(message).tag(Tag::EndsRecord as u8)).unwrap();
        }
        producer.commit(b"").unwrap();
    }
}

pub(crate) fn bench(criterion: &mut Criterion) {
    let messages = orders::messages(&orders::layout());
    let bytes = messages.concat();
    let mut group = criterion.benchmark_group("file queue");
    group.throughput(Throughput::Bytes(bytes.len() as u64));
    group.bench_function("baseline: write and sync a file", |bencher| {
        let write = |scratch: &mut Scratch| {
            let mut file = File::create(scratch.dir.path().join("plain")).unwrap();
            file.write_all(&bytes).and_then(|()| file.sync_data()).unwrap();
        };
        bencher.iter_batched_ref(Scratch::new, write, BatchSize::PerIteration);
    });
    group.bench_function("put and commit", |bencher| {
        let put = |scratch: &mut Scratch| scratch.put(&messages);
        bencher.iter_batched_ref(Scratch::new, put, BatchSize::PerIteration);
    });
    group.bench_function("scan and read", |bencher| {
        let scratch = Scratch::new();
        scratch.put(&messages);
        bencher.iter(|| {
            let (mut consumer, mut end) = (scratch.queues.consumer(QUEUE).unwrap(), 1);
            let mut note = |header: tjnl_queue::Header| {
                end = header.number + 1;
                ControlFlow::Continue(())
            };
            consumer.scan(1, &mut note).unwrap();
            assert_eq!(end, messages.len() as u64 + 1);
            let mut look = |_, payload: &[u8]| {
                black_box(payload);
                ControlFlow::Continue(())
            };
            consumer.read(1..end, &mut look).unwrap();
        });
    });
}
