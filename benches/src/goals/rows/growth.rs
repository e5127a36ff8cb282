//! What ten times the tables, schema changes, checkpoints or queues cost, and many queues when idle.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;
use tjnl_benches::time;

use super::backlog::{capped, peak_beside};
use crate::bench::Bench;
use crate::counters::{Cost, Counters};
use crate::process::{Process, run};
use crate::report::{Line, count, duration, mebibytes};
use crate::server::Server;
use crate::system::System;

const MAX_GROWTH: f64 = 12.0;

/// What tjnl's processes took together, without the database server, and the system that they left.
type Trial = (Cost, System);
type Shape = fn(&Bench, u64) -> Result<Trial>;

pub(super) fn measure(bench: &Bench) -> Result<Vec<Line>> {
    let shapes: [(&str, u64, Shape); 6] = [
        ("SQLite tables", 200, sqlite_tables),
        ("PostgreSQL tables", 200, postgres_tables),
        ("tables that join later", 200, joining_tables),
        ("schema changes", 200, schema_changes),
        ("checkpoints", 200, checkpoints),
        ("queues", 10, queues),
    ];
    // All stay to the end. On ext4, files that were lately deleted can make new ones dear.
    let (mut lines, mut systems) = (Vec::new(), Vec::new());
    for (name, usual, shape) in shapes {
        let usual = bench.scaled(usual);
        let mut cost = |size| {
            let (cost, system) = shape(bench, size)?;
            systems.push(system);
            anyhow::Ok(cost)
        };
        // The small size is over so soon that one round of it says little.
        let mut rounds = [cost(usual)?, cost(usual)?, cost(usual)?];
        rounds.sort_by_key(|round| round.cpu);
        let (few, many, baseline) = (rounds[1], cost(10 * usual)?, count(usual));
        let cpu = Line::new(&format!("{} {name}", count(10 * usual)), duration(many.cpu))
            .beside(&baseline, duration(few.cpu))
            .ratio(many.cpu.div_duration_f64(few.cpu), "CPU");
        let written = Line::new("", mebibytes(many.written_bytes))
            .beside(&baseline, mebibytes(few.written_bytes))
            .ratio(many.written_bytes as f64 / few.written_bytes as f64, "bytes written");
        let peak = peak_beside("", many.usage, &baseline, few.usage);
        let peak = capped(peak, many.usage);
        lines.extend([cpu.at_most(MAX_GROWTH), written.at_most(MAX_GROWTH), peak]);
    }
    lines.push(sqlite_init(bench, bench.scaled(2000))?);
    lines.push(idle_queues(bench, bench.scaled(100))?);
    Ok(lines)
}

fn sqlite_tables(bench: &Bench, tables: u64) -> Result<Trial> {
    let system = configured(bench, "sqlite:shop.db", 1)?;
    create_in_sqlite(&system, tables)?;
    trial(system, &["init --snapshot", "run --once", "detach"], 1, tables)
}

fn postgres_tables(bench: &Bench, tables: u64) -> Result<Trial> {
    let mut server = Server::start()?;
    (1..=tables).try_for_each(|id| server.sql.batch_execute(&table_with_row(id)))?;
    trial(configured(bench, &server.url(), 1)?, &["init --snapshot", "run --once"], 1, tables)
}

fn joining_tables(bench: &Bench, tables: u64) -> Result<Trial> {
    postgres_backlog(bench, tables, table_with_row)
}

fn schema_changes(bench: &Bench, changes: u64) -> Result<Trial> {
    postgres_backlog(bench, changes, |id| match id {
        1 => table_with_row(1),
        _ => format!(
            "ALTER TABLE t1 ALTER v TYPE varchar({}); INSERT INTO t1 VALUES ({id})",
            10 + id
        ),
    })
}

/// Each step is a transaction that inserts the row of its number.
fn postgres_backlog(bench: &Bench, steps: u64, step: fn(u64) -> String) -> Result<Trial> {
    let mut server = Server::start()?;
    let system = configured(bench, &server.url(), 1)?;
    run(&mut system.command(&["init"]))?;
    (1..=steps).try_for_each(|id| server.sql.batch_execute(&step(id)))?;
    trial(system, &["run --once"], 1, steps)
}

fn checkpoints(bench: &Bench, days: u64) -> Result<Trial> {
    let system = configured(bench, "feed:", 1)?;
    feed(&system, (1..=days).map(day))?;
    trial(system, &["run --once"], 1, days)
}

fn queues(bench: &Bench, queues: u64) -> Result<Trial> {
    let system = configured(bench, "feed:", queues)?;
    feed(&system, (1..=100).map(transaction))?;
    trial(system, &["run --once", "run --once"], queues, 100)
}

