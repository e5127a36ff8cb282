//! Random changes of the schema, among interleaved transactions, checkpoints and kills. The files
//! must still equal the tables.
//!
//! `TJNL_TEST_SEED` picks the seed, and `TJNL_TEST_ROUNDS` how many rounds of statements there are.
//! With an even seed, MySQL has no GTIDs.

use tjnl_testkit::mysql::{Connection, Kind, Server};

use super::blanks::GRAMMAR;
use super::forms::SCHEMA;
use super::{Mysql, System, TABLES, column, gtid_options};
use crate::harness::eventually;
use crate::replay::{Generator, Operator, Tally, setting};

const SESSIONS: usize = 3;

/// A timeout and a deadlock. No two sessions touch one table, so only tjnl can cause them.
const CAUSED_BY_CAPTURE: [u16; 2] = [1205, 1213];

/// Both ends of each foreign key. A lock on one of these tables may spread to the others.
const LINKED: &str = "
    SELECT table_name FROM information_schema.referential_constraints
    WHERE constraint_schema = DATABASE()
    UNION SELECT referenced_table_name FROM information_schema.referential_constraints
    WHERE constraint_schema = DATABASE()";

struct Trial {
    operator: Operator<Mysql>,
    kind: Kind,
    generator: Generator,
    sessions: [Connection; SESSIONS],
    /// The XA transactions that await their outcome, each with the tables that it may have locked.
    prepared: Vec<(String, Vec<String>)>,
    transactions: u32,
    writes: Tally,
    changes: Tally,
}

/// A transaction under way.
struct Open {
    session: usize,
    xid: Option<String>,
    tables: Vec<String>,
}

#[test]
fn the_files_equal_the_tables_through_random_migrations_on_mysql() {
    try_migrations(Kind::MySql);
}

#[test]
fn the_files_equal_the_tables_through_random_migrations_on_mariadb() {
    try_migrations(Kind::MariaDb);
}

fn try_migrations(kind: Kind) {
    let seed = setting("TJNL_TEST_SEED", 1);
    let server = Server::start(kind, gtid_options(kind, !seed.is_multiple_of(2)));
    let mut trial = Trial::new(&server, kind, seed);
    let tables = trial.free_groups().concat();
    trial.must(0, "BEGIN");
    (0..40).for_each(|_| trial.write(0, &tables));
    trial.must(0, "COMMIT");
    trial.operator.system.init("[mysql]\ncascades = 'resend'");
    trial.operator.run_once();
    for _ in 0..setting("TJNL_TEST_ROUNDS", 25) {
        trial.migrate();
        trial.interleave();
        trial.operator.operate();
        trial.maybe_snapshot();
        while trial.prepared.len() > trial.operator.rng.usize(..3) {
            trial.resolve();
        }
    }
    while !trial.prepared.is_empty() {
        trial.resolve();
    }
    trial.operator.finish([trial.writes, trial.changes]);
}

impl Trial {
    fn new(server: &Server, kind: Kind, seed: u64) -> Self {
        let mut system = System::empty(server);
        system.sql(SCHEMA);
        system.sql(
            "CREATE DATABASE elsewhere; CREATE TABLE elsewhere.myisam (n int) ENGINE = MyISAM;
             SET @elsewhere = 'elsewhere'",
        );
        if kind == Kind::MariaDb {
            system.sql("SET GLOBAL log_bin_compress_min_len = 10");
        }
        let sessions = [(); SESSIONS].map(|()| system.db.connect());
        let mut operator = Operator::new(system, seed);
        let generator = Generator::new(&GRAMMAR, operator.rng.fork());
        let (prepared, transactions, writes, changes) = Default::default();
        Self { operator, kind, generator, sessions, prepared, transactions, writes, changes }
    }

    /// A few changes among writes, each of which commits by itself.
    fn migrate(&mut self) {
        let (session, is_on) = (self.operator.rng.usize(..SESSIONS), self.operator.rng.bool());
        let compression = match self.kind {
            Kind::MySql => "SESSION binlog_transaction_compression",
            Kind::MariaDb => "GLOBAL log_bin_compress",
        };
        self.must(session, &format!("SET {compression} = {is_on}"));
        for _ in 0..self.operator.rng.u32(1..7) {
            let tables = self.free_groups().concat();
            self.allow(&tables);
            for sql in self.generator.change(&mut self.operator.system.session) {
                self.changes.tried += 1;
                self.changes.succeeded += usize::from(self.attempt(session, &sql));
            }
            // A write may roll back to a savepoint, which needs a transaction.
            let tables = self.free_groups().concat();
            self.must(session, "BEGIN");
            self.write(session, &tables);
            self.must(session, "COMMIT");
        }
    }

    /// Has each session run a transaction on tables of its own, with their statements mixed.
    fn interleave(&mut self) {
        let mut open: Vec<_> = (0..SESSIONS).map(|session| self.begin(session)).collect();
        for group in self.free_groups() {
            open[self.operator.rng.usize(..SESSIONS)].tables.extend(group);
        }
        while !open.is_empty() {
            let index = self.operator.rng.usize(..open.len());
            self.write(open[index].session, &open[index].tables);
            if self.operator.rng.u32(..3) == 0 {
                self.end(open.swap_remove(index));
            }
        }
    }

