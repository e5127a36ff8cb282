//! The capture journal: committed transactions and checkpoints, stored with the source's position.
//!
//! Capture writes it through [`JournalWrite`](tjnl_model::journal::JournalWrite). Each queue has its
//! own [`JournalRead`](tjnl_model::journal::JournalRead), which gives transactions in the order of
//! their keys. What every reader has acknowledged is deleted.
//!
//! ```
//! use std::sync::Arc;
//! use tjnl_journal::Journal;
//! use tjnl_model::journal::{Entry, JournalRead, JournalWrite};
//!
//! let journal = Journal::create(Arc::new(tjnl_fs::SimFs::new(1)), "/journal".as_ref())?;
//! let mut writer = journal.writer()?;
//! writer.begin(&Default::default())?;
//! writer.chunk(b"changes", true)?;
//! writer.commit(b"source position")?;
//!
//! let mut reader = journal.reader("QUE01")?;
//! assert!(matches!(reader.next_entry()?, Some(Entry::Transaction(tx)) if tx.id == 1));
//! # Ok::<(), tjnl_model::Fault>(())
//! ```

mod acknowledged;
mod catalog;
mod delta;
mod error;
mod format;
mod gap;
mod journal;
mod long_position;
mod reader;
pub mod repair;
mod writer;

pub use journal::{Journal, Status};
pub use reader::JournalReader;
pub use writer::JournalWriter;
