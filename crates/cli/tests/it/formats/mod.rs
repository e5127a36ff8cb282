//! The output formats, and the programs of others that read them.

mod batches;
mod compiled;
pub(crate) mod csv;
mod fixed;
mod mending;
mod overflows;
#[cfg(feature = "parquet")]
mod parquet;

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Running, Site};

/// A column of each type, with ordinary values, with extreme ones, and with NULLs.
pub(crate) const THINGS: &str = include_str!("things.jsonl");
/// What the fixed layout needs to be told of [`THINGS`].
const THINGS_WIDTHS: &str = "widths = { \"*\" = 40, things.bl = 4 }";

/// A feed system whose queue `Q` has these further keys.
fn config(keys: &str) -> String {
    format!("source = \"feed:\"\n[[distribute]]\nqueue = \"Q\"\n{keys}\n")
}

/// Such a system, with `lines` in its queue.
#[track_caller]
pub(crate) fn distributed(keys: &str, lines: &str) -> Site {
    let site = Site::with_config(&config(keys));
    pass(&site, lines);
    site
}

#[track_caller]
pub(crate) fn pass(site: &Site, lines: &str) {
    site.feed(lines).exits(0);
    site.ok("tjnl run --once");
}

/// The line that declares a table whose key is its first column.
pub(crate) fn table(name: &str, columns: &[(&str, &str)]) -> String {
    let column = |(index, (name, kind)): (usize, &(&str, &str))| json!({"name": name, "type": kind, "key": index == 0});
    let columns = Value::from_iter(columns.iter().enumerate().map(column));
    format!("{}\n", json!({"op": "table", "table": name, "columns": columns}))
}

/// The lines of one transaction that inserts these rows.
pub(crate) fn inserts<'a>(rows: impl IntoIterator<Item = (&'a str, Value)>) -> String {
    let line = |(table, row)| json!({"tx": "A", "op": "insert", "table": table, "row": row});
    let lines: String = rows.into_iter().map(|row| format!("{}\n", line(row))).collect();
    lines + "{\"tx\":\"A\",\"op\":\"commit\"}\n"
}

/// The only file in `dir` that ends in `suffix`.
#[track_caller]
pub(crate) fn only_file(site: &Site, dir: &str, suffix: &str) -> PathBuf {
    let [file] = <[_; 1]>::try_from(site.files(dir, suffix)).unwrap();
    file
}

/// The output of another program, run in the site, which must succeed.
#[track_caller]
pub(crate) fn output(site: &Site, command: &mut Command) -> String {
    Running::start(command.current_dir(site.path(""))).wait().exits(0).stdout
}

#[track_caller]
pub(crate) fn shell(site: &Site, script: &str) -> String {
    output(site, Command::new("sh").args(["-ec", script]))
}

/// The member `after` of each line.
fn after(lines: &[Value]) -> Vec<Value> {
    lines.iter().map(|line| line["after"].clone()).collect()
}

/// A SQLite system whose queue holds values that are not of their columns' types.
#[cfg(feature = "sqlite")]
pub(crate) fn loosely_typed() -> Site {
    let site = Site::new();
    let script =
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, price NUMERIC(10,2), s TEXT, a);
        INSERT INTO t VALUES (1, 5, 0.99, 'x', 7), (2, 'five', 0.1 + 0.2, x'00ff', '7'),
                             (3, 1.5, 9e999, CAST(x'61ff' AS TEXT), 'a' || char(0) || 'b')";
    output(&site, Command::new("sqlite3").args(["a.db", script]));
    site.ok("tjnl init sqlite:a.db --snapshot");
    site.ok("tjnl run --once");
    site
}
