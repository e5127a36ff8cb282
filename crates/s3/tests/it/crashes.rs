//! Processes that die, or come back to life, at the worst moments.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use tjnl_extractor::{Fate, Intent, Resolve, Storage};
use tjnl_testkit::s3::{Mock, Request, TestBucket};

use crate::rig::{FIRST, Lines, ONE_FILE, Rig, TWO_FILES, impatient, numbers_in};

/// Takes each file away as soon as it appears, and does not wait for the manifest.
#[derive(Clone)]
struct Watcher {
    bucket: TestBucket,
    numbers: Arc<Mutex<Vec<i64>>>,
}

impl Watcher {
    fn take_all(&self) {
        let mut numbers = self.numbers.lock().unwrap();
        for key in self.bucket.keys("out/Q-") {
            if key.ends_with(".txt") {
                numbers.extend(numbers_in(&self.bucket.get(&key).unwrap()));
            }
            self.bucket.delete(&key);
        }
        numbers.sort_unstable();
    }
}

fn enters_ledger(request: &Request) -> bool {
    request.method == "PUT" && request.target.contains(".published/")
}

/// The process dies once so many of its requests have been carried out, without the last one's reply.
/// The next process has more rows, and another format.
fn die_after_each_request(format: Lines, next_format: Lines) {
    for lifetime in 1.. {
        let mut rig = Rig::with(&[1, 2]);
        let watcher = Watcher { bucket: rig.bucket.clone(), numbers: Arc::default() };
        let (requests, port) = (Arc::new(Mutex::new(0)), rig.bucket.port);
        let counted = requests.clone();
        let proxy = Mock::start(move |request| {
            let mut count = counted.lock().unwrap();
            *count += 1;
            let reply = if *count <= lifetime { request.forward(port) } else { Vec::new() };
            if *count < lifetime { reply } else { Vec::new() }
        });
        let _ = rig.drain(impatient(proxy.port()), format);
        let has_died = std::mem::replace(&mut *requests.lock().unwrap(), 1_000) >= lifetime;
        watcher.take_all();
        rig.insert(&[3]);
        rig.drain(rig.direct(), next_format).unwrap();
        watcher.take_all();
        assert_eq!(*watcher.numbers.lock().unwrap(), [1, 2, 3], "after {lifetime} requests");
        rig.assert_tidy();
        if !has_died {
            assert!(lifetime > 15, "only {lifetime} moments were tried");
            return;
        }
    }
}

#[test]
fn one_file_arrives_once_whenever_the_process_dies() {
    die_after_each_request(ONE_FILE, TWO_FILES);
}

#[test]
fn several_files_arrive_once_whenever_the_process_dies() {
    die_after_each_request(TWO_FILES, ONE_FILE);
}

#[test]
fn nothing_appears_before_the_intent_and_the_manifest_comes_last() {
    let rig = Rig::with(&[1, 2]);
    let intent = rig.die_before(TWO_FILES, enters_ledger);
    assert_eq!(rig.published(), [""; 0]);
    let (order, port) = (Arc::new(Mutex::new(Vec::new())), rig.bucket.port);
    let seen = order.clone();
    let proxy = Mock::start(move |request| {
        if request.completes("") {
            assert_eq!(request.header("if-none-match"), "*");
            seen.lock().unwrap().push(request.completes("manifest.json"));
        }
        request.forward(port)
    });
    assert_eq!(impatient(proxy.port()).publisher().fate(&intent).unwrap(), Fate::Delivered);
    assert_eq!(
        (&order.lock().unwrap()[..], rig.numbers()),
        (&[false, false, true][..], vec![1, 2])
    );
}

#[test]
fn a_process_that_wakes_up_late_brings_nothing_back() {
    let mut rig = Rig::with(&[1, 2]);
    let intent = rig.die_before(TWO_FILES, enters_ledger);
    rig.insert(&[3]);
    rig.drain(rig.direct(), TWO_FILES).unwrap();
    let published = rig.published();
    rig.direct().publisher().commit(&intent).unwrap();
    assert_eq!((&rig.published(), rig.numbers()), (&published, vec![1, 2, 3]));

    published.iter().for_each(|key| rig.bucket.delete(key));
    rig.direct().publisher().commit(&intent).unwrap_err();
    assert_eq!(rig.published(), [""; 0]);
    rig.insert(&[4]);
    rig.drain(rig.direct(), TWO_FILES).unwrap();
    assert_eq!(rig.numbers(), [4]);
    rig.assert_tidy();
}

