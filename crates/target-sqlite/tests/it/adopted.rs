//! Tables that were there before.

use tjnl_model::Remedy;

use crate::rig::{Rig, table};

const FAMILY: &str = "
    CREATE TABLE parent (id INTEGER PRIMARY KEY, v, mine DEFAULT 'new');
    CREATE TABLE child (id INTEGER PRIMARY KEY, parent REFERENCES parent ON DELETE CASCADE);
    CREATE TABLE toy (id INTEGER PRIMARY KEY, child REFERENCES child ON DELETE CASCADE);
    CREATE TABLE notes (parent REFERENCES parent ON DELETE CASCADE, note);";

#[test]
fn a_table_or_view_that_is_there_is_left_alone_until_it_is_adopted_with_the_right_key() {
    let (mut rig, t) = (Rig::new(), table("t", "id* bigint, v text"));
    rig.execute("CREATE TABLE T (id, v); INSERT INTO T VALUES (9, 'mine')");
    rig.commit(&[(&table("other", "id* bigint"), "c 1"), (&t, "t"), (&t, "r 1 a")]);
    assert_eq!(rig.stops("that tjnl did not make").remedies(), [Remedy::AdoptOption]);
    rig.settings.adopt = true;
    rig.stops("another primary key than the source's; make that (id)");
    assert_eq!(rig.query("SELECT name FROM sqlite_schema"), "T");
    assert_eq!(rig.rows("t"), "9 mine");
}

#[test]
fn rows_that_are_sent_anew_keep_their_other_columns_and_their_referrers() {
    let mut rig = Rig::adopting(FAMILY);
    rig.execute(
        "INSERT INTO parent VALUES (1, 'old', 'kept'), (2, 'gone', 'x'); INSERT INTO notes VALUES (1, 'n')",
    );
    let (parent, child) =
        (table("parent", "id* bigint, v text"), table("child", "id* bigint, parent bigint"));
    rig.commit(&[
        (&child, "t"),
        (&child, "r 7 3"),
        (&parent, "t"),
        (&parent, "r 1 a"),
        (&parent, "r 3 b"),
    ]);
    rig.send(&parent, "d 1 ?; c 1 c");
    rig.apply();
    assert_eq!(
        ["parent", "child", "notes"].map(|it| rig.rows(it)),
        ["1 c kept; 3 b new", "7 3", "1 n"]
    );
}

#[test]
fn cascades_and_changed_keys_are_no_drift_and_a_broken_foreign_key_is_refused() {
    let mut rig = Rig::adopting(FAMILY);
    let (parent, child) =
        (table("parent", "id* bigint, v text"), table("child", "id* bigint, parent bigint"));
    let toy = table("toy", "id* bigint, child bigint");
    rig.commit(&[
        (&parent, "c 1 a"),
        (&parent, "c 2 b"),
        (&child, "c 1 1"),
        (&child, "c 2 2"),
        (&toy, "c 1 1"),
    ]);
    rig.commit(&[(&parent, "d 1 ?"), (&child, "d 1 ?"), (&toy, "d 1 ?")]);
    rig.commit(&[(&parent, "d 2 ?"), (&parent, "c 5 b"), (&child, "u 2 5")]);
    rig.apply();
    assert_eq!(["parent", "child", "toy"].map(|it| rig.rows(it)), ["5 b new", "2 5", ""]);
    rig.send(&child, "c 3 99");
    rig.stops("FOREIGN KEY constraint failed");
    rig.send(&parent, "c 99 late");
    rig.apply();
    assert_eq!(rig.rows("child"), "2 5; 3 99");
}

#[test]
fn unique_indexes_and_triggers_get_each_change_in_order() {
    let mut rig = Rig::adopting(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v UNIQUE ON CONFLICT REPLACE);
         CREATE TABLE rates (id INTEGER PRIMARY KEY, rate);
         CREATE TABLE audit (v, rate);
         CREATE TRIGGER log AFTER UPDATE ON t BEGIN INSERT INTO audit SELECT new.v, rate FROM rates; END",
    );
    let (t, rates) = (table("t", "id* bigint, v text"), table("rates", "id* bigint, rate bigint"));
    rig.send(&rates, "c 1 10");
    rig.send(&t, "c 1 a; c 2 b; u 1 spare; u 2 a");
    rig.send(&rates, "u 1 20");
    rig.send(&t, "u 1 b; d 2 ?; c 3 a");
    rig.apply();
    assert_eq!(rig.rows("t"), "1 b; 3 a");
    assert_eq!(rig.query("SELECT * FROM audit"), "spare 10; a 10; b 20");
    rig.send(&t, "c 4 a");
    rig.stops("refuses the row with id = 4: UNIQUE constraint failed");
}

#[test]
fn a_new_row_does_not_inherit_the_other_columns_of_a_deleted_one() {
    let mut rig = Rig::adopting(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v, mine DEFAULT 'new'); INSERT INTO t VALUES (1, 'a', 'old')",
    );
    let t = table("t", "id* bigint, v text");
    rig.send(&t, "d 1 ?");
    rig.send(&t, "c 1 b");
    rig.apply();
    assert_eq!(rig.rows("t"), "1 b new");
}
