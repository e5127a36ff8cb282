//! Carries transmit queues through NATS JetStream, exactly once and in order.
//!
//! A [`Broker`] gives the sending side its [`Link`](tjnl_queue::transfer::Link), and a [`Receiver`]
//! pulls the stream into a local queue. Repeats are dropped by group and number, which the receiver
//! stores with the data, so nothing depends on JetStream's window for duplicates.
//!
//! ```no_run
//! use tjnl_queue::transfer::Step;
//! use tjnl_queue::{Manager, MemoryStore, Name};
//! use tjnl_queue_nats::{Broker, Receiver};
//!
//! let queues = Manager::new(MemoryStore::new());
//! queues.ensure_local("inbox")?;
//! let broker = Broker::parse("nats://broker.example:4222", None)?;
//! let mut receiver = Receiver::open(&broker, &Name::new("orders")?, &queues, "inbox")?;
//! while receiver.step()? == Step::Progress {}
//! # Ok::<(), tjnl_queue::Error>(())
//! ```
//!
//! For a queue `Q` there are two streams, which either side makes if they are missing. `TJNL_Q`
//! holds the messages, packed or cut into parcels. `TJNLATT_Q` holds the attachments and what each
//! end says of itself. It must have no limit of age or size: a message can need an attachment that was
//! sent long before it.

mod audit;
mod broker;
mod group;
mod jetstream;
mod notice;
mod parcel;
mod receiver;
mod sender;

pub use broker::Broker;
pub use receiver::Receiver;
