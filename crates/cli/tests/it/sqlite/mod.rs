//! The whole flow on SQLite, with the `sqlite3` shell as the application.

mod apply;
#[cfg(feature = "postgres")]
mod differential;
mod gaps;
mod migrations;
mod requests;

use rustix::process::Signal;
use serde_json::Value;
use tjnl_testkit::sqlite::Shell;

use crate::harness::{Site, eventually, json_lines};

/// A system that captures `shop.db`, and the application.
fn shop(schema: &str) -> (Site, Shell) {
    let site = Site::new();
    let mut app = Shell::open(&site.path("shop.db"));
    app.run(schema);
    site.ok("tjnl init sqlite:shop.db");
    (site, app)
}

/// Brings all that has committed into `out`, and returns the lines of every file there.
fn extract(site: &Site) -> Vec<Value> {
    site.ok("tjnl run --once");
    site.run("tjnl extract QUE01 --dir out --format jsonl");
    site.files("out", ".jsonl").iter().flat_map(|file| json_lines(&site.read(file))).collect()
}

fn summary(lines: &[Value]) -> Vec<String> {
    lines.iter().map(|line| format!("{} {}", line["op"].as_str().unwrap(), line["after"])).collect()
}

/// Waits until a running capture has journaled the log, and removed it.
fn wait_for_capture(app: &mut Shell) {
    let undrained = "SELECT count(*) FROM _tjnl_trm001_log WHERE op <> 0;";
    eventually("the log is drained", || app.run(undrained) == "0");
}

#[test]
fn detach_leaves_the_rows_behind_a_gap_unless_it_is_forced() {
    let (site, mut app) = shop("CREATE TABLE a (id INTEGER PRIMARY KEY);");
    let gap = |index| format!("CREATE UNIQUE INDEX {index} ON a (id); REPLACE INTO a VALUES (1);");
    app.run(&format!("INSERT INTO a VALUES (7); {}", gap("b")));
    site.run("tjnl detach").exits(1).says("--force");
    site.ok("tjnl snapshot a");
    assert!(summary(&extract(&site)).contains(&r#"c {"id":7}"#.to_owned()));

    app.run(&gap("c"));
    site.ok("tjnl detach --force").says("were not captured");
    assert_eq!(app.run("SELECT count(*) FROM sqlite_schema WHERE name LIKE '%tjnl%';"), "0");
}

#[test]
fn merged_commits_are_marked_in_file_and_manifest_and_init_and_status_say_why() {
    let site = Site::new();
    let mut app = Shell::open(&site.path("shop.db"));
    app.run("CREATE TABLE t (v);");
    site.ok("tjnl init sqlite:shop.db").says("rollback-journal mode");
    app.run("INSERT INTO t VALUES (1); INSERT INTO t VALUES (2);");
    assert!(site.ok("tjnl status").stdout.contains("rollback-journal mode"));

    let lines = extract(&site);
    assert_eq!(lines.iter().filter(|line| line["transaction"]["merged"] == true).count(), 2);
    let manifest: Value =
        serde_json::from_str(&site.read(&site.files("out", ".manifest.json")[0])).unwrap();
    assert_eq!(manifest["merged_transactions"], 1, "{manifest}");
    assert_eq!(app.run("SELECT count(*) FROM _tjnl_trm001_log;"), "1");
}

#[test]
fn a_migration_goes_through_while_capture_runs() {
    let (site, mut app) =
        shop("PRAGMA journal_mode = WAL; CREATE TABLE t (id INTEGER PRIMARY KEY, a);");
    let run = site.spawn("tjnl run");
    app.run("INSERT INTO t VALUES (1, 'x');");
    wait_for_capture(&mut app);

    let script = "\u{feff}BEGIN;\r\nALTER TABLE t ADD b;\r\nUPDATE t SET b = a;\r\n\
                  ALTER TABLE t DROP a;\r\nCREATE TABLE n AS SELECT 7 AS v;\r\nCOMMIT;\r\n";
    site.write("1.sql", script);
    let result = &site.ok("tjnl migrate 1.sql --json").json()[0];
    assert_eq!((&result["altered"][0], &result["reloaded"][0]), (&"t".into(), &"n".into()));
    wait_for_capture(&mut app);
    app.run("INSERT INTO t VALUES (2, 'y');");
    wait_for_capture(&mut app);
    run.signal(Signal::TERM).exits(0);

    let expected = [
        r#"c {"id":1,"a":"x"}"#,
        r#"u {"id":1,"a":"x","b":"x"}"#,
        "t null",
        r#"r {"v":7}"#,
        "t null",
        r#"r {"id":1,"b":"x"}"#,
        r#"c {"id":2,"b":"y"}"#,
    ];
    assert_eq!(summary(&extract(&site)), expected);
}

#[test]
fn a_file_that_is_no_migration_is_refused_with_its_cause() {
    let (site, _) = shop("CREATE TABLE t (v);");
    site.write("utf16.sql", b"\xff\xfeS\0E\0");
    site.write("latin1.sql", b"SELECT 'caf\xe9';");
    site.write("typo.sql", "\nALTER TABLE tt ADD w;");
    site.run("tjnl migrate utf16.sql").exits(2).says("save the file as UTF-8");
    site.run("tjnl migrate latin1.sql").exits(2).says("is not UTF-8");
    site.run("tjnl migrate shop.db").exits(2).says("is a database");
    site.run("tjnl migrate none.sql").exits(2).says("cannot read");
    site.run("tjnl migrate typo.sql").exits(1).says("line 2 of the migration: no such table: tt");
}

#[test]
fn both_remedies_of_a_gap_work() {
    for remedy in ["tjnl snapshot t", "tjnl init --restart --snapshot"] {
        let (site, mut app) = shop("CREATE TABLE t (a);");
        app.run(
            "ALTER TABLE t ADD b; CREATE UNIQUE INDEX i ON t (b); INSERT INTO t VALUES (1, 2);",
        );
        site.run("tjnl run")
            .exits(1)
            .says("has a new unique index")
            .says("tjnl init --restart --snapshot");
        site.ok(remedy);
        app.run("INSERT INTO t VALUES (3, 4);");
        let expected = [r#"c {"a":1}"#, "t null", r#"r {"a":1,"b":2}"#, r#"c {"a":3,"b":4}"#];
        assert_eq!(summary(&extract(&site)), expected);
    }
}

#[test]
fn the_cap_fails_the_application_until_tjnl_has_run() {
    let (site, mut app) = shop("CREATE TABLE t (v);");
    let config = site.read("tjnl.toml");
    site.write("tjnl.toml", format!("{config}\n[sqlite]\nmax_log_row = 5\n"));
    site.run("tjnl run --once").exits(2).says("max_log_rows");
    site.write("tjnl.toml", format!("{config}\n[sqlite]\nmax_log_rows = 5\n"));
    site.ok("tjnl run --once");

    let insert = "INSERT INTO t VALUES (1), (2), (3);";
    app.run(insert);
    assert!(app.try_run(insert).contains("An error occurred in TJNL"));
    site.ok("tjnl run --once");
    app.run(insert);
    assert_eq!(extract(&site).len(), 6);
}
