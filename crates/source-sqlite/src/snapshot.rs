//! Requests for snapshots, and reading the tables for one.
//!
//! A snapshot reads the tables and the head of the log in one transaction, and takes its place in
//! the stream just after that row, or as much earlier as its tables have not changed.

use std::collections::VecDeque;

use rusqlite::{Connection, ErrorCode, OptionalExtension};
use tjnl_model::admin::SnapshotRequest;
use tjnl_model::source::{Change, Sink, SnapshotProgress};
use tjnl_model::{Remedy, Table, TableChange, printable};

use crate::connection;
use crate::decoder::TX;
use crate::error::{Error, Result};
use crate::image::{BATCH_BYTES, Image};
use crate::log::{self, Op, RowId};
use crate::objects::Names;
use crate::sql::{ident, join, literal, rows_of};
use crate::survey::{Survey, WantedTable};

/// The most columns that SQLite lets a query return.
const MAX_COLUMNS: usize = 2000;

/// A stored request. It is kept apart from the log, which may be drained before it is served.
#[derive(Debug, Default)]
pub(crate) struct Request {
    /// The number of a log row that was committed with it.
    pub(crate) seq: i64,
    pub(crate) wish: SnapshotRequest,
    /// Whether the snapshot stands in for all earlier changes.
    pub(crate) is_first: bool,
    /// The table changes that it reports, and the mark that the last of them was stored with.
    pub(crate) changes: Vec<TableChange>,
    pub(crate) after_mark: Option<i64>,
}

impl Request {
    pub(crate) fn takes(&self, table: &str) -> bool {
        !self.wish.tables.is_empty() && self.wish.has_table(None, table)
    }

    /// Stores a request that can be served, and ends the commit with a mark.
    pub(crate) fn add(
        db: &Connection,
        survey: &Survey<'_>,
        wish: &SnapshotRequest,
        is_first: bool,
    ) -> Result<()> {
        for wanted in
            survey.wanted.iter().filter(|wanted| wish.has_table(None, wanted.table.name()))
        {
            check_readable(db, &wanted.table)?;
        }
        let names = &survey.setup.names;
        let seq = log::mark(db, names)?.seq;
        let mut insert = db.prepare(&format!("INSERT INTO {} VALUES (?,?,?,?)", names.requests))?;
        let all = wish.tables.is_empty().then_some("*");
        for pattern in wish.tables.iter().map(String::as_str).chain(all) {
            insert.execute((seq, pattern, &wish.only_queue, is_first))?;
        }
        Ok(())
    }

    /// The requests after `served`, oldest first.
    pub(crate) fn pending(db: &Connection, names: &Names, served: i64) -> Result<Vec<Self>> {
        let mut query = db.prepare_cached(&format!(
            "SELECT seq, pattern, queue, is_first FROM {} WHERE seq > ? ORDER BY seq",
            names.requests
        ))?;
        let mut rows = query.query([served])?;
        let mut requests: Vec<Self> = Vec::new();
        while let Some(row) = rows.next()? {
            let seq = row.get(0)?;
            let mut request = match requests.pop_if(|last| last.seq == seq) {
                Some(request) => request,
                None => Self { seq, is_first: row.get(3)?, ..Self::default() },
            };
            request.wish.tables.push(row.get(1)?);
            request.wish.only_queue = row.get(2)?;
            requests.push(request);
        }
        Ok(requests)
    }
}

/// Fails if the table needs a function or a collation that only the application has.
pub(crate) fn check_readable(db: &Connection, table: &Table) -> Result<()> {
    let columns = join(table.columns(), ", ", |column| ident(&column.name));
    let cause = match db.prepare(&format!("SELECT {columns} FROM {}", rows_of(table.name()))) {
        Ok(_) => return Ok(()),
        Err(rusqlite::Error::SqlInputError { msg, .. }) => msg,
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::Unknown) => error.to_string(),
        Err(error) => return Err(error.into()),
    };
    let message = format!(
        "tjnl's own SQLite cannot read table {:?} for a snapshot ({}); leave the table out of the \
         snapshot, or list the column in exclude_columns; {} withdraws a snapshot that has been \
         requested",
        table.name(),
        printable(&cause),
        Remedy::RestartWithoutSnapshot
    );
    Err(Error::Refused(message, Remedy::RestartWithoutSnapshot))
}

