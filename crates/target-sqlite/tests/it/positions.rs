//! The position in the target: exactly once, checkpoints, and targets that are out of step.

use std::fs;

use tjnl_apply::target::Access;
use tjnl_apply::{Applier, CopyState, Database};
use tjnl_extractor::Destination;
use tjnl_model::stage::{Stage, Step};
use tjnl_model::{Checkpoint, Fault, Remedy};
use tjnl_testkit::destination_contract::{Site, TestQueue, check_contract};

use crate::rig::{Rig, table};

impl Site for Rig {
    fn open(&self) -> Box<dyn Destination> {
        Box::new(Database::new(self.settings.clone()))
    }

    fn numbers(&self) -> Vec<i64> {
        match self.query("SELECT 1 FROM sqlite_schema WHERE name = 'numbers'").is_empty() {
            true => Vec::new(),
            false => self.query("SELECT n FROM numbers").split("; ").flat_map(str::parse).collect(),
        }
    }
}

#[test]
fn a_sqlite_file_keeps_the_contract() {
    check_contract(&|| Box::new(Rig::new()));
}

fn until(rig: &Rig, id: &str) -> Result<bool, Fault> {
    let mut applier = rig.applier()?.until(Checkpoint::new("DAYEND", Some(id))?)?;
    while applier.step()? == Step::Progress {}
    Ok(applier.caught_up() == Some(true))
}

#[test]
fn the_copy_stands_exactly_at_its_goal_and_a_report_can_read_that() {
    let (mut rig, t) = (Rig::new(), table("t", "id* bigint, v text"));
    let position = "SELECT checkpoint, checkpoint_id, at_checkpoint, seq FROM tjnl_position";
    rig.send(&t, "c 1 a");
    rig.queue.checkpoint("DAYEND", Some("monday"));
    rig.send(&t, "u 1 b");
    for (id, is_reached) in [("monday", true), ("monday", true), ("tuesday", false)] {
        assert_eq!(until(&rig, id).unwrap(), is_reached);
        assert_eq!([rig.rows("t"), rig.query(position)], ["1 a", "DAYEND monday 1 1"]);
    }
    rig.apply();
    assert_eq!(rig.query(position), "DAYEND monday 0 2");
    assert!(until(&rig, "monday").unwrap_err().to_string().contains("is past checkpoint"));
}

#[test]
fn a_restored_or_new_target_is_noticed_and_can_start_afresh() {
    for is_new in [false, true] {
        let (mut rig, t) = (Rig::new(), table("t", "id* bigint, v text"));
        rig.send(&t, "c 1 a");
        rig.apply();
        let backup = if is_new { Vec::new() } else { fs::read(rig.path()).unwrap() };
        rig.send(&t, "c 2 b");
        rig.apply();
        fs::write(rig.path(), backup).unwrap();
        let fault = rig.stops(if is_new { "another database" } else { "restored from a backup" });
        assert_eq!(fault.remedies(), [Remedy::RestartCopy { queue: "Q".into() }]);

        let restart =
            |rig: &Rig| Applier::restart(rig.queue.deliverer(), rig.settings.clone()).map(drop);
        if !is_new {
            assert!(
                restart(&rig)
                    .unwrap_err()
                    .to_string()
                    .contains("does not hold these tables anew: t")
            );
        }
        rig.send(&t, "u 2 c");
        rig.send(&t, "t; r 1 a; r 2 c");
        restart(&rig).unwrap();
        rig.apply();
        assert_eq!(rig.rows("t"), "1 a; 2 c");
    }
}

#[test]
fn a_file_that_is_replaced_under_an_applier_gets_no_batch_of_it() {
    let (mut rig, t) = (Rig::new(), table("t", "id* bigint, v text"));
    let mut applier = rig.applier().unwrap();
    rig.send(&t, "c 1 a");
    fs::remove_file(rig.path()).unwrap();
    assert!(applier.apply_batch().unwrap_err().to_string().contains("removed or replaced"));
    assert_eq!(rig.queue.depth(), 1);
}

#[test]
fn a_second_applier_cannot_write_the_same_copy_or_the_same_table() {
    let (mut rig, t) = (Rig::new(), table("t", "id* bigint, v text"));
    let mut second = TestQueue::default();
    let mut late = Applier::open(second.deliverer(), rig.settings.clone()).unwrap();
    rig.send(&t, "c 1 a");
    rig.apply();
    second.commit(&[(&t, tjnl_model::Operation::Truncate, &[])]);
    assert!(late.apply_batch().unwrap_err().to_string().contains("follows another queue"));
    drop(late);

    rig.queue = second;
    rig.settings.id.system = "OTHER".into();
    rig.settings.adopt = true;
    rig.stops("is written by queue Q of system SYS");
    assert_eq!(rig.rows("t"), "1 a");
}

#[test]
fn the_tables_of_version_1_are_read_and_gone_on_with_and_a_newer_version_is_refused() {
    let mut rig = Rig::new();
    rig.execute(include_str!("../fixtures/copy-1.sql"));
    let mut session = rig.settings.target.connect(Access::Read).unwrap();
    session.begin(None).unwrap();
    let state = CopyState::read(&mut *session, &rig.settings.id).unwrap().unwrap();
    drop(session);
    let (position, t) = (&state.position, table("t", "id* bigint, v text"));
    assert_eq!((position.batch, position.next_message, position.seq), (1, 3, 1));
    assert_eq!(position.checkpoint, Checkpoint::new("DAYEND", Some("monday")).ok());
    assert_eq!(position.stale_tables, ["public.u"]);
    assert_eq!(position.applied_time.unwrap().to_string(), "2026-01-31T23:59:00.25");
    assert_eq!(state.table("SYS", Some("public"), "t").unwrap().table.source, t);

    // The queue comes to the same point with another target, and the fixture takes on its random id.
    let mut elsewhere = Rig::new();
    elsewhere.send(&t, "c 1 a");
    elsewhere.queue.checkpoint("DAYEND", Some("monday"));
    elsewhere.apply();
    let id = elsewhere.query("SELECT queue_id FROM tjnl_position");
    rig.execute(&format!("UPDATE tjnl_position SET queue_id = '{id}'"));
    rig.queue = elsewhere.queue;
    rig.commit(&[(&t, "u 1 b"), (&table("u", "id* bigint"), "d 7")]);
    rig.apply();
    assert_eq!(rig.rows("t"), "1 b");

    rig.execute("UPDATE tjnl_position SET format_version = 2");
    rig.stops("newer tjnl");
}

#[test]
fn a_stored_open_intent_is_done_again_only_if_the_copy_lacks_its_batch() {
    for (copy, rows) in [(include_str!("../fixtures/copy-1.sql"), "1 a"), ("", "1 again")] {
        let mut rig = Rig::new();
        let id = rig.queue.queues.queue("Q").unwrap().id.to_string();
        let own = |stored: &str| stored.replace("0123456789ABCDEF0123456789ABCDEF", &id);
        rig.execute(&own(copy));
        rig.send(&table("t", "id* bigint, v text"), "c 1 again");
        rig.queue.checkpoint("DAYEND", Some("monday"));
        let state = own(include_str!("../fixtures/intent-2.json"));
        rig.queue.queues.consumer("Q").unwrap().acknowledge(1, state.as_bytes()).unwrap();
        rig.apply();
        assert_eq!((rig.rows("t").as_str(), rig.queue.depth()), (rows, 0));
    }
}
