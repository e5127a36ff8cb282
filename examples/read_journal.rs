//! Reads a journal file, variable or fixed, with the codec alone.
//!
//! ```sh
//! tjnl extract QUE01 -f day1.jnl
//! cargo run -p tjnl-examples --example read_journal day1.jnl
//! ```
//!
//! The manifest beside the file holds its layouts, as hex. A program that has `tjnl-extractor` anyway
//! can leave that part to `Manifest::rows`.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tjnl_codec::fixed::{LayoutSet, Place};
use tjnl_codec::{Error, Layout, RowReader, Run};

#[derive(Deserialize)]
struct Manifest {
    format_version: u32,
    first_seq: u64,
    records: u64,
    layouts: Vec<StoredLayout>,
    // Only a file with fixed records has these two.
    #[serde(default)]
    layout_sets: Vec<String>,
    #[serde(default)]
    runs: Vec<StoredRun>,
}

#[derive(Deserialize)]
struct StoredLayout {
    hex: String,
}

#[derive(Deserialize)]
struct StoredRun {
    first_seq: u64,
    layout_set: usize,
    place: u64,
    merged: bool,
}

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).context("usage: read_journal FILE")?;
    print(path.as_ref(), &mut io::stdout().lock())
}

fn print(path: &Path, out: &mut impl Write) -> Result<()> {
    let beside = path.with_added_extension("manifest.json");
    let json = fs::read(&beside).with_context(|| format!("cannot read {beside:?}"))?;
    let manifest: Manifest = serde_json::from_slice(&json)?;
    ensure!(manifest.format_version == 1, "{beside:?} is from a later release");

    let (mut rows, mut count) = (open(path, &manifest)?, 0);
    // A row borrows from the reader's buffer, so it is lent to a closure.
    while let Some(written) = rows.next_row(|row| {
        write!(out, "{} {:?} {}", row.seq, row.operation, row.table)?;
        for (column, value) in row.table.columns().iter().zip(row.values) {
            write!(out, " {}={value:?}", column.name.escape_debug())?;
        }
        writeln!(out)
    })? {
        written?;
        count += 1;
    }
    // The codec cannot know of a file that was cut between two records.
    ensure!(count == manifest.records, "{path:?} has {count} of {} records", manifest.records);
    Ok(())
}

fn open(path: &Path, manifest: &Manifest) -> Result<RowReader<BufReader<File>>> {
    let mut layouts = HashMap::new();
    for stored in &manifest.layouts {
        let layout = Layout::parse(&hex::decode(&stored.hex)?)?;
        layouts.insert(layout.id(), layout);
    }
    let mut sets = Vec::new();
    for stored in &manifest.layout_sets {
        let layout = |id| layouts.get(&id).cloned().ok_or(Error::NoLayout(id));
        sets.push(LayoutSet::parse(&hex::decode(stored)?, layout)?);
    }
    let mut runs = Vec::new();
    for run in &manifest.runs {
        let first = Place { seq: run.first_seq, in_transaction: run.place, merged: run.merged };
        let set = sets.get(run.layout_set).context("a run has no set of layouts")?.clone();
        runs.push(Run { first, set });
    }
    let file = File::open(path).with_context(|| format!("cannot open {path:?}"))?;
    Ok(RowReader::new(BufReader::new(file), layouts.into_values(), manifest.first_seq).runs(runs))
}

#[test]
fn it_reads_both_layouts_and_misses_no_record() -> Result<()> {
    let stored = Path::new("../crates/cli/tests/fixtures/v1/directory");
    for name in ["variable.jnl", "fixed.jnl"] {
        let mut out = Vec::new();
        print(&stored.join(name), &mut out)?;
        let first = r#"1 Insert shop.orders id=Int(1) total=Decimal("9.50") note=Text("表")"#;
        assert_eq!(String::from_utf8(out)?.lines().next(), Some(first), "{name}");
    }
    let dir = tempfile::tempdir()?;
    let emptied = dir.path().join("day.jnl");
    fs::write(&emptied, "")?;
    fs::copy(stored.join("fixed.jnl.manifest.json"), dir.path().join("day.jnl.manifest.json"))?;
    assert!(print(&emptied, &mut io::sink()).unwrap_err().to_string().contains("has 0 of"));
    Ok(())
}
