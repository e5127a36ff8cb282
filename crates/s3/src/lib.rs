//! Batches in an object store.
