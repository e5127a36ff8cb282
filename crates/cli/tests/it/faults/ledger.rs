//! A workload whose transactions vouch for themselves, and the check of the files against it.
//!
//! Each transaction ends by taking the next ticket, which says whose it is and how many changes it has.
//! The ticket's row stays locked until the commit, so the numbers are dense and in commit order.

use std::collections::VecDeque;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use fastrand::Rng;
use rusqlite::Connection;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tjnl_testkit::Replayer;
use tjnl_testkit::postgres::{Client, NoTls};

use crate::harness::Site;

pub(super) const SCHEMA: &str = "
    CREATE TABLE entries (id bigint PRIMARY KEY, tag bigint, note text);
    CREATE TABLE ticket (id bigint PRIMARY KEY, tag bigint, n bigint, changes bigint);
    INSERT INTO ticket VALUES (1, 0, 0, 0);";

/// Each writer has so many ids of its own, and uses them in turn.
const IDS: u64 = 10_000;
/// It deletes its oldest rows to keep about so many.
const KEPT_ROWS: usize = 300;

pub(super) enum Database {
    Postgres(String),
    Sqlite(PathBuf),
    #[cfg(feature = "mysql")]
    Mysql(tjnl_testkit::mysql::Database),
}

pub(super) enum Session {
    Postgres(Box<Client>),
    Sqlite(Connection),
    #[cfg(feature = "mysql")]
    Mysql(Box<tjnl_testkit::mysql::Connection>),
}

impl Database {
    pub(super) fn sqlite(site: &Site, journal_mode: &str) -> Self {
        let database = Self::Sqlite(site.path("ledger.db"));
        database.connect().run(&format!("PRAGMA journal_mode = {journal_mode}")).unwrap();
        database
    }

    pub(super) fn url(&self) -> String {
        match self {
            Self::Postgres(url) => url.clone(),
            Self::Sqlite(path) => format!("sqlite:{}", path.display()),
            #[cfg(feature = "mysql")]
            Self::Mysql(db) => db.url(),
        }
    }

    pub(super) fn connect(&self) -> Session {
        match self {
            Self::Postgres(url) => {
                let mut client = Client::connect(url, NoTls).unwrap();
                client.batch_execute("SET log_statement = none").unwrap();
                Session::Postgres(client.into())
            }
            Self::Sqlite(path) => {
                let connection = Connection::open(path).unwrap();
                connection.busy_timeout(Duration::from_secs(100)).unwrap();
                connection.execute_batch("PRAGMA synchronous = OFF").unwrap();
                Session::Sqlite(connection)
            }
            #[cfg(feature = "mysql")]
            Self::Mysql(db) => {
                let mut session = db.connect();
                // Locks on gaps would make the writers deadlock.
                session.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED").unwrap();
                Session::Mysql(session.into())
            }
        }
    }
}

impl Session {
    pub(super) fn run(&mut self, sql: &str) -> anyhow::Result<()> {
        match self {
            Self::Postgres(client) => Ok(client.batch_execute(sql)?),
            Self::Sqlite(db) => {
                Ok(db.execute_batch(&sql.replacen("BEGIN", "BEGIN IMMEDIATE", 1))?)
            }
            #[cfg(feature = "mysql")]
            Self::Mysql(session) => Ok(session.execute(sql).map(drop)?),
        }
    }

    fn entries(&mut self) -> Vec<Value> {
        let sql = "SELECT id, tag, note FROM entries";
        let entry = |id: i64, tag: i64, note: String| json!({"id": id, "tag": tag, "note": note});
        match self {
            Self::Postgres(client) => {
                let rows = client.query(sql, &[]).unwrap();
                rows.iter().map(|row| entry(row.get(0), row.get(1), row.get(2))).collect()
            }
            Self::Sqlite(db) => {
                let mut query = db.prepare(sql).unwrap();
                let rows = query.query_map([], |r| Ok(entry(r.get(0)?, r.get(1)?, r.get(2)?)));
                rows.unwrap().map(Result::unwrap).collect()
            }
            #[cfg(feature = "mysql")]
            Self::Mysql(session) => {
                let rows = session.query(sql).unwrap().into_iter();
                rows.map(|r| entry(r.parse(0).unwrap(), r.parse(1).unwrap(), r.parse(2).unwrap()))
                    .collect()
            }
        }
    }
}

pub(super) struct Writer {
    pub(super) commits: u64,
    session: Session,
    rng: Rng,
    first_id: u64,
    inserted: u64,
    live: VecDeque<u64>,
}

impl Writer {
    /// Writers of one database need different `number`s.
    pub(super) fn new(database: &Database, number: u64, rng: Rng) -> Self {
        let (session, live) = (database.connect(), VecDeque::new());
        Self { commits: 0, session, rng, first_id: number * IDS, inserted: 0, live }
    }

    /// One transaction that inserts up to `rows` rows, and changes others. One in ten rolls back.
    pub(super) fn transact(&mut self, rows: usize) {
        let note_bytes = self.rng.usize(..400);
        self.transact_with(rows, note_bytes);
    }

