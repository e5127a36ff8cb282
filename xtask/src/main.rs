//! The project's own chores.

mod bench;
mod check;
mod circles;
mod commands;
mod dist;
mod fuzz;
mod graph;
mod imports;
mod links;
mod notices;
mod programs;
mod shell;
mod sim;
mod steps;
mod suite;
mod trees;

use std::process::ExitCode;

use crate::steps::Steps;

const USAGE: &str = "\
usage: cargo xtask test                         every check and every test
       cargo xtask test --quick                 the checks and tests that take little time
       cargo xtask bench [NAME…] [OPTION…]      tjnl against its goals; --help lists both
       cargo xtask sim [--seconds N]            the simulation of crashes; --help lists the rest
       cargo xtask check                        only the checks: lints, links, builds, packages
       cargo xtask dist [--bin-dir DIR]         an archive of a release build, or of DIR's commands
       cargo xtask fuzz [TARGET] [--seconds N]  each fuzz target, or one, for N seconds (60)";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let result = match arguments[..] {
        ["test"] => Steps::timed(check::everything),
        ["test", "--quick"] => Steps::timed(check::quickly),
        ["bench", ref rest @ ..] => bench::run(rest),
        ["sim", ref rest @ ..] => sim::run(rest),
        ["check"] => Steps::timed(check::without_tests),
        ["dist"] => dist::run(None),
        ["dist", "--bin-dir", dir] => dist::run(Some(dir)),
        ["fuzz", ref rest @ ..] if let Some(options) = fuzz::Options::parse(rest) => {
            fuzz::run(&options)
        }
        ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}
