//! Batches that are empty, that take several parts, and that have more files than memory holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tjnl_extractor::{Shelf, verify};
use tjnl_testkit::s3::{Mock, refusal};

use crate::rig::{FIRST, Lines, ONE_FILE, Rig, TWO_FILES, impatient};

#[track_caller]
fn assert_verifies(rig: &Rig, batches: u64) {
    let found = verify(&rig.direct(), rig.bucket.url("out").as_ref()).unwrap();
    assert_eq!((found.batches, found.problems), (batches, vec![]));
    rig.assert_tidy();
}

#[test]
fn a_checkpoint_alone_is_an_empty_file_or_just_a_manifest() {
    let mut rig = Rig::new();
    for format in [ONE_FILE, TWO_FILES] {
        rig.queue.checkpoint("DAY", None);
        rig.drain(rig.direct(), format).unwrap();
    }
    let manifests = ["out/Q-0000000001.txt.manifest.json", "out/Q-0000000002.set/manifest.json"];
    assert_eq!(rig.published(), [FIRST, manifests[0], manifests[1]]);
    assert_eq!(rig.bucket.get(FIRST).unwrap(), b"");
    assert_verifies(&rig, 2);
}

#[test]
fn a_file_may_end_before_at_or_after_the_end_of_a_part() {
    for bytes in [(5 << 20) - 1, 5 << 20, (10 << 20) + 1] {
        let (rig, format) = (Rig::with(&[7]), Lines { files: None, width: bytes - 2 });
        rig.drain(rig.direct(), format).unwrap();
        assert!(rig.bucket.get(FIRST).unwrap() == format.line(7), "{bytes}");
        assert_verifies(&rig, 1);

        let file = rig.direct().open(rig.bucket.url(FIRST).as_ref()).unwrap();
        let mut buffer = [0; 3];
        assert_eq!((file.read_at(bytes as u64 - 2, &mut buffer).unwrap(), buffer), (2, *b" \n\0"));
        assert_eq!((file.read_at(0, &mut buffer).unwrap(), buffer), (3, *b"7  "));
        assert_eq!(file.read_at(bytes as u64 + 9, &mut buffer).unwrap(), 0);
    }
}

/// There are more runs than one merge takes, and most files have more than one part.
#[test]
fn files_that_are_written_by_turns_come_out_whole() {
    let numbers: Vec<_> = (0..2_300).collect();
    let (rig, format) = (Rig::with(&numbers), Lines { files: Some(37), width: 100_000 });
    rig.drain(rig.direct(), format).unwrap();
    assert_eq!(rig.published().len(), 38);
    // The manifest's checksums are of what the encoder wrote.
    assert_verifies(&rig, 1);
    let expected: Vec<_> = (5..2_300).step_by(37).map(|number| format.line(number)).collect();
    assert!(rig.bucket.get("out/Q-0000000001.set/5.txt").unwrap() == expected.concat());
}

#[test]
fn what_a_dead_process_has_spilled_is_removed() {
    let numbers: Vec<_> = (0..200).collect();
    let (rig, format) = (Rig::with(&numbers), Lines { files: Some(5), width: 100_000 });
    let (port, reads) = (rig.bucket.port, Arc::new(AtomicUsize::new(0)));
    let proxy = Mock::start(move |request| {
        let is_read = !request.header("range").is_empty();
        match reads.fetch_add(is_read.into(), SeqCst) {
            0 => request.forward(port),
            _ => refusal(500, "InternalError"),
        }
    });
    rig.drain(impatient(proxy.port()), format).unwrap_err();
    assert!(rig.bucket.keys("out/.staging/").len() > 2 && rig.numbers().is_empty());
    rig.drain(rig.direct(), format).unwrap();
    assert_verifies(&rig, 1);
}

#[test]
fn a_batch_may_have_more_files_than_one_listing_gives() {
    let numbers: Vec<_> = (0..1_010).collect();
    let rig = Rig::with(&numbers);
    rig.drain(rig.direct(), Lines { files: Some(1_010), width: 0 }).unwrap();
    let names = rig.direct().names(rig.bucket.url("out/Q-0000000001.set").as_ref()).unwrap();
    assert_eq!((names.len(), rig.published().len()), (1_011, 1_011));
    assert_eq!(rig.bucket.get("out/Q-0000000001.set/1009.txt").unwrap(), b"1009\n");
    rig.assert_tidy();
}
