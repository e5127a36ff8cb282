//! The commands of docs/hiding-data.md, run as they are printed.

use std::process::Command;

use serde_json::json;
use tjnl_testkit::sqlite::Shell;

use crate::harness::{Running, Site, json_lines};

const PAGE: &str = include_str!("../../../../../docs/hiding-data.md");

#[test]
fn the_guide_gives_the_hash_that_openssl_does() {
    let blocks =
        PAGE.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1);
    let [config, commands, openssl, hash] = blocks.collect::<Vec<_>>().try_into().unwrap();
    let site = Site::with_config(config);
    Shell::open(&site.path("shop.db")).run(
        "CREATE TABLE users (id INTEGER PRIMARY KEY, country, email, note, password);
         CREATE TABLE cards (number); CREATE TABLE orders (tenant INT, status TEXT);
         INSERT INTO users VALUES (1, 'JP', 'ann@example.com', 'a note', 'a password');
         INSERT INTO cards VALUES (4111111111111234);
         INSERT INTO orders VALUES (7, 'paid'), (7, 'new'), (8, 'sent');",
    );
    let script = format!("tjnl() {{ \"$PROGRAM\" \"$@\"; }}\n{commands}{openssl}");
    let mut sh = Command::new("sh");
    sh.env("PROGRAM", env!("CARGO_BIN_EXE_tjnl")).env_remove("TJNL_CONFIG");
    let ran = Running::start(sh.args(["-ec", &script]).current_dir(site.path(""))).wait().exits(0);
    assert!(ran.stdout.ends_with(hash), "{}", ran.stdout);

    let lines = json_lines(&site.read(&site.files("out", ".jsonl")[0]));
    let rows = lines.iter().filter(|line| line["op"] == "r");
    let mut rows: Vec<_> = rows.map(|line| line["after"].to_string()).collect();
    rows.sort();
    let user = json!({"id": 1, "country": "JP", "email": hash.trim(), "note": null});
    assert_eq!(
        rows,
        [&user.to_string(), r#"{"number":"1234"}"#, r#"{"tenant":7,"status":"paid"}"#]
    );
}
