//! Each stage's state and last error, kept in the state directory for `tjnl status`.
//!
//! A stage has a file, which its process holds locked, so a state that outlives the process shows as
//! such. The file is written only when the state changes, and in place at a constant size, so that a
//! full disk can still be reported. No stage depends on it: it is never synced, and a failure to write
//! it is passed over.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tjnl_fs::{Access, Fs, Lock, Open, RealFs, parent_dir};
use tjnl_model::FaultKind;
use tjnl_model::stage::{Clock, SystemClock};
use tjnl_pipeline::{Role, State};

use crate::config::{Config, Reception};
use crate::{exit, signals};

const VERSION: u32 = 1;
const FILE_BYTES: usize = 4096;

/// One of a system's stages.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct StageId {
    pub(crate) stage: &'static str,
    pub(crate) queue: Option<String>,
    pub(crate) address: Option<String>,
    pub(crate) remote_queue: Option<String>,
    #[serde(skip)]
    pub(crate) role: Role,
    #[serde(skip)]
    pub(crate) title: String,
}

impl StageId {
    pub(crate) fn capture() -> Self {
        Self::new("capture", Role::Capture, None, "capture".to_owned())
    }

    pub(crate) fn distribute(queue: &str) -> Self {
        Self::new("distribute", Role::Distribute, Some(queue), format!("distribution to {queue}"))
    }

    pub(crate) fn transmit(queue: &str, to: &tjnl_queue::Destination) -> Self {
        let title = format!("transmission of {queue} to {}", to.address);
        Self::new("transmit", Role::Transmit, Some(queue), title).far(&to.address, &to.queue)
    }

    pub(crate) fn receive(Reception { queue, address, remote_queue, .. }: &Reception) -> Self {
        let title = format!("receiving of {remote_queue} from {address}");
        Self::new("receive", Role::Transmit, Some(queue.as_str()), title).far(address, remote_queue)
    }

    pub(crate) fn extract(queue: &str) -> Self {
        Self::new("extract", Role::Extract, Some(queue), format!("extraction of {queue}"))
    }

    pub(crate) fn sweep() -> Self {
        Self::new("sweep", Role::Sweep, None, "sweeper".to_owned())
    }

    fn new(stage: &'static str, role: Role, queue: Option<&str>, title: String) -> Self {
        let queue = queue.map(str::to_owned);
        Self { stage, queue, address: None, remote_queue: None, role, title }
    }

    fn far(self, address: &impl ToString, queue: &impl ToString) -> Self {
        Self { address: Some(address.to_string()), remote_queue: Some(queue.to_string()), ..self }
    }

    /// A digest of the tables and columns that it passes on under `config`, if it chooses any.
    fn selection(&self, config: &Config) -> Option<String> {
        let is_own =
            |queue: &str| self.queue.as_ref().is_none_or(|q| q.eq_ignore_ascii_case(queue));
        let served = config.distributions.iter().filter(|d| is_own(d.queue.as_str()));
        let definitions = served.map(|distribution| &distribution.options.definition);
        let patterns =
            definitions.map(|d| [&d.tables, &d.exclude_columns].map(BTreeSet::from_iter));
        let text = serde_json::to_vec(&BTreeSet::from_iter(patterns)).expect("it is plain data");
        matches!(self.role, Role::Capture | Role::Distribute)
            .then(|| hex::encode(Sha256::digest(text)))
    }

