//! Runs the workspace's tests: with nextest where it is installed, and otherwise with `cargo test`.

use anyhow::Result;

use crate::shell::{cargo, run, succeeds};
use crate::steps::Steps;

/// Every command selects the same packages and features, so that they share one build.
const WORKSPACE: &str = "--workspace --all-features";

/// The quick run leaves out each test whose name holds one of these.
const SLOW: &[&str] = &[
    // They try each of thousands of failures or random inputs.
    "contract::",
    "crashes::",
    "differential::",
    "follows_the_model",
    "properties::",
    "sweep::",
    // They wait for real timeouts.
    "cluster::",
    "hooks::",
    "queues::namesakes::",
    "silence::",
    "sqlite::requests::",
    // They run the commands many times, until a disk is full or a limit is reached.
    "damage::",
    "faults::",
    "formats::batches::",
    "in_a_million",
    "limits::stated::",
    "operations::",
    "sizes::",
    "upkeep::",
    // The commands against a server. The crates that speak to it are still tested.
    "compare::",
    "containers::",
    "copies::",
    "masks::backlogs::",
    "masks::changes::",
    "masks::random::",
    "masks::secrets::",
    "mysql::",
    "postgres::",
    "queues::nats::",
    "retention::restores::",
    "s3::",
    "stored::todays_formats",
    // Each starts Python or a compiler.
    "formats::compiled::",
    "formats::parquet::",
    "readers::",
    "sql::syntax::",
];

/// How much is run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Quick,
    Whole,
}

pub(crate) fn run_tests(steps: &mut Steps, extent: Extent) -> Result<()> {
    let skipped = if extent == Extent::Quick { SLOW } else { &[] };
    let skips: Vec<_> = skipped.iter().flat_map(|name| ["--skip", name]).collect();
    let test = |words: &str| run(cargo(&format!("{words} {WORKSPACE} --")).args(&skips));
    steps
        .take("building the tests", || run(&mut cargo(&format!("test -q --no-run {WORKSPACE}"))))?;
    let mut outcomes = Vec::new();
    if succeeds(&mut cargo("nextest --version")) {
        outcomes.push(steps.take("tests", || test("nextest run")));
        // .config/nextest.toml says why nextest passes over these.
        outcomes
            .push(steps.take("SQL Server's tests", || test("test --no-fail-fast --test mssql")));
    } else {
        outcomes.push(steps.take("tests", || test("test --no-fail-fast --tests")));
    }
    // They are compiled anew each time.
    if extent == Extent::Whole {
        outcomes.push(steps.take("doc tests", || test("test --quiet --no-fail-fast --doc")));
    }
    outcomes.into_iter().collect()
}
