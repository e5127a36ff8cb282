use rustix::process::Signal;
use serde_json::json;

use super::{ids, is_unhealthy, rows, stage, status};
use crate::harness::{Site, eventually};

fn feed_system(options: &str) -> Site {
    let site = Site::new();
    site.ok(&format!("tjnl init feed: {options}"));
    site
}

#[test]
fn a_stage_in_another_process_shows_its_state_and_keeps_its_last_error_past_its_death() {
    let site = feed_system("--dir out");
    is_unhealthy(&site, "", "not running: distribution to QUE01, extraction of QUE01");
    site.ok("tjnl status --check --allow-stopped");

    site.ok("tjnl queue pause QUE01 --get");
    let run = site.spawn("tjnl run");
    eventually("extraction retries", || stage(&site, "extract")["state"] == "retrying");
    is_unhealthy(&site, "--allow-stopped", "extraction of QUE01 is retrying: get is paused");
    site.ok("tjnl queue resume QUE01");
    eventually("all is well", || site.run("tjnl status --check").status == Some(0));

    // A second run is turned away, and leaves the record of the first alone.
    let before = status(&site)["stages"].clone();
    site.run("tjnl run").exits(1).says("another process");
    assert_eq!(status(&site)["stages"], before);

    run.signal(Signal::KILL);
    let extraction = stage(&site, "extract");
    assert_eq!([&extraction["state"], &extraction["since"]], [&json!("stopped"), &json!(null)]);
    assert!(extraction["last_error"].as_str().unwrap().contains("get is paused"));
}

#[test]
fn a_command_that_failed_is_a_problem_until_it_next_succeeds() {
    let site = feed_system("");
    site.feed("not JSON\n").exits(1);
    is_unhealthy(&site, "--allow-stopped", "capture has failed");
    site.feed(&rows([1], 1)).exits(0);
    site.ok("tjnl run --once");
    site.write("taken", "");
    site.run("tjnlgetmsg -f taken QUE01").exits(1);
    is_unhealthy(&site, "--allow-stopped", "extraction of QUE01 has failed");
    site.ok("tjnlgetmsg -f free QUE01");
    site.ok("tjnl status --check --allow-stopped");
}

#[test]
fn a_state_that_cannot_be_written_stops_no_stage() {
    let site = feed_system("--dir out");
    site.write(".tjnl/stages", "a file in the directory's place");
    site.feed(&rows([1], 1)).exits(0);
    site.ok("tjnl run --once");
    assert_eq!(ids(&site, "out"), [1]);
    site.ok("tjnl status --check --allow-stopped");
}

#[test]
fn a_damaged_journal_is_a_problem_and_the_rest_is_still_reported() {
    let site = feed_system("");
    site.feed(&rows([1], 1)).exits(0);
    site.ok("tjnl run --once");
    let segment = site.files(".tjnl/journal/entries", ".seg").pop().unwrap();
    let mut bytes = std::fs::read(&segment).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(&segment, bytes).unwrap();

    is_unhealthy(&site, "--allow-stopped", "problem: the journal: ");
    assert!(status(&site)["journal_error"].as_str().unwrap().contains("is damaged"));
    assert!(site.ok("tjnl status").stdout.contains("1 message"));
    let metrics = site.ok("tjnl status --allow-stopped --prometheus").stdout;
    for name in ["healthy", "journal_up"] {
        assert!(metrics.contains(&format!("tjnl_{name}{{system=\"TRM001\"}} 0\n")), "{metrics}");
    }
}

#[test]
fn a_store_that_is_named_alone_must_be_there() {
    let site = Site::new();
    is_unhealthy(&site, "--queue-store here", "check the path");
    site.ok("tjnl queue create Q --queue-store here");
    site.ok("tjnl status --check --queue-store here");
}

#[test]
fn each_threshold_is_passed_only_above_its_figure() {
    let site = feed_system("");
    let passes = |options: &str| site.ok(&format!("tjnl status --check --allow-stopped {options}"));
    let fails =
        |options: &str, words| is_unhealthy(&site, &format!("--allow-stopped {options}"), words);
    let is_old = |member: &str| status(&site)["queues"][0][member].as_u64() > Some(0);
    site.feed(&rows(1..=3, 1000)).exits(0);
    passes("--max-undistributed-bytes 10KB --max-age 1h --max-messages 0");
    fails("--max-undistributed-bytes 3KB", "waiting in the journal for QUE01");
    eventually("the journal ages", || is_old("undistributed_age_seconds"));
    fails("--max-age 0", "the oldest waiting in the journal for QUE01");

    site.ok("tjnl run --once");
    passes("--max-undistributed-bytes 0 --max-age 1h --max-messages 3");
    fails("--max-messages 2", "in queue QUE01: 3 messages, over 2 messages");
    eventually("the queue ages", || is_old("oldest_age_seconds"));
    fails("--max-age 0", "the oldest in queue QUE01");
    fails("--min-free-bytes 100000TiB", "free, under");
    fails("--min-free-bytes 1000TB", "free, under 909.49 TiB");
}

