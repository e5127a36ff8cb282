//! What a queue remembers of its delivered batches, so that the next can name its predecessor and sum
//! up a period.
//!
//! Any checkpoint name may come next, and a new name's period starts at batch 1. So the totals are kept
//! as stretches, which are cut wherever the period of some name starts. A period is the stretches from
//! its start on, and each batch is in one stretch only, however many names there are.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Listing, PeriodTotals, Stretch, TableTotals};
use crate::manifest::Summary;

/// The consumer state is stored twice for each batch, so these bound what all its stretches list.
const MAX_PLAIN_TABLES: usize = 2000;
const MAX_SUMMED_COLUMNS: usize = 2000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Running {
    /// The patterns of the last batch that was counted.
    pub(crate) totals: Vec<String>,
    /// The first batch since which they have been the same.
    totals_from_batch: u64,
    /// Oldest first, with no hole, up to the last batch.
    stretches: Vec<Stretch>,
}

/// A batch's own totals. They wait with its intent, and are added as it is consumed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Counted {
    pub(crate) totals: Vec<String>,
    stretch: Stretch,
}

/// A period's totals, in the short form that the receipt of its last batch keeps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CountedPeriod {
    first_batch: u64,
    totals_from_batch: u64,
    stretch: Stretch,
}

impl CountedPeriod {
    pub(crate) fn up_to(&self, last_batch: u64) -> PeriodTotals {
        let &Self { first_batch, totals_from_batch, ref stretch } = self;
        PeriodTotals {
            first_batch,
            last_batch,
            complete: totals_from_batch == first_batch && stretch.listing != Listing::None,
            counted_from_batch: stretch.first_batch,
            totals_from_batch,
            first_seq: stretch.first_seq,
            records: stretch.counts.records(),
            counts: stretch.counts,
            tables_listed: stretch.listing,
            tables: stretch.tables(),
        }
    }
}

impl Counted {
    pub(crate) fn new(summary: &Summary, totals: &[String], tables: &[TableTotals]) -> Self {
        let mut stretch = Stretch::of(summary.batch, summary.first_seq, tables);
        bound(std::slice::from_mut(&mut stretch));
        Self { totals: totals.to_vec(), stretch }
    }
}

impl Running {
    pub(crate) fn is_empty(&self) -> bool {
        self.totals.is_empty() && self.stretches.is_empty()
    }

    /// The period from `first_batch` up to `next`, which has yet to be added.
    pub(crate) fn period(&self, first_batch: u64, next: &Counted) -> CountedPeriod {
        let earlier = self.stretches.iter().filter(|stretch| stretch.first_batch >= first_batch);
        let mut stretches = earlier.chain([&next.stretch]);
        let mut all = stretches.next().unwrap_or(&next.stretch).clone();
        stretches.for_each(|later| all.add(later));
        let totals_from_batch = self.totals_from_batch_with(next).max(all.first_batch);
        CountedPeriod { first_batch, totals_from_batch, stretch: all }
    }

    /// Adds the next batch. `period_starts` are the batches that follow the last checkpoint of each name.
    pub(crate) fn add(&mut self, next: &Counted, period_starts: &BTreeSet<u64>) {
        self.totals_from_batch = self.totals_from_batch_with(next);
        self.totals.clone_from(&next.totals);
        self.stretches.push(next.stretch.clone());
        self.stretches.dedup_by(|later, earlier| {
            let goes_on = !period_starts.contains(&later.first_batch);
            if goes_on {
                earlier.add(later);
            }
            goes_on
        });
        bound(&mut self.stretches);
    }

    /// A batch was delivered uncounted, so no period can be counted from before it.
    pub(crate) fn interrupt(&mut self) {
        self.stretches.clear();
    }

    fn totals_from_batch_with(&self, next: &Counted) -> u64 {
        match self.totals == next.totals {
            true => self.totals_from_batch,
            false => next.stretch.first_batch,
        }
    }
}

/// Has the longest listings given up until the rest are within the bounds.
fn bound(stretches: &mut [Stretch]) {
    let mut shorten = |size: fn(&Stretch) -> usize, most, listing| {
        while stretches.iter().map(size).sum::<usize>() > most {
            // Of two that are as long, the older is in fewer periods.
            let longest = stretches.iter_mut().rev().max_by_key(|stretch| size(stretch));
            longest.into_iter().for_each(|stretch| stretch.list_only(listing));
        }
    };
    shorten(Stretch::summed_columns, MAX_SUMMED_COLUMNS, Listing::None);
    shorten(Stretch::plain_tables, MAX_PLAIN_TABLES, Listing::Summed);
}
