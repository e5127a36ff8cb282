//! Queues of opaque messages.
//!
//! A queue holds *units*: runs of messages whose last one is flagged. Messages are numbered densely
//! from 1, so a removal shows. Reading never consumes: a [`Consumer`] scans headers, reads a range,
//! and acknowledges a position.

mod ends;
mod error;

pub use ends::{Consumer, Header, Message, Producer, QueueId};
pub use error::{Error, ErrorKind, Result};
