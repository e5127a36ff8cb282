//! What other programs read.

mod debezium;
#[cfg(feature = "parquet")]
mod duckdb;
mod old_rows;
mod same_bytes;
#[cfg(all(feature = "parquet", feature = "s3"))]
mod views_in_a_bucket;
#[cfg(all(feature = "parquet", feature = "postgres"))]
mod views_of_postgres;

use serde_json::Value;

const BEFORE_AFTER: &str = "update = \"before-after\"";

/// Lines for the feed.
fn lines(lines: impl IntoIterator<Item = Value>) -> String {
    lines.into_iter().map(|line| format!("{line}\n")).collect()
}

/// A database with this schema, and its URL.
#[cfg(feature = "postgres")]
fn database(schema: &str) -> (tjnl_testkit::postgres::Client, String) {
    let cluster = tjnl_testkit::postgres::Cluster::shared();
    let name = cluster.create_database();
    let mut client = cluster.client(&name);
    client.batch_execute(schema).unwrap();
    (client, cluster.url(&name))
}

/// The commands of the first `console` block of a page, run as they are printed. Gives their output.
#[cfg(feature = "postgres")]
fn run_first_block(site: &crate::harness::Site, page: &str, shop: &str) -> String {
    let block = page.split("```console\n").nth(1).unwrap().split("```").next().unwrap();
    let commands: Vec<_> = block.lines().filter_map(|line| line.strip_prefix("$ ")).collect();
    let script = format!(
        "SHOP='{shop}'\nunset TJNL_CONFIG\ntjnl() {{ '{}' \"$@\"; }}\nduckdb() {{ '{}' '{}' \"$@\"; }}\n{}",
        env!("CARGO_BIN_EXE_tjnl"),
        PYTHON,
        QUERY,
        commands.join("\n")
    );
    crate::formats::shell(site, &script)
}

/// `cargo xtask test` installs DuckDB there.
const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/readers/bin/python");
const QUERY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/readers/query.py");
