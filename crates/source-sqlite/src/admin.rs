//! Setting capture up in a database, asking things of it, and taking it down.

use std::fs::File;
use std::num::NonZeroU64;
use std::path::PathBuf;

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use tjnl_model::admin::{
    Admin, Finding, Install, Installed, Lag, Owner, Severity, SnapshotRequest,
};
use tjnl_model::source::Source;
use tjnl_model::view::{Barrier, View};
use tjnl_model::{Checkpoint, Fault, Remedy};

use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::log::{self, Op};
use crate::migrate::{self, Migrated};
use crate::objects::{self, Names, State};
use crate::pending_work::PendingWork;
use crate::position::SqlitePosition;
use crate::snapshot::Request;
use crate::source::SqliteSource;
use crate::survey::{self, Setup, Survey};
use crate::view::{SqliteBarrier, SqliteView};
use crate::{align, connection, lag, table_changes, tool_run, tools};

/// Capture in one SQLite database, for one system.
///
/// The process must not open the database or its `-shm` file other than through the SQLite library
/// that this crate links: closing such a descriptor would drop SQLite's locks.
#[derive(Clone, Debug)]
pub struct SqliteAdmin {
    path: PathBuf,
    owner: Owner,
    max_log_rows: Option<NonZeroU64>,
}

impl SqliteAdmin {
    /// For the database at `path`, which is never created. Nothing is opened yet.
    pub fn new(path: impl Into<PathBuf>, owner: Owner) -> Self {
        Self { path: path.into(), owner, max_log_rows: None }
    }

    /// Caps the log table, from the next `install` or `open`. Past the cap a statement that changes
    /// a captured table fails with `An error occurred in TJNL`. An insert or a delete takes a row
    /// for every 16 columns, and an update twice as many.
    #[must_use]
    pub fn max_log_rows(self, max_log_rows: Option<NonZeroU64>) -> Self {
        Self { max_log_rows, ..self }
    }

    /// Runs a script of SQL statements and renews the triggers, all in one transaction and with no
    /// gap. It works while another process captures.
    pub fn migrate(&mut self, script: &str) -> Result<Migrated, Fault> {
        self.with(|db, setup| {
            let write = align::lock(db, setup)?;
            let state = self.owned(db, &setup.names)?;
            tool_run::refuse_running(db, setup)?;
            let migrated = migrate::run(db, setup, state.drained.seq, script)?;
            write.commit()?;
            Ok(migrated)
        })
    }

    /// Lets another program change the schema in any way, with no gap, until
    /// [`end_migration`](Self::end_migration). It works while another process captures.
    ///
    /// The result is a locked file. Once no process has it open, capture ends the migration by itself,
    /// so a program that may outlive this one should inherit it.
    pub fn begin_migration(&mut self) -> Result<File, Fault> {
        self.with(|db, setup| {
            let write = align::lock(db, setup)?;
            let state = self.owned(db, &setup.names)?;
            tool_run::refuse_running(db, setup)?;
            align::align(db, setup, state.drained.seq)?;
            let lock = tool_run::begin(db, setup)?;
            write.commit()?;
            tool_run::note_last_columns(db, &setup.names)?;
            Ok(lock)
        })
    }

    /// Renews the triggers, and has capture send anew what has changed since `lock` was given out.
    pub fn end_migration(&mut self, lock: File) -> Result<Migrated, Fault> {
        let migrated = self.with(|db, setup| {
            objects::free_application(db, &setup.names)?;
            self.owned(db, &setup.names)?;
            tool_run::compare_last_columns(db, &setup.names)?;
            let write = connection::write(db)?;
            let state = self.owned(db, &setup.names)?;
            let survey = Survey::take(db, setup)?;
            survey::refuse_missed(&survey.missed(db, state.drained.seq)?)?;
            let found = align::pick_up(db, &survey, state.drained.seq)?;
            write.commit()?;
            Ok(Migrated::default().with(found, &survey))
        });
        // Programs that the tool has left running may have it open too.
        let _ = lock.unlock();
        migrated
    }

