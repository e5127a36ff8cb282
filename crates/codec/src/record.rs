//! Records: `length u32 | count of valid items u16 | system items | columns`.
//!
//! The system items of the variable layout are the layout id, operation, time, transaction id, place,
//! flags and a CRC-32C. That covers the record from its count on, apart from its own four bytes.
//!
//! Under a layout [with old rows](Layout::with_old_rows), an update has the new row's columns and then
//! the old row's.

use crc_fast::{CrcAlgorithm, Digest};
use tjnl_model::encode::Row;
use tjnl_model::time::Timestamp;
use tjnl_model::{Operation, Table, Value};

use crate::error::within_limit;
use crate::item::{self, TAG_BYTES, at, code, short, tag};
use crate::layout::MAX_COLUMNS_WITH_OLD_ROWS;
use crate::parse::{Parsed, array, fail, le_u16, le_u32, located};
use crate::{Error, Layout, LayoutId, Result};

/// The longest record: a little under 2 GiB.
pub const MAX_RECORD_BYTES: usize = (1 << 31) - (1 << 20);

pub(crate) const PREFIX_BYTES: usize = 6;
pub(crate) const SYSTEM_ITEMS: usize = 7;
const HEAD_BYTES: usize = PREFIX_BYTES + SYSTEM_ITEMS * TAG_BYTES + 8 + 2 + 8 + 8 + 8 + 1 + 4;
const MERGED: u8 = 1;

/// The system items of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordHead {
    /// The layout that its columns are read under.
    pub layout: LayoutId,
    /// What it does.
    pub operation: Operation,
    /// When its transaction committed, in UTC, to the microsecond.
    pub time: Timestamp,
    /// Its transaction's id.
    pub transaction_id: u64,
    /// Its place in its transaction, from 1.
    pub place: u64,
    /// Whether its transaction may be several commits.
    pub merged: bool,
}

impl RecordHead {
    /// The first record of transaction 0. Set the other fields as needed.
    pub fn new(layout: LayoutId, operation: Operation) -> Self {
        let time = Timestamp::default();
        Self { layout, operation, time, transaction_id: 0, place: 1, merged: false }
    }
}

