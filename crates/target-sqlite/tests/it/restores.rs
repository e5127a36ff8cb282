//! A target that was restored from a backup, and what the queue retains.

use std::fs;
use std::sync::Arc;

use tjnl_extractor::RangeReader;
use tjnl_queue::Retention;

use crate::rig::{Rig, table};

const POSITION: &str =
    "SELECT batch, next_message, seq, checkpoint_id, at_checkpoint FROM tjnl_position";

/// A copy whose table `t` has had one row, and a backup of it.
fn backed_up() -> (Rig, Vec<u8>) {
    let mut rig = Rig::new();
    rig.queue.queues = rig.queue.queues.clone().retention(Retention::default());
    let queues = rig.queue.queues.clone();
    rig.settings.retained = Some(Arc::new(move || RangeReader::open(&queues, "Q")));
    rig.send(&table("t", "n bigint, v text"), "c 1 a");
    rig.apply();
    let backup = fs::read(rig.path()).unwrap();
    (rig, backup)
}

#[test]
fn it_comes_to_the_rows_and_the_position_that_it_had() {
    for ends_at_checkpoint in [false, true] {
        let ((mut rig, backup), t) = (backed_up(), table("t", "n bigint, v text"));
        rig.send(&t, "c 2 b");
        rig.queue.checkpoint("DAYEND", Some("monday"));
        rig.commit(&[(&t, "d 1 a"), (&table("new", "id* bigint, v text"), "c 7 x")]);
        if ends_at_checkpoint {
            rig.queue.checkpoint("DAYEND", Some("tuesday"));
        }
        rig.apply();
        let position = rig.query(POSITION);
        fs::write(rig.path(), &backup).unwrap();
        assert!(rig.applier().unwrap().has_mended_copy());
        assert_eq!(
            [rig.rows("t"), rig.rows("new"), rig.query(POSITION)],
            ["2 b", "7 x", &position]
        );
        assert!(!rig.applier().unwrap().has_mended_copy());
    }
}

#[test]
fn an_applier_that_is_open_catches_up_before_its_next_batch() {
    let ((mut rig, _), t) = (backed_up(), table("t", "n bigint, v text"));
    rig.execute("CREATE TABLE backup AS SELECT * FROM tjnl_position");
    let mut applier = rig.applier().unwrap();
    rig.send(&t, "c 2 b");
    applier.apply_batch().unwrap();
    rig.execute(
        "DELETE FROM t WHERE n = 2; DELETE FROM tjnl_position;
         INSERT INTO tjnl_position SELECT * FROM backup",
    );
    rig.send(&t, "c 3 c");
    assert_eq!(applier.apply_batch().unwrap().unwrap().batch, 3);
    assert_eq!(rig.rows("t"), "1 a; 2 b; 3 c");
}

#[test]
fn changes_that_gave_way_to_rows_sent_anew_do_so_again() {
    let ((mut rig, backup), u) = (backed_up(), table("u", "id* bigint, v text"));
    rig.send(&u, "c 1 a");
    rig.send(&u, "u 9 =");
    rig.stops("u");
    rig.send(&u, "t; r 1 a; r 9 z");
    rig.apply();
    fs::write(rig.path(), backup).unwrap();
    rig.apply();
    assert_eq!(rig.rows("u"), "1 a; 9 z");
}

#[test]
fn nothing_is_written_unless_what_is_retained_leads_exactly_to_the_queues_position() {
    type Mishap = fn(&mut Rig);
    let mishaps: [(Mishap, &str); 3] = [
        (
            |rig| rig.queue.queues.alter("Q", |a| a.retain_bytes = Some(1)).unwrap(),
            "no longer retains",
        ),
        (|rig| rig.execute("UPDATE tjnl_position SET seq = 0"), "does not lead"),
        (|rig| rig.execute("UPDATE tjnl_position SET queue_id = 'other'"), "follows another queue"),
    ];
    for (mishap, words) in mishaps {
        let (mut rig, backup) = backed_up();
        rig.send(&table("t", "n bigint, v text"), "c 2 b");
        rig.apply();
        fs::write(rig.path(), backup).unwrap();
        mishap(&mut rig);
        rig.stops(words);
        assert_eq!(rig.rows("t"), "1 a");
    }
}
