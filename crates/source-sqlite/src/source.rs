//! The stream of one database's changes.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tjnl_model::source::{Batch, Commit, Sink, Source};
use tjnl_model::stage::Wait;
use tjnl_model::{Fault, TableChange};

use crate::catalog::Catalog;
use crate::connection::{self, BRIEF, PATIENT, integer};
use crate::decoder::{Decoder, TX};
use crate::error::{Error, Result};
use crate::idle::IdleCheck;
use crate::notes::{self, Kind};
use crate::objects::{self, State};
use crate::pending_work::PendingWork;
use crate::position::SqlitePosition;
use crate::purge::Purger;
use crate::snapshot::{Request, Snapshot};
use crate::survey::{self, Setup, Survey};
use crate::tail::Tail;
use crate::wal_restart::WalRestarter;
use crate::{align, log, tool_run};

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
    /// The scope that the triggers had been made under when the source was opened.
    made_under: Option<String>,
    /// The log row past which nothing is read, while a migration tool runs.
    migration: Option<i64>,
    uncaptured: Vec<TableChange>,
    decoder: Decoder,
    purger: Purger,
    restarter: WalRestarter,
    position: SqlitePosition,
    /// Whether the next batch must give its position even if it has not moved.
    owes_position: bool,
    /// The log's head and the last request when the source was opened.
    goal: (i64, i64),
    last_change: Instant,
    /// Whether the last look saw all, and left nothing to deliver.
    is_drained: bool,
    idle_check: IdleCheck,
}

impl SqliteSource {
    pub(crate) fn open(path: &Path, setup: Setup, position: SqlitePosition) -> Result<Self> {
        let names = &setup.names;
        let file = identify(&connection::resolve(path)?)?;
        let mut db = connection::open(path)?;
        db.execute_batch("PRAGMA wal_autocheckpoint = 0")?;

        objects::free_application(&db, names)?;
        let state = prepare(&db, &setup, position)?;
        let made_under = notes::read_one(&db, names, Kind::Scope)?;
        let migration = tool_run::begun_at(&db, names)?;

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
            made_under,
            migration,
            uncaptured: Vec::new(),
            decoder: Decoder::new(names, position.row),
            purger: Purger::new(purged, setup.max_log_rows),
            restarter: WalRestarter::new(),
            position,
            // A crash may have left drained rows, which go once they are acknowledged again.
            owes_position: position.row.seq > purged + 1,
            goal,
            last_change: Instant::now(),
            is_drained: false,
            idle_check: IdleCheck::default(),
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
            Err(error) => return Err(error),
        };
        self.tail.rest()?;

