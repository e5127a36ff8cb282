//! `kill -9` for `tjnl run` and `tjnl extract`, at random, while an application writes.
//!
//! `TJNL_TEST_SEED` picks the workload and the delays. `TJNL_TEST_KILL_SECONDS` makes each test go on
//! for that long; without it, one ends when every phase has been hit.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::process::Signal;
use tjnl_testkit::postgres::Cluster;

use super::ledger::{Auditor, Database, SCHEMA, Writer};
use super::phases::{self, Phase, Witness};
use super::{state, watch_for};
use crate::harness::{Ran, Site};
use crate::replay::setting;

const MIN_ROUNDS: u64 = 12;
/// If the kills still miss a kind of moment after so many rounds, they are not aimed as they should be.
const MAX_ROUNDS: u64 = 600;
const AIM: Duration = Duration::from_secs(3);
/// What the writers may do in a round. Unchecked, they would outrun a tjnl that is seldom alive.
const ROUND_TRANSACTIONS: i64 = 20;

/// What the next extraction says of a kill between the intent and the rename, and of one after that.
const UNPUBLISHED: &str = "interrupted before it was published";
const UNCONSUMED: &str = "before an interruption";

/// `run` extracts the queue RUN, and `extract` the queue JOB. Records are split over JOB's messages,
/// and large transactions over its batches.
const QUEUES: &str = "max_batch_messages = 600
    [[distribute]]\nqueue = 'RUN'
    [[distribute]]\nqueue = 'JOB'\nmax_message = 400
    [[extract]]\nqueue = 'RUN'\ndir = 'run'\nformat = 'jsonl'\nevery = '20ms'";

struct Killer<'a> {
    site: &'a Site,
    rng: Rng,
    witness: Option<Witness<'a>>,
    /// It writes the backlogs, between runs.
    writer: Writer,
    run_auditor: Auditor,
    job_auditor: Auditor,
    allowance: &'a AtomicI64,
    hits: BTreeMap<String, u64>,
}

#[test]
fn postgres_loses_nothing_to_kills_in_the_backlog_the_hand_over_and_the_stream() {
    let (site, cluster) = (Site::new(), Cluster::start_with(&phases::SETTINGS));
    let database = Database::Postgres(cluster.url("postgres"));
    kill_at_random("PostgreSQL", &site, &database, Some(Witness::new(&site, &cluster)));
}

#[test]
fn sqlite_loses_nothing_to_kills_in_wal_mode() {
    let site = Site::new();
    kill_at_random("SQLite, WAL", &site, &Database::sqlite(&site, "WAL"), None);
}

#[test]
fn sqlite_loses_nothing_to_kills_in_rollback_journal_mode() {
    let site = Site::new();
    kill_at_random("SQLite, DELETE", &site, &Database::sqlite(&site, "DELETE"), None);
}

#[cfg(feature = "mysql")]
#[test]
fn mysql_and_mariadb_lose_nothing_to_kills() {
    use tjnl_testkit::mysql::{Kind, Server};

    for kind in Kind::ALL {
        let database = Database::Mysql(Server::shared(kind).database());
        kill_at_random(&format!("{kind:?}"), &Site::new(), &database, None);
    }
}

fn kill_at_random(name: &str, site: &Site, db: &Database, witness: Option<Witness<'_>>) {
    let seed = setting("TJNL_TEST_SEED", 1);
    let end = Instant::now() + Duration::from_secs(setting("TJNL_TEST_KILL_SECONDS", 0));
    db.connect().run(SCHEMA).unwrap();
    site.write("tjnl.toml", format!("source = '{}'\n{QUEUES}", db.url()));
    site.ok("tjnl init");
    site.ok("tjnl run --once");
    let mut rng = Rng::with_seed(seed);
    let writers = [1, 2].map(|number| Writer::new(db, number, rng.fork()));
    let writer = Writer::new(db, 0, rng.fork());
    let (run_auditor, job_auditor) = (Auditor::new(), Auditor::new());
    let (allowance, hits) = (&AtomicI64::new(0), BTreeMap::new());
    let mut killer =
        Killer { site, rng, witness, writer, run_auditor, job_auditor, allowance, hits };

    let stop = &AtomicBool::new(false);
    let commits: u64 = thread::scope(|scope| {
        let writers = writers.map(|writer| scope.spawn(move || write(writer, allowance, stop)));
        let killing = scope.spawn(|| {
            for round in 0.. {
                let missed = killer.missed();
                if missed.is_empty() && round >= MIN_ROUNDS && Instant::now() >= end {
                    break;
                }
                assert!(missed.is_empty() || round < MAX_ROUNDS, "no kill hit {missed:?}");
                killer.round(round);
            }
        });
        let killed = killing.join();
        stop.store(true, Relaxed);
        assert!(killed.is_ok(), "with seed {seed}");
        writers.into_iter().map(|writer| writer.join().unwrap()).sum()
    });

    killer.catch_up();
    let commits = commits + killer.writer.commits;
    for auditor in [&killer.run_auditor, &killer.job_auditor] {
        assert_eq!(auditor.commits, commits, "with seed {seed}");
        auditor.compare(db);
    }
    let (rows, hits) = (killer.run_auditor.rows, killer.hits);
    println!("{name}, seed {seed}: {commits} commits, {rows} rows in each queue; {hits:#?}");
}

fn write(mut writer: Writer, allowance: &AtomicI64, stop: &AtomicBool) -> u64 {
    for turn in (1..).take_while(|_| !stop.load(Relaxed)) {
        if allowance.fetch_sub(1, Relaxed) > 0 {
            writer.transact(if turn % 50 == 0 { 400 } else { 6 });
        }
        thread::sleep(Duration::from_millis(20));
    }
    writer.commits
}

