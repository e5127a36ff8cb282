//! Commands that see a request into the journal, beside a run or without one.

use std::fs::File;

use rustix::process::Signal;

use super::{shop, wait_for_capture};
use crate::harness::eventually;

#[test]
fn a_run_waits_for_a_command_that_captures_briefly() {
    let (site, mut app) = shop("CREATE TABLE t (id INTEGER PRIMARY KEY);");
    let turn = File::create(site.path(".tjnl/request.lock")).unwrap();
    turn.lock().unwrap();
    let role = crate::table_changes::Writer::of(&site);
    let run = site.spawn("tjnl run");
    eventually("the run starts", || site.path(".tjnl/stages/distribute-QUE01.json").exists());
    drop((role, turn));
    app.run("INSERT INTO t VALUES (1);");
    wait_for_capture(&mut app);
    run.signal(Signal::TERM).exits(0);
}

#[test]
fn a_snapshot_says_why_a_running_capture_does_not_take_it() {
    let (site, _app) = shop("CREATE TABLE t (id INTEGER PRIMARY KEY);");
    // What a run leaves while it pauses between two tries.
    let vitals = r#"{"version":1,"state":"retrying","last_error":[0,"a table is held"]}"#;
    std::fs::create_dir_all(site.path(".tjnl/stages")).unwrap();
    site.write(".tjnl/stages/capture.json", vitals);
    let run = File::open(site.path(".tjnl/stages/capture.json")).unwrap();
    run.lock().unwrap();
    site.run("tjnl snapshot").exits(1).says("a table is held").says("the request stands");

    let waiting = site.spawn("tjnl snapshot");
    eventually("it waits", || waiting.stderr().contains("waiting for the running capture"));
    drop(run);
    assert!(waiting.wait().exits(0).stdout.contains("is in the journal"));
}

#[test]
fn a_source_that_cannot_withdraw_says_so() {
    let (site, _app) = shop("CREATE TABLE t (id INTEGER PRIMARY KEY);");
    site.run("tjnl snapshot --cancel").exits(2).says("cannot withdraw");
}
