//! What is refused: stores that overwrite, names that are taken, wrong buckets and wrong keys.

use std::path::Path;
use std::process::Command;
use std::sync::Barrier;

use tjnl_extractor::{Shelf, Target, verify};
use tjnl_fs::Kind;
use tjnl_model::FaultKind;
use tjnl_testkit::destination_contract::TestQueue;
use tjnl_testkit::s3::{KEY_ID, Mock, SECRET, Store, TestBucket, reply};

use crate::rig::{FIRST, ONE_FILE, Rig, TWO_FILES, impatient, storage};

fn in_first_bucket_of(store: &Store) -> Rig {
    let bucket = TestBucket { port: store.port(), name: "first".into() };
    let mut rig = Rig { bucket, queue: TestQueue::default() };
    rig.insert(&[1]);
    rig
}

#[test]
fn a_store_that_ignores_the_condition_is_refused() {
    let rclone = Store::rclone();
    let rig = in_first_bucket_of(&rclone);
    let fault = rig.drain(rig.direct(), ONE_FILE).unwrap_err();
    assert!(fault.to_string().contains("ignores `If-None-Match`"), "{fault}");
    assert_eq!((fault.kind(), rig.queue.depth()), (FaultKind::Failed, 1));
    assert_eq!(rig.bucket.keys(""), [""; 0]);
}

#[test]
fn a_store_that_heeds_the_condition_only_for_whole_objects_is_refused() {
    let rig = Rig::with(&[1]);
    let port = rig.bucket.port;
    let proxy = Mock::start(move |mut request| {
        if request.completes("") {
            request.headers.retain(|(name, _)| name != "if-none-match");
        }
        request.forward(port)
    });
    let fault = rig.drain(impatient(proxy.port()), ONE_FILE).unwrap_err();
    assert!(fault.to_string().contains("ignores `If-None-Match`"), "{fault}");
    assert_eq!((rig.bucket.keys(""), rig.bucket.uploads()), (vec![], vec![]));
}

#[test]
fn a_name_that_is_taken_in_any_format_is_refused() {
    let rig = Rig::with(&[1]);
    for key in [FIRST, "out/Q-0000000001.txt.manifest.json", "out/Q-0000000001.set/0.txt"] {
        rig.bucket.put(key, b"1\n");
        let fault = rig.drain(rig.direct(), ONE_FILE).unwrap_err().to_string();
        assert!(fault.contains(&format!("{key}\" exists, and is never replaced")), "{fault}");
        assert_eq!((rig.bucket.keys(""), rig.queue.depth()), (vec![key.to_owned()], 1));
        rig.bucket.delete(key);
    }
}

#[test]
fn a_name_that_is_taken_at_the_last_moment_keeps_its_bytes() {
    let rig = Rig::with(&[1]);
    let bucket = rig.bucket.clone();
    let proxy = Mock::start(move |request| {
        if request.completes(".txt") {
            bucket.put(FIRST, b"9\n");
        }
        request.forward(bucket.port)
    });
    let fault = rig.drain(impatient(proxy.port()), ONE_FILE).unwrap_err().to_string();
    assert!(fault.contains("exists, and is never replaced"), "{fault}");
    let fault = rig.drain(rig.direct(), ONE_FILE).unwrap_err().to_string();
    assert!(fault.contains("what is there now is something else"), "{fault}");
    assert_eq!((rig.published(), rig.numbers()), (vec![FIRST.to_owned()], vec![9]));

    rig.bucket.delete(FIRST);
    rig.drain(rig.direct(), ONE_FILE).unwrap();
    assert_eq!(rig.numbers(), [1]);
    rig.assert_tidy();
}

