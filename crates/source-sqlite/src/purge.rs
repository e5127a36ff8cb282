//! Removes drained rows from the log, in writes that are short and, where possible, well timed.
//!
//! Each write of ours can make an application wait, or fail one that sets no busy timeout. So rows
//! are left until the database is quiet, unless they have waited long or there are many.

use std::time::{Duration, Instant};

use rusqlite::Connection;

use crate::connection;
use crate::error::Result;
use crate::log;
use crate::objects::{Names, State};
use crate::position::Position;

const QUIET: Duration = Duration::from_millis(250);
const OVERDUE: Duration = Duration::from_secs(5);
const MANY_ROWS: u64 = 20_000;
/// How long one write goes on deleting.
const SLICE: Duration = Duration::from_millis(20);
const ROWS_PER_STATEMENT: i64 = 256;

#[derive(Debug)]
pub(crate) struct Purger {
    /// What may go, and since when.
    pending: Option<(Position, Instant)>,
    /// The last row that is known to be gone.
    purged: i64,
    many_rows: u64,
    not_before: Instant,
}

impl Purger {
    pub(crate) fn new(purged: i64, max_log_rows: Option<u64>) -> Self {
        let many_rows = max_log_rows.map_or(MANY_ROWS, |cap| MANY_ROWS.min(cap / 8));
        Self { pending: None, purged, many_rows, not_before: Instant::now() }
    }

    pub(crate) fn allow(&mut self, position: Position) {
        self.pending = Some((position, self.pending.map_or_else(Instant::now, |(_, since)| since)));
    }

    pub(crate) fn is_done(&self) -> bool {
        self.pending.is_none()
    }

    /// Does one short write, if it is time for one.
    pub(crate) fn step(
        &mut self,
        db: &Connection,
        names: &Names,
        quiet_for: Duration,
    ) -> Result<()> {
        let Some((position, since)) = self.pending else { return Ok(()) };
        let many = position.row.seq.abs_diff(self.purged) >= self.many_rows;
        let is_due = many || quiet_for >= QUIET || since.elapsed() >= OVERDUE;
        if !is_due || Instant::now() < self.not_before {
            return Ok(());
        }
        match self.slice(db, names, position) {
            Err(error) if error.is_busy() => self.not_before = Instant::now() + QUIET,
            other => other?,
        }
        Ok(())
    }

    /// Removes all that may go, unless the database is busy: the next run will see to it.
    pub(crate) fn finish(&mut self, db: &Connection, names: &Names) -> Result<()> {
        while let Some((position, _)) = self.pending {
            std::thread::sleep(self.not_before.saturating_duration_since(Instant::now()));
            self.slice(db, names, position)?;
        }
        Ok(())
    }

    fn slice(&mut self, db: &Connection, names: &Names, position: Position) -> Result<()> {
        let Names { log, state, requests, .. } = names;
        let write = connection::write(db)?;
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
            self.pending = None;
        } else {
            // The application gets at least as much time as we took.
            self.not_before = Instant::now() + started.elapsed();
        }
        Ok(())
    }
}