        self.position.row = self.decoder.delivered;
        if std::mem::take(&mut self.owes_position) || self.position != before {
            self.tail.sync()?;
            batch.position = Some(self.position.encode());
        }
        batch.caught_up = self.has_caught_up();
        // A write of ours could fail a transaction of the tool's that reads and then writes.
        if self.migration.is_none() {
            self.purger.step(&mut self.db, &self.setup.names, &self.tail)?;
        }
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
            && self.idle_check.is_idle(&self.db)
            // An application's checkpoint may be waiting for the pin to move.
            && (!self.tail.is_wal() || self.tail.advance().is_ok())
    }

    fn has_caught_up(&self) -> bool {
        self.schema_version.is_some()
            && self.migration.is_none()
            && self.decoder.cursor.seq >= self.goal.0
            && self.position.served >= self.goal.1
    }

    /// Moves to the newest commit, and returns how far the log can be read if the schema is in order there.
    fn look(&mut self, sink: &mut dyn Sink) -> Result<Option<i64>> {
        let head = self.tail.advance()?;
        let (db, names) = (self.tail.view().0, &self.setup.names);
        let version = integer(db, SCHEMA_VERSION)?;
        let changed = self.schema_version != Some(version);
        let state =
            if changed { State::read_whole(db, names) } else { State::read_known(db, names) }?;
        SqlitePosition { row: self.decoder.cursor, ..self.position }.check(db, names, &state)?;
        if changed || self.migration.is_some() {
            if let Some(start) = tool_run::running(db, &self.setup)? {
                if changed {
                    (self.catalog, self.schema_version) =
                        (Catalog::read(db, names)?, Some(version));
                }
                self.migration = Some(start);
                return Ok(Some(start));
            }
            let survey = Survey::take(db, &self.setup)?;
            refuse_other_scope(db, &survey, self.made_under.as_deref())?;
            if survey.has_drifted() {
                self.tail.rest()?;
                connection::wait_up_to(&mut self.db, PATIENT)?;
                let aligned = realign(&self.db, &self.setup, self.sound_through);
                connection::wait_up_to(&mut self.db, BRIEF)?;
                return aligned.map(|()| None);
            }
            if self.migration.take().is_some() {
                let requests = Request::pending(db, names, self.position.served)?;
                self.goal.1 = requests.last().map_or(self.goal.1, |request| request.seq);
            }
            survey.catalog.all_captured().try_for_each(|table| sink.table(table))?;
            (self.catalog, self.schema_version) = (survey.catalog, Some(version));
            self.uncaptured = survey.uncaptured;
        }
        if std::mem::replace(&mut self.sound_through, head) != head {
            self.last_change = Instant::now();
        }
        Ok(Some(head))
    }

    /// Finds the cause of a failed read, which may be no more than a table of ours that is gone.
    fn explain(&mut self, error: Error) -> Error {
        if identify(&self.path).ok() != Some(self.file) {
            return error;
        }
        let names = &self.setup.names;
        let freed = (self.tail.rest())
            .and_then(|()| connection::wait_up_to(&mut self.db, PATIENT))
            .and_then(|()| objects::free_application(&self.db, names));
        if let Err(busy) = freed
            && busy.is_busy()
        {
            return busy;
        }
        match State::read_whole(&self.db, names)
            .and_then(|s| self.position.check(&self.db, names, &s))
        {
            Err(gap @ Error::Gap(_)) => gap,
            _ => error,
        }
    }

    /// Delivers a batch from the log or a snapshot, and says whether there is no more.
    fn deliver(&mut self, head: i64, sink: &mut dyn Sink, batch: &mut Batch) -> Result<bool> {
        let pending_work =
            PendingWork::read(self.tail.view().0, &self.setup, self.position.served)?;
        let always = self.uncaptured.iter().map(|change| (0, change.clone()));
        self.decoder.stale = pending_work.stale().chain(always).collect();
        let Some(snapshot) = &mut self.snapshot else {
            return self.follow_log(head, pending_work, sink);
        };

        batch.snapshot = Some(snapshot.progress);
        if !snapshot.request.is_first && self.decoder.cursor.seq < snapshot.after.seq {
            self.decoder.read(self.tail.view(), &self.catalog, snapshot.after.seq, sink)?;
            return Ok(false);
        }
        self.tail.rest()?;
        let mut commit = Commit::default();
        commit.only_queue.clone_from(&snapshot.request.wish.only_queue);
        commit.table_changes.clone_from(&snapshot.request.changes);
        sink.foretell(TX, &commit);
        let is_done = snapshot.read(sink)?;
        batch.snapshot = Some(snapshot.progress);
        if is_done {
            for change in &commit.table_changes {
                let outcome =
                    if change.resent { "it is sent anew" } else { "that is only reported" };
                tracing::info!("table {change}; {outcome}");
            }
            sink.commit(TX, commit)?;
            for checkpoint in self.decoder.skip(self.tail.view().0, snapshot.after)? {
                sink.stale_checkpoint(&checkpoint, &self.uncaptured)?;
            }
            self.decoder.delivered = snapshot.after;
            self.position.served = snapshot.request.seq;
            self.snapshot = None;
        }
        Ok(false)
    }

    /// Delivers a batch from the log, up to the next hold or snapshot, and says whether there is no more.
    fn follow_log(
        &mut self,
        head: i64,
        pending_work: PendingWork,
        sink: &mut dyn Sink,
    ) -> Result<bool> {
        if let Some((since, hold)) = pending_work.hold() {
            if self.decoder.cursor.seq >= since {
                return Err(hold.into());
            }
            return self.decoder.read(self.tail.view(), &self.catalog, since, sink).map(|()| false);
        }
        let request = pending_work.next();
        let is_first = request.as_ref().is_some_and(|request| request.is_first);
        let mark = request.as_ref().and_then(|request| request.after_mark);
        let through = mark.unwrap_or(head);
        if !is_first {
            self.decoder.read(self.tail.view(), &self.catalog, through, sink)?;
        }
        let cursor = self.decoder.cursor.seq;
        let is_due = |request: &Request| is_first || mark.unwrap_or(request.seq) <= cursor;
        match request.filter(is_due) {
            Some(_) if self.migration.is_some() => Ok(true),
            Some(request) => {
                self.snapshot = self.begin_snapshot(request)?;
                Ok(false)
            }
            None => Ok(cursor >= head),
        }
    }

    /// Gives `None` if the schema has just changed, which the next look will deal with.
    fn begin_snapshot(&mut self, request: Request) -> Result<Option<Snapshot>> {
        self.tail.rest()?;
        // Only a purge would need it meanwhile. Outside WAL mode, parsing it again keeps writers out.
        if self.tail.is_wal() && self.purger.is_done() {
            connection::forget_schema(&self.db)?;
        }
        let db = connection::open(&self.path)?;
        db.execute_batch("BEGIN")?;
        let survey = Survey::take(&db, &self.setup)?;
        if Some(integer(&db, SCHEMA_VERSION)?) != self.schema_version {
            return Ok(None);
        }
        let scans = Snapshot::plan(&db, &survey, &request)?;
        Snapshot::new(db, &self.setup.names, request, scans, self.decoder.cursor.seq).map(Some)
    }
}

