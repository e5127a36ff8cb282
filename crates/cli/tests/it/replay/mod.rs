//! Replays what a system publishes, and compares that with the tables of its database server.

#![cfg_attr(
    not(all(feature = "mysql", feature = "postgres")),
    allow(dead_code, unused_imports, reason = "each server's tests use a part")
)]

mod copy;
mod generator;
mod operator;
mod period;
mod system;

pub(crate) use copy::{Tables, strings};
pub(crate) use generator::{Catalog, Generator, Grammar};
pub(crate) use operator::{Operator, Tally};
pub(crate) use period::Period;
pub(crate) use system::{Replayed, Source};

/// A number from the environment, by which a trial is made longer or another.
pub(crate) fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}