    fn setup(&self) -> Result<Setup> {
        Ok(Setup {
            database: self.path.clone(),
            names: Names::new(&self.owner.system)?,
            scope: self.owner.scope.clone(),
            max_log_rows: self.max_log_rows.map(|rows| rows.get().min(i64::MAX as u64)),
        })
    }

    fn with<T>(&self, work: impl FnOnce(&Connection, &Setup) -> Result<T>) -> Result<T, Fault> {
        let run = || work(&connection::open(&self.path)?, &self.setup()?);
        run().map_err(|error| error.into_fault(&self.path))
    }

    fn journal_id(&self) -> String {
        format!("{:032x}", self.owner.journal_id)
    }

    /// Says so if another system of this name is installed.
    fn namesake(&self, state: &State) -> Option<String> {
        (state.journal_id != self.journal_id()).then(|| {
            format!(
                "another system named {} captures it; give this one another name or, if the other \
                 is gone for good, take its place with {}",
                self.owner.system,
                Remedy::Restart
            )
        })
    }

    fn owned(&self, db: &Connection, names: &Names) -> Result<State> {
        let state = State::read_whole(db, names)?;
        self.namesake(&state)
            .map_or(Ok(state), |message| Err(Error::Refused(message, Remedy::Restart)))
    }

    /// Where to go on from, if what is installed can stay.
    fn resumable(
        &self,
        db: &Connection,
        setup: &Setup,
        options: &Install,
    ) -> Result<Option<SqlitePosition>> {
        let names = &setup.names;
        if State::read(db, names)?.is_none() {
            return Ok(None);
        }
        if !options.restart {
            let state = self.owned(db, names)?;
            survey::refuse_missed(&Survey::take(db, setup)?.missed(db, state.drained.seq)?)?;
            return Ok(Some(SqlitePosition::start(&state)));
        }
        let Some(previous) = &options.previous_position else { return Ok(None) };
        let intact = || {
            let position = SqlitePosition::decode(previous)?;
            position.check(db, names, &self.owned(db, names)?)?;
            log::check_dense(db, names, position.row.seq)?;
            Ok(Some(position))
        };
        match intact() {
            Err(Error::Gap(_) | Error::Config(_) | Error::Refused(..)) => Ok(None),
            other => other,
        }
    }
}

impl Admin for SqliteAdmin {
    fn check(&mut self) -> Result<Vec<Finding>, Fault> {
        self.with(|db, setup| {
            let _read = db.unchecked_transaction()?;
            let survey = Survey::against(db, setup, Catalog::default())?;
            let mut findings = findings(&survey);
            findings.extend(tools::findings(&survey.schema));
            if db.is_readonly("main")? {
                let message = "the database is read-only, and tjnl must add triggers to it";
                findings.push(Finding::new(Severity::Lack, message));
            }
            let namesake = State::read(db, &setup.names)?.and_then(|state| self.namesake(&state));
            findings.extend(namesake.map(|message| Finding::new(Severity::Warning, message)));
            findings.push(boundaries(db)?);
            Ok(findings)
        })
    }

    fn namesakes(&mut self) -> Result<Vec<Finding>, Fault> {
        self.with(|db, Setup { names, .. }| {
            let _read = db.unchecked_transaction()?;
            let other = State::read(db, names)?.filter(|it| it.journal_id != self.journal_id());
            let what = format!("the database has the log table of a system {}", self.owner.system);
            Ok(Vec::from_iter(other.map(|_| Finding::new(Severity::Lack, what))))
        })
    }

