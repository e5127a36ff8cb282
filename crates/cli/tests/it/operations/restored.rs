//! A state directory that comes back from a backup.

use std::fs;

use crate::harness::{Site, json_lines};

const T: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)";

/// Restores the state directory of a system that extracts into `out`, and follows the advice that gives.
fn goes_on_under_a_new_queue_id(site: &Site, insert: impl FnOnce()) {
    let id = || site.ok("tjnl queue show QUE01 --json").json()[0]["id"].clone();
    site.ok("tjnl run --once");
    let old_id = id();
    site.copy(".tjnl", "backup");
    insert();
    // The second run tells the database of the first, if that has not.
    site.ok("tjnl run --once");
    site.ok("tjnl run --once");
    site.copy("backup", ".tjnl");
    assert!(site.run("tjnl status --check --allow-stopped").exits(1).stdout.contains("restored"));
    site.run("tjnl init --restart --snapshot").exits(1).says("`tjnl queue delete QUE01`");
    site.ok("tjnl queue delete QUE01");
    site.ok("tjnl init --restart --snapshot");
    fs::remove_dir_all(site.path("out")).unwrap();
    site.ok("tjnl run --once");
    assert_ne!(id(), old_id);
    let lines = json_lines(&site.read("out/QUE01-0000000001.jsonl"));
    assert_eq!(Vec::from_iter(lines.iter().map(|line| &line["op"])), ["t", "r", "r"]);
}

#[cfg(feature = "sqlite")]
#[test]
fn on_sqlite_no_number_is_given_to_two_rows_of_one_queue() {
    let site = Site::new();
    let app = rusqlite::Connection::open(site.path("shop.db")).unwrap();
    app.execute_batch(T).unwrap();
    site.ok("tjnl init sqlite:shop.db --snapshot --dir out");
    goes_on_under_a_new_queue_id(&site, || app.execute_batch("INSERT INTO t VALUES (2)").unwrap());
}

#[cfg(feature = "postgres")]
#[test]
fn on_postgres_no_number_is_given_to_two_rows_of_one_queue() {
    let cluster = tjnl_testkit::postgres::Cluster::shared();
    let (site, database) = (Site::new(), cluster.create_database());
    let mut app = cluster.client(&database);
    app.batch_execute(T).unwrap();
    site.ok(&format!("tjnl init {} --snapshot --dir out", cluster.url(&database)));
    goes_on_under_a_new_queue_id(&site, || app.batch_execute("INSERT INTO t VALUES (2)").unwrap());
}

#[cfg(feature = "sqlite")]
#[test]
fn a_queue_that_was_still_empty_at_the_backup_is_replaced_too() {
    let site = Site::new();
    let app = rusqlite::Connection::open(site.path("shop.db")).unwrap();
    app.execute_batch(T).unwrap();
    site.ok("tjnl init sqlite:shop.db --dir out");
    site.copy(".tjnl", "backup");
    app.execute_batch("INSERT INTO t VALUES (2)").unwrap();
    site.ok("tjnl run --once");
    site.copy("backup", ".tjnl");
    site.run("tjnl init --restart --snapshot").exits(1).says("`tjnl queue delete QUE01`");
    site.ok("tjnl queue delete QUE01");
    site.ok("tjnl init --restart --snapshot");
}
