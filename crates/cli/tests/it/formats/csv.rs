//! CSV, read back by PostgreSQL's COPY.

use std::fs;

use serde_json::json;
use tjnl_testkit::postgres::Cluster;

use super::*;

/// Loads the batch `b.csv` into the table that `tjnl layout` declares, and gives the rows of `query`,
/// which has one column of text.
pub(crate) fn loaded(
    site: &Site,
    queue: &str,
    into: &str,
    options: &str,
    query: &str,
) -> Vec<String> {
    use std::io::Write;
    let cluster = Cluster::shared();
    let mut client = cluster.client(&cluster.create_database());
    client.batch_execute(&site.ok(&format!("tjnl layout {queue} --as sql")).stdout).unwrap();
    let copy = format!("COPY {into} FROM STDIN (FORMAT csv, HEADER{options})");
    let mut writer = client.copy_in(&copy).unwrap();
    writer.write_all(&fs::read(only_file(site, "b.csv", ".csv")).unwrap()).unwrap();
    writer.finish().unwrap();
    client.batch_execute("SET TimeZone = UTC").unwrap();
    client.query(query, &[]).unwrap().iter().map(|row| row.get(0)).collect()
}

fn texts(values: &[Option<&str>]) -> Site {
    let rows = values.iter().enumerate().map(|(id, s)| ("t", json!({"id": id, "s": s})));
    distributed("", &(table("t", &[("id", "integer"), ("s", "text")]) + &inserts(rows)))
}

#[test]
fn copy_gets_the_values_of_every_type() {
    let site = distributed("", THINGS);
    site.ok("tjnl extract Q -f b.csv");
    let query = "SELECT concat_ws('|', _tjnl_op, _tjnl_seq, _tjnl_system, id, flag, small, n, r, d,
        amount, big, num, c, v, nc, nv, t, b, bl, day, at, ts, tz, u, j, _tjnl_exact)
        FROM things_changes ORDER BY _tjnl_seq";
    let expected = [
        "c|1|TRM001|1|t|-32768|2147483647|1.5|-0.25|-1234.50|12345678901234567890123456.7891|0.001|\
         ab|表 \"x\", y|日本|café|two\nlines|\\x00ff|\\x010203|2026-01-31|23:59:00.25|\
         2026-01-31 23:59:00.123456|2026-01-31 23:59:00+00|00112233-4455-6677-8899-aabbccddeeff|\
         {\"a\":[1,null]}",
        "c|2|TRM001|9223372036854775807|f|0|-1|NaN|-Infinity|NaN|-0.0001|Infinity||||||\\x0000|\\x|\
         0044-03-15 BC|24:00:00|infinity|11999-12-31 15:00:00+00|\
         00000000-0000-0000-0000-000000000000|[]",
        "c|3|TRM001|3",
    ];
    assert_eq!(loaded(&site, "Q", "things_changes", "", query), expected);
}

#[test]
fn null_empty_and_the_words_for_null_are_four_values_in_every_dialect() {
    let dialects = [
        ("", ""),
        ("--null NULL --delimiter ;", ", NULL 'NULL', DELIMITER ';'"),
        (r"--null \N --delimiter tab --bom", r", NULL '\N', DELIMITER E'\t'"),
    ];
    for (flags, options) in dialects {
        let values = [None, Some(""), Some("NULL"), Some(r"\N"), Some("a\r\n\\.\n;\t\"")];
        let site = texts(&values);
        site.ok(&format!("tjnl extract Q -f b.csv {flags}"));
        let query = "SELECT coalesce('=' || s, 'none') FROM t_changes ORDER BY id";
        let expected = values.map(|value| value.map_or("none".to_owned(), |s| format!("={s}")));
        assert_eq!(loaded(&site, "Q", "t_changes", options, query), expected, "{flags}");
        let file = site.read(only_file(&site, "b.csv", ".csv"));
        assert_eq!(file.starts_with('\u{FEFF}'), flags.contains("--bom"));
    }
}

#[test]
fn the_manifest_says_how_to_read_the_files() {
    let recorded = |batch: &str, flags: &str| {
        let site = texts(&[Some("a")]);
        site.ok(&format!("tjnl extract Q -f {batch} {flags}"));
        site.ok(&format!("tjnl verify {batch}"));
        let manifest = site.read(format!("{batch}/manifest.json"));
        serde_json::from_str::<serde_json::Value>(&manifest).unwrap()["format_options"].take()
    };
    assert_eq!(
        recorded("b.csv", "--bom"),
        json!({"delimiter": ",", "null": "", "code_set": "utf-8", "bom": true, "spreadsheet": false})
    );
    assert_eq!(
        recorded("b.csv.gz", r"--delimiter tab --null \N --encoding CP932 --spreadsheet"),
        json!({
            "delimiter": "\t", "null": r"\N", "code_set": "shift_jis", "bom": false, "spreadsheet": true
        })
    );
}

#[test]
fn shift_jis_has_one_wave_dash_and_reports_what_it_lacks() {
    let site = texts(&[Some("\u{301C}\u{FF5E}表"), Some("a😀b")]);
    let summary = site.ok("tjnl extract Q -f b.csv --code-set CP932 --json").json();
    assert_eq!(summary[0]["damaged_items"], 1);
    let bytes = fs::read(only_file(&site, "b.csv", ".csv")).unwrap();
    assert!(bytes.windows(8).any(|field| field == b",\x81\x60\x81\x60\x95\x5C,"));
    assert!(!bytes.windows(2).any(|pair| pair == b"&#"));
    let query = "SELECT concat_ws(' ', s, _tjnl_damaged, _tjnl_exact -> 's' ->> 'value')
        FROM t_changes ORDER BY id";
    let rows = loaded(&site, "Q", "t_changes", ", ENCODING 'SJIS'", query);
    assert_eq!(rows, ["～～表", "a_b [\"s\"] a😀b"]);
}

