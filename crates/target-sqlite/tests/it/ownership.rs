//! What is the user's in a target is neither destroyed nor passed off as the source's.

use crate::rig::{Rig, table};

#[test]
fn a_table_that_took_the_place_of_a_copied_one_is_written_only_once_it_is_adopted() {
    let (mut rig, t) = (Rig::new(), table("t", "id* bigint, v text"));
    rig.send(&t, "c 1 a");
    rig.apply();
    rig.execute(
        "ALTER TABLE t RENAME TO old; CREATE TABLE t (id INTEGER PRIMARY KEY, v);
         INSERT INTO t VALUES (77, 'mine')",
    );
    rig.send(&t, "t; r 1 a");
    rig.stops("that tjnl did not make");
    assert_eq!(rig.rows("t"), "77 mine");
    rig.settings.adopt = true;
    rig.apply();
    assert_eq!(rig.rows("t"), "1 a");
}

#[test]
fn a_new_column_that_the_target_has_already_must_be_empty_there() {
    let mut rig = Rig::new();
    rig.send(&table("t", "id* bigint"), "c 1");
    rig.apply();
    rig.execute(
        "ALTER TABLE t ADD empty TEXT; ALTER TABLE t ADD note TEXT; UPDATE t SET note = 'mine'",
    );
    rig.send(&table("t", "id* bigint, empty text"), "c 2 x");
    rig.apply();
    let with_note = table("t", "id* bigint, empty text, note text");
    rig.send(&with_note, "c 3 y z");
    rig.stops("lacks the source's values of column note");
    rig.send(&with_note, "t; r 1 - -; r 2 x -; r 3 y z");
    rig.apply();
    assert_eq!(rig.rows("t"), "1 - -; 2 x -; 3 y z");
}
