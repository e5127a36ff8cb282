//! Blocking PostgreSQL connections, configured as libpq users expect.
//!
//! A [`Target`] takes its settings from a URL, then the service file, then the `PG*` variables, and
//! a password from the password file. It gives a [`postgres::Client`] for SQL, or a [`Wire`] for
//! the replication protocol, which that client does not speak. Neither a target nor an error ever
//! shows a password.
//!
//! ```
//! let target = tjnl_pg_connect::Target::parse("postgres://ann:secret@db.example:5433/shop")?;
//! assert_eq!(target.to_string(), "postgres://ann@db.example:5433/shop");
//! # Ok::<(), tjnl_pg_connect::Error>(())
//! ```

mod client;
mod error;
mod files;
mod handshake;
mod parameters;
mod target;
mod tls;
mod wire;

pub use error::Error;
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
