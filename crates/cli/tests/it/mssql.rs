//! SQL Server, from the command line.

use std::io::Write;
use std::net::TcpListener;

use tjnl_testkit::mssql::{self, Database};

use crate::harness::{Running, Site, json_lines};

#[test]
fn bad_settings_are_refused_with_their_rule() {
    for (setting, words) in [
        ("error_number = 49999", "from 50000"),
        ("max_pending_changes = 0", "from 1"),
        ("error_numbr = 50002", "error_number"),
    ] {
        let site =
            Site::with_config(&format!("source = 'mssql://app@db/shop'\n[mssql]\n{setting}"));
        site.run("tjnl status").exits(2).says(words);
    }
}

#[test]
fn print_sql_is_for_sql_server_only() {
    let site = Site::new();
    site.run("tjnl init feed: --print-sql").exits(2).says("mssql://");
    assert!(site.files("", "").is_empty());
}

#[test]
fn a_server_that_hangs_up_is_named_and_the_password_is_not() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = std::thread::spawn(move || drop(listener.accept()));
    let site = Site::new();
    let ran = site.run(&format!("tjnl init mssql://app:hunter2@{address}/shop"));
    let ran = ran.exits(1).says(&address.to_string());
    server.join().unwrap();
    assert!(!ran.stderr.contains("hunter2") && site.files("", "").is_empty(), "{ran:?}");
}

#[test]
fn live_from_a_printed_script_to_a_days_file() {
    if mssql::server().is_none() {
        // Not through `eprintln!`, whose output the test runner would hide.
        let name = "mssql::live_from_a_printed_script_to_a_days_file";
        return writeln!(std::io::stderr(), "skipped without {}: {name}", mssql::VARIABLE).unwrap();
    }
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
