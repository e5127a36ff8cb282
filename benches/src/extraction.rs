//! From a file queue to a published file, with its manifest and every sync.

use std::sync::Arc;

use criterion::{BatchSize, Criterion, Throughput};
use tjnl_extractor::{Extractor, Target};
use tjnl_formats::JsonLines;
use tjnl_fs::RealFs;

use crate::orders::{self, ROWS};
use crate::queue::{QUEUE, Scratch};

pub(crate) fn bench(criterion: &mut Criterion) {
    let messages = orders::messages(&orders::layout());
    let filled = || {
        let scratch = Scratch::new();
        scratch.put(&messages);
        scratch
    };
    let mut group = criterion.benchmark_group("extraction");
    group.throughput(Throughput::Elements(ROWS));
    for format in ["journal", "jsonl"] {
        let extract = |scratch: &mut Scratch| {
            let consumer = scratch.queues.consumer(QUEUE).unwrap();
            let mut extractor =
                Extractor::new("TRM001", QUEUE, consumer, Arc::new(RealFs)).unwrap();
            if format == "jsonl" {
                extractor = extractor.encoder(Box::new(JsonLines::new()));
            }
            let summary = extractor.extract(&Target::File(scratch.dir.path().join("out"))).unwrap();
            assert_eq!(summary.unwrap().records, ROWS);
        };
        group.bench_function(format, |bencher| {
            bencher.iter_batched_ref(filled, extract, BatchSize::PerIteration);
        });
    }
}
