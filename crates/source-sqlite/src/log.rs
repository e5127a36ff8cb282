//! The log table.
//!
//! Rows are numbered densely in commit order, since SQLite has one writer and the newest row is
//! never removed. Each has a random stamp, which tells it from any row that had its number before
//! a rollback, a power loss or a restore. Values are copied as they are into untyped columns.

use std::fmt;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension};

use crate::error::{Error, Result};
use crate::objects::Names;
use crate::sql;

/// Values in one row. Every row pays for each column, so a wider table takes several rows.
pub(crate) const WIDTH: usize = 16;

/// What a row of the log says. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    /// The last row of a commit of our own.
    Mark = 0,
    /// The rows from here to the next mark are one commit.
    Begin = 1,
    /// A checkpoint's name and id.
    Checkpoint = 2,
    /// Nothing.
    Skip = 3,
    /// Further values of the row before.
    More = 4,
    Insert = 5,
    Delete = 6,
    /// The first half of an update.
    Old = 7,
    /// The second half of an update.
    New = 8,
    Truncate = 9,
    /// A row of a table that a migration sends anew.
    Reload = 10,
}

impl Op {
    pub(crate) fn from_code(code: i64) -> Option<Self> {
        use Op::*;
        [Mark, Begin, Checkpoint, Skip, More, Insert, Delete, Old, New, Truncate, Reload]
            .into_iter()
            .find(|&op| op as i64 == code)
    }

    /// The op of each part of a table's row: this one, then [`Op::More`].
    pub(crate) fn of_part(self, part: usize) -> Self {
        if part == 0 { self } else { Self::More }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (*self as u8).fmt(f)
    }
}

/// Tells a row of the log from every other that has ever existed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RowId {
    pub(crate) seq: i64,
    pub(crate) stamp: i64,
}

/// `v1, v2, …`
pub(crate) fn value_columns(count: usize) -> String {
    sql::join(1..=count, ", ", |n| format!("v{n}"))
}

/// Adds a row, with at most [`WIDTH`] values.
pub(crate) fn append(
    db: &Connection,
    names: &Names,
    op: Op,
    layout: Option<i64>,
    values: &[ValueRef<'_>],
) -> Result<RowId> {
    let mut insert = db.prepare_cached(&format!(
        "INSERT INTO {} (op, layout, {}) VALUES (?, ?{}) RETURNING seq, stamp",
        names.log,
        value_columns(WIDTH),
        ", ?".repeat(WIDTH)
    ))?;
    let head = [ValueRef::Integer(op as i64), layout.map_or(ValueRef::Null, ValueRef::Integer)];
    let all = head.iter().chain(values).chain(std::iter::repeat(&ValueRef::Null)).take(WIDTH + 2);
    let params = rusqlite::params_from_iter(all);
    Ok(insert.query_row(params, |row| Ok(RowId { seq: row.get(0)?, stamp: row.get(1)? }))?)
}

/// Ends a commit of our own. It also makes the commit write the log's last page, which
/// [`crate::tail`] counts on for every commit that writes any of its pages.
pub(crate) fn mark(db: &Connection, names: &Names) -> Result<RowId> {
    append(db, names, Op::Mark, None, &[])
}

/// The number of the newest row.
pub(crate) fn head(db: &Connection, names: &Names) -> Result<i64> {
    let mut query = db.prepare_cached(&format!("SELECT max(seq) FROM {}", names.log))?;
    query
        .query_row([], |row| row.get::<_, Option<i64>>(0))?
        .ok_or_else(|| Error::gap(format!("table {} was emptied", names.log)))
}

/// Whether the log holds this very row.
pub(crate) fn holds(db: &Connection, names: &Names, id: RowId) -> Result<bool> {
    let query = format!("SELECT 1 FROM {} WHERE seq = ? AND stamp = ?", names.log);
    let found = db.prepare_cached(&query)?.query_row([id.seq, id.stamp], |_| Ok(()));
    Ok(found.optional()?.is_some())
}

/// Whether a change to a table with this layout was logged after row `seq`.
pub(crate) fn has_changes(db: &Connection, names: &Names, layout: i64, seq: i64) -> Result<bool> {
    let query = format!("SELECT 1 FROM {} WHERE seq > ? AND layout = ?", names.log);
    Ok(db.prepare(&query)?.exists([seq, layout])?)
}

/// How many changes lie after row `seq`.
pub(crate) fn count_changes(db: &Connection, names: &Names, seq: i64) -> Result<u64> {
    let ops = [Op::Insert, Op::Delete, Op::New, Op::Truncate, Op::Reload];
    let ops = sql::join(ops, ", ", |op| op.to_string());
    let query = format!("SELECT count(*) FROM {} WHERE seq > ? AND op IN ({ops})", names.log);
    Ok(db.query_row(&query, [seq], |row| row.get::<_, i64>(0))?.unsigned_abs())
}

/// Checks that the log has a newest row, and every row from just after `seq` to it.
pub(crate) fn check_dense(db: &Connection, names: &Names, seq: i64) -> Result<()> {
    let query = format!("SELECT count(*) FROM {} WHERE seq > ?", names.log);
    if db.query_row(&query, [seq], |row| row.get::<_, i64>(0))? == head(db, names)? - seq {
        return Ok(());
    }
    Err(Error::gap(format!("rows of {} are missing, so that table was edited", names.log)))
}
