//! Damages the stored logs of real servers, and the statements of the other tests.

use std::io::BufReader;

use fastrand::Rng;
use tjnl_mysql_binlog::{Body, Error, Event};

use crate::statements::Logged;
use crate::{forge, summary};

/// Each server wrote its file for a run of `cases/transactions.txt`, without the longest row.
const LOGS: [&[u8]; 4] = [
    include_bytes!("logs/mysql-8.0.binlog"),
    include_bytes!("logs/mysql-8.4.binlog"),
    include_bytes!("logs/mysql-9.6.binlog"),
    include_bytes!("logs/mariadb-10.11.binlog"),
];

fn read(log: &[u8], capacity: usize) -> Result<Vec<String>, Error> {
    let words = |event: Event<'_>| {
        if let Body::Query(query) = event.body {
            query.updated_databases();
        }
        summary::body(&event.body, "shop")
    };
    summary::read(BufReader::with_capacity(capacity, log), words)
}

fn events(mut log: &[u8]) -> Vec<&[u8]> {
    let next = || {
        let length = u32::from_le_bytes(log.get(9..13)?.try_into().unwrap());
        log.split_off(..length as usize)
    };
    std::iter::from_fn(next).collect()
}

fn mutate(bytes: &mut Vec<u8>, random: &mut Rng) {
    let at = random.usize(..bytes.len());
    match random.u8(..5) {
        0 => bytes.truncate(at + 1),
        1 => bytes.insert(at, random.u8(..)),
        2 => bytes.iter_mut().skip(at).take(random.usize(1..9)).for_each(|byte| *byte = 0xFF),
        3 => bytes[at] = random.choice(*b"\0\x01\x80\xfe'\"`\\(),./*!;").unwrap(),
        _ => bytes[at] ^= 1 << random.u8(..8),
    }
}

#[test]
fn stored_logs_say_what_was_done() {
    for (at, log) in LOGS.iter().enumerate() {
        let cases = summary::cases(include_str!("cases/transactions.txt"), at == 3);
        let expected = cases.iter().map(|case| case.expected.as_str());
        let expected = expected.filter(|events| !events.is_empty() && !events.contains("3000009"));
        let expected = expected.collect::<Vec<_>>().join("; ");
        for capacity in [1, 50, 1 << 16] {
            assert_eq!(read(&log[4..], capacity).unwrap().join("; "), expected);
        }
    }
}

#[test]
fn a_changed_bit_or_a_cut_event_is_an_error() {
    let mut random = Rng::with_seed(2);
    for log in LOGS {
        let events = events(&log[4..]);
        for event in &events[1..] {
            let mut damaged = [events[0], event].concat();
            let at = events[0].len() + random.usize(1..event.len());
            assert!(matches!(read(&damaged[..at], 64), Err(Error::Input(_))));
            damaged[at] ^= 1 << random.u8(..8);
            assert!(read(&damaged, 64).is_err(), "byte {at} of type {}", event[4]);
        }
    }
}

#[test]
fn mutated_events_with_right_checksums_never_panic() {
    let mut random = Rng::with_seed(3);
    let (mut taken, mut refused) = (0, 0);
    for log in LOGS {
        let events = events(&log[4..]);
        for event in events.iter().cycle().take(1500) {
            let mut mutated = event[..event.len() - 4].to_vec();
            (0..random.u8(1..4)).for_each(|_| mutate(&mut mutated, &mut random));
            mutated.resize(mutated.len().max(19), 0);
            let log = [events[0], &forge::signed(mutated)].concat();
            let [whole, in_pieces] = [1 << 12, 9].map(|capacity| read(&log, capacity).ok());
            assert_eq!(whole, in_pieces);
            *if whole.is_some() { &mut taken } else { &mut refused } += 1;
        }
    }
    assert!(taken > 1000 && refused > 1000, "{taken} {refused}");
}

#[test]
fn mutated_statements_never_panic() {
    let mut random = Rng::with_seed(4);
    let text = [include_str!("cases/texts.txt"), include_str!("cases/migrations.txt")].concat();
    let mut changed = 0;
    for case in summary::cases(&text, true).iter().cycle().take(6000) {
        let collation = random.choice([8, 13, 28, 45, 248, 9999]).unwrap();
        let logged = Logged { is_mariadb: true, mode: random.u64(..), collation, ..Logged::MYSQL };
        let mut sql = case.sql.clone().into_bytes();
        (0..random.u8(1..4)).for_each(|_| mutate(&mut sql, &mut random));
        changed +=
            usize::from(summary::statement(&logged.statement(&sql), "shop") != case.expected);
    }
    assert!(changed > 2000, "{changed}");
}
