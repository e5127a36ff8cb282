//! A snapshot of a table, beside psql's `\copy`.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::backlog::capped;
use super::medians;
use crate::bench::Bench;
use crate::process::Usage;
use crate::report::{Line, count, mebibytes};
use crate::server::Server;
use crate::system::{Format, System};
use crate::workload::Workload;
use crate::{outputs, process};

pub(super) fn measure(bench: &Bench) -> Result<Vec<Line>> {
    bench.needs_gigabytes(3)?;
    let (mut server, rows) = (Server::start()?, bench.scaled(2_000_000));
    let workload = Workload::Snapshot { rows };
    server.load(&workload.statement())?;
    // Otherwise the first reader would pay for marking the rows as committed.
    server.load("VACUUM (FREEZE, ANALYZE) orders")?;
    let mut peak = Usage { time: Duration::ZERO, peak_bytes: 0 };
    let mut ours = |format| {
        let system = System::empty(bench)?;
        let mut init = system.init(&server.url(), format);
        let init = process::measure("tjnl init", init.arg("--snapshot"))?;
        let run = system.drain(format, workload)?;
        process::run(&mut system.command(&["detach"]))?;
        peak.peak_bytes = peak.peak_bytes.max(init.peak_bytes).max(run.peak_bytes);
        anyhow::Ok(init.time + run.time)
    };
    let theirs = || {
        let dir = bench.new_dir()?;
        let file = dir.path().join("orders.csv");
        let copy = process::measure(r"\copy", &server.psql(r"\copy orders TO STDOUT CSV", &file))?;
        let sync = process::run(Command::new("sync").arg(&file))?;
        let checked = workload.check(|checker| outputs::csv::psql(&file, checker));
        checked.context("psql's output is wrong").map(|()| copy.time + sync)
    };
    let [jsonl, csv, parquet, copy] = medians(3, || {
        Ok([ours(Format::JsonLines)?, ours(Format::Csv)?, ours(Format::Parquet)?, theirs()?])
    })?;
    let line =
        |work: &str, ours| Line::time(work, ours, r"psql's \copy and a sync", copy).at_most(1.5);
    Ok(vec![
        line(&format!("{} rows to JSON Lines", count(rows)), jsonl),
        line("to CSV", csv),
        line("to Parquet", parquet),
        capped(Line::new("peak memory", mebibytes(peak.peak_bytes)), peak),
    ])
}
