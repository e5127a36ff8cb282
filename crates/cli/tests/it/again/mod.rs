//! Batches that are had again.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::{Site, eventually, json_lines};

/// A system whose `[[extract]]` ends in these lines.
pub(crate) fn site(lines: &str) -> Site {
    Site::with_config(&format!(
        "source = 'feed:'\n[[distribute]]\nqueue = 'Q'\n\
         [[extract]]\nqueue = 'Q'\ndir = 'out'\n{lines}\n"
    ))
}

/// Feeds a row to each of two tables, and then any checkpoint.
pub(crate) fn feed(site: &Site, id: u64, checkpoint: Option<(&str, &str)>) {
    let row = |table| json!({"op": "insert", "table": table, "row": {"id": id, "v": "a;b"}});
    let end = checkpoint.map(|(name, id)| json!({"op": "checkpoint", "name": name, "id": id}));
    let lines = [row("t"), row("u")].into_iter().chain(end);
    site.feed(&lines.map(|line| format!("{line}\n")).collect::<String>()).exits(0);
}

/// Publishes batch 1, which ends day `mon`; 2 to 4, of which 3 ends an hour and 4 day `tue`; and 5.
fn publish_five(site: &Site) {
    let ends = [Some(("DAY", "mon")), None, Some(("HOUR", "9")), Some(("DAY", "tue")), None];
    for (id, checkpoint) in (1..).zip(ends) {
        feed(site, id, checkpoint);
        if checkpoint.is_none() {
            site.ok("tjnl run --once");
        }
    }
}

/// Every file under `dir` that a reader sees, by its path from there.
fn tree(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(dir).into_iter().flatten().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        match entry.path().is_dir() {
            true if name == Path::new(".staging") => {}
            true => {
                files.extend(tree(&entry.path()).into_iter().map(|(at, it)| (name.join(at), it)))
            }
            false => _ = files.insert(name, fs::read(entry.path()).unwrap()),
        }
    }
    files
}

fn numbers(batches: &[Value]) -> Vec<u64> {
    batches.iter().map(|batch| batch["batch"].as_u64().unwrap()).collect()
}

#[test]
fn every_format_comes_again_byte_for_byte_with_its_manifests() {
    let mut formats = vec![
        "format = 'journal'",
        "format = 'jsonl.gz'",
        "format = 'csv.zst'\ndelimiter = ';'\nnull = 'NIL'\nbom = true",
    ];
    formats.extend(cfg!(feature = "parquet").then_some("format = 'parquet'"));
    for format in formats {
        let site = site(format);
        publish_five(&site);
        let published = tree(&site.path("out"));
        let again = site.ok("tjnl extract Q --again --batch 1-5 --dir again --json").json();
        assert_eq!(numbers(&again), [1, 2, 3, 4, 5]);
        assert!(tree(&site.path("again")) == published, "{format}");
        site.ok("tjnl verify again");

        let lost = published.keys().step_by(3);
        lost.for_each(|name| fs::remove_file(site.path("out").join(name)).unwrap());
        site.run("tjnl verify out").exits(1);
        site.ok("tjnl extract Q --again --batch 1-5 --dir out");
        assert!(tree(&site.path("out")) == published, "{format}");
        assert_eq!(site.files("out/.staging", "MQDMQD"), [""; 0].map(PathBuf::from));
    }
}

#[test]
fn a_period_comes_again_in_another_format_with_the_same_seq_and_nothing_is_consumed() {
    let site = site("format = 'csv'");
    publish_five(&site);
    feed(&site, 6, None);
    site.ok("tjnl run --once --only distribute");
    let line = "tjnl extract Q --again --until DAY --id tue --dir redo --format jsonl --json";
    assert_eq!(numbers(&site.ok(line).json()), [2, 3, 4]);
    let rows = site.files("redo", ".jsonl").into_iter().flat_map(|it| json_lines(&site.read(it)));
    let rows: Vec<_> = rows.map(|row| json!([row["source"]["seq"], row["after"]["id"]])).collect();
    assert_eq!(json!(rows), json!([[3, 2], [4, 2], [5, 3], [6, 3], [7, 4], [8, 4]]));
    site.ok("tjnl verify redo");
    let next = site.ok("tjnl run --once --json").json();
    assert_eq!((numbers(&next), &next[0]["first_seq"]), (vec![6], &json!(11)));
}

