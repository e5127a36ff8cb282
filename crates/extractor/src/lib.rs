//! The extraction stage: from a queue's messages to batches, each delivered exactly once.
//!
//! Where a batch ends is a pure function of the messages' sizes and flags, in [`cut`]. A [`Deliverer`]
//! has a [`Destination`] prepare the batch, records that intent in the queue, has it committed, and
//! only then consumes. So after a crash it can tell what became of the batch. An [`Extractor`] does
//! this with files, in any [`Storage`]. A [`RangeReader`] decodes a queue without consuming it, and an
//! [`Archive`] makes delivered batches again.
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

mod announce;
mod archive;
mod compose;
mod decode;
mod deliverer;
mod destination;
mod directory;
mod error;
mod extractor;
mod forgotten;
mod hash;
mod layouts;
mod ledger;
mod lineage;
mod manifest;
mod messages;
mod output;
mod period;
mod places;
mod publish;
mod range;
mod receipt;
mod receiver;
mod refill;
mod schedule;
mod shelf;
mod state;
mod storage;
mod table_changes;
mod tally;
mod until;
mod verify;
mod writer;

pub use announce::{Announcer, OwedAnnouncements};
pub use archive::{Archive, Likeness};
pub use deliverer::{Deliverer, Resolve};
pub use destination::{Batch, Destination, Fate, Intent, Progress, RecordedFormat};
pub use directory::Directory;
pub use extractor::Extractor;
pub use ledger::{Ledger, LedgerEntry, STAGING};
pub use manifest::{Manifest, Part, Summary};
pub use period::{Listed, Period};
pub use publish::Target;
pub use range::RangeReader;
pub use receipt::Receipt;
pub use receiver::Receiver;
pub use schedule::Schedule;
pub use shelf::{Disk, Shelf, ShelvedFile};
pub use state::History;
pub use storage::{Publisher, Storage};
pub use table_changes::{ReportedChange, StaleTables};
pub use tally::{
    Amount, ColumnSums, Counts, KnownTables, Listing, PeriodTotals, Reason, Sum, TableTotals,
    is_money, money_as_decimal,
};
pub use until::Until;
pub use verify::{PeriodCheck, Problem, Recount, Sequence, Verification, Verifier, verify};
pub use writer::{BatchWriter, Written};