    fn install(&mut self, options: &Install) -> Result<Installed, Fault> {
        let install = |db: &Connection, setup: &Setup| {
            let names = &setup.names;
            let write = connection::write(db)?;
            tool_run::refuse_running(db, setup)?;
            let resumed = self.resumable(db, setup, options)?;
            let position = match resumed {
                Some(position) => position,
                None => {
                    if !objects::drop_capture(db, names)?.is_empty() {
                        tracing::warn!(
                            "the old log table does not follow on from the journal, so it is \
                             dropped, with any changes and checkpoints that it holds"
                        );
                    }
                    SqlitePosition::start(&objects::create(db, names, &self.journal_id())?)
                }
            };
            let survey = Survey::take(db, setup)?;
            survey::refuse(&findings(&survey))?;
            align::settle(db, &survey)?;
            let is_first = resumed.is_none() || !options.restart && position.row.seq == 1;
            if options.restart || options.snapshot && is_first {
                db.execute(&format!("DELETE FROM {}", names.requests), [])?;
            }
            if options.snapshot {
                Request::add(db, &survey, &SnapshotRequest::default(), is_first)?;
            }
            write.commit()?;
            let mut installed = Installed::default();
            installed.position = position.encode();
            installed.tables = survey.wanted.into_iter().map(|wanted| wanted.shape.name).collect();
            Ok(installed)
        };
        connection::on_own_thread(|| self.with(install))
    }

    fn open(&mut self, position: &[u8]) -> Result<Box<dyn Source>, Fault> {
        let open =
            || SqliteSource::open(&self.path, self.setup()?, SqlitePosition::decode(position)?);
        Ok(Box::new(open().map_err(|error| error.into_fault(&self.path))?))
    }

    fn detach(&mut self) -> Result<Vec<String>, Fault> {
        let detach = |db: &Connection, setup @ Setup { names, .. }: &Setup| {
            let write = connection::write(db)?;
            if let Some(message) = State::read(db, names)?.and_then(|state| self.namesake(&state)) {
                return Err(Error::Refused(message, Remedy::Restart));
            }
            let dropped = objects::drop_all(db, names)?;
            tool_run::remove_lock(setup)?;
            write.commit()?;
            Ok(dropped)
        };
        connection::on_own_thread(|| self.with(detach))
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.with(|db, setup @ Setup { names, .. }| {
            self.owned(db, names)?;
            // A survey takes long with many tables, so writers wait for one only if it is needed.
            let is_needed = !align::is_aligned(db, setup);
            let write = align::lock(db, setup)?;
            let state = self.owned(db, names)?;
            if is_needed {
                // A gap or a hold is for capture to meet, and leaves nothing done here.
                match align::align(db, setup, state.drained.seq) {
                    Err(
                        Error::TableGap(_)
                        | Error::Config(_)
                        | Error::Refused(..)
                        | Error::Other(_),
                    ) => {}
                    other => other?,
                }
            }
            // Tables that are to be sent anew can then come before the checkpoint.
            if !table_changes::read(db, names, 0)?.is_empty() {
                log::mark(db, names)?;
            }
            let values = [ValueRef::from(checkpoint.name()), ValueRef::from(checkpoint.id())];
            log::append(db, names, Op::Checkpoint, None, &values)?;
            Ok(write.commit()?)
        })
    }

    /// A table can be sent anew before a checkpoint only until rows are written after that. So this is
    /// true of a checkpoint that has yet to be issued too.
    fn checkpoint_is_pending(&mut self, position: &[u8]) -> Result<bool, Fault> {
        self.with(|db, setup| {
            let _read = db.unchecked_transaction()?;
            let pending_work =
                PendingWork::read(db, setup, SqlitePosition::decode(position)?.served)?;
            Ok(pending_work.has_resend() && tool_run::running(db, setup)?.is_none())
        })
    }

