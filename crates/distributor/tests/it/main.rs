//! Distribution from a real journal to a queue in memory.

mod editing;
mod packing;
mod restarts;
mod rig;
mod rules;
mod table_changes;
