//! Rules that are edited while the source still holds rows under earlier names.

use super::shop::{Kind, Shop, sorted};
use super::{assert_nowhere, reader};

const T: &str = "CREATE TABLE t (id int PRIMARY KEY, tenant int, v text, n int);
    INSERT INTO t VALUES (1, 7, NULL, 8)";
const TABLES: [(&str, &[&str]); 1] = [("t", &["id"])];

#[test]
fn rows_of_a_column_that_is_dropped_with_its_mask_stay_hidden_and_the_name_can_come_back() {
    let mut shop = Shop::start(Kind::Postgres, T, &reader("A", "mask.'t.v' = 'null'"));
    shop.sql("INSERT INTO t VALUES (2, 8, 'SECRET', 0)");
    shop.sql("ALTER TABLE t ADD w text; UPDATE t SET w = v; ALTER TABLE t DROP v");
    shop.configure(&reader("A", "mask.'t.w' = 'null'"));
    shop.site.ok("tjnl run --once");
    assert_nowhere(&shop.site.path(""), &["SECRET"]);
    assert_eq!(shop.replayed("A", &TABLES).len(), 2);

    shop.sql("ALTER TABLE t ADD v text; UPDATE t SET w = NULL, v = 'plain'");
    shop.sql("ALTER TABLE t ADD later int");
    shop.site.ok("tjnl run --once");
    assert!(shop.replayed("A", &TABLES).iter().all(|row| row.contains("plain")));
}

#[test]
fn a_first_mask_covers_the_rows_that_were_logged_under_the_columns_earlier_name() {
    let mut shop = Shop::start(Kind::Sqlite, T, &reader("A", ""));
    shop.sql("ALTER TABLE t RENAME COLUMN v TO w; INSERT INTO t VALUES (2, 8, 'SECRET', 0)");
    shop.configure(&reader("A", "mask.'t.w' = 'null'"));
    shop.site.ok("tjnl run --once");
    [".tjnl", "out"].iter().for_each(|dir| assert_nowhere(&shop.site.path(dir), &["SECRET"]));
    assert_eq!(shop.replayed("A", &TABLES).len(), 2);
}

#[test]
fn a_filter_can_follow_its_column_to_a_name_that_another_had() {
    let mut shop = Shop::start(Kind::Postgres, T, &reader("A", "rows.t.tenant = 7"));
    shop.sql("INSERT INTO t VALUES (2, 8, 'SECRET', 7), (3, 7, NULL, 0)");
    shop.sql("ALTER TABLE t RENAME tenant TO x; ALTER TABLE t RENAME n TO tenant; ALTER TABLE t RENAME x TO n");
    shop.configure(&reader("A", "rows.t.n = 7"));
    shop.site.ok("tjnl run --once");
    let expected = sorted(shop.rows("t WHERE n = 7", &["id", "tenant", "v", "n"]));
    assert_eq!(expected.len(), 2);
    assert_eq!(shop.replayed("A", &TABLES), expected);
    assert_nowhere(&shop.site.path(""), &["SECRET"]);
}

#[test]
fn a_key_with_no_type_is_not_hashed() {
    let rules = format!("mask_key = '{}'\nmask.'t.id' = 'hash'", super::KEY);
    let shop = Shop::new(Kind::Sqlite, "CREATE TABLE t (id PRIMARY KEY)", &reader("A", &rules));
    shop.site.run("tjnl init --snapshot").exits(2).says("give the column a type");
}

#[test]
fn the_snapshot_that_a_new_filter_needs_cannot_be_cancelled() {
    let mut shop = Shop::start(Kind::Postgres, T, &reader("A", "rows.t.tenant = 7"));
    shop.sql("INSERT INTO t VALUES (2, 8, NULL, 0)");
    shop.site.ok("tjnl run --once");
    shop.configure(&reader("A", "rows.t.tenant = 8\nmask.'t.typo' = 'null'"));
    let run = shop.site.spawn("tjnl run");
    crate::harness::eventually("capture holds", || run.stderr().contains("matches no column"));
    run.signal(rustix::process::Signal::TERM);
    shop.site.ok("tjnl snapshot --cancel");
    shop.configure(&reader("A", "rows.t.tenant = 8"));
    shop.site.ok("tjnl run --once");
    let expected = sorted(shop.rows("t WHERE tenant = 8", &["id", "tenant", "v", "n"]));
    assert_eq!(shop.replayed("A", &TABLES), expected);
}
