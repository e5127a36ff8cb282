//! From PostgreSQL to files.

mod application;
mod blanks;
mod checkpoints;
mod continuity;
#[cfg(feature = "sqlite")]
mod differential;
mod event_triggers;
mod forms;
mod migrations;
mod policies;
mod random_ddl;
mod silence;
mod stalls;
mod system;
mod tables;

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};
use tjnl_testkit::postgres::Cluster;

use crate::harness::{Site, eventually, json_lines};

/// A database with this schema, and a directory in which `tjnl init` has run with these options.
struct Shop {
    site: Site,
    database: String,
}

impl Shop {
    fn start(schema: &str, options: &str) -> Self {
        let shop = Self { site: Site::new(), database: Cluster::shared().create_database() };
        shop.sql(schema);
        shop.site.ok(&format!("tjnl init {} {options}", Cluster::shared().url(&shop.database)));
        shop
    }

    fn sql(&self, sql: &str) {
        Cluster::shared().client(&self.database).batch_execute(sql).unwrap();
    }

    /// Each line in a directory, as its operation and its row.
    fn changes(&self, dir: &str) -> Vec<Value> {
        let files = self.site.files(dir, ".jsonl");
        let lines = files.iter().flat_map(|file| json_lines(&self.site.read(file)));
        lines
            .map(|l| json!([l["op"], l[if l["op"] == "d" { "before" } else { "after" }]]))
            .collect()
    }
}

const T: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";

#[test]
fn an_end_of_day_job_is_two_commands_and_safe_to_repeat() {
    let shop = Shop::start(T, "--snapshot");
    let run = shop.site.spawn("tjnl run");
    shop.sql("UPDATE t SET id = 2");
    for late in [3, 4] {
        shop.site.ok("tjnl checkpoint DAYEND --id 0131");
        shop.sql(&format!("INSERT INTO t VALUES ({late})"));
        shop.site.ok(
            "tjnl extract QUE01 --dir day --format jsonl --until DAYEND --id 0131 --timeout 100s",
        );
        let expected = json!([["t", null], ["r", {"id": 1}], ["d", {"id": 1}], ["c", {"id": 2}]]);
        assert_eq!(json!(shop.changes("day")), expected);
    }
    run.signal(Signal::TERM).exits(0);
    assert!(shop.site.ok("tjnl detach").stdout.contains("replication slot tjnl_trm001_"));
}

#[test]
fn a_snapshot_goes_to_one_queue_while_another_process_captures() {
    let shop = Shop::start(T, "");
    let second = "\n[[distribute]]\nqueue = \"DW\"\ncapture = \"main\"\n";
    shop.site.write("tjnl.toml", shop.site.read("tjnl.toml") + second);
    let run = shop.site.spawn("tjnl run");
    let mut client = Cluster::shared().client(&shop.database);
    let active = "SELECT active FROM pg_replication_slots WHERE database = current_database()";
    eventually("capture runs", || client.query_one(active, &[]).unwrap().get(0));
    let is_served = || shop.site.ok("tjnl queue show DW --json").json()[0]["has_sender"] == true;
    eventually("distribution runs", is_served);
    shop.site.ok("tjnl snapshot t --queue DW");
    run.signal(Signal::KILL);
    shop.sql("DELETE FROM t");
    shop.site.ok("tjnl run --once");
    shop.site.ok("tjnl extract QUE01 --dir ledger --format jsonl");
    shop.site.ok("tjnl extract DW --dir dw --format jsonl");
    assert_eq!(json!(shop.changes("ledger")), json!([["d", {"id": 1}]]));
    assert_eq!(json!(shop.changes("dw")), json!([["t", null], ["r", {"id": 1}], ["d", {"id": 1}]]));
}