    fn begin(&mut self, session: usize) -> Open {
        self.transactions += 1;
        let number = self.transactions;
        let xid = match self.operator.rng.u32(..6) {
            0 => Some(format!("'x{number}'")),
            1 => Some(format!("X'00ff27', 'branch {number}', {number}")),
            _ => None,
        };
        let start = xid.as_ref().map_or("BEGIN".to_owned(), |xid| format!("XA START {xid}"));
        self.must(session, &start);
        Open { session, xid, tables: Vec::new() }
    }

    fn end(&mut self, Open { session, xid, tables }: Open) {
        let Some(xid) = xid else {
            return self.end_plainly(session, &tables);
        };
        self.must(session, &format!("XA END {xid}"));
        match self.operator.rng.u32(..6) {
            0 => self.must(session, &format!("XA COMMIT {xid} ONE PHASE")),
            1 => self.must(session, &format!("XA ROLLBACK {xid}")),
            _ => {
                self.must(session, &format!("XA PREPARE {xid}"));
                self.reconnect(session);
                self.prepared.push((xid, tables));
            }
        }
    }

    fn end_plainly(&mut self, session: usize, tables: &[String]) {
        let (home, id) = (self.operator.system.home(), self.operator.system.next_id());
        let has_checkpoint = self.operator.rng.u32(..4) == 0;
        if has_checkpoint {
            // It takes effect at the commit, wherever it is in its transaction.
            self.must(session, &format!("CALL {home}.checkpoint('APP', '{id}')"));
            self.write(session, tables);
        }
        match self.operator.rng.u32(..10) {
            0 => self.must(session, "ROLLBACK"),
            1 => self.reconnect(session),
            _ => {
                self.must(session, "COMMIT");
                if has_checkpoint {
                    self.operator.system.record();
                }
            }
        }
    }

    /// Ends a session without a word, and waits until the server has let go of what it held.
    fn reconnect(&mut self, session: usize) {
        let system = &mut self.operator.system;
        let id = self.sessions[session].id();
        self.sessions[session] = system.db.connect();
        let query = format!("SELECT id FROM information_schema.processlist WHERE id = {id}");
        eventually("it ends", || column(&mut system.session, &query).is_empty());
        self.operator.log.push(format!("-- session {session} connects anew"));
    }

    /// Gives one prepared transaction its outcome.
    fn resolve(&mut self) {
        let (xid, _) = self.prepared.swap_remove(self.operator.rng.usize(..self.prepared.len()));
        let outcome = if self.operator.rng.u32(..3) == 0 { "ROLLBACK" } else { "COMMIT" };
        // MariaDB has rolled back by itself one that wrote nothing.
        self.attempt(0, &format!("XA {outcome} {xid}"));
    }

    fn maybe_snapshot(&mut self) {
        if self.operator.rng.u32(..8) == 0 {
            self.operator.log.push("-- tjnl snapshot".to_owned());
            self.operator.system.site.ok("tjnl snapshot");
        }
    }

    /// The tables that no prepared transaction holds. Those with foreign keys are one group.
    fn free_groups(&mut self) -> Vec<Vec<String>> {
        let session = &mut self.operator.system.session;
        let (mut tables, linked) = (column(session, TABLES), column(session, LINKED));
        tables.sort();
        let (linked, lone): (Vec<_>, _) = tables.into_iter().partition(|t| linked.contains(t));
        let is_held = |table: &String| self.prepared.iter().any(|(_, held)| held.contains(table));
        let groups = lone.into_iter().map(|table| vec![table]).chain([linked]);
        groups.filter(|group| !group.iter().any(is_held)).collect()
    }

    fn allow(&mut self, tables: &[String]) {
        self.operator.system.sql(&format!("SET @allowed = CAST('{}' AS BINARY)", tables.join(",")));
    }

    fn write(&mut self, session: usize, tables: &[String]) {
        self.allow(tables);
        for sql in self.generator.write(&mut self.operator.system.session) {
            self.writes.tried += 1;
            self.writes.succeeded += usize::from(self.attempt(session, &sql));
        }
    }

    /// Whether the server took the statement.
    fn attempt(&mut self, session: usize, sql: &str) -> bool {
        let Err(error) = self.sessions[session].execute(sql) else {
            self.operator.log.push(format!("/* {session} */ {sql};"));
            return true;
        };
        self.operator.log.push(format!("-- {session} was refused {sql}: {error}"));
        assert!(error.code().is_some_and(|code| !CAUSED_BY_CAPTURE.contains(&code)), "{error}");
        false
    }

    #[track_caller]
    fn must(&mut self, session: usize, sql: &str) {
        assert!(self.attempt(session, sql), "the server refused {sql}");
    }
}
