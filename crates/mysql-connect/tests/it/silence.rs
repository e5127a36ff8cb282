use std::thread;
use std::time::{Duration, Instant};

use tjnl_mysql_connect::{Connection, Dump, DumpFrom, Error};
use tjnl_testkit::Proxy;
use tjnl_testkit::mysql::{Database, Kind, Server};

use crate::dumps::next_event;
use crate::{fails_with, parse, value};

const PATIENCE: Duration = Duration::from_secs(2);
const LONGER_THAN_PATIENCE: &str = "SELECT SLEEP(3)";

fn connect(url: &str) -> Result<Connection, Error> {
    parse(url)?.patience(PATIENCE).connect()
}

/// Checks that `work` fails transiently, with these words, and not well before the patience is over.
#[track_caller]
fn gives_up<T: std::fmt::Debug>(words: &str, work: impl FnOnce() -> Result<T, Error>) {
    let start = Instant::now();
    let error = fails_with(work(), words);
    assert!(error.is_transient() && start.elapsed() > PATIENCE / 2, "{error}");
}

fn wait_until_gone(database: &Database, id: u64) {
    let (mut root, start) = (database.connect(), Instant::now());
    let sql = format!("SELECT 1 FROM information_schema.PROCESSLIST WHERE ID = {id}");
    while !root.query(&sql).unwrap().is_empty() {
        assert!(start.elapsed() < 10 * PATIENCE, "session {id} lingers");
        thread::sleep(Duration::from_millis(20));
    }
}

fn a_long_query_survives(database: &Database) {
    assert_eq!(value(&mut connect(&database.url()).unwrap(), LONGER_THAN_PATIENCE), "0");
}

fn a_wait_for_a_lock_ends(database: &Database) {
    let mut holder = database.connect();
    holder.execute("CREATE TABLE t (id int); LOCK TABLES t WRITE").unwrap();
    let mut waiter = connect(&database.url()).unwrap();
    let error = waiter.query("SELECT * FROM t").unwrap_err();
    assert_eq!((error.code(), error.is_transient()), (Some(1205), true));
    waiter.execute("SET lock_wait_timeout = 1000").unwrap();
    gives_up("Waiting for table metadata lock", || waiter.query("SELECT * FROM t"));
    wait_until_gone(database, waiter.id());
}

fn a_stalled_statement_fails_and_its_session_is_ended(database: &Database) {
    let proxy = Proxy::start(database.port());
    let [mut asking, dropped] = [(); 2].map(|()| connect(&database.url_at(proxy.port())).unwrap());
    proxy.stall_existing();
    let dropped_id = dropped.id();
    drop(dropped);
    let words = "waiting for the answer to SELECT: the server answers others";
    gives_up(words, || asking.query("SELECT 'a value'"));
    fails_with(asking.execute("DO 1"), words);
    [asking.id(), dropped_id].into_iter().for_each(|id| wait_until_gone(database, id));
}

fn a_server_that_answers_nobody_fails_a_write(database: &Database) {
    let proxy = Proxy::start(database.port());
    let mut connection = connect(&database.url_at(proxy.port())).unwrap();
    proxy.stall_all();
    let more_than_sockets_hold = format!("DO '{}'", "x".repeat(20 << 20));
    gives_up("a second connection could not ask why", || {
        connection.execute(&more_than_sockets_hold)
    });
    proxy.resume();
    wait_until_gone(database, connection.id());
}

fn a_stalled_login_fails(database: &Database) {
    let proxy = Proxy::start(database.port());
    proxy.stall_all();
    gives_up("while waiting for the login", || connect(&database.url_at(proxy.port())));
}

fn at_the_end_of_the_log(database: &Database, url: &str) -> Dump {
    let place = database.connect().query("SHOW BINARY LOGS").unwrap().pop().unwrap();
    let from = DumpFrom::Offset { file: place.text(0).unwrap(), offset: place.parse(1).unwrap() };
    connect(url).unwrap().dump(from).unwrap()
}

fn a_stalled_dump_fails_however_it_is_polled(database: &Database) {
    let proxy = Proxy::start(database.port());
    let mut dump = at_the_end_of_the_log(database, &database.url_at(proxy.port()));
    next_event(&mut dump).unwrap();
    proxy.stall_existing();
    gives_up("while waiting for the binary log", || -> Result<(), Error> {
        loop {
            if dump.wait(Duration::from_millis(20))? {
                next_event(&mut dump)?;
            }
        }
    });
}

fn a_reader_that_is_held_back_goes_on(database: &Database) {
    let mut dump = at_the_end_of_the_log(database, &database.url());
    let mut connection = connect(&database.url()).unwrap();
    connection.start_rows("SELECT REPEAT('x', 10000000) UNION ALL SELECT 'y'").unwrap();
    database.connect().query(LONGER_THAN_PATIENCE).unwrap();
    for length in [10_000_000, 1] {
        assert_eq!(connection.next_row().unwrap().unwrap().flatten().next().unwrap().len(), length);
    }
    while dump.wait(Duration::ZERO).unwrap() {
        next_event(&mut dump).unwrap();
    }
    next_event(&mut dump).unwrap();
}

/// The cases wait side by side, so that they cost one wait.
#[test]
fn no_wait_is_endless_and_none_is_cut_short() {
    let cases = [
        a_long_query_survives,
        a_wait_for_a_lock_ends,
        a_stalled_statement_fails_and_its_session_is_ended,
        a_server_that_answers_nobody_fails_a_write,
        a_stalled_login_fails,
        a_stalled_dump_fails_however_it_is_polled,
        a_reader_that_is_held_back_goes_on,
    ];
    let databases = Kind::ALL.map(|kind| Server::shared(kind).database());
    thread::scope(|scope| {
        for database in &databases {
            for case in cases {
                let thread = thread::Builder::new().name(format!("{:?}", database.kind()));
                thread.spawn_scoped(scope, move || case(database)).unwrap();
            }
        }
    });
}
