//! Tells whether anybody has committed since the last look.
//!
//! That is cheap, so an idle database can be polled often. Often matters: a changed table is picked
//! up only if it has not been written to by the next look.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::Connection;

use crate::connection::{beside, integer};

/// A file that is written over behind SQLite's back shows only in a full look.
const FULL_LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct IdleCheck {
    /// The data version before a full look, and when that was.
    since: Option<(i64, Instant)>,
}

impl IdleCheck {
    /// Whether no other connection has committed since it last said no. Each no must be followed by
    /// a full look.
    pub(crate) fn is_idle(&mut self, db: &Connection) -> bool {
        let version = integer(db, "PRAGMA main.data_version").ok();
        let is_idle = (self.since)
            .is_some_and(|(seen, at)| version == Some(seen) && at.elapsed() < FULL_LOOK_EVERY);
        if !is_idle {
            self.since = version.map(|version| (version, Instant::now()));
        }
        is_idle
    }
}

/// The pauses between other connections' commits.
#[derive(Debug, Default)]
pub(crate) struct Pauses {
    /// The data version, and since when it has held.
    current: Option<(i64, Instant)>,
    /// The longest that has ended.
    pub(crate) longest: Duration,
}

impl Pauses {
    /// How long the present one has lasted. At the first look, the files' times tell.
    pub(crate) fn present(&mut self, db: &Connection, path: &Path) -> Duration {
        let Ok(version) = integer(db, "PRAGMA main.data_version") else { return Duration::ZERO };
        let now = Instant::now();
        let since = match self.current {
            Some((seen, since)) if seen == version => since,
            Some((_, since)) => {
                self.longest = self.longest.max(now - since);
                now
            }
            None => now.checked_sub(unwritten_for(path)).unwrap_or(now),
        };
        self.current = Some((version, since));
        now - since
    }
}

fn unwritten_for(database: &Path) -> Duration {
    let files = [database.to_owned(), beside(database, "-wal")];
    let written = files.iter().filter_map(|file| file.metadata().ok()?.modified().ok()).max();
    written.and_then(|time| time.elapsed().ok()).unwrap_or_default()
}
