use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use tjnl_codec::fixed::Framing;
use tjnl_codec::message::{CheckpointRecord, Content, Header, Joiner};
use tjnl_codec::{Error, Layout, Record, RecordHead, RowBuffer, change, item, write_record};
use tjnl_model::source::Change;
use tjnl_model::time::{Date, Time, Timestamp};
use tjnl_model::{Column, ColumnType, Operation, Table, Value};

/// The makings of a column and of any kind of value, which need not be the column's.
#[derive(Clone, Debug)]
struct Cell {
    column_type: ColumnType,
    kind: u8,
    number: i64,
    text: String,
    decimal: String,
    bytes: Vec<u8>,
}

impl Cell {
    fn value(&self) -> Value<'_> {
        let number = self.number;
        let timestamp = Timestamp::new(number, number as u32 % 1_000_000_000).unwrap();
        [
            Value::Null,
            Value::Unchanged,
            Value::NotSupplied,
            Value::Bool(number & 1 == 1),
            Value::Int(number),
            Value::Real(f32::from_bits(number as u32)),
            Value::Double(f64::from_bits(number as u64)),
            Value::Decimal(&self.decimal),
            Value::Text(&self.text),
            Value::InvalidText(&self.bytes),
            Value::Binary(&self.bytes),
            Value::Date(Date(number as i32)),
            Value::Time(Time::from_nanos(number as u64 % 86_400_000_000_001).unwrap()),
            Value::Timestamp(timestamp),
            Value::TimestampTz(timestamp, number as i32),
            Value::Uuid((i128::from(number) * 77).to_le_bytes()),
            Value::Json("{\"a\":[1.10]}"),
        ][usize::from(self.kind)]
    }
}

fn cells() -> impl Strategy<Value = Vec<Cell>> {
    use ColumnType::*;
    let types = vec![Any, SmallInt, Integer, BigInt, Decimal(12, -2), NVarChar(9), Binary(3), Json];
    let number = (any::<i64>(), 0..64).prop_map(|(number, shift)| number >> shift);
    let decimal = "-?[0-9]{1,50}(\\.[0-9]{1,20})?|NaN|-?Infinity";
    let cell = (select(types), 0..17u8, number, "(?s).{0,30}", decimal, vec(any::<u8>(), 0..300));
    let cell = cell.prop_map(|(column_type, kind, number, text, decimal, bytes)| Cell {
        column_type,
        kind,
        number,
        text,
        decimal,
        bytes,
    });
    vec(cell, 0..12)
}

fn layout_of(cells: &[Cell]) -> Layout {
    let columns = cells.iter().enumerate().map(|(index, cell)| {
        Column::new(format!("{index}:{}", cell.text), cell.column_type)
            .key(cell.kind % 3 == 0)
            .source_type(&cell.decimal)
    });
    let schema = cells.first().map(|cell| cell.text.as_str());
    Layout::new("TRM001", Table::new(schema, "t", columns.collect()).unwrap()).unwrap()
}

fn record_of(cells: &[Cell], head: &RecordHead) -> Vec<u8> {
    let (values, mut out) = (cells.iter().map(Cell::value).collect::<Vec<_>>(), Vec::new());
    write_record(&mut out, head, layout_of(cells).table(), &values).unwrap();
    out
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn layouts_and_records_come_back_as_written(cells in cells(), numbers: (i64, u64, u64, bool)) {
        let layout = layout_of(&cells);
        prop_assert_eq!(&Layout::parse(layout.as_bytes()).unwrap(), &layout);

        let mut head = RecordHead::new(layout.id(), Operation::Snapshot);
        head.time = Timestamp::from_micros(numbers.0 / 2);
        (head.transaction_id, head.place, head.merged) = (numbers.1, numbers.2, numbers.3);
        let bytes = record_of(&cells, &head);
        let record = Record::parse(&bytes).unwrap();
        record.verify().unwrap();
        prop_assert_eq!(record.head(), &head);
        RowBuffer::default().decode(&record, &layout, 1, |row| {
            assert!(row.values.iter().copied().eq(cells.iter().map(Cell::value)));
        }).unwrap();
    }

    #[test]
    fn journaled_changes_come_back_as_written(cells in cells()) {
        let (layout, mut bytes) = (layout_of(&cells), Vec::new());
        let old: Vec<_> = cells.iter().map(Cell::value).collect();
        let new: Vec<_> = old.iter().rev().copied().collect();
        let update = Change::Update { old: Some(&old), new: &new };
        change::write(&mut bytes, layout.table(), update).unwrap();
        let (rest, stored) = change::parse(&bytes).unwrap();
        prop_assert!(rest.is_empty());
        prop_assert_eq!((stored.operation, stored.table), (Operation::Update, layout.table().id()));
        for (items, row) in [(stored.old, &old), (stored.new, &new)] {
            prop_assert_eq!(&item::values(items).map(Result::unwrap).collect::<Vec<_>>(), row);
        }
    }

    #[test]
    fn a_split_record_is_rejoined_and_stripped(cells in cells(), size in 4..60usize, with_item: bool) {
        let record = record_of(&cells, &RecordHead::new(layout_of(&cells).id(), Operation::Insert));
        let mut sent = record.clone();
        if with_item {
            Framing::default().append_checkpoint_item(&mut sent);
        }
        let (mut joiner, mut joined) = (Joiner::default(), Vec::new());
        for (index, piece) in sent.chunks(size).enumerate() {
            let mut header = Header::new(match index {
                0 => Content::FirstPiece,
                _ if (index + 1) * size >= sent.len() => Content::LastPiece,
                _ => Content::MiddlePiece,
            });
            (header.checkpoint_item, header.place) = (with_item, (1 << 48) - size as u64);
            let message = [&header.to_bytes(piece.len()), piece].concat();
            let (parsed, body) = Header::parse(&message).unwrap();
            prop_assert_eq!(parsed, header);
            joiner.push(&parsed, body, |found| {
                joined.push(found.to_vec());
                Ok::<_, Error>(())
            }).unwrap();
        }
        prop_assert_eq!(joined, [record]);
    }

    #[test]
    fn a_changed_record_fails_its_check_and_no_parser_panics(
        cells in cells(),
        at: prop::sample::Index,
        change in 1..=255u8,
    ) {
        let layout = layout_of(&cells);
        let mut bytes = record_of(&cells, &RecordHead::new(layout.id(), Operation::Insert));
        *at.get_mut(&mut bytes) ^= change;
        if let Ok(record) = Record::parse(&bytes) {
            prop_assert!(record.verify().is_err());
            let _ = RowBuffer::default().decode(&record, &layout, 1, |_| ());
        }
        prop_assert!(Header::parse(&bytes).is_err() && CheckpointRecord::parse(&bytes).is_err());
        let mut stored = layout.as_bytes().to_vec();
        *at.get_mut(&mut stored) ^= change;
        prop_assert!(Layout::parse(&stored).map_or(true, |other| other.id() != layout.id()));
    }
}
