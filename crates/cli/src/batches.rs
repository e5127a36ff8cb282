//! Printing what has been extracted.

use anyhow::Result;
use serde_json::json;
use tjnl_extractor::{Listed, ReportedChange, Summary};
use tjnl_model::{Fault, FaultKind, TableChange, count, some_of};
use tjnl_system::announces_snapshot;

use crate::output::{Output, shown, unless_closed};

const SHOWN_TABLE_CHANGES: usize = 20;

/// Prints a batch of a job. The job goes on if whoever was reading has gone.
pub(crate) fn print_listed(output: Output, listed: Listed) -> Result<(), Fault> {
    let printed = match listed {
        Listed::Batch(batch) => print(output, &batch),
        Listed::Moved(batch, path) => {
            let text = match &path {
                Some(path) => format!(
                    "{}: published earlier, and no longer there with a manifest",
                    shown(path)
                ),
                None => format!("batch {batch}: published earlier, and not in this directory"),
            };
            output.result(&text, &json!({"path": path, "batch": batch, "moved": true}))
        }
    };
    unless_closed(printed).map_err(|error| Fault::new(FaultKind::Failed, format!("{error:#}")))
}

/// Prints a batch's summary.
pub(crate) fn print(output: Output, batch: &Summary) -> Result<()> {
    let ending = ending(batch);
    let damaged = match batch.damaged_items {
        0 => String::new(),
        items => format!(", {}", count(items, "damaged item")),
    };
    let mut text = format!(
        "{}: {}, {}, {}{damaged}; stop: {ending}",
        shown(&batch.path),
        count(batch.transactions, "transaction"),
        count(batch.records, "record"),
        count(batch.messages, "message"),
    );
    if batch.after_gap {
        text += "\n  it follows a gap in the queue";
    }
    text.extend(table_change_lines(&batch.table_changes).iter().map(|line| format!("\n{line}")));
    if let total @ 1.. = batch.stale_tables.len() as u64 {
        text += &format!("\n  stale tables: {}", some_of(&batch.stale_tables, total));
    }
    output.result(&text, batch)
}

/// Why a batch ends where it does.
pub(crate) fn ending(batch: &Summary) -> String {
    match (&batch.checkpoint, &batch.checkpoint_id) {
        (Some(name), Some(id)) => format!("checkpoint {name} ({id})"),
        (Some(name), None) => format!("checkpoint {name}"),
        (None, _) if batch.continues => "oversized; the transaction continues".to_owned(),
        (None, _) => batch.stop.to_string(),
    }
}

/// The first few, each on an indented line.
pub(crate) fn table_change_lines(changes: &[ReportedChange]) -> Vec<String> {
    let mut lines: Vec<_> =
        changes.iter().take(SHOWN_TABLE_CHANGES).map(table_change_line).collect();
    if let more @ 1.. = changes.len().saturating_sub(SHOWN_TABLE_CHANGES) {
        lines.push(format!("  and {more} more, which --json and the manifest list"));
    }
    lines
}

fn table_change_line(change: &ReportedChange) -> String {
    let told = TableChange::new(change.schema.as_deref(), &change.table, &change.what);
    let resent = match change.resent {
        true => Some("sent anew"),
        false if announces_snapshot(&change.what) => None,
        false => Some("not sent anew"),
    };
    let missed = change.changes_missed.then_some("single changes may have been missed");
    match Vec::from_iter(resent.into_iter().chain(missed)).as_slice() {
        [] => format!("  table change: {told}"),
        remarks => format!("  table change: {told} ({})", remarks.join("; ")),
    }
}