#[cfg(feature = "sqlite")]
#[test]
fn values_of_another_kind_than_their_column_load_and_are_kept() {
    let site = loosely_typed();
    site.ok("tjnl extract QUE01 -f b.csv");
    let query = "SELECT concat_ws('|', _tjnl_op, n, price, s, a, _tjnl_exact)
        FROM t_changes ORDER BY _tjnl_seq";
    let expected = [
        "t",
        "r|5|0.99|x|7",
        r#"r|0.30000000000000004|\x00ff|7|{"n":{"type":"text","value":"five"},"s":{"type":"binary"},"a":{"type":"text"}}"#,
        r#"r|Infinity|\x61ff|a_b|{"n":{"type":"double","value":"1.5"},"s":{"type":"invalid-text"},"a":{"type":"text","value":"a\u0000b"}}"#,
    ];
    assert_eq!(loaded(&site, "QUE01", "t_changes", "", query), expected);
}

#[test]
fn formulas_are_exact_unless_the_file_is_for_a_spreadsheet() {
    for (flag, quote) in [("", ""), ("--spreadsheet", "'")] {
        let row = json!({"id": -5, "=a": "=1+1", "b": "-2", "c": "'x", "d": -1.5});
        let columns =
            [("id", "integer"), ("=a", "text"), ("b", "text"), ("c", "text"), ("d", "any")];
        let site = distributed("", &(table("t", &columns) + &inserts([("t", row)])));
        site.ok(&format!("tjnl extract Q -f b.csv {flag}"));
        let file = site.read(only_file(&site, "b.csv", ".csv"));
        assert!(file.contains(&format!(",id,{quote}=a,b,")), "{file}");
        assert!(
            file.ends_with(&format!(",-5,{quote}=1+1,{quote}-2,{quote}'x,-1.5,,,,\r\n")),
            "{file}"
        );
    }
}

#[test]
fn our_columns_give_way_to_the_users_and_list_what_is_not_supplied() {
    let columns = [("id", "integer"), ("_TJNL_op", "text"), ("xmin", "text")];
    let update = json!({"op": "update", "table": "t", "row": {"id": 1, "_TJNL_op": "mine"}});
    let site = distributed("", &format!("{}{update}\n", table("t", &columns)));
    site.ok("tjnl extract Q -f b.csv");
    let query =
        r#"SELECT concat_ws(' ', __tjnl_op, "_TJNL_op", __tjnl_not_supplied) FROM t_changes"#;
    assert_eq!(loaded(&site, "Q", "t_changes", "", query), ["u mine [\"xmin\"]"]);
}

#[test]
fn options_that_cannot_work_are_refused_and_nothing_is_consumed() {
    let site = texts(&[None]);
    for (arguments, words) in [
        ("b.csv --delimiter ab", "one character"),
        ("b.csv --delimiter \"", "cannot be a CSV delimiter"),
        ("b.csv --null a,b", "cannot stand for NULL"),
        ("b.csv --encoding latin9", "not a code set"),
        ("b.csv --encoding sjis --bom", "only UTF-8"),
        ("b.jsonl --bom", "options of CSV"),
        ("b.parquet.gz", "only JSON Lines and CSV"),
    ] {
        site.run(&format!("tjnl extract Q -f {arguments}")).exits(2).says(words);
    }
    assert_eq!(site.ok("tjnl extract Q -f b.csv --json").json()[0]["records"], 1);
}

#[test]
fn names_that_differ_in_case_load_and_nanoseconds_are_noted() {
    let columns = [("id", "integer"), ("a", "time"), ("A", "text")];
    let row = json!({"id": 1, "a": "23:59:59.9999999", "A": "x"});
    let site = distributed("", &(table("t", &columns) + &inserts([("t", row)])));
    site.ok("tjnl extract Q -f b.csv");
    let query = r#"SELECT concat_ws(' ', "A", _tjnl_exact -> 'a' ->> 'value') FROM t_changes"#;
    assert_eq!(loaded(&site, "Q", "t_changes", " match", query), ["x 23:59:59.9999999"]);
}

#[test]
fn names_that_postgresql_would_cut_or_that_have_control_characters_match_the_header() {
    let stem = "é".repeat(31) + "x";
    let names = [format!("{stem}one"), format!("{stem}two"), stem.clone(), "a\tb".to_owned()];
    let columns = names.each_ref().map(|name| (name.as_str(), "integer"));
    let row = Value::from_iter(names.iter().cloned().zip(1..));
    let site = distributed("", &(table("t", &columns) + &inserts([("t", row)])));
    site.ok("tjnl extract Q -f b.csv");
    let cut = "é".repeat(30);
    let query =
        format!("SELECT concat(\"{cut}_7\", \"{cut}_8\", \"{stem}\", \"a\tb\") FROM t_changes");
    assert_eq!(loaded(&site, "Q", "t_changes", " match", &query), ["1234"]);
}

#[test]
fn a_blank_damaged_item_is_not_called_unsupplied() {
    let keys = "layout = \"fixed\"\nstrict = false\nwidths = { \"*\" = 2, misspelt = 9 }";
    let site = distributed(keys, &inserts([("t", json!({"n": 123}))]));
    site.ok("tjnl layout Q").says("\"misspelt\" of `widths` matches no column");
    site.ok("tjnl extract Q -f b.csv");
    let query = "SELECT concat(_tjnl_not_supplied, '|', _tjnl_damaged) FROM t_changes";
    assert_eq!(loaded(&site, "Q", "t_changes", "", query), ["|[\"n\"]"]);
}
