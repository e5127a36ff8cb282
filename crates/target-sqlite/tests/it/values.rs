//! Each value is held exactly, or stops the copy.

use tjnl_apply::CopyState;
use tjnl_apply::target::Access;
use tjnl_model::time::{Date, Timestamp};
use tjnl_model::{Column, ColumnType, Operation, Table, Value};

use crate::rig::{Rig, table};

/// Applies each value as a row, sees it come back, and deletes it by that value.
fn round_trip(mut rig: Rig, table: &Table, values: &[Value<'_>]) {
    for value in values {
        let row = std::slice::from_ref(value);
        rig.queue.commit(&[(table, Operation::Insert, row)]);
        rig.apply();
        let mut session = rig.settings.target.connect(Access::Read).unwrap();
        session.begin(None).unwrap();
        let state = CopyState::read(&mut *session, &rig.settings.id).unwrap().unwrap();
        let mut rows = 0;
        let mut check = |found: &[Value<'_>]| {
            rows += 1;
            assert_eq!(found, row, "{:?}", table.columns());
            Ok(())
        };
        session.scan(&state.tables[0].table, &mut check).unwrap();
        drop(session);
        assert_eq!(rows, 1);
        rig.queue.commit(&[(table, Operation::Delete, row)]);
        rig.apply();
    }
}

#[test]
fn every_kind_of_value_comes_back_as_it_was() {
    use Value::*;
    let instant = "2026-01-31T23:59:00.123456789".parse::<self::Timestamp>().unwrap();
    let cases: &[(&str, &[Value<'_>])] = &[
        ("boolean", &[Bool(true), Bool(false), Null]),
        ("bigint", &[Int(i64::MIN), Int(i64::MAX)]),
        ("real", &[Real(0.1), Real(f32::NAN), Real(f32::INFINITY)]),
        ("double", &[Double(-0.0), Double(1.0), Double(f64::NAN), Double(5e-324)]),
        (
            "numeric",
            &[Decimal("9.50"), Decimal("NaN"), Decimal("-123456789012345678901234567890.1")],
        ),
        ("text", &[Text(""), Text("007"), Text("a\0b"), InvalidText(b"\xff")]),
        ("blob", &[Binary(b""), Binary(b"\0\xff")]),
        ("date", &[Date(self::Date(-800_000)), Date("infinity".parse().unwrap())]),
        ("time", &[Time("23:59:00.25".parse().unwrap())]),
        ("timestamp", &[Timestamp(instant)]),
        ("timestamptz", &[TimestampTz(instant, 0), TimestampTz(instant, -19_800)]),
        ("uuid", &[Uuid([0xab; 16])]),
        ("json", &[Text("1.0"), Text("null")]),
    ];
    for (kind, values) in cases {
        round_trip(Rig::new(), &table("t", &format!("v {kind}")), values);
    }
}

#[test]
fn a_table_from_sqlite_keeps_its_types_and_each_storage_class() {
    use Value::*;
    let cases: &[(&str, ColumnType, &[Value<'_>])] = &[
        ("INTEGER", ColumnType::BigInt, &[Int(1), Double(1.5), Text("n/a"), Binary(b"1")]),
        ("DECIMAL(10,2)", ColumnType::Decimal(10, 2), &[Int(9), Double(9.5), Text("NaN")]),
        ("ANY", ColumnType::Any, &[Text("007"), Double(1.0), Int(1)]),
        ("x`); DROP TABLE t; --", ColumnType::Any, &[Double(f64::INFINITY)]),
    ];
    for (declared, kind, values) in cases {
        let column = Column::new("v", *kind).source_type(*declared);
        round_trip(Rig::new(), &Table::new(None, "t", vec![column]).unwrap(), values);
    }
}

#[test]
fn an_integer_key_from_sqlite_takes_any_value() {
    let key = Column::new("id", ColumnType::BigInt).key(true).source_type("INTEGER");
    let values = [Value::Int(1), Value::Text("one"), Value::Double(1.5), Value::Null];
    round_trip(Rig::new(), &Table::new(None, "t", vec![key]).unwrap(), &values);
}

#[test]
fn an_adopted_column_takes_what_it_holds_exactly_and_nothing_else() {
    use Value::*;
    let held = [Decimal("9.5"), Decimal("12"), Decimal("NaN")];
    round_trip(Rig::adopting("CREATE TABLE t (v DECIMAL(12,2))"), &table("t", "v numeric"), &held);
    let refused = [
        ("DECIMAL(30,2)", Decimal("12345678901234567.89"), "would round it"),
        ("INTEGER", Text(" 007"), "would turn into a number"),
        ("REAL", Int(i64::MAX), "would round it"),
        ("REAL", Double(-0.0), "-0 into 0"),
        ("TEXT", Double(0.1 + 0.2), "would turn into text"),
    ];
    for (declared, value, why) in refused {
        let mut rig =
            Rig::adopting(&format!("CREATE TABLE t (id INTEGER PRIMARY KEY, v {declared})"));
        rig.queue.commit(&[(
            &table("t", "id* bigint, v any"),
            Operation::Insert,
            &[Int(7), value],
        )]);
        let fault = rig.stops("column v of table t cannot hold the value of the row with id = 7");
        assert!(fault.to_string().contains(why), "{fault}");
        rig.execute("ALTER TABLE t DROP COLUMN v; ALTER TABLE t ADD COLUMN v");
        rig.apply();
        assert_eq!(rig.query("SELECT id FROM t"), "7");
    }
}

#[test]
fn the_float_that_is_the_least_integer_stops_a_numeric_column() {
    let mut rig = Rig::adopting("CREATE TABLE t (v INT)");
    rig.queue.commit(&[(
        &table("t", "v any"),
        Operation::Insert,
        &[Value::Double(i64::MIN as f64)],
    )]);
    rig.stops("may turn it into an integer");
}