/// Appends a record of `values`: one for each column of `table`, or none for a truncate.
pub fn write_record(
    out: &mut Vec<u8>,
    head: &RecordHead,
    table: &Table,
    values: &[Value<'_>],
) -> Result<()> {
    let mut items = Vec::new();
    if head.operation != Operation::Truncate || !values.is_empty() {
        item::write_row(&mut items, table, values)?;
    }
    write_record_items(out, head, values.len(), &[&items])
}

/// Appends an update for a layout [with old rows](Layout::with_old_rows).
pub fn write_update(
    out: &mut Vec<u8>,
    head: &RecordHead,
    table: &Table,
    old: &[Value<'_>],
    new: &[Value<'_>],
) -> Result<()> {
    let mut items = Vec::new();
    item::write_row(&mut items, table, new)?;
    item::write_row(&mut items, table, old)?;
    write_record_items(out, head, new.len() + old.len(), &[&items])
}

/// Appends a record whose columns are already encoded: `items` end to end, of which `valid_columns`
/// are not marked invalid.
pub fn write_record_items(
    out: &mut Vec<u8>,
    head: &RecordHead,
    valid_columns: usize,
    items: &[&[u8]],
) -> Result<()> {
    let length = HEAD_BYTES + items.iter().map(|part| part.len()).sum::<usize>();
    within_limit("record", length, MAX_RECORD_BYTES)?;
    let most = match head.operation {
        Operation::Update => 2 * MAX_COLUMNS_WITH_OLD_ROWS,
        _ => Table::MAX_COLUMNS,
    };
    if valid_columns > most {
        return Err(Error::Arity { values: valid_columns, columns: most });
    }
    let start = out.len();
    out.reserve(length);
    out.extend_from_slice(&(length as u32).to_le_bytes());
    out.extend_from_slice(&((SYSTEM_ITEMS + valid_columns) as u16).to_le_bytes());
    short(out, code::BINARY, head.layout.0);
    short(out, code::INT16, u16::from(operation_code(head.operation)).to_le_bytes());
    short(out, code::INT64, head.time.micros().to_le_bytes());
    short(out, code::INT64, head.transaction_id.to_le_bytes());
    short(out, code::INT64, head.place.to_le_bytes());
    short(out, code::BINARY, [if head.merged { MERGED } else { 0 }]);
    short(out, code::BINARY, [0; 4]);
    for part in items {
        out.extend_from_slice(part);
    }
    let record = &mut out[start..];
    let sum = checksum(record);
    record[HEAD_BYTES - 4..HEAD_BYTES].copy_from_slice(&sum);
    Ok(())
}

/// A record whose system items have been read.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    head: RecordHead,
    valid_items: u16,
    bytes: &'a [u8],
    /// Where it starts in its file, for errors.
    offset: u64,
}

impl<'a> Record<'a> {
    pub(crate) const HEAD_BYTES: usize = HEAD_BYTES;

    /// Checks the first [`HEAD_BYTES`] of a record that starts at `offset`.
    pub(crate) fn check_head(head: &[u8], offset: u64) -> Result<()> {
        let parsed = located(head, system_items(&head[PREFIX_BYTES..]));
        parsed.map(drop).map_err(|error| error.offset_by(offset))
    }

    /// Reads the record that `input` starts with. It neither checks the checksum nor reads columns.
    #[inline]
    pub fn parse(input: &'a [u8]) -> Result<Self> {
        Self::parse_at(input, 0)
    }

    #[inline(always)]
    pub(crate) fn parse_at(input: &'a [u8], offset: u64) -> Result<Self> {
        let parse = || {
            let (rest, length) = located(input, le_u32(input))?;
            let (_, valid_items) = located(input, le_u16(rest))?;
            let bytes = input.get(..length as usize).filter(|bytes| bytes.len() >= HEAD_BYTES);
            let bytes = bytes.ok_or_else(|| Error::damaged(0, "a record has a wrong length"))?;
            let (_, head) = located(bytes, system_items(&bytes[PREFIX_BYTES..]))?;
            Ok(Self { head, valid_items, bytes, offset })
        };
        parse().map_err(|error: Error| error.offset_by(offset))
    }

    /// Its system items.
    #[inline]
    pub fn head(&self) -> &RecordHead {
        &self.head
    }

    /// All its bytes.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Checks its checksum.
    #[inline]
    pub fn verify(&self) -> Result<()> {
        match checksum(self.bytes) == at(self.bytes, HEAD_BYTES - 4) {
            true => Ok(()),
            false => Err(self.damaged("the record there fails its checksum")),
        }
    }

    /// The values of its own columns. They need no layout, since each item has its type.
    pub fn values(&self) -> impl Iterator<Item = Result<Value<'a>>> + use<'a> {
        let base = self.offset + HEAD_BYTES as u64;
        item::values(&self.bytes[HEAD_BYTES..]).map(move |v| v.map_err(|e| e.offset_by(base)))
    }

    fn damaged(&self, problem: &'static str) -> Error {
        Error::Damaged { offset: self.offset, problem }
    }
}

/// Room for one row's values, so that decoding many records allocates once.
#[derive(Debug, Default)]
pub struct RowBuffer(Vec<Value<'static>>);

impl RowBuffer {
    /// Decodes `record` under `layout`, gives it the sequence number `seq`, and lends it to `visit`.
    pub fn decode<T>(
        &mut self,
        record: &Record<'_>,
        layout: &Layout,
        seq: u64,
        visit: impl FnOnce(&Row<'_>) -> T,
    ) -> Result<T> {
        let RecordHead { operation, time, transaction_id, place, merged, .. } = record.head;
        let expected = layout.valid_columns(operation);
        let mut values: Vec<Value<'_>> = std::mem::take(&mut self.0);
        item::read_row(&record.bytes[HEAD_BYTES..], expected + 1, &mut values)
            .map_err(|error| error.offset_by(record.offset + HEAD_BYTES as u64))?;
        if record.head.layout != layout.id()
            || values.len() != expected
            || usize::from(record.valid_items) != SYSTEM_ITEMS + expected
        {
            return Err(record.damaged("the record there does not match its layout"));
        }
        let mut row = row_of(layout, operation, &values);
        (row.transaction_id, row.time) = (transaction_id, time);
        (row.merged, row.place, row.seq) = (merged, place, seq);
        let result = visit(&row);
        // Collecting in place keeps the allocation and ends the borrow.
        values.clear();
        self.0 = values.into_iter().map(|_| Value::Null).collect();
        Ok(result)
    }
}

/// The row of a record whose valid columns hold `values`.
#[inline]
pub(crate) fn row_of<'a>(
    layout: &'a Layout,
    operation: Operation,
    values: &'a [Value<'a>],
) -> Row<'a> {
    let mut row = Row::new(layout.table(), operation, values);
    row.origin = layout.origin();
    row.has_old_rows = layout.has_old_rows();
    if row.has_old_rows && operation == Operation::Update {
        let (new, old) = values.split_at(values.len() / 2);
        row.values = new;
        row.before = Some(old);
    }
    row
}

#[inline]
pub(crate) fn operation_code(operation: Operation) -> u8 {
    match operation {
        Operation::Insert => 1,
        Operation::Update => 2,
        Operation::Delete => 3,
        Operation::Truncate => 4,
        Operation::Snapshot => 5,
    }
}

#[inline]
pub(crate) fn operation_from(code: u16) -> Option<Operation> {
    use Operation::*;
    [Insert, Update, Delete, Truncate, Snapshot].get(usize::from(code).checked_sub(1)?).copied()
}

fn checksum(record: &[u8]) -> [u8; 4] {
    /// The library is quickest on one short run of bytes that starts at a word.
    #[repr(align(8))]
    struct Joined([u8; 256]);

    let (head, columns) = (&record[4..HEAD_BYTES - 4], &record[HEAD_BYTES..]);
    if let Some(joined) = Joined([0; _]).0.get_mut(..head.len() + columns.len()) {
        joined[..head.len()].copy_from_slice(head);
        joined[head.len()..].copy_from_slice(columns);
        return crc_fast::crc32_iscsi(joined).to_le_bytes();
    }
    let mut sum = Digest::new(CrcAlgorithm::Crc32Iscsi);
    sum.update(head);
    sum.update(columns);
    (sum.finalize() as u32).to_le_bytes()
}

#[inline(always)]
fn system_items(input: &[u8]) -> Parsed<'_, RecordHead> {
    let (rest, layout) = system_item(input, code::BINARY)?;
    let (after, operation) = system_item(rest, code::INT16)?;
    let Some(operation) = operation_from(u16::from_le_bytes(operation)) else {
        return fail(rest, "a record has an unknown operation");
    };
    let (rest, time) = system_item(after, code::INT64)?;
    let (rest, transaction_id) = system_item(rest, code::INT64)?;
    let (rest, place) = system_item(rest, code::INT64)?;
    let (rest, [flags]) = system_item(rest, code::BINARY)?;
    let (rest, _checksum) = system_item::<4>(rest, code::BINARY)?;
    let head = RecordHead {
        layout: LayoutId(layout),
        operation,
        time: Timestamp::from_micros(i64::from_le_bytes(time)),
        transaction_id: u64::from_le_bytes(transaction_id),
        place: u64::from_le_bytes(place),
        merged: flags & MERGED != 0,
    };
    Ok((rest, head))
}

#[inline(always)]
pub(crate) fn system_item<const N: usize>(input: &[u8], code: u8) -> Parsed<'_, [u8; N]> {
    let (rest, found) = array(input)?;
    let (rest, data) = array(rest)?;
    match found == tag(code, N as u8) {
        true => Ok((rest, data)),
        false => fail(input, "a system item is not what a record has there"),
    }
}
