//! The stored form of a journal whose tables have masks and filters.

use serde_json::json;

use crate::harness::{Site, json_lines};

const CONFIG: &str = r#"source = "feed:"

[capture.narrow]
mask = { "t.card" = "last:2" }
rows = { t = { tenant = 7 } }

[capture.wide]
mask = { "t.card" = "null" }

[[distribute]]
queue = "NARROW"
capture = "narrow"

[[distribute]]
queue = "WIDE"
capture = "wide"
"#;

/// Leaves two changes in the journal, each under both sets of rules.
pub(super) fn make(site: &Site) {
    site.write("tjnl.toml", CONFIG);
    let line =
        |tenant| json!({"op": "insert", "table": "t", "row": {"tenant": tenant, "card": "123456"}});
    site.feed(&format!("{}\n{}\n", line(7), line(8))).exits(0);
}

pub(super) fn check(site: &Site) {
    site.ok("tjnl run --once");
    for (queue, expected) in [
        ("NARROW", json!([{"tenant": 7, "card": "56"}])),
        ("WIDE", json!([{"tenant": 7, "card": null}, {"tenant": 8, "card": null}])),
    ] {
        site.ok(&format!("tjnl extract {queue} -f {queue}.jsonl"));
        let lines = json_lines(&site.read(format!("{queue}.jsonl")));
        assert_eq!(json!(lines.iter().map(|line| &line["after"]).collect::<Vec<_>>()), expected);
    }
    // The same rules are no change, so the feed goes on.
    site.feed(r#"{"op":"insert","table":"t","row":{"tenant":7,"card":"1"}}"#).exits(0);
}
