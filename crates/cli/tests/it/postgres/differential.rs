//! Writers, snapshots, kills and crashes all at once. The files, and a copy in each kind of
//! target, must still equal the tables.
//!
//! `TJNL_TEST_SEED` picks the seed, and `TJNL_TEST_ROUNDS` how many faults there are.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use rusqlite::Connection;
use serde_json::Value;
use tjnl_testkit::postgres::{Client, Cluster, NoTls};
use tjnl_testkit::{Replayer, Row};

use crate::copies::{rows, sections};
use crate::harness::{Site, eventually, json_lines};
use crate::replay::setting;

const ACCOUNTS: u32 = 4000;
const TOTAL: i64 = ACCOUNTS as i64 * 100;

const SCHEMA: &str = "
    CREATE TABLE accounts (id bigint PRIMARY KEY, owner int UNIQUE, balance bigint);
    INSERT INTO accounts SELECT n, n, 100 FROM generate_series(1, 4000) n;
    CREATE TABLE notes (id int PRIMARY KEY, n int, body text) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF notes FOR VALUES FROM (MINVALUE) TO (10);
    CREATE TABLE high PARTITION OF notes FOR VALUES FROM (10) TO (MAXVALUE);
    CREATE TABLE trail (n int);
    CREATE TABLE seats (id int PRIMARY KEY DEFERRABLE, guest int);
    INSERT INTO seats SELECT n, n FROM generate_series(1, 5) n;
    CREATE TABLE wide (id int PRIMARY KEY, n int);";

/// Few rows, so that writers conflict and deadlock.
fn statement(rng: &mut Rng) -> String {
    let (a, b, n) = (rng.u32(1..20), rng.u32(1..20), rng.i32(1..50));
    match rng.u32(..100) {
        0..40 => format!(
            "UPDATE accounts SET balance = balance - {n} WHERE owner = {a};
             UPDATE accounts SET balance = balance + {n} WHERE owner = {b}"
        ),
        40..50 => format!("UPDATE accounts SET id = id + {ACCOUNTS} WHERE owner = {a}"),
        50..60 => format!(
            "INSERT INTO notes SELECT {a}, {n}, string_agg(md5(i || '{n}'), '')
             FROM generate_series(1, {b} * 20) i ON CONFLICT (id) DO UPDATE SET n = {n}"
        ),
        60..66 => format!("UPDATE notes SET id = {b}, body = '{n}' WHERE id = {a}"),
        66..72 => format!("DELETE FROM notes WHERE id = {a}"),
        72..80 => format!("INSERT INTO trail VALUES ({a}), ({a})"),
        80..85 => format!("UPDATE trail SET n = {b} WHERE n = {a}"),
        85..89 => "UPDATE seats SET id = id + 1".to_owned(),
        89..96 => format!(
            "INSERT INTO wide (id, n) VALUES ({a}, {n}) ON CONFLICT (id) DO UPDATE SET n = {n}"
        ),
        96 => "TRUNCATE trail".to_owned(),
        97 => format!("ALTER TABLE wide ADD c{a} int; UPDATE wide SET c{a} = {n}"),
        98 => format!("ALTER TABLE wide ALTER n TYPE int{}", if rng.bool() { 4 } else { 8 }),
        _ => format!("SELECT tjnl.checkpoint('C{n}')"),
    }
}

fn transaction(rng: &mut Rng) -> String {
    let mut sql = "BEGIN;".to_owned();
    for _ in 0..rng.u32(1..5) {
        let undo = if rng.u32(..5) == 0 { "ROLLBACK TO s;" } else { "" };
        sql += &format!("SAVEPOINT s; {}; {undo}", statement(rng));
    }
    sql + if rng.u32(..8) == 0 { "ROLLBACK" } else { "COMMIT" }
}

fn write(url: &str, mut rng: Rng, commits: &AtomicU32, stop: &AtomicBool) {
    while !stop.load(Relaxed) {
        let Ok(mut client) = Client::connect(url, NoTls) else {
            thread::sleep(Duration::from_millis(20));
            continue;
        };
        while !stop.load(Relaxed) {
            match client.batch_execute(&transaction(&mut rng)) {
                Ok(()) => drop(commits.fetch_add(1, Relaxed)),
                Err(_) if client.batch_execute("ROLLBACK").is_ok() => {}
                Err(_) => break,
            }
            thread::sleep(Duration::from_millis(5));
        }
    }
}

