//! Snapshots that are taken under busy writers join the stream exactly.
//!
//! The stream is whole from the first snapshot on, so each later one must hold the very rows that a
//! replay has by then. `TJNL_TEST_SEED` picks the workload, and `TJNL_TEST_ROUNDS` how many
//! snapshots there are.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{env, thread};

use fastrand::Rng;
use tjnl_model::{Operation, Value};
use tjnl_mysql_connect::Connection;
use tjnl_testkit::mysql::Kind;
use tjnl_testkit::{OwnedChange, OwnedValue, Recorded};

use crate::support::{System, eventually, on_both};

const WRITERS: u64 = 3;
/// Each writer has a hundred accounts of its own, so that only tjnl can make it wait.
const SCHEMA: &str = "
    CREATE TABLE accounts (id bigint PRIMARY KEY, owner int UNIQUE, amount bigint);
    INSERT INTO accounts
        WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 299)
        SELECT n, n, 0 FROM numbers;
    CREATE TABLE pairs (a int, b int, amount bigint, PRIMARY KEY (b, a));
    CREATE TABLE trail (writer int, amount bigint)";
const TABLES: [&str; 3] = ["accounts", "pairs", "trail"];

/// For each table, how often it holds each row. The amounts of all rows add up to nothing.
#[derive(Debug, Default, PartialEq)]
struct Replay(BTreeMap<String, BTreeMap<Vec<i64>, u32>>);

#[test]
fn each_snapshot_equals_the_replay_before_it_and_no_writer_fails() {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    on_both(|kind| {
        try_snapshots(kind, setting("TJNL_TEST_SEED", 1), setting("TJNL_TEST_ROUNDS", 9))
    });
}

fn try_snapshots(kind: Kind, seed: u64, rounds: u64) {
    let (mut system, mut replay) = (System::new(kind, SCHEMA), Replay::default());
    let (commits, stop) = (&AtomicU64::new(0), &AtomicBool::new(false));
    thread::scope(|scope| {
        for writer in 0..WRITERS {
            let (session, rng) = (system.db.connect(), Rng::with_seed(seed * WRITERS + writer));
            scope.spawn(move || write(session, writer, rng, commits, stop));
        }
        let taking = scope.spawn(|| {
            system.install(|options| options.snapshot = true).unwrap();
            for round in 0..rounds {
                let goal = commits.load(Relaxed) + 10;
                eventually(|| commits.load(Relaxed) >= goal);
                system.journal.run_once(&mut system.admin).unwrap();
                let sent = replay.follow(&mut system);
                assert_eq!(sent, if round == 0 { &TABLES } else { tables_of(round - 1) });
                system.request(tables_of(round), None).unwrap();
            }
        });
        let outcome = taking.join();
        stop.store(true, Relaxed);
        assert!(outcome.is_ok(), "with seed {seed}");
    });
    system.journal.run_once(&mut system.admin).unwrap();
    replay.follow(&mut system);
    assert_eq!(replay, Replay::of(&mut system.db.connect()));
    println!("{kind:?}: {rounds} snapshots among {} transactions", commits.load(Relaxed));
}

/// With a table that has no key a snapshot takes a lock, so some rounds leave that table out.
fn tables_of(round: u64) -> &'static [&'static str] {
    [&TABLES[..], &TABLES[..2], &TABLES[2..]][round as usize % 3]
}

