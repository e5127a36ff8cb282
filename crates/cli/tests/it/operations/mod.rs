//! What an operator sees and does.

mod definitions;
mod directories;
mod pressure;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod restored;
mod status;
mod terminal;

use serde_json::{Value, json};

use crate::harness::{Site, json_lines};

/// Feed lines that insert a row of about `bytes` for each id.
fn rows(ids: impl IntoIterator<Item = u64>, bytes: usize) -> String {
    let text = "x".repeat(bytes);
    let line =
        |id| format!(r#"{{"op":"insert","table":"t","row":{{"id":{id},"v":"{text}"}}}}"#) + "\n";
    ids.into_iter().map(line).collect()
}

/// The ids of the rows in a directory's batches.
fn ids(site: &Site, dir: &str) -> Vec<u64> {
    let lines = site.files(dir, ".jsonl").into_iter().flat_map(|file| json_lines(&site.read(file)));
    lines.map(|line| line["after"]["id"].as_u64().unwrap()).collect()
}

fn status(site: &Site) -> Value {
    site.ok("tjnl status --json").json().remove(0)
}

/// The first stage of this kind.
fn stage(site: &Site, kind: &str) -> Value {
    let status = status(site);
    let found = status["stages"].as_array().unwrap().iter().find(|stage| stage["stage"] == kind);
    found.cloned().unwrap_or(json!({}))
}

#[track_caller]
fn is_unhealthy(site: &Site, options: &str, words: &str) {
    let shown = site.run(&format!("tjnl status --check {options}")).exits(1).stdout;
    assert!(shown.contains(words), "{words:?} is not in: {shown}");
}
