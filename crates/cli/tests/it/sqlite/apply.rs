//! Keeping a copy of a SQLite database in another.

use std::fs;

use rustix::process::Signal;
use tjnl_testkit::sqlite::Shell;

use crate::harness::{Site, eventually};

const SHOP: &str = "PRAGMA journal_mode = WAL;
    CREATE TABLE orders (id INTEGER PRIMARY KEY, total INTEGER);
    CREATE TABLE log (what);
    INSERT INTO orders VALUES (1, 10), (2, 'n/a');";
const ORDERS: &str = "SELECT group_concat(id || '=' || quote(total), ' ') FROM orders;";

fn shop(init: &str) -> (Site, Shell) {
    let site = Site::new();
    let mut app = Shell::open(&site.path("shop.db"));
    app.run(SHOP);
    site.ok(&format!("tjnl init sqlite:shop.db {init}"));
    (site, app)
}

fn copied(site: &Site, query: &str) -> String {
    Shell::open(&site.path("copy.db")).run(query)
}

#[test]
fn init_and_run_keep_a_copy_and_files_in_step_through_a_migration() {
    let (site, mut app) = shop("--to sqlite:copy.db --dir out");
    app.run("UPDATE orders SET id = id + 10; INSERT INTO log VALUES ('a'), ('a'); DELETE FROM log WHERE rowid = 1;");
    site.ok("tjnl run --once");
    assert_eq!(copied(&site, ORDERS), "11=10 12='n/a'");
    assert_eq!(copied(&site, "SELECT * FROM log;"), "a");
    assert!(!site.files("out", ".jsonl").is_empty());

    site.write(
        "m.sql",
        "ALTER TABLE orders ADD COLUMN note DEFAULT 'x'; ALTER TABLE log RENAME TO diary;",
    );
    site.ok("tjnl migrate m.sql");
    let run = site.spawn("tjnl run");
    app.run("INSERT INTO orders (id, total, note) VALUES (3, 30, 'y');");
    eventually("the row is copied", || copied(&site, ORDERS).starts_with("3=30"));
    site.run("tjnl apply QUE02").exits(1).says("`tjnl run` applies this queue");
    run.signal(Signal::TERM).exits(0);
    assert_eq!(copied(&site, "SELECT group_concat(note) FROM orders;"), "y,x,x");
    assert_eq!(copied(&site, "SELECT count(*), (SELECT count(*) FROM log) FROM diary;"), "1|0");
}

#[test]
fn a_job_stands_at_its_checkpoint_and_is_safe_to_repeat() {
    let (site, mut app) = shop("--snapshot");
    site.run("tjnl apply QUE01").exits(2).says("--to");
    site.ok("tjnl checkpoint DAYEND --id monday");
    app.run("DELETE FROM orders WHERE id = 1;");
    site.ok("tjnl run --once");
    let job = "tjnl apply QUE01 --to sqlite:copy.db";
    for _ in 0..2 {
        site.ok(&format!("{job} --until DAYEND --id monday"));
        assert_eq!(copied(&site, ORDERS), "1=10 2='n/a'");
    }
    site.run(&format!("{job} --until DAYEND --id tuesday --timeout 0"))
        .exits(1)
        .says("did not reach");
    assert_eq!(site.ok(&format!("{job} --json")).json()[0]["records"], 1);
    site.run(job).exits(3);
    assert_eq!(copied(&site, ORDERS), "2='n/a'");
    assert_eq!(site.ok("tjnl status --json").json()[0]["targets"][0]["target"], "sqlite:copy.db");
}

#[test]
fn drift_shows_in_status_and_metrics_until_its_remedy_is_run() {
    let (site, mut app) = shop("--to sqlite:copy.db");
    site.ok("tjnl run --once");
    copied(&site, "DELETE FROM orders WHERE id = 1;");
    app.run("UPDATE orders SET total = 11 WHERE id = 1;");
    let remedy = "tjnl snapshot orders --queue QUE01";
    site.run("tjnl run --once").exits(1).says("no row with id = 1 in table orders").says(remedy);

    let check = "tjnl status --check --allow-stopped";
    assert!(site.run(check).exits(1).stdout.contains("applying of QUE01 has failed"));
    let target = site.ok("tjnl status --json").json()[0]["targets"][0].clone();
    assert!(target["last_error"].as_str().unwrap().contains("drifted"), "{target}");
    assert!(target["lag_bytes"].as_u64().unwrap() > 0, "{target}");
    let metrics = site.ok("tjnl status --prometheus").stdout;
    for name in ["lag_seconds", "last_error_timestamp_seconds"] {
        let labels = r#"{system="TRM001",queue="QUE01",target="sqlite:copy.db"}"#;
        assert!(metrics.contains(&format!("tjnl_target_{name}{labels}")), "{metrics}");
    }

    site.ok(remedy);
    site.ok("tjnl run --once");
    site.ok(check);
    assert_eq!(copied(&site, ORDERS), "1=11 2='n/a'");
}

