//! The capture stage: from a source's interleaved events to committed transactions in a journal.
//!
//! A transaction is held until it commits, in memory while it is small and on disk beyond that. One
//! that rolls back, or never ends, leaves nothing.
//!
//! ```
//! use std::sync::Arc;
//! use tjnl_assembler::Capture;
//! use tjnl_model::source::{Batch, Change, Sink, Source, TxKey};
//! use tjnl_model::stage::{Stage, SystemClock};
//! use tjnl_model::{Fault, Table};
//!
//! struct Truncating(Table);
//! impl Source for Truncating {
//!     fn read(&mut self, sink: &mut dyn Sink) -> Result<Batch, Fault> {
//!         sink.change(TxKey(1), &self.0, Change::Truncate)?;
//!         sink.commit(TxKey(1), Default::default())?;
//!         let mut batch = Batch::default();
//!         batch.position = Some(b"after 1".to_vec());
//!         Ok(batch)
//!     }
//!     fn acknowledge(&mut self, _position: &[u8]) -> Result<(), Fault> {
//!         Ok(())
//!     }
//! }
//!
//! let fs = Arc::new(tjnl_fs::SimFs::new(1));
//! let journal = tjnl_journal::Journal::create(fs.clone(), "/journal".as_ref())?;
//! let source = Box::new(Truncating(Table::new(None, "orders", vec![])?));
//! let writer = Box::new(journal.writer()?);
//! let mut capture = Capture::new(source, writer, fs, "/spill".as_ref(), Arc::new(SystemClock));
//! capture.step()?;
//! assert_eq!(capture.progress().transactions, 1);
//! # Ok::<(), Fault>(())
//! ```

mod assembler;
mod capture;
mod edit;
mod error;
mod exceptions;
mod pending;
mod spill;

pub use capture::{Capture, Progress};
pub use exceptions::{Exceptions, QueueTable, Settlement};
