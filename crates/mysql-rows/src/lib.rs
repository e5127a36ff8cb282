//! The rows of MySQL and MariaDB as exact values, from a binary log or a query.
//!
//! A [`Shape`] is a table's columns, read from a table map or from `information_schema`. A
//! [`RowReader`] turns the row images of the log, or the cells of a query, into the same values. This
//! crate opens no connection.
//!
//! ```
//! use tjnl_model::Value;
//! use tjnl_mysql_binlog::{Rows, RowsKind};
//! use tjnl_mysql_rows::{Dialect, RowReader, Shape};
//!
//! // The table map of `CREATE TABLE t (id INT UNSIGNED PRIMARY KEY)`.
//! let map = b"\x01\x03\x00\x00\x01\x01\x80\x04\x03\x02id\x08\x01\x00";
//! let shape = Shape::from_table_map(Dialect::MySql, map)?;
//! assert_eq!(shape.columns()[0].source_type, "mysql int unsigned");
//!
//! let insert = Rows {
//!     table_id: 1,
//!     kind: RowsKind::Insert,
//!     ends_statement: true,
//!     width: 1,
//!     present_before: &[],
//!     present_after: &[1],
//!     images: b"\x00\xff\xff\xff\xff",
//! };
//! RowReader::new(&shape, &[true]).each(&insert, &mut |_, after| {
//!     assert_eq!(after, Some(&[Value::Int(4_294_967_295)][..]));
//!     Ok(())
//! })?;
//! # Ok::<(), tjnl_model::Fault>(())
//! ```

mod catalog;
mod charset;
mod compressed;
mod decimal;
mod error;
mod inet;
mod json;
mod kind;
mod labels;
mod logged;
mod parse;
mod reader;
mod row;
mod selected;
mod shape;
mod table_map;
mod temporal;

pub use charset::Charset;
pub use error::Error;
pub use reader::RowReader;
pub use shape::{Dialect, Shape};
