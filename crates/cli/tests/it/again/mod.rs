//! Batches that are had again.
