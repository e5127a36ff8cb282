//! What can go wrong in encoding.

use std::io;

use tjnl_codec::CodeSet;
use tjnl_model::{Fault, FaultKind};

use crate::debezium::Unfit;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "{0:?} cannot be a CSV delimiter; use one ASCII character other than a quote or a line end"
    )]
    Delimiter(char),
    #[error(
        "{0:?} cannot stand for NULL in CSV; use ASCII text without the delimiter, quotes or control \
         characters"
    )]
    NullText(String),
    #[error("only UTF-8 has a byte order mark; leave out the BOM, or the code set")]
    Bom,
    #[error(
        "record {seq} is an update of {table} without its old row, which Debezium's readers need; \
         set update = \"before-after\" where the queue is distributed, and extract what it holds \
         already as JSON Lines"
    )]
    NoOldRows { table: String, seq: u64 },
    #[error("in record {seq}, column {column:?} of {table} {why}")]
    Unfit { table: String, column: String, seq: u64, why: Unfit },
    #[error("DuckDB reads no CSV in {0} exactly; extract the queue in UTF-8, or as Parquet")]
    DuckdbCodeSet(CodeSet),
    #[error("compression failed: {0}")]
    Compress(io::Error),
    #[cfg(feature = "parquet")]
    #[error("a Parquet file cannot be written: {0}")]
    Parquet(#[from] ::parquet::errors::ParquetError),
    #[cfg(feature = "parquet")]
    #[error(
        "rows cannot be set aside in {dir:?}: {0}; make room there, or set TMPDIR to another directory",
        dir = std::env::temp_dir()
    )]
    Spill(io::Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let kind = match &error {
            Error::Delimiter(_) | Error::NullText(_) | Error::Bom => FaultKind::Config,
            #[cfg(feature = "parquet")]
            Error::Spill(cause) if cause.kind() == io::ErrorKind::StorageFull => {
                FaultKind::Transient
            }
            _ => FaultKind::Failed,
        };
        Self::new(kind, error)
    }
}
