//! What a verification found.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use crate::tally::PeriodTotals;

/// What a [`Verifier`](crate::Verifier) found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// How many batches match their manifests.
    pub batches: u64,
    /// Their records.
    pub records: u64,
    /// Their items that were marked damaged when they were written.
    pub damaged_items: u64,
    /// The range of batch numbers of each queue.
    pub sequences: Vec<Sequence>,
    /// Where a period was asked for, that of each queue whose checkpoint was found.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub periods: Vec<PeriodCheck>,
    /// All that is wrong.
    pub problems: Vec<Problem>,
}

/// The batches of one queue. Nothing tells of those before the first or after the last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Sequence {
    /// The queue's name.
    pub queue: String,
    /// The lowest batch number.
    pub first: u64,
    /// The highest.
    pub last: u64,
}

/// One queue's period.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PeriodCheck {
    /// The queue's name.
    pub queue: String,
    /// The name of the checkpoint that ended it.
    pub checkpoint: String,
    /// That checkpoint's id.
    pub checkpoint_id: Option<String>,
    /// Its first batch, if the manifests tell.
    pub first_batch: Option<u64>,
    /// The checkpoint's batch.
    pub last_batch: u64,
    /// The first and the last of each run of its batches of which nothing is there.
    pub missing: Vec<(u64, u64)>,
    /// The sums of its batches' totals, with every table listed. There are none unless all its batches
    /// are intact, nor if it is from before control totals.
    pub totals: Option<PeriodTotals>,
    /// The patterns that found no column to sum in one or more of its batches.
    pub unmatched_totals: Vec<String>,
    /// The table changes that its batches report. They alter a table with no row to count or sum.
    pub table_changes: Vec<crate::table_changes::ReportedChange>,
}

/// One thing that is wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// Where.
    pub path: PathBuf,
    /// What, in words that follow the path.
    pub problem: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.path, self.problem)
    }
}
