//! The events that a reader gives.

use crate::{Group, Gtids, Query, Xid};

/// One event, borrowed from its reader.
#[derive(Clone, Debug)]
pub struct Event<'a> {
    /// When its statement began, in seconds since 1970.
    pub seconds: u32,
    /// The offset in its file at which the next event starts. It wraps around at 4 GiB.
    ///
    /// It is `None` where the server gives none, as MariaDB 11.4 does inside a transaction, and for
    /// an event that is in no file, such as a heartbeat. Of the events in a compressed transaction
    /// only the last has one, which is where the whole of them ends.
    pub end: Option<u32>,
    /// The bytes that it takes in the file. In a compressed transaction, those of the whole.
    pub length: u32,
    /// The whole event, with its header and any checksum.
    pub bytes: &'a [u8],
    /// What it says.
    pub body: Body<'a>,
}

/// What an event says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body<'a> {
    /// The first event of a file. A server also sends it when reading starts further on.
    Format,
    /// The events that follow are from this place.
    Rotate {
        /// The file's name.
        file: &'a str,
        /// The offset in that file.
        offset: u64,
    },
    /// The server has nothing to send, or has skipped what the reader already has.
    Heartbeat,
    /// The transactions in all files before this one.
    Earlier(Gtids),
    /// A transaction starts, or a statement that stands alone.
    Begin(Group),
    /// A statement, as text.
    Query(Query<'a>),
    /// The table that an id means, until the statement ends.
    TableMap(TableMap<'a>),
    /// Changed rows of one table.
    Rows(Rows<'a>),
    /// The transaction commits. Some end with a [`Statement::Commit`](crate::Statement) instead.
    Commit,
    /// An XA transaction is prepared.
    XaPrepare {
        /// The transaction.
        xid: Xid,
        /// Whether it commits here too, so that no outcome follows.
        is_one_phase: bool,
    },
    /// The server made changes that it could not log, for this reason.
    Incident(String),
    /// A part of a `LOAD DATA` that is logged as a statement and its file.
    StatementData,
    /// The server has shut down. A file that ends in neither this nor a rotation was cut short by a crash.
    Stop,
    /// An event that has no effect on rows.
    Other,
}

/// The table that row events mean by an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableMap<'a> {
    /// The id. A server may later give it to another table.
    pub id: u64,
    /// The table's database.
    pub database: &'a str,
    /// The table's name.
    pub table: &'a str,
    /// The description of the columns, from their count to the end of the optional metadata.
    pub columns: &'a [u8],
}

/// Changed rows of one table, not yet decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows<'a> {
    /// The id of an earlier [`TableMap`].
    pub table_id: u64,
    /// What happened to the rows.
    pub kind: RowsKind,
    /// Whether these are the last rows of their statement.
    pub ends_statement: bool,
    /// The number of the table's columns.
    pub width: usize,
    /// A bit for each column, set if the old images have it. It is empty for an insert.
    pub present_before: &'a [u8],
    /// A bit for each column, set if the new images have it. It is empty for a delete.
    pub present_after: &'a [u8],
    /// The images end to end. An update has the old and then the new one for each row.
    pub images: &'a [u8],
}

/// What happened to some rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowsKind {
    /// They were inserted.
    Insert,
    /// They were updated.
    Update,
    /// They were updated, and a new image may give a JSON value as differences from the old one.
    PartialUpdate,
    /// They were deleted.
    Delete,
}
