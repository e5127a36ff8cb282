//! From feed files to published batches.

use std::io::{BufWriter, Write};

use rustix::process::Signal;
use serde_json::json;
use tjnl_testkit::Replayer;

use crate::harness::{Site, eventually, json_lines};

const ORDERS: &str = r#"{"op":"table","table":"orders","columns":[{"name":"id","type":"bigint","key":true},{"name":"total","type":"decimal(12,2)"}]}"#;

fn site() -> Site {
    let site = Site::new();
    site.ok("tjnl init feed: --dir out");
    site
}

fn published(site: &Site) -> Vec<String> {
    site.ok("tjnl run --once");
    site.files("out", ".jsonl").iter().map(|file| site.read(file)).collect()
}

fn insert(tx: Option<&str>, id: usize) -> String {
    format!("{}\n", json!({"tx": tx, "op": "insert", "table": "orders", "row": {"id": id}}))
}

fn ids(batch: &str) -> Vec<usize> {
    json_lines(batch).iter().map(|line| line["after"]["id"].as_u64().unwrap() as usize).collect()
}

const COMMIT_A: &str = "{\"tx\":\"A\",\"op\":\"commit\"}\n";

#[test]
fn the_output_replays_to_the_tables_that_the_feed_describes() {
    let site = site();
    let changes = r#"
        {"op":"insert","table":"orders","row":{"id":3,"total":1}}
        {"op":"insert","table":"orders","row":{"id":7,"total":"1.00"}}
        {"tx":"A","op":"insert","table":"orders","row":{"id":1,"total":"9.50"}}
        {"tx":"B","op":"update","table":"orders","old":{"id":7},"row":{"id":7,"total":"2.00"}}
        {"tx":"A","op":"delete","table":"orders","old":{"id":3}}
        {"tx":"B","op":"rollback"}
        {"tx":"A","op":"commit"}
        {"op":"update","table":"orders","old":{"id":7},"row":{"id":8,"total":null}}
        {"op":"insert","table":"notes","row":{"n":0}}
        {"op":"truncate","table":"notes"}
        {"op":"insert","table":"notes","row":{"n":1}}
        {"op":"update","table":"notes","old":{"n":1},"row":{"n":0.10000000000000000001,"more":{"a":[]}}}"#;
    site.write("changes", ORDERS.to_owned() + changes);
    site.ok("tjnl feed changes");
    let output = published(&site).concat();
    assert!(output.contains(r#""n":0.10000000000000000001"#), "{output}");

    let mut tables = Replayer::default().table("orders", &["id"]).table("notes", &[]);
    tables.apply(&output).unwrap();
    let orders = json!([{"id": 1, "total": "9.50"}, {"id": 8, "total": null}]);
    assert_eq!(json!(tables.rows("orders")), orders);
    assert_eq!(json!(tables.rows("notes")), json!([{"n": 0.1, "more": {"a": []}}]));
}

#[test]
fn a_backlog_is_in_the_order_of_last_changes_even_across_runs() {
    let site = site();
    let start = insert(Some("A"), 1) + &insert(None, 2);
    site.write("changes", &start);
    site.ok("tjnl feed changes").says(r#"not journaled: "A" (line 1)"#);
    site.write("changes", start + COMMIT_A + &insert(None, 3));
    site.ok("tjnl feed changes");
    assert_eq!(ids(&published(&site).concat()), [1, 2, 3]);
}

#[test]
fn a_bad_line_keeps_what_committed_and_mending_it_doubles_nothing() {
    let site = site();
    let file = |id: &str| {
        let third = format!(r#"{{"op":"insert","table":"orders","row":{{"id":{id}}}}}"#);
        format!("{ORDERS}\n{}{third}\n", insert(None, 1))
    };
    site.write("changes", file("2.5"));
    site.run("tjnl feed changes").exits(1).says("changes, line 3: column \"id\" of orders: 2.5");
    assert_eq!(ids(&published(&site).concat()), [1]);
    site.ok("tjnl checkpoint DAYEND");
    site.feed(&insert(None, 9)).exits(0);
    site.write("changes", file("2"));
    site.ok("tjnl feed changes");
    site.ok("tjnl feed ./changes");
    assert_eq!(ids(&published(&site).concat()), [1, 9, 2]);
}

#[test]
fn a_feed_killed_in_mid_file_goes_on_where_it_was() {
    const ROWS: usize = 4000;
    let site = site();
    let mut file = BufWriter::new(std::fs::File::create(site.path("changes")).unwrap());
    // Padding makes the file many batches long, and the output no larger.
    let padding = " ".repeat(4096);
    file.write_all(insert(Some("A"), 0).as_bytes()).unwrap();
    for id in 1..ROWS {
        write!(file, "{{{padding}{}", &insert(None, id)[1..]).unwrap();
    }
    file.write_all((insert(Some("A"), ROWS) + COMMIT_A).as_bytes()).unwrap();
    drop(file);

    let (run, feed) = (site.spawn("tjnl run --only distribute"), site.spawn("tjnl feed changes"));
    let queued = || site.ok("tjnl status --json").json()[0]["queues"][0]["messages"].as_u64();
    eventually("a batch is journaled", || queued().is_some_and(|messages| messages > 0));
    feed.signal(Signal::KILL);
    run.signal(Signal::TERM).exits(0);
    site.ok("tjnl feed changes");
    assert!(ids(&published(&site).concat()).into_iter().eq((1..ROWS).chain([0, ROWS])));
}

#[test]
fn a_signal_stops_a_quiet_pipe_and_keeps_what_committed() {
    let site = site();
    let mut feed = site.spawn("tjnl feed -");
    let lines = insert(None, 1) + &insert(Some("A"), 2);
    feed.child.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
    eventually("the commit is published", || !published(&site).is_empty());
    assert!(feed.signal(Signal::INT).status.is_some());
    assert_eq!(ids(&published(&site).concat()), [1]);
}
