//! Removes drained rows from the log, at times when that harms no application.
//!
//! In WAL mode a transaction that has read fails at its first write if we write meanwhile, whatever
//! its busy timeout. So rows are left until the application is quiet, unless the log has grown very large.

use std::time::{Duration, Instant};

use rusqlite::Connection;

use crate::connection::{self, BRIEF, integer};
use crate::error::Result;
use crate::idle::Pauses;
use crate::log;
use crate::objects::{Names, State};
use crate::position::SqlitePosition;
use crate::shm::Shm;
use crate::tail::Tail;

/// The application counts as quiet after twice the longest pause that it has ended, within these
/// bounds.
const SHORTEST_QUIET: Duration = Duration::from_secs(1);
const LONGEST_QUIET: Duration = Duration::from_secs(30);
/// After this long with no commit, an open transaction is taken for one that only reads, such as
/// another system's pin.
const STANDING_READER: Duration = Duration::from_secs(600);
/// With this many drained rows, or this much growth of the database, the purge does not wait for quiet.
const MANY_ROWS: u64 = 1_000_000;
const MANY_BYTES: i64 = 1 << 30;
const BUSY_PAUSE: Duration = Duration::from_millis(250);
/// How long one write goes on deleting.
const SLICE: Duration = Duration::from_millis(20);
const ROWS_PER_STATEMENT: i64 = 256;

#[derive(Debug)]
pub(crate) struct Purger {
    /// What may go.
    pending: Option<SqlitePosition>,
    /// The last row that is known to be gone.
    purged: i64,
    many_rows: u64,
    /// What the database held when rows first waited.
    used_bytes: Option<i64>,
    /// Set by a large log, until all that may go has gone.
    is_urgent: bool,
    pauses: Pauses,
    not_before: Instant,
}

impl Purger {
    pub(crate) fn new(purged: i64, max_log_rows: Option<u64>) -> Self {
        Self {
            pending: None,
            purged,
            many_rows: max_log_rows.map_or(MANY_ROWS, |cap| MANY_ROWS.min(cap / 8)),
            used_bytes: None,
            is_urgent: false,
            pauses: Pauses::default(),
            not_before: Instant::now(),
        }
    }

    pub(crate) fn allow(&mut self, position: SqlitePosition) {
        self.pending = Some(position);
    }

    pub(crate) fn is_done(&self) -> bool {
        self.pending.is_none()
    }

    /// Does one short write, if it is time for one.
    pub(crate) fn step(&mut self, db: &mut Connection, names: &Names, tail: &Tail) -> Result<()> {
        let pause = self.pauses.present(db, tail.path());
        if self.is_done() || Instant::now() < self.not_before {
            return Ok(());
        }
        let mut write_if_due = || match self.is_due(db, tail, pause)? {
            true => self.write(db, names),
            false => Ok(()),
        };
        match write_if_due() {
            Err(error) if error.is_busy() => self.not_before = Instant::now() + BUSY_PAUSE,
            other => other?,
        }
        Ok(())
    }

    /// Removes all that may go, unless that could harm the application: a later run will see to it.
    pub(crate) fn finish(
        &mut self,
        db: &mut Connection,
        names: &Names,
        tail: &mut Tail,
    ) -> Result<()> {
        tail.close()?;
        while !self.is_done() {
            std::thread::sleep(self.not_before.saturating_duration_since(Instant::now()));
            let pause = self.pauses.present(db, tail.path());
            if self.is_due(db, tail, pause)? || !tail.is_wal() {
                self.write(db, names)?;
                continue;
            }
            // This write fails unless nobody else is connected, and makes newcomers wait.
            db.execute_batch("PRAGMA main.locking_mode = EXCLUSIVE")?;
            self.write(db, names)?;
            db.execute_batch("PRAGMA main.locking_mode = NORMAL")?;
            // The lock goes with the next read.
            log::head(db, names)?;
        }
        Ok(())
    }

    fn is_due(&mut self, db: &Connection, tail: &Tail, pause: Duration) -> Result<bool> {
        let pages =
            integer(db, "PRAGMA main.page_count")? - integer(db, "PRAGMA main.freelist_count")?;
        let bytes = pages * integer(db, "PRAGMA main.page_size")?;
        let rows = self.pending.map_or(0, |position| position.row.seq.abs_diff(self.purged));
        self.is_urgent |=
            rows >= self.many_rows || bytes - *self.used_bytes.get_or_insert(bytes) >= MANY_BYTES;
        if self.is_urgent || pause >= STANDING_READER {
            return Ok(true);
        }
        if !tail.is_wal() {
            return Ok(pause >= SHORTEST_QUIET);
        }
        let quiet_after = (self.pauses.longest * 2).clamp(SHORTEST_QUIET, LONGEST_QUIET);
        Ok(pause >= quiet_after && !Shm::open(tail.path())?.is_in_use()?)
    }

    /// If another writer is in the way, the application is not quiet, so only an urgent write waits.
    fn write(&mut self, db: &mut Connection, names: &Names) -> Result<()> {
        let Some(position) = self.pending else { return Ok(()) };
        connection::wait_up_to(db, if self.is_urgent { BRIEF } else { Duration::ZERO })?;
        let result = self.slice(db, names, position);
        connection::wait_up_to(db, BRIEF)?;
        result
    }

    fn slice(&mut self, db: &Connection, names: &Names, position: SqlitePosition) -> Result<()> {
        let Names { log, state, requests, .. } = names;
        let write = connection::write_alone(db)?;
        let started = Instant::now();
        position.check(db, names, &State::read_known(db, names)?)?;
        // First, so that the log is never empty and its numbers never start again.
        let (anchor, row) = (log::mark(db, names)?, position.row);
        db.execute(
            &format!("UPDATE {state} SET (drained_seq, drained_stamp, anchor_seq, anchor_stamp) = (?, ?, ?, ?)"),
            [row.seq, row.stamp, anchor.seq, anchor.stamp],
        )?;
        db.execute(&format!("DELETE FROM {requests} WHERE seq <= ?"), [position.served])?;
        let mut purged = connection::integer(db, &format!("SELECT min(seq) - 1 FROM {log}"))?;
        while purged < row.seq {
            purged = row.seq.min(purged + ROWS_PER_STATEMENT);
            db.prepare_cached(&format!("DELETE FROM {log} WHERE seq <= ?"))?.execute([purged])?;
            if started.elapsed() >= SLICE {
                break;
            }
        }
        write.commit()?;
        self.purged = purged;
        if purged >= row.seq {
            (self.pending, self.used_bytes, self.is_urgent) = (None, None, false);
        } else {
            // The application gets at least as much time as we took.
            self.not_before = Instant::now() + started.elapsed();
        }
        Ok(())
    }
}