    /// A snapshot for every queue also closes a gap in the tables that it takes.
    fn snapshot(&mut self, request: &SnapshotRequest) -> Result<(), Fault> {
        self.with(|db, setup| {
            let write = align::lock(db, setup)?;
            let state = self.owned(db, &setup.names)?;
            tool_run::refuse_running(db, setup)?;
            let survey = Survey::take(db, setup)?;
            // A table that has gone is sent as a truncate.
            let mut changed = table_changes::gone(&survey, survey.catalog.all_captured());
            changed
                .extend(table_changes::read(db, &setup.names, 0)?.into_iter().map(|it| it.change));
            let known = survey.wanted.iter().map(|wanted| &wanted.shape.name);
            let known = known.chain(changed.iter().map(|change| &change.table));
            if let Some(pattern) = request.unmatched(known.map(|name| (None, name.as_str()))) {
                return Err(Error::Config(format!(
                    "{pattern:?} matches no captured table; check the name, and `tables` in the \
                     configuration"
                )));
            }
            if survey.has_drifted() || survey.is_outdated() {
                let mut missed = survey.missed(db, state.drained.seq)?;
                missed.retain(|missed| {
                    let resent =
                        request.only_queue.is_none() && request.has_table(None, &missed.table);
                    !resent && survey.schema.table(&missed.table).is_some()
                });
                survey::refuse_missed(&missed)?;
                align::pick_up(db, &survey, state.drained.seq)?;
            }
            Request::add(db, &survey, request, false)?;
            Ok(write.commit()?)
        })
    }

    fn accept_table_changes(&mut self) -> Result<bool, Fault> {
        self.with(|db, setup| {
            let write = align::lock(db, setup)?;
            let state = self.owned(db, &setup.names)?;
            align::align(db, setup, state.drained.seq)?;
            table_changes::accept(db, &setup.names)?;
            write.commit()?;
            Ok(true)
        })
    }

    fn view(&mut self, position: &[u8]) -> Result<Box<dyn View>, Fault> {
        let open = || SqliteView::open(&self.setup()?, SqlitePosition::decode(position)?);
        Ok(Box::new(open().map_err(|error| error.into_fault(&self.path))?))
    }

    fn barrier(&mut self) -> Result<Box<dyn Barrier>, Fault> {
        Ok(Box::new(self.with(|db, setup| {
            self.owned(db, &setup.names)?;
            SqliteBarrier::set(db, setup)
        })?))
    }

    fn lag(&mut self, position: &[u8]) -> Result<Lag, Fault> {
        self.with(|db, setup| {
            let _read = db.unchecked_transaction()?;
            let mut lag = Lag::default();
            match lag::measure(db, setup, SqlitePosition::decode(position)?, &mut lag) {
                Err(Error::Gap(gap) | Error::TableGap(gap)) => {
                    lag.findings.push(Finding::gap(&gap))
                }
                other => other?,
            }
            lag.findings.push(boundaries(db)?);
            Ok(lag)
        })
    }
}

/// What the operator should know before capture starts.
fn findings(survey: &Survey<'_>) -> Vec<Finding> {
    let mut findings = survey.findings.clone();
    findings.extend(survey.exclusions.findings());
    findings.extend(survey.unmatched().map(|pattern| {
        Finding::new(Severity::Lack, format!("there is no table {pattern:?}; check the name"))
    }));
    findings
}

/// Says how exact the transactions are in the database's journal mode.
fn boundaries(db: &Connection) -> Result<Finding> {
    Ok(if connection::is_wal(db)? {
        let message = format!(
            "WAL mode: each commit is one transaction while {} is up; commits made while it is \
             stopped may be merged, and are then marked so",
            Remedy::Run
        );
        Finding::new(Severity::Note, message)
    } else {
        let message = "rollback-journal mode: neighbouring commits are merged into one \
                       transaction, and marked so; an application needs a busy timeout, and even \
                       then a transaction that reads before it writes can, rarely, fail with \
                       `database is locked`. In WAL mode each commit is one transaction, and \
                       tjnl's reads keep no writer waiting. To change to that mode, run";
        Finding::new(Severity::Note, message).remedy("PRAGMA journal_mode = WAL;")
    })
}
