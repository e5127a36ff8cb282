//! What the fixed layout cannot write stops distribution, and all of it arrives once that is mended.

use rustix::process::Signal;

use super::*;
use crate::harness::{eventually, json_lines};

const FIXED: &str = "layout = \"fixed\"";

fn reconfigure(site: &Site, keys: &str) {
    site.write("tjnl.toml", config(keys));
    site.ok("tjnl run --once");
}

#[test]
fn a_missing_width_or_alias_is_an_error_before_anything_is_distributed() {
    let long = "a_table_name_of_more_than_thirty_eight_bytes";
    let site = Site::with_config(&config(FIXED));
    let lines = table("fine", &[("id", "integer")])
        + &inserts([("fine", json!({"id": 1}))])
        + &table("notes", &[("id", "integer"), ("text", "text"), ("photo", "blob")])
        + &table(long, &[("id", "integer")]);
    site.feed(&lines).exits(0);
    let alias = |name: &str| format!("{FIXED}\naliases = {{ {long} = {name:?} }}\n");
    for (keys, words) in [
        (FIXED.to_owned(), "is over 38 bytes"),
        (alias("LONG"), "\"notes.text\", \"notes.photo\""),
        (alias("fine") + "widths = { \"*\" = 9 }", "would both be named"),
    ] {
        site.write("tjnl.toml", config(&keys));
        site.run("tjnl run --once").exits(2).says(words);
        site.run("tjnl extract Q -f b.jnl").exits(3);
    }
    reconfigure(&site, &(alias("LONG") + "widths = { \"*\" = 9 }"));
    assert_eq!(site.ok("tjnl extract Q -f b.jnl --json").json()[0]["records"], 1);
}

#[test]
fn a_strict_stop_inside_a_transaction_goes_on_under_any_mended_layout() {
    let rows = (1..=5).map(|id| json!({"id": id, "v": if id == 4 { "日本" } else { "a" }}));
    let rows: Vec<_> = rows.collect();
    let lines = table("t", &[("id", "integer"), ("v", "varchar(2)")])
        + &inserts([("t", json!({"id": 0, "v": ""}))])
        + &inserts(rows.iter().map(|row| ("t", row.clone())));
    let strict = |pack| format!("{FIXED}\npack = {pack}\nomit_invalid = false");
    let mends = [format!("{}\nwidths = {{ t.v = 6 }}\ntags = false", strict(true)), String::new()];
    for (pack, mended) in [false, true].into_iter().flat_map(|p| mends.iter().map(move |m| (p, m)))
    {
        let site = Site::with_config(&config(&strict(pack)));
        site.feed(&lines).exits(0);
        for _ in 0..2 {
            site.run("tjnl run --once").exits(1).says("\"t.v\" in record 4").says("too long");
        }
        let earlier = &site.ok("tjnl extract Q -f a.jnl --json").json()[0];
        assert_eq!(earlier["records"], 1);
        assert_eq!(earlier["stop"], if pack { "drained" } else { "incomplete" });

        reconfigure(&site, mended);
        assert_eq!(site.ok("tjnl extract Q -f b.jnl --json").json()[0]["transactions"], 1);
        let lines = site.ok("tjnl cat b.jnl").json();
        assert_eq!(after(&lines), rows, "{mended}");
        assert!(lines.iter().all(|l| l["transaction"]["total_order"] == l["after"]["id"]));
    }
}

#[test]
fn a_table_that_appears_later_without_a_width_waits_for_one() {
    let keys = format!("{FIXED}\npack = false");
    let site = Site::with_config(&config(&keys));
    site.feed(&(table("t", &[("id", "integer")]) + &inserts([("t", json!({"id": 0}))]))).exits(0);
    let mut running = site.spawn("tjnl run");
    eventually("the first row arrives", || site.run("tjnl extract Q -f a.jnl").status == Some(0));
    let rows = [("t", json!({"id": 1})), ("t", json!({"id": 2})), ("late", json!({"s": "x"}))];
    site.feed(&inserts(rows.clone())).exits(0);
    eventually("distribution stops", || running.stderr().contains("\"late.s\""));
    if running.child.try_wait().unwrap().is_none() {
        running.signal(Signal::TERM);
    }
    site.run("tjnl extract Q -f b.jsonl").exits(3);

    reconfigure(&site, &format!("{keys}\nwidths = {{ s = 1 }}"));
    site.ok("tjnl extract Q -f b.jsonl");
    assert_eq!(after(&json_lines(&site.read("b.jsonl"))), rows.map(|(_, row)| row));
}
