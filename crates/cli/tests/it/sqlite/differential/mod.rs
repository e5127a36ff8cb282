//! Random schemas and statements: replaying the files must give the tables after every commit, and a
//! copy must show nothing else.

mod postgres_copy;
mod tables;

use std::time::Duration;

use rusqlite::Connection;
use rustix::process::Signal;
use serde_json::Value;
use tjnl_testkit::postgres::Cluster;
use tjnl_testkit::sqlite::{Shell, Workload};

use self::postgres_copy::read_postgres;
use self::tables::{Column, Row, Tables, columns, read};
use super::{extract, shop, wait_for_capture};
use crate::copies::{remedy, sections};
use crate::harness::Running;

const SEEDS: u64 = 6;
const STEPS: usize = 150;
const PATIENCE: Duration = Duration::from_secs(60);

#[test]
fn in_wal_mode_the_transactions_in_the_files_are_exactly_the_writers_commits() {
    for seed in 1000..1000 + SEEDS {
        let mut workload = Workload::new(seed);
        let (site, mut app) = shop(&format!("PRAGMA journal_mode = WAL;\n{}", workload.schema()));
        let db = Connection::open(site.path("shop.db")).unwrap();
        let run = site.spawn("tjnl run");
        app.run("INSERT INTO _tjnl_trm001_checkpoint (name) VALUES ('UP');");
        wait_for_capture(&mut app);
        let commits = write(&mut app, &db, &mut workload, || ());
        wait_for_capture(&mut app);
        run.signal(Signal::TERM).exits(0);

        let lines = extract(&site);
        assert!(lines.iter().all(|line| line["transaction"]["merged"].is_null()), "seed {seed}");
        assert!(replay(&db, &lines) == commits, "seed {seed}");
    }
}

#[test]
fn in_either_mode_kills_split_no_commit_and_lose_or_repeat_none() {
    for seed in 2000..2000 + SEEDS {
        let mut workload = Workload::new(seed);
        let mode = if seed % 2 == 0 { "WAL" } else { "DELETE" };
        let (site, mut app) =
            shop(&format!("PRAGMA journal_mode = {mode};\n{}", workload.schema()));
        let db = Connection::open(site.path("shop.db")).unwrap();
        db.busy_timeout(PATIENCE).unwrap();
        let (mut run, mut rng) = (None, fastrand::Rng::with_seed(seed));
        let commits = write(&mut app, &db, &mut workload, || {
            if rng.u32(..20) == 0 {
                drop(run.take());
                run = Some(site.spawn("tjnl run"));
            }
        });
        drop(run);

        let replayed = replay(&db, &extract(&site));
        let mut later = commits.iter();
        assert!(replayed.iter().all(|tables| later.any(|commit| commit == tables)), "seed {seed}");
        assert!(replayed.last() == commits.last(), "seed {seed}");
    }
}

/// `TJNL_TEST_ROUNDS` says for how many seeds.
#[test]
fn copies_show_only_commits_while_tjnl_and_the_target_are_killed() {
    let seeds = std::env::var("TJNL_TEST_ROUNDS").map_or(2, |text| text.parse().unwrap());
    let cluster = Cluster::start();
    for seed in 2000..2000 + seeds {
        let mut workload = Workload::new(seed);
        let mode = if seed % 2 == 0 { "WAL" } else { "DELETE" };
        let (site, mut app) =
            shop(&format!("PRAGMA journal_mode = {mode};\n{}", workload.schema()));
        let database = cluster.create_database();
        let copies = sections("FILE", "sqlite:copy.db") + &sections("PG", &cluster.url(&database));
        site.write("tjnl.toml", site.read("tjnl.toml") + &copies);
        let [db, file] =
            ["shop.db", "copy.db"].map(|name| Connection::open(site.path(name)).unwrap());
        [&db, &file].iter().for_each(|db| db.busy_timeout(PATIENCE).unwrap());
        let mut looks = [Vec::new(), Vec::new()];
        // The mixed storage classes stop the PostgreSQL copy again and again.
        let mut look_and_mend = |stderr: &str| {
            let mut client = cluster.client(&database);
            looks[0].push(with_rows(read(&file.unchecked_transaction().unwrap())));
            looks[1].push(with_rows(read_postgres(&mut client)));
            remedy(stderr).map(|statement| client.batch_execute(statement).expect(statement))
        };
        let (mut run, mut rng) = (None::<Running>, fastrand::Rng::with_seed(seed));
        let commits = write(&mut app, &db, &mut workload, || {
            // Without the pause, the workload would be over before a run has started.
            std::thread::sleep(Duration::from_millis(10));
            if rng.u32(..70) == 0 {
                cluster.crash();
                cluster.resume();
            }
            let has_stopped = run.as_ref().is_none_or(|run| remedy(&run.stderr()).is_some());
            if has_stopped || rng.u32(..20) == 0 {
                look_and_mend(
                    &run.take().map_or(String::new(), |run| run.signal(Signal::KILL).stderr),
                );
                run = Some(site.spawn("tjnl run"));
            }
        });
        drop(run);
        for stops in 0.. {
            let ran = site.run("tjnl run --once");
            if look_and_mend(&ran.stderr).is_none() || stops == 200 {
                ran.exits(0);
                break;
            }
        }

        site.ok("tjnl compare PG");

        let commits: Vec<_> = commits.into_iter().map(with_rows).collect();
        for (target, mut looks) in ["SQLite", "PostgreSQL"].into_iter().zip(looks) {
            looks.dedup();
            let mut later = commits.iter();
            assert!(
                looks.iter().all(|look| later.any(|commit| commit == look)),
                "{target}, {seed}"
            );
            assert_eq!(looks.last(), commits.last(), "{target}, {seed}");
        }
    }
}

