//! Queues, addresses and stores, and systems that send to each other.

mod commands;
mod namesakes;
#[cfg(feature = "nats")]
mod nats;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "postgres")]
mod silence;

use serde_json::Value;

use crate::harness::{Site, json_lines};

/// A system that is fed, with these further lines at the top of its configuration. It distributes to
/// each of `queues`, in short messages so that a transaction takes several.
fn fed(system: &str, top: &str, queues: &[&str]) -> Site {
    let section = |queue| format!("[[distribute]]\nqueue = \"{queue}\"\nmax_message = 256\n");
    let sections: String = queues.iter().map(section).collect();
    Site::with_config(&format!("system = \"{system}\"\nsource = \"feed:\"\n{top}\n{sections}"))
}

/// A transaction for each id, of `rows` rows with a column of this name.
fn transactions(ids: std::ops::Range<u32>, rows: u32, column: &str) -> String {
    let transaction = |id| {
        let row = |n| {
            let text = "x".repeat(if n == 1 { 700 } else { 20 });
            let row = format!(r#"{{"id":{id},"n":{n},"{column}":"{text}"}}"#);
            format!(r#"{{"tx":"T","op":"insert","table":"orders","row":{row}}}"#) + "\n"
        };
        (0..rows).map(row).collect::<String>() + "{\"tx\":\"T\",\"op\":\"commit\"}\n"
    };
    ids.map(transaction).collect()
}

/// The rows in all the batches in a directory.
fn rows(site: &Site, dir: &str) -> Vec<Value> {
    site.files(dir, ".jsonl").iter().flat_map(|file| json_lines(&site.read(file))).collect()
}

fn show(site: &Site, queue: &str) -> Value {
    site.ok(&format!("tjnl queue show {queue} --json")).json().remove(0)
}
