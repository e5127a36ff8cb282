//! From PostgreSQL's messages to typed values.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use serde_json::Value as Json;
use tjnl_benches::orders::{self, ROWS};
use tjnl_source_postgres::unstable::decode_rows;

pub(crate) fn bench(criterion: &mut Criterion) {
    let (layout, messages) = (orders::layout(), (0..ROWS).map(insert).collect::<Vec<_>>());
    let mut ids = 0..ROWS;
    decode_rows(layout.table(), &messages, |row| {
        assert_eq!(row, orders::row(ids.next().unwrap()));
    })
    .unwrap();
    assert!(ids.is_empty());
    let mut group = criterion.benchmark_group("pgoutput");
    group.throughput(Throughput::Elements(ROWS));
    group.bench_function("decode inserts", |bencher| {
        bencher.iter(|| decode_rows(layout.table(), &messages, |row| _ = black_box(row)));
    });
}

fn insert(id: u64) -> Vec<u8> {
    let mut message = b"I\0\0\0\x01N\0\x05".to_vec();
    for (column, value) in orders::json(id).as_object().unwrap() {
        let text = match value {
            Json::Null => {
                message.push(b'n');
                continue;
            }
            Json::String(text) if column == "placed" => text.replace('T', " "),
            Json::String(text) => text.clone(),
            number => number.to_string(),
        };
        message.extend([&b"t"[..], &(text.len() as u32).to_be_bytes(), text.as_bytes()].concat());
    }
    message
}
