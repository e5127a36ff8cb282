//! Exact change capture from stock SQLite.
//!
//! Triggers copy each change into a log table, inside the application's own transaction, so any
//! program that writes to the database is captured, also while nothing reads the log. A trigger
//! cannot see where a transaction ends; the write-ahead log can, and the source reads that from it.
//!
//! ```
//! use tjnl_model::admin::{Admin, Install, Owner};
//! use tjnl_model::scope::Scope;
//! use tjnl_source_sqlite::SqliteAdmin;
//!
//! # let dir = tempfile::tempdir()?;
//! # let path = dir.path().join("shop.db");
//! let shop = rusqlite::Connection::open(&path)?;
//! shop.execute_batch("CREATE TABLE orders (id INTEGER PRIMARY KEY, total REAL)")?;
//!
//! let mut admin = SqliteAdmin::new(&path, Owner::new("TRM001", 7, Scope::everything()));
//! let start = admin.install(&Install::default())?.position;
//! shop.execute_batch("INSERT INTO orders VALUES (1, 9.5)")?;
//! assert_eq!(admin.lag(&start)?.pending_changes, Some(1));
//! let source = admin.open(&start)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod admin;
mod align;
mod catalog;
mod connection;
mod connector;
mod decoder;
mod error;
mod exclusions;
mod file_group;
mod idle;
mod image;
mod lag;
mod log;
mod migrate;
mod notes;
mod objects;
mod open_files;
mod pending_work;
mod position;
mod purge;
mod renew;
mod schema;
mod shm;
mod snapshot;
mod source;
mod sql;
mod survey;
mod table_changes;
mod tail;
mod tool_run;
mod tools;
mod trigger_edits;
mod triggers;
mod types;
mod unpinned;
mod view;
mod wal;
mod wal_restart;

pub use admin::SqliteAdmin;
pub use connector::{SqliteConnector, SqliteDatabase};
pub use migrate::Migrated;

#[doc(hidden)]
pub mod unstable;
