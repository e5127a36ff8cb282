//! The simulation's command line, which `cargo xtask sim` builds and runs.

use std::error::Error;
use std::process::ExitCode;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use tjnl_testkit::simulation::{self, Counts, Failure};

const USAGE: &str = "\
usage: cargo xtask sim                           what `cargo xtask test` runs: the next three
       cargo xtask sim sweep [--thorough]        a fault at every file operation, then in recovery
       cargo xtask sim sweep --thorough K/N      only part K of N, each a sample of the whole
       cargo xtask sim --seeds N [--from SEED]   random scenarios; the first seed is 0
       cargo xtask sim syncs                     leaves out each sync, which must do harm
       cargo xtask sim --crashes N [--from SEED] random scenarios, until N crashes have passed
       cargo xtask sim --seconds N [--from SEED] the same for a time, from a random seed
       cargo xtask sim replay CASE [--without FILE:LINE]   one run, with every operation";

const TEST_SEEDS: u64 = 2000;
const REPEATED_SEEDS: u64 = 20;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// Every `of`th case of a sweep, from the `number`th on.
#[derive(Clone, Copy)]
struct Part {
    number: usize,
    of: usize,
}

const WHOLE: Part = Part { number: 1, of: 1 };

impl Part {
    fn parse(text: &str) -> Option<Self> {
        let (number, of) = text.split_once('/')?;
        let (number, of) = (number.parse().ok()?, of.parse().ok()?);
        (1..=of).contains(&number).then_some(Self { number, of })
    }
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let outcome = match arguments[..] {
        [] => sweeps(false, WHOLE).and_then(|()| syncs()),
        ["sweep"] => sweeps(false, WHOLE),
        ["sweep", "--thorough"] => sweeps(true, WHOLE),
        ["sweep", "--thorough", part] if let Some(part) = Part::parse(part) => sweeps(true, part),
        ["syncs"] => syncs(),
        ["replay", case] if let Ok(case) = case.parse() => replay(&case, None),
        ["replay", case, "--without", site]
            if let (Ok(case), Ok(site)) = (case.parse(), site.parse()) =>
        {
            replay(&case, Some(site))
        }
        ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ if let Some(outcome) = random(&arguments) => outcome,
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("FAILED: {error}");
            ExitCode::FAILURE
        }
    }
}

/// `None` if the arguments are wrong.
fn random(arguments: &[&str]) -> Option<Outcome> {
    let (goal, amount, first) = match *arguments {
        [goal, amount] => (goal, amount, None),
        [goal, amount, "--from", first] | ["--from", first, goal, amount] => {
            (goal, amount, Some(first.parse().ok()?))
        }
        _ => return None,
    };
    let (amount, start) = (amount.parse::<u64>().ok().filter(|&n| n > 0)?, Instant::now());
    let fresh = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
    let counts = match goal {
        "--seeds" => seeds(first.unwrap_or(0), |begun, _| begun < amount),
        "--crashes" => seeds(first.unwrap_or(0), |_, counts| counts.crashes() < amount),
        "--seconds" => seeds(first.unwrap_or(fresh), |_, _| start.elapsed().as_secs() < amount),
        _ => return None,
    };
    Some(counts.map(drop))
}

fn seeds(first: u64, go_on: impl Fn(u64, &Counts) -> bool + Sync) -> Outcome<Counts> {
    timed(&format!("Random scenarios from seed {first}"), || simulation::seeds(first, go_on))
}

fn sweeps(thorough: bool, part: Part) -> Outcome {
    let run = |title, all: Vec<simulation::Case>| {
        let cases: Vec<_> = all.iter().skip(part.number - 1).step_by(part.of).cloned().collect();
        let title = format!("{title}: {} of {} cases", cases.len(), all.len());
        timed(&title, || simulation::run_each(&cases)).map(drop)
    };
    run("A fault at every file operation", simulation::sweep(thorough)?)?;
    run("A second fault throughout recovery", simulation::sweep_recovery(thorough)?)
}

/// The seeds come first, to show which syncs they reach, and that they pass with all of them.
fn syncs() -> Outcome {
    let counts = seeds(0, |begun, _| begun < TEST_SEEDS)?;
    if let missing @ [_, ..] = &counts.missing()[..] {
        return Err(
            format!("the scenarios have become too weak: no {}", missing.join(", no ")).into()
        );
    }
    simulation::repeat(REPEATED_SEEDS)?;
    println!("Each sync left out, and the first seed that then fails");
    let start = Instant::now();
    simulation::leave_out_each_sync(&counts, |site, Failure { case, problem, .. }| {
        println!("{:>12}  {site:<40} {problem:.110}", case.to_string());
    })?;
    println!("passed in {:.1} s", start.elapsed().as_secs_f64());
    Ok(())
}

fn replay(case: &simulation::Case, without: Option<simulation::Site>) -> Outcome {
    timed(&format!("Case {case}"), || simulation::replay(case, without, true)).map(drop)
}

fn timed(title: &str, work: impl FnOnce() -> Result<Counts, Failure>) -> Outcome<Counts> {
    println!("{title}");
    let start = Instant::now();
    let counts = work()?;
    println!("{counts}\npassed in {:.1} s\n", start.elapsed().as_secs_f64());
    Ok(counts)
}
