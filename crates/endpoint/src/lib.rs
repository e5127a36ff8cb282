//! The URLs of database servers and brokers, with their passwords kept secret.
//!
//! A [`SecretUrl`] holds a URL as it was typed, and prints only what is safe. An [`Endpoint`] is a URL
//! taken apart for connecting. [`passwords`] is for text that may or may not be a URL.
//!
//! ```
//! use tjnl_endpoint::{Endpoint, ExposeSecret, SecretUrl};
//!
//! let url = SecretUrl::new("postgres://ann:p%40ss@a:5433,b/shop?sslmode=require");
//! assert_eq!(url.to_string(), "postgres://ann@a:5433,b/shop");
//!
//! let endpoint = Endpoint::parse(url.expose_secret(), &["postgres"])?;
//! assert_eq!(endpoint.servers[0].port, Some(5433));
//! assert_eq!(endpoint.password.unwrap().expose_secret(), "p@ss");
//! # Ok::<(), tjnl_endpoint::Malformed>(())
//! ```
//!
//! The syntax is libpq's, which the `url` crate cannot read. That crate refuses a list of hosts with
//! ports and a user with no host, and takes a `#` in a password for the start of a fragment.

pub mod passwords;

mod endpoint;
mod parts;
mod secret_url;

pub use endpoint::{Endpoint, Malformed, Server};
pub use secrecy::{ExposeSecret, SecretString};
pub use secret_url::SecretUrl;
