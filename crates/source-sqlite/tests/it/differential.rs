//! Random schemas and statements: the stream must give the tables after every commit.
//!
//! Set `TJNL_SEEDS` to a number for a longer run.

use tjnl_testkit::Recorded;
use tjnl_testkit::sqlite::Workload;

use crate::support::{Rig, Tables, WAL, show};

const STEPS: usize = 60;
const SESSION: &str = "PRAGMA foreign_keys = ON; PRAGMA cache_size = 2; PRAGMA synchronous = OFF; \
                       PRAGMA wal_autocheckpoint = 20;";

#[derive(Clone, Copy, PartialEq)]
enum Writer {
    Shell,
    Bundled,
}

#[test]
fn the_shell_in_wal_mode_gives_exactly_its_commits() {
    seeds(0).for_each(|seed| run(seed, WAL, Writer::Shell));
}

#[test]
fn the_bundled_library_in_wal_mode_gives_exactly_its_commits() {
    seeds(1).for_each(|seed| run(seed, WAL, Writer::Bundled));
}

#[test]
fn the_shell_with_a_rollback_journal_gives_whole_commits() {
    seeds(2).for_each(|seed| run(seed, "", Writer::Shell));
}

fn seeds(group: u64) -> impl Iterator<Item = u64> {
    let count = std::env::var("TJNL_SEEDS").map_or(25, |count| count.parse().unwrap());
    (0..count).map(move |n| n * 3 + group)
}

fn run(seed: u64, mode: &str, writer: Writer) {
    let (mut workload, mut rng) = (Workload::new(seed), fastrand::Rng::with_seed(seed));
    let (page_size, auto_vacuum) = (512 << rng.u32(..4), rng.u32(..4) == 0);
    let mut script = format!(
        "PRAGMA page_size = {page_size}; PRAGMA auto_vacuum = {}; {mode}\n{}{SESSION}",
        u8::from(auto_vacuum),
        workload.schema()
    );
    let mut rig = Rig::new(&script);
    let db = rig.connect();
    db.execute_batch(SESSION).unwrap();
    rig.drain();

    // The tables after each commit that changed them, since the last drain.
    let mut commits = vec![Tables::default()];
    for step in 1..=STEPS {
        for line in workload.step() {
            script += &format!("\n{line}");
            let printed = match writer {
                Writer::Shell => rig.app.try_run(&line),
                Writer::Bundled => {
                    db.execute_batch(&line).err().map(|e| e.to_string()).unwrap_or_default()
                }
            };
            let expected = printed.is_empty() || Workload::may_fail_with(&printed);
            assert!(expected, "seed {seed}: {printed}\n{script}");
        }
        commits.push(Tables::read(&db));
        if step == STEPS || rng.u32(..6) == 0 {
            commits.dedup();
            if let Err(cause) = compare(&mut rig, &commits, mode == WAL) {
                panic!("{script}\nseed {seed}: {cause}");
            }
            script += "\n-- in step";
            commits.drain(..commits.len() - 1);
            if rng.u32(..4) == 0 {
                rig.stop();
                rig.drain();
            }
        }
    }
}

/// Each transaction must end on a commit: the very next one, unless it is marked as merged.
fn compare(rig: &mut Rig, commits: &[Tables], exact: bool) -> Result<(), String> {
    let mut reached = 0;
    for entry in rig.try_drain().map_err(|fault| fault.to_string())? {
        rig.replica.apply(&entry)?;
        let merged = matches!(&entry, Recorded::Transaction(_, commit) if commit.merged);
        if merged && exact {
            return Err("a transaction is marked as merged".to_owned());
        }
        let last = if merged { commits.len() - 1 } else { reached + 1 };
        match (reached..=last).rfind(|&at| commits.get(at) == Some(&rig.replica)) {
            Some(at) => reached = at,
            None => {
                return Err(mismatch(
                    &rig.replica,
                    &commits[last.min(commits.len() - 1)],
                    &show(&entry),
                ));
            }
        }
    }
    let last = &commits[commits.len() - 1];
    if rig.replica == *last { Ok(()) } else { Err(mismatch(&rig.replica, last, "the end")) }
}

fn mismatch(replica: &Tables, tables: &Tables, after: &str) -> String {
    let (extra, missing) = (replica.beyond(tables), tables.beyond(replica));
    format!("the stream has {extra:?} and lacks {missing:?} after {after}")
}
