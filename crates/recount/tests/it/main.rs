//! Control totals from end to end: counted as batches are written, and again from what was written.

mod formats;
mod periods;
mod rig;
mod tampering;
