//! Changes as the capture journal holds them, before any queue's options apply:
//! `operation u8 | table id u64 | old length u32 | new length u32 | old items | new items`.
//!
//! The items are those of a record, so that a distributor can copy them.

use tjnl_model::source::Change;
use tjnl_model::{Operation, Table, TableId};

use crate::error::within_limit;
use crate::item::write_row;
use crate::parse::{Parsed, array, fail, le_u32, located, slice};
use crate::record::{operation_code, operation_from};
use crate::{MAX_RECORD_BYTES, Result};

const HEADER_BYTES: usize = 1 + 8 + 4 + 4;
/// Leaves room for the system items and for the items of other tables.
const MAX_CHANGE_BYTES: usize = MAX_RECORD_BYTES - (15 << 20);

/// A journaled change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredChange<'a> {
    /// What it does.
    pub operation: Operation,
    /// Its table.
    pub table: TableId,
    /// The items of the old row. Empty if the source gave none.
    pub old: &'a [u8],
    /// The items of the new row. Empty for a delete or a truncate.
    pub new: &'a [u8],
}

/// Appends a change. On failure `out` is as it was.
pub fn write(out: &mut Vec<u8>, table: &Table, change: Change<'_>) -> Result<()> {
    let (operation, old, new) = match change {
        Change::Insert { new } => (Operation::Insert, None, Some(new)),
        Change::Update { old, new } => (Operation::Update, old, Some(new)),
        Change::Delete { old } => (Operation::Delete, Some(old), None),
        Change::Truncate => (Operation::Truncate, None, None),
        Change::Snapshot { row } => (Operation::Snapshot, None, Some(row)),
    };
    let start = out.len();
    out.push(operation_code(operation));
    out.extend_from_slice(&table.id().0.to_le_bytes());
    out.resize(start + HEADER_BYTES, 0);
    let written = [(old, start + 9), (new, start + 13)].into_iter().try_for_each(|(row, at)| {
        let before = out.len();
        row.map_or(Ok(()), |row| write_row(out, table, row))?;
        let length = (out.len() - before) as u32;
        out[at..at + 4].copy_from_slice(&length.to_le_bytes());
        within_limit("change", out.len() - start, MAX_CHANGE_BYTES)
    });
    written.inspect_err(|_| out.truncate(start))
}

/// Reads the change that `input` starts with, and returns what follows it too.
#[inline(always)]
pub fn parse(input: &[u8]) -> Result<(&[u8], StoredChange<'_>)> {
    located(input, stored_change(input))
}

#[inline(always)]
fn stored_change(input: &[u8]) -> Parsed<'_, StoredChange<'_>> {
    let (rest, [code]) = array(input)?;
    let (rest, table) = array(rest)?;
    let (rest, old) = le_u32(rest)?;
    let (rest, new) = le_u32(rest)?;
    let Some(operation) = operation_from(code.into()) else {
        return fail(input, "a change has an unknown operation");
    };
    let (rest, old) = slice(rest, old)?;
    let (rest, new) = slice(rest, new)?;
    Ok((rest, StoredChange { operation, table: TableId(u64::from_le_bytes(table)), old, new }))
}
