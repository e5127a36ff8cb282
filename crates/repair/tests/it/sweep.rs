//! Every file of the store: cut at every offset, flipped at every byte, and removed.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use tjnl_fs::parent_dir;
use tjnl_repair::Report;

use crate::oracle::{self, Delivered};
use crate::system::{Files, STORE, STORED, System, UNDISTRIBUTED};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Harm {
    Flip(usize),
    Cut(usize),
    /// As a bad sector reads.
    Zero(usize),
    Remove,
}

#[derive(Debug)]
pub(crate) struct Case(pub(crate) PathBuf, pub(crate) Harm);

/// What comes out of the store when nothing is done to it.
static SOUND: LazyLock<Delivered> = LazyLock::new(|| {
    let system = System::with(&STORE);
    assert_eq!(system.stores().verify().unwrap().problems, []);
    system.feed(1..=STORED + 1).unwrap();
    assert_eq!(system.run(), [""; 0]);
    let delivered = oracle::take(&system);
    delivered.iter().for_each(|lines| assert_eq!(oracle::ids(lines), oracle::all_ids()));
    delivered
});

pub(crate) fn stored_files() -> impl Iterator<Item = (&'static PathBuf, usize)> {
    STORE.iter().filter(|file| !file.0.starts_with("/out")).map(|(path, bytes)| (path, bytes.len()))
}

impl Case {
    pub(crate) fn files(&self) -> Files {
        self.done_to(STORE.clone())
    }

    fn done_to(&self, mut files: Files) -> Files {
        match (self.1, files.get_mut(&self.0)) {
            (Harm::Flip(at), Some(bytes)) => bytes[at] ^= 1 << (at % 8),
            (Harm::Cut(at), Some(bytes)) => bytes.truncate(at),
            (Harm::Zero(at), Some(bytes)) => bytes[at..].iter_mut().take(128).for_each(|b| *b = 0),
            _ => files.retain(|path, _| !path.starts_with(&self.0)),
        }
        files
    }

    /// Prints the case if `check` panics.
    pub(crate) fn named<T>(&self, check: impl FnOnce() -> T) -> T {
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
        result.unwrap_or_else(|_| panic!("in {self:?}"))
    }

    /// Whether a file and an offset lead to the harm. A missing file is known by its log.
    fn is_at(&self, file: &Path, offset: u64) -> bool {
        match self.1 {
            Harm::Flip(at) | Harm::Cut(at) => file == self.0 && offset <= at as u64,
            Harm::Zero(at) => file == self.0 && offset < at as u64 + 128,
            Harm::Remove => file.starts_with(parent_dir(&self.0)),
        }
    }

    fn explains(&self, error: &str) -> bool {
        let place = error.split_once("\" is damaged at offset ").and_then(|(before, after)| {
            Some((before.rsplit_once('"')?.1, after.split_once(':')?.0.parse().ok()?))
        });
        let names_repair = error.contains(&tjnl_model::Remedy::Repair.to_string());
        let accept_gap = tjnl_model::Remedy::AcceptQueueGap { queue: String::new() };
        match (place, self.1) {
            (Some((file, offset)), _) => self.is_at(file.as_ref(), offset) && names_repair,
            // There is no offset in a file that is not there.
            (None, Harm::Remove) => {
                error.contains(&*parent_dir(&self.0).to_string_lossy()) && names_repair
                    || error.contains("message") && error.contains(&accept_gap.to_string())
            }
            (None, _) => false,
        }
    }

    /// Gives what `verify` says of the damaged store.
    fn check_stages(&self) -> Report {
        let system = System::with(&self.files());
        let report = system.stores().verify().unwrap();
        let mut errors = Vec::from_iter(system.feed(1..=STORED + 1).err().map(|it| it.to_string()));
        errors.extend(system.run());
        for (found, sound) in oracle::take(&system).iter().zip(&*SOUND) {
            assert!(sound.starts_with(found), "wrong data: {found:#?}");
            assert!(found == sound || !errors.is_empty(), "a silent skip: {found:#?}");
        }
        assert!(errors.iter().all(|error| self.explains(error)), "{errors:#?}");

        for problem in &report.problems {
            let place = problem.file.as_ref().zip(problem.offset);
            assert!(place.is_none_or(|(file, offset)| self.is_at(file, offset)), "{problem}");
        }
        // One copy of the mark is as good as two, and a file that was consumed is not missed.
        let may_pass =
            self.0.ends_with("mark") || matches!(self.1, Harm::Remove) || self.files() == *STORE;
        assert!(!report.problems.is_empty() || errors.is_empty() && may_pass, "{errors:#?}");
        report
    }

