//! Updates that hold the old row after the new one.

use tjnl_codec::fixed::{ByteOrder, FixedBuffer, ItemType, LayoutSet, Place};
use tjnl_codec::{
    Error, Layout, Record, RecordHead, RowBuffer, RowReader, write_record, write_update,
};
use tjnl_model::encode::Row;
use tjnl_model::{ColumnType, Operation, Value};

use crate::{assert_damaged, fixed_layout, framed, table};

const OLD: [Value<'_>; 2] = [Value::Int(1), Value::Text("a")];
const NEW: [Value<'_>; 2] = [Value::Int(1), Value::Null];
const PLACE: Place = Place { seq: 1, in_transaction: 1, merged: false };

fn variable() -> Layout {
    Layout::new("S", table("t", &[ColumnType::Any; 2])).unwrap().with_old_rows().unwrap()
}

fn fixed(name: &str) -> Layout {
    let items = [ItemType::SmallInt, ItemType::Char(2)];
    fixed_layout(name, framed(false, ByteOrder::Big), &items).with_old_rows().unwrap()
}

fn assert_is_the_update(row: &Row<'_>) {
    assert_eq!((row.values, row.before), (&NEW[..], Some(&OLD[..])));
    assert!(row.has_old_rows);
}

#[test]
fn the_layout_differs_in_its_version_alone() {
    let plain = Layout::new("S", table("t", &[ColumnType::Any; 2])).unwrap();
    assert_eq!(variable().as_bytes(), [b"TJLY\x02", &plain.as_bytes()[5..]].concat());
    assert_ne!(variable().id(), plain.id());
    assert!(!plain.has_old_rows());
    assert!(Layout::parse(variable().as_bytes()).unwrap().has_old_rows());
}

#[test]
fn a_variable_update_has_the_new_row_and_then_the_old() {
    let (layout, mut bytes) = (variable(), Vec::new());
    let head = RecordHead::new(layout.id(), Operation::Update);
    write_update(&mut bytes, &head, layout.table(), &OLD, &NEW).unwrap();
    let one = [0x80, 8, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0];
    let columns = [&one[..], &[0x90, 0, 0, 0xFF], &one, &[0x90, 0, 0, 0, 1, 0, 0, 0, b'a']];
    assert_eq!((bytes[4], &bytes[73..]), (7 + 4, &columns.concat()[..]));
    RowReader::new(&bytes[..], [layout], 1).next_row(assert_is_the_update).unwrap().unwrap();
}

#[test]
fn only_an_update_has_two_rows_and_it_must() {
    let layout = variable();
    let decoded = |operation| {
        let mut bytes = Vec::new();
        let head = RecordHead::new(layout.id(), operation);
        write_record(&mut bytes, &head, layout.table(), &NEW).unwrap();
        let record = Record::parse(&bytes).unwrap();
        RowBuffer::default().decode(&record, &layout, 1, |row| row.before.is_some())
    };
    assert!(!decoded(Operation::Insert).unwrap());
    assert_damaged(decoded(Operation::Update), 0, "does not match its layout");

    let set = LayoutSet::new(vec![fixed("t")], true).unwrap();
    let head = |operation| RecordHead::new(fixed("t").id(), operation);
    let lone = set.write_record(&mut Vec::new(), &head(Operation::Update), &NEW);
    let both = set.write_update(&mut Vec::new(), &head(Operation::Insert), &OLD, &NEW);
    assert!(matches!((lone, both), (Err(Error::Arity { .. }), Err(Error::Arity { .. }))));
}

#[test]
fn fixed_records_keep_the_room_of_the_old_row_whatever_they_do() {
    let invalid = b"\0\xFE\0\0\0\xFE  ";
    for omit_invalid in [true, false] {
        let set = LayoutSet::new(vec![fixed("other"), fixed("t")], omit_invalid).unwrap();
        let other = if omit_invalid { Vec::new() } else { invalid.repeat(2) };
        let head = |operation| RecordHead::new(fixed("t").id(), operation);
        let (mut update, mut insert, mut truncate) = (Vec::new(), Vec::new(), Vec::new());
        set.write_update(&mut update, &head(Operation::Update), &OLD, &NEW).unwrap();
        set.write_record(&mut insert, &head(Operation::Insert), &NEW).unwrap();
        set.write_record(&mut truncate, &head(Operation::Truncate), &[]).unwrap();
        let (new, old) = (b"\0\0\0\x01\0\xFF  ", b"\0\0\0\x01\0\0a ");
        assert_eq!(update[set.head_bytes()..], [&other[..], new, old].concat());
        assert_eq!(insert[set.head_bytes()..], [&other[..], new, invalid].concat());
        assert_eq!(truncate[set.head_bytes()..], other.repeat(2));

        let mut buffer = FixedBuffer::default();
        buffer.decode(&update, &set, PLACE, assert_is_the_update).unwrap();
        for (record, width) in [(insert, 2), (truncate, 0)] {
            let shape = |row: &Row<'_>| (row.values.len(), row.before.is_some());
            assert_eq!(buffer.decode(&record, &set, PLACE, shape).unwrap(), (width, false));
        }
    }
}

#[test]
fn a_damaged_old_item_is_told_from_a_new_one() {
    let (set, mut bytes) = (LayoutSet::new(vec![fixed("t")], true).unwrap(), Vec::new());
    let head = RecordHead::new(fixed("t").id(), Operation::Update);
    let damage = set.write_update(&mut bytes, &head, &[Value::Int(1), Value::Text("abc")], &NEW);
    assert_eq!(damage.unwrap().unwrap().column, 1);
    let check = |row: &Row<'_>| assert_eq!((row.damaged, row.damaged_before), (&[][..], &[1][..]));
    FixedBuffer::default().decode(&bytes, &set, PLACE, check).unwrap();
}

#[test]
fn both_rows_of_the_widest_table_fit_the_count_of_items() {
    let wide = |columns| Layout::new("S", table("t", &vec![ColumnType::Any; columns])).unwrap();
    let error = wide(32_001).with_old_rows().unwrap_err().to_string();
    assert!(error.contains("the limit is 32000"), "{error}");
    let (layout, row, mut bytes) =
        (wide(32_000).with_old_rows().unwrap(), vec![Value::Null; 32_000], Vec::new());
    let head = RecordHead::new(layout.id(), Operation::Update);
    write_update(&mut bytes, &head, layout.table(), &row, &row).unwrap();
    let read = RowReader::new(&bytes[..], [layout], 1).next_row(|row| row.before.unwrap().len());
    assert_eq!(read.unwrap(), Some(32_000));
}
