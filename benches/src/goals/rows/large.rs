//! One large transaction, beside the same rows in small ones.

use anyhow::{Context, Result};

use super::backlog::capped;
use crate::bench::Bench;
use crate::process::Usage;
use crate::report::{Line, count, mebibytes};
use crate::server::Server;
use crate::system::{Format, System};
use crate::workload::{SMALL_ROWS, Workload};

/// With how many rounds each has.
const SIZES: [(u64, usize); 2] = [(2_000_000, 3), (10_000_000, 1)];
/// With so many other transactions, tjnl learns of the large one only as the server decodes it.
const OTHERS: u64 = 1000;

pub(super) fn measure(bench: &Bench) -> Result<Vec<Line>> {
    bench.needs_gigabytes(18)?;
    let mut lines = Vec::new();
    for (rows, rounds) in SIZES.map(|(rows, rounds)| (bench.scaled(rows), rounds)) {
        let drain = |workload, others| drain(bench, workload, others);
        let (mut one, mut many, mut read_again) = (Vec::new(), Vec::new(), 0);
        for _ in 0..rounds {
            let (usage, left) = drain(Workload::OneTransaction { rows }, 0)?;
            read_again = read_again.max(left);
            one.push(usage);
            many.push(drain(Workload::SmallTransactions { rows }, 0)?.0);
        }
        let (one, many) =
            Usage::of_rounds(&one).zip(Usage::of_rounds(&many)).context("no round")?;
        let beside_many = |work: &str, ours: Usage| {
            Line::time(work, ours.time, &format!("transactions of {SMALL_ROWS}"), many.time)
        };
        let work = format!("one transaction of {} rows", count(rows));
        lines.extend([
            beside_many(&work, one).at_most(1.3),
            Line::new("its WAL that the next run reads", mebibytes(read_again))
                .goal("none", Some(read_again == 0)),
            capped(Line::new("peak memory", mebibytes(one.peak_bytes)), one),
        ]);
        if rounds > 1 {
            let (usage, _) = drain(Workload::OneTransaction { rows }, OTHERS)?;
            lines.push(beside_many(&format!("the same after {} others", count(OTHERS)), usage));
        }
    }
    Ok(lines)
}

/// Also gives how much of the workload's WAL the slot still starts before. `others` are transactions that
/// commit first, and change nothing.
fn drain(bench: &Bench, workload: Workload, others: u64) -> Result<(Usage, u64)> {
    let mut server = Server::start()?;
    let system = System::capturing(bench, &server.url(), Format::JsonLines)?;
    (0..others).try_for_each(|_| server.sql.batch_execute("SELECT pg_current_xact_id()"))?;
    let end = server.load(&workload.statement())?;
    let usage = system.drain(Format::JsonLines, workload)?;
    let left = format!("SELECT greatest('{end}' - restart_lsn, 0)::int8 FROM pg_replication_slots");
    Ok((usage, server.sql.query_one(&left, &[])?.get::<_, i64>(0) as u64))
}