/// A snapshot that is being read.
#[derive(Debug)]
pub(crate) struct Snapshot {
    db: Connection,
    pub(crate) request: Request,
    /// The last row of the log whose change it includes.
    pub(crate) after: RowId,
    pub(crate) progress: SnapshotProgress,
    scans: VecDeque<Scan>,
    image: Image,
}

/// Reads one table in the order of a rowid, so that each batch can start a query of its own.
#[derive(Debug)]
pub(crate) struct Scan {
    table: Table,
    /// `None` for a table that has gone, of which there is only the truncate.
    query: Option<String>,
    /// Finds the rowid to go on from, for a table too wide to return it beside its columns.
    rowids: Option<String>,
    /// `None` before the table's truncate.
    next: Option<i64>,
}

impl Snapshot {
    /// Gets ready to read the tables of `survey`, in the transaction of `db` that it was taken in.
    pub(crate) fn plan(
        db: &Connection,
        survey: &Survey<'_>,
        request: &Request,
    ) -> Result<Vec<Scan>> {
        let in_place = connection::is_wal(db)?;
        let scan = |table: &Table| match survey
            .wanted_on(table.name())
            .filter(|it| it.table == *table)
        {
            Some(wanted) => Scan::new(db, wanted, in_place),
            None => Err(Error::Config(format!(
                "a snapshot of table {:?} was requested under a newer configuration; start tjnl again",
                table.name()
            ))),
        };
        let catalog = &survey.catalog;
        let resent = request.changes.iter().filter(|change| change.resent);
        let gone = resent.filter(|change| catalog.captured(&change.table).is_none());
        let gone = gone.filter_map(|change| catalog.last_layout_of(&change.table));
        let truncate = |table: &Table| {
            Ok(Scan { table: table.clone(), query: None, rowids: None, next: None })
        };
        let present = catalog.all_captured().filter(|table| request.takes(table.name()));
        gone.map(truncate).chain(present.map(scan)).collect()
    }

    /// `cursor` is the last row of the log that has been read.
    pub(crate) fn new(
        db: Connection,
        names: &Names,
        mut request: Request,
        scans: Vec<Scan>,
        cursor: i64,
    ) -> Result<Self> {
        let query = format!("SELECT seq, stamp FROM {} ORDER BY seq DESC LIMIT 1", names.log);
        let mut after =
            db.query_row(&query, [], |row| Ok(RowId { seq: row.get(0)?, stamp: row.get(1)? }))?;
        // Standing in for the changes on both sides of a checkpoint would carry some across it.
        let crosses = format!(
            "SELECT 1 FROM {log} WHERE layout IS NOT NULL \
             AND seq > (SELECT min(seq) FROM {log} WHERE op = {})",
            Op::Checkpoint,
            log = names.log
        );
        request.is_first = request.is_first && !db.prepare(&crosses)?.exists([])?;
        if !request.is_first && !request.changes.is_empty() {
            after = earliest_place(&db, names, &scans, cursor.max(request.seq))?.unwrap_or(after);
        }
        let mut progress = SnapshotProgress::default();
        let counts = scans.iter().filter(|scan| scan.query.is_some()).map(|scan| {
            let query = format!("SELECT count(*) FROM {}", rows_of(scan.table.name()));
            Ok(connection::integer(&db, &query)?.unsigned_abs())
        });
        progress.estimated_rows = Some(counts.sum::<Result<_>>()?);
        if !connection::is_wal(&db)? {
            db.execute_batch("COMMIT")?;
        }
        Ok(Self { db, request, after, progress, scans: scans.into(), image: Image::default() })
    }

