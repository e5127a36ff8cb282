//! Tests against the server that `TJNL_TEST_MSSQL_URL` names. Without one, each is listed as skipped.

mod application;
mod contract;
mod recovery;
mod rig;
mod statements;
mod tables;

use libtest_mimic::{Arguments, Trial};
use tjnl_testkit::mssql;

/// A test's name and body.
type Case = (&'static str, fn());

/// Declares a module's `CASES`.
#[macro_export]
macro_rules! cases {
    ($($case:path),* $(,)?) => {
        pub(crate) const CASES: &[$crate::Case] = &[$((stringify!($case), $case)),*];
    };
}

fn main() {
    let is_skipped = mssql::server().is_none();
    let cases =
        [contract::CASES, statements::CASES, application::CASES, tables::CASES, recovery::CASES];
    let trial = |&(name, body): &Case| {
        let run = move || {
            body();
            Ok(())
        };
        let name = name.trim_end_matches("::<Rig>");
        let kind =
            if is_skipped { format!("skipped without {}", mssql::VARIABLE) } else { String::new() };
        Trial::test(name, run).with_kind(kind).with_ignored_flag(is_skipped)
    };
    libtest_mimic::run(&Arguments::from_args(), cases.concat().iter().map(trial).collect()).exit();
}
