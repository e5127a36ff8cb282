//! Follows the end of the log table, and finds where each commit ends in it.
//!
//! A commit that logs rows writes the log's last page to the write-ahead log (WAL), and that page's
//! last row is the commit's last. Pages do not say whose they are, and may hold rows that were
//! rolled back, so a row counts only if the log table has its number and its random stamp.
//!
//! Two connections take turns to hold a read transaction, the *pin*. SQLite discards no frame that
//! is newer than a reader, so no commit escapes between two looks. The pin also keeps the WAL from
//! restarting under a busy writer, so [`crate::wal_restart`] has it lifted now and then.

use std::collections::VecDeque;
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::Connection;

use crate::connection::{self, RETRY, beside, integer};
use crate::error::Result;
use crate::log::{self, RowId};
use crate::objects::Names;
use crate::shm::Shm;
use crate::unpinned::{Notes, Sighting};
use crate::wal::{Frames, WalPosition};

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

/// A search for the ends of commits, up to the one that ends at `head`.
#[derive(Default)]
struct Search {
    head: i64,
    /// Boundaries up to this row have been noted.
    floor: i64,
    /// The end of a commit, if every commit after it has been seen.
    known: Option<i64>,
    /// Of the commit that is being read, the last row that the log holds, and the last of any.
    last: i64,
    last_claimed: i64,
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
    path: PathBuf,
    /// SQLite sets no lock on this file, so it is safe to open and close.
    wal_file: Option<Arc<File>>,
    scanned: Option<WalPosition>,
}