impl Killer<'_> {
    /// The kinds of moment that no kill has hit.
    fn missed(&self) -> Vec<String> {
        let phases = Phase::ALL.iter().filter(|_| self.witness.is_some());
        let kinds = phases.map(|phase| format!("run: {phase:?}"));
        let kinds = kinds.chain(["extract".to_owned()]);
        kinds.filter(|kind| !self.hits.contains_key(kind)).collect()
    }

    /// Gives PostgreSQL the backlog that takes the next run through this phase.
    fn prepare(&mut self, aim: Phase) {
        if let Some(witness) = &mut self.witness {
            let (stretches, note_bytes) = match aim {
                Phase::Stream => (0, 0),
                Phase::LaterStep => (3, 100),
                // So much that the journal is written to before the backlog ends.
                Phase::BacklogJournaled => (1, 40_000),
                _ => (1, 100),
            };
            for _ in 0..stretches {
                (0..5).for_each(|_| self.writer.transact_with(20, note_bytes));
                witness.lengthen_wal();
            }
            let step = if aim == Phase::LaterStep { "8MiB" } else { "1GiB" };
            let config = self.site.read("tjnl.toml");
            let rest = config.split("\n[postgres]").next().unwrap();
            self.site.write("tjnl.toml", format!("{rest}\n[postgres]\nbacklog_step = '{step}'"));
            witness.begin();
        }
    }

    fn round(&mut self, round: u64) {
        let aim = Phase::ALL[round as usize % Phase::ALL.len()];
        self.prepare(aim);
        self.allowance.store(ROUND_TRANSACTIONS, Relaxed);
        let run = self.site.spawn("tjnl run");
        match (&mut self.witness, aim) {
            (Some(witness), _) => watch_for(AIM, || witness.phase() >= aim),
            (None, Phase::Opening) => {}
            (None, _) => self.pause(100_000),
        }
        if aim == Phase::Stream {
            // Extractions under a run that is distributing.
            (0..3).for_each(|_| self.kill_job());
            let sign = self.sign_of_publishing("run", "RUN", self.run_auditor.batches);
            self.allowance.store(ROUND_TRANSACTIONS, Relaxed);
            watch_for(AIM, || sign.exists());
        }
        self.pause(if matches!(aim, Phase::Opening | Phase::LaterStep) { 40_000 } else { 5_000 });
        let ran = run.signal(Signal::KILL);
        assert_eq!(ran.status, None, "it ended by itself: {}", ran.stderr);
        assert!(!ran.stderr.contains("error: "), "{}", ran.stderr);
        self.note(ran);
        self.count("run");
        if let Some(phase) = self.witness.as_mut().map(Witness::phase) {
            self.count(&format!("run: {phase:?}"));
        }
        self.kill_job();
        if self.rng.bool() {
            self.run_auditor.read(self.site, "run");
        }
        if round % 24 == 22 {
            self.catch_up();
        }
    }

    fn kill_job(&mut self) {
        // Batches stay where they are until `catch_up`, so that `-f` never has to ask about one.
        let next = self.job_auditor.batches + self.site.files("job", ".jsonl").len() as u64 + 1;
        let is_file = self.site.path("job").exists() && self.rng.u32(..3) == 0;
        let sign = self.sign_of_publishing("job", "JOB", self.job_auditor.batches);
        let job = self.site.spawn(&match is_file {
            true => format!("tjnl extract JOB -f job/JOB-{next:010}.jsonl"),
            false => "tjnl extract JOB --dir job --format jsonl".to_owned(),
        });
        match self.rng.u32(..3) == 0 {
            true => self.pause(60_000),
            false => watch_for(AIM, || sign.exists() || state(&job) == 'Z'),
        }
        let ran = job.signal(Signal::KILL);
        match ran.status {
            None => self.count("extract"),
            status => assert!(matches!(status, Some(0 | 3)), "{}", ran.stderr),
        }
        self.note(ran);
    }

    /// The next batch, or its manifest, which appears just before it. So many have been `taken` away.
    fn sign_of_publishing(&mut self, dir: &str, queue: &str, taken: u64) -> PathBuf {
        let next = taken + self.site.files(dir, ".jsonl").len() as u64 + 1;
        let suffix = if self.rng.bool() { ".manifest.json" } else { "" };
        self.site.path(format!("{dir}/{queue}-{next:010}.jsonl{suffix}"))
    }

    fn catch_up(&mut self) {
        self.note(self.site.ok("tjnl run --once"));
        self.run_auditor.read(self.site, "run");
        let line = "tjnl extract JOB --dir job --format jsonl";
        let ran = self.site.run(line);
        assert!(matches!(ran.status, Some(0 | 3)), "{}", ran.stderr);
        self.note(ran);
        self.job_auditor.read(self.site, "job");
    }

    /// Short pauses are likelier than long ones.
    fn pause(&mut self, at_most_micros: u64) {
        let scale = self.rng.u64(..=at_most_micros);
        thread::sleep(Duration::from_micros(self.rng.u64(..=scale)));
    }

    fn note(&mut self, ran: Ran) {
        for trace in [UNPUBLISHED, UNCONSUMED].into_iter().filter(|t| ran.stderr.contains(t)) {
            self.count(trace);
        }
    }

    fn count(&mut self, kind: &str) {
        *self.hits.entry(kind.to_owned()).or_default() += 1;
    }
}
