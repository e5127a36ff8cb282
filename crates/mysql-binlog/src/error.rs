//! Why a log, or an identifier in text, cannot be read.

use std::io;

/// Why the next event cannot be given. No message holds any of a statement or a row.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input failed, or it ended where an event or the rest of one was due.
    #[error(transparent)]
    Input(#[from] io::Error),
    /// An event's bytes are not those that the server wrote.
    #[error("an event of type {kind} in the binary log does not match its checksum")]
    Checksum {
        /// The event's type code.
        kind: u8,
    },
    /// An event does not have the form of its type.
    #[error("an event of type {kind} in the binary log is malformed")]
    Malformed {
        /// The event's type code.
        kind: u8,
    },
    /// An event may change rows in a way that this version does not know.
    #[error("the binary log holds an event of type {kind}, which this version cannot read")]
    Unknown {
        /// The event's type code.
        kind: u8,
    },
    /// The log is written with a feature that this version does not know.
    #[error("the binary log uses {0} that this version cannot read")]
    Unsupported(&'static str),
    /// The input does not start where a file or a server's dump does.
    #[error("the binary log has an event before its format is described")]
    NoFormat,
    /// An event is longer than any that a server sends to a replica.
    #[error("an event in the binary log is {bytes} bytes long, and the limit is 1 GiB")]
    TooLong {
        /// The length that the event claims.
        bytes: usize,
    },
    /// The allocator refused room for an event.
    #[error("there is no memory for an event of {bytes} bytes in the binary log")]
    NoMemory {
        /// The length that the event claims.
        bytes: usize,
    },
    /// The reader was called again after an error. Going on would step over an event.
    #[error("the binary log cannot be read on after an error")]
    Stopped,
}

/// A text is not a GTID, a set of them, or the id of an XA transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the text is not {0}")]
pub struct ParseError(pub(crate) &'static str);
