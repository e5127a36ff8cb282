//! What a queue retains.
