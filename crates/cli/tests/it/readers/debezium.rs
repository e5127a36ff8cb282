//! Debezium's format. The expected values are those that Debezium 3.6 gives for the same rows.

use serde_json::{Value, json};

use super::{BEFORE_AFTER, lines};
use crate::formats::{distributed, inserts, pass, shell, table};
use crate::harness::{Site, json_lines};

fn extracted(site: &Site, flags: &str) -> Vec<Value> {
    site.ok(&format!("tjnl extract Q --dir out --format debezium {flags}"));
    site.files("out", ".jsonl").iter().flat_map(|file| json_lines(&site.read(file))).collect()
}

fn operations(lines: &[Value]) -> String {
    lines.iter().map(|line| line["op"].as_str().unwrap()).collect()
}

fn truncate(table: &str) -> Value {
    json!({"tx": "A", "op": "truncate", "table": table})
}

#[test]
fn a_line_has_the_envelope_and_counts_its_tables_lines() {
    let (old, new) = (json!({"id": 1, "s": "a"}), json!({"id": 1, "s": "b"}));
    let feed = table("t", &[("id", "integer"), ("s", "text")])
        + &lines([
            json!({"op": "insert", "table": "t", "row": {"id": 0}}),
            json!({"tx": "A", "op": "insert", "table": "t", "row": old}),
            json!({"tx": "A", "op": "insert", "table": "u", "row": {"n": 1}}),
            json!({"tx": "A", "op": "update", "table": "t", "old": old, "row": new}),
            json!({"tx": "A", "op": "update", "table": "t", "old": new, "row": {"id": 1}}),
            json!({"tx": "A", "op": "delete", "table": "t", "old": new}),
            json!({"tx": "A", "op": "commit"}),
        ]);
    let site = distributed(BEFORE_AFTER, &feed);
    site.ok("tjnl extract Q --dir out --format debezium.gz");
    site.ok("tjnl verify out");
    let found = json_lines(&shell(&site, "gzip -dc out/*.jsonl.gz"));
    let (micros, id) = (found[3]["ts_us"].as_i64().unwrap(), &found[3]["source"]["txId"]);
    let (ms, ns) = (micros / 1000, micros * 1000);
    let expected = json!({
        "before": old,
        "after": new,
        "source": {
            "version": "1", "connector": "tjnl", "name": "TRM001", "ts_ms": ms, "ts_us": micros,
            "ts_ns": ns, "snapshot": "false", "db": "TRM001", "sequence": null, "schema": null,
            "table": "t", "txId": id, "lsn": 4, "xmin": null
        },
        "transaction": {"id": id.to_string(), "total_order": 3, "data_collection_order": 2},
        "op": "u", "ts_ms": ms, "ts_us": micros, "ts_ns": ns
    });
    assert_eq!(found[3], expected);
    assert_eq!(found[0]["after"], json!({"id": 0, "s": null}));
    assert_eq!(
        json!([found[4]["after"], found[5]["before"], found[5]["after"]]),
        json!([new, new, null])
    );
}

#[test]
fn a_truncate_has_a_line_unless_nothing_can_have_come_before_it() {
    let insert = |table| json!({"tx": "A", "op": "insert", "table": table, "row": {"n": 1}});
    let commit = || json!({"tx": "A", "op": "commit"});
    let first = [truncate("t"), insert("t"), truncate("u"), truncate("t"), commit()];
    let site = distributed(BEFORE_AFTER, &lines(first));
    pass(&site, &lines([truncate("t"), commit()]));
    assert_eq!(operations(&extracted(&site, "")), "ctt");
}

/// The second batch starts with the truncate, so it cannot see the rows that this removes.
#[test]
fn a_truncate_in_the_rest_of_a_first_transaction_is_kept() {
    let keys = format!("[[distribute]]\nqueue = \"Q\"\npack = false\n{BEFORE_AFTER}");
    let site = Site::with_config(&format!("source = \"feed:\"\nmax_batch_messages = 200\n{keys}"));
    let insert = |table| json!({"tx": "A", "op": "insert", "table": table, "row": {"n": 1}});
    let rest = [truncate("t"), insert("u"), truncate("v"), json!({"tx": "A", "op": "commit"})];
    pass(&site, &lines((0..200).map(|n| insert(["t", "v"][n % 2])).chain(rest)));
    let found = extracted(&site, "");
    assert_eq!(operations(&found), "c".repeat(200) + "tct");
    assert_eq!(found[201]["transaction"]["data_collection_order"], Value::Null);
}

