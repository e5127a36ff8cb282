//! Sorts any number of entries by their bytes, in flat memory.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::ops::Range;

use tjnl_model::Fault;

use crate::spool::{Cursor, ListId, Scratch, Spool};

/// So many runs are merged into one.
const FAN_IN: usize = 64;
/// What each run costs in memory during a merge.
const CHUNK_BYTES: usize = 64 << 10;

pub(crate) struct Sorter {
    scratch: Scratch,
    max_bytes: usize,
    bytes: Vec<u8>,
    entries: Vec<Range<usize>>,
    /// The oldest and longest first.
    runs: Vec<Run>,
}

struct Run {
    spool: Spool,
    list: ListId,
    /// How often its entries have been merged.
    level: u32,
}

type Each<'a> = dyn FnMut(&[u8]) -> Result<(), Fault> + 'a;

impl Sorter {
    pub(crate) fn new(scratch: Scratch, max_bytes: usize) -> Self {
        Self { scratch, max_bytes, bytes: Vec::new(), entries: Vec::new(), runs: Vec::new() }
    }

    /// Adds the entry that is these parts, end to end.
    pub(crate) fn push(&mut self, parts: &[&[u8]]) -> Result<(), Fault> {
        let start = self.bytes.len();
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.entries.push(start..self.bytes.len());
        if self.bytes.len() + size_of_val(self.entries.as_slice()) >= self.max_bytes {
            self.spill()?;
        }
        Ok(())
    }

    /// Gives every entry, in order.
    pub(crate) fn finish(mut self, each: &mut Each<'_>) -> Result<(), Fault> {
        if self.runs.is_empty() {
            return self.drain(each);
        }
        self.spill()?;
        merge(&self.runs, each)
    }

    fn drain(&mut self, each: &mut Each<'_>) -> Result<(), Fault> {
        let bytes = &self.bytes;
        self.entries.sort_unstable_by(|a, b| bytes[a.clone()].cmp(&bytes[b.clone()]));
        self.entries.drain(..).try_for_each(|entry| each(&bytes[entry]))?;
        self.bytes.clear();
        Ok(())
    }

    fn spill(&mut self) -> Result<(), Fault> {
        let mut run = self.new_run(0);
        self.drain(&mut |entry| run.spool.push(run.list, &[entry]))?;
        self.runs.push(run);
        while let Some(first) = self.runs.len().checked_sub(FAN_IN)
            && self.runs[first].level == self.runs[first + FAN_IN - 1].level
        {
            let mut run = self.new_run(self.runs[first].level + 1);
            merge(&self.runs.split_off(first), &mut |entry| run.spool.push(run.list, &[entry]))?;
            self.runs.push(run);
        }
        Ok(())
    }

    fn new_run(&self, level: u32) -> Run {
        let mut spool = Spool::new(self.scratch.clone(), CHUNK_BYTES.min(self.max_bytes));
        Run { list: spool.new_list(), spool, level }
    }
}

fn merge(runs: &[Run], each: &mut Each<'_>) -> Result<(), Fault> {
    let mut heads = BinaryHeap::new();
    for run in runs {
        let mut cursor = run.spool.cursor(run.list);
        if cursor.advance()? {
            heads.push(Reverse(Head(cursor)));
        }
    }
    while let Some(Reverse(Head(mut cursor))) = heads.pop() {
        each(cursor.entry())?;
        if cursor.advance()? {
            heads.push(Reverse(Head(cursor)));
        }
    }
    Ok(())
}

/// A run, ordered by its next entry.
struct Head<'a>(Cursor<'a>);

impl Ord for Head<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.entry().cmp(other.0.entry())
    }
}

impl PartialOrd for Head<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head<'_> {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_come_in_order_through_two_levels_of_merging() {
        let scratch = Scratch { fs: std::sync::Arc::new(tjnl_fs::SimFs::new(1)), dir: "/".into() };
        let (mut sorter, mut random) = (Sorter::new(scratch, 40), fastrand::Rng::with_seed(1));
        let mut entries: Vec<_> =
            (0..10_000).map(|_| random.u32(..5000).to_string().into_bytes()).collect();
        entries.iter().for_each(|entry| sorter.push(&[entry]).unwrap());
        assert_eq!(sorter.runs[0].level, 2);
        let mut sorted = Vec::new();
        let mut keep = |entry: &[u8]| {
            sorted.push(entry.to_vec());
            Ok(())
        };
        sorter.finish(&mut keep).unwrap();
        entries.sort();
        assert_eq!(sorted, entries);
    }
}
