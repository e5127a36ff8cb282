//! A batch of one large transaction, which is begun before the queue has all of it.

use std::sync::Arc;
use std::time::Duration;

use tjnl_extractor::Schedule;
use tjnl_extractor::cut::Limits;
use tjnl_fs::Fs;
use tjnl_model::stage::{Stage, Step};
use tjnl_model::time::Timestamp;

use crate::rig::Rig;

const BATCH: &str = "/out/Q-0000000001.jnl";

fn schedule(rig: &Rig) -> Schedule {
    let limits = Limits::default().max_messages(200).unwrap().whole(true);
    let (every, clock) = (Duration::from_secs(60), Arc::new(Timestamp::default()));
    Schedule::new(rig.extractor().unwrap().limits(limits), "/out".into(), every, clock)
}

fn staged_bytes(rig: &Rig) -> u64 {
    let size = |name: &String| rig.fs.size_of(format!("/out/.staging/{name}").as_ref()).unwrap();
    rig.names("/out/.staging").iter().filter(|name| name.ends_with("MQDMQD")).map(size).sum()
}

/// The batch and its manifest. `between` runs each time that more of the transaction has come.
fn publish(mut between: impl FnMut(&Rig, &mut Schedule)) -> serde_json::Value {
    let mut rig = Rig::in_memory();
    let mut schedule = schedule(&rig);
    for _ in 0..3 {
        rig.send(100, 3, 2000, false);
        rig.commit();
        between(&rig, &mut schedule);
        assert_eq!(rig.names("/out"), [""; 0]);
    }
    rig.send(1, 1, 200, true);
    rig.checkpoint("DAYEND", None);
    rig.commit();
    assert_eq!(schedule.step().unwrap(), Step::Progress);
    assert!(rig.take(BATCH.as_ref()) == rig.sent);
    let manifest = rig.take(format!("{BATCH}.manifest.json").as_ref());
    let mut manifest: serde_json::Value = serde_json::from_slice(&manifest).unwrap();
    manifest["queue_id"].take();
    manifest
}

#[test]
fn it_shows_only_when_whole_and_is_the_same_as_one_that_is_written_at_once() {
    let mut written = 0;
    let early = publish(|rig, schedule| {
        assert_eq!([(); 2].map(|()| schedule.step().unwrap()), [Step::Progress, Step::Idle]);
        assert!(staged_bytes(rig) > std::mem::replace(&mut written, staged_bytes(rig)));
    });
    assert_eq!(early, publish(|_, _| ()));
}

#[test]
fn a_stage_that_stops_leaves_nothing_of_it() {
    let mut rig = Rig::in_memory();
    rig.send(300, 1, 2000, false);
    rig.commit();
    let mut stage = schedule(&rig);
    stage.step().unwrap();
    assert!(staged_bytes(&rig) > 0);
    drop(stage);
    assert_eq!(staged_bytes(&rig), 0);
    rig.send(1, 1, 200, true);
    rig.commit();
    schedule(&rig).step().unwrap();
    assert!(rig.take(BATCH.as_ref()) == rig.sent);
}