#[test]
fn the_list_has_times_counts_checkpoints_and_what_is_retained() {
    let site = site("format = 'jsonl'");
    assert_eq!(site.ok("tjnl batches Q").says("no batch").stdout, "");
    publish_five(&site);
    let listed = site.ok("tjnl batches q --json").json();
    assert_eq!(numbers(&listed), [1, 2, 3, 4, 5]);
    let manifest: Value =
        serde_json::from_str(&site.read("out/Q-0000000004.jsonl.manifest.json")).unwrap();
    for key in ["records", "transactions", "first_seq", "checkpoint", "checkpoint_id", "sha256"] {
        assert_eq!(listed[3][key], manifest[key], "{key}");
    }
    assert!(listed.iter().all(|it| it["retained"] == true));
    assert!(listed[0]["time"].as_str().unwrap().starts_with("20"));
    let text = site.ok("tjnl batches Q").stdout;
    assert!(text.starts_with("  BATCH") && text.contains("checkpoint DAY (tue)"), "{text}");
}

#[test]
fn what_cannot_be_had_is_an_error_and_makes_no_file() {
    let site = site("format = 'jsonl'");
    publish_five(&site);
    for (options, status, words) in [
        ("--batch 4-6 --dir redo", 1, "has no batch 6"),
        ("--batch 1-18446744073709551615 --dir redo", 1, "has no batch 6"),
        ("--until DAY --id wed --dir redo", 1, "ends at checkpoint"),
        ("--batch 0 --dir redo", 2, "from 1"),
        ("--batch 3-2 --dir redo", 2, "from 1"),
        ("--until DAY --dir redo", 2, "--id"),
        ("--batch 1-2 -f redo", 2, "a file holds one"),
        ("--batch 1 -f redo.csv", 2, "published as .jsonl"),
        ("--batch 1 --dir redo --bom", 2, "--format"),
    ] {
        site.run(&format!("tjnl extract Q --again {options}")).exits(status).says(words);
    }
    site.run("tjnl extract Q --batch 1 --dir redo").exits(2);
    site.ok("tjnl queue alter Q --retain 0");
    site.ok("tjnl queue sweep");
    site.run("tjnl extract Q --again --batch 5 --dir redo").exits(1).says("no longer retains");
    let listed = site.ok("tjnl batches Q --json").json();
    assert!(listed.len() == 5 && listed.iter().all(|it| it["retained"] == false));
    assert!(!site.path("redo").exists() && !site.path("redo.csv").exists());
}

#[test]
fn a_file_with_other_bytes_is_never_replaced() {
    for (format, file) in [("jsonl", ""), ("csv", "/manifest.json"), ("csv", "/stranger.csv")] {
        let site = site(&format!("format = '{format}'"));
        feed(&site, 1, None);
        site.ok("tjnl run --once");
        site.write(&format!("out/Q-0000000001.{format}{file}"), "edited");
        let before = tree(&site.path("out"));
        site.run("tjnl extract Q --again --batch 1 --dir out").exits(1).says("other content");
        assert!(tree(&site.path("out")) == before);
    }
}

#[test]
fn a_batch_comes_again_while_a_run_extracts() {
    let site = site("format = 'jsonl'\nevery = '0'");
    let _run = site.spawn("tjnl run");
    for batch in 1..=3 {
        feed(&site, batch, Some(("DAY", &batch.to_string())));
        // A run refuses to start if a job has taken its queue first.
        eventually("the run has the queue", || site.path("out/Q-0000000001.jsonl").exists());
        site.ok(&format!("tjnl extract Q --dir out --until DAY --id {batch}"));
        site.ok(&format!("tjnl extract Q --again --until DAY --id {batch} --dir again"));
    }
    eventually("both have the same", || tree(&site.path("again")) == tree(&site.path("out")));
    site.ok("tjnl extract Q --again --batch 1 -f first.jsonl");
    assert_eq!(site.read("first.jsonl"), site.read("out/Q-0000000001.jsonl"));
}

#[test]
fn what_an_interrupted_batch_left_in_another_format_goes_with_the_next() {
    let site = site("format = 'jsonl'");
    feed(&site, 1, None);
    site.ok("tjnl run --once");
    for left in ["Q-0000000001.csv.TRM001MQDMQD", "R-0000000001.csv.TRM001MQDMQD"] {
        site.write(&format!("out/.staging/{left}"), "");
    }
    feed(&site, 2, None);
    site.ok("tjnl run --once");
    let others = site.path("out/.staging/R-0000000001.csv.TRM001MQDMQD");
    assert_eq!(site.files("out/.staging", "MQDMQD"), [others]);
}
