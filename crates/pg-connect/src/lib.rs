//! Blocking PostgreSQL connections, configured as libpq users expect.
//!
//! A [`Target`] takes its settings from a URL, then the service file, then the `PG*` variables, and
//! a password from the password file. It gives a [`Wire`], which speaks SQL and the replication
//! protocol and never waits in silence, or a [`postgres::Client`], whose statements have no
//! deadline. Neither a target nor an error ever shows a password.
//!
//! ```
//! let target = tjnl_pg_connect::Target::parse("postgres://ann:secret@db.example:5433/shop")?;
//! assert_eq!(target.to_string(), "postgres://ann@db.example:5433/shop");
//! # Ok::<(), tjnl_pg_connect::Error>(())
//! ```

mod backend;
mod client;
mod demands;
mod error;
mod files;
mod handshake;
mod parameters;
mod revocation;
mod target;
mod tls;
mod wire;

pub use error::Error;
pub use parameters::environment;
pub use postgres;
pub use target::Target;
pub use wire::{Frame, Wire};

/// Quotes a name for SQL.
pub fn identifier(name: &str) -> String {
    postgres_protocol::escape::escape_identifier(name)
}

/// Quotes a string for SQL, whatever `standard_conforming_strings` says.
pub fn literal(text: &str) -> String {
    postgres_protocol::escape::escape_literal(text).trim_start().to_owned()
}
