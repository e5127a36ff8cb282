//! DuckDB's views over an `s3://` prefix, in a MinIO on loopback.

use std::process::Command;

use serde_json::json;
use tjnl_testkit::s3::{Store, tools, variables};

use crate::formats::{distributed, inserts, pass, table};
use crate::harness::Running;

#[test]
fn the_views_read_a_prefix_and_pass_over_a_batch_that_has_no_manifest_yet() {
    let rows = |kind, id, price| {
        table("a b", &[("id", "integer"), ("p", kind)])
            + &inserts([("a b", json!({"id": id, "p": price}))])
    };
    for format in ["parquet", "csv.gz"] {
        let (site, bucket) =
            (distributed("", &rows("decimal(5,2)", 1, "1.23")), Store::shared_bucket());
        let tjnl = |arguments: &str| {
            let line = format!("tjnl {arguments} --dir {}", bucket.url("out"));
            Running::start(site.command(&line).envs(variables(bucket.port))).wait().exits(0).stdout
        };
        for id in [2, 3] {
            pass(&site, &rows("decimal(8,4)", id, "1.2345"));
            tjnl(&format!("extract Q --format {format}"));
        }
        bucket.delete(&format!("out/Q-0000000002.{format}/manifest.json"));
        let query = tjnl("layout Q --as duckdb") + "SELECT p::TEXT FROM \"a b\" ORDER BY id";
        let mut python = Command::new(tools().join("bin/python"));
        python.args([
            "-c",
            include_str!("../s3/query_bucket.py"),
            &query,
            &bucket.port.to_string(),
        ]);
        python.env_clear().env("HOME", site.path("")).envs(variables(bucket.port));
        let found = Running::start(&mut python).wait().exits(0).json();
        assert_eq!(found, [json!([["1.2300"], ["1.2345"]])], "{format}");
    }
}
