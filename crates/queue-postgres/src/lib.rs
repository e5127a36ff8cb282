//! A queue store in PostgreSQL, which processes on any number of hosts may use at once.
//!
//! ```no_run
//! use tjnl_queue::Manager;
//! use tjnl_queue_postgres::{PostgresStore, Target};
//!
//! let store = PostgresStore::new(Target::parse("postgres://tjnl@db.example/queues")?, "SHOP")?;
//! store.create_tables()?;
//! let queues = Manager::new(store);
//! queues.ensure_local("orders")?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Each role has a connection of its own, which holds the role's advisory lock and does all of its
//! writing. It is never made again, so a process that has lost its lock cannot write. A pooler that
//! shares server connections between transactions would break that.
//!
//! A call fails as transient once the target's [patience](Target::patience) has passed with neither
//! an answer nor proof that the server is working on one. A standby is never used.

mod appender;
mod catalog;
mod client;
mod reader;
mod retention;
mod session;
mod store;
mod tables;

pub use store::PostgresStore;
pub use tables::{create_script, drop_script};
pub use tjnl_pg_connect::{Target, environment};