fn write(
    mut session: Connection,
    writer: u64,
    mut rng: Rng,
    commits: &AtomicU64,
    stop: &AtomicBool,
) {
    // Locks on gaps would make the writers wait for each other.
    session.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED").unwrap();
    let mut pairs = 0..0;
    while !stop.load(Relaxed) {
        let (owner, n) = (writer * 100 + rng.u64(..5), rng.i64(1..50));
        let credit = format!("UPDATE accounts SET amount = amount + {n} WHERE owner = {owner}");
        let body = match rng.u32(..6) {
            0 => format!("{credit}; INSERT INTO trail VALUES ({writer}, -{n})"),
            1 => format!("INSERT INTO trail VALUES ({writer}, {n}), ({writer}, -{n})"),
            2 => format!("UPDATE accounts SET id = id + 1000 WHERE owner = {owner}"),
            3 if !pairs.is_empty() => format!(
                "UPDATE accounts SET amount = amount - 1 WHERE owner = {owner};
                 DELETE FROM pairs WHERE a = {writer} AND b = {}",
                pairs.next().unwrap() % 1000
            ),
            4 if pairs.len() < 50 => {
                pairs.end += 1;
                format!(
                    "UPDATE accounts SET amount = amount + 1 WHERE owner = {owner};
                     INSERT INTO pairs VALUES ({writer}, {}, -1)",
                    (pairs.end - 1) % 1000
                )
            }
            _ => format!(
                "{credit}; UPDATE accounts SET amount = amount - {n} WHERE owner = {owner} + 9"
            ),
        };
        let xid = format!("'{}'", fastrand::u64(..));
        let sql = match rng.u32(..5) {
            0 => format!("XA START {xid}; {body}; XA END {xid}; XA PREPARE {xid}; XA COMMIT {xid}"),
            _ => format!("BEGIN; {body}; COMMIT"),
        };
        session.execute(&sql).expect(&sql);
        commits.fetch_add(1, Relaxed);
        thread::sleep(Duration::from_micros(rng.u64(..3000)));
    }
}

impl Replay {
    fn of(session: &mut Connection) -> Self {
        let mut tables = Self::default();
        for table in TABLES {
            let rows = tables.0.entry(table.to_owned()).or_default();
            let width = if table == "trail" { 2 } else { 3 };
            for row in session.query(&format!("SELECT * FROM {table}")).unwrap() {
                *rows.entry((0..width).map(|at| row.parse(at).unwrap()).collect()).or_default() +=
                    1;
            }
        }
        tables
    }

    /// Applies what has arrived, and returns the tables that it had snapshots of, sorted.
    fn follow(&mut self, system: &mut System) -> Vec<String> {
        let mut sent = Vec::new();
        for entry in system.journal.entries.drain(..) {
            let Recorded::Transaction(changes, commit) = entry else { continue };
            assert!(commit.table_changes.is_empty(), "unasked: {:?}", commit.table_changes);
            let mut replaced = Vec::new();
            for (table, change) in &changes {
                let name = table.name().to_owned();
                if change.operation() == Operation::Truncate {
                    replaced.push((name.clone(), self.0.insert(name, BTreeMap::new())));
                } else {
                    self.apply(&name, change);
                }
            }
            for (name, before) in replaced {
                assert!(before.is_none_or(|rows| rows == self.0[&name]), "{name} does not join");
                sent.push(name);
            }
            if self.0.len() == TABLES.len() {
                let rows = self.0.values().flatten();
                let sum: i64 =
                    rows.map(|(row, &count)| row[row.len() - 1] * i64::from(count)).sum();
                assert_eq!(sum, 0, "after {changes:?}");
            }
        }
        sent.sort();
        sent
    }

    fn apply(&mut self, table: &str, change: &OwnedChange) {
        let rows = self.0.get_mut(table).expect("a change follows its table's first snapshot");
        if let Some(old) = change.old_row().map(numbers) {
            match rows.remove(&old).unwrap_or_else(|| panic!("{table} lacks {old:?}")) {
                1 => {}
                count => drop(rows.insert(old, count - 1)),
            }
        }
        if let Some(new) = change.new_row().map(numbers) {
            let key = &new[..new.len() - 1];
            let next = rows.range(key.to_vec()..).next();
            let is_taken = next.is_some_and(|(row, _)| row.starts_with(key));
            assert!(table == "trail" || !is_taken, "{table} has the key of {new:?} already");
            *rows.entry(new).or_default() += 1;
        }
    }
}

fn numbers(row: &[OwnedValue]) -> Vec<i64> {
    let number = |value: &OwnedValue| match value.value() {
        Value::Int(number) => number,
        other => panic!("{other:?} is no integer"),
    };
    row.iter().map(number).collect()
}
