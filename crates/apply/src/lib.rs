//! Keeps a copy of captured tables in step in another database, exactly once.
//!
//! A [`Database`] is a destination that writes a batch of whole transactions, and the position after
//! them, in one transaction of its own. An [`Applier`] is the stage that feeds it. This crate decides
//! what is written, and in what order. A kind of database implements the traits of [`target`], which
//! know nothing of queues or positions.
//!
//! ```
//! use tjnl_apply::target::Rows;
//! use tjnl_model::Value;
//!
//! let values = [Value::Int(1), Value::Text("tea"), Value::Int(2), Value::Null];
//! let rows = Rows::new(&[0, 2], &values);
//! assert_eq!(rows.iter().last(), Some(&[Value::Int(2), Value::Null][..]));
//! ```

pub mod remodel;
pub mod target;

mod applier;
mod bookkeeping;
mod cascades;
mod catalog;
mod catch_up;
mod database;
mod names;
mod net;
mod origin;
mod position;
mod resends;
mod schema;
mod settings;
mod state;
mod stop;
mod table_writer;
mod transaction;

pub use applier::Applier;
pub use catalog::TableRecord;
pub use database::Database;
pub use names::{CopyId, SourceName};
pub use origin::Origin;
pub use position::Position;
pub use settings::Settings;
pub use state::CopyState;
