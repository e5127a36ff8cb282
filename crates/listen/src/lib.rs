//! Serves `/healthz` and `/metrics` over HTTP, from threads of its own.
//!
//! It knows nothing of what it reports on. A function takes a [`Reading`], and every request is answered
//! from the last one. So clients cannot make that function run often, and need not wait if it hangs.
//!
//! ```
//! use std::io::{Read, Write};
//! use tjnl_listen::{Listener, Reading};
//!
//! let listener = Listener::bind(&"0".parse()?)?;
//! let address = listener.address();
//! let _serving = listener.serve(|| Reading { healthy: true, metrics: Some("up 1\n".into()) })?;
//!
//! let (mut client, mut reply) = (std::net::TcpStream::connect(address)?, String::new());
//! client.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
//! client.read_to_string(&mut reply)?;
//! assert!(reply.starts_with("HTTP/1.0 "));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod address;
mod readings;
mod replies;
mod server;

pub use address::{Address, BadAddress};
pub use readings::Reading;
pub use server::{Listener, Serving};
