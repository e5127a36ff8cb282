//! Many runs, on all cores: seeds, and the sweeps.

use std::collections::HashSet;
use std::mem::discriminant;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use fastrand::Rng;
use parking_lot::Mutex;
use tjnl_fs::Action;

use super::actor::Actor;
use super::director::Operation;
use super::scenario::SWEPT;
use super::trouble::Trouble;
use super::{Case, Counts, Failure, Options, run};

/// About the operations with which a stage recovers.
const RECOVERY_OPERATIONS: u64 = 100;

/// Runs `case(0, …)`, `case(1, …)` and so on until it gives `None`. It is told the counts so far.
/// Of several failures the first is reported, whichever thread comes to it.
pub(super) fn run_all(
    options: &Options,
    case: impl Fn(u64, &Counts) -> Option<Case> + Sync,
) -> Result<Counts, Failure> {
    let (next, counts) = (AtomicU64::new(0), Mutex::new(Counts::default()));
    let failures = Mutex::new(Vec::new());
    let work = || {
        while failures.lock().is_empty() {
            let index = next.fetch_add(1, SeqCst);
            let Some(case) = case(index, &counts.lock()) else { return };
            match run(&case, options) {
                Ok(report) => counts.lock().merge(&report.counts),
                Err(failure) => failures.lock().push((index, failure)),
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let first = failures.into_inner().into_iter().min_by_key(|(index, _)| *index);
    first.map_or(Ok(counts.into_inner()), |(_, failure)| Err(failure))
}

/// Runs the seeds from `first` on, for as long as `go_on` says so. It is told how many have begun,
/// and the counts of those that have ended.
pub fn seeds(first: u64, go_on: impl Fn(u64, &Counts) -> bool + Sync) -> Result<Counts, Failure> {
    run_all(&Options::default(), |index, counts| {
        go_on(index, counts).then(|| Case::seed(first.wrapping_add(index)))
    })
}

/// Runs each of this many seeds twice, and fails unless all operations and all files are the same.
pub fn repeat(seeds: u64) -> Result<(), Failure> {
    let recording = Options { record: true, ..Options::default() };
    (0..seeds).map(Case::seed).try_for_each(|case| {
        match run(&case, &recording)?.digest == run(&case, &recording)?.digest {
            true => Ok(()),
            false => Err(Failure::new(&case, &recording, "two runs of it differ".to_owned())),
        }
    })
}

/// Cases that strike every file operation of each swept scenario with every fault that it can have, and
/// follow each with a random fault at a random point of the recovery.
///
/// Most operations only look. Without `thorough`, such a one gets a crash of one kind, a one-off error
/// and a lasting one in the first scenario, and one of the three in the others. Those others alone
/// are struck while their queues are made.
pub fn sweep(thorough: bool) -> Result<Vec<Case>, Failure> {
    let (mut cases, mut rng) = (Vec::new(), Rng::with_seed(0));
    for name in SWEPT {
        for (operation, at) in operations(&Case::swept(name, &[]))?.iter().zip(0..) {
            let crash = [Trouble::Kill, Trouble::PowerLoss][at as usize % 2];
            let three = [crash, Trouble::Error, Trouble::DiskBroken];
            let troubles = match thorough || operation.action.changes() {
                _ if !thorough && name == SWEPT[0] && operation.actor == Actor::Operator => {
                    continue;
                }
                true => possible(operation).collect(),
                false if name == SWEPT[0] => three.to_vec(),
                false => vec![three[at as usize % 3]],
            };
            for trouble in troubles {
                let second = (rng.u64(..RECOVERY_OPERATIONS), Trouble::random(&mut rng));
                cases.push(Case::swept(name, &[(at, trouble), second]));
            }
        }
    }
    Ok(cases)
}

/// Cases that strike every file operation of the recovery from a first fault, with the faults in turn.
/// The first is a kill, a power loss or an error, at each line that syncs, once for each kind of process.
///
/// Without `thorough`, those three take turns too, and the recovery's changes alone are struck.
pub fn sweep_recovery(thorough: bool) -> Result<Vec<Case>, Failure> {
    const FIRSTS: [Trouble; 3] = [Trouble::Kill, Trouble::PowerLoss, Trouble::Error];
    let (mut cases, mut kinds) = (Vec::new(), HashSet::new());
    // The smallest scenarios come first, and so get the kinds that several have.
    for name in SWEPT.into_iter().rev() {
        for (operation, at) in operations(&Case::swept(name, &[]))?.iter().zip(0..) {
            let kind = (discriminant(&operation.actor), operation.action);
            if !matches!(operation.action, Action::Sync(_)) || !kinds.insert(kind) {
                continue;
            }
            let turn = kinds.len() % FIRSTS.len();
            for &trouble in if thorough { &FIRSTS[..] } else { &FIRSTS[turn..=turn] } {
                let all = operations(&Case::swept(name, &[(at, trouble)]))?;
                let recovery = all.iter().filter(|operation| operation.in_recovery).zip(0..);
                for (operation, then) in recovery.filter(|(op, _)| thorough || op.action.changes())
                {
                    let seconds: Vec<_> = possible(operation).collect();
                    let second = seconds[cases.len() % seconds.len()];
                    cases.push(Case::swept(name, &[(at, trouble), (then, second)]));
                }
            }
        }
    }
    Ok(cases)
}

/// Runs these cases.
pub fn run_each(cases: &[Case]) -> Result<Counts, Failure> {
    run_all(&Options::default(), |index, _| cases.get(index as usize).cloned())
}

fn operations(case: &Case) -> Result<Vec<Operation>, Failure> {
    Ok(run(case, &Options { record: true, ..Options::default() })?.operations)
}

fn possible(operation: &Operation) -> impl Iterator<Item = Trouble> {
    Trouble::ALL.into_iter().filter(move |trouble| trouble.verdict(operation.action).is_some())
}
