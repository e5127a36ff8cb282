//! Finds, in fixed memory, the small share of a table's rows that needs a closer look.

use twox_hash::{XxHash3_64, XxHash3_128};

use crate::shape::ShapedRow;

const BUCKETS: usize = 1 << 14;
const FILTER_WORDS: usize = 1 << 17;

/// For each bucket of keys, the hashes of the source's rows less those of the copy's. A sum does not
/// depend on the order of the rows, and counts a row as often as it comes.
pub(crate) struct Sums {
    buckets: Vec<u128>,
    /// A bit for the keys that have changes on their way, and for a few others. Their rows are not summed.
    set_aside: Vec<u64>,
}

#[derive(Clone, Copy)]
pub(crate) struct KeyHash(u64);

impl KeyHash {
    #[inline]
    pub(crate) fn of(row: &ShapedRow) -> Self {
        Self(XxHash3_64::oneshot(row.key()))
    }

    fn bucket(self) -> usize {
        (self.0 >> 32) as usize % BUCKETS
    }

    fn word_and_bit(self) -> (usize, u64) {
        ((self.0 >> 6) as usize % FILTER_WORDS, 1 << (self.0 % 64))
    }
}

impl Sums {
    pub(crate) fn new() -> Self {
        Self { buckets: vec![0; BUCKETS], set_aside: Vec::new() }
    }

    pub(crate) fn set_aside(&mut self, key: KeyHash) {
        let (word, bit) = key.word_and_bit();
        self.set_aside.resize(FILTER_WORDS, 0);
        self.set_aside[word] |= bit;
    }

    #[inline]
    pub(crate) fn is_set_aside(&self, key: KeyHash) -> bool {
        let (word, bit) = key.word_and_bit();
        self.set_aside.get(word).is_some_and(|word| word & bit != 0)
    }

    #[inline]
    pub(crate) fn add(&mut self, key: KeyHash, row: &ShapedRow, is_source: bool) {
        let (sum, hash) = (&mut self.buckets[key.bucket()], XxHash3_128::oneshot(&row.cells));
        *sum = if is_source { sum.wrapping_add(hash) } else { sum.wrapping_sub(hash) };
    }

    pub(crate) fn are_even(&self) -> bool {
        self.buckets.iter().all(|&sum| sum == 0)
    }

    /// Whether the row of this key was summed with one that differs.
    pub(crate) fn is_suspect(&self, key: KeyHash) -> bool {
        self.buckets[key.bucket()] != 0 && !self.is_set_aside(key)
    }
}
