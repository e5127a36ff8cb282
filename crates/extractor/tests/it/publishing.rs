use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use sha2::{Digest, Sha256};
use tjnl_extractor::{History, Manifest, Resolve, Schedule, Target};
use tjnl_fs::{Access, Failure, Fs};
use tjnl_model::Remedy;
use tjnl_model::stage::{Clock, Stage, Step};
use tjnl_model::time::Timestamp;
use tjnl_queue::Message;

use crate::rig::Rig;

fn file(name: &str) -> Target {
    Target::File(name.into())
}

fn one_transaction() -> Rig {
    let mut rig = Rig::in_memory();
    rig.send(2, 2, 128, true);
    rig.commit();
    rig
}

/// A rig whose extraction to `target` died with an open intent, at the first operation after which
/// `path` does or does not exist. A second transaction has arrived since.
fn interrupted(target: &Target, path: &str, published: bool) -> (Rig, Vec<u8>) {
    let died = |at| {
        let rig = one_transaction();
        rig.fs.fail_after(at, Failure::Stop);
        rig.extractor().unwrap().extract(target).unwrap_err();
        rig.fs.heal();
        rig
    };
    let is_wanted = |rig: &Rig| {
        let state = rig.queues.status("Q").unwrap().consumer_state;
        History::parse(&state).unwrap().unsettled.is_some()
            && rig.fs.kind(path.as_ref()).unwrap().is_some() == published
    };
    let mut rig = (0..).map(died).find(is_wanted).unwrap();
    let first = rig.sent.clone();
    rig.send(1, 1, 128, true);
    rig.commit();
    (rig, first)
}

/// The number and the content of the next batch.
fn next(rig: &Rig, resolve: Option<Resolve>, target: &Target) -> (u64, Vec<u8>) {
    let extractor = rig.extractor().unwrap();
    let mut extractor = resolve.into_iter().fold(extractor, |e, resolve| e.resolve(resolve));
    let batch = extractor.extract(target).unwrap().unwrap();
    (batch.batch, rig.fs.read(&batch.path).unwrap())
}

#[test]
fn a_batch_is_its_records_and_its_manifest_describes_it() {
    let mut rig = one_transaction();
    rig.checkpoint("DAYEND", Some("7"));
    rig.commit();
    let batch = rig.extractor().unwrap().extract(&file("/day")).unwrap().unwrap();
    assert_eq!(rig.names("/"), ["day", "day.manifest.json"]);
    assert_eq!(rig.fs.read("/day".as_ref()).unwrap(), rig.sent);
    assert_eq!((batch.transactions, batch.records, batch.messages, batch.bytes), (1, 2, 4, 512));

    let manifest = Manifest::of(&rig.fs, "/day".as_ref()).unwrap().unwrap();
    assert_eq!(manifest.sha256, hex::encode(Sha256::digest(&rig.sent)));
    assert_eq!(manifest.layouts().unwrap(), [rig.layout]);
    assert_eq!(manifest.summary.path, Path::new("day"));
    assert_eq!(manifest.summary.checkpoint_id.as_deref(), Some("7"));
}

#[test]
fn a_matching_file_is_consumed_and_the_extraction_goes_on() {
    let (rig, first) = interrupted(&file("/a"), "/a", true);
    assert_eq!(next(&rig, None, &file("/b")), (2, rig.sent[first.len()..].to_vec()));
}

#[test]
fn a_temporary_file_is_published_as_that_same_batch_under_the_new_name() {
    let (rig, first) = interrupted(&file("/a"), "/a", false);
    assert!(rig.names("/").contains(&"a.SYSMQDMQD".to_owned()));
    assert_eq!(next(&rig, None, &file("/b")), (1, first));
    assert_eq!(rig.names("/"), ["b", "b.manifest.json"]);
}

