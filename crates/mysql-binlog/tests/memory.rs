//! Counts what the reader allocates. The count is the whole process's, so this test is alone in it.

#[path = "it/forge.rs"]
mod forge;

use std::alloc::System;
use std::io::{BufReader, Write};

use forge::{commit, event, format, insert, payload, query, signed};
use tjnl_mysql_binlog::{Body, Error, EventReader};

#[global_allocator]
static MEMORY: cap::Cap<System> = cap::Cap::new(System, usize::MAX);

const MIB: usize = 1 << 20;

#[test]
fn memory_is_flat() {
    a_long_payload_takes_no_more_than_a_short_one();
    steady_reading_allocates_nothing();
    a_huge_event_is_given_back();
    a_claimed_length_is_not_allocated();
}

/// Runs this with only so much more memory than is now in use.
fn within(bytes: usize, run: impl FnOnce()) {
    MEMORY.set_limit(MEMORY.allocated() + bytes).unwrap();
    run();
    MEMORY.set_limit(usize::MAX).unwrap();
}

fn a_long_payload_takes_no_more_than_a_short_one() {
    let (mut stream, rows) = (zstd::Encoder::new(Vec::new(), 1).unwrap(), insert(&[5; 8000]));
    (0..10_000).for_each(|_| stream.write_all(&rows).unwrap());
    let log = [format(false, true), payload(0, &stream.finish().unwrap())].concat();
    within(MIB / 4, || {
        let mut reader = EventReader::new(&log[..]);
        (0..=10_000).for_each(|_| _ = reader.next_event().unwrap());
        assert!(reader.has_ended().unwrap());
    });
}

fn steady_reading_allocates_nothing() {
    let gtid = event(33, 0, &[1; 56]);
    let begin = event(forge::QUERY, 0, &query(&[], 0, b"BEGIN"));
    let map = event(19, 0, b"\x09\0\0\0\0\0\0\0\x04shop\0\x01t\0\x01\x03\0\0");
    let plain = [gtid, begin, map, insert(&[5; 3000]), commit()];
    let compressed = payload(0, &forge::zstd(&plain[1..].concat()));
    let round = [plain.map(signed).concat(), compressed].concat();
    let log = [format(false, true), round.repeat(100)].concat();
    let mut reader = EventReader::new(BufReader::with_capacity(1000, &log[..]));
    (0..20).for_each(|_| _ = reader.next_event().unwrap());
    let before = MEMORY.total_allocated();
    while !reader.has_ended().unwrap() {
        if let Body::Query(query) = reader.next_event().unwrap().body {
            query.statement();
        }
    }
    assert_eq!(MEMORY.total_allocated(), before);
}

fn a_huge_event_is_given_back() {
    let huge = insert(&vec![5; 9 * MIB]);
    let compressed = payload(0, &forge::zstd(&[huge.clone(), commit()].concat()));
    for events in [[signed(huge), signed(commit())].concat(), compressed] {
        let log = [format(false, true), events].concat();
        let mut reader = EventReader::new(BufReader::new(&log[..]));
        let before = MEMORY.allocated();
        (0..2).for_each(|_| _ = reader.next_event().unwrap());
        assert!((9 * MIB..10 * MIB).contains(&(MEMORY.allocated() - before)));
        assert_eq!(reader.next_event().unwrap().body, Body::Commit);
        assert!(MEMORY.allocated() - before < MIB);
    }
}

fn a_claimed_length_is_not_allocated() {
    let claiming = |length: u32| {
        let mut event = commit();
        event[9..13].copy_from_slice(&length.to_le_bytes());
        event
    };
    let error = |event: Vec<u8>| {
        let log = [format(false, true), event].concat();
        let mut reader = EventReader::new(&log[..]);
        reader.next_event().unwrap();
        reader.next_event().unwrap_err()
    };
    within(MIB, || {
        assert!(matches!(error(claiming(1 << 30)), Error::Input(_)));
        assert!(matches!(error(claiming(u32::MAX)), Error::TooLong { .. }));
        assert!(matches!(error(payload(255, &claiming(1 << 30))), Error::Malformed { .. }));
    });
}
