//! Counts and sums a batch again from its data.
