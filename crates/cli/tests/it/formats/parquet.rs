//! Parquet, read back by DuckDB and pyarrow.

use std::path::Path;

use super::*;

/// What `read_parquet.py` finds in the batch `b.parquet`, which `query` knows as `batch`.
fn read(site: &Site, query: &str) -> Value {
    let python = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/readers/bin/python");
    assert!(python.exists(), "DuckDB and pyarrow are missing; `cargo xtask test` installs them");
    let arguments = ["-c", include_str!("read_parquet.py"), "b.parquet/*.parquet", query];
    serde_json::from_str(&output(site, Command::new(python).args(arguments))).unwrap()
}

#[test]
fn every_type_has_its_logical_type_and_what_that_cannot_hold_is_beside_it() {
    let site = distributed("", THINGS);
    site.ok("tjnl extract Q -f b.parquet");
    let query = r#"SELECT concat_ws('|', id, flag, small, n, r, d, amount, big, num, c, v, nc, nv, t,
        b, bl, day, "at", ts, tz, u, j, _tjnl_exact) FROM batch ORDER BY _tjnl_seq"#;
    let found = read(&site, query);
    let expected = [
        "1|true|-32768|2147483647|1.5|-0.25|-1234.50|12345678901234567890123456.7891|0.001|ab|\
         表 \"x\", y|日本|café|two\nlines|\\x00\\xFF|\\x01\\x02\\x03|2026-01-31|23:59:00.25|\
         2026-01-31 23:59:00.123456|2026-01-31 23:59:00+00|00112233-4455-6677-8899-aabbccddeeff|\
         {\"a\":[1,null]}",
        concat!(
            r"9223372036854775807|false|0|-1|nan|-inf|-0.0001|Infinity||||||\x00\x00||",
            "0044-03-15 (BC)|11999-12-31 15:00:00+00|00000000-0000-0000-0000-000000000000|[]|",
            r#"{"amount":{"type":"decimal","value":"NaN"},"at":{"type":"time","value":"24:00:00"},"#,
            r#""ts":{"type":"timestamp","value":"infinity"},"#,
            r#""tz":{"type":"timestamptz","value":"+12000-01-01T00:00:00+09:00"}}"#,
        ),
        "3",
    ];
    assert_eq!(found["rows"], json!(expected));
    for (column, logical) in [
        ("small", "SMALLINT"),
        ("amount", "DECIMAL(12,2)"),
        ("big", "DECIMAL(30,4)"),
        ("bl", "BLOB"),
        ("day", "DATE"),
        ("at", "TIME"),
        ("ts", "TIMESTAMP"),
        ("tz", "TIMESTAMP WITH TIME ZONE"),
        ("u", "UUID"),
    ] {
        assert_eq!(found["types"][column], logical);
    }
    assert_eq!(found["arrow_rows"], 3);
    assert_eq!((&found["seq_ranges"], &found["compression"]), (&json!([[1, 3]]), &json!(["ZSTD"])));
}

#[test]
fn a_fixed_queue_passes_on_what_is_damaged() {
    let lines = table("t", &[("p", "decimal(5,2)"), ("v", "varchar(4)")])
        + &inserts([("t", json!({"p": "-1.5", "v": "日本"}))]);
    let site = distributed("layout = \"fixed\"\nstrict = false\ntags = false", &lines);
    assert_eq!(site.ok("tjnl extract Q -f b.parquet --json").json()[0]["damaged_items"], 1);
    let found = read(&site, "SELECT concat_ws('|', p, v, _tjnl_damaged) FROM batch");
    assert_eq!(found["rows"], json!(["-1.50|日|[\"v\"]"]));
}

#[cfg(feature = "sqlite")]
#[test]
fn text_in_an_integer_column_is_kept_and_does_not_jam_the_queue() {
    let site = loosely_typed();
    site.ok("tjnl extract QUE01 -f b.parquet");
    let query = "SELECT concat_ws('|', _tjnl_op, n, price, s, a, _tjnl_exact) FROM batch";
    let expected = [
        "t",
        "r|5|0.99|x|7",
        r#"r|0.30|\x00ff|7|{"n":{"type":"text","value":"five"},"price":{"type":"double","value":"0.30000000000000004"},"s":{"type":"binary"},"a":{"type":"text"}}"#,
        concat!(
            "r|\\x61ff|a\0b|",
            r#"{"n":{"type":"double","value":"1.5"},"price":{"type":"double","value":"Infinity"},"s":{"type":"invalid-text"}}"#
        ),
    ];
    assert_eq!(read(&site, query)["rows"], json!(expected));
    site.run("tjnl extract QUE01 -f c.parquet").exits(3);
}

#[test]
fn rows_that_were_set_aside_come_back_in_order() {
    // Table 0 fills row groups, while the other 19 only fill the memory that they share.
    let names: Vec<_> = (0..20).map(|n| format!("t{n}")).collect();
    let table_of = |id: usize| &names[if id % 2 == 1 { 0 } else { id / 2 % 19 + 1 }][..];
    let rows = (1..=700)
        .map(|id| (table_of(id), json!({"id": id, "s": format!("{id:04}").repeat(10_000)})));
    let declared: String =
        names.iter().map(|n| table(n, &[("id", "integer"), ("s", "text")])).collect();
    let site = distributed("", &(declared + &inserts(rows)));
    site.ok("tjnl extract Q -f b.parquet");
    let query = "SELECT count(DISTINCT id) FROM batch
        WHERE id = _tjnl_seq AND s = repeat(lpad(id::TEXT, 4, '0'), 10000)";
    let found = read(&site, query);
    assert_eq!((&found["rows"], &found["arrow_rows"]), (&json!([700]), &json!(700)));
    let groups = found["seq_ranges"].as_array().unwrap();
    assert!((21..30).contains(&groups.len()), "{groups:?}");
    assert!(groups[0][1].as_u64() < groups[1][0].as_u64());
}