    /// Repairs at once, and also after the stages have run into the damage.
    fn check_repair(&self, report: &Report) {
        for stages_first in [false, true] {
            let system = System::with(&self.files());
            let before = system.files_in("/".as_ref());
            system.stores().verify().unwrap();
            assert_eq!(system.files_in("/".as_ref()), before, "verify has written");
            let fed = stages_first && system.feed(1..=STORED + 1).is_ok();
            if stages_first {
                system.run();
            }
            let (earlier, mut losses) = (oracle::take(&system), Vec::new());
            let left = system.stores().verify().unwrap().problems;
            system.stores().repair(&mut |step| losses.extend(step.losses)).unwrap();
            if let (false, Some(damaged)) = (stages_first, before.get(&self.0)) {
                let kept = system.files().into_iter().any(|file| file.1 == *damaged);
                assert!(kept || report.problems.is_empty(), "the damaged file is gone");
            }
            let missed = oracle::go_on(&system, earlier, fed);
            if left.iter().any(|problem| problem.file.is_some()) {
                oracle::check_told(&missed, &losses);
                if !stages_first && !self.0.starts_with("/journal/catalog") {
                    oracle::check_told(&missed, &report.losses);
                }
            }
            if self.0.ends_with("mark") && missed.iter().any(|missed| !missed.is_empty()) {
                let log = stored_files().filter(|file| file.0.parent() == self.0.parent());
                let last_segment = log.filter(|file| *file.0 != self.0).last().unwrap();
                assert!(last_segment.1 >= 600, "a lost mark alone has cost {missed:?}");
            }
        }
    }
}

/// A repair sees a store as `verify` does, so it is tried once for each different report.
fn sweep(cases: Vec<Case>) {
    let seen = Mutex::new(HashSet::new());
    crate::each(&cases, |case| {
        case.named(|| {
            let report = case.check_stages();
            if seen.lock().unwrap().insert(format!("{:?} {report:?}", case.0)) {
                case.check_repair(&report);
            }
        });
    });
    println!("{} cases, {} repaired", cases.len(), seen.lock().unwrap().len());
}

fn at_offsets(harm: fn(usize) -> Harm, step: usize, sample: usize) -> Vec<Case> {
    let cases = |(path, bytes): (&'static PathBuf, usize)| {
        (0..bytes).step_by(step).map(move |at| Case(path.clone(), harm(at)))
    };
    stored_files().flat_map(cases).step_by(if crate::is_thorough() { 1 } else { sample }).collect()
}

#[test]
fn every_flipped_byte_gives_the_right_data_or_its_place_and_can_be_repaired() {
    sweep(at_offsets(Harm::Flip, 1, 811));
}

#[test]
fn every_cut_does_too() {
    sweep(at_offsets(Harm::Cut, 1, 1009));
}

#[test]
fn every_zeroed_block_does_too() {
    sweep(at_offsets(Harm::Zero, 128, 23));
}

#[test]
fn every_removed_file_or_log_of_a_queue_does_too() {
    let files = stored_files().map(|file| file.0.as_path());
    let logs = files.flat_map(|file| file.ancestors().take(3));
    let logs = logs.filter(|path| path.starts_with("/queues") && path.components().count() > 2);
    let logs = logs.filter(|path| !path.ends_with("catalog") && !path.ends_with("staged"));
    let paths: BTreeSet<_> = logs.chain(stored_files().map(|file| file.0.as_path())).collect();
    let paths = paths.into_iter().step_by(if crate::is_thorough() { 1 } else { 3 });
    sweep(paths.map(|path| Case(path.into(), Harm::Remove)).collect());
}

#[test]
fn a_queue_that_has_had_nothing_yet_is_told_what_the_journal_has_lost() {
    let segments = UNDISTRIBUTED.iter().filter(|(path, _)| {
        path.starts_with("/journal/entries") && path.extension().is_some_and(|it| it == "seg")
    });
    let blocks = |(path, bytes): (&PathBuf, &Vec<u8>)| {
        let blocks = (0..bytes.len()).step_by(if crate::is_thorough() { 16 } else { 256 });
        blocks.map(|at| Case(path.clone(), Harm::Zero(at))).collect::<Vec<_>>()
    };
    let cases: Vec<_> = segments.flat_map(blocks).collect();
    assert!(cases.len() > 3);
    crate::each(&cases, |case| {
        case.named(|| {
            let (system, mut losses) = (System::with(&case.done_to(UNDISTRIBUTED.clone())), vec![]);
            let foretold = system.stores().verify().unwrap().losses;
            system.stores().repair(&mut |step| losses.extend(step.losses)).unwrap();
            let missed = oracle::go_on(&system, Delivered::default(), false);
            oracle::check_told(&missed, &losses);
            oracle::check_told(&missed, &foretold);
        });
    });
}
