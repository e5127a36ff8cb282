//! `tjnl verify`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use tjnl_extractor::{
    ColumnSums, PeriodCheck, PeriodTotals, Sum, TableTotals, Verification, Verifier,
};
use tjnl_model::{Checkpoint, count, printable};
use tjnl_recount::Recounter;
use tjnl_system::QueueName;

use crate::exit::{Done, usage};
use crate::global::Global;
use crate::output::unless_closed;

#[derive(Args)]
pub(crate) struct Verify {
    /// A batch, or a directory of batches [default: the system's journal and queues]
    #[arg(value_name = "FILE|DIR", value_parser = crate::config::batch_place_parser())]
    path: Option<PathBuf>,
    /// Check that DIR has the whole period which this checkpoint ended, and print its totals
    #[arg(long, value_name = "NAME", requires = "path")]
    until: Option<String>,
    /// The checkpoint's id [default: the last checkpoint of that name in DIR]
    #[arg(long, requires = "until")]
    id: Option<String>,
    /// With --until: the queue to check [default: each that has batches in DIR]
    #[arg(long, requires = "until")]
    queue: Option<QueueName>,
    /// Read every row, and check the manifests' counts and sums against them
    #[arg(long, requires = "path")]
    rows: bool,
}

impl Verify {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let Some(path) = self.path else { return super::repair::verify_store(global) };
        let goal = self.until.as_ref().map(|name| Checkpoint::new(name, self.id.as_deref()));
        let goal = goal.transpose().map_err(usage)?;
        let storage = crate::host::storage(&path)?;
        let verifier = Verifier::new(&*storage);
        let verifier = if self.rows { verifier.recount(&Recounter) } else { verifier };
        let found = match &goal {
            Some(goal) => verifier.period(&path, goal, self.queue.as_ref().map(QueueName::as_str)),
            None => verifier.batches(&path),
        }?;
        let mut lines: Vec<_> = found.problems.iter().map(ToString::to_string).collect();
        lines.extend(found.periods.iter().flat_map(period_lines));
        lines.push(last_line(&found, self.rows));
        unless_closed(global.output().result(&lines.join("\n"), &found))?;
        ensure!(
            found.problems.is_empty(),
            "{path:?} has {}; `tjnl extract --again` restores a batch that is missing or damaged",
            count(found.problems.len() as u64, "problem")
        );
        Ok(Done::Ok)
    }
}

fn last_line(found: &Verification, is_recounted: bool) -> String {
    let (batches, records) = (count(found.batches, "batch"), count(found.records, "record"));
    let recounted = if is_recounted { " and recounted" } else { "" };
    let mut line = format!("{batches} intact{recounted}, with {records}");
    if found.damaged_items > 0 {
        line += &format!(" and {} marked damaged", count(found.damaged_items, "item"));
    }
    for sequence in &found.sequences {
        let queue = printable(&sequence.queue);
        line += &format!("; {queue} from {} to {}", sequence.first, sequence.last);
    }
    line
}

fn period_lines(period: &PeriodCheck) -> Vec<String> {
    let Some(totals) = &period.totals else { return Vec::new() };
    let PeriodTotals { first_batch, last_batch, counted_from_batch, totals_from_batch, .. } =
        *totals;
    let id = period.checkpoint_id.as_ref().map(|id| format!(" {id}")).unwrap_or_default();
    let mut lines = vec![printable(&format!(
        "{} up to {}{id} is all there: batches {first_batch} to {last_batch}",
        period.queue, period.checkpoint
    ))];
    if counted_from_batch > first_batch {
        lines.push(format!(
            "these totals leave out the batches before {counted_from_batch}, which were not counted"
        ));
    }
    if totals_from_batch > counted_from_batch {
        lines
            .push(format!("before batch {totals_from_batch}, `totals` named other columns to sum"));
    }
    let unmatched = |pattern| format!("{pattern:?} in totals found no column in some batches");
    lines.extend(period.unmatched_totals.iter().map(unmatched));
    lines.extend(crate::batches::table_change_lines(&period.table_changes));
    for table in &totals.tables {
        lines.push(table_line(table));
        lines.extend(table.sums.iter().map(|(column, sums)| column_line(column, sums)));
    }
    lines
}

fn table_line(table: &TableTotals) -> String {
    let counts = [
        (table.counts.inserts, "insert"),
        (table.counts.updates, "update"),
        (table.counts.deletes, "delete"),
        (table.counts.truncates, "truncate"),
        (table.counts.snapshot_rows, "snapshot row"),
    ];
    let counts = counts.into_iter().filter(|(rows, _)| *rows > 0);
    let counts: Vec<_> = counts.map(|(rows, what)| count(rows, what)).collect();
    format!("  {}: {}", table.name(), counts.join(", "))
}

fn column_line(column: &str, sums: &ColumnSums) -> String {
    let words = |(name, sum): (&str, &Sum)| match sum.left_out {
        0 => format!("{name} {}", sum.sum),
        rows => format!("{name} {} with {} left out", sum.sum, count(rows, "row")),
    };
    let sums = sums.named().into_iter().filter(|(_, sum)| sum.rows() > 0);
    let sums = sums.map(words).collect::<Vec<_>>().join(", ");
    format!("    {}: {}", printable(column), if sums.is_empty() { "no values" } else { &sums })
}