#[test]
fn a_gap_stops_capture_and_its_remedy_works() {
    let shop = Shop::start(T, "--dir out");
    shop.sql(
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
         WHERE database = current_database(); INSERT INTO t VALUES (2)",
    );
    shop.site.run("tjnl run").exits(1).says("run `tjnl init --restart --snapshot`");
    shop.site.ok("tjnl init --restart --snapshot");
    shop.site.ok("tjnl run --once");
    assert_eq!(
        json!(shop.changes("out")),
        json!([["t", null], ["r", {"id": 1}], ["r", {"id": 2}]])
    );
}

#[test]
fn a_restart_captures_what_a_sound_slot_holds_before_it_drops_it() {
    let shop = Shop::start(T, "--dir out");
    shop.sql("DELETE FROM t");
    shop.site.ok("tjnl checkpoint DAYEND");
    shop.site.ok("tjnl init --restart --snapshot");
    let batches = shop.site.ok("tjnl run --once --json").json();
    assert_eq!(batches[0]["checkpoint"], "DAYEND");
    assert_eq!(json!(shop.changes("out")), json!([["d", {"id": 1}], ["t", null]]));
}

#[test]
fn the_slot_of_a_lost_state_directory_is_named_with_the_statements_that_drop_it() {
    let shop = Shop::start(T, "");
    fs::remove_dir_all(shop.site.path(".tjnl")).unwrap();
    shop.site.run("tjnl run").exits(2).says("which is a gap");
    let started = shop.site.ok("tjnl init --restart --snapshot --json").json();
    let findings = started[0]["findings"].as_array().unwrap();
    let left = findings.iter().find(|finding| finding["severity"] == "warning").unwrap();
    shop.sql(left["remedy"].as_str().unwrap());
    shop.site.ok("tjnl detach");
    let left = "SELECT count(*) + (SELECT count(*) FROM pg_publication)
                FROM pg_replication_slots WHERE database = current_database()";
    let mut client = Cluster::shared().client(&shop.database);
    assert_eq!(client.query_one(left, &[]).unwrap().get::<_, i64>(0), 0);
}

#[test]
fn a_signal_stops_a_forced_detach_and_the_slot_keeps_its_changes() {
    let shop = Shop::start(T, "--dir out");
    shop.sql("DELETE FROM t");
    let mut holder = Cluster::shared().client(&shop.database);
    holder.batch_execute("BEGIN; LOCK pg_publication IN ACCESS EXCLUSIVE MODE").unwrap();
    let detach = shop.site.spawn("tjnl detach --force");
    let waits = "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted
                 AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
    eventually("it captures", || holder.query_one(waits, &[]).unwrap().get(0));
    let pid = rustix::process::Pid::from_child(&detach.child);
    rustix::process::kill_process(pid, Signal::INT).unwrap();
    holder.batch_execute("COMMIT").unwrap();
    detach.wait().exits(1).says("stopped");
    shop.site.ok("tjnl run --once");
    assert_eq!(shop.changes("out")[0], json!(["d", {"id": 1}]));
}

#[test]
fn a_snapshot_is_refused_for_a_queue_that_the_running_distribution_does_not_know() {
    let shop = Shop::start(T, "");
    let _run = shop.site.spawn("tjnl run");
    let show = || shop.site.ok("tjnl queue show QUE01 --json").json();
    eventually("it distributes", || show()[0]["has_sender"] == true);
    shop.site.write("tjnl.toml", shop.site.read("tjnl.toml") + "\n[[distribute]]\nqueue = 'DW'\n");
    shop.site.run("tjnl snapshot --queue DW").exits(1).says("start it again");
}

#[test]
fn a_named_table_that_is_renamed_is_emptied_and_joins_once_its_new_name_is_listed() {
    let shop = Shop::start(T, "--table t --dir out");
    shop.sql("INSERT INTO t VALUES (2); ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (3)");
    shop.site.ok("tjnl run --once").says("there is no table \"t\"");
    assert_eq!(json!(shop.changes("out")), json!([["c", {"id": 2}], ["t", null]]));
    shop.site.write("tjnl.toml", shop.site.read("tjnl.toml").replace("[\"t\"]", "[\"u\"]"));
    shop.site.ok("tjnl run --once");
    let sent = json!([["t", null], ["r", {"id": 1}], ["r", {"id": 2}], ["r", {"id": 3}]]);
    assert_eq!(json!(shop.changes("out")[2..]), sent);
}