    pub(super) fn transact_with(&mut self, rows: usize, note_bytes: usize) {
        let (tag, mut live) = (self.rng.u32(..), self.live.clone());
        let note: String = (0..note_bytes).map(|_| self.rng.alphanumeric()).collect();
        let (mut sql, mut changes) = ("BEGIN;".to_owned(), 0);
        if let excess @ 1.. = live.len().saturating_sub(KEPT_ROWS) {
            let ids: Vec<_> = live.drain(..excess).map(|id| id.to_string()).collect();
            sql += &format!("DELETE FROM entries WHERE id IN ({});", ids.join(","));
            changes += excess;
        }
        let mut values = Vec::new();
        for _ in 0..self.rng.usize(1..=rows) {
            let id = self.first_id + self.inserted % IDS;
            values.push(format!("({id}, {tag}, '{note}')"));
            live.push_back(id);
            (self.inserted, changes) = (self.inserted + 1, changes + 1);
        }
        let updated = live[self.rng.usize(..live.len())];
        sql += &format!(
            "INSERT INTO entries VALUES {};
             SAVEPOINT s; DELETE FROM entries WHERE id = {updated}; ROLLBACK TO s;
             UPDATE entries SET tag = {tag}, note = '{tag}' WHERE id = {updated};
             UPDATE ticket SET n = n + 1, tag = {tag}, changes = {changes} + 1;",
            values.join(",")
        );
        let commits = self.rng.u32(..10) > 0;
        self.session.run(&(sql + if commits { "COMMIT" } else { "ROLLBACK" })).unwrap();
        if commits {
            (self.live, self.commits) = (live, self.commits + 1);
        }
    }
}

/// Follows one queue's batches.
pub(super) struct Auditor {
    pub(super) commits: u64,
    pub(super) rows: u64,
    pub(super) batches: u64,
    tables: Replayer,
    /// What the last manifest said.
    continues: bool,
    /// Of the last line.
    transaction: Value,
    /// Since the last ticket: the tag of each row, which a delete does not have.
    tags: Vec<Value>,
}

impl Auditor {
    pub(super) fn new() -> Self {
        let mut tables = empty();
        tables.seed("ticket", &json!({"id": 1}));
        Self {
            commits: 0,
            rows: 0,
            batches: 0,
            tables,
            continues: false,
            transaction: Value::Null,
            tags: Vec::new(),
        }
    }

    /// Checks the batches that are in `dir`, and takes them away as a watcher does.
    pub(super) fn read(&mut self, site: &Site, dir: &str) {
        // A listing that races with the publisher may miss a batch and yet show the next.
        let Some(last) = site.files(dir, ".jsonl").pop() else { return };
        for file in site.files(dir, ".jsonl").into_iter().filter(|file| *file <= last) {
            let (text, beside) = (site.read(&file), file.with_added_extension("manifest.json"));
            let manifest: Value = serde_json::from_str(&site.read(&beside)).unwrap();
            self.batches += 1;
            assert_eq!(manifest["batch"], self.batches, "{file:?}");
            assert_eq!(manifest["sha256"], hex::encode(Sha256::digest(&text)), "{file:?}");
            self.tables.apply(&text).unwrap_or_else(|error| panic!("{file:?}: {error}"));
            for (index, line) in text.lines().enumerate() {
                let goes_on = self.check(line);
                assert!(index > 0 || goes_on == self.continues, "{file:?}");
            }
            self.continues = manifest["continues"] == true;
            assert!(self.continues || self.tags.is_empty(), "{file:?} ends inside a commit");
            fs::remove_file(file).and_then(|()| fs::remove_file(beside)).unwrap();
        }
    }

    /// Returns whether the line is of the same transaction as the one before.
    fn check(&mut self, text: &str) -> bool {
        let mut line: Value = serde_json::from_str(text).unwrap();
        self.rows += 1;
        assert_eq!(line["source"]["seq"], self.rows, "{text}");
        let id = line["transaction"]["id"].take();
        let is_same = std::mem::replace(&mut self.transaction, id) == self.transaction;
        match self.tags.is_empty() {
            true => assert!(!is_same || line["transaction"]["merged"] == true, "joined: {text}"),
            false => assert!(is_same, "a transaction is split: {text}"),
        }
        let after = &line["after"];
        if line["source"]["table"] != "ticket" {
            self.tags.push(after["tag"].clone());
            return is_same;
        }
        self.commits += 1;
        assert_eq!(after["n"], self.commits, "a commit is lost, doubled or out of order: {text}");
        assert_eq!(after["changes"], self.tags.len(), "a commit is not whole: {text}");
        assert!(self.tags.drain(..).all(|tag| tag.is_null() || tag == after["tag"]), "{text}");
        is_same
    }

    /// Checks that replay has given the database's rows.
    pub(super) fn compare(&self, database: &Database) {
        let mut expected = empty();
        database.connect().entries().iter().for_each(|entry| expected.seed("entries", entry));
        assert!(!expected.rows("entries").is_empty() && !self.continues);
        assert!(self.tables.rows("entries") == expected.rows("entries"), "the rows differ");
    }
}

fn empty() -> Replayer {
    Replayer::default().table("entries", &["id"]).table("ticket", &["id"])
}
