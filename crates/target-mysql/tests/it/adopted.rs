//! Tables that the user has made, with all that the server would do to their rows.

use tjnl_model::Operation;
use tjnl_model::Value::{Int, Null, Text, Unchanged};

use crate::rig::{on_both, table};
use crate::values::instant;

#[test]
fn the_server_adds_nothing_to_the_values_of_the_source() {
    on_both(|mut rig| {
        rig.adopt(
            "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, n int, twice int AS (2 * n),
                 at timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
                 mine varchar(9) DEFAULT 'new');
             INSERT INTO t (id, n, mine) VALUES (1, 0, 'ours'), (9, 0, 'gone')",
        );
        let (t, at) = (
            table("t", "id* bigint, n bigint, twice bigint, at timestamptz"),
            instant("2001-02-03 04:05:06"),
        );
        let row = |id, n, twice, at| [Int(id), Int(n), Int(twice), at];
        let snapshot = [row(0, 1, 2, at), row(1, 1, 2, at)];
        let [zero, one] = snapshot.each_ref().map(|row| (&t, Operation::Snapshot, &row[..]));
        rig.queue.commit(&[(&t, Operation::Truncate, &[]), zero, one]);
        rig.apply();
        rig.put(&t, Operation::Update, &[&row(0, 2, 4, Unchanged), &row(1, 3, 6, Unchanged)]);
        rig.apply();
        rig.put(&t, Operation::Update, &[&row(1, 4, 8, at)]);
        rig.apply();
        assert_eq!(rig.rows("t"), "0 2 4 2001-02-03 04:05:06 new; 1 4 8 2001-02-03 04:05:06 ours");

        rig.put(&t, Operation::Insert, &[&row(2, 1, 2, at), &row(3, 1, 3, at)]);
        rig.stops("column twice of table t cannot hold the value of the row with id = 3 exactly");
        rig.execute("ALTER TABLE t DROP twice, ADD twice int");
        rig.put(&t, Operation::Insert, &[&[Int(4), Null, Null, Null]]);
        rig.stops(
            "column at of table t cannot hold the value of the row with id = 4 exactly: it is NULL",
        );
    });
}

#[test]
fn triggers_and_unique_indexes_see_the_order_of_the_source_and_new_columns_are_added() {
    on_both(|mut rig| {
        rig.adopt(
            "CREATE TABLE t (k text, place int UNIQUE, old int, PRIMARY KEY (k(5))); CREATE TABLE audit (n serial, place int);
             CREATE TRIGGER audit AFTER UPDATE ON t FOR EACH ROW INSERT INTO audit (place) VALUES (NEW.place)",
        );
        let t = table("t", "k* text, place bigint, old bigint");
        rig.send(&t, "c a 1 7; c b 2 7; u a 9 7; u b 1 7; u a 2 7");
        rig.send(&table("t", "k* text, place bigint, new text"), "c c 3 x");
        rig.apply();
        assert_eq!(
            [rig.rows("t"), rig.query("SELECT place FROM audit ORDER BY n")],
            ["a 2 7 -; b 1 7 -; c 3 - x", "9; 1; 2"]
        );
        assert_eq!(
            rig.definition("t"),
            "k text; place int; old int; new longtext; place place; PRIMARY k"
        );
    });
}

#[test]
fn only_a_table_of_innodb_that_may_be_adopted_is_written() {
    on_both(|mut rig| {
        rig.execute("CREATE TABLE t (id int PRIMARY KEY, n int) ENGINE = MyISAM");
        rig.put(&table("t", "id* bigint, n text"), Operation::Insert, &[&[Int(1), Null]]);
        rig.mend("has the engine MyISAM");
        rig.stops("that tjnl did not make");
        rig.adopt("RENAME TABLE t TO u; CREATE VIEW t AS SELECT * FROM u");
        rig.stops("is a view");
        rig.execute("DROP VIEW t; RENAME TABLE u TO t");
        rig.apply();
        rig.put(&table("t", "id* bigint, n text"), Operation::Insert, &[&[Int(2), Text("007")]]);
        rig.stops("a column of type int");
    });
}
