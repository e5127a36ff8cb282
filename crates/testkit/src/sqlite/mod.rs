//! An application for SQLite tests: a writer in a process of its own, and random work for it.

mod shell;
mod workload;

pub use shell::Shell;
pub use workload::Workload;
