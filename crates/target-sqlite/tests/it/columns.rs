//! A copy follows its source's columns and key.

use crate::rig::{Rig, fed_table, table};

const COLUMNS: &str = "SELECT name, type, pk FROM pragma_table_info('t')";

#[test]
fn columns_are_added_dropped_and_retyped_and_indexes_and_views_outlast_that() {
    let mut rig = Rig::new();
    rig.send(&table("t", "id* bigint, a bigint, b text"), "c 1 10 x");
    rig.apply();
    rig.execute("CREATE INDEX mine ON t (a); CREATE VIEW v AS SELECT id, a FROM t");
    rig.send(&table("t", "id* bigint, a bigint, c text"), "c 2 20 y");
    rig.send(&table("t", "id* bigint, a* text, c text"), "c 2 z z");
    rig.apply();
    assert_eq!(rig.query(COLUMNS), "id INTEGER 1; a TEXT 2; c TEXT 0");
    assert_eq!(rig.rows("t"), "1 10 -; 2 20 y; 2 z z");
    assert_eq!(rig.query("SELECT count(*) FROM v, sqlite_schema WHERE name = 'mine'"), "3");
}

#[test]
fn a_type_that_would_alter_values_waits_for_the_table_anew() {
    let (mut rig, numbers) = (Rig::new(), table("t", "id* bigint, a bigint"));
    rig.send(&table("t", "id* bigint, a text"), "c 1 1e3");
    rig.apply();
    rig.send(&numbers, "c 2 5");
    rig.stops("some values of column a would change");
    rig.send(&numbers, "t; r 1 3; r 2 5");
    rig.apply();
    assert_eq!(rig.rows("t"), "1 3; 2 5");
}

#[test]
fn a_feed_that_leaves_columns_out_drops_none() {
    let mut rig = Rig::new();
    rig.send(&fed_table("t", "a any, b any"), "c 1 x; c 1 ?");
    rig.apply();
    rig.send(&fed_table("t", "c any, a any"), "c y 2; d ? 1");
    rig.apply();
    assert_eq!(rig.rows("t"), "1 x -; 2 - y");

    // A transaction that began under the earlier declaration commits last.
    let earlier = fed_table("u", "id* bigint, a text");
    rig.send(&earlier, "c 1 a");
    rig.send(&fed_table("u", "id* bigint, a text, b text"), "u 1 a b");
    rig.send(&earlier, "u 1 c");
    rig.apply();
    assert_eq!(rig.rows("u"), "1 c b");

    // The same, where the earlier declaration has had no row before.
    let earlier = fed_table("v", "id* bigint, a text");
    rig.send(&fed_table("v", "id* bigint, a text, b text"), "c 2 a keep");
    rig.send(&earlier, "c 1 a");
    rig.apply();
    assert_eq!(rig.rows("v"), "1 a -; 2 a keep");
    rig.send(&earlier, "t; c 1 a");
    rig.apply();
    assert_eq!(rig.rows("v"), "1 a");
}

#[test]
fn an_adopted_table_keeps_a_dropped_column_and_its_old_values_are_never_passed_off_as_new() {
    let mut rig = Rig::adopting("CREATE TABLE t (id INTEGER PRIMARY KEY, a, b)");
    let whole = table("t", "id* bigint, a text, b text");
    rig.send(&whole, "c 1 a b");
    rig.send(&table("t", "id* bigint, a text"), "u 1 c");
    rig.apply();
    assert_eq!(rig.rows("t"), "1 c b");
    rig.send(&whole, "c 2 d e");
    rig.stops("lacks the source's values of column b");
    rig.send(&whole, "t; r 1 c -; r 2 d e");
    rig.apply();
    assert_eq!(rig.rows("t"), "1 c -; 2 d e");
}
