//! The stored forms of table changes, stale tables, a long position and a gap.

use std::fs;
use std::sync::Arc;

use serde_json::{Value, json};
use tjnl_fs::RealFs;
use tjnl_journal::Journal;
use tjnl_model::journal::JournalWrite;
use tjnl_model::{Fault, FaultKind};

use super::make::HERE;
use crate::harness::Site;
use crate::table_changes::{Writer, change};

const CONFIG: &str = r#"source = "feed:"

[capture.all]
checkpoints = ["*"]

[capture.history]
checkpoints = ["*"]
on_table_change = "notify"

[[distribute]]
queue = "ALL"
capture = "all"

[[distribute]]
queue = "FIX"
capture = "history"
layout = "fixed"
pack = false
strict = true
widths = { "*" = 4 }
"#;

fn position(first: &str) -> Vec<u8> {
    let lines: String = (0..300).map(|table| format!("table {table}\n")).collect();
    format!("{first}\n{lines}last").into_bytes()
}

/// Leaves ALL past a stale checkpoint and with an open intent, FIX inside a transaction whose re-send it
/// does not get, and a position that is a delta from a base.
pub(super) fn make(site: &Site) {
    site.write("tjnl.toml", CONFIG);
    site.ok("tjnl init");
    let mut journal = Writer::of(site);
    journal.checkpoint("1", &[change("a", false)]);
    journal.transaction(&[change("c", false)], &[]);
    let rows = [("b", "1"), ("b", "2"), ("b", "too long"), ("a", "3")];
    journal.transaction(&[change("a", true)], &rows);
    journal.checkpoint("2", &[change("c", false)]);
    for first in ["old", "old", "new"] {
        journal.0.commit(&position(first)).unwrap();
    }
    journal.0.note_gap(&(&Fault::new(FaultKind::Gap, "the log is gone")).into()).unwrap();
    drop(journal);
    site.run("tjnl run --once").exits(1).says("the queue is strict");
    site.ok(&format!("tjnl extract ALL -f {HERE}/1.jsonl"));
    fs::create_dir(site.path("2.jsonl.manifest.json")).unwrap();
    site.run(&format!("tjnl extract ALL -f {HERE}/2.jsonl")).exits(1).says("cannot rename");
    fs::remove_dir(site.path("2.jsonl.manifest.json")).unwrap();
}

pub(super) fn check(site: &Site) {
    let journal = Journal::open(Arc::new(RealFs), &site.path(".tjnl/journal")).unwrap().unwrap();
    assert_eq!(journal.status().unwrap().source_position, Some(position("new")));
    site.run("tjnl checkpoint END").exits(1).says("the log is gone");
    site.ok("tjnl verify");
    site.ok("tjnl verify 1.jsonl");
    site.run("tjnl extract ALL --dir ALL --until END --id 1").exits(1).says("stale: s.a");

    let config = CONFIG.replace("= 4", "= 8").replace("notify", "resend");
    site.write("tjnl.toml", config + "\n[[distribute]]\nqueue = \"NEW\"\ncapture = \"all\"\n");
    site.ok("tjnl run --once");
    let second = json!([4, [["c", false], ["a", true]], ["s.c"]]);
    assert_eq!(drain(site, "ALL"), json!([second]));
    assert_eq!(drain(site, "NEW"), json!([[0, [], ["s.a"]], second]));
    assert_eq!(
        drain(site, "FIX"),
        json!([[0, [], []], [3, [["c", false], ["a", false]], ["s.c"]]])
    );
}

/// Each batch's number of records, table changes and stale tables.
fn drain(site: &Site, queue: &str) -> Value {
    let batch = |batch: &Value| {
        let changes = batch["table_changes"].as_array().unwrap().iter();
        let changes: Value = changes.map(|it| json!([it["table"], it["resent"]])).collect();
        json!([batch["records"], changes, batch["stale_tables"]])
    };
    site.ok(&format!("tjnl extract {queue} --dir {queue} --json"))
        .json()
        .iter()
        .map(batch)
        .collect()
}
