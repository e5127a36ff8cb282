//! Writers, snapshots, kills, crashes and cut connections all at once. The files, and a copy on the
//! server and in SQLite, must still equal the tables.
//!
//! `TJNL_TEST_SEED` picks the seed, and `TJNL_TEST_ROUNDS` how many faults there are. With an odd
//! seed, MySQL has no GTIDs.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;
use tjnl_testkit::Replayer;
use tjnl_testkit::mysql::{Connection, Database, Kind, Server};

use super::{column, gtid_options, rows};
use crate::copies::sections;
use crate::harness::{Site, eventually};
use crate::replay::setting;

const ACCOUNTS: u32 = 1000;
const TOTAL: i64 = ACCOUNTS as i64 * 100;

const SCHEMA: &str = "
    CREATE TABLE accounts (id bigint PRIMARY KEY, owner int UNIQUE, balance bigint);
    INSERT INTO accounts
        WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000)
        SELECT n, n, 100 FROM numbers;
    CREATE TABLE notes (id int PRIMARY KEY, n int NOT NULL, body text NOT NULL)
        PARTITION BY RANGE (id)
        (PARTITION low VALUES LESS THAN (10), PARTITION high VALUES LESS THAN MAXVALUE);
    CREATE TABLE trail (n int);
    CREATE TABLE seats (id int PRIMARY KEY, guest int);
    INSERT INTO seats VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5)";

const KEYS: [(&str, &[&str]); 4] =
    [("accounts", &["id"]), ("notes", &["id"]), ("trail", &[]), ("seats", &["id"])];

/// A crash takes back nothing that was committed, and the log often goes on in a new file.
const OPTIONS: [&str; 3] =
    ["--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1", "--max-binlog-size=65536"];

/// The application, and how to watch and stop it.
struct Application<'a> {
    db: &'a Database,
    commits: AtomicU32,
    stop: AtomicBool,
}

#[test]
fn the_files_and_the_copies_equal_the_tables_after_kills_and_crashes_of_mysql() {
    try_faults(Kind::MySql);
}

#[test]
fn the_files_and_the_copies_equal_the_tables_after_kills_and_crashes_of_mariadb() {
    try_faults(Kind::MariaDb);
}

fn try_faults(kind: Kind) {
    let seed = setting("TJNL_TEST_SEED", 1);
    let mut rng = Rng::with_seed(seed);
    let options = [&OPTIONS, gtid_options(kind, seed.is_multiple_of(2))].concat();
    let server = Server::start(kind, &options);
    let (db, copy) = (server.database(), server.database());
    db.execute(SCHEMA);
    let site = Site::with_config(&config(&db.url(), &copy.root_url()));
    let application = Application { db: &db, commits: 0.into(), stop: false.into() };
    thread::scope(|scope| {
        for rng in [rng.fork(), rng.fork(), rng.fork()] {
            scope.spawn(|| application.write(rng));
        }
        let faults = scope.spawn(|| cause_faults(&server, &site, &application, &copy, &mut rng));
        let outcome = faults.join();
        application.stop.store(true, Relaxed);
        assert!(outcome.is_ok(), "with seed {seed}");
    });
    end_prepared(&mut db.connect());
    site.ok("tjnl run --once");
    compare(&site, &mut db.connect());
    for (table, _) in KEYS {
        let [source, copied] = [&db, &copy].map(|db| sorted_rows(&mut db.connect(), table));
        assert!(source == copied, "{table} differs in the copy");
    }
    site.ok("tjnl compare SERVER");
    site.ok("tjnl compare FILE");
    println!("{kind:?}, seed {seed}: {} transactions", application.commits.load(Relaxed));
}

fn cause_faults(
    server: &Server,
    site: &Site,
    application: &Application<'_>,
    copy: &Database,
    rng: &mut Rng,
) {
    application.let_work(10);
    site.ok("tjnl init --snapshot");
    let mut run = site.spawn("tjnl run");
    for round in 0..setting("TJNL_TEST_ROUNDS", 8) {
        let snapshot = (round % 3 == 2).then(|| site.spawn("tjnl snapshot"));
        application.let_work(rng.u32(1..80));
        drop(snapshot);
        // A copy has no accounts until it has them all.
        if let Ok(sum) = copy.connect().one("SELECT SUM(balance) FROM accounts") {
            assert!(sum.optional(0).unwrap().is_none_or(|sum| sum == TOTAL.to_string()));
        }
        // It may have found the capture lock held by `tjnl snapshot`.
        if run.child.try_wait().unwrap().is_some() {
            run.wait().says("another");
            run = site.spawn("tjnl run");
        }
        match round % 8 {
            3 => (server.kill(), server.restart()).0,
            1 | 6 => cut_connections(&mut application.db.connect()),
            _ => {
                drop(run);
                application.let_work(rng.u32(..20));
                run = site.spawn("tjnl run");
            }
        }
        end_prepared(&mut application.db.connect());
    }
}

