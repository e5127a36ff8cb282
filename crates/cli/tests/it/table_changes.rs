//! Table changes and stale tables, from the journal to the files. The journal is written here as a
//! source that finds them would have it written.

use std::sync::Arc;

use rustix::process::Signal;
use serde_json::{Value, json};
use tjnl_fs::RealFs;
use tjnl_journal::{Journal, JournalWriter};
use tjnl_model::journal::JournalWrite;
use tjnl_model::source::{Change, Commit};
use tjnl_model::{Checkpoint, Column, ColumnType, Table, TableChange};

use crate::harness::{Site, eventually};

const CONFIG: &str = r#"source = "feed:"
max_batch_messages = 200

[capture.all]
checkpoints = ["*"]

[capture.history]
checkpoints = ["*"]
on_table_change = "Notify"

[[distribute]]
queue = "ALL"
capture = "all"
max_message = 256

[[distribute]]
queue = "HISTORY"
capture = "history"
"#;

/// The writer of a site's journal, which must be there.
pub(crate) struct Writer(pub(crate) JournalWriter);

impl Writer {
    pub(crate) fn of(site: &Site) -> Self {
        let journal = Journal::open(Arc::new(RealFs), &site.path(".tjnl/journal"));
        Self(journal.unwrap().unwrap().writer().unwrap())
    }

    /// Adds a transaction with a row for each pair of a table and its one value.
    pub(crate) fn transaction(&mut self, reports: &[TableChange], rows: &[(&str, &str)]) {
        let (mut commit, mut chunk) = (Commit::default(), Vec::new());
        commit.table_changes = reports.to_vec();
        for (name, value) in rows {
            let table = Table::new(Some("s"), name, vec![Column::new("v", ColumnType::Text)]);
            let (table, row) = (table.unwrap(), &[tjnl_model::Value::Text(value)]);
            self.0.table(&table).unwrap();
            tjnl_codec::change::write(&mut chunk, &table, Change::Snapshot { row }).unwrap();
        }
        self.0.begin(&commit).unwrap();
        self.0.chunk(&chunk, true).unwrap();
    }

    pub(crate) fn checkpoint(&mut self, id: &str, stale: &[TableChange]) {
        let checkpoint = Checkpoint::new("END", Some(id)).unwrap();
        self.0.stale_checkpoint(&checkpoint, Default::default(), stale).unwrap();
    }
}

pub(crate) fn change(table: &str, resent: bool) -> TableChange {
    let mut change = TableChange::new(Some("s"), table, "it was rewritten");
    change.resent = resent;
    change
}

fn system(config: &str, write: impl FnOnce(&mut Writer)) -> Site {
    let site = Site::with_config(config);
    site.ok("tjnl init");
    let mut writer = Writer::of(&site);
    write(&mut writer);
    writer.0.commit(&[]).unwrap();
    site
}

fn many(resent: bool) -> Vec<TableChange> {
    (0..10_000).map(|n| change(&format!("t{n:05}"), resent)).collect()
}

#[test]
fn summary_and_manifest_say_what_each_queue_got() {
    let site = system(CONFIG, |journal| {
        let mut report = change("t\u{1b}", true);
        report.changes_missed = true;
        journal.transaction(&[report], &[("t\u{1b}", "x")]);
    });
    site.ok("tjnl run --once");
    let text = site.ok("tjnl extract ALL -f all.jnl").stdout;
    assert!(text.contains("it was rewritten (sent anew; single changes may have been missed)"));
    assert!(text.contains("1 transaction, 1 record") && !text.contains('\u{1b}'), "{text}");
    assert_eq!(site.ok("tjnl cat all.jnl").json().len(), 1);

    let summary = site.ok("tjnl extract HISTORY -f history.jsonl --json").json().remove(0);
    let manifest: Value = serde_json::from_str(&site.read("history.jsonl.manifest.json")).unwrap();
    let report = json!([{
        "schema": "s", "table": "t\u{1b}", "what": "it was rewritten", "resent": false,
        "changes_missed": true,
    }]);
    for said in [summary, manifest] {
        assert_eq!((&said["table_changes"], &said["stale_tables"]), (&report, &json!([])));
        assert_eq!((&said["transactions"], &said["records"]), (&json!(0), &json!(0)));
    }
    assert_eq!(site.read("history.jsonl"), "");
    site.ok("tjnl verify history.jsonl");
    site.ok("tjnl verify");
}

#[test]
fn ten_thousand_reports_stay_with_the_first_record_through_a_transfer() {
    let site = system(CONFIG, |journal| {
        journal.transaction(&[], &[("before", "x")]);
        journal.transaction(&many(true), &[("t00000", "x"); 4]);
        journal.checkpoint("1", &many(false));
    });
    site.ok("tjnl queue delete ALL");
    site.ok("tjnl queue create IN --kind shared-receive --message-length 256");
    site.ok(&format!("tjnl address add HOME {}", site.path("").display()));
    site.ok("tjnl queue create ALL --kind transmit --address HOME --remote-queue IN");
    site.ok("tjnl run --once");
    let ran = site.run("tjnl extract IN --dir out --until END --id 1 --json").exits(1);
    let ran = ran.says("10000 tables stale: s.t00000, s.t00001").says("and 9990 more");
    let counts = |batch: &Value| {
        let length = |list: &str| batch[list].as_array().unwrap().len();
        json!([batch["records"], batch["stop"], length("table_changes"), length("stale_tables")])
    };
    let expected =
        json!([[1, "limit", 0, 0], [2, "oversized", 10_000, 0], [2, "checkpoint", 0, 10_000]]);
    assert_eq!(ran.json().iter().map(counts).collect::<Value>(), expected);
    site.ok("tjnl verify out");
}

#[test]
fn until_fails_for_a_stale_period_each_time_that_it_is_asked() {
    let site = system(CONFIG, |journal| {
        journal.checkpoint("1", &[change("t", false)]);
        journal.checkpoint("2", &[]);
    });
    site.ok("tjnl run --once");
    site.ok("tjnl extract HISTORY --dir history --until END --id 1");
    let until = |id| site.run(&format!("tjnl extract ALL --dir out --until END --id {id}"));
    for _ in 0..2 {
        let ran = until(1).exits(1).says("1 table stale: s.t").says("follows in the next period");
        assert!(ran.stdout.contains("stale tables: s.t"), "{ran:?}");
    }
    until(2).exits(0);
    std::fs::remove_dir_all(site.path("out")).unwrap();
    assert!(until(1).exits(1).says("1 table stale: s.t").stdout.contains("no longer there"));
}

#[test]
fn so_does_one_that_follows_a_run() {
    let config = format!("{CONFIG}\n[[extract]]\nqueue = \"ALL\"\ndir = \"out\"\n");
    let site = system(&config, |journal| journal.checkpoint("1", &[change("t", false)]));
    let run = site.spawn("tjnl run");
    eventually("the run extracts", || !site.files("out", ".manifest.json").is_empty());
    site.run("tjnl extract ALL --dir out --until END --id 1").exits(1).says("1 table stale: s.t");
    run.signal(Signal::TERM).exits(0);
}

#[test]
fn a_misspelt_policy_and_a_source_without_table_changes_are_usage_errors() {
    let site = Site::with_config(&CONFIG.replace("Notify", "notfy"));
    site.run("tjnl init").exits(2).says("notfy").says("notify");
    site.write("tjnl.toml", CONFIG);
    site.run("tjnl accept").exits(2).says("reports no table changes");
}
