//! Turns rows of the log into transactions and checkpoints.

use std::mem;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};
use tjnl_model::source::{Change, Commit, Sink, TxKey};
use tjnl_model::time::Timestamp;
use tjnl_model::{Checkpoint, Table, TableChange, Value};

use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::image::{BATCH_BYTES, Image};
use crate::log::{self, Op, RowId, WIDTH};
use crate::objects::Names;
use crate::pending_work;
use crate::tail::{Boundaries, Boundary};

/// SQLite has one writer, so transactions never interleave.
pub(crate) const TX: TxKey = TxKey(0);

const FIRST_VALUE: usize = 5;
const BYTES_PER_ROW: usize = 32;
const JULIAN_MILLIS_AT_1970: i64 = 210_866_760_000_000;

#[derive(Debug)]
pub(crate) struct Decoder {
    query: String,
    log: String,
    /// The last row that was read.
    pub(crate) cursor: RowId,
    /// The last row of the last transaction or checkpoint that was delivered.
    pub(crate) delivered: RowId,
    /// What makes a checkpoint incomplete, each from after a row of the log.
    pub(crate) stale: Vec<(i64, TableChange)>,
    /// The op of the table row that is being gathered.
    gathering: Option<Op>,
    old: Image,
    new: Image,
    open: Open,
}

/// The transaction that is being read.
#[derive(Debug, Default)]
struct Open {
    changes: u64,
    /// The Julian day of its last row.
    at: Option<f64>,
    /// Whether the log itself says that it is one commit.
    bracketed: bool,
    checkpoints: Vec<Checkpoint>,
}

impl Decoder {
    pub(crate) fn new(names: &Names, after: RowId) -> Self {
        let query = format!(
            "SELECT seq, stamp, at, op, layout, {} FROM {} WHERE seq > ? AND seq <= ? ORDER BY seq",
            log::value_columns(WIDTH),
            names.log
        );
        Self {
            query,
            log: names.log.clone(),
            cursor: after,
            delivered: after,
            stale: Vec::new(),
            gathering: None,
            old: Image::default(),
            new: Image::default(),
            open: Open::default(),
        }
    }

    /// Delivers a batch of the rows up to `through`, which ends a commit.
    pub(crate) fn read(
        &mut self,
        (db, boundaries): (&Connection, &mut Boundaries),
        catalog: &Catalog,
        through: i64,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let mut query = db.prepare_cached(&self.query)?;
        let mut rows = query.query([self.cursor.seq, through])?;
        let mut weight = 0;
        while weight < BATCH_BYTES && self.cursor.seq < through {
            let next = self.cursor.seq + 1;
            let Some(row) = rows.next()?.filter(|row| row.get::<_, i64>(0).ok() == Some(next))
            else {
                return Err(self.damaged(next, "missing"));
            };
            let boundary = boundaries.next_from(next).filter(|boundary| boundary.seq <= through);
            let boundary = boundary.unwrap_or(Boundary { seq: through, merged: true });
            weight += BYTES_PER_ROW + self.take(row, next, boundary, catalog, sink)?;
        }
        Ok(())
    }

    /// Passes over the changes up to `last`, which a snapshot covers, and returns the checkpoints.
    pub(crate) fn skip(&mut self, db: &Connection, last: RowId) -> Result<Vec<Checkpoint>> {
        let only_checkpoints =
            format!("SELECT * FROM ({}) WHERE op = {}", self.query, Op::Checkpoint);
        let checkpoints = db
            .prepare(&only_checkpoints)?
            .query_and_then([self.cursor.seq, last.seq], read_checkpoint)?
            .collect();
        self.cursor = last;
        checkpoints
    }

