//! Measures the `tjnl` command against its goals. `docs/performance.md` describes the method.

mod bench;
mod counters;
mod debezium;
mod outputs;
mod peers;
mod process;
mod report;
mod rows;
mod server;
mod system;
mod workload;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;

use crate::bench::Bench;
use crate::report::Report;
use crate::rows::Row;

/// Measures tjnl beside the baselines that are installed, checks every output, and prints a table.
///
/// Files go under TMPDIR. The exit status is 1 if a row failed or an output was wrong; a missed
/// goal only shows in the table.
#[derive(Parser)]
#[command(name = "cargo xtask bench", bin_name = "cargo xtask bench")]
struct Arguments {
    /// The rows to measure [default: all]
    #[arg(value_name = "NAME")]
    rows: Vec<Row>,
    /// Multiplies every size and period; 0.01 gives a smoke run
    #[arg(long, default_value_t = 1.0, value_parser = parse_scale)]
    scale: f64,
    /// Measures this binary, and builds none
    #[arg(long, value_name = "PATH")]
    tjnl: Option<PathBuf>,
}

fn parse_scale(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|scale| (0.001..=10.0).contains(scale));
    number.ok_or("use a number from 0.001 to 10")
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("bench: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: Arguments) -> Result<()> {
    let tjnl = arguments.tjnl.unwrap_or(std::env::current_exe()?.with_file_name("tjnl"));
    let tjnl = tjnl.canonicalize().with_context(|| format!("cannot find {}", tjnl.display()))?;
    let mut bench = Bench::new(tjnl, arguments.scale)?;
    let (mut report, mut failures) = (Report::new(arguments.scale), 0);
    for row in Row::in_order(&arguments.rows) {
        eprintln!("{row}");
        let start = Instant::now();
        // The test server and the shared measurements panic, which must not cost the other rows.
        let lines = catch_unwind(AssertUnwindSafe(|| row.measure(&mut bench)));
        match lines.unwrap_or_else(|_| Err(anyhow!("see the panic above"))) {
            Ok(lines) => report.add(row, lines),
            Err(error) => {
                eprintln!("  failed: {error:#}");
                report.add_failure(row);
                failures += 1;
            }
        }
        eprintln!("  {:.0} s in all", start.elapsed().as_secs_f64());
    }
    println!("\n{report}");
    bench.notes.iter().for_each(|note| println!("{note}"));
    ensure!(failures == 0, "{failures} of the rows failed");
    Ok(())
}
