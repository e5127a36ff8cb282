//! Comparing a queue's copy with its source, and mending it.

mod copy;
mod job;
mod mend;
mod meter;
mod round;
mod sender;

pub use job::{CompareOptions, Compared};
