//! Compares a table with its copy, while changes flow from the one to the other.
//!
//! The copy is read as of some place in the stream, and the changes from there on are laid over its rows.
//! The source is read later, and may or may not show the last few of them. So a row is in step if the
//! source shows it as the copy has it at any place among those few. The same changes then take both to
//! the same row, and the verdict is as of the last change.
//!
//! Rows are summed by their hashes, and only those that differ or are being changed go to unnamed files
//! to be sorted. Memory stays flat.
//!
//! ```
//! use std::sync::Arc;
//! use tjnl_compare::{Comparison, Rows, Timing};
//! use tjnl_model::view::Visit;
//! use tjnl_model::{Column, ColumnType, Operation, Table, Value::Int};
//!
//! let orders = Table::new(None, "orders", vec![Column::new("id", ColumnType::BigInt).key(true)])?;
//! let mut comparison = Comparison::new(Arc::new(tjnl_fs::SimFs::new(1)), "/");
//! comparison.add_change(&orders, Operation::Insert, &[Int(3)], Timing::Before)?;
//!
//! let mut source = |visit: &mut Visit<'_>| (1..=3).try_for_each(|id| visit(&[Int(id)]));
//! let mut copy = |visit: &mut Visit<'_>| visit(&[Int(1)]);
//! let report = comparison.compare(Rows::new(&orders, &mut source), Rows::new(&orders, &mut copy))?;
//! assert_eq!((report.source_rows, report.copy_rows, report.missing), (3, 2, 1));
//! # Ok::<(), tjnl_model::Fault>(())
//! ```

mod cells;
mod changes;
mod comparison;
mod judge;
mod report;
mod shape;
mod sorter;
mod spool;
mod sums;

pub use changes::Timing;
pub use comparison::{Comparison, Rows, Scan};
pub use report::{Difference, KeyValue, Mismatch, TableReport};
