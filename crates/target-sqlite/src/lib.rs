//! A SQLite file as the target of a copy.
//!
//! A table from SQLite keeps its declared types, and each value its storage class. Only a lone
//! `INTEGER` key becomes `INT`, so that it takes any value. From any other source, decimals, dates,
//! times and UUIDs are stored as their text, so that nothing is rounded.
//!
//! ```
//! use tjnl_apply::target::{Access, Connector};
//! use tjnl_apply::{CopyId, CopyState};
//! use tjnl_target_sqlite::SqliteConnector;
//!
//! let dir = tempfile::tempdir()?;
//! let mut session = SqliteConnector.locate("copy.db", dir.path())?.connect(Access::Read)?;
//! session.begin(None)?;
//! let id = CopyId { system: "SHOP".into(), queue: "QUE01".into(), schema: None };
//! assert!(CopyState::read(&mut *session, &id)?.is_none());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod connector;
mod ddl;
mod error;
mod referrers;
mod session;
mod shape;
mod staging;
mod values;
mod write;

pub use connector::SqliteConnector;