    /// Delivers a batch, and says whether that was all.
    pub(crate) fn read(&mut self, sink: &mut dyn Sink) -> Result<bool> {
        let mut weight = 0;
        'tables: while let Some(scan) = self.scans.front_mut() {
            if scan.next.is_none() {
                sink.change(TX, &scan.table, Change::Truncate)?;
            }
            let Some(query) = &scan.query else {
                self.scans.pop_front();
                continue;
            };
            let from = scan.next.unwrap_or(i64::MIN);
            let columns = 0..scan.table.columns().len();
            let mut query = self.db.prepare_cached(query)?;
            let mut rows = query.query([from])?;
            let mut count = 0_i64;
            while let Some(row) = rows.next()? {
                if weight >= BATCH_BYTES {
                    scan.next = Some(match &scan.rowids {
                        Some(rowids) => {
                            self.db.query_row(rowids, [from, count], |row| row.get(0))?
                        }
                        None => row.get(columns.end)?,
                    });
                    break 'tables;
                }
                self.image.clear();
                weight += self.image.extend(&scan.table, row, columns.clone())?;
                sink.change(TX, &scan.table, Change::Snapshot { row: &self.image.values() })?;
                self.progress.rows += 1;
                count += 1;
            }
            self.scans.pop_front();
        }
        Ok(self.scans.is_empty())
    }
}

/// The first mark from row `from` on after which none of these tables has changed. A checkpoint that
/// follows it is complete.
fn earliest_place(
    db: &Connection,
    names: &Names,
    scans: &[Scan],
    from: i64,
) -> Result<Option<RowId>> {
    let Names { log, layouts, .. } = names;
    let tables = join(scans, ", ", |scan| literal(scan.table.name()));
    let query = format!(
        "SELECT seq, stamp FROM {log} WHERE op = {} AND seq >= coalesce((SELECT max(seq) FROM {log} \
         WHERE seq > ?1 AND layout IN (SELECT layout FROM {layouts} WHERE table_name IN ({tables}))), \
         ?1) ORDER BY seq LIMIT 1",
        Op::Mark
    );
    let row =
        db.query_row(&query, [from], |row| Ok(RowId { seq: row.get(0)?, stamp: row.get(1)? }));
    Ok(row.optional()?)
}

impl Scan {
    /// Reads the table `in_place` if it has a rowid. Otherwise it is copied to a temporary file
    /// first: outside WAL mode a reader keeps writers out, and copying is the quickest way to read.
    fn new(db: &Connection, wanted: &WantedTable, in_place: bool) -> Result<Self> {
        let table = &wanted.table;
        check_readable(db, table)?;
        let mut from = rows_of(table.name());
        let mut columns = join(table.columns(), ", ", |column| ident(&column.name));
        let rowid = match wanted.shape.rowid_names.first() {
            Some(rowid) if in_place => rowid,
            _ => {
                let copy = format!("temp.copy{}", wanted.layout);
                let untyped = log::value_columns(table.columns().len());
                db.execute_batch(&format!("CREATE TABLE {copy} ({untyped})"))?;
                db.execute(&format!("INSERT INTO {copy} SELECT {columns} FROM {from}"), [])?;
                (from, columns) = (copy, untyped);
                "rowid"
            }
        };
        let rest = format!("FROM {from} WHERE {rowid} >= ? ORDER BY {rowid}");
        let (query, rowids) = if table.columns().len() < MAX_COLUMNS {
            (format!("SELECT {columns}, {rowid} {rest}"), None)
        } else {
            (
                format!("SELECT {columns} {rest}"),
                Some(format!("SELECT {rowid} {rest} LIMIT 1 OFFSET ?")),
            )
        };
        Ok(Self { table: table.clone(), query: Some(query), rowids, next: None })
    }
}
