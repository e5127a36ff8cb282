//! A system that captures a database, and the copies that its queues give.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::thread;

use rustix::process::Signal;
use serde_json::Value;

use super::copy::{Replica, Tables, strings};
use super::period::Period;
use crate::harness::{Ran, Running, Site, eventually, json_lines};

/// A database to capture.
pub(crate) trait Source {
    /// How tjnl reaches it.
    fn url(&self) -> String;

    /// The committed rows of each table that `*` takes.
    fn tables(&mut self) -> Tables;
}

/// A test reaches its source's fields through it.
pub(crate) struct Replayed<S> {
    pub(crate) site: Site,
    source: S,
    run: Option<Running>,
    /// For each queue, how many batches have been replayed, and the result.
    replicas: BTreeMap<String, (usize, Replica)>,
    /// The tables at each checkpoint, whose id is its index.
    recorded: Vec<Tables>,
}

impl<S: Source> Replayed<S> {
    /// A directory with no configuration yet.
    pub(crate) fn of(source: S) -> Self {
        Self {
            site: Site::new(),
            source,
            run: None,
            replicas: BTreeMap::new(),
            recorded: Vec::new(),
        }
    }

    /// Writes `tjnl.toml`, in which `settings` go on from the end of `[capture.main]`.
    pub(crate) fn configure(&self, settings: &str) {
        let url = self.source.url();
        let config = format!(
            "source = '{url}'\n[[distribute]]\nqueue = 'Q'\ncapture = 'main'\n\
             [capture.main]\ncheckpoints = ['*']\n{settings}\n"
        );
        self.site.write("tjnl.toml", config);
    }

    pub(crate) fn init(&self, settings: &str) -> Ran {
        self.configure(settings);
        self.site.ok("tjnl init --snapshot --mend")
    }

    /// Starts `tjnl run`, and waits until it has the capture role.
    pub(crate) fn start(&mut self) {
        let mut run = self.site.spawn("tjnl run");
        eventually("capture runs", || {
            assert!(run.child.try_wait().unwrap().is_none(), "{}", run.stderr());
            self.status()["capture"]["running"] == true
        });
        self.run = Some(run);
    }

    /// Ends `tjnl run`, if it is up.
    pub(crate) fn kill(&mut self) -> Option<Ran> {
        let mut run = self.run.take()?;
        let has_ended = run.child.try_wait().unwrap().is_some();
        Some(if has_ended { run.wait() } else { run.signal(Signal::KILL) })
    }

    pub(crate) fn is_running(&self) -> bool {
        self.run.is_some()
    }

    pub(crate) fn status(&self) -> Value {
        self.site.run("tjnl status --json --check --allow-stopped").json().remove(0)
    }

    /// Whether the system is unhealthy, with a problem that holds `words`.
    pub(crate) fn complains_of(&self, words: &str) -> bool {
        let status = self.status();
        status["healthy"] == false && status["problems"].to_string().contains(words)
    }

    #[track_caller]
    pub(crate) fn assert_healthy(&self) {
        let status = self.status();
        assert_eq!(status["healthy"], true, "{}", status["problems"]);
    }

    /// The id for the next checkpoint.
    pub(crate) fn next_id(&self) -> usize {
        self.recorded.len()
    }

    /// Notes the tables as what the checkpoint with the next id must give, and returns that id.
    pub(crate) fn record(&mut self) -> usize {
        self.recorded.push(self.source.tables());
        self.recorded.len() - 1
    }

    /// Issues the checkpoint `DAY` by the command, and replays up to it.
    #[track_caller]
    pub(crate) fn checkpoint(&mut self) -> Period {
        let id = self.record();
        self.site.ok(&format!("tjnl checkpoint DAY --id {id}"));
        if !self.is_running() {
            self.site.ok("tjnl run --once --only distribute");
        }
        let mut period = Period::default();
        eventually("the checkpoint arrives", || {
            period.append(self.extract("Q"));
            let has_arrived = period.at_checkpoint(id).is_some();
            assert!(has_arrived || self.is_running(), "the checkpoint was not journaled");
            has_arrived
        });
        period
    }

    /// Runs `tjnl run --once`, replays, and compares with the tables as they are now.
    #[track_caller]
    pub(crate) fn run_once(&mut self) -> Period {
        self.site.ok("tjnl run --once");
        let mut period = self.extract("Q");
        period.differences.extend(self.differences());
        period
    }

    /// Reaches a point at which the copy must be right, whether or not `tjnl run` is up.
    #[track_caller]
    pub(crate) fn settle(&mut self) -> Period {
        if self.is_running() { self.checkpoint() } else { self.run_once() }
    }

    /// Waits, with no checkpoint, until the copy of a table is right.
    #[track_caller]
    pub(crate) fn await_copy(&mut self, table: &str) -> Period {
        let mut period = Period::default();
        eventually(&format!("the copy of {table} is right"), || {
            period.append(self.extract("Q"));
            !self.differences().iter().any(|text| text.starts_with(&format!("{table}:")))
        });
        period
    }

    /// How the copy differs from the tables as they are now.
    pub(crate) fn differences(&mut self) -> Vec<String> {
        self.replicas["Q"].1.differences(&self.source.tables(), &[])
    }

    /// Runs `tjnl extract --until`. The next `extract` replays what it has published.
    pub(crate) fn until(&self, name: &str, id: usize, timeout: &str) -> Ran {
        self.site.run(&format!(
            "tjnl extract Q --dir Q --format jsonl --json --until {name} --id {id} \
             --timeout {timeout}"
        ))
    }

    /// Drains a queue and replays its new batches. Only `APP` is excused its stale tables.
    pub(crate) fn extract(&mut self, queue: &str) -> Period {
        let ran = self.site.run(&format!("tjnl extract {queue} --dir {queue} --format jsonl"));
        assert!(matches!(ran.status, Some(0 | 3)), "{ran:?}");
        let (replayed, replica) = self.replicas.entry(queue.to_owned()).or_default();
        let mut period = Period::default();
        for file in self.site.files(queue, ".jsonl").split_off(*replayed) {
            let manifest = self.site.read(file.with_added_extension("manifest.json"));
            let manifest: Value = serde_json::from_str(&manifest).unwrap();
            let lines = json_lines(&self.site.read(file));
            lines.iter().for_each(|line| replica.apply(&manifest, line));
            if let Some(id) = manifest["checkpoint_id"].as_str() {
                let stale = strings(&manifest["stale_tables"]);
                assert!(manifest["checkpoint"] == "APP" || stale.is_empty(), "{id}: {stale:?}");
                let found =
                    replica.differences(&self.recorded[id.parse::<usize>().unwrap()], &stale);
                period.differences.extend(found.iter().map(|d| format!("{d}, at checkpoint {id}")));
            }
            *replayed += 1;
            period.manifests.push(manifest);
            period.lines.extend(lines);
        }
        period
    }
}

impl<S> Deref for Replayed<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.source
    }
}

impl<S> DerefMut for Replayed<S> {
    fn deref_mut(&mut self) -> &mut S {
        &mut self.source
    }
}

impl<S> Drop for Replayed<S> {
    fn drop(&mut self) {
        if let Some(run) = self.run.take().filter(|_| thread::panicking()) {
            eprintln!("tjnl run logged:\n{}", run.stderr());
        }
    }
}
