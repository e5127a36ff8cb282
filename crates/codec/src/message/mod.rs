//! Messages: a journal header of 32 bytes, then whole records, one piece of a record, a
//! piece of a list of table changes, or a checkpoint.

mod checkpoint;
mod header;
mod joiner;

pub use checkpoint::CheckpointRecord;
pub use header::{Content, HEADER_BYTES, Header, MAX_BYTES, MAX_RECORDS, MIN_BYTES, Tag};
pub use joiner::Joiner;
