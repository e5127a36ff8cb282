//! The views of `tjnl layout --as duckdb`, run by DuckDB.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{BEFORE_AFTER, PYTHON, QUERY, lines};
use crate::formats::{THINGS, distributed, inserts, output, pass, table};
use crate::harness::{Site, json_lines};

/// What `query.py` prints for these arguments.
pub(super) fn run(site: &Site, arguments: &[&str]) -> Vec<Value> {
    assert!(Path::new(PYTHON).exists(), "DuckDB is missing; `cargo xtask test` installs it");
    json_lines(&output(site, Command::new(PYTHON).arg(QUERY).args(arguments)))
}

/// Extracts queue `Q` into `out` with these flags, and saves its views.
fn make_views(site: &Site, flags: &str) {
    site.ok(&format!("tjnl extract Q --dir out {flags}"));
    site.write("views.sql", site.ok("tjnl layout Q --as duckdb --dir out").stdout);
}

fn answers<const N: usize>(site: &Site, queries: [&str; N]) -> [Value; N] {
    let mut arguments = vec!["-init", "views.sql"];
    arguments.extend(queries.iter().flat_map(|query| ["-c", query]));
    run(site, &arguments).try_into().unwrap()
}

#[track_caller]
fn assert_rows(answer: &Value, expected: Value) {
    assert_eq!(answer["rows"], expected, "{answer}");
}

#[track_caller]
fn assert_stops(answer: &Value, words: &str) {
    assert!(answer["error"].as_str().is_some_and(|error| error.contains(words)), "{answer}");
}

fn change(op: &str, old: Value, row: Value) -> Value {
    let mut line = json!({"op": op, "table": "t", "old": old, "row": row});
    line.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    line
}

fn insert(row: Value) -> Value {
    change("insert", Value::Null, row)
}

