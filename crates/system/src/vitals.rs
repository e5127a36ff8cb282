//! Each stage's state and last error, kept in the state directory for the system's status.
//!
//! A stage has a file, which its process holds locked, so a state that outlives the process shows as
//! such. The file is written only when the state changes, and in place at a constant size, so that a
//! full disk can still be reported. No stage depends on it: it is never synced, and a failure to write
//! it is passed over.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use tjnl_fs::{Access, Fs, Lock, Open, parent_dir};
use tjnl_model::{Fault, FaultKind, Remedy};
use tjnl_pipeline::{Role, State};

use crate::config::Config;
use crate::host::Host;
use crate::stage_id::StageId;
use crate::system::System;

const VERSION: u32 = 1;
const FILE_BYTES: usize = 4096;

/// The state of a stage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    /// It works, or waits for input.
    Running,
    /// Its output is full or paused.
    Blocked,
    /// It has met a fault, and is being opened again.
    Retrying,
    /// A fault has ended it.
    Failed,
    /// No process runs it.
    #[default]
    Stopped,
}

impl Condition {
    /// Every state.
    pub const ALL: [Self; 5] =
        [Self::Running, Self::Blocked, Self::Retrying, Self::Failed, Self::Stopped];

    /// Its name in lower case.
    pub fn word(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Blocked => "blocked",
            Self::Retrying => "retrying",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
        }
    }

    pub(crate) fn has_ended(self) -> bool {
        matches!(self, Self::Stopped | Self::Failed)
    }
}

/// What a stage's file holds. Times are in seconds from 1970.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Vitals {
    version: u32,
    pub(crate) state: Condition,
    pub(crate) since: Option<i64>,
    /// When it first came, and its text.
    pub(crate) last_error: Option<(i64, String)>,
    /// The [`selection`] of the process that has the stage.
    #[serde(default)]
    selection: Option<String>,
}

impl Vitals {
    /// `holds_role` is whether some process has the stage's end of its journal or queue. That
    /// process may be one that keeps no file here, or be on another host.
    pub(crate) fn of(stage: &StageId, system: &System, holds_role: bool) -> Self {
        let (fs, path) = (&*system.host.fs, path_of(stage, &system.config));
        // Asked first, so that a process that ends meanwhile is read with its last word.
        let is_alive = fs.kind(&path).is_ok_and(|kind| kind.is_some())
            && try_lock(fs, &path, |lock| lock.is_none()).unwrap_or(false);
        let stored = Self::read(fs, &path);
        let state = match stored.state {
            state if is_alive && !state.has_ended() => state,
            _ if holds_role => Condition::Running,
            Condition::Failed => Condition::Failed,
            _ => Condition::Stopped,
        };
        let selection = stored.selection.filter(|_| is_alive);
        Self { state, since: stored.since.filter(|_| state == stored.state), selection, ..stored }
    }

    /// What to tell the operator, if the stage runs with other tables or columns than `config` gives it.
    pub(crate) fn outdated(&self, stage: &StageId, config: &Config) -> Option<String> {
        let differs = self.selection.is_some() && self.selection != selection(stage, config);
        (differs && !self.state.has_ended()).then(|| {
            format!(
                "{} is running with other `tables` or `exclude_columns`, or other masks, column lists or \
                 filters, than {} has now; start {} again",
                stage.title,
                config.label(),
                Remedy::Run
            )
        })
    }

    fn read(fs: &dyn Fs, path: &Path) -> Self {
        // A read may meet a write half-way.
        let found = (0..3).find_map(|_| serde_json::from_slice(&fs.read(path).ok()?).ok());
        found.filter(|found: &Self| found.version == VERSION).unwrap_or_default()
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut shortened = Self { version: VERSION, ..self.clone() };
        loop {
            let mut bytes = serde_json::to_vec(&shortened).expect("it is plain data");
            match &mut shortened.last_error {
                Some((_, text)) if bytes.len() > FILE_BYTES => {
                    text.truncate(text.floor_char_boundary(text.len().min(FILE_BYTES) * 3 / 4));
                }
                _ => {
                    bytes.resize(FILE_BYTES, b' ');
                    return bytes;
                }
            }
        }
    }
}

/// Keeps one stage's file, unless another process does.
pub(crate) struct Recorder {
    host: Host,
    path: Option<PathBuf>,
    lock: Option<Lock>,
    selection: Option<String>,
    /// The state and the error that were last noted.
    noted: Option<(Condition, Option<String>)>,
}

