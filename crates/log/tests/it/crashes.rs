use std::path::Path;
use std::sync::Arc;

use tjnl_fs::{Action, Failure, SimFs, Verdict};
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

/// A handle on which the cache is emptied before operation number `at`.
fn evicting(fs: &SimFs, at: u64) -> Log {
    let (disk, at) = (fs.clone(), fs.operations() + at);
    let supervisor = move |_: Action, _: &Path| {
        if disk.operations() == at {
            disk.evict();
        }
        Verdict::Proceed
    };
    Log::open(Arc::new(fs.supervised(Arc::new(supervisor))), "/log".as_ref()).unwrap()
}

#[test]
fn recovery_keeps_no_commit_that_leaves_the_cache_after_its_sync_failed() {
    for seed in 0..400 {
        let fs = SimFs::new(seed);
        let log = Log::create(Arc::new(fs.clone()), "/log".as_ref()).unwrap();
        write_groups(&log, 3, |_| ()).unwrap();
        let mut writer = log.writer().unwrap();
        fs.fail_after(1, Failure::Once);
        assert!(writer.commit(&[4]).unwrap_err().to_string().contains("cannot sync"));
        drop(writer);
        let mut floor = evicting(&fs, seed % 50).writer().unwrap().state()[0];
        fs.power_loss();
        check(&fs, &mut floor, &format!("seed {seed}"));
    }
}

#[test]
fn a_new_reader_sees_the_last_commit_though_its_mark_leaves_the_cache() {
    for seed in 0..400 {
        let fs = SimFs::new(seed);
        let mut writer = open(&fs).unwrap().writer().unwrap();
        writer.commit(&[1]).unwrap();
        // The sync of the mark, as the writer closes.
        fs.fail_after(1, Failure::Once);
        drop(writer);
        assert_eq!(evicting(&fs, seed % 30).reader().unwrap().state().unwrap(), [1], "seed {seed}");
    }
}

#[test]
fn an_open_reader_can_seek_to_a_commit_whose_mark_has_left_the_cache() {
    for seed in 0..40 {
        let fs = SimFs::new(seed);
        let log = open(&fs).unwrap();
        let (mut writer, mut reader) = (log.writer().unwrap(), log.reader().unwrap());
        writer.commit(&[1]).unwrap();
        let end = writer.position();
        fs.fail_after(1, Failure::Once);
        drop(writer);
        fs.evict();
        reader.seek(end).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    }
}

/// A handle on which the mark can be written or synced only if `works` says so.
fn with_failing_mark(fs: &SimFs, segment_bytes: u64, works: fn(Action) -> bool) -> Log {
    let supervisor = move |action: Action, path: &Path| match path.ends_with("mark") {
        true if action.changes() && !works(action) => Verdict::Fail,
        _ => Verdict::Proceed,
    };
    open(&fs.supervised(Arc::new(supervisor))).unwrap().segment_bytes(segment_bytes)
}

#[test]
fn an_open_reader_comes_to_the_last_commit_though_the_mark_has_not_or_has_fallen_back() {
    let works: [fn(Action) -> bool; 2] = [|_| false, |action| matches!(action, Action::Write(_))];
    for seed in 0..80 {
        let fs = SimFs::new(seed);
        let mut reader = open(&fs).unwrap().reader().unwrap();
        // The commit is in the mark's segment, or in one of its own.
        let segment_bytes = [1000, 1][seed as usize % 2];
        let log = with_failing_mark(&fs, segment_bytes, works[seed as usize / 2 % 2]);
        let _ = log.writer().unwrap().commit(&[1]);
        fs.evict();
        reader.refresh().unwrap();
        assert_eq!(reader.state().unwrap(), [1], "seed {seed}");
    }
}

#[test]
fn a_position_above_a_mark_that_fell_back_is_not_taken_for_another_historys() {
    let mut waits = 0;
    for seed in 0..40 {
        let fs = SimFs::new(seed);
        let log = open(&fs).unwrap();
        let failing = with_failing_mark(&fs, 1, |action| matches!(action, Action::Write(_)));
        let mut writer = failing.writer().unwrap();
        writer.commit(&[1]).unwrap_err();
        let seen = log.reader().unwrap().end();
        fs.evict();
        let mut reader = log.reader().unwrap();
        if let Err(error) = reader.seek(seen) {
            assert!(error.is_transient(), "seed {seed}: {error}");
            waits += 1;
        }
        drop(writer);
        reader.seek(seen).unwrap();
        assert_eq!(reader.state().unwrap(), [1], "seed {seed}");
    }
    assert!(waits > 0);
}

#[test]
fn a_mark_that_is_torn_in_recovery_does_not_fall_back_to_a_released_segment() {
    for seed in 0..200 {
        let fs = SimFs::new(seed);
        let log = open(&fs).unwrap();
        let (mut writer, last) = (log.writer().unwrap(), 10 + seed as u8 % 4);
        for number in 1..=last {
            writer.commit(&[number; 40]).unwrap();
            log.release(writer.position()).unwrap();
        }
        fs.power_loss();
        let tears = |action: Action, path: &Path| match action {
            Action::Write(_) if path.ends_with("mark") => Verdict::Fail,
            _ => Verdict::Proceed,
        };
        // With nothing above the mark, recovery may have no need to write it.
        let _ = open(&fs.supervised(Arc::new(tears))).and_then(|log| log.writer());
        fs.power_loss();
        let writer = log.writer().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_eq!(writer.state(), [last; 40]);
    }
}
