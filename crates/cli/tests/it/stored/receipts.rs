//! The stored forms of receipts, of a period's running totals, and of the hooks that are owed.

use serde_json::{Value, json};
use tjnl_extractor::Manifest;

use super::make::HERE;
use crate::harness::Site;

const CONFIG: &str = r#"source = "feed:"
retain = "36500d"

[[distribute]]
queue = "Q"

[[extract]]
queue = "Q"
dir = "out"
totals = ["t.amount"]
on_batch = ["sh", "-c", "test -e mended && echo $0 >> told", "{batch}"]
"#;

fn queue(site: &Site, amount: u64, day: Option<&str>) {
    let row = json!({"op": "insert", "table": "t", "row": {"amount": amount}});
    let end = day.map(|id| json!({"op": "checkpoint", "name": "DAY", "id": id}).to_string());
    site.feed(&format!("{row}\n{}\n", end.unwrap_or_default())).exits(0);
    site.ok("tjnl run --once --only distribute");
}

/// Leaves a batch that ends a day and one that begins the next, both owed to the hook.
pub(super) fn make(site: &Site) {
    site.write("tjnl.toml", CONFIG);
    for (batch, day) in [(1, Some("mon")), (2, None)] {
        queue(site, 10 * batch, day);
        site.run(&format!("tjnl extract Q -f {HERE}/{batch}.jsonl")).exits(1).says("on_batch");
    }
}

pub(super) fn check(site: &Site) {
    for batch in ["1.jsonl", "2.jsonl"] {
        site.ok(&format!("tjnl verify {batch} --rows"));
        let name = format!("{batch}.manifest.json");
        let stored = site.read(&name);
        let manifest = Manifest::parse(name.as_ref(), stored.as_bytes()).unwrap();
        assert_eq!(String::from_utf8(manifest.to_json()).unwrap(), stored);
    }
    site.ok("tjnl verify . --until DAY --id mon --rows");

    let listed = site.ok("tjnl batches Q --json").json();
    let facts = |it: &Value| json!([it["batch"], it["checkpoint_id"], it["retained"]]);
    let facts: Vec<_> = listed.iter().map(facts).collect();
    assert_eq!(json!(facts), json!([[1, "mon", true], [2, null, true]]));
    site.ok("tjnl extract Q --again --batch 1 -f again.jsonl");
    assert_eq!(site.read("again.jsonl"), site.read("1.jsonl"));

    site.write("mended", "");
    queue(site, 3, Some("tue"));
    site.ok("tjnl extract Q -f 3.jsonl");
    assert_eq!(site.read("told"), "1\n2\n3\n");
    let manifest: Value = serde_json::from_str(&site.read("3.jsonl.manifest.json")).unwrap();
    assert_eq!(manifest["previous_sha256"], listed[1]["sha256"]);
    assert_eq!(manifest["period"]["tables"][0]["sums"]["amount"]["inserts"]["sum"], "23");
}