fn sqlite_init(bench: &Bench, tables: u64) -> Result<Line> {
    let system = configured(bench, "sqlite:shop.db", 1)?;
    let creating = create_in_sqlite(&system, tables)?;
    let init = run(&mut system.command(&["init"]))?;
    let db = Connection::open(system.path("shop.db"))?;
    db.execute_batch(&format!("INSERT INTO t{tables} (id) VALUES (0); UPDATE t1 SET v = 'new'"))?;
    run(&mut system.command(&["run", "--once"]))?;
    ensure!(ids(&system, 1)? == [0, 1], "the changes after `init` have not come");
    let work = format!("SQLite's `init` on {} tables", count(tables));
    Ok(Line::time(&work, init, "creating them", creating).at_most(50.0))
}

fn idle_queues(bench: &Bench, queues: u64) -> Result<Line> {
    let system = configured(bench, "feed:", queues)?;
    feed(&system, [day(1)])?;
    let mut process = Process::start(&mut system.command(&["run"]))?;
    let await_day = |process: &mut Process, day| {
        process.until("a batch in each queue", || Ok(check(&system, queues, day).is_ok()))
    };
    await_day(&mut process, 1)?;
    sleep(bench.seconds(5));
    let before = Counters::of(process.id())?;
    sleep(bench.seconds(30));
    let after = Counters::of(process.id())?;
    // A tjnl that has stopped looking must not pass.
    feed(&system, [day(2)])?;
    await_day(&mut process, 2)?;
    let percent = (after.cpu - before.cpu).div_duration_f64(after.at - before.at) * 100.0;
    let line = Line::new(&format!("Idle with {queues} queues"), format!("{percent:.2}% of a core"));
    Ok(line.goal("under 2%", Some(percent < 2.0)))
}

/// A system whose queues are each extracted to JSON Lines.
fn configured(bench: &Bench, source: &str, queues: u64) -> Result<System> {
    let queue = |number| {
        format!(
            "[[distribute]]\nqueue = 'Q{number}'\n\
             [[extract]]\nqueue = 'Q{number}'\ndir = 'out{number}'\nformat = 'jsonl'\n"
        )
    };
    let (system, queues) = (System::empty(bench)?, String::from_iter((1..=queues).map(queue)));
    fs::write(system.path("tjnl.toml"), format!("source = '{source}'\n{queues}"))?;
    Ok(system)
}

fn table_with_row(id: u64) -> String {
    format!(
        "CREATE TABLE t{id} (id integer PRIMARY KEY, v varchar(10)); INSERT INTO t{id} (id) VALUES ({id});"
    )
}

/// Says how long that took.
fn create_in_sqlite(system: &System, tables: u64) -> Result<Duration> {
    let (db, mut created) = (Connection::open(system.path("shop.db"))?, Ok(()));
    db.execute_batch("PRAGMA journal_mode = WAL")?;
    let script = format!("BEGIN; {} COMMIT", String::from_iter((1..=tables).map(table_with_row)));
    let taken = time(|| created = db.execute_batch(&script));
    Ok(created.map(|()| taken)?)
}

fn transaction(id: u64) -> String {
    format!(
        "{{\"tx\":\"A\",\"op\":\"insert\",\"table\":\"t\",\"row\":{{\"id\":{id}}}}}\n\
         {{\"tx\":\"A\",\"op\":\"commit\"}}\n"
    )
}

fn day(id: u64) -> String {
    format!("{}{{\"op\":\"checkpoint\",\"name\":\"DAYEND\",\"id\":\"{id}\"}}\n", transaction(id))
}

fn feed(system: &System, lines: impl IntoIterator<Item = String>) -> Result<()> {
    let file = tempfile::NamedTempFile::new_in(system.path(""))?;
    fs::write(&file, String::from_iter(lines))?;
    run(system.command(&["feed"]).arg(file.path())).map(drop)
}

/// Runs the commands, and [checks](check) what they have published.
fn trial(system: System, commands: &[&str], queues: u64, rows: u64) -> Result<Trial> {
    let mut costs = Vec::new();
    for command in commands {
        costs.push(Cost::of(command, &system.command(&Vec::from_iter(command.split(' '))))?);
    }
    check(&system, queues, rows)?;
    Ok((costs.into_iter().reduce(Cost::then).context("there is no command")?, system))
}

/// Fails unless each queue's batches hold the rows from 1 to `rows`, once each.
fn check(system: &System, queues: u64, rows: u64) -> Result<()> {
    for queue in 1..=queues {
        let ids = ids(system, queue)?;
        ensure!(
            ids.iter().copied().eq(1..=rows),
            "queue {queue} gave {} of {rows} rows",
            ids.len()
        );
    }
    Ok(())
}

/// The key of each new row in a queue's batches, ascending.
fn ids(system: &System, queue: u64) -> Result<Vec<u64>> {
    let mut ids = Vec::new();
    for entry in fs::read_dir(system.path(&format!("out{queue}")))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "jsonl") {
            for line in fs::read_to_string(path)?.lines() {
                ids.extend(
                    serde_json::from_str::<serde_json::Value>(line)?["after"]["id"].as_u64(),
                );
            }
        }
    }
    ids.sort_unstable();
    Ok(ids)
}
