//! Queues of opaque messages.
//!
//! A queue holds *units*: runs of messages whose last one is flagged. Messages are numbered densely
//! from 1, so a removal shows. Reading never consumes: a [`Consumer`] scans headers, reads a range,
//! and acknowledges a position. What it has consumed stays readable for the queue's [`Retention`].
//!
//! The [`Manager`] holds every rule, and a [`store::Store`] only keeps things. [`MemoryStore`] is
//! here; the stores for files and PostgreSQL are crates of their own.
//!
//! ```
//! use std::ops::ControlFlow;
//! use tjnl_queue::{Manager, MemoryStore, Message};
//!
//! let queues = Manager::new(MemoryStore::new());
//! queues.ensure_local("orders")?;
//!
//! let mut producer = queues.producer("orders", "shop")?;
//! producer.put(Message::new(b"two apples"))?;
//! producer.commit(b"line 1 of my input")?;
//!
//! let mut consumer = queues.consumer("orders")?;
//! consumer.read(1..2, &mut |_, payload| {
//!     assert_eq!(payload, b"two apples");
//!     ControlFlow::Continue(())
//! })?;
//! consumer.acknowledge(2, b"")?;
//! assert_eq!(queues.status("orders")?.messages, 0);
//! # Ok::<(), tjnl_queue::Error>(())
//! ```

mod address;
mod consumer;
mod definition;
mod ends;
mod error;
#[cfg(feature = "model")]
mod fault;
mod gap;
mod handle;
mod manager;
mod memory;
mod producer;
mod retention;
mod status;
pub mod store;
pub mod transfer;

pub use address::{Address, Secret};
pub use definition::{Attributes, Destination, Kind, MAX_MESSAGE_BYTES, Name, Queue};
pub use ends::{Consumer, Header, Message, Producer, QueueId};
pub use error::{Error, ErrorKind, Result};
pub use gap::Gap;
pub use manager::Manager;
pub use memory::MemoryStore;
pub use retention::{RECEIPT_BYTES_KEPT, RECEIPTS_KEPT, Retention};
pub use status::{QueueStatus, SenderStatus};
pub use tjnl_remedy::Remedy;
