//! Sends tables as they were at the stream's place, with no lock on the application's writes.
//!
//! A read view shows a later moment than that place, and MySQL does not say exactly which. So a second
//! reader of the log, the scout, collects the changes in between. A row that one of them touched is sent as
//! it was before the first, and every other row as the view shows it. That is right whichever of those
//! changes the view has. Only a table with no key needs the view's exact [`Moment`].

mod job;
mod moment;
mod scout;
mod undo;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use tjnl_model::source::{Change, Sink, SnapshotProgress, TxKey};
use tjnl_model::{Fault, Table};
use tjnl_mysql_connect::Connection;
use tjnl_mysql_rows::RowReader;

pub(crate) use self::job::Job;
use self::moment::Moment;
use self::scout::{Scout, Window};
use self::undo::Undo;
use crate::ledger::Newcomers;
use crate::log::{Spot, server};
use crate::requests::{self, Request};
use crate::stream::{Catalog, Flow, read_catalog};

const BATCH_BYTES: usize = 4 << 20;
/// A batch of many small tables ends after this long, so that a stop is heeded.
const BATCH_TIME: Duration = Duration::from_millis(500);
/// The scout reads no more than this of the log at a snapshot's start.
const MAX_WINDOW_BYTES: u64 = 256 << 20;
const NO_SUCH_TABLE: u16 = 1146;
/// The table is locked, or was rebuilt after the view was opened.
const NOT_NOW: [u16; 2] = [1205, 1412];

/// A snapshot that is under way.
pub(crate) struct Snapshot {
    pub(crate) progress: SnapshotProgress,
    job: Job,
    key: TxKey,
    /// `None` where names are only truncated.
    reading: Option<Reading>,
    sent: BTreeSet<String>,
    is_withdrawn: bool,
    began: Instant,
    asked_at: Instant,
}

struct Reading {
    view: Connection,
    scout: Scout,
    window: Window,
    catalog: Catalog,
    /// The tables that are still to come.
    tables: BTreeSet<String>,
    current: Option<Current>,
    locked: Option<String>,
}

/// The table whose rows are arriving.
struct Current {
    table: Table,
    reader: RowReader,
    undo: Undo,
}

/// What a table's turn has come to.
enum Found {
    Rows,
    NoTable,
    /// It is left for another snapshot.
    NotNow,
}

/// What a snapshot has done.
pub(crate) struct Outcome {
    pub(crate) took: Duration,
    pub(crate) is_whole: bool,
    pub(crate) has_sent_locked_table: bool,
}

impl Snapshot {
    /// Gives `None` if nothing can be sent as of this place. `blocked_until` learns which tables cannot.
    pub(crate) fn begin(
        flow: &mut Flow,
        job: Job,
        round: u32,
        blocked_until: &mut BTreeMap<String, Spot>,
    ) -> Result<Option<Self>, Fault> {
        let began = Instant::now();
        let reading = match job.tables.is_empty() {
            true => None,
            false => match Reading::open(flow, &job, round, blocked_until)? {
                None => return Ok(None),
                reading => reading,
            },
        };
        let mut progress = SnapshotProgress::default();
        let tables = reading.iter().flat_map(|reading| reading.catalog.values());
        progress.estimated_rows = Some(tables.map(|table| table.estimated_rows).sum());
        let (key, sent) = (flow.new_key(), BTreeSet::new());
        Ok(Some(Self {
            progress,
            job,
            key,
            reading,
            sent,
            is_withdrawn: false,
            began,
            asked_at: began,
        }))
    }

    /// Delivers one batch of rows. Says whether it has ended.
    pub(crate) fn go_on(&mut self, flow: &mut Flow, sink: &mut dyn Sink) -> Result<bool, Fault> {
        let Some(reading) = &mut self.reading else { return Ok(true) };
        let (started, mut bytes) = (Instant::now(), 0);
        let has_ended = loop {
            if bytes >= BATCH_BYTES || started.elapsed() >= BATCH_TIME {
                break false;
            } else if reading.current.is_some() {
                bytes += reading.deliver_rows(self.key, &mut self.progress.rows, sink)?;
            } else if let Some(name) = reading.tables.pop_first() {
                match reading.begin_table(flow, &name, self.key, sink)? {
                    Found::Rows => drop(self.sent.insert(name)),
                    Found::NoTable => self.job.vacated.extend(self.job.tables.take(&name)),
                    Found::NotNow => {}
                }
            } else {
                break true;
            }
        };
        if self.job.request.is_some() && (has_ended || self.asked_at.elapsed() >= BATCH_TIME) {
            let unread = requests::after(&mut flow.sql, &flow.site, flow.position.last_request())?;
            self.is_withdrawn =
                unread.iter().any(|(_, request)| matches!(request, Request::Withdraw));
            self.asked_at = Instant::now();
        }
        Ok(has_ended || self.is_withdrawn)
    }

    /// Commits it, and enters it in the position.
    pub(crate) fn finish(self, flow: &mut Flow, sink: &mut dyn Sink) -> Result<Outcome, Fault> {
        let (locked, inexact) =
            self.reading.map(|it| (it.locked, it.window.cascaded)).unwrap_or_default();
        let mut outcome =
            Outcome { took: self.began.elapsed(), is_whole: false, has_sent_locked_table: false };
        if self.is_withdrawn {
            sink.rollback(self.key)?;
            return Ok(outcome);
        }
        outcome.is_whole = self.sent == self.job.tables;
        outcome.has_sent_locked_table = locked.is_some_and(|name| self.sent.contains(&name));
        self.job.finish(flow, self.key, (self.sent, &inexact), sink)?;
        Ok(outcome)
    }
}

