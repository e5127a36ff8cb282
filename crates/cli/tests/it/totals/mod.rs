//! Control totals.

mod losses;
#[cfg(feature = "sqlite")]
mod manual;
mod patterns;
#[cfg(feature = "postgres")]
mod postgres;

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::Site;

const ORDERS: &str = r#"{"op":"table","table":"orders","columns":[{"name":"id","type":"bigint","key":true},{"name":"total","type":"decimal(12,2)"},{"name":"day","type":"date"}]}
"#;

/// A feed system whose queue `Q` has these further keys.
fn system(keys: &str) -> Site {
    Site::with_config(&format!("source = \"feed:\"\n[[distribute]]\nqueue = \"Q\"\n{keys}\n"))
}

/// Brings lines into the queue.
#[track_caller]
fn pass(site: &Site, lines: &str) {
    site.feed(lines).exits(0);
    site.ok("tjnl run --once --only distribute");
}

fn order(id: u64, total: &str) -> String {
    format!(
        "{ORDERS}{}\n",
        json!({"op": "insert", "table": "orders", "row": {"id": id, "total": total}})
    )
}

fn day_end(id: &str) -> String {
    format!("{}\n", json!({"op": "checkpoint", "name": "DAYEND", "id": id}))
}

/// The manifest of the last batch in `dir`, whose batches are single files.
fn last_manifest(site: &Site, dir: &str) -> Value {
    serde_json::from_str(&site.read(site.files(dir, ".manifest.json").last().unwrap())).unwrap()
}

#[test]
fn a_damaged_fixed_item_is_left_out_in_every_format() {
    let parquet = cfg!(feature = "parquet").then_some("parquet");
    for format in ["journal", "jsonl", "csv"].into_iter().chain(parquet) {
        let site = system(
            "layout = \"fixed\"\nstrict = false\nupdate = \"before-after\"\n\
             widths = { total = \"packed(3,2)\", note = 2 }",
        );
        let lines = r#"{"op":"table","table":"t","columns":[{"name":"id","type":"bigint","key":true},{"name":"total","type":"numeric"},{"name":"note","type":"text"}]}
            {"op":"insert","table":"t","row":{"id":1,"total":"9.5","note":"12"}}
            {"op":"insert","table":"t","row":{"id":2,"total":"10","note":"123"}}
            {"op":"update","table":"t","old":{"id":2,"total":"10","note":"123"},"row":{"id":2,"total":"1","note":"7"}}
            {"op":"checkpoint","name":"DAYEND"}"#;
        pass(&site, lines);
        site.ok(&format!(
            "tjnl extract Q --dir out --format {format} --totals total --totals note"
        ))
        .says("batch 1 has 4 values that its totals cannot sum");
        let found = site.ok("tjnl verify out --until DAYEND --rows --json").json().remove(0);
        let sums = &found["periods"][0]["totals"]["tables"][0]["sums"];
        let damaged = |sum, values| json!({"sum": sum, "values": values, "nulls": 0, "left_out": 1, "reasons": {"damaged": 1}});
        assert_eq!(sums["total"]["inserts"], damaged("9.50", 1), "{format}");
        assert_eq!(sums["note"]["inserts"], damaged("12", 1));
        assert_eq!(sums["note"]["updates_before"], damaged("0", 0));
    }
}

#[test]
fn a_batch_that_is_made_again_has_its_totals_and_its_place_in_the_chain() {
    let site = system("");
    for (id, end) in [(1, String::new()), (2, String::new()), (3, day_end("1"))] {
        pass(&site, &(order(id, "0.10") + &end));
        site.ok("tjnl extract Q --dir out --format jsonl --totals orders.total --totals fee*");
    }
    pass(&site, &order(4, "7"));
    site.ok("tjnl extract Q --dir later --no-totals");

    site.ok("tjnl extract Q --again --until DAYEND --id 1 --dir same");
    let manifests =
        |dir| site.files(dir, ".json").iter().map(|it| site.read(it)).collect::<Vec<_>>();
    assert_eq!(manifests("same"), manifests("out"));
    site.run("tjnl extract Q --again --batch 1 --dir same --totals id").exits(2);

    let verify = "tjnl verify out --until DAYEND --id 1 --rows --json";
    let before = site.ok(verify).json();
    for file in site.files("out", "").iter().filter(|it| it.to_str().unwrap().contains("02.jsonl"))
    {
        std::fs::remove_file(file).unwrap();
    }
    assert_eq!(site.run(verify).exits(1).json()[0]["periods"][0]["missing"], json!([[2, 2]]));
    site.ok("tjnl extract Q --again --batch 2 --dir out --format csv");
    assert_eq!(site.ok(verify).json(), before);
}

#[test]
fn a_queue_of_the_first_release_says_what_its_period_lacks() {
    let site = Site::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1/directory");
    for (name, bytes) in crate::stored::files(&fixture) {
        std::fs::create_dir_all(site.path(&name).parent().unwrap()).unwrap();
        std::fs::write(site.path(name), bytes).unwrap();
    }
    for file in ["variable.jnl", "fixed.jnl"] {
        site.ok(&format!("tjnl verify {file} --rows"));
    }
    site.write("tjnl.toml", site.read("tjnl.toml").replace("note = 8", "note = 20"));
    site.ok("tjnl checkpoint MONTH --id 1");
    site.ok("tjnl run --once --only distribute");
    site.ok("tjnl extract VAR --dir . --totals total");
    let period = &serde_json::from_str::<Value>(&site.read("VAR-0000000003.jnl.manifest.json"))
        .unwrap()["period"];
    let covers = ["first_batch", "counted_from_batch", "first_seq", "records", "complete"];
    assert_eq!(json!(covers.map(|it| &period[it])), json!([1, 2, 5, 6, false]));
    let ran = site.ok("tjnl verify . --until MONTH --id 1 --queue var --rows");
    assert!(ran.stdout.contains("leave out the batches before 2"), "{}", ran.stdout);
    // The other queue's batches lie there too, and do not reach the checkpoint.
    let ran = site.run("tjnl verify . --until MONTH --id 1").exits(1);
    assert!(ran.stdout.contains("has no batch of FIX whose manifest ends at"), "{}", ran.stdout);
}
