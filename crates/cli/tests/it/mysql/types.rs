//! The values that other tools alter must arrive exactly, in every format, from a snapshot and from the log.

use serde_json::{Value, json};
use tjnl_testkit::mysql::{Kind, Server};

use super::{System, on_both};
use crate::formats::only_file;
use crate::harness::{Site, json_lines};

/// A column's name and type, the SQL of its value, that value in JSON Lines, and its cell in CSV.
type Odd = [&'static str; 5];

/// Each is of its column's own kind.
#[rustfmt::skip]
const PLAIN: [Odd; 14] = [
    ["y", "YEAR", "0", "0", "0"],
    ["u", "BIGINT UNSIGNED", "18446744073709551615", r#""18446744073709551615""#, "18446744073709551615"],
    ["d", "DECIMAL(65,30)", "-1e-30", r#""-0.000000000000000000000000000001""#, "-0.000000000000000000000000000001"],
    ["f", "FLOAT", "16777215", "16777215.0", "16777215.0"],
    ["minus", "FLOAT", "-1e-60", "-0.0", "-0.0"],
    ["bits", "BIT(12)", "b'100000000001'", "2049", "2049"],
    ["span", "TIME(1)", "'-838:59:58.9'", r#""-838:59:58.9""#, "-838:59:58.9"],
    ["last", "DATETIME(3)", "'9999-12-31 23:59:59.999'", r#""9999-12-31T23:59:59.999""#, "9999-12-31 23:59:59.999"],
    ["at", "TIMESTAMP NULL", "'2038-01-19 03:14:07'", r#""2038-01-19T03:14:07Z""#, "2038-01-19 03:14:07Z"],
    ["west", "VARCHAR(5) CHARSET latin1", "x'80e9'", r#""€é""#, "€é"],
    ["padded", "BINARY(3)", "x'01'", r#""AQAA""#, r"\x010000"],
    ["invalid", "ENUM('a')", "'none'", r#""""#, r#""""#],
    ["members", "SET('a','😀')", "3", r#""a,😀""#, r#""a,😀""#],
    ["j", "JSON", "JSON_ARRAY(1.50)", r#""[1.50]""#, "[1.50]"],
];

/// Each is of another kind than its column, so a format says which it is.
#[rustfmt::skip]
const FOREIGN: [Odd; 6] = [
    ["zero", "DATE", "0", r#""0000-00-00""#, ""],
    ["partly", "DATETIME(1)", "'2020-00-00 01:02:03.5'", r#""2020-00-00 01:02:03.5""#, ""],
    ["past", "DATE", "'2021-02-31'", r#""2021-02-31""#, ""],
    ["never", "TIMESTAMP NULL", "0", r#""0000-00-00 00:00:00""#, ""],
    ["twin", "ENUM('','a')", "'none'", r#""0""#, "0"],
    // These bytes are no text in their character set, and by chance they are UTF-8.
    ["raw", "VARCHAR(5) CHARSET cp1250", "x'c581'", r#""xYE=""#, r"\xc581"],
];

/// What `_tjnl_exact` says of [`FOREIGN`].
const NOTES: &str = concat!(
    r#"{"zero":{"type":"text","value":"0000-00-00"},"#,
    r#""partly":{"type":"text","value":"2020-00-00 01:02:03.5"},"#,
    r#""past":{"type":"text","value":"2021-02-31"},"#,
    r#""never":{"type":"text","value":"0000-00-00 00:00:00"},"#,
    r#""twin":{"type":"decimal"},"raw":{"type":"invalid-text"}}"#
);

const FIXED: &str = "layout = 'fixed'\nwidths = { '*' = 70 }";

/// A system whose queues have the row 1 of the table `t` from a snapshot, and the row 2 from the log.
/// `queues` are those beside `Q`, with their keys.
fn captured(kind: Kind, odds: &[Odd], queues: &[(&str, &str)]) -> System {
    let mut system = System::empty(Server::shared(kind));
    let columns: String = odds.iter().map(|[name, kind, ..]| format!(", {name} {kind}")).collect();
    let values: String = odds.iter().map(|odd| format!(", {}", odd[2])).collect();
    system.sql(&format!(
        "SET sql_mode = 'ALLOW_INVALID_DATES';
         CREATE TABLE t (id INT PRIMARY KEY{columns}); INSERT INTO t VALUES (1{values})"
    ));
    let queue = |(name, keys): &(&str, &str)| {
        format!(
            "[[distribute]]\nqueue = '{name}'\ncapture = 'main'\nupdate = 'before-after'\n{keys}\n"
        )
    };
    system.init(&queues.iter().map(queue).collect::<String>());
    system.site.ok("tjnl run --once");
    system.sql(&format!("INSERT INTO t VALUES (2{values})"));
    system.site.ok("tjnl run --once");
    system
}

/// The lines of the two rows, without their ids.
fn rows(lines: Vec<Value>) -> [Value; 2] {
    let mut rows: Vec<_> = lines.into_iter().filter(|line| line["op"] != "t").collect();
    for (row, (operation, id)) in rows.iter_mut().zip([("r", 1), ("c", 2)]) {
        let found = row["after"].as_object_mut().unwrap().shift_remove("id");
        assert_eq!((&row["op"], found), (&json!(operation), Some(json!(id))));
    }
    rows.try_into().unwrap()
}

fn expected(odds: &[Odd]) -> Value {
    odds.iter().map(|odd| (odd[0], serde_json::from_str::<Value>(odd[3]).unwrap())).collect()
}

/// Extracts a queue to a directory of its name, with totals, and has `verify` count the rows again.
fn extract(site: &Site, queue: &str, format: &str) {
    let totals = "--totals t.u --totals t.d --totals t.bits --totals t.span";
    site.ok(&format!("tjnl extract {queue} --dir {queue} --format {format} {totals}"));
    site.ok(&format!("tjnl verify {queue} --rows"));
}

fn lines_of(site: &Site, queue: &str) -> Vec<Value> {
    json_lines(&site.read(only_file(site, queue, ".jsonl")))
}

fn journal_of(site: &Site, queue: &str) -> Vec<Value> {
    site.ok(&format!("tjnl cat {}", only_file(site, queue, ".jnl").display())).json()
}

#[test]
fn odd_values_are_kept_in_every_format() {
    on_both(|kind| {
        let odds = [&PLAIN[..], &FOREIGN].concat();
        let lenient = format!("{FIXED}\nstrict = false");
        let queues = [("J", ""), ("C", ""), ("P", ""), ("D", ""), ("F", &lenient)];
        let system = captured(kind, &odds, &queues);
        let site = &system.site;

        extract(site, "Q", "jsonl");
        extract(site, "J", "journal");
        let types = json!({
            "zero": "text", "partly": "text", "past": "text", "never": "text",
            "twin": "decimal", "raw": "invalid-text"
        });
        for line in [lines_of(site, "Q"), journal_of(site, "J")].into_iter().flat_map(rows) {
            assert_eq!(line["after"].to_string(), expected(&odds).to_string());
            assert_eq!(line["types"], types);
        }

        extract(site, "C", "csv");
        let batch = only_file(site, "C", ".csv");
        let file = site.read(only_file(site, batch.to_str().unwrap(), ".csv"));
        let cells = odds.iter().map(|odd| odd[4]).collect::<Vec<_>>().join(",");
        let notes = format!(",\"{}\"", NOTES.replace('"', "\"\""));
        let is_exact = |line: &&str| line.contains(&format!(",{cells},")) && line.ends_with(&notes);
        assert_eq!(file.lines().filter(is_exact).count(), 2, "{file}");

        #[cfg(feature = "parquet")]
        assert_parquet(site, &odds);

        // Debezium's format cannot say what such a value is, so it stops.
        site.run("tjnl extract D --dir D --format debezium")
            .exits(1)
            .says("zero")
            .says("JSON Lines");

        // A fixed item holds the text of each, and marks the bytes that are none.
        extract(site, "F", "journal");
        for mut line in rows(journal_of(site, "F")) {
            assert_eq!(line["damaged"], json!(["raw"]), "{line}");
            line["after"]["raw"] = expected(&odds)["raw"].clone();
            assert_eq!(line["after"].to_string(), expected(&odds).to_string());
        }
    });
}

#[cfg(feature = "parquet")]
fn assert_parquet(site: &Site, odds: &[Odd]) {
    extract(site, "P", "parquet");
    let python = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/readers/bin/python");
    let names = odds.iter().map(|odd| format!("\"{}\"", odd[0])).collect::<Vec<_>>().join(", ");
    let query = format!("SELECT concat_ws('|', {names}, _tjnl_exact) FROM batch WHERE id > 0");
    let arguments =
        ["-c", include_str!("../formats/read_parquet.py"), "P/*.parquet/*.parquet", &query];
    let found = crate::formats::output(site, std::process::Command::new(python).args(arguments));
    let row = format!(
        "0|18446744073709551615|-0.000000000000000000000000000001|16777215.0|-0.0|2049|-838:59:58.9|\
         9999-12-31 23:59:59.999|2038-01-19 03:14:07+00|€é|\\x01\\x00\\x00||a,😀|[1.50]|0|\\xc581|{NOTES}"
    );
    assert_eq!(serde_json::from_str::<Value>(&found).unwrap()["rows"], json!([row, row]));
}

#[test]
fn debeziums_format_has_its_own_forms_of_the_types() {
    let system = captured(Kind::MariaDb, &PLAIN, &[("D", "")]);
    extract(&system.site, "D", "debezium");
    let mut after = expected(&PLAIN);
    for (name, value) in [
        ("u", json!(u64::MAX)),
        ("d", json!("/w==")),
        ("bits", json!("AQg=")),
        ("span", json!(-3_020_398_900_000_i64)),
        ("last", json!(253_402_300_799_999_i64)),
    ] {
        after[name] = value;
    }
    for line in rows(lines_of(&system.site, "D")) {
        assert_eq!(line["after"].to_string(), after.to_string());
    }
}
