//! Tests against the server that `TJNL_TEST_MSSQL_URL` names. Without one, each is listed as skipped.

mod application;
mod contract;
mod exclusions;
mod needs;
mod recovery;
mod rig;
mod statements;
mod table_changes;
mod tables;
mod upgrade;

fn main() {
    let cases = [
        contract::CASES,
        statements::CASES,
        application::CASES,
        tables::CASES,
        table_changes::CASES,
        exclusions::CASES,
        upgrade::CASES,
        recovery::CASES,
    ];
    tjnl_testkit::mssql::run(&cases.concat());
}
