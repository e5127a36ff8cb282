//! The fixed layout's bytes, and reading them back.

use std::fs;

use super::*;

/// Adds a queue `V` with the variable layout, to compare with.
const BESIDE: &str = "[[distribute]]\nqueue = \"V\"";

/// Fixed records have hundredths of a second, and JSON travels as its text.
fn comparable(mut lines: Vec<Value>) -> Vec<Value> {
    for line in &mut lines {
        line["source"]["ts_ms"] = (line["source"]["ts_ms"].as_i64().unwrap() / 10).into();
        if let Some(document) =
            line["after"].get_mut("j").filter(|j| !j.is_string() && !j.is_null())
        {
            *document = document.to_string().into();
        }
    }
    lines
}

/// The validity and the data of each column of the first record of `b.jnl`, which has tags, from where
/// `tjnl layout` says that they are.
fn items(site: &Site) -> Vec<(u8, Vec<u8>)> {
    let layout: Value = serde_json::from_str(&site.ok("tjnl layout Q --as json").stdout).unwrap();
    let file = fs::read(site.path("b.jnl")).unwrap();
    assert_eq!(layout["tables"][0]["record_bytes"], file.len());
    let item = |column: &Value| {
        let [validity, offset, bytes] = ["validity_offset", "offset", "bytes"]
            .map(|key| column[key].as_u64().unwrap() as usize);
        (file[validity], file[offset..offset + bytes].to_vec())
    };
    layout["tables"][0]["columns"].as_array().unwrap().iter().map(item).collect()
}

#[test]
fn a_record_has_the_published_frame() {
    let lines = table("t", &[("id", "integer"), ("p", "decimal(4,1)"), ("v", "varchar(3)")])
        + &inserts([("t", json!({"id": 258, "p": "-12.3", "v": null}))]);
    let extracted = |keys: &str| {
        let site = distributed(&format!("layout = \"fixed\"\n{keys}"), &lines);
        site.ok("tjnlgetmsg -f b.jnl Q");
        fs::read(site.path("b.jnl")).unwrap()
    };
    let name = format!("{:38}", "t").into_bytes();
    let tagged = extracted("");
    let head = [&[110, 0, 0, 0, 7, 0, 1, 38, 0, 0], &name[..], &[0x11, 2, 0, 0, 1, 0, 1, 16, 0, 0]];
    assert_eq!(tagged[..58], head.concat());
    assert!(tagged[58..74].starts_with(b"20") && tagged[58..74].iter().all(u8::is_ascii_digit));
    let columns = b"\x12\x04\0\0\x02\x01\0\0\x14\x04\x01\0\0\x12\x3D\x02\x03\0\xFF\0\0   ";
    assert_eq!(tagged[86..], columns[..]);

    let plain = extracted("tags = false\nbyte_order = \"big\"\ndecimal = \"zoned\"");
    assert_eq!(plain[..50], [&[0, 0, 0, 98, 0, 7, 0, 0], &name[..], &[0, 0, 0, 1]].concat());
    assert_eq!(plain[78..], b"\0\0\0\0\x01\x02\0\0-0123\0\xFF\0\0   "[..]);
}

#[test]
fn every_variant_reads_as_the_variable_layout_does() {
    let changes = [
        json!({"tx": "B", "op": "update", "table": "things", "row": {"id": 1, "n": 5}}),
        json!({"tx": "B", "op": "insert", "table": "other", "row": {"k": "x"}}),
        json!({"tx": "B", "op": "delete", "table": "things", "old": {"id": 3}}),
        json!({"tx": "B", "op": "truncate", "table": "other"}),
        json!({"tx": "B", "op": "commit"}),
        json!({"op": "checkpoint", "name": "END"}),
    ];
    let lines = format!("{THINGS}{}", table("other", &[("k", "char(1)")]))
        + &changes.map(|change| format!("{change}\n")).concat();
    for variant in 0..8 {
        let [tags, little, omit_invalid] = [1, 2, 4].map(|bit| variant & bit == 0);
        let keys = format!(
            "layout = \"fixed\"\n{THINGS_WIDTHS}\ntags = {tags}\nbyte_order = {:?}\n\
             omit_invalid = {omit_invalid}\nmax_message = {}\ntime_zone = \"-03:30\"\n{BESIDE}",
            if little { "little" } else { "big" },
            if tags == little { 256 } else { 4096 },
        );
        let site = distributed(&keys, &lines);
        site.ok("tjnl extract V -f v.jnl");
        assert_eq!(site.ok("tjnl extract Q -f q.jnl --json").json()[0]["damaged_items"], 0);
        let expected = comparable(site.ok("tjnl cat v.jnl").json());
        assert_eq!(expected.len(), 7);
        assert_eq!(comparable(site.ok("tjnl cat q.jnl").json()), expected, "{keys}");
        fs::remove_file(site.path("q.jnl.manifest.json")).unwrap();
        assert_eq!(comparable(site.ok("tjnl cat q.jnl").json()), expected, "{keys}");
    }
}

#[test]
fn a_fixed_queue_gives_the_csv_that_a_variable_one_does() {
    let site = distributed(&format!("layout = \"fixed\"\n{THINGS_WIDTHS}\n{BESIDE}"), THINGS);
    let [fixed, variable] = ["Q", "V"].map(|queue| {
        site.ok(&format!("tjnl extract {queue} -f {queue}.csv"));
        let path = only_file(&site, &format!("{queue}.csv"), ".csv");
        (
            path.file_name().unwrap().to_owned(),
            shell(&site, &format!("sed 's/,[^,]*Z,false,/,/' {path:?}")),
        )
    });
    assert_eq!(fixed, variable);
}

