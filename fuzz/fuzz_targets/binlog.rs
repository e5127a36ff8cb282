//! Any bytes as a binary log of MySQL or MariaDB with its rows, as a statement, and as GTIDs: no
//! panic, no allocation by a forged length, and the same events however the input is cut.
#![cfg_attr(fuzzing, no_main)]

use std::fmt::{Debug, Display};
use std::io::{BufRead, BufReader};
use std::str::FromStr;

use tjnl_fuzz::Input;
use tjnl_mysql_binlog::{Body, EventReader, Gtid, Gtids, Xid};
use tjnl_mysql_rows::{Dialect, RowReader, Shape};

const HEADER_BYTES: usize = 19;
const QUERY: u8 = 2;
const FORMAT: u8 = 15;
const PAYLOAD: u8 = 40;

tjnl_fuzz::target!(run);

/// The first byte chooses the server and what the rest is.
fn run(data: &[u8]) {
    let mut input = Input(data);
    let choice = input.byte();
    let dialect = if choice & 1 == 0 { Dialect::MySql } else { Dialect::MariaDb };
    match choice >> 1 & 3 {
        0 => {
            let log = signed_events(input.0);
            assert_eq!(read(dialect, &log, 1 << 16), read(dialect, &log, 5));
        }
        1 => _ = read(dialect, &statement(&mut input), 1 << 16),
        2 => _ = read(dialect, &payload(input.0), 64),
        _ => {
            let text = String::from_utf8_lossy(input.0);
            survives_printing::<Gtids>(&text);
            survives_printing::<Gtid>(&text);
            survives_printing::<Xid>(&text);
        }
    }
}

/// Reads events after a valid format, and counts those that are given.
fn read(dialect: Dialect, events: &[u8], capacity: usize) -> usize {
    let mut lengths = vec![0; if dialect == Dialect::MySql { 42 } else { 171 }];
    (lengths[1], lengths[18]) = (13, 8);
    let format = signed(FORMAT, &[&[4; 1][..], &[0; 55], &[19], &lengths, &[1]].concat());
    let log = [&format, events].concat();
    let count = follow(dialect, BufReader::with_capacity(capacity, &log[..]));
    assert!(count > 0);
    count
}

fn follow(dialect: Dialect, log: impl BufRead) -> usize {
    let (mut events, mut count) = (EventReader::new(log), 0);
    let (mut gtids, mut table) = (Gtids::default(), None);
    while let Ok(event) = events.next_event() {
        count += 1;
        match event.body {
            Body::Earlier(earlier) => gtids = earlier,
            Body::Begin(group) => group.gtid.iter().for_each(|gtid| {
                gtids.add(gtid);
                assert!(gtids.contains(gtid));
            }),
            Body::Query(query) => _ = (query.statement(), query.updated_databases()),
            Body::TableMap(map) => {
                table = Shape::from_table_map(dialect, map.columns).ok().map(|shape| {
                    // The table's id chooses a column to leave out.
                    let columns = 0..shape.columns().len() as u64;
                    let keep: Vec<_> = columns.map(|at| at != map.id % 64).collect();
                    RowReader::new(&shape, &keep)
                });
            }
            Body::Rows(rows) => _ = table.as_mut().map(|it| it.each(&rows, &mut |_, _| Ok(()))),
            _ => {}
        }
    }
    assert_eq!(gtids.to_string().parse().as_ref(), Ok(&gtids));
    gtids.to_mysql_wire();
    count
}

fn survives_printing<T: FromStr + Display + Debug + PartialEq>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse().ok(), Some(value));
    }
}

/// A fuzzer cannot guess checksums, so each event that the data holds whole gets the right one.
fn signed_events(data: &[u8]) -> Vec<u8> {
    let mut log = data.to_vec();
    let mut rest = &mut log[..];
    while let Some(&[.., a, b, c, d]) = rest.first_chunk::<13>()
        && let length @ 23.. = u32::from_le_bytes([a, b, c, d]) as usize
        && let Some(event) = rest.split_off_mut(..length)
    {
        let (signed, checksum) = event.split_at_mut(length - 4);
        checksum.copy_from_slice(&crc_fast::crc32_iso_hdlc(signed).to_le_bytes());
    }
    log
}

fn signed(kind: u8, body: &[u8]) -> Vec<u8> {
    let length = ((HEADER_BYTES + body.len() + 4) as u32).to_le_bytes();
    signed_events(&[&[0, 0, 0, 0, kind, 0, 0, 0, 0][..], &length, &[0; 6], body, &[0; 4]].concat())
}

/// Three bytes of `sql_mode`, one of the character set, and the text.
fn statement(input: &mut Input<'_>) -> Vec<u8> {
    let mode = [1, input.byte(), input.byte(), input.byte(), 0, 0, 0, 0, 0];
    let charsets = [4, input.byte(), 0, 0, 0, 0, 0];
    signed(QUERY, &[&[0; 8][..], &[1, 0, 0, 16, 0], &mode, &charsets, b"d\0", input.0].concat())
}

/// A transaction that holds these bytes uncompressed, where the fuzzer can see them.
fn payload(events: &[u8]) -> Vec<u8> {
    let length = (events.len() as u64).to_le_bytes();
    signed(PAYLOAD, &[&[2, 3, 252, 255, 0, 1, 9, 254][..], &length, &[0], events].concat())
}
