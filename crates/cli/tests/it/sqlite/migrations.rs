//! Migration tools, and tables that change beside a run.

use rustix::process::Signal;
use serde_json::Value;

use super::{extract, shop, summary, wait_for_capture};
use crate::harness::{Site, eventually};

const SCHEMA: &str = "PRAGMA journal_mode = WAL; CREATE TABLE t (id INTEGER PRIMARY KEY, a);";

/// Writes `tool.sh`, which runs `before` in the shell and then `sql` in the database.
fn tool(site: &Site, before: &str, sql: &str) {
    site.write("tool.sh", format!("{before}\nsqlite3 -bail -cmd '.timeout 60000' shop.db '{sql}'"));
}

#[test]
fn a_tool_may_drop_a_column_and_what_it_did_before_failing_is_captured() {
    let (site, mut app) = shop(SCHEMA);
    app.run("INSERT INTO t VALUES (1, 'x');");
    tool(&site, "echo noise", "ALTER TABLE t DROP a");
    assert_eq!(site.ok("tjnl migrate --json -- sh tool.sh").json()[0]["altered"][0], "t");
    tool(&site, "", "UPDATE t SET id = 2; SELEKT");
    site.run("tjnl migrate -- sh tool.sh").exits(1).says("\"sh\" failed");
    site.run("tjnl migrate -- ./none").exits(2).says("cannot run");
    site.run("tjnl migrate").exits(2);

    assert_eq!(summary(&extract(&site)), [r#"c {"id":1,"a":"x"}"#, "t null", r#"r {"id":2}"#]);
    let manifest: Value =
        serde_json::from_str(&site.read(&site.files("out", ".manifest.json")[0])).unwrap();
    assert_eq!(manifest["table_changes"][0]["table"], "t", "{manifest}");
}

#[test]
fn a_tool_that_outlives_a_killed_migrate_is_waited_for() {
    let (site, mut app) = shop(SCHEMA);
    let run = site.spawn("tjnl run");
    let wait = "touch started; while [ ! -e go ] && [ -e started ]; do sleep 0.02; done";
    tool(&site, wait, "ALTER TABLE t DROP a; INSERT INTO t VALUES (1)");
    let migrate = site.spawn("tjnl migrate -- sh tool.sh");
    eventually("the tool starts", || site.path("started").exists());
    migrate.signal(Signal::KILL);
    assert!(site.run("tjnl status").stdout.contains("is running a migration tool"));
    site.write("go", "");
    eventually("the table is sent anew", || run.stderr().contains("is sent anew"));
    run.signal(Signal::TERM).exits(0);
    app.run("INSERT INTO t (id) VALUES (2);");
    assert_eq!(summary(&extract(&site)), ["t null", r#"r {"id":1}"#, r#"c {"id":2}"#]);
}

#[test]
fn dropped_tables_of_ours_show_in_status_and_a_run_or_detach_frees_the_application() {
    for is_running in [true, false] {
        let (site, mut app) = shop(SCHEMA);
        let run = is_running.then(|| site.spawn("tjnl run"));
        let ours = "FROM sqlite_schema WHERE name GLOB '_tjnl_*'";
        let drops =
            app.run(&format!("SELECT 'DROP TABLE ' || name || ';' {ours} AND type = 'table';"));
        app.run(&drops);
        let write = "SELECT count(*) FROM sqlite_schema; INSERT INTO t VALUES (NULL, 1);";
        if let Some(run) = run {
            run.wait().exits(1).says("was dropped");
            app.run(write);
        } else {
            assert!(app.try_run(write).contains("no such table"));
            let status = site.run("tjnl status --check --allow-stopped").exits(1);
            assert!(status.stdout.contains("the application's writes fail"), "{status:?}");
        }
        site.ok("tjnl detach");
        app.run(write);
        assert_eq!(app.run(&format!("SELECT count(*) {ours};")), "0");
    }
}

#[test]
fn a_run_with_an_older_configuration_discards_nothing() {
    let (site, mut app) = shop(SCHEMA);
    let config = site.read("tjnl.toml");
    assert!(config.contains(r#"tables = ["*"]"#), "{config}");
    site.write("tjnl.toml", config.replace(r#"tables = ["*"]"#, r#"tables = ["t"]"#));
    let run = site.spawn("tjnl run");
    app.run("INSERT INTO t VALUES (1, 0);");
    wait_for_capture(&mut app);
    site.write("tjnl.toml", config);
    site.write("1.sql", "CREATE TABLE u AS SELECT 1 AS v");
    site.ok("tjnl migrate 1.sql");
    app.run("BEGIN; INSERT INTO t VALUES (2, 0); INSERT INTO u VALUES (2); COMMIT;");
    run.wait().exits(1).says("start tjnl again");
    let expected = ["t null", r#"r {"v":1}"#, r#"c {"id":2,"a":0}"#, r#"c {"v":2}"#];
    assert_eq!(summary(&extract(&site))[1..], expected);
}

#[test]
fn under_stop_a_run_fails_until_the_change_is_accepted() {
    let (site, mut app) = shop(SCHEMA);
    let stop = "tables = [\"*\"]\non_table_change = \"stop\"";
    site.write("tjnl.toml", site.read("tjnl.toml").replace(r#"tables = ["*"]"#, stop));
    app.run("ALTER TABLE t ADD b DEFAULT 1;");
    site.run("tjnl run --once").exits(1).says("tjnl accept");
    site.run("tjnl status --check --allow-stopped").exits(1);
    site.ok("tjnl accept");
    site.ok("tjnl run --once");
    site.ok("tjnl status --check --allow-stopped");
}

#[test]
fn a_run_that_is_held_does_not_go_on_under_exclusions_that_have_been_outdated() {
    let (site, _app) = shop(SCHEMA);
    let config = site.read("tjnl.toml");
    let exclude = |patterns: &str| {
        let lines = format!("tables = [\"*\"]\nexclude_columns = [{patterns}]");
        site.write("new.toml", config.replace(r#"tables = ["*"]"#, &lines));
        std::fs::rename(site.path("new.toml"), site.path("tjnl.toml")).unwrap();
    };
    exclude("'t.a'");
    site.ok("tjnl run --once");
    let rebuild =
        "CREATE TABLE n AS SELECT id, a AS b FROM t; DROP TABLE t; ALTER TABLE n RENAME TO t";
    tool(&site, "", rebuild);
    site.run("tjnl migrate -- sh tool.sh").exits(1).says("may be the one");
    let run = site.spawn("tjnl run");
    eventually("it is held", || run.stderr().contains("capture is held"));
    exclude("'t.a', 't.b'");
    run.wait().exits(1).says("has changed since it was read");
    site.ok("tjnl run --once");
}
