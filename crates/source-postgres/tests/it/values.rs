use tjnl_model::time::Timestamp;
use tjnl_model::{ColumnType, Value};

use crate::fixture::System;

/// A type, a value of it in SQL, and what must arrive.
fn cases() -> Vec<(&'static str, &'static str, Value<'static>)> {
    use Value::*;
    let date = |text: &str| Date(text.parse().unwrap());
    let time = |text: &str| text.parse::<tjnl_model::time::Timestamp>().unwrap();
    vec![
        ("bool", "true", Bool(true)),
        ("int2", "-32768", Int(-32_768)),
        ("int8", "-9223372036854775808", Int(i64::MIN)),
        ("oid", "4294967295", Int(4_294_967_295)),
        ("numeric(10,2)", "NaN", Decimal("NaN")),
        ("numeric(10,2)", "1.5", Decimal("1.50")),
        ("numeric", "-Infinity", Decimal("-Infinity")),
        ("numeric", "1e40", Decimal("10000000000000000000000000000000000000000")),
        ("float4", "1.0000001", Real(1.000_000_1)),
        ("float4", "NaN", Real(f32::NAN)),
        ("float8", "0.30000000000000004", Double(0.1 + 0.2)),
        ("float8", "-0", Double(-0.0)),
        ("float8", "-Infinity", Double(f64::NEG_INFINITY)),
        ("text", "", Text("")),
        ("text", "\\N\t表\n", Text("\\N\t表\n")),
        ("char(3)", "a", Text("a  ")),
        ("bytea", "\\x00ff5c", Binary(&[0, 0xff, 0x5c])),
        ("bytea", "", Binary(&[])),
        ("bytea", "\\x01", Binary(&[1])),
        ("date", "0044-03-15 BC", date("-0043-03-15")),
        ("date", "0001-02-29 BC", date("0000-02-29")),
        ("date", "5874897-12-31", date("+5874897-12-31")),
        ("date", "-infinity", date("-infinity")),
        ("time", "24:00", Time("24:00:00".parse().unwrap())),
        ("timetz", "01:02:03+09", Text("01:02:03+09")),
        (
            "timestamp",
            "12000-01-02 03:04:05.000006",
            Timestamp(time("+12000-01-02T03:04:05.000006")),
        ),
        ("timestamp", "infinity", Timestamp(time("infinity"))),
        ("timestamptz", "2026-01-01 09:00+09", TimestampTz(time("2026-01-01T00:00:00"), 0)),
        ("timestamptz", "0044-03-15 12:00Z BC", TimestampTz(time("-0043-03-15T12:00:00"), 0)),
        ("timestamptz", "-infinity", TimestampTz(time("-infinity"), 0)),
        ("interval", "1 month -2 days 3.5 seconds", Text("P1M-2DT3.5S")),
        ("uuid", "ffffffff-ffff-ffff-ffff-ffffffffffff", Uuid([0xff; 16])),
        ("json", "null", Text("null")),
        ("jsonb", "{\"a\":1.10}", Text("{\"a\": 1.10}")),
        ("text[]", "{a,NULL,\"NULL\"}", Text("{a,NULL,\"NULL\"}")),
        ("mood", "glad", Text("glad")),
        ("price", "2", Decimal("2.000")),
        ("daterange", "[2026-01-02,2026-01-03]", Text("[2026-01-02,2026-01-04)")),
        ("point", "(1,2)", Text("(1,2)")),
    ]
}

#[test]
fn every_type_is_the_same_in_stream_and_snapshot_whatever_the_role_sets() {
    let cases = cases();
    let columns: Vec<_> =
        cases.iter().zip(0..).map(|(case, i)| format!("c{i} {}", case.0)).collect();
    let mut system = System::started(&format!(
        "CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN amount AS numeric(8,3);
         CREATE DOMAIN price AS amount; CREATE TABLE t ({}, nothing date, id serial PRIMARY KEY)",
        columns.join(", ")
    ));
    let values: Vec<_> = cases.iter().map(|case| format!("'{}'", case.1)).collect();
    system.sql(&format!("INSERT INTO t VALUES ({})", values.join(", ")));
    for setting in [
        "DateStyle = 'German'",
        "TimeZone = 'Asia/Tokyo'",
        "extra_float_digits = -3",
        "bytea_output = escape",
        "IntervalStyle = sql_standard",
        "client_encoding = LATIN1",
        "default_transaction_read_only = on",
    ] {
        system.as_superuser(&format!("ALTER ROLE {} SET {setting}", system.database));
    }
    system.request(&[], None).unwrap();
    let mut source = system.open().unwrap();
    system.journal.catch_up(&mut *source).unwrap();

    let rows: Vec<_> =
        system.journal.changes().filter_map(|(t, c)| Some((t, c.new_row()?))).collect();
    let [(table, streamed), snapshot] = rows[..] else { panic!("{rows:?}") };
    assert_eq!((table, streamed), snapshot);
    for (case, value) in cases.iter().zip(streamed) {
        assert_eq!(*value, case.2, "{} {}", case.0, case.1);
    }
    assert_eq!(streamed[cases.len()], Value::Null);
    let type_of =
        |name| table.columns().iter().find(|c| c.source_type == name).unwrap().column_type;
    assert_eq!(type_of("public.price"), ColumnType::Decimal(8, 3));
    assert_eq!(type_of("character(3)"), ColumnType::Char(3));
    assert_eq!(type_of("daterange"), ColumnType::Text);
}

#[test]
fn a_commit_carries_the_servers_time() {
    let mut system = System::started("CREATE TABLE t (id int PRIMARY KEY)");
    let now = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::int8";
    let [before, after] = [&format!("INSERT INTO t VALUES (1); {now}"), now]
        .map(|sql| Some(Timestamp::from_micros(system.sql(sql).parse().unwrap())));
    let mut source = system.open().unwrap();
    system.journal.catch_up(&mut *source).unwrap();
    let tjnl_testkit::Recorded::Transaction(_, commit) = &system.journal.entries[0] else {
        panic!()
    };
    assert!((before..=after).contains(&commit.time));
}

#[test]
fn a_database_without_an_encoding_keeps_its_bytes() {
    let cluster = tjnl_testkit::postgres::Cluster::shared();
    for sql in [
        "CREATE ROLE raw LOGIN REPLICATION",
        "CREATE DATABASE raw OWNER raw TEMPLATE template0 ENCODING SQL_ASCII",
    ] {
        cluster.client("postgres").batch_execute(sql).unwrap();
    }
    let mut system = System::of(cluster, "raw".to_owned());
    system.sql("CREATE TABLE t (note text PRIMARY KEY)");
    system.install(|_| {}).unwrap();
    system.sql(r"INSERT INTO t VALUES (E'\xff')");
    system.request(&[], None).unwrap();
    assert_eq!(system.run(), ["c t(InvalidText([255]))", "t t; r t(InvalidText([255]))"]);
}
