//! The parts of a status.

use serde::{Serialize, Serializer};
use tjnl_model::time::Timestamp;
use tjnl_queue::Attributes;

use crate::remark::Remark;
use crate::stage_id::StageId;
use crate::vitals::Condition;

/// What can be seen of a system without taking any role.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The system's name.
    pub system: String,
    /// Whether there is no problem.
    pub healthy: bool,
    /// What needs an operator.
    pub problems: Vec<String>,
    /// What an operator should know.
    pub warnings: Vec<String>,
    /// The source's URL, without a password.
    pub source: Option<String>,
    /// Every stage that it has.
    pub stages: Vec<Stage>,
    /// The source and the journal.
    pub capture: Option<Capture>,
    /// Why the journal cannot be read.
    pub journal_error: Option<String>,
    /// Why the queue store cannot be read.
    pub queue_store_error: Option<String>,
    /// The queues that exist or are configured.
    pub queues: Vec<Queue>,
    /// The databases that its queues are applied to.
    pub targets: Vec<Target>,
    /// The directories that it writes to.
    pub disks: Vec<Disk>,
}

/// One stage.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Stage {
    /// Which it is.
    #[serde(flatten)]
    pub id: StageId,
    /// What it is doing.
    pub state: Condition,
    /// When it came into that state.
    pub since: Option<Time>,
    /// Its last error, which it may have got over.
    pub last_error: Option<String>,
    /// When that error first came.
    pub last_error_time: Option<Time>,
    /// Whether a run has it, rather than a job now and then.
    #[serde(skip)]
    pub is_standing: bool,
}

/// The source and the capture journal.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Capture {
    /// Whether a process has the capture role.
    pub running: bool,
    /// The last transaction in the journal.
    pub last_transaction_id: u64,
    /// The journal's size.
    pub journal_bytes: u64,
    /// Its cap.
    pub journal_max_bytes: Option<u64>,
    /// Whether it has reached that.
    pub journal_full: bool,
    /// Changes that wait in the database.
    pub pending_changes: Option<u64>,
    /// The database's log that capture has yet to read.
    pub pending_bytes: Option<u64>,
    /// What the database keeps for capture.
    pub retained_bytes: Option<u64>,
    /// How long remains until the database may delete log that capture still needs.
    pub log_expires_in_seconds: Option<u64>,
    /// Whether a snapshot has been asked for, and is not in the journal yet.
    pub snapshot_pending: bool,
    /// What the source has found.
    pub findings: Vec<Remark>,
    /// Why the source cannot be asked.
    pub error: Option<String>,
}

/// One queue.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Queue {
    /// Its name.
    pub name: String,
    /// Messages that are not consumed.
    pub messages: u64,
    /// Their size.
    pub bytes: u64,
    /// The age of the first of them.
    pub oldest_age_seconds: Option<u64>,
    /// Whether a process sends to it.
    pub distributing: bool,
    /// Whether a process takes from it.
    pub extracting: bool,
    /// Bytes of the journal that wait for it. `None` if this system does not distribute to it.
    pub undistributed_bytes: Option<u64>,
    /// How long ago the first transaction of those committed.
    pub undistributed_age_seconds: Option<u64>,
    /// Batches that have been extracted.
    pub batches: u64,
    /// The records in them.
    pub records: u64,
    /// Where the last batch went.
    pub last_batch: Option<String>,
    /// When it was published.
    pub last_batch_time: Option<Time>,
    /// The last checkpoint that extraction has passed.
    pub last_checkpoint: Option<String>,
    /// Its id.
    pub last_checkpoint_id: Option<String>,
    /// When it was passed.
    pub last_checkpoint_time: Option<Time>,
    /// A batch whose publishing was interrupted.
    pub unsettled: Option<String>,
    /// How many published batches its hooks have yet to deal with.
    pub batches_owed_to_hooks: u64,
    /// Why the queue cannot be read.
    pub error: Option<String>,
    #[serde(skip)]
    pub(super) attributes: Attributes,
    /// Whether the last batch went to a database.
    #[serde(skip)]
    pub(super) was_applied: bool,
}

/// A database that a queue is applied to.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Target {
    /// The queue.
    pub queue: String,
    /// Its URL, without a password.
    pub target: String,
    /// How long the oldest of what it lacks has waited in the queue or the journal, or 0. `None` if the
    /// queue cannot be read.
    pub lag_seconds: Option<u64>,
    /// The size of what waits for it there.
    pub lag_bytes: Option<u64>,
    /// When it last had a commit.
    pub last_applied_time: Option<Time>,
    /// The last error in applying to it, which may have passed.
    pub last_error: Option<String>,
    /// When that error first came.
    pub last_error_time: Option<Time>,
}

/// A directory that a system writes to.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Disk {
    /// Its absolute path.
    pub path: String,
    /// The size of its files. `None` for a directory of batches, which is its reader's to empty.
    pub used_bytes: Option<u64>,
    /// What is free on its disk.
    pub free_bytes: Option<u64>,
}

/// Seconds from 1970. It serializes in ISO 8601.
#[derive(Clone, Copy, Debug)]
pub struct Time(pub i64);

impl Time {
    /// How long before `now` it was.
    pub fn age_seconds(self, now: Timestamp) -> u64 {
        now.seconds().saturating_sub(self.0).try_into().unwrap_or(0)
    }
}

impl From<Timestamp> for Time {
    fn from(time: Timestamp) -> Self {
        Self(time.seconds())
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        Timestamp::new(self.0, 0).map(|time| format!("{time}Z")).serialize(to)
    }
}
