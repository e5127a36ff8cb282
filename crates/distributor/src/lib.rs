//! The distribution stage: from a journal's transactions to one queue's messages.
//!
//! Each change is edited into records as the queue's [`Options`] say; records are packed into
//! messages, or split over several; and a transaction becomes one unit of the queue. The journal's
//! position is committed with the messages, so each is put exactly once.
//!
//! ```
//! use std::sync::Arc;
//! use tjnl_distributor::{Distributor, Options};
//! use tjnl_model::stage::{Stage, Step};
//! use tjnl_queue::{Manager, MemoryStore};
//!
//! let journal = tjnl_journal::Journal::create(Arc::new(tjnl_fs::SimFs::new(1)), "/j".as_ref())?;
//! let queues = Manager::new(MemoryStore::new());
//! queues.ensure_local("QUE01")?;
//!
//! let mut options = Options::default();
//! options.pack = false;
//! let (reader, producer) = (journal.reader("QUE01")?, queues.producer("QUE01", "TRM001")?);
//! let mut distributor = Distributor::new("TRM001", "QUE01", options, Box::new(reader), producer)?;
//! while distributor.step()? == Step::Progress {}
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod distributor;
mod editor;
mod error;
mod fixed;
mod intake;
mod options;
mod packer;
mod plan;
mod position;
mod predecessor;

pub use distributor::Distributor;
pub use fixed::{Fixed, Width};
pub use options::{Options, UpdateMode};
pub use position::SenderPosition;
pub use predecessor::Predecessor;
