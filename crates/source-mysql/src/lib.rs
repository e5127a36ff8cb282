//! Captures MySQL 8.0 and later, and MariaDB 10.11 and later, by reading the binary log as a replica does.
//!
//! ```no_run
//! use tjnl_model::admin::{Admin, Install, Owner};
//! use tjnl_model::scope::Scope;
//! use tjnl_source_mysql::MysqlAdmin;
//!
//! let owner = Owner::new("TRM001", 0x5eed, Scope::everything());
//! let mut admin = MysqlAdmin::new("mysql://capture@db.example/shop", owner)?;
//! let installed = admin.install(&Install::default())?;
//! let source = admin.open(&installed.position)?;
//! # Ok::<(), tjnl_model::Fault>(())
//! ```
//!
//! One system captures one database. Nothing is added to that database. Beside `shop` stands its *home*,
//! `tjnl_shop`, whose tables list the systems and carry their requests and checkpoints into the log.
//!
//! The server keeps no log for a reader's sake, and no position. So each opening proves that the log
//! still leads on from the journal's position, and the lag tells how long that will last.

mod admin;
mod cascades;
mod catalog;
mod check;
mod connector;
mod home;
mod install;
mod lag;
mod ledger;
mod log;
mod objects;
mod position;
mod requests;
mod rights;
mod settings;
mod site;
mod snapshot;
mod stream;
mod table_checks;
mod variables;
mod view;

pub use admin::MysqlAdmin;
pub use connector::MysqlConnector;
pub use settings::{Cascades, Settings};
