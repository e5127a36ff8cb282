//! The byte formats of tjnl: records, layouts and messages. Plain functions of their input, which
//! never panic on it and never allocate on the word of a length.
//!
//! A journal file is records end to end. Each names the [`Layout`] that it is read under, unless it is
//! [`fixed`]. [`RowReader`] reads both kinds.
//!
//! ```
//! use tjnl_codec::{FileReader, Layout, RecordHead, RowBuffer, write_record};
//! use tjnl_model::{Column, ColumnType, Operation, Table, Value};
//!
//! let table = Table::new(None, "orders", vec![Column::new("id", ColumnType::BigInt)])?;
//! let layout = Layout::new("TRM001", table)?;
//! let mut file = Vec::new();
//! let head = RecordHead::new(layout.id(), Operation::Insert);
//! write_record(&mut file, &head, layout.table(), &[Value::Int(7)])?;
//!
//! let (mut reader, mut buffer) = (FileReader::new(&file[..]), RowBuffer::default());
//! while let Some(record) = reader.next_record()? {
//!     buffer.decode(&record, &layout, 1, |row| assert_eq!(row.values, [Value::Int(7)]))?;
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod change;
pub mod convert;
pub mod fixed;
pub mod item;
pub mod message;

mod code_set;
mod error;
mod file;
mod layout;
mod parse;
mod record;
mod rows;
mod table;
mod table_changes;

pub use code_set::{CodeSet, Loss};
pub use error::{Error, Result};
pub use file::FileReader;
pub use layout::{Layout, LayoutId};
pub use record::{
    MAX_RECORD_BYTES, Record, RecordHead, RowBuffer, write_record, write_record_items, write_update,
};
pub use rows::{RowReader, Run};
pub use table::{parse_table, write_table};
pub use table_changes::{parse_table_changes, write_table_changes};
