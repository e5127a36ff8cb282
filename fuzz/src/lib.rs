//! Valid inputs for the fuzz targets to start from.

use tjnl_codec::{Layout, RecordHead, write_record};
use tjnl_model::time::{Date, Timestamp};
use tjnl_model::{Column, ColumnType, Operation, Table, Value};

const ROW: [(ColumnType, Value<'static>); 10] = [
    (ColumnType::BigInt, Value::Int(-7)),
    (ColumnType::Boolean, Value::Bool(true)),
    (ColumnType::Double, Value::Double(0.5)),
    (ColumnType::Decimal(12, 2), Value::Decimal("9.50")),
    (ColumnType::VarChar(9), Value::Text("表")),
    (ColumnType::Blob, Value::Binary(&[0, 255])),
    (ColumnType::Date, Value::Date(Date(20_000))),
    (ColumnType::TimestampTz, Value::TimestampTz(Timestamp::INFINITY, 0)),
    (ColumnType::Any, Value::Json("[1]")),
    (ColumnType::Uuid, Value::Null),
];

/// A layout with columns of many types.
pub fn layout() -> Layout {
    let columns = ROW.iter().zip('a'..).map(|(&(kind, _), name)| Column::new(name, kind));
    Layout::new("TRM001", Table::new(Some("s"), "t", columns.collect()).unwrap()).unwrap()
}

/// A record of that layout.
pub fn record(layout: &Layout) -> Vec<u8> {
    let (mut bytes, head) = (Vec::new(), RecordHead::new(layout.id(), Operation::Insert));
    write_record(&mut bytes, &head, layout.table(), &ROW.map(|(_, value)| value)).unwrap();
    bytes
}

/// `valid`, with each pair of bytes in `edits` read as a place and what to put there. This reaches
/// deep into a format at once, and needs no stored seeds that the format could outgrow.
pub fn edited(valid: &[u8], edits: &[u8]) -> Vec<u8> {
    let mut bytes = valid.to_vec();
    for &[place, byte] in edits.as_chunks().0 {
        bytes[usize::from(place) % valid.len()] = byte;
    }
    bytes
}
