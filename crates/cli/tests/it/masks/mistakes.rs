//! A bad rule is an error at start-up that names its line.

use super::shop::{Kind, Shop};
use super::{KEY, reader};
use crate::harness::{Running, Site};

const T: &str = "CREATE TABLE t (id int PRIMARY KEY, n int, v text)";

#[test]
fn a_rule_that_cannot_be_read_names_its_line() {
    for (rule, words) in [
        ("mask = { v = 'md5' }", "is not a mask"),
        ("mask = { v = 'last:0' }", "is not a mask"),
        ("mask = { t.v = 4 }", "the mask of \"t.v\""),
        ("mask = { v = 'hash' }", "needs a key"),
        ("mask_key = ''", "too short"),
        ("mask_key = 'hunter2'", "too short"),
        ("mask_key = '$ANALYTICS_MASK_KEY'", "put its name in braces"),
        ("columns = { t = [] }", "lists nothing"),
        ("rows = { t = {} }", "is empty"),
        ("rows = { t = { n = [] } }", "no row would pass"),
        ("rows = { t = { 'n*' = 1 } }", "has a *"),
        ("rows = { t = { n = 0.12345678901234567 } }", "in quotes"),
        ("rows = { public.t = { n = 1 } }", "\"public.t\" in quotes"),
    ] {
        let site = Site::with_config(&format!("source = 'feed:'\n[capture.main]\n\n{rule}\n"));
        let ran = site.run("tjnl status").exits(2).says("line 4: ").says(words);
        assert!(!ran.stderr.contains("hunter2"));
    }
}

#[test]
fn a_rule_that_does_not_fit_the_tables_names_its_line() {
    for (rule, words) in [
        ("mask = { 't.w' = 'null' }", "\"t.w\" in mask matches no column"),
        ("mask = { id = 'last:2' }", "part of the key"),
        ("columns = { tt = ['id'] }", "\"tt.id\" in columns matches no column"),
        ("columns = { t = ['v'] }", "part of the key"),
        ("rows = { t = { m = 1 } }", "\"t.m\" in rows matches no column"),
        ("rows = { t = { n = [1, 'x'] } }", "give a whole number"),
    ] {
        for kind in [Kind::Sqlite, Kind::Postgres] {
            let ran = Shop::new(kind, T, &reader("A", rule)).site.run("tjnl init --mend");
            assert_ne!(ran.says("line 3: ").says(words).status, Some(0));
        }
    }
}

#[test]
fn only_what_masks_needs_the_key() {
    let fixed = "[capture.a]\nmask_key = '${MASK_KEY}'\nmask = { id = 'hash', v = 'last:4' }\n\
                 [[distribute]]\nqueue = 'A'\nlayout = 'fixed'\n";
    let mut shop = Shop::new(Kind::Postgres, T, fixed);
    let with_key =
        |site: &Site, line, key| Running::start(site.command(line).env("MASK_KEY", key)).wait();
    shop.site
        .run("tjnl init")
        .exits(2)
        .says("line 3: the environment variable MASK_KEY is not set");
    with_key(&shop.site, "tjnl init", "").exits(2).says("line 3: mask_key is empty");
    assert!(!with_key(&shop.site, "tjnl init", KEY).exits(0).stderr.contains("t.id"));
    shop.sql("INSERT INTO t VALUES (1, 2, 'abcdefgh')");
    shop.site.run("tjnl run --once").exits(2).says("MASK_KEY is not set");
    with_key(&shop.site, "tjnl run --once", KEY).exits(0);
    shop.site.ok("tjnl status");
    let layout = shop.site.ok("tjnl layout A --as c").stdout;
    assert!(layout.contains("[64]") && layout.contains("[4]"), "{layout}");
    shop.site.ok("tjnl extract A --dir out --format jsonl");
    let line = shop.site.read(&shop.site.files("out", ".jsonl")[0]);
    assert!(line.contains(&super::hash(KEY, "1")) && line.contains("\"efgh\""), "{line}");
}
