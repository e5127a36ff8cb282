//! A batch can be made again byte for byte, so no encoder may depend on the batches before it.

use std::collections::BTreeMap;

use tjnl_formats::{Compressed, Compression, Csv, Debezium, JsonLines};
use tjnl_model::encode::{Encoder, Parts, Row};
use tjnl_model::{Column, ColumnType, Fault, Operation, Table, Value};

#[derive(Default, PartialEq)]
struct Files(BTreeMap<String, Vec<u8>>);

impl Parts for Files {
    fn write(&mut self, name: &str, bytes: &[u8]) -> Result<(), Fault> {
        self.0.entry(name.to_owned()).or_default().extend(bytes);
        Ok(())
    }
}

fn encoders() -> Vec<Box<dyn Encoder>> {
    let plain: [fn() -> Box<dyn Encoder>; 3] = [
        || Box::new(JsonLines::new()),
        || Box::new(Debezium::default()),
        || Box::new(Csv::new(Default::default()).unwrap()),
    ];
    let mut all = Vec::from(plain.map(|make| make()));
    for compression in [Compression::Gzip, Compression::Zstd] {
        all.extend(plain.map(|make| Box::new(Compressed::new(make(), compression)) as _));
    }
    #[cfg(feature = "parquet")]
    all.push(Box::new(tjnl_formats::Parquet::new()));
    all
}

/// Writes these records of one long transaction, over more tables than there are zstd streams.
fn write(encoder: &mut dyn Encoder, seqs: std::ops::Range<u64>, is_finished: bool) -> Files {
    let table = |n| Table::new(None, &format!("t{n}"), vec![Column::new("s", ColumnType::Text)]);
    let tables: Vec<_> = (0..8).map(|n| table(n).unwrap()).collect();
    let mut files = Files::default();
    encoder.begin();
    for seq in seqs {
        let text = (seq.pow(3) % 977).to_string().repeat(200);
        let (table, values) = (&tables[seq as usize % tables.len()], [Value::Text(&text)]);
        let mut row = match seq % 100 {
            0 => Row::new(table, Operation::Truncate, &[]),
            _ => Row::new(table, Operation::Insert, &values),
        };
        (row.seq, row.place) = (seq, seq);
        encoder.row(&row, &mut files).unwrap();
    }
    if is_finished {
        encoder.finish(&mut files).unwrap();
    }
    files
}

#[test]
fn a_used_encoder_writes_what_a_new_one_does() {
    for (mut used, mut new) in encoders().into_iter().zip(encoders()) {
        write(&mut *used, 1..500, true);
        write(&mut *used, 500..1000, false);
        let [one, other] = [&mut used, &mut new].map(|it| write(&mut **it, 500..1200, true));
        assert!(one == other && !one.0.is_empty(), "{}", new.format());
    }
}
