//! Files and locks behind a trait, so that storage code can be tested against power loss.
//!
//! [`RealFs`] is the Linux file system, and the only part of tjnl that is specific to a system.
//! [`SimFs`] lives in memory and really loses what was not synced: contents, lengths and names.
//!
//! ```
//! use std::path::Path;
//! use tjnl_fs::{Access, Fs, Open, SimFs};
//!
//! let fs = SimFs::new(7);
//! let file = fs.open(Path::new("/ledger"), Open::Create(Access::Private))?;
//! file.write_at(0, b"paid")?;
//! file.sync()?;
//! fs.sync_dir(Path::new("/"))?;
//! fs.power_loss();
//! assert_eq!(fs.read(Path::new("/ledger"))?, b"paid");
//! # Ok::<(), tjnl_fs::Error>(())
//! ```

mod api;
mod error;
mod real;
mod sim;

pub use api::{Access, File, Fs, Kind, Lock, Open, Space, parent_dir};
pub use error::{Error, Result};
pub use real::RealFs;
pub use sim::{Action, Failure, SimFs, Supervisor, Verdict};