/// Lets the writers go even if the test panics.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn the_files_and_the_copies_equal_the_tables_after_kills_and_crashes() {
    let mut rng = Rng::with_seed(setting("TJNL_TEST_SEED", 1));
    let cluster =
        Cluster::start_with(&["deadlock_timeout = 20ms", "logical_decoding_work_mem = 64kB"]);
    let url = cluster.url("postgres");
    cluster.client("postgres").batch_execute(SCHEMA).unwrap();
    let warehouse = Cluster::start();
    let site = Site::with_config(&config(&url, &warehouse.url("postgres")));
    let (commits, stop) = (AtomicU32::new(0), AtomicBool::new(false));
    let let_work = |count| {
        let goal = commits.load(Relaxed) + count;
        eventually("the writers commit", || commits.load(Relaxed) >= goal);
    };
    thread::scope(|scope| {
        let _stop = StopOnDrop(&stop);
        for rng in [rng.fork(), rng.fork(), rng.fork()] {
            scope.spawn(|| write(&url, rng, &commits, &stop));
        }
        let_work(10);
        let init = site.spawn("tjnl init --snapshot --mend");
        let mut client = cluster.client("postgres");
        let has_begun = "SELECT count(*) > 0 FROM pg_stat_activity WHERE backend_type = 'walsender'
                         AND query LIKE 'START_REPLICATION%'";
        eventually("the first snapshot is under way", || {
            client.query_one(has_begun, &[]).unwrap().get(0) || init.stderr().contains("snapshot:")
        });
        drop(init);
        let mut run = site.spawn("tjnl run");
        for round in 0..setting("TJNL_TEST_ROUNDS", 16) {
            let snapshot = (round % 3 == 2).then(|| site.spawn("tjnl snapshot"));
            let_work(rng.u32(1..80));
            drop(snapshot);
            check_totals(&site, &warehouse);
            match round % 8 {
                3 => (cluster.crash(), cluster.resume()).0,
                4 => (warehouse.crash(), warehouse.resume()).0,
                5 => drop(cluster.client("postgres").batch_execute(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'tjnl'",
                )),
                _ => {
                    // It may have found the capture lock held by `tjnl snapshot`.
                    let has_ended = run.child.try_wait().unwrap().is_some();
                    assert!(!has_ended || run.stderr().contains("another"), "{}", run.stderr());
                    drop(run);
                    if rng.bool() {
                        // So much log that the next run starts through SQL and then hands over.
                        let_work(20);
                        let filler = "SELECT pg_switch_wal(), pg_logical_emit_message(true, 'x', 'x'),
                                             pg_switch_wal()";
                        cluster.client("postgres").batch_execute(filler).unwrap();
                    }
                    run = site.spawn("tjnl run");
                }
            }
        }
    });
    site.ok("tjnl run --once");
    compare(&site, &mut cluster.client("postgres"));
    compare_copies(&site, &mut cluster.client("postgres"), &mut warehouse.client("postgres"));
    site.ok("tjnl compare PG");
    site.ok("tjnl compare FILE");
}

fn config(source: &str, warehouse: &str) -> String {
    let copies = sections("FILE", "sqlite:copy.db") + &sections("PG", warehouse);
    format!(
        "source = '{source}'\n[capture.main]\ntables = ['*']\ncheckpoints = ['*']\n\
         [[distribute]]\nqueue = 'Q'\ncapture = 'main'\n\
         [[extract]]\nqueue = 'Q'\ndir = 'out'\nformat = 'jsonl'\nevery = '100ms'\n{copies}"
    )
}

/// A copy has no accounts until it has them all.
fn check_totals(site: &Site, warehouse: &Cluster) {
    let sum = "SELECT CAST(sum(balance) AS bigint) FROM accounts";
    let file = Connection::open(site.path("copy.db")).unwrap();
    let totals = [
        file.query_row(sum, [], |row| row.get::<_, Option<i64>>(0)).ok(),
        warehouse.client("postgres").query_one(sum, &[]).ok().map(|row| row.get(0)),
    ];
    assert!(totals.iter().flatten().all(|&total| total == Some(TOTAL)), "{totals:?}");
}

fn compare_copies(site: &Site, source: &mut Client, warehouse: &mut Client) {
    let file = Connection::open(site.path("copy.db")).unwrap();
    for table in ["accounts", "notes", "wide", "trail", "seats"] {
        // A copy gets a new column with the table's next change.
        let query = format!("SELECT jsonb_strip_nulls(to_jsonb(t)) FROM {table} t");
        assert!(rows(source, &query) == rows(warehouse, &query), "{table} differs in PostgreSQL");

        let mut columns = file.prepare("SELECT name FROM pragma_table_info(?)").unwrap();
        let member =
            |row: &rusqlite::Row<'_>| row.get(0).map(|name: String| format!("'{name}', {name}"));
        let members: Vec<_> = columns.query_map([table], member).unwrap().flatten().collect();
        let all =
            format!("SELECT json_group_array(json_object({})) FROM {table}", members.join(","));
        let all: String = file.query_row(&all, [], |row| row.get(0)).unwrap();
        let on_file = format!("SELECT jsonb_strip_nulls(jsonb_array_elements('{all}'))");
        assert!(rows(source, &query) == rows(source, &on_file), "{table} differs in SQLite");
    }
}

fn compare(site: &Site, client: &mut Client) {
    let tables: [(_, &[_]); 5] = [
        ("accounts", &["id"]),
        ("notes", &["id"]),
        ("wide", &["id"]),
        ("trail", &[]),
        ("seats", &[]),
    ];
    let empty = tables.iter().fold(Replayer::default(), |all, (name, key)| all.table(name, key));
    let (mut replayed, mut expected) = (empty.clone(), empty);
    let files = site.files("out", ".jsonl");
    assert!(files.len() > 1);
    for file in files {
        replayed.apply(&site.read(&file)).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        let manifest: Value =
            serde_json::from_str(&site.read(format!("{}.manifest.json", file.display()))).unwrap();
        let total: i64 =
            replayed.rows("accounts").iter().map(|row| row["balance"].as_i64().unwrap()).sum();
        assert!(manifest["continues"].as_bool().unwrap() || total == TOTAL, "{file:?}: {total}");
    }
    for (table, _) in tables {
        for row in client.query(&format!("SELECT to_json(t)::text FROM {table} t"), &[]).unwrap() {
            expected.seed(table, &json_lines(row.get(0))[0]);
        }
        let [replayed, expected]: [Vec<Row>; 2] = [&replayed, &expected].map(|all| all.rows(table));
        assert!(replayed == expected, "{table} differs");
    }
}
