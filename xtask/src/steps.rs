//! A run made of named steps, which ends by saying how long each took.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// The steps so far.
#[derive(Default)]
pub(crate) struct Steps {
    times: Vec<(&'static str, Duration)>,
}

impl Steps {
    /// Lets `take_all` take its steps, and prints their times whether or not one fails.
    pub(crate) fn timed(take_all: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let mut steps = Self::default();
        let result = take_all(&mut steps);
        eprint!("\n{}", steps.table());
        result
    }

    pub(crate) fn take(
        &mut self,
        name: &'static str,
        step: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let start = Instant::now();
        let result = step();
        self.times.push((name, start.elapsed()));
        result.context(name)
    }

    fn table(&self) -> String {
        let total = ("in all", self.times.iter().map(|&(_, time)| time).sum());
        let rows = self.times.iter().chain([&total]);
        rows.map(|(name, time)| format!("{:7.1} s  {name}\n", time.as_secs_f64())).collect()
    }
}
