//! The stream of one database's changes.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tjnl_model::Fault;
use tjnl_model::source::{Batch, Commit, Sink, Source};
use tjnl_model::stage::Wait;

use crate::catalog::Catalog;
use crate::connection::{self, BRIEF, PATIENT, integer};
use crate::decoder::{Decoder, TX};
use crate::error::{Error, Result};
use crate::log;
use crate::lull::Lull;
use crate::objects::State;
use crate::position::Position;
use crate::purge::Purger;
use crate::renew;
use crate::restart::Restarter;
use crate::snapshot::{Request, Snapshot};
use crate::survey::{self, Setup, Survey};
use crate::tail::Tail;

const SCHEMA_VERSION: &str = "PRAGMA main.schema_version";
/// How often to look at a database that has changed lately, and at one that has not.
const POLL_ACTIVE: Duration = Duration::from_millis(5);
const POLL_IDLE: Duration = Duration::from_millis(40);
const ACTIVE_FOR: Duration = Duration::from_secs(1);

pub(crate) struct SqliteSource {
    /// As it was configured, for messages and to notice another file in its place.
    path: PathBuf,
    file: (u64, u64),
    setup: Setup,
    tail: Tail,
    snapshot: Option<Snapshot>,
    /// For our own writes. It is closed last, and so checkpoints if no one else is connected.
    db: Connection,
    catalog: Catalog,
    /// The version of the schema that was last found in order, and the log's head at that look.
    schema_version: Option<i64>,
    sound_through: i64,
    decoder: Decoder,
    purger: Purger,
    restarter: Restarter,
    position: Position,
    /// Whether the next batch must give its position even if it has not moved.
    owes_position: bool,
    /// The log's head and the last request when the source was opened.
    goal: (i64, i64),
    last_change: Instant,
    /// Whether the last look saw all, and left nothing to deliver.
    is_drained: bool,
    lull: Lull,
}

impl SqliteSource {
    pub(crate) fn open(path: &Path, setup: Setup, position: Position) -> Result<Self> {
        let names = &setup.names;
        let file = identify(&connection::resolve(path)?)?;
        let mut db = connection::open(path)?;
        db.execute_batch("PRAGMA wal_autocheckpoint = 0")?;

        let read = db.unchecked_transaction()?;
        let state = State::read_whole(&db, names)?;
        position.check(&db, names, &state)?;
        let survey = Survey::take(&db, &setup)?;
        survey.refuse_lacks()?;
        survey::refuse_missed(&survey.missed(&db, position.row.seq)?)?;
        let needs_renewal = survey.has_drifted() || survey.is_outdated();
        drop(read);
        if needs_renewal {
            align(&db, &setup, position.row.seq)?;
        }

        let requests = Request::pending(&db, names, position.served)?;
        let goal = (log::head(&db, names)?, requests.last().map_or(0, |request| request.seq));
        let purged = integer(&db, &format!("SELECT min(seq) - 1 FROM {}", names.log))?;
        let mut tail = Tail::open(&connection::resolve(path)?, names, state.tag(), position.row)?;
        match tail.advance() {
            Err(error) if error.is_busy() => {}
            other => other.and_then(|_| tail.rest())?,
        }
        if tail.is_wal() {
            // Writers would wait for each sync, and a purge that is lost is simply done again.
            db.execute_batch("PRAGMA synchronous = NORMAL")?;
        }
        connection::wait_up_to(&mut db, BRIEF)?;
        Ok(Self {
            path: path.to_owned(),
            file,
            tail,
            snapshot: None,
            db,
            catalog: Catalog::default(),
            schema_version: None,
            sound_through: position.row.seq,
            decoder: Decoder::new(names, position.row),
            purger: Purger::new(purged, setup.max_log_rows),
            restarter: Restarter::new(),
            position,
            // A crash may have left drained rows, which go once they are acknowledged again.
            owes_position: position.row.seq > purged + 1,
            goal,
            last_change: Instant::now(),
            is_drained: false,
            lull: Lull::default(),
            setup,
        })
    }

