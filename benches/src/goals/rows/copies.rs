//! A copy in a second PostgreSQL server: applying, beside a subscription, and comparing, beside `\copy`.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::medians;
use crate::bench::Bench;
use crate::process::{Usage, measure, median, run};
use crate::report::{Line, count, mebibytes};
use crate::server::{PUBLICATION, Server};
use crate::system::System;
use crate::workload::Workload;

const SPEED_GOAL: f64 = 1.5;
const PATIENCE: Duration = Duration::from_secs(30 * 60);
/// The server's own judgement of a table's contents, whatever the order of its rows.
const DIGEST: &str =
    "SELECT concat(count(*), ' ', sum(hashtextextended(o::text, 0))) FROM orders o";

/// A subscription does not wait for its commits to reach the disk, unless it is told to.
pub(super) fn backlog(bench: &Bench, is_synchronous: bool) -> Result<Vec<Line>> {
    bench.needs_gigabytes(4)?;
    let workload = Workload::Backlog { transactions: bench.scaled(100_000) };
    let (rounds, name) = match is_synchronous {
        true => (1, "a synchronous subscription"),
        false => (3, "a subscription"),
    };
    let (ours, theirs) = race(bench, workload, rounds, is_synchronous)?;
    let work = format!("{} changes to PostgreSQL", count(workload.changes()));
    Ok(vec![Line::speed(&work, ours.time, name, Some(theirs)).at_least(SPEED_GOAL), peak(ours)])
}

pub(super) fn one_transaction(bench: &Bench) -> Result<Vec<Line>> {
    bench.needs_gigabytes(12)?;
    let rows = bench.scaled(5_000_000);
    let (ours, theirs) = race(bench, Workload::OneTransaction { rows }, 1, true)?;
    let work = format!("one transaction of {} rows to PostgreSQL", count(rows));
    let speed = Line::speed(&work, ours.time, "a subscription", Some(theirs));
    Ok(vec![speed.at_least(SPEED_GOAL), peak(ours)])
}

pub(super) fn comparison(bench: &Bench) -> Result<Vec<Line>> {
    bench.needs_gigabytes(3)?;
    let (mut source, mut target) = (Server::start()?, Server::start()?);
    let rows = bench.scaled(1_000_000);
    target.sql.batch_execute("DROP TABLE orders")?;
    let system = applying(bench, &source, &target.url())?;
    source.load(&Workload::OneTransaction { rows }.statement())?;
    run(&mut system.command(&["run", "--once"]))?;
    for server in [&mut source, &mut target] {
        // Otherwise the first reader would pay for marking the rows as committed.
        server.load("VACUUM (FREEZE, ANALYZE) orders")?;
    }
    let (mut compare, file) = (system.command(&["compare", "QUE01"]), system.path("orders.txt"));
    let mut rounds = Vec::new();
    let [ours, theirs] = medians(3, || {
        let ours = measure("tjnl compare", &compare)?;
        rounds.push(ours);
        let copy =
            |server: &Server| measure(r"\copy", &server.psql(r"\copy orders TO STDOUT", &file));
        Ok([ours.time, copy(&source)?.time + copy(&target)?.time])
    })?;

    let keys = [rows / 3, rows / 2, rows * 7];
    let [altered, missing, extra] = keys;
    target.sql.batch_execute(&format!(
        "UPDATE orders SET amount = amount + 0.01 WHERE id = {altered};
         UPDATE orders SET id = {extra} WHERE id = {missing}"
    ))?;
    let output = compare.output()?;
    let report = String::from_utf8_lossy(&output.stdout);
    let names_all = keys.iter().all(|key| report.contains(&key.to_string()));
    ensure!(output.status.code() == Some(1) && names_all, "it misses one of {keys:?}:\n{report}");

    let work = format!("a comparison of {} rows", count(rows));
    let time = Line::time(&work, ours, r"psql's \copy of both sides", theirs).at_most(2.0);
    Ok([time].into_iter().chain(Usage::of_rounds(&rounds).map(peak)).collect())
}

fn peak(usage: Usage) -> Line {
    let line = Line::new("peak memory", mebibytes(usage.peak_bytes));
    line.goal("at most 64 MiB", Some(usage.peak_bytes <= 64 << 20))
}

fn applying(bench: &Bench, source: &Server, target: &str) -> Result<System> {
    let system = System::empty(bench)?;
    run(&mut system.command(&["init", &source.url(), "--to", target]))?;
    Ok(system)
}

/// Has tjnl and a subscription take turns, each with a new server as its target.
fn race(
    bench: &Bench,
    workload: Workload,
    rounds: usize,
    is_synchronous: bool,
) -> Result<(Usage, Duration)> {
    let mut source = Server::start()?;
    // Every slot is made before the load, so that all drain the same WAL.
    let mut systems = Vec::new();
    for round in 0..rounds {
        let mut target = Server::start()?;
        target.sql.batch_execute("DROP TABLE orders")?;
        systems.push((applying(bench, &source, &target.url())?, target));
        source.create_slot(&format!("round_{round}"), "pgoutput")?;
    }
    source.load(&workload.statement())?;
    let expected: String = source.sql.query_one(DIGEST, &[])?.get(0);
    let check = |name: &str, mut target: Server| {
        let found: String = target.sql.query_one(DIGEST, &[])?.get(0);
        ensure!(found == expected, "the copy by {name} has the digest {found}, not {expected}");
        Ok(())
    };
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for (round, (system, target)) in systems.into_iter().enumerate() {
        ours.push(measure("tjnl to PostgreSQL", &system.command(&["run", "--once"]))?);
        check("tjnl", target)?;
        let mut target = Server::start()?;
        theirs.push(subscribe(bench, &mut source, &mut target, round, is_synchronous)?);
        check("the subscription", target)?;
    }
    Ok((Usage::of_rounds(&ours).expect("tjnl has a round"), median(theirs)))
}

/// The time until the target shows the row that the last transaction leaves with the highest key.
fn subscribe(
    bench: &Bench,
    source: &mut Server,
    target: &mut Server,
    round: usize,
    is_synchronous: bool,
) -> Result<Duration> {
    let last: i64 = source.sql.query_one("SELECT max(id) FROM orders", &[])?.get(0);
    target.sql.batch_execute(&format!(
        "CREATE SUBSCRIPTION peer CONNECTION '{}' PUBLICATION {PUBLICATION}
         WITH (create_slot = false, slot_name = round_{round}, copy_data = false, enabled = false,
               synchronous_commit = {is_synchronous})",
        source.url()
    ))?;
    rustix::fs::syncfs(std::fs::File::open(bench.dir())?)?;
    let start = Instant::now();
    target.sql.batch_execute("SET enable_seqscan = off; ALTER SUBSCRIPTION peer ENABLE")?;
    while target.sql.query_opt("SELECT FROM orders WHERE id = $1", &[&last])?.is_none() {
        ensure!(start.elapsed() < PATIENCE, "the subscription hangs");
        std::thread::sleep(Duration::from_millis(20));
    }
    let time = start.elapsed();
    eprintln!("  the subscription: {:.2} s", time.as_secs_f64());
    Ok(time)
}
