//! `tjnl queue` and `tjnl address`, on stores in directories.

use std::io::Write;

use serde_json::json;

use super::{fed, rows, show, transactions};
use crate::harness::{Site, eventually};

#[test]
fn a_queue_carries_any_payload_by_hand() {
    let site = Site::with_config("");
    site.ok("tjnl queue create jobs --max-messages 5");
    site.run("tjnl queue create JOBS").exits(2).says("already");
    site.run("tjnl queue get jobs").exits(3);
    site.run("tjnl queue get job").exits(2).says("did you mean `JOBS`");
    site.ok("tjnl queue put jobs --unit one two");
    let mut put = site.spawn("tjnl queue put jobs");
    put.child.stdin.as_mut().unwrap().write_all(b"three\r\n\x1b[2J").unwrap();
    put.wait().exits(0);
    site.write("blob", [0, 255, 10]);
    site.run("tjnl queue put jobs -f blob -f blob")
        .exits(1)
        .says("nothing was put")
        .says("is full");
    site.ok("tjnl queue put jobs -f blob");

    assert!(site.ok("tjnl queue browse jobs").stdout.contains(r"\u{1b}[2J"));
    let browsed = site.ok("tjnl queue browse jobs --all --json").json();
    assert_eq!(
        browsed[0],
        json!({"number": 1, "bytes": 3, "tag": 0, "last": false, "text": "one"})
    );
    assert_eq!(browsed[4]["hex"], "00ff0a");
    assert_eq!(site.ok("tjnl queue get jobs -n 3").stdout, "one\ntwo\nthree\n");
    assert_eq!(site.ok("tjnl queue get jobs --raw").stdout, "\x1b[2J");

    site.ok("tjnl queue pause jobs");
    site.run("tjnl queue put jobs x").exits(1).says("put is paused");
    site.ok("tjnl queue resume jobs --put");
    site.run("tjnl queue get jobs").exits(1).says("get is paused");
    site.ok("tjnl queue alter jobs --max-messages none --max-bytes 1KiB");
    let shown = show(&site, "jobs");
    assert_eq!(
        json!([shown["max_messages"], shown["max_bytes"], shown["messages"]]),
        json!([null, 1024, 1])
    );
    site.run("tjnl queue delete jobs").exits(2).says("--force");
    site.ok("tjnl queue delete jobs --force");
    assert_eq!(site.ok("tjnl queue list --json").json(), [json!({"queues": []})]);
}

#[test]
fn wrong_definitions_name_their_remedy() {
    let site = fed("SHOP", "", &["Q"]);
    for (line, words) in [
        ("queue create t --kind transmit", "needs --address"),
        ("queue create t --kind transmit --address hq", "tjnl address add"),
        ("queue create t --message-length 9", "shared-receive"),
        ("queue create t --max-bytes 0", "pause put"),
        ("address add hq ftp://host", "expected a directory"),
        ("address add hq postgres://host/db", "--remote-system"),
        ("address add hq . --password-env p@ss", "not its value"),
        ("address add hq ann:hunter2@host/db", "expected a directory"),
        ("address remove hq", "no address HQ"),
    ] {
        site.run(&format!("tjnl {line}")).exits(2).says(words);
    }
    site.ok("tjnl queue create q --memory");
    site.run("tjnl run --once").exits(2).says("only a persistent queue");
    site.ok("tjnl queue delete q");
    site.ok("tjnl queue create q --kind shared-receive --message-length 255");
    site.run("tjnl run --once").exits(2).says("max_message");
}

#[test]
fn messages_taken_by_any_command_are_a_gap_with_a_way_on() {
    let site = fed("SHOP", "", &["Q"]);
    let send = |ids| (site.feed(&transactions(ids, 3, "a")).exits(0), site.ok("tjnl run --once"));
    let extract = "tjnl extract Q --dir out --format jsonl";
    send(0..2);
    site.ok("tjnl queue get Q");
    site.run(extract).exits(1).says("message 1 was removed").says("tjnl queue accept-gap Q");
    assert!(site.ok("tjnl queue accept-gap Q").stdout.contains("part of a broken unit"));
    site.ok(extract);
    assert!(rows(&site, "out").iter().map(|row| &row["after"]["id"]).eq([1, 1, 1].iter()));

    send(2..3);
    site.ok("tjnl queue delete Q --force");
    site.run(extract).exits(1).says("an earlier queue Q was deleted");
    site.ok("tjnl queue accept-gap Q");
    site.run(extract).exits(3);
}

#[test]
fn a_transmit_queue_reaches_another_directory_and_obeys_pauses_while_it_runs() {
    let (shop, hq) = (fed("SHOP", "", &["OUT", "COPY"]), Site::with_config("system = \"HQ\""));
    shop.ok(&format!("tjnl address add hq {}", hq.path("").display()));
    shop.ok("tjnl queue create out --kind transmit --address hq --remote-queue in");
    shop.run("tjnl address remove hq").exits(2).says("queue OUT sends to");
    shop.run("tjnl extract OUT --dir out").exits(2).says("queue IN at address HQ");
    shop.feed(&transactions(0..3, 4, "a")).exits(0);
    let run = shop.spawn("tjnl run");
    eventually("it says why it waits", || run.stderr().contains("there is no queue store in"));
    hq.ok("tjnl queue create in");
    eventually("it has sent", || {
        show(&hq, "in")["messages"] != 0 && show(&shop, "out")["messages"] == 0
    });

    shop.ok("tjnl queue pause out --transmit");
    shop.feed(&transactions(3..5, 4, "b")).exits(0);
    eventually("it is held up", || run.stderr().contains("full or paused"));
    drop(run);
    shop.run("tjnl run --once").exits(1).says("full or paused");
    hq.ok("tjnl extract IN --dir out --format jsonl");
    assert_eq!(rows(&hq, "out").len(), 12);
    shop.ok("tjnl queue resume out");
    shop.ok("tjnl run --once --only transmit");
    hq.ok("tjnl extract IN --dir out --format jsonl");
    shop.ok("tjnl extract COPY --dir out --format jsonl");
    assert_eq!(rows(&hq, "out"), rows(&shop, "out"));
}

#[test]
fn an_address_follows_the_far_configuration_to_its_store() {
    let (shop, hq) = (Site::with_config(""), Site::with_config("system = \"HQ\""));
    hq.ok("tjnl queue create q");
    hq.write("tjnl.toml", "system = \"HQ\"\nqueue_store = \"moved\"");
    hq.ok("tjnl queue create q");
    shop.ok(&format!("tjnl address add hq {}", hq.path("").display()));
    shop.ok("tjnl queue create q --kind transmit --address hq").says("the default name");
    shop.ok("tjnl queue put q hello");
    shop.ok("tjnl run --once");
    assert_eq!(hq.ok("tjnl queue get q").stdout, "hello\n");
}
