//! `tjnl.toml` as editors save it and as people type it.

use serde_json::json;

use super::{insert, rows};
use crate::harness::Site;

const TYPED: &str = r#"# Müller's ledger
source = "feed:"
max_batch_size = "64MiB"
[capture.main]
tables = ["*"]
[[distribute]]
queue = "Q"
update = "delete-insert"
"#;

#[test]
fn it_works_however_it_is_saved() {
    let saved = [
        format!("\u{feff}{}", TYPED.replace('\n', "\r\n")),
        TYPED.replace('\n', " \t\n\n  ").trim_end().to_owned(),
        TYPED.replace("feed:", "FEED:").replace("64MiB", "64 mib").replace("\"Q", "\"q"),
        TYPED.replace("delete-insert", "Delete-Insert").replace('"', "'"),
    ];
    for config in saved {
        let site = Site::with_config(&config);
        site.feed(&insert(r#""id":1"#)).exits(0);
        assert_eq!(rows(&site), [json!({"id": 1})], "{config}");
    }
}

#[test]
fn another_encoding_is_refused() {
    let marked = format!("\u{feff}{TYPED}");
    let utf16 =
        |text: &str, encode: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(encode).collect();
    let cases: [Vec<u8>; 4] = [
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(&TYPED.replace('ü', "ue"), u16::to_le_bytes),
        TYPED.chars().map(|character| character as u8).collect(),
    ];
    for bytes in cases {
        let site = Site::new();
        site.write("tjnl.toml", bytes);
        site.run("tjnl status").exits(2).says("tjnl.toml").says("save the file as UTF-8");
    }
}

#[test]
fn a_slip_is_named_with_its_line() {
    let slips = [
        ("source", "Source", "line 2: unknown field `Source`, expected one of"),
        ("[[distribute]]", "[distribute]", "line 6: invalid type: map, expected a sequence"),
        ("\"feed:\"", "“feed:”", "line 2: "),
        ("queue =", "queue\u{a0}=", "line 7: "),
        ("\"feed:\"", r#""sqlite:C:\Users\shop.db""#, "line 2: "),
        ("delete-insert", "upsert", "line 8: unknown value \"upsert\"; the choices are"),
        ("\n", "\r", "line 1: carriage return"),
    ];
    for (right, wrong, message) in slips {
        let site = Site::with_config(&TYPED.replace(right, wrong));
        site.run("tjnl status").exits(2).says(message);
    }
}