impl Source for SqliteSource {
    fn read(&mut self, sink: &mut dyn Sink) -> Result<Batch, Fault> {
        let batch = self.read_batch(sink);
        let mut batch = batch.map_err(|error| self.explain(error).into_fault(&self.path))?;
        batch.stale_tables.clone_from(&self.uncaptured);
        Ok(batch)
    }

    fn acknowledge(&mut self, position: &[u8]) -> Result<(), Fault> {
        let position =
            SqlitePosition::decode(position).map_err(|error| error.into_fault(&self.path))?;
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

/// Checks that the log goes on from `position`, and brings the triggers into line with the setup.
fn prepare(db: &Connection, setup: &Setup, position: SqlitePosition) -> Result<State> {
    let read = db.unchecked_transaction()?;
    let state = State::read_whole(db, &setup.names)?;
    position.check(db, &setup.names, &state)?;
    if tool_run::running(db, setup)?.is_some() {
        return Ok(state);
    }
    let survey = Survey::take(db, setup)?;
    survey.refuse_lacks()?;
    survey::refuse_missed(&survey.missed(db, position.row.seq)?)?;
    survey.exclusions.refuse_doubt()?;
    drop(read);
    if survey.has_drifted() || survey.is_outdated() {
        realign(db, setup, position.row.seq)?;
    }
    Ok(state)
}

fn realign(db: &Connection, setup: &Setup, sound_through: i64) -> Result<()> {
    let write = align::lock(db, setup)?;
    align::align(db, setup, sound_through)?;
    Ok(write.commit()?)
}

/// Fails if another command has since made triggers that this source would undo, or whose rows it
/// would pass over.
fn refuse_other_scope(db: &Connection, survey: &Survey<'_>, at_open: Option<&str>) -> Result<()> {
    let now = notes::read_one(db, &survey.setup.names, Kind::Scope)?;
    let is_foreign = now.as_deref() != at_open && now != Some(survey.setup.scope_digest());
    if is_foreign && (survey.has_drifted() || survey.is_outdated()) {
        let message = "its triggers were renewed under a newer configuration than this capture has \
                       read; nothing is lost, so start tjnl again";
        return Err(Error::Failed(message.into()));
    }
    Ok(())
}

/// The device and inode of the file, found without opening it.
fn identify(path: &Path) -> Result<(u64, u64)> {
    let metadata = path.metadata()?;
    Ok((metadata.dev(), metadata.ino()))
}
