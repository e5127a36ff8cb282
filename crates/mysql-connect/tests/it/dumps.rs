use std::io::{BufRead, Read};
use std::time::Duration;

use tjnl_mysql_connect::{Dump, DumpFrom, Error};
use tjnl_testkit::Proxy;
use tjnl_testkit::mysql::{Database, Kind, Server};

use crate::{connect, fails_with, parse, value};

const ROTATE: u8 = 4;
const FORMAT: u8 = 15;
const HEARTBEAT: u8 = 27;
const FULL_PART: usize = 0xFF_FFFF;
pub(crate) const OLDEST: DumpFrom<'_> = DumpFrom::Offset { file: "", offset: 4 };

pub(crate) fn next_event(dump: &mut Dump) -> Result<Vec<u8>, Error> {
    let mut header = [0; 19];
    dump.read_exact(&mut header)?;
    let mut event = vec![0; u32::from_le_bytes(header[9..13].try_into().unwrap()) as usize];
    event[..19].copy_from_slice(&header);
    dump.read_exact(&mut event[19..])?;
    Ok(event)
}

fn events(database: &Database, from: DumpFrom<'_>) -> Result<Vec<Vec<u8>>, Error> {
    let mut dump = connect(&database.url())?.dump_to_end(from)?;
    let mut events = Vec::new();
    while !dump.fill_buf()?.is_empty() {
        events.push(next_event(&mut dump)?);
    }
    assert!(dump.wait(Duration::ZERO)? && dump.fill_buf()?.is_empty());
    Ok(events)
}

fn holds(events: &[Vec<u8>], word: &str) -> bool {
    events.iter().any(|event| event.windows(word.len()).any(|bytes| bytes == word.as_bytes()))
}

/// The wire form of a set of one interval.
fn encoded(gtids: &str) -> Vec<u8> {
    let (uuid, last) = gtids.split_once(":1-").unwrap();
    let uuid = u128::from_str_radix(&uuid.replace('-', ""), 16).unwrap().to_be_bytes();
    let [one, end] = [1, last.parse::<u64>().unwrap() + 1].map(u64::to_le_bytes);
    [&one[..], &uuid, &one, &one, &end].concat()
}

fn begins_where_it_is_asked_to(database: &Database) {
    let (kind, mut root) = (database.kind(), database.connect());
    root.execute("CREATE TABLE t (v longblob); INSERT INTO t VALUES ('earlier')").unwrap();
    let gtids = value(&mut root, kind.pick("SELECT @@gtid_executed", "SELECT @@gtid_binlog_pos"));
    let place = root.one("SHOW BINARY LOGS").unwrap();
    let (file, offset) = (place.text(0).unwrap(), place.parse(1).unwrap());
    root.execute("INSERT INTO t VALUES ('later')").unwrap();
    let set = if kind == Kind::MySql { encoded(&gtids) } else { Vec::new() };
    let (mysql, mariadb) = (DumpFrom::MySqlGtids(&set), DumpFrom::MariaDbGtids(&gtids));
    for from in [DumpFrom::Offset { file, offset }, kind.pick(mysql, mariadb)] {
        let events = events(database, from).unwrap();
        assert_eq!([events[0][4], events[1][4]], [ROTATE, FORMAT]);
        assert!(holds(&events, "later") && !holds(&events, "earlier"), "{from:?}");
    }
    fails_with(events(database, kind.pick(mariadb, mysql)), "are not of that kind");
    let error =
        events(database, DumpFrom::Offset { file: "purged.000001", offset: 4 }).unwrap_err();
    assert_eq!((error.code(), error.is_transient()), (Some(1236), false));
}

/// One event spills into a second part, and one is ended by an empty part.
fn gives_long_events_as_the_file_has_them(server: &Server, database: &Database) {
    let mut root = database.connect();
    let mut insert = |length: usize| {
        root.execute(&format!("INSERT INTO t VALUES (REPEAT('x', {length}))")).unwrap();
    };
    insert(10_000);
    let overhead = events(database, OLDEST).unwrap().iter().map(Vec::len).max().unwrap() - 10_000;
    // The packet has one byte before the event.
    let lengths = [FULL_PART, FULL_PART - 1];
    lengths.iter().for_each(|length| insert(length - overhead));
    let events = events(database, OLDEST).unwrap();
    assert!(events.iter().map(Vec::len).filter(|length| *length > 1 << 20).eq(lengths));
    let file = std::fs::read(server.data_dir().join("binlog.000001")).unwrap();
    // The server alters the description of the format as it sends it.
    assert!(events[2..].concat() == file[4 + events[1].len()..]);
}

fn follows_the_log_until_the_server_stops(server: &Server, database: &Database) {
    let place = database.connect().one("SHOW BINARY LOGS").unwrap();
    let from = DumpFrom::Offset { file: place.text(0).unwrap(), offset: place.parse(1).unwrap() };
    let target = parse(&database.url()).unwrap().patience(Duration::from_secs(3));
    // Two dumps must not be taken for one replica.
    let mut dumps = [(); 2].map(|()| target.connect().unwrap().dump(from).unwrap());
    for dump in &mut dumps {
        while next_event(dump).unwrap()[4] != HEARTBEAT {}
    }
    database.execute("INSERT INTO t VALUES ('live')");
    for dump in &mut dumps {
        while !(dump.wait(Duration::MAX).unwrap() && holds(&[next_event(dump).unwrap()], "live")) {}
        while dump.wait(Duration::ZERO).unwrap() {
            next_event(dump).unwrap();
        }
    }
    // None of these endings may look like a log that cannot be read on.
    for kill in ["KILL QUERY", "KILL CONNECTION"] {
        let connection = target.connect().unwrap();
        let (id, mut dump) = (connection.id(), connection.dump(from).unwrap());
        while next_event(&mut dump).unwrap()[4] != HEARTBEAT {}
        database.execute(&format!("{kill} {id}"));
        transient_ending(&mut dump);
    }
    server.stop();
    let error = transient_ending(&mut dumps[0]);
    assert_eq!(dumps[0].wait(Duration::ZERO).unwrap_err().to_string(), error.to_string());
}

#[track_caller]
fn transient_ending(dump: &mut Dump) -> Error {
    let error = std::iter::repeat_with(|| next_event(dump)).find_map(Result::err).unwrap();
    assert!(error.is_transient(), "{error}");
    error
}

/// The server has more to send than the sockets hold, and must not be taken to be at work.
fn a_stall_in_a_backlog_is_noticed(database: &Database) {
    let proxy = Proxy::start(database.port());
    let target = parse(&database.url_at(proxy.port())).unwrap().patience(Duration::from_secs(2));
    let mut dump = target.connect().unwrap().dump(OLDEST).unwrap();
    next_event(&mut dump).unwrap();
    proxy.stall_existing();
    let error = transient_ending(&mut dump).to_string();
    assert!(error.contains("while waiting for the binary log"), "{error}");
}

fn dumps_work(kind: Kind) {
    let server = Server::start(kind, &[]);
    let database = server.database();
    begins_where_it_is_asked_to(&database);
    gives_long_events_as_the_file_has_them(&server, &database);
    a_stall_in_a_backlog_is_noticed(&database);
    follows_the_log_until_the_server_stops(&server, &database);
}

#[test]
fn mysql_gives_its_log() {
    dumps_work(Kind::MySql);
}

#[test]
fn mariadb_gives_its_log() {
    dumps_work(Kind::MariaDb);
}
