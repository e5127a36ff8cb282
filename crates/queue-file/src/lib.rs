//! A queue store in a directory, which any number of processes on one machine may use at once.
//!
//! ```
//! use std::sync::Arc;
//! use tjnl_queue::{Manager, Message};
//! use tjnl_queue_file::FileStore;
//!
//! let fs = tjnl_fs::SimFs::new(1);
//! let queues = Manager::new(FileStore::new(Arc::new(fs.clone()), "/queues"));
//! queues.ensure_local("orders")?;
//! let mut producer = queues.producer("orders", "shop")?;
//! producer.put(Message::new(b"two apples"))?;
//! producer.commit(b"")?;
//!
//! fs.power_loss();
//! assert_eq!(queues.status("orders")?.messages, 1);
//! # Ok::<(), tjnl_queue::Error>(())
//! ```
//!
//! Everything is a [`tjnl_log::Log`], whose writer's lock is the lock of the role:
//!
//! | Directory | Frames | State of a commit |
//! |---|---|---|
//! | `catalog` | none | the queues' definitions, and the addresses |
//! | `NAME/definition` | none | the queue as it was created, in case the catalog is lost |
//! | `NAME/messages` | messages | the next number, and each sender's position |
//! | `NAME/consumer` | the changes to a long state | the cursor, the times of delivery, and the consumer's state |
//! | `NAME/receipts` | the consumer's receipts | which of them hold |
//! | `NAME/attachments` | attachments | their count |
//! | `NAME/staged/SENDER` | that sender's messages, until their unit is whole | its position |

mod appender;
mod attachments;
mod claim;
mod delta;
mod dir;
mod format;
mod long_state;
mod reader;
mod receipts;
mod repair;
mod retention;
mod room;
mod stage;
mod store;

pub use repair::{Condition, Loss};
pub use store::FileStore;
