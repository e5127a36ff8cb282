//! Starts, kills and checkpoints a system at random, and checks the copy wherever it must be right.

use std::thread;
use std::time::Duration;

use fastrand::Rng;

use super::{Period, Replayed, Source};

/// If the test fails, it prints all that was done.
pub(crate) struct Operator<S> {
    pub(crate) system: Replayed<S>,
    pub(crate) rng: Rng,
    /// All that has been done, as a script.
    pub(crate) log: Vec<String>,
    seed: u64,
    checkpoints_seen: usize,
}

/// How many statements were tried, and how many of them the server took.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub(crate) tried: usize,
    pub(crate) succeeded: usize,
}

impl<S: Source> Operator<S> {
    pub(crate) fn new(system: Replayed<S>, seed: u64) -> Self {
        Self { system, rng: Rng::with_seed(seed), log: Vec::new(), seed, checkpoints_seen: 0 }
    }

    /// Captures all that is left, and checks that the trial was worth its name.
    pub(crate) fn finish(&mut self, tallies: [Tally; 2]) {
        self.kill();
        self.run_once();
        assert_eq!(self.checkpoints_seen, self.system.next_id());
        self.system.assert_healthy();
        println!("seed {}: {} checkpoints; {tallies:?}", self.seed, self.checkpoints_seen);
        for tally in tallies {
            assert!(tally.succeeded * 2 > tally.tried, "too few statements succeed: {tally:?}");
        }
    }

    /// What an operator, or bad luck, does between rounds.
    pub(crate) fn operate(&mut self) {
        match (self.rng.u32(..10), self.system.is_running()) {
            (0..3, _) => {
                self.log.push(format!("-- tjnl checkpoint DAY --id {}", self.system.next_id()));
                let period = self.system.checkpoint();
                self.check(&period);
            }
            (3..5, false) => self.start(),
            (5, false) => self.run_once(),
            (3..5, true) => self.kill(),
            (5, true) => {
                // A checkpoint with no id is not compared. It only sets off the due re-sends.
                self.log.push("-- tjnl checkpoint CUT, killed".to_owned());
                let command = self.system.site.spawn("tjnl checkpoint CUT");
                thread::sleep(Duration::from_millis(self.rng.u64(..150)));
                drop(command);
                self.kill();
                self.start();
            }
            _ => {}
        }
    }

    fn start(&mut self) {
        self.log.push("-- tjnl run".to_owned());
        self.system.start();
    }

    fn kill(&mut self) {
        if let Some(run) = self.system.kill() {
            self.log.push("-- kill -9".to_owned());
            assert_eq!(run.status, None, "it had ended by itself: {}", run.stderr);
        }
    }

    pub(crate) fn run_once(&mut self) {
        self.log.push("-- tjnl run --once".to_owned());
        let period = self.system.run_once();
        self.check(&period);
    }

    fn check(&mut self, period: &Period) {
        let manifests = period.is_true().manifests.iter();
        self.checkpoints_seen += manifests.filter(|m| m["checkpoint_id"].is_string()).count();
    }
}

impl<S> Drop for Operator<S> {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}\n-- TJNL_TEST_SEED={}", self.log.join("\n"), self.seed);
        }
    }
}