#[test]
fn every_type_is_the_same_in_each_format_and_dialect() {
    let query = r#"SELECT concat_ws('|', id, flag, small, n, r, d, amount, big, num, c, v, nc, nv, t,
        b, bl, day, "at", ts, tz, u, j, _tjnl_exact -> 'amount') FROM things ORDER BY id"#;
    let expected = json!([
        ["1|true|-32768|2147483647|1.5|-0.25|-1234.50|12345678901234567890123456.7891|0.001|ab|\
          表 \"x\", y|日本|café|two\nlines|\\x00\\xFF|\\x01\\x02\\x03|2026-01-31|23:59:00.25|\
          2026-01-31 23:59:00.123456|2026-01-31 23:59:00+00|00112233-4455-6677-8899-aabbccddeeff|\
          {\"a\":[1,null]}"],
        ["3"],
        [concat!(
            r"9223372036854775807|false|0|-1|nan|-inf|-0.0001|Infinity||||||\x00\x00||",
            "0044-03-15 (BC)|24:00:00|infinity|11999-12-31 15:00:00+00|",
            r#"00000000-0000-0000-0000-000000000000|[]|{"type":"decimal","value":"NaN"}"#,
        )],
    ]);
    for flags in ["parquet", "parquet --parquet-types portable", "csv.zst"] {
        let site = distributed("", THINGS);
        make_views(&site, &format!("--format {flags}"));
        let [values, types] = answers(&site, [query, r#"SELECT "at", u, amount FROM things"#]);
        assert_rows(&values, expected.clone());
        assert_eq!(types["types"], json!(["TIME", "UUID", "DECIMAL(12,2)"]));
    }
}

#[test]
fn portable_files_have_text_for_times_and_uuids() {
    let site = distributed("", THINGS);
    make_views(&site, "--format parquet --parquet-types portable");
    let [found] = answers(&site, [r#"SELECT "at", u FROM 'out/*/*.parquet' WHERE id = 1"#]);
    assert_eq!(found["types"], json!(["VARCHAR", "VARCHAR"]));
    assert_rows(&found, json!([["23:59:00.25", "00112233-4455-6677-8899-aabbccddeeff"]]));
    site.run("tjnl extract Q -f b.csv --parquet-types portable").exits(2).says("option of Parquet");
}

#[test]
fn text_is_kept_in_each_dialect_of_csv() {
    let texts = json!([null, "", "NULL", "\\N", " a\r\n\\.\n;\t\"b\" ", "'=1", "-2", "#x"]);
    let texts = texts.as_array().unwrap();
    let rows = texts.iter().zip(0..).map(|(s, id)| ("t", json!({"id": id, "s": s})));
    let feed = table("t", &[("id", "integer"), ("s", "text")]) + &inserts(rows);
    for flags in
        ["csv --null NULL --delimiter ; --spreadsheet", r"csv.gz --null \N --delimiter tab --bom"]
    {
        let site = distributed("", &feed);
        make_views(&site, &format!("--format {flags}"));
        let [found] = answers(&site, ["SELECT s FROM t ORDER BY id"]);
        assert_rows(&found, texts.iter().map(|text| json!([text])).collect());
    }
}

#[test]
fn a_retyped_column_is_not_rounded_and_an_update_keeps_what_it_leaves_out() {
    for format in ["parquet", "csv"] {
        let first = table("t", &[("id", "integer"), ("p", "decimal(5,2)"), ("s", "text")])
            + &lines([insert(json!({"id": 1, "p": "1.23", "s": "kept"}))]);
        let second = table("t", &[("id", "bigint"), ("p", "decimal(8,4)"), ("S", "date")])
            + &lines([
                insert(json!({"id": 2, "p": "1.2345"})),
                change("update", Value::Null, json!({"id": 1, "S": "2026-01-31"})),
                change("update", json!({"id": 9, "p": "1"}), json!({"id": 9, "p": "2"})),
            ]);
        let site = distributed(BEFORE_AFTER, &(first + &second));
        make_views(&site, &format!("--format {format}"));
        let changes = "SELECT _tjnl_op, p, _tjnl_old_p FROM t_changes ORDER BY _tjnl_seq";
        let [rows, changes] = answers(&site, ["FROM t ORDER BY id", changes]);
        assert_eq!(rows["names"], json!(["id", "p", "S", "s_2", "_tjnl_exact"]));
        let unknown = r#"{"S":{"type":"unknown"},"s":{"type":"unknown"}}"#;
        let expected = json!([
            ["1", "1.2300", "2026-01-31", "kept", null],
            ["2", "1.2345", null, null, null],
            ["9", "2.0000", null, null, unknown]
        ]);
        assert_rows(&rows, expected);
        let expected = json!([
            ["c", "1.2300", null],
            ["c", "1.2345", null],
            ["u", null, null],
            ["u", "2.0000", "1.0000"]
        ]);
        assert_rows(&changes, expected);
    }
}

#[cfg(feature = "sqlite")]
#[test]
fn what_a_cell_cannot_hold_is_noted_beside_it() {
    for format in ["parquet", "csv"] {
        let site = crate::formats::loosely_typed();
        site.ok(&format!("tjnl extract QUE01 --dir out --format {format}"));
        site.write("views.sql", site.ok("tjnl layout que01 --as duckdb --dir out").stdout);
        let query = "SELECT n, _tjnl_exact ->> '/n/value', price, _tjnl_exact ->> '/price/value'
            FROM t ORDER BY id";
        let expected = json!([
            ["5", null, "0.99", null],
            [null, "five", "0.30", "0.30000000000000004"],
            [null, "1.5", null, "Infinity"]
        ]);
        assert_rows(&answers(&site, [query])[0], expected);
    }
}

#[test]
fn views_take_in_new_batches_and_stop_where_they_would_be_wrong() {
    let columns = [("id", "integer"), ("n", "integer")];
    let site = distributed("", &(table("t", &columns[..1]) + &lines([insert(json!({"id": 1}))])));
    make_views(&site, "--format csv");
    let add = |feed: String, flags: &str| {
        pass(&site, &feed);
        site.ok(&format!("tjnl extract Q --dir out --format csv {flags}"));
    };
    let batch = |number: u32| site.path(format!("out/Q-{number:010}.csv"));
    let ask = || {
        answers(&site, ["SELECT id FROM t ORDER BY id", "SELECT id FROM t_changes WHERE id = 4"])
    };
    add(lines([insert(json!({"id": 2}))]), "");
    add(lines([insert(json!({"id": 3}))]), "");
    // So it is in an object store, until the last step of publishing.
    fs::rename(batch(3).join("manifest.json"), site.path("manifest.json")).unwrap();
    assert_rows(&ask()[0], json!([["1"], ["2"]]));
    fs::rename(site.path("manifest.json"), batch(3).join("manifest.json")).unwrap();

    fs::remove_dir_all(batch(2)).unwrap();
    assert_stops(&ask()[0], "a batch is missing; send it anew with `tjnl snapshot TABLE`");
    add(lines([change("truncate", Value::Null, Value::Null), insert(json!({"id": 5}))]), "");
    assert_rows(&ask()[0], json!([["5"]]));

    add(table("t", &columns) + &lines([insert(json!({"id": 4, "n": 1}))]), "");
    ask().iter().for_each(|answer| assert_stops(answer, "table t was altered"));
    add(lines([insert(json!({"id": 6}))]), "--null NULL");
    ask().iter().for_each(|answer| assert_stops(answer, "another format or other options"));
    site.run("tjnl layout Q --as duckdb --dir out").exits(1).says("differ in their format");
}

#[test]
fn a_transaction_shows_once_it_is_whole() {
    let config = "source = \"feed:\"\nmax_batch_messages = 200\n\
                  [[distribute]]\nqueue = \"Q\"\npack = false\n";
    let site = Site::with_config(config);
    let rows = (1..=300).map(|id| ("t", json!({"id": id})));
    pass(&site, &(lines([insert(json!({"id": 0}))]) + &inserts(rows)));
    make_views(&site, "--format parquet");
    let counts = || answers(&site, ["SELECT count(*), (SELECT count(*) FROM t_changes) FROM t"]);
    assert_rows(&counts()[0], json!([["301", "301"]]));
    fs::remove_dir_all(site.path("out/Q-0000000003.parquet")).unwrap();
    assert_rows(&counts()[0], json!([["1", "1"]]));
}

#[test]
fn rows_without_a_key_are_counted_and_a_vague_delete_stops_the_query() {
    let row = |n: i32| json!({"n": n, "s": "x"});
    let delete = |old| change("delete", old, Value::Null);
    let feed = [delete(row(1)), insert(row(1)), insert(row(2)), insert(row(2)), insert(row(2))];
    let site = distributed("", &(lines(feed) + &lines([delete(row(2))])));
    make_views(&site, "--format parquet");
    assert_rows(&answers(&site, ["SELECT n FROM t ORDER BY n"])[0], json!([["1"], ["2"], ["2"]]));
    pass(&site, &lines([delete(json!({"n": 1}))]));
    make_views(&site, "--format parquet");
    assert_stops(&answers(&site, ["FROM t"])[0], "a delete does not say which row");
}

#[test]
fn a_key_that_changes_back_or_names_several_rows_stops_the_query() {
    let keyed = table("t", &[("id", "integer")]);
    let keyless = lines([
        json!({"op": "table", "table": "t", "columns": [{"name": "id", "type": "integer"}]}),
    ]);
    let row = |id: i32| lines([insert(json!({"id": id}))]);
    for (feed, words) in [
        ([&keyed, &row(1), &keyless, &row(2), &keyed, &row(3)], "its key has changed back"),
        ([&keyless, &row(1), &keyless, &row(1), &keyed, &row(3)], "several of them have one key"),
    ] {
        let site = distributed("", &feed.map(String::as_str).concat());
        make_views(&site, "--format parquet");
        let [rows, changes] = answers(&site, ["FROM t", "SELECT count(*) FROM t_changes"]);
        assert_stops(&rows, words);
        assert_rows(&changes, json!([["3"]]));
    }
}

#[cfg(feature = "postgres")]
#[test]
fn without_a_resend_a_column_that_comes_back_is_empty_and_none_is_rounded() {
    let (mut client, url) = super::database(
        "CREATE TABLE t (id int PRIMARY KEY, s text, p numeric(8,4)); INSERT INTO t VALUES (1, 'old', 1.2345)",
    );
    let capture = "[capture.main]\non_table_change = \"notify\"";
    let site = Site::with_config(&format!(
        "source = \"{url}\"\n{capture}\n[[distribute]]\nqueue = \"Q\"\ncapture = \"main\""
    ));
    site.ok("tjnl init --snapshot");
    site.ok("tjnl run --once");
    for statement in [
        "ALTER TABLE t DROP s; INSERT INTO t VALUES (2, 2)",
        "ALTER TABLE t ADD s text, ALTER p TYPE numeric(6,2); INSERT INTO t VALUES (3, 3, 'new')",
    ] {
        client.batch_execute(statement).unwrap();
        site.ok("tjnl run --once");
    }
    make_views(&site, "--format parquet");
    let [texts, numbers] = answers(&site, ["SELECT s FROM t ORDER BY id", "SELECT p FROM t"]);
    assert_rows(&texts, json!([[null], [null], ["new"]]));
    assert_stops(&numbers, "a value that its new type cannot hold");
}

#[test]
fn names_and_paths_stay_text() {
    let (name, column, dir) = ("it's \"a\"\n*/;--", "a/~b'\"\u{1b}", "o'[u]*t=1");
    let feed = table(name, &[("id", "integer"), (column, "text"), ("_tjnl_op", "text")])
        + &inserts([(name, json!({"id": 1, column: "kept"}))])
        + &lines([json!({"op": "update", "table": name, "row": {"id": 1, "_tjnl_op": "mine"}})]);
    let site = distributed("", &feed);
    site.ok(&format!("tjnl extract Q --dir {dir} --format csv"));
    let views = site.ok(&format!("tjnl layout Q --as duckdb --dir {dir}")).stdout;
    assert!(!views.contains('\u{1b}'));
    site.write("views.sql", views);
    let [found] = answers(&site, [r#"FROM "it's ""a""_*/;--""#]);
    assert_eq!(found["names"], json!(["id", "a/~b'\"_", "_tjnl_op", "__tjnl_exact"]), "{found}");
    assert_rows(&found, json!([["1", "kept", "mine", null]]));
}

#[test]
fn views_need_batches_that_duckdb_can_read() {
    let site = distributed("", THINGS);
    site.run("tjnl layout Q --as duckdb").exits(2).says("with --dir");
    site.run("tjnl layout Q --as sql --dir out").exits(2).says("an option of `--as duckdb`");
    site.run("tjnl layout Q --as duckdb --dir out").exits(1).says("holds no CSV or Parquet batch");
    site.ok("tjnl extract Q --dir out --format csv --code-set sjis");
    site.run("tjnl layout Q --as duckdb --dir out").exits(1).says("no CSV in shift_jis");
}
