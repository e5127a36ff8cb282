//! What a check found, and what a repair did.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;
use tjnl_log::salvage::Damage;
use tjnl_queue::Name;

/// What [`Stores::verify`](crate::Stores::verify) found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The whole transactions that the journal holds, or `None` if there is no journal.
    pub transactions: Option<u64>,
    /// How many queues hold their messages in this store.
    pub queues: u64,
    /// The messages that wait in them.
    pub messages: u64,
    /// All that is wrong.
    pub problems: Vec<Problem>,
    /// What a repair would give up.
    pub losses: Vec<Loss>,
}

/// One thing that is wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// The queue, if it is one queue's.
    pub queue: Option<Name>,
    /// The file, if one is damaged.
    pub file: Option<PathBuf>,
    /// The offset in that.
    pub offset: Option<u64>,
    /// What is wrong.
    pub problem: String,
    /// The way on.
    pub remedy: Remedy,
}

/// The way on from a [`Problem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Remedy {
    /// [`Stores::repair`](crate::Stores::repair).
    Repair,
    /// Starting capture afresh.
    Restart,
    /// Accepting the queue's gap.
    AcceptGap,
}

/// Something that a repair gives up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Loss {
    /// The queue that misses it, if it is one queue's loss.
    pub queue: Option<Name>,
    /// What it is, in words.
    pub lost: String,
    /// For messages, the first and the last number that they may have had.
    pub messages: Option<(u64, u64)>,
    /// For transactions, the lowest and the highest id that they may have had, where that is known.
    pub transactions: Option<(Option<u64>, Option<u64>)>,
}

/// One step of a repair.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Repaired {
    /// What has been repaired, such as `queue QUE01`.
    pub repaired: String,
    /// What was given up.
    pub losses: Vec<Loss>,
    /// Where the damaged files are.
    pub kept: Vec<PathBuf>,
}

impl Problem {
    pub(crate) fn new(queue: Option<&Name>, problem: impl ToString, remedy: Remedy) -> Self {
        let (queue, problem) = (queue.cloned(), problem.to_string());
        Self { queue, file: None, offset: None, problem, remedy }
    }

    pub(crate) fn damage(queue: Option<&Name>, damage: &Damage) -> Self {
        let (file, offset) = (Some(damage.file.clone()), Some(damage.offset));
        Self { file, offset, ..Self::new(queue, damage.problem, Remedy::Repair) }
    }
}

impl Loss {
    pub(crate) fn of_source_position() -> Self {
        let lost = "the record of how far the source had been captured".to_owned();
        Self { lost, ..Self::default() }
    }

    pub(crate) fn of_catalog() -> Self {
        let lost = "whatever cannot be read of the journal's tables and checkpoint ids, and any \
                    undistributed transactions from the first that needs such a table";
        Self { lost: lost.to_owned(), ..Self::default() }
    }

    pub(crate) fn in_journal(queue: &Name, loss: tjnl_journal::repair::Loss) -> Self {
        let transactions = Some((loss.first_transaction, loss.last_transaction));
        Self { queue: Some(queue.clone()), lost: loss.to_string(), messages: None, transactions }
    }

    pub(crate) fn in_queues(condition: &tjnl_queue_file::Condition) -> Vec<Self> {
        let loss = |loss: &tjnl_queue_file::Loss| Self {
            queue: condition.queue.clone(),
            lost: loss.lost.clone(),
            messages: loss.messages,
            transactions: None,
        };
        condition.losses.iter().map(loss).collect()
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, &self.queue) {
            (Some(file), _) => {
                write!(f, "{file:?} is damaged at offset {}: ", self.offset.unwrap_or(0))?
            }
            (None, Some(queue)) => write!(f, "queue {queue}: ")?,
            (None, None) => {}
        }
        f.write_str(&self.problem)
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.queue {
            Some(queue) => write!(f, "for queue {queue}, {}", self.lost),
            None => f.write_str(&self.lost),
        }
    }
}
