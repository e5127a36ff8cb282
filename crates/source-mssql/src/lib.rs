//! Change capture from SQL Server 2016 or later, on any edition, by triggers.
//!
//! Triggers copy each statement's rows into tables in a schema of our own, inside the application's
//! transaction. The reader takes whole committed transactions from there without waiting for any
//! lock, and deletes them once they are acknowledged. `docs/internals/sql-server-capture.md` has the argument, and
//! says what has been verified on which server.
//!
//! ```no_run
//! use tjnl_model::admin::{Admin, Install, Owner};
//! use tjnl_model::scope::Scope;
//! use tjnl_source_mssql::{MssqlAdmin, Settings};
//!
//! let owner = Owner::new("TRM001", 1, Scope::everything());
//! let mut admin = MssqlAdmin::new("mssql://tjnl@db.example.com/shop", owner)?
//!     .settings(Settings::default().error_number(50_100)?);
//! let installed = admin.install(&Install::default())?;
//! let source = admin.open(&installed.position)?;
//! # Ok::<(), tjnl_model::Fault>(())
//! ```

mod admin;
mod backlog;
mod catalog;
mod connection;
mod connector;
mod database;
mod delivery;
mod discrepancies;
mod error;
mod exclusions;
mod findings;
mod layout;
mod ledger;
mod pinned;
mod plan;
mod position;
mod requests;
mod review;
mod select;
mod settings;
mod source;
mod sql;
mod url;
mod values;
mod view;

pub use admin::MssqlAdmin;
pub use connector::MssqlConnector;
pub use settings::Settings;

#[doc(hidden)]
pub mod unstable;
