//! Feed input from the programs that people export with.

use std::process::Command;

use serde_json::{Value, json};

use super::{CONFIG, rows};
use crate::harness::{Running, Site};

const TABLE: &str = r#"{"op":"table","table":"t","columns":[{"name":"id","type":"bigint"},
    {"name":"paid","type":"boolean"},{"name":"total","type":"decimal(12,2)"},
    {"name":"at","type":"timestamp"},{"name":"note","type":"text"}]}"#;
const NOTE: &str = "é \"表\" 😀 <a\\b>\n";

fn expected() -> Value {
    json!({"id": 7, "paid": true, "total": "9.99", "at": "2026-01-31T10:00:00", "note": NOTE})
}

fn declared() -> Site {
    let site = Site::with_config(CONFIG);
    site.feed(&TABLE.replace('\n', "")).exits(0);
    site
}

/// Runs a shell script, which may read `$NOTE`, into `in.jsonl`.
fn export(site: &Site, script: &str) {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).env("NOTE", NOTE).current_dir(site.path(""));
    site.write("in.jsonl", Running::start(&mut shell).wait().exits(0).stdout);
}

#[track_caller]
fn refused(site: &Site, script: &str, words: &str) {
    export(site, script);
    site.run("tjnl feed in.jsonl").exits(1).says(words);
}

#[track_caller]
fn taken(site: &Site, script: &str) {
    export(site, script);
    site.ok("tjnl feed in.jsonl");
    assert_eq!(rows(site), [expected()]);
}

#[test]
fn sqlite3_and_jq() {
    let site = declared();
    let select = |total| {
        format!(
            "sqlite3 -json :memory: \"SELECT 7 id, true paid, {total} total, \
             datetime('2026-01-31 10:00') at, '$NOTE' note\""
        )
    };
    let (rows, wrap) = (select("printf('%.2f', 9.99)"), r#"{op: "insert", table: "t", row: .}"#);
    refused(&site, &rows, "jq -c '.[]'");
    refused(&site, &format!("{rows} | jq -c '.[]'"), "wrap a bare row");
    refused(&site, &format!("{rows} | jq '.[] | {wrap}'"), "as `jq -c .` does");
    // What sqlite3 3.40 prints for the REAL 9.99.
    let noisy = r#"echo '{"op":"insert","table":"t","row":{"total":9.9900000000000002131}}'"#;
    refused(&site, noisy, "`sqlite3 -json` prints a REAL");
    taken(&site, &format!("{rows} | jq -c '.[] | {wrap}'"));
}

#[cfg(feature = "postgres")]
#[test]
fn psql() {
    use tjnl_testkit::postgres::{Cluster, programs};
    let site = declared();
    let psql = |options, what| {
        format!(
            "PGCLIENTENCODING=UTF8 '{}/psql' -X {options} {} -c \"SELECT {what} FROM (SELECT 7 id, \
             true paid, 9.99 total, timestamp '2026-01-31 10:00' at, '$NOTE' note) t\"",
            programs().display(),
            Cluster::shared().url("postgres")
        )
    };
    let wrapped = "json_build_object('op', 'insert', 'table', 't', 'row', row_to_json(t))";
    refused(&site, &psql("", wrapped), "`json_build_object` is not a JSON object");
    refused(&site, &psql("-At", "row_to_json(t)"), "wrap a bare row");
    taken(&site, &psql("-At", wrapped));
}

#[test]
fn python() {
    let site = declared();
    let dump = |total, options| {
        format!(
            "PYTHONUTF8=1 python3 -c \"import datetime, decimal, json, os
row = dict(id=7, paid=True, total={total}, at=datetime.datetime(2026, 1, 31, 10))
row['note'] = os.environ['NOTE']
print(json.dumps(dict(op='insert', table='t', row=row), default=str, {options}))\""
        )
    };
    refused(&site, &dump("float('nan')", ""), "NaN and Infinity go in quotes");
    refused(&site, &dump("9.99", "indent=2"), "put each object whole on one line");
    taken(&site, &dump("decimal.Decimal('9.99')", ""));
}

/// These lines are typed in its style; PowerShell itself is not run.
#[test]
fn powershell() {
    let site = declared();
    let line = |at: &str| {
        let note = r#""é \"表\" 😀 \u003ca\\b\u003e\n""#;
        let row = format!(r#"{{"note":{note},"at":"{at}","total":9.99,"paid":true,"id":7}}"#);
        format!("\u{feff}{{\"Row\":{row},\"Table\":\"t\",\"Op\":\"insert\"}}\r\n")
    };
    let good = line("2026-01-31T10:00:00.0000000");
    site.write("in.jsonl", good.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    site.run("tjnl feed in.jsonl").exits(1).says("save the file as UTF-8");
    site.write("in.jsonl", line(r"\/Date(1769853600000)\/"));
    site.run("tjnl feed in.jsonl").exits(1).says("like 2026-01-31T23:59:00");
    site.write("in.jsonl", good);
    site.ok("tjnl feed in.jsonl");
    assert_eq!(rows(&site), [expected()]);
}
