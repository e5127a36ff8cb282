//! What blocking database clients share: sockets, TLS, and a watch over silent servers.
//!
//! It knows no database's protocol, and none of their names for settings.
//!
//! ```
//! use std::time::Duration;
//! use tjnl_net::{Locks, Watch};
//!
//! let mut watch = Watch::deadline(Duration::ZERO);
//! let silence = watch.check("a greeting", Locks::AreSilence).unwrap_err();
//! assert_eq!(silence.to_string(), "no answer in 0ns while waiting for a greeting");
//! ```

mod socket;
mod tls;
mod verifier;
mod watch;

pub use socket::{Keepalive, Tcp, open_unix};
pub use tls::{Roots, Tls, TlsError, revocation_lists_in};
pub use watch::{Finding, Locks, Session, Silence, Watch, in_background};
