//! Comparisons while the applier cannot go on.

use std::time::Duration;

use serde_json::Value;

use super::{Pair, compare, differing};
use crate::harness::eventually;

const TABLES: &str = "PRAGMA journal_mode = WAL;
    CREATE TABLE a (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO a VALUES (1, 1);
    CREATE TABLE b (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO b VALUES (1, 1);";

/// The target refuses an update that waits, although every row is as it should be.
fn refusing(trigger: &str) -> Pair {
    let mut pair = Pair::start(TABLES);
    pair.copy.run(&format!(
        "CREATE TRIGGER guard {trigger} BEGIN SELECT RAISE(ABORT, 'no entry'); END;"
    ));
    pair.source.run("UPDATE b SET n = 2;");
    pair
}

#[track_caller]
fn assert_is_stopped(found: &Value) {
    assert!(found["applier_error"].as_str().unwrap().contains("no entry"), "{found}");
    assert!(found["equal"] == false && differing(&found["tables"]).is_empty(), "{found}");
}

fn mended(found: &Value) -> Vec<&str> {
    found["mended"].as_array().unwrap().iter().map(|it| it["table"].as_str().unwrap()).collect()
}

#[test]
fn a_failed_applier_is_not_in_step_and_mending_sends_the_table_that_stops_it() {
    let Pair { site, mut source, mut copy } = refusing("BEFORE UPDATE ON b WHEN new.n = 2");
    site.run("tjnl run --once").exits(1);
    assert_is_stopped(&compare(&site, "", 1));
    let shown = site.run("tjnl compare Q").exits(1).stdout;
    assert!(shown.contains("no entry") && shown.contains("is not in step"), "{shown}");
    compare(&site, "--table a", 0);

    source.run("UPDATE b SET n = 3;");
    assert_eq!(mended(&compare(&site, "--mend", 0)), ["b"]);
    assert_eq!(copy.run("SELECT n FROM b;"), "3");
}

#[test]
fn mending_says_when_the_applier_stays_stopped() {
    let Pair { site, mut source, mut copy } = refusing("BEFORE INSERT ON b");
    source.run("INSERT INTO b VALUES (2, 2);");
    site.run("tjnl run --once").exits(1);
    let found = compare(&site, "--mend", 1);
    assert_is_stopped(&found);
    assert_eq!(mended(&found), ["b"]);

    copy.run("DROP TRIGGER guard;");
    assert!(mended(&compare(&site, "--mend", 0)).is_empty());
    source.run("DELETE FROM b;");
    compare(&site, "", 0);
}

#[test]
fn a_retrying_applier_is_not_in_step_even_once_its_run_is_ended() {
    let Pair { site, .. } = refusing("BEFORE UPDATE ON b");
    // The time of an error is kept in whole seconds, and must be after the last commit's.
    std::thread::sleep(Duration::from_secs(1));
    let run = site.spawn("tjnl run");
    eventually("the applier has failed", || run.stderr().contains("no entry"));
    assert_is_stopped(&compare(&site, "", 1));
    drop(run);
    assert_is_stopped(&compare(&site, "", 1));
}