#[cfg(feature = "sqlite")]
#[test]
fn a_first_snapshot_has_no_truncate_wherever_it_is_cut_and_a_second_has() {
    let keys = format!("[[distribute]]\nqueue = \"Q\"\npack = false\n{BEFORE_AFTER}");
    let site =
        Site::with_config(&format!("source = \"sqlite:a.db\"\nmax_batch_messages = 200\n{keys}"));
    let table = |name, rows| {
        format!(
            "CREATE TABLE {name} (id INTEGER PRIMARY KEY);
             INSERT INTO {name} SELECT value FROM generate_series(1, {rows});"
        )
    };
    let schema = table("a", 199) + &table("b", 210) + &table("c", 1);
    shell(&site, &format!("sqlite3 a.db '{schema}'"));
    site.ok("tjnl init --snapshot");
    site.ok("tjnl run --once");
    site.ok("tjnl snapshot c");
    site.ok("tjnl run --once");
    let found = extracted(&site, "");
    assert_eq!(operations(&found), "r".repeat(410) + "tr");
    assert_eq!(
        json!([found[0]["source"]["snapshot"], found[0]["transaction"]]),
        json!(["true", null])
    );
    site.ok("tjnl verify out");
}

#[test]
fn a_queue_without_old_rows_is_refused_at_once_and_its_backlog_at_the_first_update() {
    let update = json!({"op": "update", "table": "t", "row": {"id": 1}});
    let site = distributed("", &(table("t", &[("id", "integer")]) + &lines([update])));
    let (config, remedy) = (site.read("tjnl.toml"), "set update = \"before-after\"");
    site.run("tjnl extract Q --dir out --format debezium").exits(2).says(remedy);
    let extract = "[[extract]]\nqueue = \"Q\"\ndir = \"out\"\nformat = \"debezium.zst\"";
    site.write("tjnl.toml", format!("{config}{extract}"));
    site.run("tjnl run --once").exits(2).says(remedy);
    site.write("tjnl.toml", config + BEFORE_AFTER);
    site.run("tjnl extract Q --dir out --format debezium").exits(1).says("without its old row");
    assert_eq!(site.ok("tjnl extract Q -f b.jsonl --json").json()[0]["records"], 1);
}

#[test]
fn what_a_line_cannot_say_stops_the_batch_and_nothing_is_lost() {
    let declared = table("t", &[("id", "integer"), ("at", "time"), ("p", "decimal(5,2)")]);
    for (line, words) in [
        (json!({"op": "delete", "table": "t", "old": {"id": 1}}), "\"at\" of t has no old value"),
        (json!({"op": "update", "table": "t", "row": {"id": 1}}), "has no old value"),
        (json!({"op": "insert", "table": "t", "row": {"id": 1, "p": "NaN"}}), "decimal handling"),
        (
            json!({"op": "insert", "table": "t", "row": {"id": 1, "at": "00:00:00.0000001"}}),
            "places",
        ),
    ] {
        let site = distributed(BEFORE_AFTER, &(declared.clone() + &lines([line])));
        site.run("tjnl extract Q --dir out --format debezium").exits(1).says(words);
        assert_eq!(
            site.ok("tjnl extract Q --dir out --format jsonl --json").json()[0]["records"],
            1
        );
    }
}

#[cfg(feature = "sqlite")]
#[test]
fn a_value_of_another_class_than_its_column_stops_the_batch() {
    for (values, column) in [("'five', ''", "n"), ("1.5, ''", "n"), ("1, x'00'", "s")] {
        let keys = format!("[[distribute]]\nqueue = \"Q\"\n{BEFORE_AFTER}");
        let site = Site::with_config(&format!("source = \"sqlite:a.db\"\n{keys}"));
        let schema = format!("CREATE TABLE t (n INTEGER, s TEXT); INSERT INTO t VALUES ({values})");
        shell(&site, &format!("sqlite3 a.db \"{schema}\""));
        site.ok("tjnl init --snapshot");
        site.ok("tjnl run --once");
        let ran = site.run("tjnl extract Q --dir out --format debezium");
        ran.exits(1).says(&format!("column {column:?} of t holds a value"));
    }
}

#[test]
fn decimals_can_be_text() {
    let rows = ["-9.50", "NaN", "-Infinity"].map(|n| ("t", json!({"id": 1, "n": n})));
    let feed = table("t", &[("id", "integer"), ("n", "numeric")]) + &inserts(rows);
    let found = extracted(&distributed(BEFORE_AFTER, &feed), "--decimal-handling string");
    let numbers = Value::from_iter(found.iter().map(|line| line["after"]["n"].clone()));
    assert_eq!(numbers, json!(["-9.50", "NAN", "NEGATIVE_INFINITY"]));
}

