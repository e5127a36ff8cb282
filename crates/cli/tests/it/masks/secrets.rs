//! No masked value, filtered row or key is on our disk or in a log, after renames and kills.

use rustix::process::Signal;

use super::shop::{Kind, Shop, sorted};
use super::{KEY, OTHER_KEY, assert_nowhere, hash, reader};
use crate::harness::{Ran, Running, eventually};

const SCHEMA: &str = "CREATE TABLE users (id int PRIMARY KEY, email text);
    CREATE TABLE cards (id int PRIMARY KEY, pin text);
    CREATE TABLE orders (id int PRIMARY KEY, tenant int, item text);
    INSERT INTO users VALUES (1, 'SECRET-first'); INSERT INTO cards VALUES (1, 'SECRET-pin');
    INSERT INTO orders VALUES (1, 7, 'tea'), (2, 8, 'SECRET-item')";
const SECRETS: [&str; 3] = ["SECRET", KEY, OTHER_KEY];

/// Two definitions that mask these columns in different ways, and have a list and a filter.
fn configuration(masked: &[&str], cards: &str, orders: &str) -> String {
    let definition = |name, key, mask| {
        let masks: String = masked.iter().map(|it| format!("mask.'{it}' = '{mask}'\n")).collect();
        let rest = format!("columns.{cards} = ['id']\nrows.{orders}.tenant = 7");
        reader(name, &format!("mask_key = '{key}'\n{masks}{rest}"))
    };
    definition("A", KEY, "hash") + &definition("B", OTHER_KEY, "last:2")
}

#[track_caller]
fn assert_discreet(shop: &Shop, Ran { stdout, stderr, .. }: Ran) {
    let Ran { stdout: status, stderr: more, .. } = shop.site.run("tjnl status --json");
    shop.site.write("printed", [stdout, stderr, status, more].concat());
    for path in ["printed", ".tjnl", "out"] {
        assert_nowhere(&shop.site.path(path), &SECRETS);
    }
}

/// Waits until capture holds with these words, and kills it.
#[track_caller]
fn kill_when_held(shop: &Shop, run: Running, words: &str) {
    eventually("capture holds", || run.stderr().contains("capture is held"));
    assert_discreet(shop, run.signal(Signal::KILL).says(words));
}

fn check(kind: Kind) {
    let mut shop = Shop::start(kind, SCHEMA, &configuration(&["users.email"], "cards", "orders"));
    let run = shop.site.spawn("tjnl run");
    shop.sql(
        "WITH RECURSIVE n(i) AS (SELECT 100 UNION ALL SELECT i + 1 FROM n WHERE i < 400)
         INSERT INTO users SELECT i, 'SECRET-' || i FROM n; DELETE FROM users WHERE id > 1",
    );
    assert_discreet(&shop, run.signal(Signal::KILL));

    // The old name keeps its mask beside the new.
    let run = shop.site.spawn("tjnl run");
    shop.sql("ALTER TABLE users RENAME email TO mail; INSERT INTO users VALUES (2, 'SECRET-2')");
    kill_when_held(&shop, run, "\"users.email\" in mask");
    shop.configure(&configuration(&["users.email", "users.mail"], "cards", "orders"));
    assert_discreet(&shop, shop.site.ok("tjnl run --once"));

    // Each rule is moved to the new name, while rows wait under the old.
    shop.sql(
        "INSERT INTO users VALUES (3, 'SECRET-3'); ALTER TABLE users RENAME mail TO address;
         UPDATE users SET address = 'SECRET-4' WHERE id = 1",
    );
    kill_when_held(&shop, shop.site.spawn("tjnl run"), "in mask");
    shop.configure(&configuration(&["users.address"], "cards", "orders"));
    assert_discreet(&shop, shop.site.ok("tjnl run --once"));

    shop.sql("UPDATE cards SET pin = 'SECRET-5'; ALTER TABLE cards RENAME TO plastic");
    kill_when_held(&shop, shop.site.spawn("tjnl run"), "in columns");
    shop.configure(&configuration(&["users.address"], "plastic", "orders"));
    assert_discreet(&shop, shop.site.ok("tjnl run --once"));

    shop.sql("INSERT INTO orders VALUES (3, 8, 'SECRET-6'), (4, 7, 'jam'); ALTER TABLE orders RENAME TO sales");
    kill_when_held(&shop, shop.site.spawn("tjnl run"), "\"orders.tenant\" in rows");
    shop.configure(&configuration(&["users.address"], "plastic", "sales"));
    assert_discreet(&shop, shop.site.ok("tjnl run --once"));

    let lines = crate::harness::json_lines(&super::output(&shop.site, "A"));
    let last_snapshot = |table: &str| {
        let own = lines.iter().rev().filter(|line| line["source"]["table"] == table);
        sorted(own.take_while(|line| line["op"] != "t").map(|line| line["after"].clone()))
    };
    let user = |(id, text)| serde_json::json!({"id": id, "address": hash(KEY, text)});
    let users = [(1, "SECRET-4"), (2, "SECRET-2"), (3, "SECRET-3")];
    assert_eq!(last_snapshot("users"), sorted(users.map(user)));
    assert_eq!(last_snapshot("plastic"), [r#"{"id":1}"#]);
    assert_eq!((last_snapshot("sales").len(), last_snapshot("orders").len()), (2, 0));
}

#[test]
fn nothing_hidden_is_stored_or_printed_from_sqlite() {
    check(Kind::Sqlite);
}

#[test]
fn nothing_hidden_is_stored_or_printed_from_postgres() {
    check(Kind::Postgres);
}

#[test]
fn a_definition_with_no_queue_keeps_rows_under_an_old_name_out_of_the_journal_too() {
    let masking = |column| format!("[capture.main]\nmask.'users.{column}' = 'null'");
    let mut shop =
        Shop::start(Kind::Sqlite, SCHEMA.split_once("INSERT").unwrap().0, &masking("email"));
    shop.sql("INSERT INTO users VALUES (2, 'SECRET-2'); ALTER TABLE users RENAME email TO mail");
    shop.configure(&masking("mail"));
    shop.site.ok("tjnl run --once");
    assert_nowhere(&shop.site.path(".tjnl"), &SECRETS);
}
