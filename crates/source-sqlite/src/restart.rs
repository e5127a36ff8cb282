//! Keeps the WAL short.
//!
//! A writer starts the WAL again once all of it is checkpointed and no reader needs it. The pin of
//! [`Tail`] is always a little behind a writer, so the writer's own checkpoints never get that far.

use rusqlite::Connection;

use crate::connection::RETRY;
use crate::error::Result;
use crate::tail::Tail;

/// From here, a pause in the writing is used for a checkpoint, which makes no one wait.
const IN_A_PAUSE_FRAMES: i64 = 500;
/// From here, writers are made to wait. By default they try a checkpoint of their own, in vain,
/// after each commit past 1,000 frames.
const AT_ONCE_FRAMES: i64 = 800;
/// With this much to copy, the bulk is copied before writers are made to wait.
const BULK_FRAMES: i64 = 4000;
/// How often to try for the checkpoint lock.
const ATTEMPTS: usize = 400;

#[derive(Debug)]
pub(crate) struct Restarter {
    /// The length of the WAL at the last step.
    frames: i64,
    at_once_frames: i64,
}

impl Restarter {
    pub(crate) fn new() -> Self {
        Self { frames: 0, at_once_frames: AT_ONCE_FRAMES }
    }

    /// If the WAL is long, checkpoints it so that the next writer starts it again.
    pub(crate) fn step(&mut self, db: &mut Connection, tail: &mut Tail) -> Result<()> {
        let Checkpointed { frames, copied, .. } = checkpoint(db, "NOOP")?;
        let before = std::mem::replace(&mut self.frames, frames);
        if (0..before).contains(&frames) {
            self.at_once_frames = AT_ONCE_FRAMES;
        }
        let (paused, is_due) = (frames == before, frames >= self.at_once_frames);
        if frames < IN_A_PAUSE_FRAMES || frames == copied || !paused && !is_due {
            return Ok(());
        }
        if paused || frames - copied >= BULK_FRAMES {
            tail.advance()?;
            checkpoint(db, "PASSIVE")?;
        }
        if !paused && !restart(db, tail)? {
            // Another program's long transaction is in the way: do not hold writers up at every step.
            self.at_once_frames = frames + frames / 2;
        }
        tail.advance().map(drop)
    }
}

/// This checkpoint keeps writers out until every reader has moved on, so the pin moves meanwhile.
fn restart(db: &mut Connection, tail: &mut Tail) -> Result<bool> {
    std::thread::scope(|scope| {
        let worker = scope.spawn(move || {
            for _ in 0..ATTEMPTS {
                match checkpoint(db, "RESTART")? {
                    Checkpointed { frames: -1, .. } => std::thread::sleep(RETRY),
                    outcome => return Ok(!outcome.busy),
                }
            }
            Ok(false)
        });
        while !worker.is_finished() {
            std::thread::sleep(RETRY);
            tail.advance()?;
        }
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

struct Checkpointed {
    busy: bool,
    /// -1 if another connection is checkpointing.
    frames: i64,
    copied: i64,
}

fn checkpoint(db: &Connection, mode: &str) -> Result<Checkpointed> {
    Ok(db.query_row(&format!("PRAGMA main.wal_checkpoint({mode})"), [], |row| {
        Ok(Checkpointed { busy: row.get(0)?, frames: row.get(1)?, copied: row.get(2)? })
    })?)
}
