use std::sync::Arc;

use tjnl_fs::{Failure, SimFs};
use tjnl_log::{Log, Result};

use crate::{frames, groups_up_to, write_groups};

const GROUPS: u8 = 9;

fn open(fs: &SimFs) -> Result<Log> {
    Ok(Log::create(Arc::new(fs.clone()), "/log".as_ref())?.segment_bytes(120))
}

/// Writes until the file system fails, and raises `floor` to each commit that returned.
fn attempt(fs: &SimFs, floor: &mut u8) {
    let _ = open(fs).and_then(|log| write_groups(&log, GROUPS, |number| *floor = number));
}

/// The log holds whole groups, and no fewer than were acknowledged or seen before.
fn check(fs: &SimFs, floor: &mut u8, context: &str) {
    let log = open(fs).unwrap_or_else(|error| panic!("{context}: {error}"));
    let found = frames(&log).unwrap_or_else(|error| panic!("{context}: {error}"));
    let last = log.reader().unwrap().state().unwrap().first().copied().unwrap_or(0);
    assert!(last >= *floor, "{context}: commit {floor} was lost");
    assert_eq!(found, groups_up_to(last), "{context}");
    *floor = last;
}

#[test]
fn a_failure_at_every_operation_then_another_in_recovery_loses_no_commit() {
    let clean = SimFs::new(0);
    attempt(&clean, &mut 0);
    for at in 0..clean.operations() {
        for seed in 0..24 {
            let context = format!("operation {at}, seed {seed}");
            let (fs, mut rng) = (SimFs::new(seed), fastrand::Rng::with_seed(seed * 1000 + at));
            let mut floor = 0;
            for after in [at, rng.u64(..40), rng.u64(..40)] {
                fs.fail_after(after, [Failure::Once, Failure::Stop, Failure::Full][rng.usize(..3)]);
                attempt(&fs, &mut floor);
                fs.heal();
                // What a reader sees before a power loss must be there after it.
                if rng.bool() {
                    check(&fs, &mut floor, &context);
                }
                if rng.bool() {
                    fs.power_loss();
                }
            }
            fs.power_loss();
            check(&fs, &mut floor, &context);
            attempt(&fs, &mut floor);
            fs.power_loss();
            check(&fs, &mut floor, &context);
            assert_eq!(floor, GROUPS, "{context}");
        }
    }
}

#[test]
fn a_power_loss_during_release_leaves_a_log_without_holes() {
    for seed in 0..400 {
        let fs = SimFs::new(seed);
        let log = open(&fs).unwrap();
        write_groups(&log, 20, |_| ()).unwrap();
        let end = log.reader().unwrap().end();
        fs.fail_after(seed % 25, Failure::Stop);
        let _ = log.release(end);
        fs.power_loss();
        assert!(groups_up_to(20).ends_with(&frames(&log).unwrap()), "seed {seed}");
        assert_eq!(log.writer().unwrap().state(), [20]);
    }
}