#[test]
fn of_eight_queues_that_race_for_one_name_one_wins() {
    let (bucket, start) = (Store::shared_bucket(), Barrier::new(8));
    let race = |number: i64| {
        let mut rig = Rig { bucket: bucket.clone(), queue: TestQueue::default() };
        rig.insert(&[number]);
        start.wait();
        let _ = rig.drain(rig.direct(), ONE_FILE);
        rig
    };
    let rigs: Vec<_> = std::thread::scope(|scope| {
        let racers: Vec<_> = (0..8).map(|number| scope.spawn(move || race(number))).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    // All may have given way to each other, and then the first to try again wins.
    let has_won = |&number: &i64| {
        let rig = &rigs[number as usize];
        let has_won = rig.drain(rig.direct(), ONE_FILE).is_ok();
        assert_eq!(rig.queue.depth(), u64::from(!has_won));
        has_won
    };
    let (winners, rig): (Vec<_>, _) = ((0..8).filter(has_won).collect(), &rigs[0]);
    assert_eq!((winners.len(), &rig.numbers()), (1, &winners));
    assert_eq!(verify(&rig.direct(), rig.bucket.url("out").as_ref()).unwrap().problems, []);
}

#[test]
fn an_interrupted_first_batch_gives_way_to_a_namesake_that_has_published_since() {
    let late = Rig::with(&[9]);
    late.die_before(ONE_FILE, |request| request.target.contains(".published/"));
    let mut rig = Rig { bucket: late.bucket.clone(), queue: TestQueue::default() };
    rig.insert(&[1]);
    rig.drain(rig.direct(), ONE_FILE).unwrap();
    rig.published().iter().for_each(|key| rig.bucket.delete(key));
    let fault = late.drain(rig.direct(), ONE_FILE).unwrap_err().to_string();
    assert!(fault.contains("another queue named Q"), "{fault}");
    assert_eq!((late.queue.depth(), rig.published()), (1, vec![]));
    rig.insert(&[2]);
    rig.drain(rig.direct(), ONE_FILE).unwrap();
    rig.assert_tidy();
}

#[test]
fn the_ledger_outlasts_a_watcher_of_batches_and_its_loss_jams_nothing() {
    let mut rig = Rig::with(&[1]);
    rig.drain(rig.direct(), ONE_FILE).unwrap();
    rig.published().iter().for_each(|key| rig.bucket.delete(key));
    let mut namesake = Rig { bucket: rig.bucket.clone(), queue: TestQueue::default() };
    namesake.insert(&[9]);
    let fault = namesake.drain(rig.direct(), ONE_FILE).unwrap_err().to_string();
    assert!(fault.contains("another queue named Q"), "{fault}");

    rig.bucket.keys("").iter().for_each(|key| rig.bucket.delete(key));
    rig.insert(&[2]);
    assert_eq!((rig.drain(rig.direct(), ONE_FILE).unwrap()[0].batch, rig.numbers()), (2, vec![2]));
}

#[test]
fn a_missing_bucket_and_a_refused_key_are_explained_without_the_key() {
    let mut rig = Rig::with(&[1]);
    let port = rig.bucket.port;
    let echoing = Mock::start(|request| {
        let said =
            request.header("authorization").to_owned() + request.header("x-amz-security-token");
        reply(400, &format!("<Error><Code>InvalidArgument</Code><Message>{said}</Message></Error>"))
    });
    let moved =
        Mock::start(|_| b"HTTP/1.0 301 Moved\r\nx-amz-bucket-region: eu-west-3\r\n\r\n".into());
    let check = |rig: &Rig, storage, words: &str| {
        let fault = rig.drain(storage, ONE_FILE).unwrap_err();
        let text = format!("{fault} {fault:?}");
        assert!(text.contains(words) && fault.kind() == FaultKind::Failed, "{text}");
        assert!([KEY_ID, SECRET, "hush"].iter().all(|key| !text.contains(key)), "{text}");
    };
    check(&rig, storage(port, &[("AWS_ACCESS_KEY_ID", "hush")]), "check AWS_ACCESS_KEY_ID");
    check(&rig, storage(port, &[("AWS_SECRET_ACCESS_KEY", "hush")]), "SignatureDoesNotMatch");
    check(&rig, storage(echoing.port(), &[("AWS_SESSION_TOKEN", "hush")]), "400 InvalidArgument");
    check(&rig, storage(moved.port(), &[]), "is in eu-west-3, so set AWS_REGION");
    rig.bucket.name = "no-such-bucket".into();
    check(&rig, rig.direct(), "create the bucket");
    let fault = verify(&rig.direct(), "s3://no-such-bucket/out".as_ref()).unwrap_err();
    assert!(fault.to_string().contains("create the bucket"), "{fault}");
}

#[test]
fn https_needs_a_certificate_that_is_trusted() {
    let dir = tempfile::tempdir().unwrap();
    for words in [
        "-subj /CN=ca -keyout ca.key -out ca.pem",
        "-subj /CN=other -keyout other.key -out other.pem",
        "-subj /CN=store -keyout private.key -out public.crt -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ] {
        let words = format!(
            "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 {words}"
        );
        let made =
            Command::new("openssl").args(words.split(' ')).current_dir(&dir).output().unwrap();
        assert!(made.status.success(), "{made:?}");
    }
    let minio = Store::minio(Some(dir.path()));
    let rig = in_first_bucket_of(&minio);
    let trusting = |name: &str| {
        let (url, bundle) = (format!("https://127.0.0.1:{}", minio.port()), dir.path().join(name));
        let changes = [
            ("AWS_ENDPOINT_URL_S3", &*url),
            ("AWS_ALLOW_HTTP", ""),
            ("AWS_CA_BUNDLE", bundle.to_str().unwrap()),
        ];
        storage(minio.port(), &changes)
    };
    for (name, words) in [("other.pem", "is not trusted"), ("ca.key", "has no PEM certificate")] {
        let fault = rig.drain(trusting(name), TWO_FILES).unwrap_err().to_string();
        assert!(fault.contains(words) && fault.contains("AWS_CA_BUNDLE"), "{fault}");
    }
    rig.drain(trusting("ca.pem"), TWO_FILES).unwrap();
    let part = trusting("ca.pem").read("s3://first/out/Q-0000000001.set/1.txt".as_ref());
    assert_eq!(part.unwrap(), b"1\n");
}

#[test]
fn a_batch_may_be_given_its_own_name_or_go_to_the_top_of_a_bucket() {
    let mut rig = Rig::with(&[1]);
    let extract = |rig: &Rig, target| rig.extractor(rig.direct(), ONE_FILE).extract(&target);
    let named = |rig: &Rig, key| Target::File(rig.bucket.url(key).into());
    rig.bucket.put("day.txt2", b"");
    extract(&rig, named(&rig, "day.txt")).unwrap();
    rig.insert(&[2]);
    for (key, words) in
        [("day.txt", "exists"), ("d/", "directory"), ("a.manifest.json", "manifest")]
    {
        let fault = extract(&rig, named(&rig, key)).unwrap_err().to_string();
        assert!(fault.contains(words), "{fault}");
    }
    let top = format!("s3://{}", rig.bucket.name);
    extract(&rig, Target::Dir(top.clone().into())).unwrap();
    assert_eq!(
        (rig.bucket.get("Q-0000000002.txt").unwrap(), rig.numbers()),
        (b"2\n".into(), vec![1, 2])
    );

    let shelf = rig.direct();
    let kind = |key: &str| shelf.kind(rig.bucket.url(key).as_ref()).unwrap();
    let kinds = ["", ".staging", "day.txt", "day"].map(kind);
    assert_eq!(kinds, [Some(Kind::Directory), Some(Kind::Directory), Some(Kind::File), None]);
    assert_eq!(shelf.names(top.as_ref()).unwrap().len(), 6);
    assert_eq!(shelf.kind(Path::new("/tmp")).unwrap(), None);
}
