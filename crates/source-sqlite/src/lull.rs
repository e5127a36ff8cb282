//! Tells cheaply that nobody has committed, so that an idle database can be polled often.
//!
//! Often matters: a changed table is picked up only if it has not been written to by the next look.

use std::time::{Duration, Instant};

use rusqlite::Connection;

use crate::connection::integer;

/// A file that is written over behind SQLite's back shows only in a full look.
const FULL_LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct Lull {
    /// The data version before a full look, and when that was.
    since: Option<(i64, Instant)>,
}

impl Lull {
    /// Whether no other connection has committed since it last said no. Each no must be followed by
    /// a full look.
    pub(crate) fn goes_on(&mut self, db: &Connection) -> bool {
        let version = integer(db, "PRAGMA main.data_version").ok();
        let goes_on = (self.since)
            .is_some_and(|(seen, at)| version == Some(seen) && at.elapsed() < FULL_LOOK_EVERY);
        if !goes_on {
            self.since = version.map(|version| (version, Instant::now()));
        }
        goes_on
    }
}
