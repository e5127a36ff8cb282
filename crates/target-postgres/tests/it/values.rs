//! A value comes back as it went in, or is refused with a statement after which it does.

use tjnl_apply::target::{Access, Action, Alteration, CopiedTable, Rows, Session, WriteError};
use tjnl_model::Value::{self, *};
use tjnl_model::time::{self, Timestamp as At};
use tjnl_model::{Column, Table};

use crate::fixture::{Database, copy_of, scan, table, write};

fn at(text: &str) -> At {
    text.parse().unwrap()
}

fn holds_just(database: &Database, table: &CopiedTable, values: &[Value<'_>]) {
    let mut expected: Vec<_> = values.iter().map(|value| format!("[{value:?}]")).collect();
    expected.sort();
    assert_eq!(scan(&mut *database.begin(Access::Read), table), expected);
}

/// The values go in by COPY and one by one, and are then found again in both of the ways to delete.
fn round_trip(database: &Database, table: &CopiedTable, values: &[Value<'_>]) {
    let mut session = database.begin(Access::Write);
    write(&mut *session, table, Action::Insert, values).unwrap();
    for action in [Action::Insert, Action::Delete] {
        values.iter().for_each(|&value| write(&mut *session, table, action, &[value]).unwrap());
    }
    session.commit().unwrap();
    holds_just(database, table, values);
    database.commit(table, Action::Delete, values).unwrap();
    holds_just(database, table, &[]);
}

const STORAGE_CLASSES: [Value<'_>; 16] = [
    Null,
    Int(2),
    Int(i64::MIN),
    Double(2.0),
    Double(0.300_000_000_000_000_04),
    Double(-0.0),
    Double(f64::NEG_INFINITY),
    Double(f64::MAX),
    Double(5e-324),
    Text("2"),
    Text("\"\\\n表"),
    Text("a\0b"),
    Text(r#"{"$bytes": "00"}"#),
    InvalidText(b"a\xff"),
    Binary(b""),
    Binary(b"2"),
];

#[test]
fn each_type_holds_its_extremes() {
    let (nines, tiny) = ("9".repeat(131_072), format!("0.{}1", "0".repeat(16_382)));
    let decimals = ["0", "0.00", "-9.50", "10000", "0.0001", "NaN", "-Infinity", &nines, &tiny];
    let days = ["-4713-11-24", "0000-02-29", "+5874897-12-31", "infinity", "-infinity"];
    let times = ["-4713-11-24T00:00:00", "1999-12-31T23:59:59.999999", "+294276-12-31T23:59:59"];
    let cases: [(&str, &[Value<'_>]); 14] = [
        ("boolean", &[Bool(true), Bool(false), Null]),
        ("smallint", &[Int(-32_768), Int(32_767)]),
        ("bigint", &[Int(i64::MIN), Int(i64::MAX), Null]),
        ("real", &[Real(0.1), Real(-0.0), Real(f32::NAN)]),
        ("double", &[Double(5e-324), Double(0.0), Double(-0.0), Double(f64::INFINITY)]),
        ("numeric", &decimals.map(Decimal)),
        ("text", &[Text(""), Text("\\N\t\n\\.\n表"), Null]),
        ("blob", &[Binary(b""), Binary(b"\0\xff")]),
        ("date", &days.map(|day| Date(day.parse().unwrap()))),
        ("time", &["00:00:00.000001", "24:00:00"].map(|time| Time(time.parse().unwrap()))),
        ("timestamp", &times.map(|time| Timestamp(at(time)))),
        ("timestamptz", &[TimestampTz(at(times[1]), 0), TimestampTz(At::INFINITY, 0)]),
        ("json", &[Text("null"), Text(r#"{"b":1,  "b":"\u0000"}"#)]),
        ("any", &STORAGE_CLASSES),
    ];
    let database = Database::new("");
    for (column_type, values) in cases {
        let table = table(column_type, &[&format!("c {column_type}")]);
        let mut session = database.begin(Access::Write);
        session.create_table(&table).and_then(|()| session.commit()).unwrap();
        round_trip(&database, &table, values);
    }
}

#[test]
fn a_value_that_would_change_is_refused_and_the_remedy_keeps_it_and_the_others() {
    let (noon, fine) = (at("2026-01-31T12:00:00"), at("2026-01-31T12:00:00.0000001"));
    let far = time::Date::from_civil(-5000, 1, 1).unwrap();
    // The source's type, the target's, the values that fit, and one that does not.
    let cases: [(&str, &str, &[Value<'_>], Value<'_>); 22] = [
        ("bigint", "bigint", &[Int(2), Null], Text("2")),
        ("bigint", "smallint", &[Int(2)], Int(32_768)),
        ("bigint", "boolean", &[Int(0), Int(1)], Int(2)),
        ("double", "float8", &[Double(2.0), Double(1e300), Double(-0.0), Null], Binary(b"")),
        ("double", "real", &[Double(0.5)], Double(0.1)),
        ("numeric", "numeric(4,2)", &[Decimal("99.99"), Decimal("NaN")], Decimal("0.001")),
        ("numeric", "numeric(4,2)", &[Decimal("0.00")], Decimal("100")),
        ("numeric", "numeric(4,2)", &[], Decimal("Infinity")),
        ("numeric", "numeric", &[Decimal("1.50"), Decimal("Infinity")], Text("n/a")),
        ("text", "text", &[Text("2"), Text("")], Text("a\0b")),
        ("text", "text", &[], InvalidText(b"\xff")),
        ("text", "varchar(2)", &[Text("表表")], Text("ab ")),
        ("char(2)", "char(2)", &[Text("a "), Null], Text("a")),
        ("text", "integer", &[Text("7")], Text("007")),
        ("text", "date", &[Text("2026-01-31")], Text("soon")),
        ("text", "numeric(2,1)[]", &[Text("{1.5}")], Text("{1.55}")),
        ("json", "jsonb", &[Text(r#"{"a": 1}"#)], Text(r#"{"a": 1, "a": 2}"#)),
        ("blob", "bytea", &[Binary(b"\xff"), Null], Int(1)),
        ("date", "date", &[Date(time::Date(0))], Date(far)),
        ("timestamp", "timestamp", &[Timestamp(noon), Timestamp(At::INFINITY)], Timestamp(fine)),
        ("timestamp", "timestamp(0)", &[], Timestamp(at("2026-01-31T12:00:00.5"))),
        ("timestamptz", "timestamptz", &[TimestampTz(noon, 0)], TimestampTz(noon, 3600)),
    ];
    let database = Database::new("");
    for (source, target, fitting, unfit) in cases {
        let declared = if source == "timestamptz" { "datetimeoffset(7)" } else { "own" };
        let column = Column::new("c", source.parse().unwrap()).source_type(declared);
        let table = copy_of(Table::new(Some("dbo"), "t", vec![column]).unwrap());
        database.sql(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (c {target})"));
        let all = [fitting, &[unfit]].concat();
        match database.commit(&table, Action::Insert, &all) {
            Err(WriteError::Inexact { row, column: 0, statement: Some(statement), .. }) => {
                assert_eq!(row, fitting.len(), "{unfit:?}");
                database.commit(&table, Action::Insert, fitting).unwrap();
                database.sql(&statement);
            }
            other => panic!("{unfit:?} in {target}: {other:?}"),
        }
        database.commit(&table, Action::Insert, &[unfit]).unwrap();
        holds_just(&database, &table, &all);
        database.commit(&table, Action::Delete, &all).unwrap();
    }
}

#[test]
fn the_remedy_works_where_the_table_or_the_column_is_as_new_as_the_value() {
    let database = Database::new("");
    let [narrow, wide] = [&["*id bigint", "a double"][..], &["*id bigint", "a double", "b blob"]]
        .map(|columns| table("t", columns));
    let remedies = |work: &dyn Fn(&mut dyn Session) -> Result<(), WriteError>| {
        let mut count = 0;
        loop {
            let mut session = database.begin(Access::Write);
            match work(&mut *session) {
                Ok(()) => return session.commit().map(|()| count).unwrap(),
                Err(WriteError::Inexact { statement: Some(it), .. }) if count < 9 => {
                    database.sql(&it)
                }
                other => panic!("{other:?}"),
            }
            count += 1;
        }
    };
    let first_rows = |session: &mut dyn Session| {
        assert_eq!(session.describe(&narrow.name)?, None);
        session.create_table(&narrow)?;
        write(session, &narrow, Action::Insert, &[Text("x"), Int(1), Null, Null])
    };
    assert_eq!(remedies(&first_rows), 3);
    let new_column = |session: &mut dyn Session| {
        if session.describe(&wide.name)?.unwrap().columns.len() < 3 {
            session.alter_table(&wide, &[Alteration::Add(wide.source.columns()[2].clone())])?;
        }
        write(session, &wide, Action::Insert, &[Int(2), Null, Text("y")])
    };
    assert_eq!(remedies(&new_column), 1);
    assert_eq!(database.rows("TABLE t"), r#"("""x""",1,) (,,) (2,,"""y""")"#);
}

#[test]
fn sqlite_s_integers_and_floats_stay_apart_in_a_numeric_column() {
    let column = Column::new("c", "decimal(10,2)".parse().unwrap()).source_type("NUMERIC(10,2)");
    let table = copy_of(Table::new(None, "t", vec![column]).unwrap());
    let database = Database::new("CREATE TABLE t (c numeric)");
    round_trip(&database, &table, &[Int(2), Double(9.5), Double(1e19), Double(0.1 + 0.2)]);
    database.sql("ALTER TABLE t ALTER c TYPE numeric(10,2)");
    round_trip(&database, &table, &[Int(0), Int(20), Double(9.5)]);
}

#[test]
fn null_in_a_key_is_refused_and_the_remedy_admits_it() {
    let table = table("t", &["*id text", "n bigint"]);
    let database = Database::new("CREATE TABLE t (id text PRIMARY KEY, n bigint)");
    let rows = [Text("a"), Int(1), Null, Int(2), Null, Int(3)];
    match database.commit(&table, Action::Insert, &rows) {
        Err(WriteError::Inexact { row: 1, column: 0, statement: Some(statement), .. }) => {
            database.sql(&statement);
        }
        other => panic!("{other:?}"),
    }
    let mut session = database.begin(Access::Write);
    let description = session.describe(&table.name).unwrap().unwrap();
    assert!(description.key == ["id"] && !description.has_unique_index);
    write(&mut *session, &table, Action::Insert, &rows).unwrap();
    session.write(&table, Action::Delete, Rows::new(&[0, 1], &[Null, Int(3)])).unwrap();
    session.commit().unwrap();
    assert_eq!(database.rows("TABLE t"), "(,2) (a,1)");
}
