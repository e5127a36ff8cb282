//! What the runs have been through, so that a scenario that tests nothing shows.

use std::collections::BTreeSet;
use std::fmt;

use super::Site;

#[derive(Clone, Copy, Debug)]
pub(super) enum Count {
    Runs,
    Operations,
    PowerLosses,
    Kills,
    Errors,
    LastingErrors,
    InRecovery,
    Evictions,
    Preemptions,
    Spills,
    TakenBack,
    Drafts,
    JournalSegments,
    QueueSegments,
    Blocked,
    Batches,
    CutTransactions,
    Overtakings,
    TableChanges,
    Restarts,
    ReplacedQueues,
    Restores,
    TakenAgain,
    NotRetained,
    Resolutions,
}

const LABELS: [&str; Count::Resolutions as usize + 1] = [
    "runs",
    "file operations",
    "power losses",
    "killed processes",
    "one-off errors",
    "lasting errors",
    "faults inside a recovery",
    "caches emptied after a failed sync",
    "stages held up in mid-step",
    "spills",
    "open transactions taken back from the journal",
    "steps that wrote a batch before all of it was queued",
    "journal segments deleted",
    "queue segments deleted",
    "steps blocked by a full queue or journal",
    "batches judged",
    "batches that end inside a transaction",
    "transactions ahead of their commit order",
    "table changes delivered",
    "restarts after a gap",
    "queues replaced",
    "journals restored from a backup",
    "batches taken again",
    "batches refused as no longer retained",
    "batches that needed --resolve",
];

/// What some runs have been through.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    numbers: [u64; LABELS.len()],
    pub(super) syncs: BTreeSet<Site>,
}

impl Counts {
    /// The runs.
    pub fn runs(&self) -> u64 {
        self.get(Count::Runs)
    }

    /// Power losses and killed processes, while there was work to do.
    pub fn crashes(&self) -> u64 {
        self.get(Count::PowerLosses) + self.get(Count::Kills)
    }

    /// What never happened.
    pub fn missing(&self) -> Vec<&'static str> {
        LABELS.into_iter().zip(self.numbers).filter(|(_, n)| *n == 0).map(|(l, _)| l).collect()
    }

    /// Adds those of other runs.
    pub fn merge(&mut self, other: &Self) {
        self.numbers.iter_mut().zip(other.numbers).for_each(|(sum, number)| *sum += number);
        self.syncs.extend(other.syncs.iter().cloned());
    }

    pub(super) fn get(&self, count: Count) -> u64 {
        self.numbers[count as usize]
    }

    pub(super) fn add(&mut self, count: Count, number: u64) {
        self.numbers[count as usize] += number;
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>12}  crashes: power losses and killed processes", self.crashes())?;
        LABELS.iter().zip(self.numbers).try_for_each(|(label, n)| write!(f, "\n{n:>12}  {label}"))
    }
}
