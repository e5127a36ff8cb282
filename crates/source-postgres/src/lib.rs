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

mod admin;
mod backlog;
mod catalog;
mod check;
mod continuity;
mod held;
mod install;
mod layout;
mod marker;
mod pgoutput;
mod position;
mod publication;
mod relations;
mod row;
mod site;
mod snapshot;
mod source;
mod stream;
mod transactions;

pub use admin::PostgresAdmin;

#[doc(hidden)]
pub mod unstable;
