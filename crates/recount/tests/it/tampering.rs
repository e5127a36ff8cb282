//! Batches and manifests that are wrong, though their checksums are right.

use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};
use tjnl_fs::{Access, Fs};
use tjnl_model::{Operation, Value};

use crate::rig::{OUT, Rig, layout, problems};

/// Two batches of one period. The first has the totals 9.50, 0.25 and NULL.
fn extracted(format: &str) -> Rig {
    let (mut rig, orders) =
        (Rig::in_memory(), layout("SYS", "orders", &[("total", "decimal(9,2)")]));
    for value in [Value::Decimal("9.50"), Value::Decimal("0.25"), Value::Null] {
        rig.send(&orders, Operation::Insert, &[value]);
    }
    rig.extract(format, &["total"]);
    rig.insert(&orders, "1.00");
    rig.checkpoint("DAY", "1");
    rig.extract(format, &["total"]);
    rig
}

fn manifest_path(rig: &Rig, batch: u64) -> PathBuf {
    let names = rig.fs.list(OUT.as_ref()).unwrap().into_iter().map(|it| it.into_string().unwrap());
    let name = names.filter(|name| name.starts_with(&format!("Q-{batch:010}"))).max().unwrap();
    let path = Path::new(OUT).join(&name);
    if name.ends_with(".manifest.json") { path } else { path.join("manifest.json") }
}

fn edit_manifest(rig: &Rig, batch: u64, edit: impl FnOnce(&mut Json)) {
    let path = manifest_path(rig, batch);
    let mut manifest = serde_json::from_slice(&rig.fs.read(&path).unwrap()).unwrap();
    edit(&mut manifest);
    rig.fs.write(&path, manifest.to_string().as_bytes(), Access::Umask).unwrap();
}

/// Edits the first batch, which is JSON Lines, and has its manifest give the new checksum.
fn edit_lines(rig: &Rig, edit: impl FnOnce(&str) -> String) {
    let path = Path::new(OUT).join("Q-0000000001.jsonl");
    let text = edit(str::from_utf8(&rig.fs.read(&path).unwrap()).unwrap());
    rig.fs.write(&path, text.as_bytes(), Access::Umask).unwrap();
    edit_manifest(rig, 1, |manifest| {
        manifest["sha256"] = json!(hex::encode(Sha256::digest(&text)));
        manifest["files"][0]["sha256"] = manifest["sha256"].clone();
        manifest["files"][0]["bytes"] = json!(text.len());
    });
}

#[test]
fn a_wrong_total_is_found_in_every_format() {
    let parquet = cfg!(feature = "parquet").then_some("parquet");
    for format in ["journal", "jsonl.zst", "csv", "debezium"].into_iter().chain(parquet) {
        let rig = extracted(format);
        edit_manifest(&rig, 1, |it| {
            it["tables"][0]["sums"]["total"]["inserts"]["sum"] = json!("9.76")
        });
        let expected = "has a sum of 9.75 in \"total\" for the inserts of s.orders, and its manifest says 9.76";
        assert_eq!(rig.problems(), [expected], "{format}");
        let expected = "gives totals for its period that are not the sums of its batches' totals";
        assert_eq!(problems(&rig.period("DAY", "1")), [expected], "{format}");
    }
}

#[test]
fn changed_rows_are_found_and_break_the_chain() {
    type Edit = fn(&str) -> String;
    let cases: [(Edit, &str); 7] = [
        (|text| text.replace("0.25", "0.52"), "has a sum of 10.02 in \"total\""),
        (|text| text.replace("\"total\":null", "\"total\":0"), "has 3 numbers in \"total\""),
        (|text| text.replacen("\"op\":\"c\"", "\"op\":\"r\"", 1), "has 2 inserts of s.orders"),
        (|text| text.split_inclusive('\n').take(2).collect(), "has 2 rows from seq 1 to 2"),
        (|text| text.replace("\"seq\":3", "\"seq\":2"), "row 3 of \"Q-0000000001.jsonl\": its seq"),
        (|text| text.replacen("orders", "others", 1), "the manifest has no layout for it"),
        (|text| text[..text.len() - 9].to_owned(), "its JSON is not what the format has there"),
    ];
    for (edit, expected) in cases {
        let rig = extracted("jsonl");
        edit_lines(&rig, edit);
        let found = rig.problems();
        assert!(found[0].contains(expected), "{found:?}");
        assert!(found.last().unwrap().contains("had another SHA-256"), "{found:?}");
    }
}

#[test]
fn a_manifest_whose_counts_do_not_add_up_is_found_without_the_rows() {
    for member in ["/tables/0/deletes", "/files/0/rows", "/tables/0/sums/total/inserts/nulls"] {
        let rig = extracted("journal");
        edit_manifest(&rig, 1, |manifest| *manifest.pointer_mut(member).unwrap() = json!(u64::MAX));
        assert_eq!(
            problems(&rig.period("DAY", "1")),
            ["has a manifest whose counts do not add up"]
        );
    }
}

#[test]
fn manifests_from_before_totals_need_the_checkpoint_before_their_period() {
    let mut rig = extracted("journal");
    rig.checkpoint("DAY", "2");
    rig.extract("journal", &[]);
    for batch in 1..=3 {
        edit_manifest(&rig, batch, |manifest| {
            let is_old = |name: &String, _: &mut Json| {
                !["tables", "period", "totals", "previous_sha256"].contains(&&**name)
            };
            manifest.as_object_mut().unwrap().retain(is_old);
        });
    }
    assert_eq!(rig.problems(), [""; 0]);
    for (id, first_batch) in [("1", 1), ("2", 3)] {
        let found = rig.period("DAY", id);
        assert_eq!((found.problems.len(), found.periods[0].first_batch), (0, Some(first_batch)));
    }
    rig.take(2);
    assert!(problems(&rig.period("DAY", "2"))[0].ends_with("batch 2 is not there to show that"));
}
