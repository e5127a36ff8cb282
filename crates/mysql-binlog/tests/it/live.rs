//! Reads the logs of running servers, as a replica does.

use std::io::BufReader;

use tjnl_mysql_binlog::{Body, Event, Gtids, Xid};
use tjnl_mysql_connect::{Dump, DumpFrom};
use tjnl_testkit::mysql::{Connection, Database, Kind, Server};

use crate::summary;

/// A session whose events can be told from those of other tests, and from those of its other steps.
/// It stamps them with times of its own.
pub(crate) struct Session {
    database: Database,
    pub(crate) connection: Connection,
    file: String,
    offset: u32,
    first_second: u32,
    steps: u32,
}

impl Session {
    pub(crate) fn new(database: &Database) -> Session {
        let mut connection = database.connect();
        let logs = connection.query("SHOW BINARY LOGS").unwrap();
        let last = logs.last().unwrap();
        let (file, offset) = (last.text(0).unwrap().to_owned(), last.parse(1).unwrap());
        let first_second = 10_000 * connection.id() as u32;
        Session { database: database.clone(), connection, file, offset, first_second, steps: 0 }
    }

    /// Runs statements. Those after the word `FAILS` must fail.
    pub(crate) fn step(&mut self, sql: &[u8]) {
        let second = self.first_second + self.steps;
        self.connection.execute(&format!("SET timestamp = {second}")).unwrap();
        self.steps += 1;
        let failing = sql.strip_prefix(b"FAILS ");
        let result = self.connection.execute_bytes(failing.unwrap_or(sql));
        assert_eq!(result.is_err(), failing.is_some(), "{}: {result:?}", sql.escape_ascii());
    }

    /// What `visit` makes of the events of each step.
    pub(crate) fn read<T>(&self, mut visit: impl FnMut(Event<'_>) -> Option<T>) -> Vec<Vec<T>> {
        let mut steps: Vec<_> = (0..self.steps).map(|_| Vec::new()).collect();
        let from = DumpFrom::Offset { file: &self.file, offset: self.offset };
        let sort = |event: Event<'_>| {
            let step = steps.get_mut(event.seconds.checked_sub(self.first_second)? as usize)?;
            visit(event).map(|found| step.push(found))
        };
        summary::read(dump(&self.database, from), sort).unwrap();
        steps
    }
}

#[test]
fn mysql_logs_are_read_whole() {
    run(Kind::MySql);
}

#[test]
fn mariadb_logs_are_read_whole() {
    run(Kind::MariaDb);
}

/// It changes global settings, so it has a server of its own.
fn run(kind: Kind) {
    let server = Server::start(kind, &["--secure-file-priv="]);
    let mut database = server.database();
    for checksum in ["NONE", "CRC32"] {
        server.execute(&format!("SET GLOBAL binlog_checksum = {checksum}"));
        database = server.database();
        transactions(&database, checksum);
    }
    recovered_xid_is_the_logged_one(&database);
    statement_that_loads_a_file(&server, &database);
    if server.connect().server().version >= (8, 3, 0) && kind == Kind::MySql {
        let tagged = "SET gtid_next = 'aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaff:Tag_1:70000'";
        database.execute(&format!("{tagged}; INSERT INTO t (id) VALUES (1)"));
    }
    server.execute("FLUSH BINARY LOGS");
    database.execute("INSERT INTO t (id) VALUES (2)");
    let executed = gtids_add_up(&database);
    resumes_after(&executed, &database);
    offsets_are_those_of_the_files(&server, &database);
    match kind {
        Kind::MySql => anonymous_transactions_have_no_gtid(&server, &database),
        Kind::MariaDb => an_encrypted_log_is_sent_plain(&server, &database),
    }
}

fn dump(database: &Database, from: DumpFrom<'_>) -> Dump {
    database.connect().dump_to_end(from).unwrap()
}

fn whole_log(database: &Database) -> Dump {
    dump(database, DumpFrom::Offset { file: "", offset: 4 })
}

fn transactions(database: &Database, checksum: &str) {
    // A server passes over a GTID that it already has.
    let text =
        include_str!("cases/transactions.txt").replace(":300", &format!(":{}", checksum.len()));
    let cases = summary::cases(&text, database.kind() == Kind::MariaDb);
    let mut session = Session::new(database);
    cases.iter().for_each(|case| session.step(case.sql.as_bytes()));
    let logged = session.read(|event| summary::body(&event.body, database.name()));
    summary::assert_all(&cases, logged.iter().map(|events| events.join("; ")));
}

fn recovered_xid_is_the_logged_one(database: &Database) {
    let format = database.kind().pick(1_u64 << 40 | 5, i32::MAX as u64);
    let xid = format!("X'00ff27', X'{}', {format}", "5c".repeat(64));
    let mut session = Session::new(database);
    let work = "INSERT INTO t (id) VALUES (9)";
    session.step(format!("XA START {xid}; {work}; XA END {xid}; XA PREPARE {xid}").as_bytes());
    let row = session.connection.one("XA RECOVER").unwrap();
    let data = row.bytes(3).unwrap();
    let recovered = Xid::from_recovered(row.parse(0).unwrap(), row.parse(1).unwrap(), data);
    assert_eq!(recovered.to_string().parse(), Ok(recovered.clone()));
    session.step(format!("XA COMMIT {xid}").as_bytes());

    let logged = session.read(|event| summary::body(&event.body, database.name()));
    assert_eq!(logged[0].last(), Some(&format!("prepare {recovered}")));
    assert_eq!(logged[1].last(), Some(&format!("xa commit {recovered}")));
}

