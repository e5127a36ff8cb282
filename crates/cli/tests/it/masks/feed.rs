//! Rules over a feed, which has only names and cannot send a table anew.

use super::{KEY, assert_nowhere, hash, reader, summary};
use crate::harness::Site;

const TABLE: &str = r#"{"op":"table","table":"t","columns":[{"name":"id","type":"bigint","key":true},{"name":"tenant","type":"integer"},{"name":"v","type":"varchar(9)"}]}"#;

fn configure(site: &Site, rules: &str) {
    site.write("tjnl.toml", format!("source = 'feed:'\n{}", reader("A", rules)));
}

fn site_with(rules: &str) -> Site {
    let site = Site::new();
    configure(&site, rules);
    site
}

fn change(op: &str, rows: &str) -> String {
    format!("{{\"op\":\"{op}\",\"table\":\"t\",{rows}}}\n")
}

#[test]
fn an_update_that_crosses_the_filter_is_an_insert_or_a_delete_and_nothing_is_guessed() {
    let site = site_with(&format!("mask_key = '{KEY}'\nmask.v = 'hash'\nrows.t.tenant = 7"));
    let lines = [
        format!("{TABLE}\n"),
        change("insert", r#""row":{"id":1,"tenant":8,"v":"SECRET"}"#),
        change("update", r#""old":{"id":1,"tenant":8,"v":"SECRET"},"row":{"tenant":7}"#),
        change("update", r#""old":{"id":1,"tenant":7},"row":{"v":null}"#),
        change("update", r#""old":{"tenant":7},"row":{"id":1,"tenant":9}"#),
        change("update", r#""old":{"id":1,"tenant":9},"row":{"tenant":7}"#),
    ];
    site.feed(&lines.concat()).exits(1).says("line 6: capture is held").says("the value of \"v\"");
    site.feed(&change("delete", r#""old":{"id":1}"#)).exits(1).says("the old value of \"tenant\"");
    site.ok("tjnl run --once");
    let inserted = format!(r#"c {{"id":1,"tenant":7,"v":"{}"}}"#, hash(KEY, "SECRET"));
    assert_eq!(
        summary(&site, "A"),
        [&inserted, r#"u {"id":1,"v":null}"#, r#"d {"id":1,"tenant":7}"#]
    );
}

#[test]
fn no_refusal_quotes_a_value_and_a_renamed_column_holds_the_feed() {
    let site = site_with("mask.'t.v' = 'null'");
    site.feed(&format!("{TABLE}\n")).exits(0);
    for (line, words) in [
        (
            change("insert", r#""row":{"id":1,"v":"SECRET and too long"}"#),
            "does not fit varchar(9)",
        ),
        (change("insert", r#""row":{"id":1,"v":SECRET}"#), "not JSON"),
        (change("insert", r#""row":["SECRET"]"#), "wrong kind"),
        ("1,7,SECRET".to_owned(), "not a JSON object"),
        (change("insert", r#""row":{"id":1}} {"v":"SECRET""#), "follows the object"),
        (r#"{"op":"insert","table":"u","row":{"v":"SECRET"}}"#.to_owned(), "in mask"),
        (
            TABLE.replace("\"v\"", "\"w\"")
                + "\n"
                + &change("insert", r#""row":{"id":1,"w":"SECRET"}"#),
            "in mask",
        ),
    ] {
        let ran = site.feed(&line).exits(1).says(words);
        assert!(!ran.stderr.contains("SECRET"), "{}", ran.stderr);
    }
    assert_nowhere(&site.path(".tjnl"), &["SECRET"]);
}

#[test]
fn a_misspelt_table_in_a_list_or_a_filter_holds_the_feed() {
    for rule in ["columns.tt = ['id']", "rows.tt.tenant = 7"] {
        let row = change("insert", r#""row":{"id":1,"tenant":8}"#);
        site_with(rule).feed(&row).exits(1).says("line 3: \"tt.").says("matches no column");
    }
}

#[test]
fn a_backlog_under_another_filter_stops_distribution_and_is_not_lost() {
    let site = site_with("rows.t.tenant = 7");
    site.feed(&change("insert", r#""row":{"tenant":7,"v":"SECRET"}"#)).exits(0);
    configure(&site, "rows.t.tenant = 8");
    site.run("tjnl run --once").exits(1).says("put the filter back");
    configure(&site, "rows.t.tenant = 7\nmask.v = 'last:1'");
    site.ok("tjnl run --once");
    assert_eq!(summary(&site, "A"), [r#"c {"tenant":7,"v":"T"}"#]);
}

#[test]
fn a_new_filter_holds_the_feed_until_it_is_accepted() {
    let site = site_with("");
    site.feed(&change("insert", r#""row":{"tenant":8}"#)).exits(0);
    site.ok("tjnl run --once");
    configure(&site, "rows.t.tenant = 7");
    let row = change("insert", r#""row":{"tenant":7}"#);
    site.feed(&row).exits(1).says("cannot be sent anew").says("tjnl accept");
    site.ok("tjnl accept");
    site.feed(&row).exits(0);
    site.ok("tjnl run --once");
    assert_eq!(summary(&site, "A"), [r#"c {"tenant":8}"#, r#"c {"tenant":7}"#]);
}

#[test]
fn a_key_that_is_written_wrongly_is_not_quoted() {
    for line in ["mask_key = 1234567890123456", "mask.mask_key = '1234567890123456'"] {
        let ran = site_with(line).run("tjnl run --once").exits(2).says("line 3");
        assert!(!ran.stderr.contains("12345"), "{}", ran.stderr);
    }
}