#[test]
fn a_restored_target_that_cannot_catch_up_stops_even_an_idle_run_until_it_is_restarted() {
    let (site, mut app) = shop("--to sqlite:copy.db");
    site.ok("tjnl queue alter QUE01 --retain 0");
    site.ok("tjnl run --once");
    let backup = fs::read(site.path("copy.db")).unwrap();
    app.run("INSERT INTO orders VALUES (3, 30);");
    site.ok("tjnl run --once");
    site.write("copy.db", backup);
    site.run("tjnl run --once").exits(1).says("restored").says("`tjnl apply QUE01 --restart`");

    let run = site.spawn("tjnl run");
    eventually("the run meets it", || run.stderr().contains("restored"));
    site.ok("tjnl apply QUE01 --restart");
    run.signal(Signal::TERM);
    site.ok("tjnl run --once");
    assert_eq!(copied(&site, ORDERS), "1=10 2='n/a' 3=30");
}

#[test]
fn a_copy_does_not_go_on_past_an_accepted_gap_until_it_is_restarted() {
    let (site, mut app) = shop("--to sqlite:copy.db");
    site.ok("tjnl run --once");
    app.run("INSERT INTO orders VALUES (3, 30);");
    site.ok("tjnl run --once --only capture,distribute");
    site.ok("tjnl queue get QUE01 --all --json");
    site.ok("tjnl queue accept-gap QUE01");
    app.run("INSERT INTO orders VALUES (4, 40);");
    site.run("tjnl run --once").exits(1).says("past a gap").says("`tjnl apply QUE01 --restart`");
    assert_eq!(copied(&site, ORDERS), "1=10 2='n/a'");

    site.ok("tjnl apply QUE01 --restart");
    site.ok("tjnl run --once");
    assert_eq!(copied(&site, ORDERS), "1=10 2='n/a' 3=30 4=40");
}

#[test]
fn tables_that_are_there_need_adopting() {
    let (site, _app) = shop("--to sqlite:copy.db");
    copied(
        &site,
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, total); INSERT INTO orders VALUES (9, 9);",
    );
    site.run("tjnl run --once").exits(1).says("--adopt");
    assert_eq!(copied(&site, ORDERS), "9=9");
    site.ok("tjnl apply QUE01 --adopt");
    site.ok("tjnl run --once");
    assert_eq!(copied(&site, ORDERS), "1=10 2='n/a'");
}

#[test]
fn a_target_that_is_the_source_or_cannot_be_one_is_refused_before_anything_is_changed() {
    let site = Site::new();
    let mut app = Shell::open(&site.path("shop.db"));
    app.run(SHOP);
    std::os::unix::fs::symlink("shop.db", site.path("link.db")).unwrap();
    fs::hard_link(site.path("shop.db"), site.path("twin.db")).unwrap();
    let refused = [
        ("sqlite:link.db", 2, "feed back"),
        ("sqlite:twin.db", 2, "feed back"),
        ("copy.db", 2, "the target has no scheme"),
        ("oracle://scott:tiger@db", 2, "unknown kind of target `oracle`"),
        ("sqlite:copy.db --schema dw", 2, "no such schema"),
        ("sqlite:nowhere/copy.db", 1, "its directory must exist"),
    ];
    for (target, status, words) in refused {
        let ran =
            site.run(&format!("tjnl init sqlite:shop.db --to {target}")).exits(status).says(words);
        assert!(!ran.stderr.contains("tiger") && !site.path("tjnl.toml").exists(), "{target}");
    }
    assert_eq!(app.run("SELECT count(*) FROM sqlite_schema WHERE name LIKE '%tjnl%';"), "0");

    let extract = "[[extract]]\nqueue = 'Q'\ndir = 'out'\n";
    site.write("tjnl.toml", format!("{extract}[[apply]]\nqueue = 'q'\ntarget = 'sqlite:copy.db'"));
    site.run("tjnl status").exits(2).says("line 5: queue Q has an [[extract]] already");
}

const FEED: &str = r#"{"op":"table","table":"t","columns":[{"name":"id","type":"bigint","key":true},{"name":"total","type":"decimal(12,2)"}]}
{"tx":"A","op":"insert","table":"t","row":{"id":1,"total":"9.50"}}
{"tx":"A","op":"commit"}
"#;

#[test]
fn a_queue_of_another_system_is_applied_with_no_configuration_unless_its_layout_is_fixed() {
    let queues = "[[distribute]]\nqueue = 'Q'\n[[distribute]]\nqueue = 'F'\nlayout = 'fixed'";
    let site = Site::with_config(&format!("system = 'SHOP'\nsource = 'feed:'\n{queues}"));
    site.feed(FEED).exits(0);
    site.ok("tjnl run --once");
    site.run("tjnl apply F --to sqlite:copy.db").exits(2).says("the fixed layout");
    let job = "tjnl --queue-store .tjnl/queues apply --to sqlite:copy.db";
    site.run(&format!("{job} F")).exits(1).says("the fixed layout");
    site.ok(&format!("{job} Q"));
    assert_eq!(copied(&site, "SELECT t.*, source_system FROM t, tjnl_tables;"), "1|9.50|SHOP");
}
