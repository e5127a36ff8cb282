//! Listed columns, masks and row filters.

#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod backlogs;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod changes;
mod feed;
#[cfg(feature = "sqlite")]
mod guide;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod mistakes;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod random;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod secrets;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod shop;

use std::path::Path;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::harness::{Site, json_lines};

const KEY: &str = "first-key-0123456789";
const OTHER_KEY: &str = "second-key-0123456789";

/// HMAC as RFC 2104 defines it, by another library than the product's.
fn hash(key: &str, text: &str) -> String {
    let padded =
        |pad: u8| -> Vec<_> { key.bytes().chain([0; 64]).take(64).map(|it| it ^ pad).collect() };
    let inner = Sha256::new().chain_update(padded(0x36)).chain_update(text).finalize();
    format!("{:x}", Sha256::new().chain_update(padded(0x5c)).chain_update(inner).finalize())
}

/// A capture definition with these keys, a queue of its name, and JSON Lines of that in `out/NAME`.
fn reader(name: &str, keys: &str) -> String {
    format!(
        "[capture.{name}]\n{keys}\n[[distribute]]\nqueue = '{name}'\ncapture = '{name}'\n\
         [[extract]]\nqueue = '{name}'\ndir = 'out/{name}'\nformat = 'jsonl'\n"
    )
}

/// All the JSON Lines that a queue has been extracted to.
fn output(site: &Site, queue: &str) -> String {
    site.files(&format!("out/{queue}"), ".jsonl").iter().map(|file| site.read(file)).collect()
}

/// Each of those lines, as its operation and its row.
fn summary(site: &Site, queue: &str) -> Vec<String> {
    let line = |line: &Value| {
        let row = &line[if line["op"] == "d" { "before" } else { "after" }];
        format!("{} {row}", line["op"].as_str().unwrap())
    };
    json_lines(&output(site, queue)).iter().map(line).collect()
}

/// Fails if a file at or under `path` holds any of these.
#[track_caller]
fn assert_nowhere(path: &Path, secrets: &[&str]) {
    if let Ok(entries) = std::fs::read_dir(path) {
        return entries.for_each(|entry| assert_nowhere(&entry.unwrap().path(), secrets));
    }
    let text = String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
    secrets.iter().for_each(|secret| assert!(!text.contains(secret), "{path:?} holds {secret}"));
}