#[test]
fn a_file_that_is_gone_or_changed_waits_for_the_operator() {
    for (resolve, replaced) in
        [(Resolve::Delivered, false), (Resolve::Redo, false), (Resolve::Redo, true)]
    {
        let (rig, first) = interrupted(&file("/a"), "/a", true);
        rig.take("/a".as_ref());
        if replaced {
            rig.fs.write("/a".as_ref(), b"something else", Access::Umask).unwrap();
        }
        let fault = rig.extractor().unwrap().extract(&file("/b")).unwrap_err();
        assert_eq!(fault.remedies(), [Remedy::ResolveAsDelivered, Remedy::ResolveAsUndelivered]);
        let expected = match resolve {
            Resolve::Delivered => (2, rig.sent[first.len()..].to_vec()),
            Resolve::Redo => (1, first),
        };
        assert_eq!(next(&rig, Some(resolve), &file("/b")), expected);
    }
}

#[test]
fn in_a_directory_a_batch_that_is_gone_was_taken_unless_the_staging_area_is_gone_too() {
    let (dir, path) = (Target::Dir("/out".into()), "/out/Q-0000000001.jnl");
    let (rig, _) = interrupted(&dir, path, true);
    rig.take(path.as_ref());
    assert_eq!(next(&rig, None, &dir).0, 2);

    let (rig, first) = interrupted(&dir, path, false);
    rig.fs.remove_all("/out".as_ref()).unwrap();
    assert!(rig.extractor().unwrap().extract(&dir).is_err());
    assert_eq!(next(&rig, Some(Resolve::Redo), &dir), (1, first));
}

#[test]
fn a_batch_whose_temporary_file_was_cleaned_up_does_not_count_as_published() {
    let (dir, path) = (Target::Dir("/out".into()), Path::new("/out/Q-0000000001.jnl"));
    let mut cleaned = 0;
    for (ending, at) in
        ["MQDMQD", ".jnl.SYSMQDMQD"].into_iter().flat_map(|e| (0..).take(80).map(move |at| (e, at)))
    {
        let rig = one_transaction();
        rig.fs.fail_after(at, Failure::Stop);
        let _ = rig.extractor().unwrap().extract(&dir);
        rig.fs.heal();
        if rig.fs.kind(path).unwrap().is_some() {
            continue;
        }
        for name in rig.names("/out/.staging").iter().filter(|name| name.ends_with(ending)) {
            rig.fs.remove(&Path::new("/out/.staging").join(name)).unwrap();
        }
        cleaned += usize::from(History::parse(&rig.state()).unwrap().unsettled.is_some());
        assert_eq!(next(&rig, Some(Resolve::Redo), &dir), (1, rig.sent.clone()), "operation {at}");
    }
    assert!(cleaned > 4);
}

#[test]
fn a_foreign_message_stops_extraction_after_what_lies_before_it() {
    let mut rig = one_transaction();
    rig.put(Message::new(b"put by hand"));
    rig.commit();
    assert_eq!(next(&rig, None, &file("/a")).1, rig.sent);
    let fault = rig.extractor().unwrap().extract(&file("/b")).unwrap_err();
    assert!(fault.to_string().contains("message 5"), "{fault}");
}

#[test]
fn a_schedule_waits_for_its_interval_but_not_at_a_checkpoint() {
    struct Seconds(AtomicI64);
    impl Clock for Seconds {
        fn now(&self) -> Timestamp {
            Timestamp::new(self.0.load(Ordering::SeqCst), 0).unwrap()
        }
    }
    let (mut rig, clock) = (one_transaction(), Arc::new(Seconds(AtomicI64::new(0))));
    let every = Duration::from_secs(60);
    let mut schedule = Schedule::new(rig.extractor().unwrap(), "/out".into(), every, clock.clone());
    let mut at = |second| {
        clock.0.store(second, Ordering::SeqCst);
        schedule.step().unwrap()
    };
    assert_eq!([at(59), at(60), at(200)], [Step::Idle, Step::Progress, Step::Idle]);
    rig.checkpoint("A", None);
    rig.checkpoint("B", None);
    rig.send(1, 1, 128, true);
    rig.commit();
    assert_eq!([at(201), at(201), at(202)], [Step::Progress, Step::Progress, Step::Idle]);
}
