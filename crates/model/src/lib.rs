//! The vocabulary of tjnl: values, tables, events, and the traits between its stages.
//!
//! This crate does no I/O and knows no stored record. Implement [`source::Source`] to bring a
//! database of your own, or [`encode::Encoder`] for an output format of your own.
//!
//! ```
//! use tjnl_model::source::Change;
//! use tjnl_model::{Column, ColumnType, Table, Value};
//!
//! let orders = Table::new(
//!     None,
//!     "orders",
//!     vec![
//!         Column::new("id", ColumnType::BigInt).key(true),
//!         Column::new("total", "decimal(12,2)".parse()?),
//!     ],
//! )?;
//! let change = Change::Insert { new: &[Value::Int(1), Value::Decimal("9.50")] };
//! assert!(change.fits(&orders));
//! # Ok::<(), tjnl_model::Invalid>(())
//! ```

pub mod admin;
pub mod connector;
pub mod encode;
pub mod journal;
pub mod position;
pub mod rules;
pub mod scope;
pub mod source;
pub mod stage;
pub mod time;
pub mod view;

mod checkpoint;
mod column;
mod error;
mod exclusion;
mod gap;
mod guard;
mod outline;
mod table;
mod table_change;
mod text;
mod value;
mod words;

pub use checkpoint::Checkpoint;
pub use column::{Column, ColumnType};
pub use error::{Fault, FaultKind, Invalid};
pub use exclusion::{ColumnName, Treatment};
pub use gap::Gap;
pub use guard::Guard;
pub use outline::Outline;
pub use table::{Table, TableId};
pub use table_change::{OnTableChange, Response, TableChange};
pub use text::{drives_terminal, printable, printable_json};
pub use tjnl_remedy::{Remedy, set_wording};
pub use value::{Operation, Value};
pub use words::{count, did_you_mean, near_miss, some_of};