/// A copy has no table that has never had a row.
fn with_rows(mut tables: Tables) -> Tables {
    tables.retain(|_, rows| !rows.is_empty());
    tables
}

/// Runs the workload, and returns the tables at the start and after each commit that changed them.
fn write(
    app: &mut Shell,
    db: &Connection,
    workload: &mut Workload,
    mut between: impl FnMut(),
) -> Vec<Tables> {
    app.run("PRAGMA foreign_keys = ON; PRAGMA cache_size = 2; PRAGMA wal_autocheckpoint = 50;");
    let mut commits = vec![read(db)];
    for _ in 0..STEPS {
        for line in workload.step() {
            let printed = app.try_run(&line);
            assert!(printed.is_empty() || Workload::may_fail_with(&printed), "{line}: {printed}");
        }
        commits.push(read(db));
        between();
    }
    commits.dedup();
    assert!(commits.len() > STEPS / 4);
    commits
}

/// The tables at the start and after each transaction that changed them.
fn replay(db: &Connection, lines: &[Value]) -> Vec<Tables> {
    let mut tables: Tables = read(db).into_keys().map(|name| (name, Vec::new())).collect();
    let mut history = vec![tables.clone()];
    for transaction in lines.chunk_by(|a, b| a["transaction"]["id"] == b["transaction"]["id"]) {
        for line in transaction {
            let name = line["source"]["table"].as_str().unwrap();
            let (rows, columns) = (tables.get_mut(name).unwrap(), columns(db, name));
            let row = |side: &str| decode(&line[side], &line["types"], &columns);
            let mut remove = |is_it: &dyn Fn(&Row) -> bool| {
                rows.remove(
                    rows.iter().position(is_it).unwrap_or_else(|| panic!("no row for {line}")),
                );
            };
            match line["op"].as_str().unwrap() {
                "d" => {
                    let old = row("before");
                    remove(&|stored| *stored == old);
                }
                "u" => {
                    let (new, key) = (row("after"), columns.iter().filter(|column| column.is_key));
                    remove(&|stored| key.clone().all(|c| stored[&c.name] == new[&c.name]));
                    rows.push(new);
                }
                "c" | "r" => rows.push(row("after")),
                _ => rows.clear(),
            }
        }
        tables.values_mut().for_each(|rows| rows.sort());
        history.push(tables.clone());
    }
    history.dedup();
    history
}

/// Reads a row of a line as the manual says: a string is of its column's kind, unless `types` differs.
fn decode(row: &Value, types: &Value, columns: &[Column]) -> Row {
    assert_eq!(row.as_object().unwrap().len(), columns.len());
    let cell = |Column { name, declared, .. }: &Column| {
        let own = match declared.as_str() {
            "BLOB" => "binary",
            "REAL" => "double",
            _ => "text",
        };
        let (class, text) = match (&row[name], types[name].as_str().unwrap_or(own)) {
            (Value::Null, _) => ("null", String::new()),
            (Value::Number(n), _) if n.is_i64() => ("integer", n.to_string()),
            (Value::Number(n), _) => ("double", n.as_f64().unwrap().to_string()),
            (Value::String(text), "double") => ("double", text.parse::<f64>().unwrap().to_string()),
            (Value::String(text), kind) => (kind, text.clone()),
            (other, _) => panic!("{other} is no SQLite value"),
        };
        (name.clone(), (class.to_owned(), text))
    };
    columns.iter().map(cell).collect()
}