    fn take(
        &mut self,
        row: &Row<'_>,
        seq: i64,
        boundary: Boundary,
        catalog: &Catalog,
        sink: &mut dyn Sink,
    ) -> Result<usize> {
        let op = row.get(3).ok().and_then(Op::from_code);
        let op = op.filter(|&op| (op == Op::More) == self.gathering.is_some());
        let op = op.ok_or_else(|| self.damaged(seq, "out of place"))?;
        if matches!(op, Op::Mark | Op::Begin) {
            self.commit(boundary.merged, sink)?;
            self.open.bracketed = op == Op::Begin;
        }
        self.cursor = RowId { seq, stamp: row.get(1)? };
        let mut weight = 0;
        match op {
            Op::Mark | Op::Begin | Op::Skip => {}
            Op::Checkpoint => self.open.checkpoints.push(read_checkpoint(row)?),
            _ => {
                let table = row.get(4).ok().and_then(|layout| catalog.layouts.get(&layout));
                let table = table.ok_or_else(|| self.damaged(seq, "of no known table"))?;
                self.open.at = row.get(2).ok();
                weight = self.gather(op, table, row, sink)?;
            }
        }
        // A checkpoint is its transaction's last write, so it shows a boundary that is not known.
        let shown = op == Op::Checkpoint && boundary.merged && !self.open.bracketed;
        if seq == boundary.seq || shown {
            self.commit(boundary.merged, sink)?;
        }
        Ok(weight)
    }

    fn gather(
        &mut self,
        op: Op,
        table: &Table,
        row: &Row<'_>,
        sink: &mut dyn Sink,
    ) -> Result<usize> {
        let first = self.gathering.take().unwrap_or(op);
        let image =
            if matches!(first, Op::Old | Op::Delete) { &mut self.old } else { &mut self.new };
        if op != Op::More {
            image.clear();
        }
        let weight = image.extend(table, row, FIRST_VALUE..FIRST_VALUE + WIDTH)?;
        if op != Op::Truncate && !image.fills(table) {
            self.gathering = Some(first);
            return Ok(weight);
        }
        let mut send = |change: Change<'_>| sink.change(TX, table, change);
        match first {
            Op::Old => return Ok(weight),
            Op::Truncate => send(Change::Truncate)?,
            Op::Insert => send(Change::Insert { new: &self.new.values() })?,
            Op::Reload => send(Change::Snapshot { row: &self.new.values() })?,
            Op::Delete => send(Change::Delete { old: &self.old.values() })?,
            _ if !self.old.fills(table) => {
                return Err(self.damaged(self.cursor.seq, "out of place"));
            }
            _ => {
                let (old, new) = (&self.old.values(), &self.new.values());
                // SQLite lets any number of rows have NULL in a primary key.
                if table.columns().iter().zip(old).any(|(c, value)| c.key && *value == Value::Null)
                {
                    send(Change::Delete { old })?;
                    send(Change::Insert { new })?;
                } else {
                    send(Change::Update { old: Some(old), new })?;
                }
            }
        }
        self.open.changes += 1;
        Ok(weight)
    }

    /// Ends the open transaction at the cursor.
    fn commit(&mut self, merged: bool, sink: &mut dyn Sink) -> Result<()> {
        let open = mem::take(&mut self.open);
        if open.changes > 0 {
            let mut commit = Commit::default();
            commit.merged = merged && open.changes > 1 && !open.bracketed;
            commit.time = open.at.map(|day| {
                let millis =
                    ((day * 86_400_000.0).round() as i64).saturating_sub(JULIAN_MILLIS_AT_1970);
                Timestamp::from_micros(millis.saturating_mul(1000))
            });
            sink.commit(TX, commit)?;
        }
        for checkpoint in &open.checkpoints {
            let mut stale = Vec::new();
            for (_, change) in self.stale.iter().filter(|(since, _)| *since < self.cursor.seq) {
                pending_work::add(&mut stale, change.clone());
            }
            sink.stale_checkpoint(checkpoint, &stale)?;
        }
        // A lone mark moves no position, or each purge would call for another.
        if open.changes > 0 || open.bracketed || !open.checkpoints.is_empty() {
            self.delivered = self.cursor;
        }
        Ok(())
    }

    fn damaged(&self, seq: i64, how: &str) -> Error {
        Error::gap(format!("row {seq} of {} is {how}, so that table was edited", self.log))
    }
}

/// The view has refused a bad name or id, but SQL cannot tell whether an id is UTF-8.
fn read_checkpoint(row: &Row<'_>) -> Result<Checkpoint> {
    let id = match row.get_ref(FIRST_VALUE + 1)? {
        ValueRef::Text(bytes) => Some(String::from_utf8_lossy(bytes)),
        _ => None,
    };
    let id = id.as_deref().map(|id| &id[..id.floor_char_boundary(Checkpoint::MAX_ID_BYTES)]);
    Ok(Checkpoint::new(&row.get::<_, String>(FIRST_VALUE)?, id)?)
}