impl Recorder {
    pub(crate) fn new(stage: &StageId, System { config, host, .. }: &System) -> Self {
        let path = config.has_state.then(|| path_of(stage, config));
        let selection = selection(stage, config);
        Self { host: host.clone(), path, lock: None, selection, noted: None }
    }

    pub(crate) fn observe(&mut self, state: State<'_>) {
        match state {
            State::Blocked => self.note(Condition::Blocked, None),
            State::Retrying(fault) => self.note(Condition::Retrying, Some(fault.to_string())),
            // A second process that is turned away says nothing of the stage in the first.
            State::Failed(fault) if fault.kind() == FaultKind::Busy && self.noted.is_none() => {}
            State::Failed(fault) => self.note(Condition::Failed, Some(fault.to_string())),
            State::Stopped => self.note(Condition::Stopped, None),
            _ => self.note(Condition::Running, None),
        }
    }

    /// Notes how a job that played the stage ended. A mistake in what was asked for, or a role that
    /// was taken, says nothing of the stage.
    pub(crate) fn conclude(&mut self, fault: Option<&Fault>) {
        match fault {
            Some(fault) if matches!(fault.kind(), FaultKind::Busy | FaultKind::Config) => {}
            Some(fault) if !self.host.stop.is_requested() => {
                self.note(Condition::Failed, Some(fault.to_string()));
            }
            _ => self.note(Condition::Stopped, None),
        }
    }

    fn note(&mut self, state: Condition, error: Option<String>) {
        let now = Some((state, error));
        if self.noted != now
            && let Err(error) = self.write(state, now.as_ref().and_then(|now| now.1.clone()))
        {
            tracing::debug!("a stage's state is not recorded: {error}");
        }
        self.noted = now;
    }

    fn write(&mut self, state: Condition, error: Option<String>) -> tjnl_fs::Result<()> {
        let (fs, Some(path)) = (&*self.host.fs, &self.path) else { return Ok(()) };
        if self.lock.is_none() {
            fs.create_dirs(parent_dir(path), Access::Private)?;
            let Some(lock) = try_lock(fs, path, |lock| lock)? else { return Ok(()) };
            self.lock = Some(lock);
        }
        let (mut vitals, now) = (Vitals::read(fs, path), self.host.clock.now().seconds());
        if self.noted.as_ref().is_none_or(|noted| noted.0 != state) {
            vitals.since = Some(now);
        }
        vitals.state = state;
        vitals.last_error = error.map(|text| (now, text)).or(vitals.last_error);
        vitals.selection.clone_from(&self.selection);
        fs.open(path, Open::Write)?.write_at(0, &vitals.to_bytes())
    }
}

/// A digest of the tables and columns that a stage passes on under `config`, if it chooses any.
fn selection(stage: &StageId, config: &Config) -> Option<String> {
    let is_own = |queue: &str| stage.queue.as_ref().is_none_or(|q| q.eq_ignore_ascii_case(queue));
    let served = config.distributions.iter().filter(|d| is_own(d.queue.as_str()));
    let definitions = served.map(|distribution| &distribution.options.definition);
    let rules =
        definitions.clone().filter(|d| !d.rules.is_empty()).map(|d| format!("{:?}", d.rules));
    let rules = String::from_iter(BTreeSet::from_iter(rules));
    let patterns = definitions.map(|d| [&d.tables, &d.exclude_columns].map(BTreeSet::from_iter));
    let text = serde_json::to_vec(&BTreeSet::from_iter(patterns)).expect("it is plain data");
    matches!(stage.role, Role::Capture | Role::Distribute)
        .then(|| hex::encode(digest(&SHA256, &[text, rules.into_bytes()].concat())))
}

fn path_of(stage: &StageId, config: &Config) -> PathBuf {
    let names = [&stage.queue, &stage.address, &stage.remote_queue].into_iter().flatten();
    let names: String = names.map(|name| format!("-{}", name.to_ascii_uppercase())).collect();
    // These take turns at one role, so whichever last had it says how the queue's consumer fares.
    let kind = if stage.role == Role::Apply { "extract" } else { stage.stage };
    config.state_dir.join("stages").join(format!("{kind}{names}.json"))
}

/// Tries a file's lock under its directory's, so that one who only looks is never taken for a stage.
fn try_lock<T>(
    fs: &dyn Fs,
    path: &Path,
    then: impl FnOnce(Option<Lock>) -> T,
) -> tjnl_fs::Result<T> {
    let _directory = fs.lock(parent_dir(path))?;
    fs.try_lock(path).map(then)
}
