//! Each value reads back as itself, or the copy stops with the statement after which it does.

use tjnl_model::Value::{self, *};
use tjnl_model::{Column, Operation, Table};
use tjnl_testkit::mysql::Kind;

use crate::rig::{Rig, on_both, table, typed_table};

const POINT: &[u8] = b"\0\0\0\0\x01\x01\0\0\0\0\0\0\0\0\0\xf0\x3f\0\0\0\0\0\0\0\x40";

pub(crate) fn instant(text: &str) -> Value<'static> {
    TimestampTz(text.parse().unwrap(), 0)
}

fn timestamp(text: &str) -> Value<'static> {
    Timestamp(text.parse().unwrap())
}

fn date(text: &str) -> Value<'static> {
    Date(text.parse().unwrap())
}

/// The model's type, the source's own, and two values, as capture gives them.
type Sample = (&'static str, &'static str, [Value<'static>; 2]);

fn samples(kind: Kind) -> Vec<Sample> {
    let max = Decimal("18446744073709551615");
    let json = r#"{"a": [1.50, 2.0, 1e300, 18446744073709551615], "bb": {"c": "\"表\"", "d": [null, true]}}"#;
    let mut samples = vec![
        ("smallint", "tinyint unsigned", [Int(0), Int(255)]),
        ("integer", "mediumint", [Int(-8_388_608), Int(1)]),
        ("bigint", "bigint", [Int(i64::MIN), Int(i64::MAX)]),
        ("decimal(20,0)", "bigint unsigned", [max, Decimal("0")]),
        (
            "decimal(30,4)",
            "decimal(30,4)",
            [Decimal("-0.0100"), Decimal("12345678901234567890123456.0000")],
        ),
        ("real", "float", [Real(16_777_215.0), Real(7.038531e-26)]),
        ("double", "double", [Double(f64::MAX), Double(5e-324)]),
        ("boolean", "bit(1)", [Bool(true), Bool(false)]),
        ("decimal(20,0)", "bit(64)", [max, Decimal("48")]),
        ("smallint", "year", [Int(0), Int(2155)]),
        ("date", "date", [Text("2020-00-00"), date("0000-01-01")]),
        ("date", "date", [Text("2021-02-31"), Text("0000-02-29")]),
        (
            "timestamp",
            "datetime(3)",
            [Text("0000-00-00 00:00:00.000"), timestamp("9999-12-31 23:59:59.5")],
        ),
        ("timestamptz", "timestamp", [Text("0000-00-00 00:00:00"), instant("2038-01-19 03:14:07")]),
        ("varchar(13)", "time(2)", [Text("-838:59:58.90"), Text("-00:00:00.01")]),
        ("char(3)", "char(3) character set utf8mb4", [Text(" 🙂"), Text("")]),
        ("varchar(5)", "varchar(5) character set latin1", [Text("€\0 "), Text("'\\")]),
        ("text", "text character set utf16", [Text("🙂 "), Text("a")]),
        ("text", "mediumtext character set sjis", [Text("表\\"), Text("ｱ")]),
        ("binary(3)", "binary(3)", [Binary(b"\xff\0\0"), Binary(b"   ")]),
        ("blob", "blob", [Binary(b""), Binary(b"\0\xff'")]),
        (
            "text",
            r"enum('2','1','a','A','it''s\\') character set utf8mb4",
            [Text("1"), Text("it's\\")],
        ),
        ("text", "set('a','A','é') character set latin1", [Text("A,é"), Text("")]),
        ("json", "json", [Text(json), Text("0.10")]),
        ("blob", "point", [Binary(POINT), Null]),
    ];
    if kind == Kind::MariaDb {
        samples.push(("uuid", "uuid", [Uuid(*b"0123456789abcdef"), Uuid([0; 16])]));
        samples.push(("varchar(45)", "inet6", [Text("::1"), Text("::ffff:1.2.3.4")]));
    }
    samples
}

/// A table with these columns, and its two rows.
fn filled(name: &str, kind: Kind, samples: &[Sample]) -> (Table, [Vec<Value<'static>>; 2]) {
    let columns: Vec<_> = samples.iter().map(|&(model, own, _)| (model, own)).collect();
    let row =
        |at: usize| [Int(at as i64)].into_iter().chain(samples.iter().map(|it| it.2[at])).collect();
    (typed_table(name, kind, &columns), [row(0), row(1)])
}

fn rekeyed(table: &Table, name: &str, is_key: impl Fn(&Column) -> bool) -> Table {
    let columns = table.columns().iter().map(|column| column.clone().key(is_key(column)));
    Table::new(None, name, columns.collect()).unwrap()
}

#[test]
fn mysql_to_mysql_keeps_each_type_and_value_through_every_kind_of_write() {
    on_both(|mut rig| {
        let kind = rig.database.kind();
        let mut samples = samples(kind);
        samples.extend([
            ("text", "enum('a') character set utf8mb4", [Text(""), Text("a")]),
            ("text", "enum('','a') character set utf8mb4", [Text(""), Decimal("0")]),
            ("text", "text character set sjis", [InvalidText(b"\\"), Null]),
        ]);
        let (t, [a, b]) = filled("t", kind, &samples);
        let keyless = rekeyed(&t, "keyless", |_| false);
        rig.put(&t, Operation::Insert, &[&a, &b]);
        rig.put(&keyless, Operation::Insert, &[&a, &a, &b]);
        rig.apply();
        rig.holds(&t, &[&a, &b]);
        let made = rig.definition("t");
        for (at, (_, own, _)) in samples.iter().enumerate() {
            let name = own.split(['(', ' ']).next().unwrap();
            let name = if name == "json" { kind.pick("json", "longtext") } else { name };
            assert!(made.contains(&format!("c{at} {name};")), "{own} is not in {made}");
        }

        let (mut c, mut d) = (a.clone(), b.clone());
        std::mem::swap(&mut c[0], &mut d[0]);
        rig.put(&t, Operation::Update, &[&c, &d]);
        rig.put(&keyless, Operation::Delete, &[&a, &b]);
        rig.apply();
        rig.holds(&t, &[&c, &d]);
        rig.holds(&keyless, &[&a]);

        rig.execute("ALTER TABLE t ADD mine int; DELETE FROM t WHERE id = 1");
        let [first, second] = [&a, &b].map(|row| (&t, Operation::Snapshot, &row[..]));
        rig.queue.commit(&[(&t, Operation::Truncate, &[]), first, second]);
        rig.apply();
        rig.holds(&t, &[&a, &b]);

        // Each that can be is a part of a key.
        for (n, part) in samples[..].chunks(12).enumerate() {
            let (t, [a, b]) = filled("t", kind, part);
            let is_key = |it: &Column| {
                !["json", "point", "text character set sjis"]
                    .iter()
                    .any(|name| it.source_type.ends_with(&format!(" {name}")))
            };
            let t = rekeyed(&t, &format!("keyed{n}"), is_key);
            for (operation, rows) in [
                (Operation::Insert, &[&a[..], &b][..]),
                (Operation::Update, &[&a, &b]),
                (Operation::Delete, &[&a]),
            ] {
                rig.put(&t, operation, rows);
                rig.apply();
            }
            rig.holds(&t, &[&b]);
        }
    });
}

#[test]
fn each_type_can_give_way_to_another_and_no_value_changes_meanwhile() {
    on_both(|mut rig| {
        let (kind, mut samples) = (rig.database.kind(), samples(rig.database.kind()));
        // A column stays text if the server would alter its JSON, or refuse the 31st of February.
        samples.retain(|it| it.2[0] != Text("2021-02-31"));
        samples
            .iter_mut()
            .filter(|it| it.1 == "json")
            .for_each(|it| it.2 = [Text("[1]"), Text("2.5")]);
        let (mut t, mut rows) = filled("t", kind, &samples);
        rig.put(&t, Operation::Insert, &[&rows[0], &rows[1]]);
        rig.apply();
        for (turn, places) in [1, 6, 9].into_iter().enumerate() {
            samples.rotate_left(places);
            let (new, new_rows) = filled("t", kind, &samples);
            let [first, second] =
                new_rows.each_ref().map(|row| (&new, Operation::Snapshot, &row[..]));
            let obstacle = table(&format!("late{turn}"), "id* bigint, n bigint");
            rig.adopt(&format!(
                "CREATE TABLE late{turn} (id int PRIMARY KEY, n int CHECK (n > 0))"
            ));
            let late = (&obstacle, Operation::Insert, &[Int(1), Int(0)][..]);
            rig.queue.commit(&[(&new, Operation::Truncate, &[]), first, second, late]);
            rig.stops("refuses the row");
            rig.holds(&t, &[&rows[0], &rows[1]]);
            rig.execute(&format!("DROP TABLE late{turn}"));
            let same = rekeyed(&new, &format!("same{turn}"), |it| it.key);
            rig.put(&same, Operation::Insert, &[&new_rows[0]]);
            rig.apply();
            (t, rows) = (new, new_rows);
            rig.holds(&t, &[&rows[0], &rows[1]]);
            assert_eq!(rig.definition("t"), rig.definition(same.name()));
        }
    });
}

/// Each case is a source's type, the column's, a value that fits, and one that the server would alter.
fn check_stops(rig: &mut Rig, name: &str, cases: &[(&str, Option<&str>, Value<'_>, Value<'_>)]) {
    let columns = cases.iter().enumerate().map(|(at, case)| format!("c{at} {}", case.0));
    let t = table(name, &format!("id* bigint, {}", columns.collect::<Vec<_>>().join(", ")));
    let own =
        cases.iter().enumerate().filter_map(|(at, case)| Some(format!(", c{at} {}", case.1?)));
    rig.adopt(&format!("CREATE TABLE {name} (id int PRIMARY KEY {})", own.collect::<String>()));
    let fitting: Vec<_> = [Int(1)].into_iter().chain(cases.iter().map(|case| case.2)).collect();
    let altered: Vec<_> = [Int(2)].into_iter().chain(cases.iter().map(|case| case.3)).collect();
    rig.queue.commit(&[(&t, Operation::Truncate, &[]), (&t, Operation::Snapshot, &fitting)]);
    rig.apply();
    rig.holds(&t, &[&fitting]);
    rig.put(&t, Operation::Insert, &[&altered]);
    for at in 0..cases.len() {
        rig.mend(&format!(
            "column c{at} of table {name} cannot hold the value of the row with id = 2"
        ));
    }
    rig.apply();
    rig.holds(&t, &[&fitting, &altered]);
}

#[test]
fn a_value_that_the_server_would_alter_stops_the_copy_until_its_column_is_widened() {
    on_both(|mut rig| {
        let noon = timestamp("2026-01-31 12:00:00");
        let mut cases = vec![
            ("bigint", Some("tinyint"), Int(127), Int(128)),
            ("bigint", Some("year"), Int(1901), Int(26)),
            ("bigint", Some("varchar(9)"), Null, Int(7)),
            ("decimal(9,3)", Some("decimal(9,2)"), Null, Decimal("1.005")),
            ("decimal(5,2)", None, Decimal("1.50"), Decimal("NaN")),
            ("double", Some("float"), Double(0.5), Double(0.1)),
            ("double", Some("double(9,2)"), Double(0.25), Double(0.125)),
            ("real", None, Real(16_777_215.0), Real(f32::NEG_INFINITY)),
            ("timestamp", Some("datetime"), noon, timestamp("2026-01-31 12:00:00.5")),
            ("timestamp", None, noon, timestamp("2026-01-31 12:00:00.000000001")),
            (
                "timestamptz",
                Some("timestamp NULL"),
                instant("1970-01-01 00:00:01"),
                instant("1970-01-01 00:00:00"),
            ),
            ("date", None, date("9999-12-31"), date("-0043-03-15")),
            ("date", None, date("0001-01-01"), date("infinity")),
            (
                "time",
                Some("time"),
                Time("24:00:00".parse().unwrap()),
                Time("00:00:00.4".parse().unwrap()),
            ),
            ("text", Some("varchar(2)"), Text("表 "), Text("ab ")),
            ("text", Some("char(9)"), Text("a"), Text("a ")),
            ("char(3)", Some("char(3)"), Text("a  "), Text("a")),
            ("text", Some("text CHARACTER SET latin1"), Text("é"), Text("表")),
            ("text", Some("text CHARACTER SET utf8mb3"), Text("表"), Text("🙂")),
            ("text", None, Text("\0"), InvalidText(b"a\xff")),
            ("text", Some("enum('a', 'b')"), Text("b"), Text("A")),
            ("text", Some("set('a', 'b')"), Text("a,b"), Text("b,a")),
            ("text", Some("date"), Text("2026-01-31"), Text("2026-1-31")),
            ("blob", Some("binary(2)"), Binary(b"ab"), Binary(b"a")),
        ];
        cases.extend(match rig.database.kind() {
            Kind::MySql => {
                vec![("json", Some("json"), Text(r#"{"a": 1}"#), Text(r#"{"b": 1, "a": 2}"#))]
            }
            Kind::MariaDb => vec![
                ("double", None, Double(0.0), Double(-0.0)),
                ("text", Some("inet6"), Text("::1"), Text("0::1")),
            ],
        });
        check_stops(&mut rig, "t", &cases);
    });
}

#[test]
fn a_column_with_no_type_keeps_the_kind_of_each_value() {
    on_both(|mut rig| {
        let t = table("t", "k* any, v any, u uuid, b boolean");
        let values = [
            Int(5),
            Double(5.0),
            Text("5"),
            Text("five"),
            Binary(b"5"),
            Text("true"),
            Double(1e300),
            Double(f64::INFINITY),
            Text(r#"{"$int": "5"}"#),
        ];
        let rows = values.map(|value| [value, value, Uuid([7; 16]), Bool(true)]);
        let rows = rows.each_ref().map(|row| &row[..]);
        rig.put(&t, Operation::Insert, &rows);
        rig.apply();
        rig.holds(&t, &rows);
        rig.put(&t, Operation::Delete, &rows[2..]);
        rig.apply();
        assert_eq!(rig.query("SELECT k, b FROM t ORDER BY k"), "5 1; 5.0 1");
    });
}
