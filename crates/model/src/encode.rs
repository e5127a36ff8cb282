//! Turning the records of a batch into an output format.

use crate::time::Timestamp;
use crate::{Fault, Operation, Table, Value};

/// Writes batches in one format. The extractor hashes, syncs and publishes what it writes.
///
/// One encoder serves many batches: each is [`begin`](Self::begin), its rows, then
/// [`finish`](Self::finish). A batch that fails is never finished.
pub trait Encoder: Send {
    /// The format's name, as the manifest gives it.
    fn format(&self) -> &str;

    /// What the name of a batch ends in, without the first dot: `jsonl`, or `jsonl.gz`.
    fn extension(&self) -> &str;

    /// Whether a batch is one file or a directory of parts.
    fn shape(&self) -> Shape;

    /// Starts a batch, and forgets whatever is left of another.
    fn begin(&mut self);

    /// Encodes the next row.
    fn row(&mut self, row: &Row<'_>, parts: &mut dyn Parts) -> Result<(), Fault>;

    /// Writes all that it still holds.
    fn finish(&mut self, parts: &mut dyn Parts) -> Result<(), Fault>;

    /// The choices that a reader of its batches must know, by name. The manifest records a boolean or
    /// an integer as that, and any other value as its text.
    fn options(&self) -> Vec<(&str, Value<'_>)> {
        Vec::new()
    }

    /// How many values of this batch it has marked damaged, beyond those that came so.
    fn damaged_items(&self) -> u64 {
        0
    }
}

/// What a batch is on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// One file: the part with the empty name.
    File,
    /// A directory with a file for each part.
    Directory,
}

/// Where an encoder writes. It is not buffered: write tens of KiB at a time.
pub trait Parts {
    /// Appends to the part of this name, which the first write creates. In a directory the name is
    /// one path component, other than `manifest.json`.
    fn write(&mut self, name: &str, bytes: &[u8]) -> Result<(), Fault>;
}

/// One record, decoded.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Row<'a> {
    /// Its table, as it was when the record was written.
    pub table: &'a Table,
    /// What it does.
    pub operation: Operation,
    /// One value for each column: the old ones for a delete, none for a truncate, else the new.
    pub values: &'a [Value<'a>],
    /// For an update in a queue that sends old values, one for each column.
    pub before: Option<&'a [Value<'a>]>,
    /// Whether its table's updates come with [`before`](Self::before), whatever this record does.
    pub has_old_rows: bool,
    /// The indexes of the columns whose fixed items hold only part of their values, or none.
    pub damaged: &'a [usize],
    /// The same for the values of [`before`](Self::before).
    pub damaged_before: &'a [usize],
    /// The system that captured it.
    pub origin: &'a str,
    /// Its transaction's id, which is unique within the origin.
    pub transaction_id: u64,
    /// When its transaction committed, in UTC.
    pub time: Timestamp,
    /// Whether its transaction may be several commits.
    pub merged: bool,
    /// Its place in its transaction, from 1.
    pub place: u64,
    /// Its place among all the records ever extracted from its queue, from 1.
    pub seq: u64,
}

impl<'a> Row<'a> {
    /// The first record of transaction 0 of no system. Set the other fields as needed.
    pub fn new(table: &'a Table, operation: Operation, values: &'a [Value<'a>]) -> Self {
        Self {
            table,
            operation,
            values,
            before: None,
            has_old_rows: false,
            damaged: &[],
            damaged_before: &[],
            origin: "",
            transaction_id: 0,
            time: Timestamp::default(),
            merged: false,
            place: 1,
            seq: 1,
        }
    }
}
