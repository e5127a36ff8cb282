//! The target's foreign keys hold at each commit, and act only where the source leaves that to them.

use tjnl_model::Table;
use tjnl_testkit::destination_contract::{CASCADES, mysql_table};

use crate::rig::{Rig, on_both};

/// Parents 1 and 2, each with a child whose foreign key ends in `reference`.
fn family(rig: &Rig, reference: &str) -> (Rig, Table, Table) {
    let mut rig = rig.fresh();
    rig.adopt(&format!(
        "CREATE TABLE p (id int PRIMARY KEY, u int UNIQUE);
         CREATE TABLE c (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES {reference})"
    ));
    let (p, c) =
        (mysql_table("p", "id* bigint, u bigint"), mysql_table("c", "id* bigint, up bigint"));
    rig.queue.script(&[(&c, "t; r 10 1; r 20 2"), (&p, "t; r 1 1; r 2 2")]);
    rig.apply();
    (rig, p, c)
}

#[test]
fn a_foreign_key_may_be_broken_until_the_commit_and_its_action_changes_no_row() {
    on_both(|rig| {
        let (mut rig, p, c) = family(&rig, "p (u) ON DELETE CASCADE ON UPDATE CASCADE");
        rig.queue.script(&[(&c, "c 30 3"), (&p, "c 3 3; d 1 ?"), (&c, "d 10 ?")]);
        rig.apply();
        assert_eq!([rig.rows("p"), rig.rows("c")], ["2 2; 3 3", "20 2; 30 3"]);
        rig.send(&p, "u 2 9");
        rig.stops("would change rows of table c");
        rig.send(&p, "t; r 2 9; r 3 3");
        rig.stops("a row of table c would refer to none of table p");
        rig.send(&c, "t; r 20 9");
        rig.apply();
        rig.send(&p, "d 2 ?");
        rig.stops("would change rows of table c");
        assert_eq!([rig.rows("p"), rig.rows("c")], ["2 9; 3 3", "20 9"]);
    });
}

#[test]
fn under_cascades_each_delete_and_update_acts_in_the_order_of_the_source() {
    on_both(|rig| {
        for case in CASCADES {
            let mut rig = rig.fresh();
            rig.adopt(&case.tables());
            rig.settings.cascades = true;
            case.send(&mut rig.queue);
            case.check(rig.try_apply().map(|()| rig.rows("c")).map_err(|it| it.to_string()));
        }
    });
}

#[test]
fn what_may_be_a_change_of_key_is_mended_by_both_tables_sent_anew() {
    on_both(|rig| {
        let (mut rig, p, c) = family(&rig, "p (id) ON DELETE CASCADE ON UPDATE CASCADE");
        rig.settings.cascades = true;
        rig.send(&p, "d 1 1; c 5 1");
        rig.stops("In one snapshot with the tables that refer to it");
        rig.queue.script(&[(&c, "t; r 10 5; r 20 2"), (&p, "t; r 5 1; r 2 2")]);
        rig.apply();
        assert_eq!([rig.rows("p"), rig.rows("c")], ["2 2; 5 1", "10 5; 20 2"]);
    });
}
