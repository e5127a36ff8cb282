//! Programs that are told of batches.