#[test]
fn a_batch_whose_uploads_were_aborted_before_it_began_to_appear_is_made_anew() {
    let mut rig = Rig::with(&[1]);
    rig.drain(rig.direct(), ONE_FILE).unwrap();
    rig.insert(&[2, 3]);
    rig.die_before(TWO_FILES, enters_ledger);
    rig.bucket.abort_uploads(|_| true);
    rig.insert(&[4]);
    let batches = rig.drain(rig.direct(), ONE_FILE).unwrap();
    assert_eq!(batches.iter().map(|batch| batch.records).collect::<Vec<_>>(), [2, 1]);
    assert_eq!(rig.numbers(), [1, 2, 3, 4]);
    rig.assert_tidy();
}

#[test]
fn a_batch_that_was_cut_off_and_cleaned_up_waits_for_the_operator_and_keeps_its_files() {
    let rig = Rig::with(&[1, 2]);
    rig.die_before(TWO_FILES, |request| request.completes("/1.txt"));
    // The request for the other file may have been given up, or be under way.
    rig.bucket.abort_uploads(|_| true);
    rig.bucket.put("out/Q-0000000001.set/0.txt", b"2\n");
    let fault = rig.drain(rig.direct(), TWO_FILES).unwrap_err().to_string();
    assert!(fault.contains("its uploads are gone too, so only you can tell"), "{fault}");

    let redo =
        |format| rig.extractor(rig.direct(), format).resolve(Resolve::Redo).extract(&rig.target());
    let fault = redo(ONE_FILE).unwrap_err().to_string();
    assert!(fault.contains("Q-0000000001.set/0.txt\" exists"), "{fault}");
    assert_eq!(rig.numbers(), [2]);
    redo(TWO_FILES).unwrap();
    assert_eq!(rig.numbers(), [1, 2]);
    rig.assert_tidy();
}

#[test]
fn an_old_witness_does_not_vouch_for_an_upload_that_is_gone() {
    let rig = Rig::with(&[1]);
    let intent = rig.die_before(ONE_FILE, |request| request.completes(".txt"));
    // As a lifecycle rule does, when it has yet to come to the witness.
    rig.bucket.abort_uploads(|key| key == FIRST);
    let mut json = serde_json::to_value(&intent).unwrap();
    json["witness"]["time"] = (json["witness"]["time"].as_u64().unwrap() - 24 * 3600).into();
    let fate = rig.fate(&serde_json::from_value(json).unwrap());
    assert!(matches!(fate, Fate::Unknown(_)), "{fate:?}");
    assert_eq!(rig.published(), [""; 0]);
}

#[test]
fn another_store_with_the_same_bucket_name_tells_nothing() {
    let rig = Rig::with(&[1]);
    let intent = rig.die_before(ONE_FILE, |request| request.completes(".txt"));
    let other = Rig::new();
    let json =
        serde_json::to_string(&intent).unwrap().replace(&rig.bucket.name, &other.bucket.name);
    let fate = other.fate(&serde_json::from_str(&json).unwrap());
    assert!(matches!(fate, Fate::Unknown(_)), "{fate:?}");
    assert_eq!(other.bucket.keys(""), [""; 0]);
}

#[test]
fn the_first_version_of_an_intent_is_still_carried_out() {
    let stored = include_str!("../fixtures/intent-1.json");
    let requests = Arc::new(AtomicUsize::new(0));
    let (completed, counted) = (Arc::new(Mutex::new(Vec::new())), requests.clone());
    let seen = completed.clone();
    let store = Mock::start(move |request| {
        counted.fetch_add(1, SeqCst);
        if request.completes("") {
            seen.lock().unwrap().push(request.target.split_once('?').unwrap().0.to_owned());
        }
        let body = "<Result><ETag>tag</ETag></Result>";
        let head = format!("HTTP/1.0 200 OK\r\netag: tag\r\ncontent-length: {}", body.len());
        format!("{head}\r\n\r\n{body}").into()
    });
    let commit = |json: &str| {
        impatient(store.port()).publisher().commit(&serde_json::from_str::<Intent>(json).unwrap())
    };
    let later = commit(&stored.replace("\"version\": 1", "\"version\": 2")).unwrap_err();
    assert!(later.to_string().contains("upgrade") && requests.load(SeqCst) == 0, "{later}");
    commit(stored).unwrap();
    let file = "/bucket/out/Q-0000000002.txt";
    assert_eq!(*completed.lock().unwrap(), [file, &format!("{file}.manifest.json")]);
}
