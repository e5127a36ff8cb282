//! Asking again for a checkpoint that was passed long ago.

use std::sync::mpsc;

use serde_json::{Value, json};
use tjnl_extractor::{Listed, Target, Until};
use tjnl_model::Checkpoint;
use tjnl_model::stage::{Stage, Step};

use crate::rig::Rig;

/// The ids that the listed batches end at, and whether the goal was reached.
fn until(rig: &Rig, id: &str) -> (Vec<String>, bool) {
    let (goal, (sender, listed)) = (Checkpoint::new("X", Some(id)).unwrap(), mpsc::channel());
    let observer = move |batch| sender.send(batch).unwrap();
    let mut until = Until::new(rig.extractor().unwrap(), "/out".as_ref(), goal, observer).unwrap();
    while until.step().unwrap() == Step::Progress {}
    let id = |listed| match listed {
        Listed::Batch(batch) => batch.checkpoint_id.unwrap(),
        moved => panic!("{moved:?}"),
    };
    (listed.try_iter().map(id).collect(), until.caught_up() == Some(true))
}

fn issue(rig: &mut Rig, id: &str) {
    rig.checkpoint("X", Some(id));
    rig.commit();
}

/// A queue that has passed the even ids from 2 to 2000, and so remembers all that it can.
fn at_its_limit(version: u32) -> Rig {
    let rig = Rig::in_memory();
    let passed = |n: u64| json!({"name": "X", "id": (2 * n).to_string(), "first": n, "last": n});
    let passed: Value = (1..=1000).map(passed).collect();
    let state = json!({"version": version, "batches": 1000, "records": 0, "continues": false, "passed": passed});
    rig.restore(state.to_string().as_bytes());
    rig
}

#[test]
fn a_forgotten_checkpoint_takes_nothing_of_a_later_period() {
    let mut rig = at_its_limit(2);
    for id in ["2002", "2004"] {
        issue(&mut rig, id);
        rig.extractor().unwrap().extract(&Target::Dir("/out".into())).unwrap();
    }
    issue(&mut rig, "2006");
    for id in ["2", "3", "4"] {
        assert_eq!(until(&rig, id), (vec![], false));
    }
    // One that only looks forgotten is served once it has arrived, and a new one need not have.
    issue(&mut rig, "3");
    assert_eq!(until(&rig, "3"), (vec!["2006".into(), "3".into()], true));
    issue(&mut rig, "2008");
    assert_eq!(until(&rig, "2010"), (vec!["2008".into()], false));
}

#[test]
fn a_first_version_that_is_full_may_have_forgotten_any() {
    let mut rig = at_its_limit(1);
    issue(&mut rig, "2002");
    assert_eq!(until(&rig, "0"), (vec![], false));
    assert_eq!(until(&rig, "2002"), (vec!["2002".into()], true));
}
