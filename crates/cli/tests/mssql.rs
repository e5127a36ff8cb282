//! The commands, against the server that `TJNL_TEST_MSSQL_URL` names. This binary has a runner of
//! its own, which lists each test as skipped if there is none.

#[expect(dead_code, reason = "the other binary uses all of it")]
#[path = "it/harness.rs"]
mod harness;

use harness::{Running, Site, json_lines};
use tjnl_testkit::mssql::{self, Database};

tjnl_testkit::mssql_cases![
    from_a_printed_script_to_a_days_file,
    a_failure_reaches_the_application_the_log_and_status,
    a_table_change_holds_capture_and_is_reported_once_accepted,
    a_comparison_finds_and_mends_a_truncate_that_no_trigger_saw,
];

fn main() {
    mssql::run(CASES);
}

fn from_a_printed_script_to_a_days_file() {
    let database = Database::create();
    let (mut a, mut b) = (database.connect(), database.connect());
    a.run("CREATE TABLE orders (id int PRIMARY KEY, total money)").unwrap();
    a.run("INSERT INTO orders VALUES (1, 1)").unwrap();
    let site = Site::with_config(
        "source = '${SHOP}'\n[[distribute]]\nqueue = 'ONE'\n\
         [[distribute]]\nqueue = 'TWO'\nupdate = 'delete-insert'\n",
    );
    let ok = |line| Running::start(site.command(line).env("SHOP", database.url())).wait().exits(0);
    database.connect().run(&ok("tjnl init --print-sql").stdout).unwrap();
    ok("tjnl init").says("BULK INSERT").says("OUTPUT");

    b.run("BEGIN TRANSACTION; UPDATE orders SET total = 9.5 WHERE id = 1").unwrap();
    a.run("INSERT INTO orders VALUES (2, 2)").unwrap();
    ok("tjnl run --once --only capture");
    b.run("COMMIT; EXEC tjnl_TRM001.issue_checkpoint 'DAYEND'").unwrap();
    a.run("INSERT INTO orders VALUES (3, 3)").unwrap();
    // A distributor that ran alongside could send A before B was journaled.
    ok("tjnl run --once --only capture");
    ok("tjnl run --once");

    let day = |line, file| {
        ok(line);
        let lines = json_lines(&site.read(file));
        let brief = |l: &serde_json::Value| format!("{} {}", l["op"], l["after"]["total"]);
        lines.iter().map(brief).collect::<Vec<_>>().join(", ").replace('"', "")
    };
    // B committed after A was journaled, but its last change came first.
    assert_eq!(day("tjnl extract ONE -f one.jsonl", "one.jsonl"), "u 9.5000, c 2.0000");
    assert_eq!(day("tjnl extract TWO -f two.jsonl", "two.jsonl"), "d null, c 9.5000, c 2.0000");
}

fn a_failure_reaches_the_application_the_log_and_status() {
    let database = Database::create();
    let mut app = database.connect();
    app.run("CREATE TABLE orders (id int PRIMARY KEY)").unwrap();
    let site = Site::with_config(
        "source = '${SHOP}'\n[mssql]\nmax_pending_changes = 1\n[[distribute]]\nqueue = 'ONE'\n",
    );
    let run = |line| Running::start(site.command(line).env("SHOP", database.url())).wait();
    run("tjnl init").exits(0);
    app.run("INSERT INTO orders VALUES (1)").unwrap();
    let error = app.run("INSERT INTO orders VALUES (2)").unwrap_err().to_string();
    assert!(error.contains("An error occurred in TJNL") && error.contains("50001"), "{error}");
    let status = run("tjnl status");
    assert!(format!("{status:?}").contains("max_pending_changes"), "{status:?}");
    run("tjnl run --once").exits(0).says("max_pending_changes");
    app.run("INSERT INTO orders VALUES (2)").unwrap();
}

fn a_table_change_holds_capture_and_is_reported_once_accepted() {
    let database = Database::create();
    let mut app = database.connect();
    app.run("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)").unwrap();
    let site = Site::with_config(
        "source = '${SHOP}'\n\
         [capture.wary]\ntables = ['*']\non_table_change = 'stop'\n\
         [capture.copy]\ntables = ['*']\n\
         [[distribute]]\nqueue = 'WARY'\ncapture = 'wary'\n\
         [[distribute]]\nqueue = 'COPY'\ncapture = 'copy'\n",
    );
    let run = |line| Running::start(site.command(line).env("SHOP", database.url())).wait();
    run("tjnl init").exits(0);
    app.run("ALTER TABLE orders ADD n int NOT NULL DEFAULT 7").unwrap();
    run("tjnl run --once").exits(1).says("tjnl accept");
    assert!(run("tjnl status --check").exits(1).stdout.contains("capture is held"));
    run("tjnl accept").exits(0);
    run("tjnl run --once").exits(0);
    let batch = |line, file| {
        let summary = json_lines(&run(line).exits(0).stdout).remove(0);
        (summary["table_changes"][0]["resent"].as_bool(), json_lines(&site.read(file)).len())
    };
    assert_eq!(batch("tjnl extract WARY -f wary.jsonl --json", "wary.jsonl"), (Some(false), 0));
    assert_eq!(batch("tjnl extract COPY -f copy.jsonl --json", "copy.jsonl"), (Some(true), 2));
}

fn a_comparison_finds_and_mends_a_truncate_that_no_trigger_saw() {
    let database = Database::create();
    let mut app = database.connect();
    app.run("CREATE TABLE orders (id int PRIMARY KEY, total money, note nvarchar(9), at datetime)")
        .unwrap();
    app.run("INSERT INTO orders VALUES (1, 9.5, N'é', '20260131')").unwrap();
    let site = Site::with_config(
        "source = '${SHOP}'\n[[distribute]]\nqueue = 'ONE'\n\
         [[apply]]\nqueue = 'ONE'\ntarget = 'sqlite:copy.db'\n",
    );
    let run = |line| Running::start(site.command(line).env("SHOP", database.url())).wait();
    run("tjnl init --snapshot").exits(0);
    run("tjnl run --once").exits(0);
    app.run("INSERT INTO orders VALUES (2, 1, NULL, NULL)").unwrap();
    run("tjnl compare ONE").exits(0);
    app.run("TRUNCATE TABLE orders").unwrap();
    assert_eq!(run("tjnl compare ONE --json").exits(1).json()[0]["tables"][0]["extra"], 2);
    run("tjnl compare ONE --mend").exits(0);
}
