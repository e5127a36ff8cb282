//! PostgreSQL as the database that holds a copy.
//!
//! It implements the traits of [`tjnl_apply::target`], for PostgreSQL 14 or later. A column keeps its
//! built-in type if the source is PostgreSQL too, and otherwise gets one that holds its values. A value
//! is written exactly or not at all, to the type that the column has at that moment.
//!
//! ```
//! use tjnl_apply::target::Connector;
//! use tjnl_target_postgres::PostgresConnector;
//!
//! let target = PostgresConnector.locate("//dw:secret@warehouse/shop", ".".as_ref())?;
//! assert!(target.has_schemas() && !target.to_string().contains("secret"));
//! # Ok::<(), tjnl_model::Fault>(())
//! ```

mod catalog;
mod client;
mod connector;
mod declaration;
mod decode;
mod definition;
mod encode;
mod foreign_keys;
mod kind;
mod numeric;
mod pairing;
mod referrers;
mod scan;
mod session;
mod staging;
mod statements;
mod tagged;
mod widening;
mod write;

pub use connector::PostgresConnector;
