//! Follows the end of the log table, and finds where each commit ends in it.
//!
//! A commit that logs rows writes the log's last page to the write-ahead log (WAL), and that page's
//! last row is the commit's last. Pages do not say whose they are, and may hold rows that were
//! rolled back, so a row counts only if the log table has its number and its random stamp.
//!
//! Two connections take turns to hold a read transaction, the *pin*. SQLite discards no frame that
//! is newer than a reader, so no commit escapes between two looks. The pin also keeps the WAL from
//! restarting under a busy writer, which [`crate::restart`] makes up for.

use std::collections::VecDeque;
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use crate::connection::{self, integer};
use crate::error::Result;
use crate::log::{self, RowId};
use crate::objects::Names;
use crate::wal::{self, Frames, Place};

/// How many commits may wait to be read before further ones are merged: 16 MiB of them.
const MAX_BOUNDARIES: usize = 1 << 20;

/// The end of a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Boundary {
    pub(crate) seq: i64,
    /// Whether other commits may have ended since the boundary before.
    pub(crate) merged: bool,
}

/// The boundaries that the reader has yet to pass.
#[derive(Debug, Default)]
pub(crate) struct Boundaries(VecDeque<Boundary>);

impl Boundaries {
    /// The first at or after row `seq`.
    pub(crate) fn next_from(&mut self, seq: i64) -> Option<Boundary> {
        while self.0.pop_front_if(|boundary| boundary.seq < seq).is_some() {}
        self.0.front().copied()
    }

    fn push(&mut self, mut boundary: Boundary) {
        if self.0.len() == MAX_BOUNDARIES {
            self.0.pop_back();
            boundary.merged = true;
        }
        self.0.push_back(boundary);
    }
}

#[derive(Debug)]
pub(crate) struct Tail {
    pin: Connection,
    spare: Connection,
    names: Names,
    tag: u16,
    /// The row that the journal ends with, which may be gone from the log.
    start: RowId,
    /// The log's newest row under the pin. `None` before the first look.
    head: Option<i64>,
    boundaries: Boundaries,
    is_wal: bool,
    directory: PathBuf,
    wal_path: PathBuf,
    /// SQLite sets no lock on this file, so it is safe to open and close.
    wal_file: Option<File>,
    scanned: Option<Place>,
}

impl Tail {
    pub(crate) fn open(path: &Path, names: &Names, tag: u16, start: RowId) -> Result<Self> {
        let open = || {
            let mut db = connection::open(path)?;
            connection::wait_up_to(&mut db, connection::BRIEF)?;
            Result::<_>::Ok(db)
        };
        let mut wal_path = path.as_os_str().to_owned();
        wal_path.push("-wal");
        Ok(Self {
            pin: open()?,
            spare: open()?,
            names: names.clone(),
            tag,
            start,
            head: None,
            boundaries: Boundaries::default(),
            is_wal: false,
            directory: path.parent().unwrap_or(path).to_owned(),
            wal_path: wal_path.into(),
            wal_file: None,
            scanned: None,
        })
    }

    /// The connection that sees the log up to the last boundary, and the boundaries.
    pub(crate) fn view(&mut self) -> (&Connection, &mut Boundaries) {
        (&self.pin, &mut self.boundaries)
    }

    pub(crate) fn is_wal(&self) -> bool {
        self.is_wal
    }

    /// Moves the pin to the newest commit, notes the boundaries on the way, and returns the head.
    pub(crate) fn advance(&mut self) -> Result<i64> {
        self.spare.prepare_cached("BEGIN")?.execute([])?;
        let head = self.look();
        if head.is_ok() {
            std::mem::swap(&mut self.pin, &mut self.spare);
        }
        end_read(&self.spare)?;
        head
    }

    /// Lets go of the pin where it would keep writers out, as it does outside WAL mode.
    pub(crate) fn rest(&self) -> Result<()> {
        if self.is_wal { Ok(()) } else { end_read(&self.pin) }
    }

    fn look(&mut self) -> Result<i64> {
        let head = log::head(&self.spare, &self.names)?;
        let was_pinned = self.is_wal && self.head.is_some();
        self.is_wal = was_pinned || connection::is_wal(&self.spare)?;
        let before = self.head.unwrap_or(self.start.seq);
        if head > before {
            if self.is_wal {
                self.scan(head, was_pinned.then_some(before))?;
            }
            if self.boundaries.0.back().is_none_or(|last| last.seq < head) {
                self.boundaries.push(Boundary { seq: head, merged: true });
            }
        }
        self.head = Some(head);
        Ok(head)
    }

    /// Notes the commits of the WAL up to the one that ends at `head`. With `known`, the WAL holds
    /// every commit after the one that ended at that row.
    fn scan(&mut self, head: i64, mut known: Option<i64>) -> Result<()> {
        // Auto-vacuum moves pages of the log in commits that log nothing. The last row of such a
        // page ends no commit, which shows only once a later row is known.
        if known.is_none() && integer(&self.spare, "PRAGMA main.auto_vacuum")? != 0 {
            return Ok(());
        }
        self.open_wal()?;
        let Some(file) = &self.wal_file else { return Ok(()) };
        let Some(mut frames) = Frames::open(file, self.scanned)? else { return Ok(()) };
        let floor = self.head.unwrap_or(self.start.seq);
        let (mut last, mut last_claimed) = (0, 0);
        while let Some(frame) = frames.next_frame()? {
            // It may be left from an earlier generation, whose rows only a known one rules out.
            if frame.unsigned && known.is_none() {
                break;
            }
            if let Some((seq, stamp)) = wal::last_row(frame.page)
                && stamp as u16 == self.tag
                && seq > last.max(known.unwrap_or(0))
            {
                let row = RowId { seq, stamp };
                last_claimed = last_claimed.max(seq);
                if row == self.start || log::holds(&self.spare, &self.names, row)? {
                    last = seq;
                }
            }
            if !frame.commits {
                continue;
            }
            // A commit that is newer than the pin has a last row that cannot be looked up, and
            // may have rewritten older pages.
            if last > 0 && (known.is_some() || last == last_claimed) {
                if last > floor {
                    self.boundaries.push(Boundary { seq: last, merged: known.is_none() });
                }
                (known, self.scanned) = (Some(last), Some(frames.place()));
                if last == head {
                    break;
                }
            }
            (last, last_claimed) = (0, 0);
        }
        Ok(())
    }

    fn open_wal(&mut self) -> Result<()> {
        if self.wal_file.is_none() {
            match File::open(&self.wal_path) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                file => self.wal_file = Some(file?),
            }
        }
        Ok(())
    }

    /// Makes what was read outlast a power failure, which the application may not have asked for.
    pub(crate) fn sync(&mut self) -> Result<()> {
        if self.is_wal {
            self.open_wal()?;
            return Ok(self.wal_file.iter().try_for_each(File::sync_data)?);
        }
        // A rollback journal that comes back undoes its commit.
        Ok(File::open(&self.directory)?.sync_all()?)
    }
}

fn end_read(db: &Connection) -> Result<()> {
    if !db.is_autocommit() {
        db.prepare_cached("ROLLBACK")?.execute([])?;
    }
    Ok(())
}