    fn read_batch(&mut self, sink: &mut dyn Sink) -> Result<Batch> {
        let mut batch = Batch::default();
        let before = self.position;
        // Before any read: SQLite would roll the new file's journal back into the old file.
        if identify(&self.path).ok() != Some(self.file) {
            return Err(Error::Transient("the file was moved or replaced".into()));
        }
        if self.needs_no_look() {
            (batch.idle, batch.caught_up) = (true, self.has_caught_up());
            return Ok(batch);
        }
        self.is_drained = false;
        batch.idle = match self.look(sink) {
            Ok(Some(head)) => {
                self.is_drained = self.deliver(head, sink, &mut batch)?;
                self.is_drained
            }
            Ok(None) => false,
            Err(error) if error.is_busy() => true,
            Err(error) => return Err(self.explain(error)),
        };
        self.tail.rest()?;

        self.position.row = self.decoder.delivered;
        if std::mem::take(&mut self.owes_position) || self.position != before {
            self.tail.sync()?;
            batch.position = Some(self.position.encode());
        }
        batch.caught_up = self.has_caught_up();
        self.purger.step(&mut self.db, &self.setup.names, &self.tail)?;
        // A snapshot's own transaction would be in the way.
        if self.tail.is_wal() && self.snapshot.is_none() {
            self.restarter.step(&self.db, &mut self.tail)?;
        }
        Ok(batch)
    }

    fn needs_no_look(&mut self) -> bool {
        self.is_drained
            && self.purger.is_done()
            && self.last_change.elapsed() >= ACTIVE_FOR
            && self.lull.goes_on(&self.db)
            // An application's checkpoint may be waiting for the pin to move.
            && (!self.tail.is_wal() || self.tail.advance().is_ok())
    }

    fn has_caught_up(&self) -> bool {
        self.schema_version.is_some()
            && self.decoder.cursor.seq >= self.goal.0
            && self.position.served >= self.goal.1
    }

    /// Moves to the newest commit, and returns the log's head if the schema is in order there.
    fn look(&mut self, sink: &mut dyn Sink) -> Result<Option<i64>> {
        let head = self.tail.advance()?;
        let (db, names) = (self.tail.view().0, &self.setup.names);
        let version = integer(db, SCHEMA_VERSION)?;
        let changed = self.schema_version != Some(version);
        let state =
            if changed { State::read_whole(db, names) } else { State::read_known(db, names) }?;
        Position { row: self.decoder.cursor, ..self.position }.check(db, names, &state)?;
        if changed {
            let survey = Survey::take(db, &self.setup)?;
            if survey.has_drifted() {
                self.tail.rest()?;
                connection::wait_up_to(&mut self.db, PATIENT)?;
                let aligned = align(&self.db, &self.setup, self.sound_through);
                connection::wait_up_to(&mut self.db, BRIEF)?;
                return aligned.map(|()| None);
            }
            survey.catalog.all_captured().try_for_each(|table| sink.table(table))?;
            (self.catalog, self.schema_version) = (survey.catalog, Some(version));
        }
        if std::mem::replace(&mut self.sound_through, head) != head {
            self.last_change = Instant::now();
        }
        Ok(Some(head))
    }

    /// Finds the cause of a failed look, which may be no more than a table of ours that is gone.
    fn explain(&self, error: Error) -> Error {
        let names = &self.setup.names;
        match State::read_whole(&self.db, names)
            .and_then(|s| self.position.check(&self.db, names, &s))
        {
            Err(gap @ Error::Gap(_)) => gap,
            _ => error,
        }
    }

