//! The commands, the query and the policy of docs/object-storage.md, as they are printed.

use std::process::Command;

use tjnl_testkit::s3::{Store, tools, variables};

use crate::harness::{Running, Site};

const PAGE: &str = include_str!("../../../../../docs/object-storage.md");

#[test]
fn the_commands_need_only_the_policy_and_duckdb_reads_what_they_publish() {
    let (site, bucket) = (Site::new(), Store::shared_bucket());
    let page = PAGE.replace("ledgers", &bucket.name);
    let blocks = |language| crate::pages::blocks(&page, language);
    let session = bucket.session(blocks("json")[0]);
    let run = |line: &str| {
        Running::start(site.command(line).envs(variables(bucket.port)).envs(session.clone())).wait()
    };
    let changes = [
        "CREATE TABLE orders (id INTEGER PRIMARY KEY); INSERT INTO orders VALUES (1), (2)",
        "DELETE FROM orders WHERE id = 1; INSERT INTO orders VALUES (3)",
    ];
    assert_eq!(blocks("sh").len(), changes.len());
    for (block, sql) in blocks("sh").into_iter().zip(changes) {
        Running::start(Command::new("sqlite3").arg(site.path("shop.db")).arg(sql)).wait().exits(0);
        for line in block.lines() {
            let said = run(line).exits(0).stderr;
            assert!(!said.contains("403"), "{line}: {said}");
        }
    }
    assert_eq!((bucket.keys("shop/.staging/").len(), bucket.uploads()), (1, vec![]));
    let elsewhere = format!("tjnl extract QUE01 --again --batch 1 --dir {}", bucket.url("other"));
    run(&elsewhere).exits(1).says("403 AccessDenied").says("s3:PutObject");

    let mut python = Command::new(tools().join("bin/python"));
    python.args([
        "-c",
        include_str!("query_bucket.py"),
        blocks("sql")[0],
        &bucket.port.to_string(),
    ]);
    python.env_clear().env("HOME", site.path("")).envs(variables(bucket.port));
    let rows = Running::start(&mut python).wait().exits(0).stdout;
    assert_eq!(rows.trim(), r#"[["t", null], ["r", 1], ["r", 2], ["d", 1], ["c", 3]]"#);
}