impl Reading {
    fn open(
        flow: &mut Flow,
        job: &Job,
        round: u32,
        blocked_until: &mut BTreeMap<String, Spot>,
    ) -> Result<Option<Self>, Fault> {
        let Some(place) = flow.log.cursor.place().spot.clone() else { return Ok(None) };
        if server::bytes_after(&server::files(&mut flow.sql)?, &place) > MAX_WINDOW_BYTES {
            return Ok(None);
        }
        let mut view = moment::connect(flow)?;
        let mut to_lock = None;
        let (scout, mut window, locked) = loop {
            let Some(moment) = Moment::open(flow, &mut view, to_lock.as_deref())? else {
                return Ok(None);
            };
            let (scout, window) = Scout::read_window(flow, &job.tables, &moment)?;
            // To wait for one table while holding another could deadlock the application, so they take turns.
            match window.busy.iter().cycle().nth(round as usize).filter(|_| to_lock.is_none()) {
                Some(busy) => to_lock = Some(busy.clone()),
                None => break (scout, window, moment.locked),
            }
        };
        // A table that has never been sent is better sent with a cascade too early, and then again.
        let is_tolerated =
            |name: &String| job.is_lenient && !flow.position.ledger.is_captured(name);
        let mut left_out: BTreeSet<_> =
            window.busy.iter().chain(window.spoiled.keys()).cloned().collect();
        left_out.extend(window.cascaded.keys().filter(|name| !is_tolerated(name)).cloned());
        blocked_until
            .extend(window.cascaded.clone().into_iter().chain(std::mem::take(&mut window.spoiled)));
        let tables: BTreeSet<_> = job.tables.difference(&left_out).cloned().collect();
        let is_enough = match flow.position.progress.awaits_first_snapshot {
            _ if !job.is_lenient => left_out.is_empty(),
            is_first => is_first || !tables.is_empty(),
        };
        if !is_enough {
            return Ok(None);
        }
        let catalog = read_catalog(&mut flow.sql, (&flow.site, &flow.naming), Some(&tables))?;
        view.execute("SAVEPOINT between_tables")?;
        Ok(Some(Self { view, scout, window, catalog, tables, current: None, locked }))
    }

    /// Truncates a table and asks for its rows.
    fn begin_table(
        &mut self,
        flow: &mut Flow,
        name: &str,
        key: TxKey,
        sink: &mut dyn Sink,
    ) -> Result<Found, Fault> {
        // The lock on the table's definition lasts until the transaction goes back to its savepoint.
        self.view.execute("ROLLBACK TO between_tables")?;
        let from = format!("FROM {}", flow.site.quoted(name));
        let found = self.catalog.remove(name);
        match self.view.query(&format!("SELECT 1 {from} LIMIT 1")) {
            Err(error) if error.code() == Some(NO_SUCH_TABLE) && found.is_none() => {}
            Err(error)
                if error.code().is_some_and(|it| it == NO_SUCH_TABLE || NOT_NOW.contains(&it)) =>
            {
                return Ok(Found::NotNow);
            }
            probed => drop(probed?),
        }
        // With that lock held, the log has every statement that makes it another table than it was.
        if self.scout.has_met(flow, name)? {
            return Ok(Found::NotNow);
        }
        let ledger = &mut flow.position.ledger;
        ledger.survey((&flow.site, &flow.naming), name, found.as_ref(), Newcomers::Join)?;
        let Some(found) = found else { return Ok(Found::NoTable) };
        let Some(shape) = found.shape.filter(|_| !ledger.is_obstructed(name)) else {
            return Ok(Found::NotNow);
        };
        let projected = ledger.project(&flow.site, name, &shape)?;
        let changes = self.window.changes.remove(name).unwrap_or_default();
        let Some(mut undo) = Undo::new(changes, ledger, name, &shape, &projected)? else {
            return Ok(Found::NotNow);
        };
        let (table, reader) = (projected.table, RowReader::new(&shape, &projected.keep));
        sink.table(&table)?;
        sink.change(key, &table, Change::Truncate)?;
        undo.earlier_rows(&mut |row| sink.change(key, &table, Change::Snapshot { row }))?;
        self.view.start_rows(&format!("SELECT {} {from}", reader.select_list()))?;
        self.current = Some(Current { table, reader, undo });
        Ok(Found::Rows)
    }

    /// Delivers some rows of the current table, and says how long they were.
    fn deliver_rows(
        &mut self,
        key: TxKey,
        rows: &mut u64,
        sink: &mut dyn Sink,
    ) -> Result<usize, Fault> {
        let Current { table, reader, undo } = self.current.as_mut().expect("the caller has looked");
        let mut bytes = 0;
        while bytes < BATCH_BYTES / 16 {
            let Some(cells) = self.view.next_row()? else {
                self.current = None;
                break;
            };
            let cells = cells.inspect(|cell| bytes += 8 + cell.map_or(0, <[u8]>::len));
            reader.selected(cells, |row| match undo.is_later(row) {
                true => Ok(()),
                false => sink.change(key, table, Change::Snapshot { row }),
            })?;
            (*rows, bytes) = (*rows + 1, bytes + 8);
        }
        Ok(bytes)
    }
}
