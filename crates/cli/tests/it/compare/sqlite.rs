use serde_json::json;

use super::{Pair, compare, differing};
use crate::harness::Site;
use tjnl_testkit::sqlite::Shell;

const SHOP: &str = "PRAGMA journal_mode = WAL;
    CREATE TABLE orders (id INTEGER PRIMARY KEY, total REAL, note);
    CREATE TABLE visits (page TEXT, n INTEGER);
    INSERT INTO orders VALUES (1, 9.5, 'a'), (2, 1, x'00'), (3, NULL, 5);
    INSERT INTO visits VALUES ('home', 1), ('home', 1), ('home', NULL);";

#[test]
fn one_altered_cell_one_missing_row_and_one_extra_row_are_found_in_a_million() {
    let site = Site::with_config(&super::config("sqlite:shop.db", "sqlite:copy.db", ""));
    let fill = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 999999)
                INSERT INTO t SELECT i, i % 97 FROM n;";
    let mut source = Shell::open(&site.path("shop.db"));
    source.run(&format!(
        "PRAGMA journal_mode = WAL; CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER); {fill}"
    ));
    // The rows go round tjnl, whose unoptimised build would take long to copy them.
    site.ok("tjnl init");
    source.run("INSERT INTO t VALUES (0, 0);");
    site.ok("tjnl run --once");
    Shell::open(&site.path("copy.db")).run(&format!(
        "{fill} UPDATE t SET n = -1 WHERE id = 777777; UPDATE t SET id = 2000000 WHERE id = 31337;"
    ));
    let table = &compare(&site, "", 1)["tables"][0];
    assert_eq!([&table["source_rows"], &table["copy_rows"]], [1_000_000; 2]);
    let expected = json!([
        {"kind": "missing", "key": {"id": 31337}, "columns": []},
        {"kind": "altered", "key": {"id": 777777}, "columns": ["n"]},
        {"kind": "extra", "key": {"id": 2000000}, "columns": []},
    ]);
    assert_eq!(table["differences"], expected);
}

#[test]
fn changes_that_wait_count_as_applied_and_the_target_is_left_alone() {
    let Pair { site, mut source, mut copy } = Pair::start(SHOP);
    source.run(
        "UPDATE orders SET id = id + 10; DELETE FROM visits WHERE n IS NULL;
         ALTER TABLE orders ADD COLUMN paid INTEGER DEFAULT 1; CREATE TABLE fresh (a); INSERT INTO fresh VALUES (1);",
    );
    let before = copy.run(".dump");
    let shown = site.ok("tjnl compare Q").stdout;
    assert!(shown.contains("counted as applied") && shown.contains("in 3 tables"), "{shown}");
    assert_eq!(copy.run(".dump"), before);
}

