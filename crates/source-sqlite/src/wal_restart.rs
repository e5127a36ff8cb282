//! Keeps the WAL short, and never takes the write lock for it.
//!
//! A writer starts the WAL again once all of it is checkpointed and no reader needs it. The pin of
//! [`Tail`] is always a little behind a writer, so the writer's own checkpoints never get that far.
//! In a pause we checkpoint it ourselves. Without one, the pin is lifted for the writer's checkpoint.

use std::time::{Duration, Instant};

use rusqlite::Connection;

use crate::error::Result;
use crate::tail::Tail;

/// From here, a pause in the writing is used for a checkpoint, which makes no one wait.
const IN_A_PAUSE_FRAMES: i64 = 500;
/// From here, the pin is lifted.
const LIFT_FRAMES: i64 = 800;
/// From here, writers by default try a checkpoint after each commit.
const OVERDUE_FRAMES: i64 = 1000;
/// How long the pin stays lifted with no checkpoint in sight, and how long at most.
const LIFT: Duration = Duration::from_millis(50);
const LONGEST_LIFT: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(crate) struct WalRestarter {
    /// The length of the WAL at the last step.
    frames: i64,
    not_before: Instant,
}

impl WalRestarter {
    pub(crate) fn new() -> Self {
        Self { frames: 0, not_before: Instant::now() }
    }

    /// If the WAL is long, lets the next writer start it again.
    pub(crate) fn step(&mut self, db: &Connection, tail: &mut Tail) -> Result<()> {
        let (frames, copied) = checkpoint(db, "NOOP")?;
        let is_paused = std::mem::replace(&mut self.frames, frames) == frames;
        if frames < IN_A_PAUSE_FRAMES || frames == copied {
            return Ok(());
        }
        if is_paused {
            tail.advance()?;
            checkpoint(db, "PASSIVE")?;
            tail.advance()?;
        } else if frames >= LIFT_FRAMES && Instant::now() >= self.not_before {
            let start = Instant::now();
            let mut until = start + LIFT;
            let has_restarted = tail.lift(|shm| {
                if shm.is_checkpointing()? {
                    until = (start + LONGEST_LIFT).min(Instant::now() + LIFT);
                }
                Ok(Instant::now() < until)
            })?;
            if !has_restarted && frames >= OVERDUE_FRAMES {
                // Another reader is in the way, or the writer checkpoints later. Capture must go on.
                self.not_before = Instant::now() + start.elapsed();
            }
        }
        Ok(())
    }
}

/// The frames of the WAL, and how many are copied. Both are -1 if another connection is checkpointing.
fn checkpoint(db: &Connection, mode: &str) -> Result<(i64, i64)> {
    let pragma = format!("PRAGMA main.wal_checkpoint({mode})");
    Ok(db.query_row(&pragma, [], |row| Ok((row.get(1)?, row.get(2)?)))?)
}
