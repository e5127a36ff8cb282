//! Events that the servers at hand do not write on demand.

use std::io::{BufReader, Write};

use tjnl_mysql_binlog::{Body, Error, EventReader, Group};

use crate::forge::{self, commit, event, format, insert, payload, signed};
use crate::summary;

/// The events after the format, or the error.
fn words(log: &[Vec<u8>]) -> String {
    match summary::read(&log.concat()[..], |event| summary::body(&event.body, "shop")) {
        Ok(events) => events.join("; "),
        Err(error) => error.to_string(),
    }
}

fn unsigned(event: Vec<u8>) -> String {
    words(&[format(true, false), event])
}

#[test]
fn an_unknown_event_is_an_error_unless_it_may_be_ignored() {
    let log = [format(false, false), event(99, 0x80, b"x"), event(99, 0, b"x"), commit()].concat();
    let mut reader = EventReader::new(&log[..]);
    assert_eq!(reader.next_event().unwrap().body, Body::Format);
    assert_eq!(reader.next_event().unwrap().body, Body::Other);
    assert!(matches!(reader.next_event(), Err(Error::Unknown { kind: 99 })));
    assert!(matches!(reader.next_event(), Err(Error::Stopped)));
}

#[test]
fn rarer_events_are_read() {
    assert_eq!(unsigned(event(26, 0, b"\x01\0\x08no\nspace")), "incident: no space");
    assert_eq!(unsigned(event(26, 0x80, b"\x01\0")), "incident: events were lost");
    assert_eq!(unsigned(event(164, 0, &[1; 17])), "");
    assert_eq!(unsigned(insert(b"abc")), "Insert - 111 3.");
    assert!(words(&[commit()]).contains("before its format"));
}

#[test]
fn events_that_are_in_no_file_have_no_end() {
    let rotation = || event(4, 0x20, b"\x04\0\0\0\0\0\0\0binlog.000007");
    let mut unplaced = commit();
    unplaced[13..17].fill(0);
    let heartbeats = [event(27, 0, b"binlog.000007"), event(41, 0, b"\x01\x01b\x02\x01\x04\0")];
    let partial_list = event(163, 0x20, &[0; 4]);
    let opening = [rotation(), signed(rotation()), format(true, false)];
    let log = [&opening[..], &heartbeats, &[partial_list, unplaced, commit()]].concat().concat();
    let events = summary::read(&log[..], |event| Some(format!("{:?} {:?}", event.body, event.end)));
    let rotated = r#"Rotate { file: "binlog.000007", offset: 4 } None"#;
    let expected = [rotated, rotated, "Format Some(1000)", "Heartbeat None", "Heartbeat None"];
    let rest = ["Other None", "Commit None", "Commit Some(1000)"];
    assert_eq!(events.unwrap(), [&expected[..], &rest].concat());
}

#[test]
fn a_mariadb_group_is_read_past_its_commit_id() {
    let flags = 0x01 | 0x02 | 0x80;
    let id = [&5_u64.to_le_bytes()[..], &[3, 0, 0, 0, flags], &[0xFF; 8]].concat();
    let log = [format(true, false), event(162, 0, &[&id[..], b"\x07\0\0\0\x01\x02abc"].concat())];
    let (gtid, xa) = ("3-1-5".parse().ok(), "X'61',X'6263',7".parse().ok());
    let expected = Body::Begin(Group { gtid, committed_micros: None, is_standalone: true, xa });
    let same = summary::read(&log.concat()[..], |event| Some(event.body == expected));
    assert_eq!(same.unwrap(), [false, true]);
}

#[test]
fn compressed_rows_must_have_the_length_that_they_claim() {
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    zlib.write_all(&[7; 300]).unwrap();
    let stream = zlib.finish().unwrap();
    let rows = |length: &[u8], stream: &[u8]| {
        let mut event = insert(&[length, stream].concat());
        event[4] = 169;
        unsigned(event)
    };
    assert_eq!(rows(&[0x82, 1, 44], &stream), "Insert - 111 300.");
    for length in [&[0x82, 1, 43][..], &[0x82, 1, 45], &[0x81, 0], &[0x84, 0x3F, 0, 0, 0]] {
        assert!(rows(length, &stream).ends_with("is malformed"), "{length:?}");
    }
    assert!(rows(&[0x82, 1, 44], &stream[..stream.len() - 1]).ends_with("is malformed"));
    assert!(rows(&[0x84, 0xFF, 0, 0, 0], &stream).ends_with("the limit is 1 GiB"));
    assert!(rows(&[0x92, 1, 44], &stream).contains("a method of compression"));
}

#[test]
fn only_the_last_event_of_a_payload_has_an_end() {
    let plain = [insert(&[1; 70_000]), insert(b"x"), commit()].concat();
    let frames = [forge::zstd(&plain[..30]), forge::zstd(&plain[30..])].concat();
    for outer in [payload(0, &forge::zstd(&plain)), payload(0, &frames), payload(255, &plain)] {
        let log = [format(false, true), outer.clone(), outer.clone(), signed(commit())].concat();
        for capacity in [7, 1 << 20] {
            let mut reader = EventReader::new(BufReader::with_capacity(capacity, &log[..]));
            reader.next_event().unwrap();
            for _ in 0..2 {
                let mut inner = Vec::<u8>::new();
                for end in [None, None, Some(1000)] {
                    let event = reader.next_event().unwrap();
                    assert_eq!((event.end, event.length as usize), (end, outer.len()));
                    inner.extend(event.bytes);
                    assert_eq!(reader.is_inside_payload(), end.is_none());
                }
                assert!(inner == plain);
            }
            assert_eq!(reader.next_event().unwrap().body, Body::Commit);
            assert!(reader.has_ended().unwrap());
        }
    }
}

#[test]
fn a_payload_with_a_wrong_checksum_never_gives_its_commit() {
    let mut outer = payload(0, &forge::zstd(&[insert(b"x"), commit()].concat()));
    *outer.last_mut().unwrap() ^= 1;
    let log = [format(false, true), outer].concat();
    let mut reader = EventReader::new(&log[..]);
    reader.next_event().unwrap();
    assert!(matches!(reader.next_event().unwrap().body, Body::Rows(_)));
    assert!(matches!(reader.next_event(), Err(Error::Checksum { kind: 40 })));
}

#[test]
fn a_payload_must_hold_whole_plain_events() {
    let stream = forge::zstd(&commit());
    for outer in [
        payload(255, &[]),
        payload(255, &commit()[..26]),
        payload(255, &[commit(), vec![0]].concat()),
        payload(255, &payload(255, &commit())),
        payload(255, &format(false, false)),
        payload(0, &stream[..stream.len() - 1]),
        payload(0, &[stream.clone(), vec![0]].concat()),
    ] {
        assert!(words(&[format(false, true), outer]).ends_with("is malformed"));
    }
    assert!(words(&[format(false, true), payload(1, &stream)]).contains("a method of compression"));
}

#[test]
fn an_event_that_the_input_holds_whole_is_not_copied() {
    let log = [format(false, true), signed(insert(b"abc")), signed(commit())].concat();
    let mut reader = EventReader::new(&log[..]);
    reader.next_event().unwrap();
    assert!(log.as_ptr_range().contains(&reader.next_event().unwrap().bytes.as_ptr()));
    assert_eq!(*reader.input(), signed(commit()));
}
