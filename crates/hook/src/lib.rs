//! Runs a program for a batch, with no shell, under a time limit, and never beside an earlier one.
//!
//! ```
//! use std::time::Duration;
//! use tjnl_hook::{Facts, Hook, Invocation};
//!
//! let dir = tempfile::tempdir().unwrap();
//! let hook = Hook::new(["tee", "batch-{batch}.json"], dir.path())?;
//! let (facts, input) = (Facts { batch: "7".into(), ..Facts::default() }, b"{}".to_vec());
//! let mut run = Invocation::new(&hook, &facts, input, dir.path().join("input"), Duration::from_secs(60));
//! while !run.poll()? {
//!     std::thread::sleep(run.poll_after());
//! }
//! assert_eq!(std::fs::read(dir.path().join("batch-7.json")).unwrap(), b"{}");
//! # Ok::<(), tjnl_model::Fault>(())
//! ```

mod command;
mod invocation;

pub use command::{Facts, Hook};
pub use invocation::Invocation;
