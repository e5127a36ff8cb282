//! The output formats of tjnl, each an [`Encoder`](tjnl_model::encode::Encoder), and the declarations
//! that other programs read them by, in [`describe`].
//!
//! [`JsonLines`] and [`Debezium`] make a batch one file. [`Csv`] and `Parquet`, which needs the feature
//! `parquet`, make it a directory with a file for each table. [`Compressed`] wraps any of them. The same
//! rows and options give the same bytes, whatever an encoder has written before.
//!
//! ```
//! use tjnl_formats::JsonLines;
//! use tjnl_model::encode::Row;
//! use tjnl_model::{Column, ColumnType, Operation, Table, Value};
//!
//! let table = Table::new(None, "orders", vec![Column::new("id", ColumnType::BigInt)])?;
//! let mut line = Vec::new();
//! JsonLines::new().write_line(&Row::new(&table, Operation::Insert, &[Value::Int(7)]), &mut line);
//! assert!(line.starts_with(br#"{"op":"c","before":null,"after":{"id":7},"#));
//! # Ok::<(), tjnl_model::Invalid>(())
//! ```

pub mod describe;

mod compress;
mod csv;
mod debezium;
mod error;
mod flat;
mod grid;
mod json;
mod jsonl;
mod names;
#[cfg(feature = "parquet")]
mod parquet;

pub use compress::{Compressed, Compression};
pub use csv::{Csv, CsvOptions};
pub use debezium::{Debezium, DecimalHandling};
pub use grid::Grid;
pub use jsonl::JsonLines;
#[cfg(feature = "parquet")]
pub use parquet::{Parquet, ParquetTypes};
