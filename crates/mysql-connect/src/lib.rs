//! Blocking connections to MySQL and MariaDB, configured as their users expect.
//!
//! A [`Target`] takes its settings from a URL, then the option files, then the `MYSQL_*` variables.
//! It gives a [`Connection`], which runs SQL and can become a [`Dump`] of the binary log. No wait of
//! theirs is endless. Neither a target nor an error ever shows a password.
//!
//! ```
//! use tjnl_mysql_connect::{SecretUrl, Target};
//!
//! let url = SecretUrl::new("mysql://ann:secret@db.example:3307/shop?no-defaults=true");
//! let target = Target::parse(&url, ".".as_ref())?;
//! assert_eq!(target.to_string(), "mysql://ann@db.example:3307/shop");
//! # Ok::<(), tjnl_mysql_connect::Error>(())
//! ```

mod authentication;
mod connection;
mod dump;
mod error;
mod login;
mod option_files;
mod options;
mod quote;
mod row;
mod server;
mod session;
mod settings;
mod target;
mod tls;
mod transport;
mod wire;

pub use connection::Connection;
pub use dump::{Dump, DumpFrom};
pub use error::Error;
pub use quote::{quote_name, quote_text};
pub use row::{Cells, Row};
pub use server::{Flavor, Server};
pub use target::Target;
pub use tjnl_endpoint::SecretUrl;
