//! Replies that are lost, refusals that pass, and a store that falls silent.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tjnl_model::FaultKind;
use tjnl_testkit::Proxy;
use tjnl_testkit::s3::{Mock, Request, refusal, reply};

use crate::rig::{FIRST, ONE_FILE, Rig, TWO_FILES, impatient, numbers_in, storage};

/// A proxy that has `spoil` answer each request the first time that it is made.
fn spoiling_once(port: u16, spoil: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> Mock {
    let times = Mutex::new(HashMap::<_, u32>::new());
    Mock::start(move |request| {
        let key = (request.method.clone(), request.target.clone());
        let time = *times.lock().unwrap().entry(key).and_modify(|time| *time += 1).or_default();
        if time == 0 { spoil(&request) } else { request.forward(port) }
    })
}

#[track_caller]
fn assert_arrives_once(rig: &Rig, proxy: &Mock) {
    rig.drain(storage(proxy.port(), &[]), TWO_FILES).unwrap();
    assert_eq!((rig.numbers(), rig.published().len()), (vec![1, 2], 3));
    rig.assert_tidy();
}

#[test]
fn every_request_outlasts_the_loss_of_its_reply() {
    let rig = Rig::with(&[1, 2]);
    let port = rig.bucket.port;
    assert_arrives_once(&rig, &spoiling_once(port, move |it| (it.forward(port), Vec::new()).1));
}

#[test]
fn every_request_outlasts_a_500_that_hides_its_success() {
    let rig = Rig::with(&[1, 2]);
    let port = rig.bucket.port;
    let spoil = move |it: &Request| (it.forward(port), refusal(500, "InternalError")).1;
    assert_arrives_once(&rig, &spoiling_once(port, spoil));
}

#[test]
fn every_request_outlasts_a_409_and_a_503() {
    for (status, code) in [(409, "ConditionalRequestConflict"), (503, "SlowDown")] {
        let rig = Rig::with(&[1, 2]);
        assert_arrives_once(&rig, &spoiling_once(rig.bucket.port, move |_| refusal(status, code)));
    }
}

#[test]
fn a_completion_that_fails_after_its_200_is_not_taken_for_done() {
    let rig = Rig::with(&[1, 2]);
    let port = rig.bucket.port;
    let spoil = move |request: &Request| match request.completes("") {
        true => reply(200, "  \n<?xml version=\"1.0\"?><Error><Code>InternalError</Code></Error>"),
        false => request.forward(port),
    };
    assert_arrives_once(&rig, &spoiling_once(port, spoil));
}

#[test]
fn a_file_that_a_watcher_takes_while_the_reply_is_lost_does_not_come_again() {
    let rig = Rig::with(&[1, 2]);
    let (bucket, taken) = (rig.bucket.clone(), Arc::new(Mutex::new(Vec::new())));
    let numbers = taken.clone();
    let proxy = spoiling_once(bucket.port, move |request| {
        let reply = request.forward(bucket.port);
        if !request.completes(".txt") {
            return reply;
        }
        numbers.lock().unwrap().extend(numbers_in(&bucket.get(FIRST).unwrap()));
        bucket.delete(FIRST);
        Vec::new()
    });
    rig.drain(storage(proxy.port(), &[]), ONE_FILE).unwrap();
    assert_eq!((taken.lock().unwrap().clone(), rig.numbers()), (vec![1, 2], vec![]));
    rig.assert_tidy();
}

#[test]
fn an_upload_that_a_409_has_closed_is_not_taken_for_completed() {
    let rig = Rig::with(&[1]);
    let bucket = rig.bucket.clone();
    let proxy = spoiling_once(bucket.port, move |request| {
        if !request.completes(".txt") {
            return request.forward(bucket.port);
        }
        bucket.abort_uploads(|key| key == FIRST);
        refusal(409, "ConditionalRequestConflict")
    });
    rig.drain(storage(proxy.port(), &[]), ONE_FILE).unwrap_err();
    let fault = rig.drain(rig.direct(), ONE_FILE).unwrap_err();
    assert!(fault.to_string().contains("only you can tell"), "{fault}");
    assert_eq!((rig.published(), rig.queue.depth()), (vec![], 1));
}

#[test]
fn an_upload_that_only_ever_gets_409_is_made_anew() {
    let rig = Rig::with(&[1]);
    let (port, cursed) = (rig.bucket.port, OnceLock::new());
    let proxy = Mock::start(move |request| {
        let target = &request.target;
        match request.completes(".txt") && cursed.get_or_init(|| target.clone()) == target {
            true => refusal(409, "ConditionalRequestConflict"),
            false => request.forward(port),
        }
    });
    let fault = rig.drain(impatient(proxy.port()), ONE_FILE).unwrap_err();
    assert_eq!(fault.kind(), FaultKind::Transient);
    rig.drain(impatient(proxy.port()), ONE_FILE).unwrap();
    assert_eq!(rig.numbers(), [1]);
    rig.assert_tidy();
}

#[test]
fn an_upload_with_a_spoilt_part_is_made_anew_unless_a_watcher_has_had_the_file() {
    for (spoilt, is_taken) in [(".txt", false), (".manifest.json", false), (".manifest.json", true)]
    {
        let rig = Rig::with(&[1]);
        let (port, cursed) = (rig.bucket.port, OnceLock::new());
        let proxy = Mock::start(move |request| {
            let target = &request.target;
            match request.completes(spoilt) && cursed.get_or_init(|| target.clone()) == target {
                true => refusal(400, "InvalidPart"),
                false => request.forward(port),
            }
        });
        let fault = rig.drain(impatient(proxy.port()), ONE_FILE).unwrap_err();
        assert_eq!(fault.kind(), FaultKind::Transient);
        if is_taken {
            rig.bucket.delete(FIRST);
            let fault = rig.drain(impatient(proxy.port()), ONE_FILE).unwrap_err();
            assert!(fault.to_string().contains("only you can tell"), "{fault}");
        } else {
            rig.drain(impatient(proxy.port()), ONE_FILE).unwrap();
            assert_eq!(rig.numbers(), [1]);
            rig.assert_tidy();
        }
    }
}

#[test]
fn a_404_that_is_not_the_stores_own_is_no_proof_of_completion() {
    let rig = Rig::with(&[1]);
    let port = rig.bucket.port;
    let proxy = Mock::start(move |request| match request.completes(".txt") {
        true => reply(404, "<html>no such route</html>"),
        false => request.forward(port),
    });
    rig.drain(storage(proxy.port(), &[]), ONE_FILE).unwrap_err();
    assert_eq!((rig.published(), rig.queue.depth()), (vec![], 1));
    rig.drain(rig.direct(), ONE_FILE).unwrap();
    assert_eq!(rig.numbers(), [1]);
}

#[test]
fn a_store_that_is_down_busy_or_silent_is_a_transient_fault() {
    let rig = Rig::with(&[1]);
    let (busy, silent) = (Mock::start(|_| refusal(503, "SlowDown")), Proxy::start(rig.bucket.port));
    let hanging_up = Mock::start(|_| Vec::new());
    silent.stall_all();
    for (storage, words) in [
        (impatient(busy.port()), "it answers 503 SlowDown"),
        (impatient(hanging_up.port()), "check that the store is up"),
        (storage(silent.port(), &[]).timeout(Duration::from_millis(100)), "it does not answer"),
    ] {
        let fault = rig.drain(storage, ONE_FILE).unwrap_err();
        assert!(fault.to_string().contains(words), "{fault}");
        assert_eq!((fault.kind(), rig.queue.depth()), (FaultKind::Transient, 1));
    }
}

#[test]
fn a_stop_ends_the_wait_for_a_silent_store() {
    let rig = Rig::with(&[1]);
    let silent = Proxy::start(rig.bucket.port);
    silent.stall_all();
    let storage = storage(silent.port(), &[]).timeout(Duration::from_hours(1));
    let fault = rig.drain(storage.stopping_when(|| true), ONE_FILE);
    assert!(fault.unwrap_err().to_string().starts_with("stopped waiting"));
}
