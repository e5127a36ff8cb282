//! The commands of docs/warehouse.md, run as they are printed.

use super::{Pair, rows};
use crate::harness::Ran;
use crate::pages::{self, Terminal};

const PAGE: &str = include_str!("../../../../../docs/warehouse.md");

/// The blocks in this language, before the recipe for other warehouses and in it.
pub(super) fn blocks<const BEFORE: usize, const IN: usize>(
    language: &str,
) -> ([&'static str; BEFORE], [&'static str; IN]) {
    let of = |text| pages::blocks(text, language);
    let (guide, recipe) = PAGE.split_once("## Other warehouses").unwrap();
    (of(guide).try_into().unwrap(), of(recipe).try_into().unwrap())
}

impl Pair {
    pub(super) fn shell(&self, script: &str) -> Ran {
        let mut terminal = Terminal::new();
        for (name, url) in ["SHOP", "WAREHOUSE"].iter().zip(&self.urls) {
            terminal.set(name, url);
        }
        terminal.run(&self.site, script)
    }
}

#[test]
fn the_guide_makes_a_copy_mends_it_and_stops_it_at_a_checkpoint() {
    let ([make, compare, mend, job], [_, _]) = blocks("sh");
    let ([position], [_, _]) = blocks("sql");
    let mut pair =
        Pair::new("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)", "");
    pair.shell(make).exits(0);
    pair.shell(compare).exits(0);
    pair.target.batch_execute("UPDATE t SET n = 7").unwrap();
    assert!(pair.shell(compare).exits(1).stdout.contains("id = 1: n"));
    pair.shell(mend).exits(0);
    pair.agree_on("TABLE t");
    for n in [2, 3] {
        pair.source.batch_execute(&format!("UPDATE t SET n = {n}")).unwrap();
        pair.shell(job).exits(0);
        assert_eq!(rows(&mut pair.target, "TABLE t"), ["(1,2)"]);
    }
    let position = position.trim_end().trim_end_matches(';');
    assert_eq!(rows(&mut pair.target, position), ["(DAYEND,2026-01-31,t)"]);
}

#[test]
fn the_recipe_keeps_a_warehouse_table_equal_to_its_source() {
    let ([_, _, _, _], [setup, load]) = blocks("sh");
    let ([_], [tables, merge]) = blocks("sql");
    // A long note is stored out of line, and an update that leaves it alone does not repeat it.
    let schema = "CREATE TABLE orders (id bigint PRIMARY KEY, total numeric(12,2), note text);
        ALTER TABLE orders ALTER note SET STORAGE EXTERNAL;
        INSERT INTO orders VALUES (1, 1, repeat('a', 9000)), (2, 2, ''), (3, 3, NULL)";
    let mut pair = Pair::new(schema, "");
    pair.site.ok(&format!("tjnl init {} --snapshot --dir out --format csv", pair.urls[0]));
    pair.site.write("tables.sql", tables);
    pair.site.write("merge.sql", merge);
    pair.shell(setup).exits(0);
    for changes in [
        "UPDATE orders SET total = 9.5 WHERE id = 1",
        "UPDATE orders SET total = 'NaN' WHERE id = 1; UPDATE orders SET id = 4 WHERE id = 2;
         DELETE FROM orders WHERE id = 3; INSERT INTO orders VALUES (3, NULL, 'again'), (5, 5, 'x');
         DELETE FROM orders WHERE id = 5",
        "INSERT INTO orders VALUES (6, 6, 'gone'); TRUNCATE orders; INSERT INTO orders VALUES (7, 7, 'n')",
    ] {
        pair.change(changes);
        // Every earlier batch is loaded again each time, which must change nothing.
        pair.shell(load).exits(0);
        pair.agree_on("TABLE orders");
    }
    pair.target.batch_execute("UPDATE loaded SET first_queue = 'old', last_queue = 'old'").unwrap();
    assert_ne!(pair.shell(load).says("the_queue_is_not_rebuilt").status, Some(0));
    assert!(pair.shell("cat out/*/*.csv").stdout.contains(r#","[""note""]",,,"#));
}
