//! The extraction stage: from a queue's messages to files, each published exactly once.
//!
//! Where a batch ends is a pure function of the messages' sizes and flags, in [`cut`]. An
//! [`Extractor`] writes the batch under a temporary name, records its intent in the queue, renames,
//! and only then consumes, so that after a crash it can tell what became of the batch.
//!
//! ```
//! use tjnl_extractor::cut::{Boundary, Limits, Message, Stop, cut};
//!
//! let transaction = Message::Data { bytes: 100, ends: Boundary::Transaction };
//! let queue = [transaction, transaction, Message::Checkpoint, transaction];
//! let batch = cut(Limits::default(), queue);
//! assert_eq!((batch.messages, batch.stop), (2, Stop::Checkpoint));
//! ```

pub mod cut;

mod encode;
mod error;
mod extractor;
mod forgotten;
mod hash;
mod layouts;
mod ledger;
mod manifest;
mod output;
mod period;
mod places;
mod publish;
mod schedule;
mod state;
mod table_changes;
mod until;
mod verify;

pub use extractor::{Extractor, Resolve, Target};
pub use manifest::{Manifest, Part, Summary};
pub use period::{Listed, Period};
pub use schedule::Schedule;
pub use state::History;
pub use table_changes::{ReportedChange, StaleTables};
pub use until::Until;
pub use verify::{Problem, Sequence, Verification, verify};
