//! Writing and reading changes, records and messages.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use tjnl_codec::message::{Header, Joiner};
use tjnl_codec::{Record, RowBuffer, change};
use tjnl_model::source::Change;

use crate::orders::{self, ROWS, ROWS_PER_MESSAGE};

pub(crate) fn bench(criterion: &mut Criterion) {
    let layout = orders::layout();
    let messages = orders::messages(&layout);
    let (mut out, mut buffer) = (Vec::new(), RowBuffer::default());
    let mut group = criterion.benchmark_group("codec");
    group.throughput(Throughput::Elements(ROWS));
    group.bench_function("write changes", |bencher| {
        bencher.iter(|| {
            for id in 0..ROWS {
                out.clear();
                let new = &black_box(orders::row(id));
                change::write(&mut out, layout.table(), Change::Insert { new }).unwrap();
                black_box(&out);
            }
        });
    });
    group.bench_function("write records", |bencher| {
        bencher.iter(|| {
            for transaction in 0..ROWS / u64::from(ROWS_PER_MESSAGE) {
                out.clear();
                orders::write_records(&layout, transaction, &mut out);
                black_box(&out);
            }
        });
    });
    group.bench_function("verify records", |bencher| {
        bencher.iter(|| each_record(&messages, |record| record.verify()));
    });
    group.bench_function("decode records", |bencher| {
        let mut decode = |record: Record<'_>| {
            buffer.decode(&record, &layout, 1, |row| {
                black_box(row);
            })
        };
        bencher.iter(|| each_record(&messages, &mut decode));
    });
}

fn each_record(messages: &[Vec<u8>], mut visit: impl FnMut(Record<'_>) -> tjnl_codec::Result<()>) {
    let mut joiner = Joiner::default();
    for message in messages {
        let (header, body) = Header::parse(message).unwrap();
        joiner.push(&header, body, |record| visit(Record::parse(record)?)).unwrap();
    }
}
