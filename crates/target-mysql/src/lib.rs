//! MySQL or MariaDB as the database that holds a copy.
//!
//! It implements the traits of [`tjnl_apply::target`], for MySQL 8.0.17 and MariaDB 10.11 or later. A
//! column keeps its type if the source is one of those too, and otherwise gets one that holds its values.
//! A value is written only if it reads back as itself from the type that the column has at that moment.
//! Table changes commit by themselves there, so they go through [`tjnl_apply::remodel`].
//!
//! ```
//! use tjnl_apply::target::Connector;
//! use tjnl_target_mysql::MysqlConnector;
//!
//! let target = MysqlConnector.locate("//dw:secret@warehouse/shop", ".".as_ref())?;
//! assert!(!target.has_schemas() && !target.to_string().contains("secret"));
//! # Ok::<(), tjnl_model::Fault>(())
//! ```

mod catalog;
mod client;
mod connector;
mod declaration;
mod decode;
mod definition;
mod encode;
mod field;
mod foreign_keys;
mod given;
mod kind;
mod loose;
mod names;
mod proof;
mod remedy;
mod room;
mod search;
mod session;
mod spelling;
mod staging;
mod widening;
mod write;

pub use connector::MysqlConnector;
