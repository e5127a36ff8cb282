//! What `tjnl run`, with all its stages, uses while its database does not change.

use std::fs;
use std::thread::sleep;

use anyhow::Result;

use crate::bench::Bench;
use crate::counters::Counters;
use crate::process::{Process, run};
use crate::report::{Line, count};
use crate::server::Server;
use crate::system::{Format, System};
use crate::workload::insert_orders;

struct Running {
    name: &'static str,
    process: Process,
    system: System,
}

pub(super) fn measure(bench: &Bench) -> Result<Vec<Line>> {
    let (mut server, dir) = (Server::start()?, bench.new_dir()?);
    let path = dir.path().join("shop.db");
    let sqlite = rusqlite::Connection::open(&path)?;
    sqlite
        .execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE orders (id INTEGER PRIMARY KEY)")?;
    let mut both = [
        Running::start(bench, "PostgreSQL", &server.url())?,
        Running::start(bench, "SQLite", &format!("sqlite:{}", path.display()))?,
    ];
    // A row goes through before and after, so that a tjnl which does nothing cannot pass.
    let mut pass_row = |id: u64, both: &mut [Running; 2]| {
        server.sql.batch_execute(&insert_orders(id, id))?;
        sqlite.execute_batch(&format!("INSERT INTO orders VALUES ({id})"))?;
        both.iter_mut().try_for_each(|running| running.publish(id))
    };
    pass_row(1, &mut both)?;
    // PostgreSQL logs a record of its own up to 15 s after the last write, and capture notes
    // that at its next upkeep, up to 10 s later.
    sleep(bench.seconds(30));
    let before = both.each_ref().map(Running::counters);
    sleep(bench.seconds(30));
    let mut lines = Vec::new();
    for (running, before) in both.iter().zip(before) {
        let (before, after) = (before?, running.counters()?);
        let (period, bytes) = (after.at - before.at, after.written_bytes - before.written_bytes);
        let percent = (after.cpu - before.cpu).div_duration_f64(period) * 100.0;
        let work = format!("{}, for {:.0} s", running.name, period.as_secs_f64());
        let cpu = Line::new(&work, format!("{percent:.2}% of a core"));
        let disk = Line::new("", format!("{} bytes written", count(bytes)));
        lines.extend([
            cpu.goal("under 1%", Some(percent < 1.0)),
            disk.goal("none", Some(bytes == 0)),
        ]);
    }
    pass_row(2, &mut both)?;
    Ok(lines)
}

impl Running {
    fn start(bench: &Bench, name: &'static str, source: &str) -> Result<Self> {
        let system = System::capturing(bench, source, Format::JsonLines)?;
        Ok(Self { name, process: Process::start(&mut system.command(&["run"]))?, system })
    }

    /// Ends a batch, and waits for the row with this key to be in one.
    fn publish(&mut self, id: u64) -> Result<()> {
        run(&mut self.system.command(&["checkpoint", "BENCH"]))?;
        self.process.until("a batch", || {
            let batches = self.system.batches(Format::JsonLines)?;
            let text = batches.iter().map(fs::read_to_string).collect::<Result<String, _>>()?;
            Ok(text.contains(&format!(r#""after":{{"id":{id}"#)))
        })
    }

    fn counters(&self) -> Result<Counters> {
        Counters::of(self.process.id())
    }
}