/// A type of PostgreSQL, a value, and what Debezium makes of it.
#[cfg(feature = "postgres")]
const VALUES: &[(&str, &str, &str)] = &[
    ("boolean", "t", "true"),
    ("real", "1.1", "1.1"),
    ("float8", "-Infinity", r#""-Infinity""#),
    ("numeric(12,2)", "-1234.5", r#""/h3G""#),
    ("numeric(12,2)", "1.28", r#""AIA=""#),
    ("numeric(12,2)", "0", r#""AA==""#),
    (
        "numeric(50,4)",
        "1234567890123456789012345678901234567890.7891",
        r#""AI24sIP3vY/gXdt+VfLYfpbJ8w==""#,
    ),
    ("numeric", "0.001", r#"{"scale":3,"value":"AQ=="}"#),
    ("numeric", "-12800.00", r#"{"scale":0,"value":"zgA="}"#),
    ("char(4)", "ab", r#""ab  ""#),
    ("bytea", r"\x00ff", r#""AP8=""#),
    ("date", "0044-03-15 BC", "-735160"),
    ("time", "24:00:00", "86400000000"),
    ("time(3)", "23:59:00.25", "86340250"),
    ("timestamp", "1969-12-31 23:59:59.999999", "-1"),
    ("timestamp", "infinity", "9223372036825200000"),
    ("timestamp(3)", "-infinity", "-9223372036832400"),
    ("timestamp(0)", "2026-01-31 23:59:00", "1769903940000"),
    ("timestamptz", "2026-01-31 23:59:00.12+09", r#""2026-01-31T14:59:00.120000Z""#),
    ("timestamptz", "0044-03-15 12:00:00+00 BC", r#""-0043-03-15T12:00:00.000000Z""#),
    ("timestamptz(0)", "2026-01-31 23:59:00+00", r#""2026-01-31T23:59:00Z""#),
    ("timetz", "12:00:00+09", r#""03:00:00Z""#),
    ("interval", "1 year 2 days 3 seconds", "31730403000000"),
    ("jsonb", r#"{"a":2}"#, r#""{\"a\": 2}""#),
    ("bit(1)", "1", "true"),
    ("bit(10)", "1000000011", r#""AwI=""#),
    ("money", "12.34", r#""BNI=""#),
    ("int[]", "{1,NULL,3}", "[1,null,3]"),
    ("text[]", r#"{"a b","","NULL",NULL,"q\"\\",x}"#, r#"["a b","","NULL",null,"q\"\\","x"]"#),
    ("float8[]", "{1.5,NaN}", r#"[1.5,"NaN"]"#),
    ("numeric(5,2)[]", "{1.5}", r#"["AJY="]"#),
    ("timestamp[]", r#"{"2026-01-31 01:02:03.5"}"#, "[1769821323500000]"),
];

#[cfg(feature = "postgres")]
#[test]
fn the_pages_commands_give_debeziums_encodings_and_whole_rows() {
    let each = |part: fn(usize, &str, &str) -> String| -> String {
        VALUES.iter().enumerate().map(|(n, (kind, text, _))| part(n, kind, text)).collect()
    };
    let (mut client, url) = super::database(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, n int, long text{});
         ALTER TABLE t REPLICA IDENTITY FULL, ALTER long SET STORAGE EXTERNAL;
         INSERT INTO t VALUES (1, 1, repeat('a', 9000){})",
        each(|n, kind, _| format!(", c{n} {kind}")),
        each(|_, _, text| format!(", '{text}'")),
    ));
    let site = Site::new();
    super::run_first_block(&site, include_str!("../../../../../docs/debezium.md"), &url);
    client.batch_execute("UPDATE t SET n = 2; TRUNCATE t").unwrap();
    site.ok("tjnl run --once");
    let found = json_lines(&shell(&site, "cat out/*.jsonl"));
    assert_eq!(operations(&found), "rut");
    let mut row = found[0]["after"].clone();
    for (n, (kind, text, expected)) in VALUES.iter().enumerate() {
        assert_eq!(row[format!("c{n}")].to_string(), *expected, "{kind} {text}");
    }
    assert_eq!(found[1]["before"], row);
    row["n"] = 2.into();
    assert_eq!(found[1]["after"], row);
    site.ok("tjnl verify out");
}
