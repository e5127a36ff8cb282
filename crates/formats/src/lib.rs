//! The output formats of tjnl, each an [`Encoder`](tjnl_model::encode::Encoder).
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

mod json;
mod jsonl;

pub use jsonl::JsonLines;
