//! From feed files to published batches.

use std::fs::File;
use std::io::{BufWriter, Write};

use rustix::process::Signal;
use serde_json::json;
use tjnl_testkit::Replayer;

use crate::harness::{Ran, Site, eventually, json_lines};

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

fn pipe(site: &Site, command: &str, lines: &str) -> Ran {
    let mut feed = site.spawn(command);
    let _ = feed.child.stdin.as_mut().unwrap().write_all(lines.as_bytes());
    feed.wait()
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
    let mut file = BufWriter::new(File::create(site.path("changes")).unwrap());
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

#[test]
fn a_file_that_opens_with_all_of_an_earlier_one_loses_no_change() {
    let site = site();
    site.write("monday", insert(None, 1));
    site.write("wednesday", insert(None, 1) + &insert(None, 3));
    site.ok("tjnl feed monday");
    site.run("tjnl feed wednesday").exits(1).says("the 1 line that was fed").says("--id");
    site.run("tjnl status --check --allow-stopped").exits(1);
    site.run("tjnl feed wednesday --id=").exits(2);
    site.ok("tjnl feed wednesday --id wed");
    site.ok("tjnl feed wednesday --id wed");
    assert_eq!(ids(&published(&site).concat()), [1, 1, 3]);
}

#[test]
fn a_file_that_was_respaced_as_it_was_mended_doubles_nothing() {
    let site = site();
    let rows = |last| (1..=last).map(|id| insert(None, id)).collect::<String>();
    site.write("changes", rows(1000).replace(',', ", ") + "{oops}\n");
    site.run("tjnl feed changes").exits(1).says("line 1001");
    site.write("changes", rows(1001));
    site.run("tjnl feed changes").exits(1).says("1000 lines").says("--id").says("--skip 1000");
    site.ok("tjnl feed changes --skip 1000");
    site.ok("tjnl feed changes");
    assert!(ids(&published(&site).concat()).into_iter().eq(1..=1001));
}

#[test]
fn a_file_that_is_given_an_id_after_it_was_fed_doubles_nothing() {
    for (skip, expected) in [(1, &[1, 2][..]), (0, &[1, 1, 2])] {
        let site = site();
        site.write("log", insert(None, 1));
        site.ok("tjnl feed log");
        site.write("log", insert(None, 1) + &insert(None, 2));
        site.run("tjnl feed log --id day1").exits(1).says("--skip 1").says("--skip 0");
        site.ok(&format!("tjnl feed log --id day1 --skip {skip}"));
        site.ok("tjnl feed log --id day1");
        assert_eq!(ids(&published(&site).concat()), expected);
    }
}

#[test]
fn a_file_on_standard_input_is_known_by_its_path() {
    let site = site();
    let redirected = || {
        let mut command = site.command("tjnl feed -");
        command.stdin(File::open(site.path("changes")).unwrap()).output().unwrap().status.code()
    };
    site.write("changes", insert(None, 1) + &insert(None, 2));
    assert_eq!([redirected(), redirected()], [Some(0); 2]);
    site.ok("tjnl feed changes");
    site.write("changes", insert(None, 1) + &insert(None, 9));
    assert_eq!(redirected(), Some(1));
    site.run("tjnl feed changes").exits(1).says("does not start with the 2 lines");
    assert_eq!(ids(&published(&site).concat()), [1, 2]);
}

#[test]
fn a_pipe_with_an_id_is_safe_to_feed_again() {
    let site = site();
    let feed = |ids: &[usize]| {
        let lines: String = ids.iter().map(|&id| insert(None, id)).collect();
        pipe(&site, "tjnl feed - --id monday", &lines)
    };
    feed(&[1, 2]).exits(0);
    feed(&[1, 2, 3]).exits(0);
    feed(&[1, 9, 3, 4]).exits(1).says("does not start with the 3 lines");
    assert_eq!(ids(&published(&site).concat()), [1, 2, 3]);
}

#[test]
fn a_credit_does_not_arrive_without_its_debit() {
    let site = site();
    let (debit, credit) = (insert(Some("A"), 1), insert(Some("A"), 2) + COMMIT_A);
    site.write("first", &debit);
    site.write("second", &credit);
    site.ok("tjnl feed first");
    site.run("tjnl feed second").exits(1).says(r#"left transaction "A" open"#);
    assert!(published(&site).is_empty());
    site.write("second", COMMIT_A.replace("commit", "rollback") + &debit + &credit);
    site.ok("tjnl feed second");
    assert_eq!(published(&site).iter().map(|batch| ids(batch)).collect::<Vec<_>>(), [[1, 2]]);
}

#[test]
fn an_excluded_value_reaches_no_file() {
    let site = site();
    let config = site.read("tjnl.toml");
    let exclude = |patterns: &str| {
        let line = format!("[capture.main]\nexclude_columns = [{patterns}]");
        site.write("tjnl.toml", config.replace("[capture.main]", &line));
    };
    let feed = |table: &str, column: &str| {
        let row = json!({"op": "insert", "table": table, "row": {"id": 1, column: "hunter2"}});
        site.feed(&format!("{row}\n"))
    };
    exclude("'users.pasword'");
    feed("users", "password").exits(1).says("capture is held").says("matches no column");
    site.run("tjnl status --check --allow-stopped").exits(1);
    exclude("'users.password'");
    feed("users", "password").exits(0);
    feed("users", "secret").exits(1).says("after a rename");
    feed("people", "password").exits(1).says("after a rename");
    exclude("'users.password', 'users.secret', 'people.password'");
    feed("users", "secret").exits(0);
    feed("people", "password").exits(0);
    // The error quotes the line, and `status` stores errors.
    site.feed(r#"{"op":"insert","table":"users","row":{"password":hunter2}}"#)
        .exits(1)
        .says("hunter2");

    assert_eq!(ids(&published(&site).concat()), [1, 1, 1]);
    let mut grep = std::process::Command::new("grep");
    let found = grep.args(["-rl", "hunter2"]).arg(site.path("")).output().unwrap();
    assert_eq!(found.status.code(), Some(1), "{found:?}");
}
