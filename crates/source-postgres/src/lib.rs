//! Captures PostgreSQL 14 and later by logical replication, with the built-in `pgoutput`.
//!
//! ```no_run
//! use tjnl_model::admin::{Admin, Install, Owner};
//! use tjnl_model::scope::Scope;
//! use tjnl_source_postgres::PostgresAdmin;
//!
//! let owner = Owner::new("TRM001", 0x5eed, Scope::everything());
//! let mut admin = PostgresAdmin::new("postgres://capture@db.example/shop", owner)?;
//! let installed = admin.install(&Install::default())?;
//! let source = admin.open(&installed.position)?;
//! # Ok::<(), tjnl_model::Fault>(())
//! ```
//!
//! The slot is never confirmed past the position that the journal holds. The server therefore
//! still has all that the journal lacks, and a slot that is further on proves a gap.
//!
//! The stream says nothing of what DDL does to existing rows. So the position holds a ledger of the
//! tables' forms, and capture lays the catalog beside it: when the catalog changes, and before each
//! checkpoint. A table whose rows may differ owes a snapshot.

mod admin;
mod admission;
mod backlog;
mod catalog;
mod catalog_watch;
mod check;
mod compare;
mod connector;
mod continuity;
mod copy_text;
mod deferred_rows;
mod discrepancies;
mod evidence;
mod exclusions;
mod form;
mod hold;
mod install;
mod installation;
mod labels;
mod large_values;
mod layout;
mod ledger;
mod likeness;
mod lsn;
mod marker;
mod marker_actions;
mod namesakes;
mod objects;
mod outlook;
mod peek;
mod pgoutput;
mod position;
mod publication;
mod relations;
mod resend;
mod review;
mod route;
mod row;
mod snapshot;
mod snapshot_job;
mod source;
mod spool;
mod sql;
mod status;
mod stream;
mod transactions;
mod transport;
mod unfinished;
mod upgrade;
mod view;
mod xid;

pub use admin::PostgresAdmin;
pub use connector::PostgresConnector;

#[doc(hidden)]
pub mod unstable;