impl Tail {
    pub(crate) fn open(path: &Path, names: &Names, tag: u16, start: RowId) -> Result<Self> {
        let open = || {
            let mut db = connection::open(path)?;
            connection::wait_up_to(&mut db, connection::BRIEF)?;
            Result::<_>::Ok(db)
        };
        Ok(Self {
            pin: open()?,
            spare: open()?,
            names: names.clone(),
            tag,
            start,
            head: None,
            boundaries: Boundaries::default(),
            is_wal: false,
            path: path.to_owned(),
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

    /// The database's real path.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Moves the pin to the newest commit, notes the boundaries on the way, and returns the head.
    pub(crate) fn advance(&mut self) -> Result<i64> {
        self.advance_after(None)
    }

    /// Lifts the pin until the WAL has restarted, or for as long as `goes_on` says. Returns whether it
    /// has restarted.
    pub(crate) fn lift(&mut self, mut goes_on: impl FnMut(&Shm) -> Result<bool>) -> Result<bool> {
        self.advance()?;
        let shm = Shm::open(&self.path)?;
        let (Some(file), Some(start)) = (self.wal()?, shm.published()?) else { return Ok(false) };
        let Some(mut notes) = Notes::begin(&file, &mut self.scanned, start, self.tag)? else {
            return Ok(false);
        };
        end_read(&self.pin)?;
        let mut has_restarted = false;
        while !has_restarted && goes_on(&shm)? {
            std::thread::sleep(RETRY);
            if let Some(now) = shm.published()? {
                has_restarted = notes.follow(&file, now)?;
            }
        }
        self.advance_after(Some((notes, &shm, &file)))?;
        Ok(has_restarted)
    }

    /// Lets go of the pin where it would keep writers out, as it does outside WAL mode.
    pub(crate) fn rest(&self) -> Result<()> {
        if self.is_wal { Ok(()) } else { end_read(&self.pin) }
    }

    /// Lets go of the database for good.
    pub(crate) fn close(&mut self) -> Result<()> {
        self.pin = Connection::open_in_memory()?;
        self.spare = Connection::open_in_memory()?;
        Ok(())
    }

    fn advance_after(&mut self, lifted: Option<(Notes, &Shm, &File)>) -> Result<i64> {
        self.spare.prepare_cached("BEGIN")?.execute([])?;
        let head = self.look(lifted);
        if head.is_ok() {
            std::mem::swap(&mut self.pin, &mut self.spare);
        }
        end_read(&self.spare)?;
        head
    }

    fn look(&mut self, lifted: Option<(Notes, &Shm, &File)>) -> Result<i64> {
        let head = log::head(&self.spare, &self.names)?;
        let was_pinned = self.is_wal && !self.pin.is_autocommit();
        self.is_wal = was_pinned || connection::is_wal(&self.spare)?;
        let before = self.head.unwrap_or(self.start.seq);
        if head > before {
            let mut search = Search { head, floor: before, ..Search::default() };
            search.known = (was_pinned || lifted.is_some()).then_some(before);
            if let Some((notes, shm, file)) = lifted {
                self.recall(&mut search, notes, shm, file)?;
            } else if self.is_wal {
                self.scan(&mut search)?;
            }
            if self.boundaries.0.back().is_none_or(|last| last.seq < head) {
                self.boundaries.push(Boundary { seq: head, merged: true });
            }
        }
        self.head = Some(head);
        Ok(head)
    }

    /// Searches the commits that were made while the pin was lifted.
    fn recall(
        &mut self,
        search: &mut Search,
        mut notes: Notes,
        shm: &Shm,
        file: &File,
    ) -> Result<()> {
        let is_whole = shm.published()?.map_or(Ok(false), |end| notes.finish(file, end))?;
        for sighting in notes.sightings {
            if self.see(search, sighting)? {
                return Ok(());
            }
        }
        if !is_whole {
            (search.known, self.scanned) = (None, None);
            self.scan(search)?;
        }
        Ok(())
    }

    /// Searches the WAL.
    fn scan(&mut self, search: &mut Search) -> Result<()> {
        // Auto-vacuum moves pages of the log in commits that log nothing. The last row of such a
        // page ends no commit, which shows only once a later row is known.
        if search.known.is_none() && integer(&self.spare, "PRAGMA main.auto_vacuum")? != 0 {
            return Ok(());
        }
        let Some(file) = self.wal()? else { return Ok(()) };
        let Some(mut frames) = Frames::open(&*file, self.scanned)? else { return Ok(()) };
        while let Some(sighting) = Sighting::next(&mut frames, self.tag)? {
            // It may be left from an earlier generation, whose rows only a known one rules out.
            if sighting.unsigned && search.known.is_none() || self.see(search, sighting)? {
                break;
            }
        }
        Ok(())
    }

    /// Notes the boundary that a frame shows, if any, and says whether that was the last.
    fn see(&mut self, search: &mut Search, sighting: Sighting) -> Result<bool> {
        if let Some(row) = sighting.row
            && row.seq > search.last.max(search.known.unwrap_or(0))
        {
            search.last_claimed = search.last_claimed.max(row.seq);
            if row == self.start || log::holds(&self.spare, &self.names, row)? {
                search.last = row.seq;
            }
        }
        let Some(place) = sighting.commit else { return Ok(false) };
        let last = std::mem::take(&mut search.last);
        let last_claimed = std::mem::take(&mut search.last_claimed);
        // A commit that is newer than the pin has a last row that cannot be looked up, and may have
        // rewritten older pages.
        if last == 0 || search.known.is_none() && last != last_claimed {
            return Ok(false);
        }
        if last > search.floor {
            self.boundaries.push(Boundary { seq: last, merged: search.known.is_none() });
            search.floor = last;
        }
        (search.known, self.scanned) = (Some(last), Some(place));
        Ok(last == search.head)
    }

    fn wal(&mut self) -> Result<Option<Arc<File>>> {
        if self.wal_file.is_none() {
            match File::open(beside(&self.path, "-wal")) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                file => self.wal_file = Some(Arc::new(file?)),
            }
        }
        Ok(self.wal_file.clone())
    }

    /// Makes what was read outlast a power failure, which the application may not have asked for.
    pub(crate) fn sync(&mut self) -> Result<()> {
        if self.is_wal {
            return Ok(self.wal()?.iter().try_for_each(|file| file.sync_data())?);
        }
        // A rollback journal that comes back undoes its commit.
        Ok(File::open(self.path.parent().unwrap_or(&self.path))?.sync_all()?)
    }
}

fn end_read(db: &Connection) -> Result<()> {
    if !db.is_autocommit() {
        db.prepare_cached("ROLLBACK")?.execute([])?;
    }
    Ok(())
}