#[test]
fn text_json_and_metrics_give_the_same_figures() {
    let site = feed_system("");
    site.feed(&rows(1..=2, 1)).exits(0);
    site.ok("tjnl checkpoint DAYEND --id d1");
    site.feed(&rows([3], 1)).exits(0);
    site.ok("tjnl run --once");
    site.ok("tjnl extract QUE01 -f day.jsonl");

    let (text, report) = (site.ok("tjnl status").stdout, status(&site));
    for words in ["1 message", "2 records in 1 batch", "day.jsonl", "DAYEND (d1)", " free"] {
        assert!(text.contains(words), "{words:?} is not in: {text}");
    }
    let queue = &report["queues"][0];
    assert!(queue["last_batch"].as_str().unwrap().ends_with("/day.jsonl"));
    assert!(queue["last_batch_time"].as_str().unwrap().ends_with('Z'));
    assert_eq!(queue["last_checkpoint_time"], queue["last_batch_time"]);

    let metrics = site.ok("tjnl status --prometheus").stdout;
    let journal_bytes = &report["capture"]["journal_bytes"];
    assert!(report["disks"][0]["used_bytes"].as_u64() > journal_bytes.as_u64());
    for line in [
        "# TYPE tjnl_queue_records_total counter",
        r#"tjnl_healthy{system="TRM001"} 0"#,
        r#"tjnl_stage_state{system="TRM001",stage="distribute",queue="QUE01",state="stopped"} 1"#,
        r#"tjnl_queue_messages{system="TRM001",queue="QUE01"} 1"#,
        r#"tjnl_queue_records_total{system="TRM001",queue="QUE01"} 2"#,
        &format!(r#"tjnl_journal_bytes{{system="TRM001"}} {journal_bytes}"#),
    ] {
        assert!(metrics.lines().any(|shown| shown == line), "{line} is not in: {metrics}");
    }
}

#[test]
fn every_key_that_init_leaves_as_a_comment_can_be_set() {
    let site = feed_system("");
    let is_setting = |line: &&str| line.contains(" = ") || line.starts_with("[[");
    let config = site.read("tjnl.toml");
    let lines =
        config.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    site.write("tjnl.toml", lines.collect::<Vec<_>>().join("\n"));
    let report = status(&site);
    assert_eq!(report["capture"]["journal_max_bytes"], 1 << 30);
    assert!(report["disks"][1]["path"].as_str().unwrap().ends_with("/out"));
}

#[test]
fn what_was_queued_stays_readable_under_a_changed_configuration() {
    let config = "source = 'feed:'\n[[distribute]]\nqueue = 'Q'\n";
    let site = Site::with_config(config);
    let update = r#"{"op":"table","table":"t","columns":[{"name":"id","type":"bigint","key":true},{"name":"v","type":"varchar(4)"}]}
        {"op":"update","table":"t","old":{"id":1,"v":"a"},"row":{"id":1,"v":"b"}}
        "#;
    for options in ["", "update = 'delete-insert'\nlayout = 'fixed'\npack = false"] {
        site.write("tjnl.toml", format!("{config}{options}"));
        site.feed(update).exits(0);
        site.ok("tjnl run --once");
    }
    site.ok("tjnl extract Q -f all.jsonl");
    let lines = crate::harness::json_lines(&site.read("all.jsonl"));
    let seen: Vec<_> = lines.iter().map(|line| json!([line["op"], line["after"]["v"]])).collect();
    assert_eq!(json!(seen), json!([["u", "b"], ["d", null], ["c", "b"]]));
}

#[cfg(all(feature = "postgres", feature = "sqlite"))]
#[test]
fn capture_goes_on_while_the_queue_store_is_down_at_the_start() {
    let cluster = tjnl_testkit::postgres::Cluster::start();
    let far = Site::with_config("");
    far.ok("tjnl queue create Q");
    let site = Site::with_config(&format!(
        "source = 'sqlite:shop.db'\nqueue_store = '{}'\n[[distribute]]\nqueue = 'Q'",
        cluster.url("postgres")
    ));
    let mut app = tjnl_testkit::sqlite::Shell::open(&site.path("shop.db"));
    app.run("PRAGMA journal_mode = WAL; CREATE TABLE t (id INTEGER PRIMARY KEY);");
    site.ok("tjnl store create");
    site.ok(&format!("tjnl address add FAR {}", far.path("").display()));
    site.ok("tjnl queue create Q --kind transmit --address FAR");
    site.ok("tjnl init");
    app.run("INSERT INTO t VALUES (1);");
    is_unhealthy(&site, "--max-pending-changes 0", "waiting in the source: 1 change");
    cluster.stop();

    let run = site.spawn("tjnl run");
    eventually("it captures", || status(&site)["capture"]["last_transaction_id"] == 1);
    eventually("distribution retries", || stage(&site, "distribute")["state"] == "retrying");
    assert!(status(&site)["queue_store_error"].is_string());
    cluster.resume();
    eventually("it transmits", || status(&far)["queues"][0]["messages"] == 1);
    run.signal(Signal::TERM).exits(0);
}

#[cfg(feature = "postgres")]
#[test]
fn a_queue_store_that_does_not_answer_is_tried_once_and_not_for_each_queue() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    silent.set_nonblocking(true).unwrap();
    let site = Site::with_config(&format!(
        "source = 'feed:'\nqueue_store = 'postgres://app@{}/q?connect_timeout=1&sslmode=disable'
         [[distribute]]\nqueue = 'A'\n[[distribute]]\nqueue = 'B'",
        silent.local_addr().unwrap()
    ));
    for line in ["tjnl checkpoint DAYEND", "tjnl status"] {
        site.ok(line);
        assert!(std::iter::from_fn(|| silent.accept().ok()).count() <= 1, "{line}");
    }
}