#[test]
fn shift_jis_is_cut_between_characters_and_what_it_lacks_is_marked_and_counted() {
    let columns = [("a", "char(6)"), ("b", "char(3)"), ("c", "varchar(3)"), ("d", "nchar(2)")];
    let row = json!({"a": "\u{301C}\u{FF5E}表", "b": "a😀b", "c": "日本", "d": "日"});
    let lines = table("t", &columns) + &inserts([("t", row)]);
    let site = distributed("layout = \"fixed\"\nstrict = false\ncode_set = \"Shift_JIS\"", &lines);
    assert!(site.ok("tjnl extract Q -f b.jnl").stdout.contains("2 damaged items"));
    let expected: [(u8, &[u8]); 4] = [
        (0, b"\x81\x60\x81\x60\x95\x5C"),
        (0xFD, b"a_b"),
        (0xFD, b"\x02\0\x93\xFA "),
        (0, b"\x93\xFA  "),
    ];
    assert_eq!(items(&site), expected.map(|(validity, data)| (validity, data.to_vec())));
    assert!(site.read("b.jnl.manifest.json").contains("\"damaged_items\": 2"));
    let line = &site.ok("tjnl cat b.jnl").json()[0];
    assert_eq!(line["after"], json!({"a": "～～表", "b": "a_b", "c": "日", "d": "日"}));
    assert_eq!(line["damaged"], json!(["b", "c"]));

    let site = distributed("layout = \"fixed\"\nstrict = false\ncode_set = \"euc-jp\"", &lines);
    site.ok("tjnl extract Q -f b.jnl");
    assert_eq!(items(&site)[0], (0, b"\xA1\xC1\xA1\xC1\xC9\xBD".to_vec()));
}

#[test]
fn a_number_is_never_rounded_or_wrapped_to_fit() {
    let row = json!({"a": 32768, "b": 1.005, "c": "007", "d": 123456, "e": "12.5", "f": 1e-7});
    let widths = "a = \"smallint\"\nb = \"packed(5,2)\"\nc = \"integer\"\nd = 5\n\
                  e = \"zoned(3,1)\"\nf = \"double\"";
    let keys = format!("layout = \"fixed\"\nstrict = false\n[distribute.widths]\n{widths}");
    let site = distributed(&keys, &inserts([("t", row)]));
    site.ok("tjnl extract Q -f b.jnl");
    let line = &site.ok("tjnl cat b.jnl").json()[0];
    assert_eq!(line["after"], json!({"e": "12.5", "f": 1e-7}));
    assert_eq!(line["damaged"], json!(["a", "b", "c", "d"]));
    assert_eq!(items(&site)[..2], [(0xFD, vec![0, 0]), (0xFD, vec![0, 0, 0x0C])]);
    assert!(site.ok("tjnl cat b.jnl --table").stdout.contains("(damaged)  12.5"));
}

#[test]
fn layouts_that_look_alike_need_the_manifest_or_a_choice() {
    let under = |column: &str| {
        table("t", &[("id", "integer"), (column, "integer")])
            + &inserts([("t", json!({"id": 1, column: 2}))])
    };
    let site = distributed("layout = \"fixed\"", &(under("old") + &under("new")));
    site.ok("tjnl extract Q -f b.jnl").says("records of t in more than one fixed layout");
    let expected = [json!({"id": 1, "old": 2}), json!({"id": 1, "new": 2})];
    assert_eq!(after(&site.ok("tjnl cat b.jnl").json()), expected);

    fs::remove_file(site.path("b.jnl.manifest.json")).unwrap();
    assert_eq!(site.run("tjnl cat b.jnl").exits(1).says("fits both").stdout, "");
    let layout: Value = serde_json::from_str(&site.ok("tjnl layout Q").stdout).unwrap();
    let chosen = format!("tjnl cat b.jnl --layout {}", layout["tables"][0]["id"].as_str().unwrap());
    assert_eq!(after(&site.ok(&chosen).json())[1], expected[1]);

    site.write("tjnl.toml", "source = \"feed:\"");
    assert!(site.ok("tjnl layout Q --as cobol").stdout.contains("C-NEW"));
}

#[test]
fn a_manifest_gives_the_place_in_a_transaction_that_continues() {
    let rows = inserts((1..=200).map(|id| ("t", json!({"id": id}))));
    let keys = config("layout = \"fixed\"\npack = false");
    let site = Site::with_config(&format!("max_batch_messages = 193\n{keys}"));
    pass(&site, &(table("t", &[("id", "integer")]) + &rows));
    site.ok("tjnl extract Q --dir out");
    let rest = site.ok("tjnl cat out/Q-0000000002.jnl").json();
    let places = rest.iter().map(|line| line["transaction"]["total_order"].as_u64().unwrap());
    assert!(places.eq(194..=200));
}

#[test]
fn options_of_the_fixed_layout_are_refused_for_the_variable_one() {
    for key in ["tags = false", "byte_order = \"big\"", "code_set = \"euc-jp\""] {
        Site::with_config(&config(key)).run("tjnl run --once").exits(2).says("layout = \"fixed\"");
    }
    for (key, words) in [("widths = { a = 0 }", "1 to 65535"), ("time_zone = \"JST\"", "+09:00")] {
        Site::with_config(&config(key)).run("tjnl run --once").exits(2).says(words).says("line 4");
    }
    distributed("", THINGS).run("tjnl layout Q --as cobol").exits(2).says("variable layout");
}