    /// Delivers a batch from the log or a snapshot, and says whether there is no more.
    fn deliver(&mut self, head: i64, sink: &mut dyn Sink, batch: &mut Batch) -> Result<bool> {
        let Some(snapshot) = &mut self.snapshot else {
            let pending =
                Request::pending(self.tail.view().0, &self.setup.names, self.position.served)?;
            let request = pending.into_iter().next();
            if !request.as_ref().is_some_and(|request| request.is_first) {
                self.decoder.read(self.tail.view(), &self.catalog, head, sink)?;
            }
            let cursor = self.decoder.cursor.seq;
            let Some(request) = request.filter(|request| request.is_first || request.seq <= cursor)
            else {
                return Ok(cursor >= head);
            };
            self.snapshot = self.begin_snapshot(request)?;
            return Ok(false);
        };

        batch.snapshot = Some(snapshot.progress);
        if !snapshot.request.is_first && self.decoder.cursor.seq < snapshot.after.seq {
            self.decoder.read(self.tail.view(), &self.catalog, snapshot.after.seq, sink)?;
            return Ok(false);
        }
        self.tail.rest()?;
        let is_done = snapshot.read(sink)?;
        batch.snapshot = Some(snapshot.progress);
        if is_done {
            let mut commit = Commit::default();
            commit.only_queue = snapshot.request.wish.only_queue.take();
            sink.commit(TX, commit)?;
            for checkpoint in self.decoder.skip(self.tail.view().0, snapshot.after)? {
                sink.checkpoint(&checkpoint)?;
            }
            self.decoder.delivered = snapshot.after;
            self.position.served = snapshot.request.seq;
            self.snapshot = None;
        }
        Ok(false)
    }

    /// Gives `None` if the schema has just changed, which the next look will deal with.
    fn begin_snapshot(&mut self, request: Request) -> Result<Option<Snapshot>> {
        self.tail.rest()?;
        let db = connection::open(&self.path)?;
        db.execute_batch("BEGIN")?;
        let survey = Survey::take(&db, &self.setup)?;
        if Some(integer(&db, SCHEMA_VERSION)?) != self.schema_version {
            return Ok(None);
        }
        let scans = Snapshot::plan(&db, &survey, &request)?;
        Snapshot::new(db, &self.setup.names, request, scans).map(Some)
    }
}

impl Source for SqliteSource {
    fn read(&mut self, sink: &mut dyn Sink) -> Result<Batch, Fault> {
        self.read_batch(sink).map_err(|error| error.into_fault(&self.path))
    }

    fn acknowledge(&mut self, position: &[u8]) -> Result<(), Fault> {
        let position = Position::decode(position).map_err(|error| error.into_fault(&self.path))?;
        self.purger.allow(position);
        Ok(())
    }

    fn wait(&mut self, at_most: Duration) -> Result<Wait, Fault> {
        // Outside WAL mode each look keeps a writer from committing, and gains no boundary.
        let eager = self.tail.is_wal() && self.last_change.elapsed() < ACTIVE_FOR;
        Ok(Wait::PollAfter(at_most.min(if eager { POLL_ACTIVE } else { POLL_IDLE })))
    }
}

impl Drop for SqliteSource {
    fn drop(&mut self) {
        if identify(&self.path).ok() == Some(self.file)
            && let Err(error) = self.purger.finish(&mut self.db, &self.setup.names, &mut self.tail)
        {
            tracing::debug!("drained rows stay in the log until the next run: {error}");
        }
    }
}

/// Renews the triggers, unless rows after log row `sound_through` may have been missed.
fn align(db: &Connection, setup: &Setup, sound_through: i64) -> Result<()> {
    let write = connection::write(db)?;
    let survey = Survey::take(db, setup)?;
    survey::refuse_missed(&survey.missed(db, sound_through)?)?;
    log::append(db, &setup.names, log::Op::Begin, None, &[])?;
    renew::pick_up(db, &survey)?;
    log::mark(db, &setup.names)?;
    Ok(write.commit()?)
}

/// The device and inode of the file, found without opening it.
fn identify(path: &Path) -> Result<(u64, u64)> {
    let metadata = path.metadata()?;
    Ok((metadata.dev(), metadata.ino()))
}