    fn path(&self, config: &Config) -> PathBuf {
        let names = [&self.queue, &self.address, &self.remote_queue].into_iter().flatten();
        let names: String = names.map(|name| format!("-{}", name.to_ascii_uppercase())).collect();
        config.state_dir.join("stages").join(format!("{}{names}.json", self.stage))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Condition {
    Running,
    Blocked,
    Retrying,
    Failed,
    #[default]
    Stopped,
}

impl Condition {
    pub(crate) const ALL: [Self; 5] =
        [Self::Running, Self::Blocked, Self::Retrying, Self::Failed, Self::Stopped];

    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Blocked => "blocked",
            Self::Retrying => "retrying",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
        }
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
    /// The [selection](StageId::selection) of the process that has the stage.
    #[serde(default)]
    selection: Option<String>,
}

impl Vitals {
    /// `holds_role` is whether some process has the stage's end of its journal or queue. That
    /// process may be one that keeps no file here, or be on another host.
    pub(crate) fn of(stage: &StageId, config: &Config, holds_role: bool) -> Self {
        let path = stage.path(config);
        // Asked first, so that a process that ends meanwhile is read with its last word.
        let is_alive = path.exists() && try_lock(&path, |lock| lock.is_none()).unwrap_or(false);
        let stored = Self::read(&path);
        let state = match stored.state {
            Condition::Running | Condition::Blocked | Condition::Retrying if is_alive => {
                stored.state
            }
            _ if holds_role => Condition::Running,
            Condition::Failed => Condition::Failed,
            _ => Condition::Stopped,
        };
        let selection = stored.selection.filter(|_| is_alive);
        Self { state, since: stored.since.filter(|_| state == stored.state), selection, ..stored }
    }

    /// What to tell the operator, if the stage runs with other tables or columns than `config` gives it.
    pub(crate) fn outdated(&self, stage: &StageId, config: &Config) -> Option<String> {
        let is_up = !matches!(self.state, Condition::Stopped | Condition::Failed);
        (is_up && self.selection.is_some() && self.selection != stage.selection(config)).then(|| {
            format!(
                "{} is running with other `tables` or `exclude_columns` than {:?} has now; start \
                 `tjnl run` again",
                stage.title, config.path
            )
        })
    }

    fn read(path: &Path) -> Self {
        // A read may meet a write half-way.
        let found = (0..3).find_map(|_| serde_json::from_slice(&RealFs.read(path).ok()?).ok());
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
    path: Option<PathBuf>,
    lock: Option<Lock>,
    selection: Option<String>,
    /// The state and the error that were last noted.
    noted: Option<(Condition, Option<String>)>,
}

impl Recorder {
    pub(crate) fn new(stage: &StageId, config: &Config) -> Self {
        let path = config.has_state.then(|| stage.path(config));
        Self { path, lock: None, selection: stage.selection(config), noted: None }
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

    /// Notes how a command that played the stage ended. A mistake in its arguments, or a role that
    /// was taken, says nothing of the stage.
    pub(crate) fn conclude<T>(&mut self, result: &anyhow::Result<T>) {
        match result {
            Err(error) if matches!(exit::kind(error), FaultKind::Busy | FaultKind::Config) => {}
            Err(error) if !signals::was_received() => {
                self.note(Condition::Failed, Some(format!("{error:#}")));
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
        let Some(path) = &self.path else { return Ok(()) };
        if self.lock.is_none() {
            RealFs.create_dirs(parent_dir(path), Access::Private)?;
            let Some(lock) = try_lock(path, |lock| lock)? else { return Ok(()) };
            self.lock = Some(lock);
        }
        let (mut vitals, now) = (Vitals::read(path), SystemClock.now().seconds());
        if self.noted.as_ref().is_none_or(|noted| noted.0 != state) {
            vitals.since = Some(now);
        }
        vitals.state = state;
        vitals.last_error = error.map(|text| (now, text)).or(vitals.last_error);
        vitals.selection.clone_from(&self.selection);
        RealFs.open(path, Open::Write)?.write_at(0, &vitals.to_bytes())
    }
}

/// Tries a file's lock under its directory's, so that one who only looks is never taken for a stage.
fn try_lock<T>(path: &Path, then: impl FnOnce(Option<Lock>) -> T) -> tjnl_fs::Result<T> {
    let _turn = RealFs.lock(parent_dir(path))?;
    RealFs.try_lock(path).map(then)
}
