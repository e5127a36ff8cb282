//! The actions of the target's foreign keys never change a row.

use tjnl_model::Table;
use tjnl_testkit::destination_contract::CASCADES;

use crate::rig::{Rig, table};

/// Parents 1 and 2, each with a child whose foreign key ends in `reference`.
fn family(reference: &str) -> (Rig, Table, Table) {
    let mut rig = Rig::adopting(&format!(
        "CREATE TABLE p (id INTEGER PRIMARY KEY, u UNIQUE);
         CREATE TABLE c (id INTEGER PRIMARY KEY, up REFERENCES {reference})"
    ));
    let (p, c) = (table("p", "id* bigint, u bigint"), table("c", "id* bigint, up bigint"));
    rig.commit(&[(&p, "c 1 1"), (&p, "c 2 2"), (&c, "c 10 1"), (&c, "c 20 2")]);
    rig.apply();
    (rig, p, c)
}

#[test]
fn a_change_that_would_set_off_an_action_stops() {
    let deletes = ["d 1 ?", "t", "t; r 2 2", "d 1 ?; c 5 1", "d 1 ?; d 2 ?; c 1 1; c 2 2"];
    let updates = ["u 1 9", "t; r 1 9; r 2 2"];
    for (reference, changes) in [
        ("P ON DELETE CASCADE", &deletes[..]),
        ("p (U) ON DELETE SET NULL", &deletes[..1]),
        ("p ON DELETE SET DEFAULT", &deletes[..1]),
        ("p (u) ON UPDATE CASCADE", &updates[..]),
    ] {
        for change in changes {
            let (mut rig, p, _) = family(reference);
            rig.send(&p, change);
            rig.stops(
                "would change rows of table c. In the target, define that foreign key with NO",
            );
            assert_eq!([rig.rows("p"), rig.rows("c")], ["1 1; 2 2", "10 1; 20 2"]);
        }
    }
}

#[test]
fn the_same_keys_without_actions_take_those_changes() {
    let (mut rig, p, c) = family("p (u)");
    rig.send(&p, "d 1 ?; c 5 1");
    rig.commit(&[(&p, "u 2 9"), (&c, "u 20 9")]);
    rig.apply();
    assert_eq!([rig.rows("p"), rig.rows("c")], ["2 9; 5 1", "10 1; 20 9"]);
}

#[test]
fn the_cascades_of_the_source_go_through_under_any_buffer() {
    for buffer_bytes in [1, 1 << 20] {
        let (mut rig, p, c) = family("p (u) ON DELETE CASCADE ON UPDATE CASCADE");
        rig.settings.buffer_bytes = buffer_bytes;
        rig.commit(&[(&p, "d 1 ?"), (&c, "d 10 ?"), (&p, "c 3 1"), (&p, "u 2 2"), (&p, "u 3 4")]);
        rig.apply();
        assert_eq!([rig.rows("p"), rig.rows("c")], ["2 2; 3 4", "20 2"]);
        rig.commit(&[(&p, "t"), (&p, "r 3 4"), (&c, "t"), (&c, "r 30 4")]);
        rig.apply();
        assert_eq!([rig.rows("p"), rig.rows("c")], ["3 4", "30 4"]);
    }
}

#[test]
fn the_actions_run_where_the_source_leaves_their_rows_out() {
    for case in CASCADES {
        let mut rig = Rig::adopting(&case.tables());
        rig.settings.cascades = true;
        case.send(&mut rig.queue);
        case.check(rig.try_apply().map(|()| rig.rows("c")).map_err(|it| it.to_string()));
    }
}

#[test]
fn where_the_actions_must_run_no_table_is_made_unless_tables_are_adopted() {
    let mut rig = Rig::new();
    rig.settings.cascades = true;
    CASCADES[0].send(&mut rig.queue);
    rig.stops("table p would be made with no foreign key");
}

#[test]
fn a_tree_is_deleted_from_its_leaves_and_never_beyond_what_the_source_deleted() {
    let mut rig =
        Rig::adopting("CREATE TABLE t (id INTEGER PRIMARY KEY, up REFERENCES t ON DELETE CASCADE)");
    let t = table("t", "id* bigint, up bigint");
    rig.send(&t, "c 1 1; c 2 1; c 3 2; c 4 -; c 5 4; c 6 -; c 7 6");
    rig.send(&t, "d 1 ?; d 2 ?; d 3 ?");
    rig.send(&t, "t; r 4 -; r 5 4");
    rig.apply();
    rig.send(&t, "d 4 ?");
    rig.stops("table t refuses the change to the row with id = 4");
    assert_eq!(rig.rows("t"), "4 -; 5 4");
}

#[test]
fn a_table_without_a_key_leaves_the_rows_of_the_user_until_they_are_removed() {
    for change in ["d 1", "t"] {
        let mut rig = Rig::adopting(
            "CREATE TABLE t (u UNIQUE); CREATE TABLE mine (u REFERENCES t (u) ON DELETE CASCADE);
             INSERT INTO t VALUES (1), (2); INSERT INTO mine VALUES (1)",
        );
        let t = table("t", "u bigint");
        rig.send(&t, "d 2");
        rig.apply();
        rig.send(&t, change);
        rig.stops("would change rows of table mine");
        rig.execute("DELETE FROM mine");
        rig.apply();
        assert_eq!(rig.query("SELECT * FROM t"), "");
    }
}
