//! A copy that somebody has changed.

use tjnl_model::Remedy;
use tjnl_model::stage::{Stage, Step};

use crate::rig::{Rig, table};

#[test]
fn drift_stops_the_whole_batch_until_the_table_is_sent_anew() {
    let (t, other) = (table("t", "id* bigint, v text"), table("other", "id* bigint, v text"));
    let cases = [
        ("DELETE FROM t", "u 1 b", "an update finds no row with id = 1 in table t"),
        ("DELETE FROM t", "d 1 ?", "a delete finds no row with id = 1"),
        ("INSERT INTO t VALUES (2, 'x')", "c 3 b; c 2 b", "an insert finds a row with id = 2"),
        ("INSERT INTO t VALUES (2, 'x')", "c 2 b; d 2 ?", "an insert finds a row with id = 2"),
        ("", "c 2 b; c 2 c", "an insert finds a row with id = 2"),
        ("DROP TABLE t", "u 1 b", "table t is gone"),
        ("ALTER TABLE t DROP COLUMN v", "u 1 b", "lacks the source's values of column v"),
    ];
    for (meddling, changes, words) in cases {
        let mut rig = Rig::new();
        rig.commit(&[(&t, "c 1 a"), (&other, "c 1 a")]);
        rig.apply();
        rig.execute(meddling);
        rig.send(&other, "u 1 b");
        rig.send(&t, changes);
        let resend = Remedy::ResendTable { queue: "Q".into(), table: "public.t".into() };
        assert_eq!(rig.stops(words).remedies(), [resend]);
        assert_eq!(rig.rows("other"), "1 a");

        rig.send(&t, "t; r 5 e");
        rig.send(&t, "u 5 f");
        rig.apply();
        assert_eq!([rig.rows("t"), rig.rows("other")], ["5 f", "1 b"], "{words}");
    }
}

#[test]
fn a_checkpoint_before_the_table_comes_anew_names_it_as_stale() {
    let (mut rig, t) = (Rig::new(), table("t", "id* bigint, v text"));
    rig.send(&t, "u 1 a");
    rig.queue.checkpoint("DAYEND", None);
    rig.send(&t, "c 2 b");
    rig.send(&t, "t; r 1 a; r 2 b");
    let goal = tjnl_model::Checkpoint::new("DAYEND", None).unwrap();
    let fault = rig.applier().unwrap().until(goal).unwrap().step().unwrap_err();
    assert!(fault.to_string().contains("with 1 table stale: public.t"), "{fault}");
    assert_eq!(rig.query("SELECT stale_tables FROM tjnl_position"), r#"["public.t"]"#);
    rig.apply();
    assert_eq!(rig.rows("t"), "1 a; 2 b");
    assert_eq!(rig.query("SELECT stale_tables, awaited_tables FROM tjnl_position"), "- -");
}

#[test]
fn a_run_that_ends_waits_for_its_last_input_before_it_fails() {
    let (mut rig, t) = (Rig::new(), table("t", "id* bigint, v text"));
    rig.send(&t, "u 1 a");
    let mut applier = rig.applier().unwrap().patient();
    assert_eq!(applier.step().unwrap(), Step::Idle);
    rig.send(&t, "t; r 1 a");
    applier.flush();
    assert_eq!(applier.step().unwrap(), Step::Progress);
    rig.send(&t, "d 2 ?");
    assert!(applier.step().unwrap_err().to_string().contains("drifted"));
}
