//! Real faults under the real programs: `kill -9`, full disks, and directories that go away.

mod full_disk;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod kills;
#[cfg(feature = "postgres")]
mod large;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod ledger;
mod mounts;
mod outputs;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod phases;
mod retained;

use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::{Running, Site, json_lines};

/// A feed system with the queue `Q`, and these further sections.
fn feed_site(sections: &str) -> Site {
    Site::with_config(&format!("source = 'feed:'\n[[distribute]]\nqueue = 'Q'\n{sections}\n"))
}

/// Has `tjnl run` publish `Q` into `dir` without delay.
fn scheduled(dir: &str) -> String {
    format!("[[extract]]\nqueue = 'Q'\ndir = '{dir}'\nformat = 'jsonl'\nevery = '10ms'\n")
}

/// Feed lines that insert these ids into two tables, in transactions of five, with text that does not
/// compress well.
fn inserts(ids: Range<u64>) -> String {
    let line = |id: u64| {
        let mut rng = fastrand::Rng::with_seed(id);
        let note: String = (0..200).map(|_| rng.alphanumeric()).collect();
        let (table, row) = (format!("t{}", id % 2), json!({"id": id, "note": note}));
        let commit = if id % 5 == 4 { "{\"tx\":\"A\",\"op\":\"commit\"}\n" } else { "" };
        format!("{}\n{commit}", json!({"tx": "A", "op": "insert", "table": table, "row": row}))
    };
    ids.map(line).collect()
}

/// The ids in these JSON Lines files, in order.
fn ids_in(site: &Site, files: &[PathBuf]) -> Vec<u64> {
    let lines = files.iter().flat_map(|file| json_lines(&site.read(file)));
    lines.map(|line: Value| line["after"]["id"].as_u64().unwrap()).collect()
}

/// What the kernel says of a process that has not been waited for: `T` is suspended, and `Z` has ended.
fn state(running: &Running) -> char {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", running.child.id())).unwrap();
    stat.rsplit_once(") ").unwrap().1.chars().next().unwrap()
}

/// Watches for something brief, and gives up without a word after `at_most`.
fn watch_for(at_most: Duration, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() && start.elapsed() < at_most {
        std::thread::sleep(Duration::from_micros(100));
    }
}
