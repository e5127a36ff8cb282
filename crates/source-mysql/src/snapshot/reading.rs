//! One read view, and the tables that it can give as they were at the stream's place.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use tjnl_model::source::{Change, Sink, TxKey};
use tjnl_model::{Fault, Table};
use tjnl_mysql_connect::{Connection, Flavor};
use tjnl_mysql_rows::RowReader;

use super::moment::{NO_SUCH_TABLE, View};
use super::scout::{Scout, Window};
use super::undo::Undo;
use crate::catalog::Described;
use crate::ledger::Newcomers;
use crate::log::{Spot, server};
use crate::stream::Flow;

/// The scout reads no more than this of the log for one view.
const MAX_WINDOW_BYTES: u64 = 256 << 20;
/// The table is locked, or was rebuilt after the view was opened.
const NOT_NOW: [u16; 2] = [1205, 1412];
/// Rows are delivered in runs of about this length.
const RUN_BYTES: usize = 256 << 10;
/// About how long a view that keeps its locks may keep them for tables that it has finished.
const LOCK_TIME: Duration = Duration::from_secs(1);
/// A table with this many rows may take that long to read.
const MANY_ROWS: u64 = 100_000;

pub(super) struct Reading {
    view: Connection,
    scout: Scout,
    window: Window,
    /// The tables that are still to come.
    pub(super) tables: BTreeSet<String>,
    /// Those among them that show a cascade which comes later in the log.
    pub(super) inexact: BTreeSet<String>,
    current: Option<Current>,
    /// MariaDB lets go of a table's definition only when the transaction ends.
    keeps_locks: bool,
    has_locks: bool,
    is_old_at: Instant,
}

/// The table whose rows are arriving.
struct Current {
    table: Table,
    reader: RowReader,
    undo: Undo,
}

/// What a table's turn has come to.
pub(super) enum Found {
    Rows,
    NoTable,
    /// It is left for another snapshot.
    NotNow,
}

/// One try to read some tables.
pub(crate) struct Attempt<'a> {
    /// A view that the stream has come to. Without one, a view is opened.
    pub(crate) view: Option<View>,
    /// Counts the tries before it, so that busy tables take turns.
    pub(crate) round: u32,
    /// Whether it settles for some of the tables.
    pub(crate) is_lenient: bool,
    /// Learns where the log has what keeps a table from being read as of any earlier place.
    pub(crate) blocked_until: &'a mut BTreeMap<String, Spot>,
}

impl Reading {
    /// Gives `None` if no view can be had that gives enough of the tables.
    pub(super) fn open(
        flow: &mut Flow,
        wanted: &BTreeSet<String>,
        attempt: Attempt<'_>,
    ) -> Result<Option<Self>, Fault> {
        let (began, Some(place)) = (Instant::now(), flow.log.cursor.place().spot.clone()) else {
            return Ok(None);
        };
        if server::bytes_after(&server::files(&mut flow.sql)?, &place) > MAX_WINDOW_BYTES {
            return Ok(None);
        }
        let View { session: mut view, mut moment } =
            attempt.view.map_or_else(|| View::open(flow, None), Ok)?;
        let mut has_locked = false;
        let (scout, window) = loop {
            if !moment.covers(flow) {
                return Ok(None);
            }
            let (scout, window) = Scout::read_window(flow, wanted, &moment)?;
            // To wait for one table while holding another could deadlock the application, so they take turns.
            let busy = window.busy.iter().cycle().nth(attempt.round as usize);
            match busy.filter(|_| !std::mem::replace(&mut has_locked, true)) {
                Some(busy) => View { session: view, moment } = View::open(flow, Some(busy))?,
                None => break (scout, window),
            }
        };
        // A table that has never been sent is better sent with a cascade too early, and then again.
        let is_tolerated =
            |name: &String| attempt.is_lenient && !flow.position.ledger.is_captured(name);
        let (inexact, mut left_out): (_, BTreeSet<_>) =
            window.cascaded.keys().cloned().partition(is_tolerated);
        left_out.extend(window.busy.iter().chain(window.spoiled.keys()).cloned());
        attempt
            .blocked_until
            .extend(window.cascaded.clone().into_iter().chain(window.spoiled.clone()));
        if !attempt.is_lenient && !left_out.is_empty() {
            return Ok(None);
        }
        view.execute("SAVEPOINT between_tables")?;
        Ok(Some(Self {
            tables: wanted.difference(&left_out).cloned().collect(),
            keeps_locks: view.server().flavor == Flavor::MariaDb,
            has_locks: false,
            // Opening views must not take most of a snapshot's time.
            is_old_at: Instant::now() + LOCK_TIME.max(4 * began.elapsed()),
            current: None,
            view,
            scout,
            window,
            inexact,
        }))
    }

    pub(super) fn is_inside_table(&self) -> bool {
        self.current.is_some()
    }

    /// Whether the next table needs another view. DDL on those that this has read would otherwise wait for
    /// long, and the application's statements behind it.
    pub(super) fn must_end_before(&self, next: Option<&Described>) -> bool {
        self.has_locks
            && (Instant::now() >= self.is_old_at
                || next.is_some_and(|it| it.estimated_rows >= MANY_ROWS))
    }

    /// Truncates a table and asks for its rows.
    pub(super) fn begin_table(
        &mut self,
        flow: &mut Flow,
        (name, found): (&str, Option<Described>),
        key: TxKey,
        sink: &mut dyn Sink,
    ) -> Result<Found, Fault> {
        // On MySQL, this lets go of the lock on the last table's definition.
        self.view.execute("ROLLBACK TO between_tables")?;
        self.has_locks = self.keeps_locks;
        let from = format!("FROM {}", flow.site.quoted(found.as_ref().map_or(name, |it| &it.name)));
        match self.view.query(&format!("SELECT 1 {from} LIMIT 1")) {
            Err(error) if error.code().is_some_and(|it| NOT_NOW.contains(&it)) => {
                return Ok(Found::NotNow);
            }
            Err(error) if error.code().is_some() && !error.is_transient() => match found {
                // It is no base table, if it is anything.
                None => {}
                Some(_) if error.code() == Some(NO_SUCH_TABLE) => return Ok(Found::NotNow),
                Some(_) => {
                    flow.position.ledger.note_unreadable(name, error);
                    return Ok(Found::NotNow);
                }
            },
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
    pub(super) fn deliver_rows(
        &mut self,
        key: TxKey,
        rows: &mut u64,
        sink: &mut dyn Sink,
    ) -> Result<usize, Fault> {
        let Current { table, reader, undo } = self.current.as_mut().expect("the caller has looked");
        let mut bytes = 0;
        while bytes < RUN_BYTES {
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