fn statement_that_loads_a_file(server: &Server, database: &Database) {
    let file = server.data_dir().join(database.name()).join("rows.txt");
    std::fs::write(&file, "1\n").unwrap();
    let mut session = Session::new(database);
    let load = format!("SET binlog_format = STATEMENT; LOAD DATA INFILE {file:?} INTO TABLE m");
    session.step(load.as_bytes());
    let logged = session.read(|event| summary::body(&event.body, database.name()));
    assert_eq!(logged, [["group", "data", "data", "commit"]]);
}

/// Each file opens with the transactions before it, and all of them are what the server says it has.
fn gtids_add_up(database: &Database) -> Gtids {
    let mut seen = Gtids::default();
    let follow = |event: Event<'_>| {
        match event.body {
            Body::Earlier(earlier) => return Some((earlier, seen.clone())),
            Body::Begin(group) => {
                assert_eq!(group.committed_micros.is_some(), database.kind() == Kind::MySql);
                assert!(group.committed_micros.is_none_or(|micros| micros > 1_700_000_000_000_000));
                let gtid = group.gtid.unwrap();
                assert!(!seen.contains(&gtid), "{gtid}");
                seen.add(&gtid);
            }
            _ => {}
        }
        None
    };
    let openings = summary::read(whole_log(database), follow).unwrap();
    assert!(openings.len() >= 4);
    openings.iter().for_each(|(earlier, seen)| assert_eq!(earlier, seen));

    let variable = database.kind().pick("gtid_executed", "gtid_binlog_state");
    let executed = database.connect().one(&format!("SELECT @@GLOBAL.{variable}")).unwrap();
    assert_eq!(executed.text(0).unwrap().parse(), Ok(seen.clone()));
    if database.kind() == Kind::MySql {
        assert_eq!(executed.text(0).unwrap().replace('\n', ""), seen.to_string());
    } else {
        let latest = database.connect().one("SELECT @@gtid_binlog_pos").unwrap();
        assert_eq!(latest.text(0).unwrap(), seen.to_mariadb_state());
    }
    seen
}

fn resumes_after(executed: &Gtids, database: &Database) {
    database.execute("DELETE FROM t WHERE id = 2");
    let (wire, state) = (executed.to_mysql_wire(), executed.to_mariadb_state());
    let from = database.kind().pick(DumpFrom::MySqlGtids(&wire), DumpFrom::MariaDbGtids(&state));
    let rest = summary::read(dump(database, from), |it| summary::body(&it.body, "")).unwrap();
    assert_eq!(rest, ["group", "map t", "Delete 1111 - 5.", "commit"]);
}

/// A file gives the same events as the dump, and each that has an end starts where the last ended.
fn offsets_are_those_of_the_files(server: &Server, database: &Database) {
    let placed = |event: Event<'_>| Some((event.end?, event.length, event.seconds));
    let mut in_files = Vec::new();
    for log in database.connect().query("SHOW BINARY LOGS").unwrap() {
        let bytes = std::fs::read(server.data_dir().join(log.text(0).unwrap())).unwrap();
        let events = summary::read(BufReader::with_capacity(100, &bytes[4..]), placed).unwrap();
        let end = events.iter().fold(4, |start, &(end, length, _)| {
            assert_eq!(start + length, end);
            end
        });
        assert_eq!(end as usize, bytes.len());
        in_files.extend(events);
    }
    assert_eq!(summary::read(whole_log(database), placed).unwrap(), in_files);
}

fn anonymous_transactions_have_no_gtid(server: &Server, database: &Database) {
    server.execute("SET GLOBAL gtid_mode = ON_PERMISSIVE; SET GLOBAL gtid_mode = OFF_PERMISSIVE");
    let mut session = Session::new(database);
    session.step(b"SET original_commit_timestamp = 1234567; INSERT INTO t (id) VALUES (2)");
    let groups = session.read(|event| match event.body {
        Body::Begin(group) => Some((group.gtid, group.committed_micros)),
        _ => None,
    });
    assert_eq!(groups, [[(None, Some(1_234_567))]]);
}

fn an_encrypted_log_is_sent_plain(server: &Server, database: &Database) {
    let keys = server.data_dir().join("keys.txt");
    std::fs::write(&keys, format!("1;{}\n", "0".repeat(32))).unwrap();
    let keys = format!("--file-key-management-filename={}", keys.display());
    server.restart_with(&["--plugin-load-add=file_key_management", &keys, "--encrypt-binlog"]);
    let mut session = Session::new(database);
    session.step(b"INSERT INTO t (id) VALUES (2)");
    let logged = session.read(|event| summary::body(&event.body, database.name()));
    assert_eq!(logged, [["group", "map t", "Insert - 1111 5.", "commit"]]);
    let kinds = summary::read(whole_log(database), |event| Some(event.bytes[4])).unwrap();
    assert!(kinds.contains(&164), "the log has no start of encryption");
}
