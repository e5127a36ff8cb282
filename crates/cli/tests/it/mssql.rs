//! SQL Server, from the command line. What needs a server is in `tests/mssql.rs`.

use std::net::TcpListener;

use crate::harness::Site;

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
fn print_sql_is_refused_for_a_source_that_has_no_script() {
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
