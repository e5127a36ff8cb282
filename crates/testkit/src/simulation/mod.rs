//! A `tjnl_system::System` on two simulated machines, whose disks fail and lose what was not synced.
//!
//! A [`Case`] fixes the workload, the options, the order of steps and the faults. `cargo xtask sim`
//! runs them, and `docs/internals/testing.md` says what they show.
//!
//! ```
//! use tjnl_testkit::simulation::{Case, replay};
//!
//! let counts = replay(&Case::seed(7), None, false).unwrap();
//! assert!(counts.crashes() > 0);
//! ```

mod actor;
mod again;
mod audit;
mod batch;
mod campaign;
mod case;
mod counts;
mod database;
mod director;
mod launcher;
mod machines;
mod operator;
mod oracle;
mod queues;
mod scenario;
mod script;
mod shortcuts;
mod syncs;
mod timeless;
mod trouble;
mod upheaval;
mod watcher;
mod world;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tjnl_model::{Fault, FaultKind};

pub use campaign::{repeat, run_each, seeds, sweep, sweep_recovery};
pub use case::Case;
pub use counts::Counts;
pub use syncs::{Site, leave_out_each_sync};

/// A run that broke a promise. Its text says how to run it again.
#[derive(Debug)]
pub struct Failure {
    /// The run.
    pub case: Case,
    /// What went wrong.
    pub problem: String,
    without: Option<Site>,
}

#[derive(Clone, Debug, Default)]
struct Options {
    /// A sync that power losses are aimed at, and that is left out.
    without: Option<Site>,
    /// Makes that sync after all, to show that the aim alone does no harm.
    control: bool,
    /// Prints every operation.
    trace: bool,
    /// Keeps every operation.
    record: bool,
}

/// Runs one case, perhaps `without` one sync. With `trace` it prints all that happens.
pub fn replay(case: &Case, without: Option<Site>, trace: bool) -> Result<Counts, Failure> {
    if trace {
        println!("{:?}", case.setting().scenario);
    }
    Ok(run(case, &Options { without, trace, ..Options::default() })?.counts)
}

fn run(case: &Case, options: &Options) -> Result<world::Report, Failure> {
    match catch_unwind(AssertUnwindSafe(|| world::run(&case.setting(), options))) {
        Ok(outcome) => outcome.map_err(|fault| Failure::new(case, options, fault.to_string())),
        Err(_) => Err(Failure::new(case, options, "it panics".to_owned())),
    }
}

/// A fault that nothing excuses.
fn violation(text: impl ToString) -> Fault {
    Fault::new(FaultKind::Failed, text.to_string())
}

impl Failure {
    fn new(case: &Case, options: &Options, problem: String) -> Self {
        Self { case: case.clone(), problem, without: options.without.clone() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { case, problem, without } = self;
        let without = without.as_ref().map(|site| format!(" --without {site}")).unwrap_or_default();
        write!(
            f,
            "case {case}: {problem}\n`cargo xtask sim replay {case}{without}` shows each step"
        )
    }
}

impl std::error::Error for Failure {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_replaced_inside_a_transaction_that_a_restored_journal_lacks_gets_what_follows() {
        let counts = replay(&Case::seed(1_798_684_630_468_463), None, false).unwrap();
        assert!(counts.get(counts::Count::Restores) > 0);
    }

    #[test]
    fn the_sweep_reaches_a_take_back_and_a_draft_where_it_means_to() {
        let reached = |scenario| {
            let counts = replay(&Case::swept(scenario, &[]), None, false).unwrap();
            [counts::Count::TakenBack, counts::Count::Drafts].map(|count| counts.get(count) > 0)
        };
        assert_eq!(reached("early"), [true; 2]);
        assert_eq!(reached("shared"), [false; 2]);
    }
}