#[test]
fn an_init_that_was_killed_can_be_repeated_as_it_was_typed() {
    let shop = Shop { site: Site::new(), database: Cluster::shared().create_database() };
    shop.sql(T);
    let init = format!("tjnl init {} --snapshot --dir out", Cluster::shared().url(&shop.database));
    let mut holder = Cluster::shared().client(&shop.database);
    holder.batch_execute("BEGIN; LOCK t IN SHARE UPDATE EXCLUSIVE MODE").unwrap();
    let first = shop.site.spawn(&init);
    eventually("it has begun", || {
        fs::metadata(shop.site.path("tjnl.toml")).is_ok_and(|m| m.len() > 0)
    });
    first.signal(Signal::KILL);
    holder.batch_execute("COMMIT").unwrap();
    shop.site.ok(&init);
    shop.site.ok("tjnl run --once");
    assert_eq!(json!(shop.changes("out")), json!([["t", null], ["r", {"id": 1}]]));
}

#[test]
fn odd_values_reach_the_file_and_excluded_ones_no_disk() {
    let shop = Shop::start(
        "CREATE TABLE t (id int PRIMARY KEY, n numeric(10,2), f float8, bc date, far timestamp,
                         never timestamptz, big text, card text);
         ALTER TABLE t REPLICA IDENTITY FULL, ALTER big SET STORAGE EXTERNAL",
        "--dir out",
    );
    let config = shop.site.read("tjnl.toml");
    shop.site.write(
        "tjnl.toml",
        config.replace("[capture.main]", "[capture.main]\nexclude_columns = [\"card\"]"),
    );
    shop.sql(
        "INSERT INTO t VALUES (1, 'NaN', '-Infinity', '0044-03-15 BC', '12000-01-01', 'infinity',
                               repeat('x', 9000), 'SECRET4111'); UPDATE t SET card = 'SECRET4112'",
    );
    shop.site.ok("tjnl snapshot");
    shop.site.ok("tjnl run --once");
    let row = json!({
        "id": 1, "n": "NaN", "f": "-Infinity", "bc": "-0043-03-15", "far": "+12000-01-01T00:00:00",
        "never": "infinity", "big": "x".repeat(9000),
    });
    assert_eq!(
        json!(shop.changes("out")),
        json!([["c", row], ["u", row], ["t", null], ["r", row]])
    );
    let mut paths = vec![shop.site.path("")];
    while let Some(path) = paths.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => {
                assert!(!fs::read(&path).unwrap().windows(6).any(|w| w == b"SECRET"), "{path:?}")
            }
        }
    }
}

#[test]
fn a_password_in_the_url_is_stored_nowhere_and_the_way_on_works() {
    let cluster = Cluster::start();
    cluster
        .client("postgres")
        .batch_execute(&format!("ALTER ROLE postgres PASSWORD 'hunter2'; {T}"))
        .unwrap();
    cluster.write_file("pg_hba.conf", "host all all all scram-sha-256");
    cluster.stop();
    cluster.resume();
    let site = Site::new();
    let url = cluster.url_as("postgres:hunter2", "postgres");
    let init = site.ok(&format!("tjnl init {url} --snapshot --dir out")).says("PGPASSWORD");
    assert!(!(site.read("tjnl.toml") + &init.stdout + &init.stderr).contains("hunter2"));
    let run =
        |password| site.command("tjnl run --once").env("PGPASSWORD", password).output().unwrap();
    assert!(String::from_utf8(run("").stderr).unwrap().contains("PGPASSWORD"));
    assert!(run("hunter2").status.success());
    assert_eq!(site.files("out", ".jsonl").len(), 1);
}