impl Application<'_> {
    fn write(&self, mut rng: Rng) {
        while !self.stop.load(Relaxed) {
            // After any failure a new session begins, and the server undoes the old one's work.
            if let Ok(mut session) = self.db.try_connect() {
                // The locks of a transaction that a crash left prepared last until the next round.
                let _ = session.execute("SET innodb_lock_wait_timeout = 1, lock_wait_timeout = 1");
                // MariaDB knows no such setting.
                let _ = session
                    .execute(&format!("SET binlog_transaction_compression = {}", rng.bool()));
                while !self.stop.load(Relaxed)
                    && session.execute(&self.transaction(&mut rng)).is_ok()
                {
                    self.commits.fetch_add(1, Relaxed);
                    thread::sleep(Duration::from_millis(5));
                }
            }
            thread::sleep(Duration::from_millis(20));
        }
    }

    fn transaction(&self, rng: &mut Rng) -> String {
        let mut body = String::new();
        for _ in 0..rng.u32(1..5) {
            let undo = if rng.u32(..5) == 0 { "ROLLBACK TO s;" } else { "" };
            body += &format!("SAVEPOINT s; {}; {undo}", self.statement(rng));
        }
        let end = if rng.u32(..8) == 0 { "ROLLBACK" } else { "COMMIT" };
        let xid = format!("'{end} {}'", rng.u64(..));
        match rng.u32(..60) {
            0 => "TRUNCATE trail".to_owned(),
            1..10 => {
                format!("XA START {xid}; {body} XA END {xid}; XA PREPARE {xid}; XA {end} {xid}")
            }
            _ => format!("BEGIN; {body} {end}"),
        }
    }

    /// Few rows, so that writers conflict and deadlock.
    fn statement(&self, rng: &mut Rng) -> String {
        let (a, b, n) = (rng.u32(1..20), rng.u32(1..20), rng.i32(1..50));
        match rng.u32(..92) {
            0..40 => format!(
                "UPDATE accounts SET balance = balance + IF(owner = {a}, {n}, -{n})
                 WHERE owner IN ({a}, {b} + 20)"
            ),
            40..50 => format!("UPDATE accounts SET id = id + {ACCOUNTS} WHERE owner = {a}"),
            50..60 => format!("REPLACE INTO notes VALUES ({a}, {n}, REPEAT('{n} é', {b} * 200))"),
            60..66 => format!("UPDATE IGNORE notes SET id = {b}, body = '{n}' WHERE id = {a}"),
            66..72 => format!("DELETE FROM notes WHERE id = {a}"),
            72..80 => format!("INSERT INTO trail VALUES ({a}), ({a})"),
            80..85 => format!("UPDATE trail SET n = {b} WHERE n = {a}"),
            85..90 => "UPDATE seats SET id = id + 1 ORDER BY id DESC".to_owned(),
            _ => format!("CALL tjnl_{}.checkpoint('C{n}', NULL)", self.db.name()),
        }
    }

    fn let_work(&self, count: u32) {
        let goal = self.commits.load(Relaxed) + count;
        eventually("the writers commit", || self.commits.load(Relaxed) >= goal);
    }
}

/// Ends the sessions of capture's role, once it has some. Others may end by themselves meanwhile.
fn cut_connections(session: &mut Connection) {
    let query = "SELECT id FROM information_schema.processlist WHERE user = DATABASE()";
    let mut ids = Vec::new();
    eventually("capture connects", || {
        ids = column(session, query);
        !ids.is_empty()
    });
    for id in ids {
        let _ = session.execute(&format!("KILL {id}"));
    }
}

/// Does a transaction manager's work after a crash. A writer may get to one of them first.
fn end_prepared(session: &mut Connection) {
    for prepared in session.query("XA RECOVER").unwrap() {
        let xid = prepared.text(3).unwrap();
        let (decided, _) = xid.split_once(' ').unwrap();
        let _ = session.execute(&format!("XA {decided} '{xid}'"));
    }
}

fn config(source: &str, copy: &str) -> String {
    let copies = sections("FILE", "sqlite:copy.db") + &sections("SERVER", copy);
    format!(
        "source = '{source}'\n[capture.main]\ncheckpoints = ['*']\n\
         [[distribute]]\nqueue = 'Q'\n\
         [[extract]]\nqueue = 'Q'\ndir = 'out'\nformat = 'jsonl'\nevery = '100ms'\n{copies}"
    )
}

fn sorted_rows(session: &mut Connection, table: &str) -> Vec<String> {
    let mut rows: Vec<_> =
        rows(session, table).into_iter().map(|row| Value::from(row).to_string()).collect();
    rows.sort();
    rows
}

/// No table change happens here, so every single change must fit the rows before it.
fn compare(site: &Site, session: &mut Connection) {
    let mut replayed =
        KEYS.iter().fold(Replayer::default(), |all, (name, key)| all.table(name, key));
    let mut expected = replayed.clone();
    let files = site.files("out", ".jsonl");
    assert!(files.len() > 1);
    let mut has_accounts = false;
    for file in files {
        replayed.apply(&site.read(&file)).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        let manifest: Value =
            site.read(file.with_added_extension("manifest.json")).parse().unwrap();
        let accounts = replayed.rows("accounts");
        let total: i64 = accounts.iter().map(|row| row["balance"].as_i64().unwrap()).sum();
        has_accounts |= !accounts.is_empty();
        if has_accounts {
            assert!(manifest["continues"] == true || total == TOTAL, "{file:?}: {total}");
        } else if manifest["checkpoint"].is_string() {
            // It came before the first snapshot could be taken.
            assert!(manifest["stale_tables"].as_array().unwrap().contains(&"accounts".into()));
        }
    }
    for (table, _) in KEYS {
        rows(session, table).into_iter().for_each(|row| expected.seed(table, &row.into()));
        assert!(replayed.rows(table) == expected.rows(table), "{table} differs");
    }
}
