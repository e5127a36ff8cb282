//! From PostgreSQL to files.

mod differential;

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