#[test]
fn differences_are_named_and_mended_although_the_applier_is_stuck() {
    let Pair { site, mut source, mut copy } = Pair::start(SHOP);
    copy.run(
        "DELETE FROM orders WHERE id = 1; UPDATE orders SET note = '5' WHERE id = 3;
         INSERT INTO visits VALUES ('home', 1);",
    );
    source.run("UPDATE orders SET total = 2 WHERE id = 1;");
    site.run("tjnl run --once").exits(1);
    let shown = site.run("tjnl compare Q").exits(1).stdout;
    for words in
        ["missing id = 1", "altered id = 3: note", r#"extra   page = "home", n = 1"#, "--mend"]
    {
        assert!(shown.contains(words), "{words:?} is not in {shown}");
    }
    assert_eq!(differing(&compare(&site, "--table vis*", 1)["tables"]), ["visits 0 1 0"]);
    site.run("tjnl compare Q --table nothing").exits(2).says("matches no table");

    let mended = compare(&site, "--mend", 0);
    assert_eq!(differing(&mended["mended"]), ["orders 1 0 1", "visits 0 1 0"]);
    let rows = "SELECT id, total, quote(note) FROM orders; SELECT * FROM visits ORDER BY n;";
    assert_eq!(copy.run(rows), source.run(rows));
    site.ok("tjnl run --once");
}

#[test]
fn missing_and_extra_tables_and_columns_are_found_and_mended() {
    let schema = format!("{SHOP} CREATE TABLE old (a); INSERT INTO old VALUES (1);");
    let Pair { site, mut source, mut copy } =
        Pair::with_capture(&schema, "on_table_change = 'notify'");
    copy.run("DROP TABLE visits; ALTER TABLE orders DROP COLUMN note; CREATE TABLE mine (a); INSERT INTO mine VALUES (1);");
    source.run("DROP TABLE old;");
    let found = compare(&site, "--mend", 0);
    assert_eq!(differing(&found["mended"]), ["old 0 1 0", "orders 0 0 3", "visits 3 0 0"]);
    assert_eq!(found["mended"][2]["problem"], "the target has no table visits");
    let counts = ["old", "mine", "visits", "orders WHERE note IS NOT NULL"]
        .map(|from| copy.run(&format!("SELECT count(*) FROM {from};")));
    assert_eq!(counts, ["0", "1", "3", "3"]);
}

#[test]
fn what_the_queue_does_not_receive_is_neither_compared_nor_shown() {
    let schema = format!("{SHOP} CREATE TABLE other (a); INSERT INTO other VALUES (1);");
    let capture = "tables = ['orders', 'visits']\nexclude_columns = ['note', 'page']\n\
                   [capture.more]\ntables = ['other', 'orders']";
    let Pair { site, mut source, mut copy } = Pair::with_capture(&schema, capture);
    let run = site.spawn("tjnl run");
    source.run("INSERT INTO other VALUES (2);");
    assert_eq!(compare(&site, "", 0)["tables"].as_array().unwrap().len(), 2);
    copy.run("DELETE FROM visits;");
    let shown = site.run("tjnl compare Q").exits(1).stdout;
    assert!(shown.contains("missing n = 1") && !shown.contains("home"), "{shown}");
    site.ok("tjnl compare Q --mend");
    drop(run);
}

#[test]
fn a_target_that_is_empty_or_was_restored_is_not_taken_for_the_copy() {
    let Pair { site, mut source, mut copy } = Pair::start(SHOP);
    site.run("tjnl compare Q --to sqlite:none.db").exits(1);
    assert!(!site.path("none.db").exists());
    copy.run(&format!("VACUUM INTO '{}';", site.path("old.db").display()));
    source.run("DELETE FROM orders;");
    site.ok("tjnl run --once");
    site.run("tjnl compare Q --to sqlite:old.db").exits(1).says("--restart");
}

#[test]
fn a_column_that_the_target_had_before_the_source_is_compared() {
    let Pair { site, mut source, mut copy } =
        Pair::with_capture(SHOP, "on_table_change = 'notify'");
    copy.run(
        "ALTER TABLE orders ADD COLUMN tag TEXT; UPDATE orders SET tag = 'mine' WHERE id < 3;",
    );
    // A change that waits, and lacks the column, does not take it from the copy.
    source.run("UPDATE orders SET total = 4 WHERE id = 3;");
    compare(&site, "", 0);
    source.run("ALTER TABLE orders ADD COLUMN tag TEXT;");
    assert_eq!(differing(&compare(&site, "--mend", 0)["mended"]), ["orders 0 0 2"]);
    assert_eq!(copy.run("SELECT count(tag) FROM orders;"), "0");
}

#[test]
fn mending_that_a_trigger_undoes_names_the_cause_in_every_table_that_it_reaches() {
    let Pair { site, mut copy, .. } = Pair::start(SHOP);
    copy.run(
        "DELETE FROM orders WHERE id = 1;
         CREATE TRIGGER stamp AFTER INSERT ON orders BEGIN
             UPDATE orders SET total = 0 WHERE id = new.id; DELETE FROM visits;
         END;",
    );
    let tables = &compare(&site, "--mend", 1)["tables"];
    assert_eq!(differing(tables), ["orders 0 0 1", "visits 3 0 0"]);
    for (at, words) in
        [(0, "sent anew; the likely cause is a trigger on it"), (1, "in step before")]
    {
        assert!(tables[at]["problem"].as_str().unwrap().contains(words), "{tables}");
    }
}
