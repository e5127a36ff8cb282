//! What can be seen of a system without taking any role. A part that cannot be read is a line of the
//! report, and no failure of the command: a monitor would otherwise keep its last, healthy figures.

use std::path::Path;

use anyhow::{Result, bail};
use serde::{Serialize, Serializer};
use tjnl_distributor::SenderPosition;
use tjnl_extractor::History;
use tjnl_fs::RealFs;
use tjnl_journal::{Journal, Status};
use tjnl_model::admin::{Finding, Lag, Severity};
use tjnl_model::journal::{Entry, JournalRead};
use tjnl_model::stage::{Clock, SystemClock};
use tjnl_model::time::Timestamp;
use tjnl_model::{Fault, printable};
use tjnl_queue::Attributes;

use crate::commands::queue::pauses;
use crate::config::QueueName;
use crate::findings::Remark;
use crate::gap;
use crate::output::utc;
use crate::queue_stages::forwarded_to;
use crate::sources::SourceUrl;
use crate::stores::{Location, holds_store, is_shared};
use crate::system::{System, started};
use crate::vitals::{Condition, StageId, Vitals};

#[derive(Default, Serialize)]
pub(super) struct Report {
    pub(super) system: String,
    pub(super) healthy: bool,
    pub(super) problems: Vec<String>,
    pub(super) warnings: Vec<String>,
    pub(super) source: Option<String>,
    pub(super) stages: Vec<Stage>,
    pub(super) capture: Option<Capture>,
    pub(super) journal_error: Option<String>,
    pub(super) queue_store_error: Option<String>,
    pub(super) queues: Vec<Queue>,
    pub(super) disks: Vec<Disk>,
}

#[derive(Serialize)]
pub(super) struct Stage {
    #[serde(flatten)]
    pub(super) id: StageId,
    pub(super) state: Condition,
    pub(super) since: Option<Time>,
    pub(super) last_error: Option<String>,
    pub(super) last_error_time: Option<Time>,
    /// Whether `tjnl run` runs it, rather than a command now and then.
    #[serde(skip)]
    pub(super) is_standing: bool,
}

#[derive(Default, Serialize)]
pub(super) struct Capture {
    pub(super) running: bool,
    pub(super) last_transaction_id: u64,
    pub(super) journal_bytes: u64,
    pub(super) journal_max_bytes: Option<u64>,
    pub(super) journal_full: bool,
    pub(super) pending_changes: Option<u64>,
    pub(super) pending_bytes: Option<u64>,
    pub(super) retained_bytes: Option<u64>,
    pub(super) snapshot_pending: bool,
    pub(super) findings: Vec<Remark>,
    pub(super) error: Option<String>,
}

#[derive(Default, Serialize)]
pub(super) struct Queue {
    pub(super) name: String,
    pub(super) messages: u64,
    pub(super) bytes: u64,
    pub(super) oldest_age_seconds: Option<u64>,
    pub(super) distributing: bool,
    pub(super) extracting: bool,
    /// Bytes of the journal that wait for it. Null if this system does not distribute to it.
    pub(super) undistributed_bytes: Option<u64>,
    /// How long ago the first transaction of those committed.
    pub(super) undistributed_age_seconds: Option<u64>,
    pub(super) batches: u64,
    pub(super) records: u64,
    pub(super) last_batch: Option<String>,
    pub(super) last_batch_time: Option<Time>,
    pub(super) last_checkpoint: Option<String>,
    pub(super) last_checkpoint_id: Option<String>,
    pub(super) last_checkpoint_time: Option<Time>,
    pub(super) unsettled: Option<String>,
    pub(super) error: Option<String>,
    #[serde(skip)]
    attributes: Attributes,
}

#[derive(Serialize)]
pub(super) struct Disk {
    pub(super) path: String,
    /// Null for a directory of batches, which is its reader's to empty.
    pub(super) used_bytes: Option<u64>,
    pub(super) free_bytes: Option<u64>,
}

/// Seconds from 1970.
#[derive(Clone, Copy)]
pub(super) struct Time(pub(super) i64);

impl Time {
    pub(super) fn age_seconds(self) -> u64 {
        SystemClock.now().seconds().saturating_sub(self.0).try_into().unwrap_or(0)
    }
}

impl From<Timestamp> for Time {
    fn from(time: Timestamp) -> Self {
        Self(time.seconds())
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        Timestamp::new(self.0, 0).map(utc).serialize(to)
    }
}

impl Report {
    pub(super) fn gather(system: &System) -> Result<Self> {
        let config = &system.config;
        let mut report = Self { system: config.system.to_string(), ..Self::default() };
        let (journal, status) = (report.read_journal(system))
            .inspect_err(|fault| report.journal_error = Some(fault.to_string()))
            .unwrap_or(None)
            .unzip();
        if let Some(source) = config.source()? {
            let is_running = status.as_ref().is_some_and(|status| status.capturing);
            report.add_stage(system, StageId::capture(), is_running, source != SourceUrl::Feed);
            report.source = Some(source.to_string());
            if report.journal_error.is_none() {
                report.capture = Some(Capture::gather(system, &source, journal.as_ref(), status));
            }
        }
        let defined = defined_queues(system).unwrap_or_else(|error| {
            report.queue_store_error = Some(error.to_string());
            Vec::new()
        });
        let configured = (config.distributions.iter().map(|d| d.queue.as_str()))
            .chain(config.queues.receptions.iter().map(|r| r.queue.as_str()))
            .chain(config.extractions.iter().map(|e| e.queue.as_str()));
        for name in configured.chain(defined.iter().map(|queue| queue.name.as_str())) {
            if !report.queues.iter().any(|queue| queue.name.eq_ignore_ascii_case(name)) {
                let definition =
                    defined.iter().find(|q| q.name.as_str().eq_ignore_ascii_case(name));
                report.add_queue(system, journal.as_ref(), name, definition)?;
            }
        }
        if let Some(Location::Postgres(_)) = config.queues.store {
            // It holds no role, and where it has never run, cron or another host sweeps.
            report.add_stage(system, StageId::sweep(), false, false);
        }
        report.disks = Disk::gather(system);
        Ok(report)
    }

    fn read_journal(&mut self, system: &System) -> Result<Option<(Journal, Status)>, Fault> {
        let Some(journal) = system.journal()? else { return Ok(None) };
        let status = journal.status()?;
        self.warnings = system.retention_warnings(&journal)?;
        Ok(Some((journal, status)))
    }

    fn add_stage(&mut self, system: &System, id: StageId, holds_role: bool, is_standing: bool) {
        let vitals = Vitals::of(&id, &system.config, holds_role);
        self.warnings.extend(vitals.outdated(&id, &system.config));
        let Vitals { state, since, last_error, .. } = vitals;
        let (last_error_time, last_error) = last_error.map(|(at, text)| (Time(at), text)).unzip();
        let since = since.map(Time);
        self.stages.push(Stage { id, state, since, last_error, last_error_time, is_standing });
    }

    fn add_queue(
        &mut self,
        system: &System,
        journal: Option<&Journal>,
        name: &str,
        definition: Option<&tjnl_queue::Queue>,
    ) -> Result<()> {
        let (config, parsed) =
            (&system.config, name.parse::<QueueName>().map_err(anyhow::Error::msg)?);
        let is_distributed = config.distribution(&parsed).is_some();
        let mut queue = Queue { name: name.to_owned(), ..Queue::default() };
        queue.error = self.queue_store_error.clone().or_else(|| {
            let filled = queue.fill(system, journal.filter(|_| is_distributed), definition);
            filled.err().map(|error| format!("{error:#}"))
        });
        if is_distributed {
            // A shared queue's sender may be another system's.
            let holds_role = queue.distributing && !is_shared(&system.queues, name);
            self.add_stage(system, StageId::distribute(name), holds_role, true);
        }
        for reception in config.queues.receptions.iter().filter(|r| r.queue == parsed) {
            self.add_stage(system, StageId::receive(reception), false, true);
        }
        if let Some(to) = definition.and_then(forwarded_to) {
            self.add_stage(system, StageId::transmit(name, to), queue.extracting, true);
        } else if definition.is_none_or(|queue| queue.kind.destination().is_none()) {
            let is_scheduled = config.extraction(&parsed).is_some();
            self.add_stage(system, StageId::extract(name), queue.extracting, is_scheduled);
        }
        self.warnings.extend(queue.warnings());
        self.queues.push(queue);
        Ok(())
    }
}

impl Capture {
    fn gather(
        system: &System,
        source: &SourceUrl,
        journal: Option<&Journal>,
        status: Option<Status>,
    ) -> Self {
        let lag = || {
            if *source == SourceUrl::Feed {
                return Ok(Lag::default());
            }
            let position = started(status.as_ref().and_then(|s| s.source_position.as_deref()))?;
            journal.map_or(Ok(Lag::default()), |journal| lag_at(system, journal, position))
        };
        let mut capture = match lag() {
            Err(fault) => Self { error: Some(fault.to_string()), ..Self::default() },
            Ok(lag) => Self {
                pending_changes: lag.pending_changes,
                pending_bytes: lag.pending_bytes,
                retained_bytes: lag.retained_bytes,
                snapshot_pending: lag.snapshot_pending,
                findings: lag.findings.iter().map(Remark::from).collect(),
                ..Self::default()
            },
        };
        if let Some(Err(gap)) = journal.map(|journal| system.refuse_gap(journal)) {
            let gap = gap.to_string();
            // It is told once, in its stored words.
            capture.findings.retain(|finding| !finding.is_part_of(&gap));
            capture.findings.insert(0, Remark::from(&Finding::new(Severity::Lack, gap)));
        }
        capture.journal_max_bytes = system.config.max_journal_bytes;
        if let Some(status) = status {
            (capture.running, capture.journal_full) = (status.capturing, status.full);
            capture.last_transaction_id = status.last_transaction_id;
            capture.journal_bytes = status.stored_bytes;
        }
        capture
    }
}

impl Queue {
    /// `journal` is given if this system distributes to it. With no `definition` it is yet to be made.
    fn fill(
        &mut self,
        system: &System,
        journal: Option<&Journal>,
        definition: Option<&tjnl_queue::Queue>,
    ) -> Result<()> {
        let status = definition.map(|_| system.queues.target_status(&self.name)).transpose()?;
        if let Some(journal) = journal {
            let position = status.as_ref().map(|status| system.position_in(status)).transpose()?;
            let position = position.flatten();
            let position = position.as_ref().map(SenderPosition::journal);
            let bytes = *self.undistributed_bytes.insert(journal.backlog_bytes(position)?);
            // A running distributor may have moved on, and the journal with it.
            let next = (bytes > 0).then(|| next_time(journal, &self.name, position).ok()?);
            self.undistributed_age_seconds = next.flatten().map(Time::age_seconds);
        }
        let Some(status) = status else { return Ok(()) };
        (self.messages, self.bytes) = (status.messages, status.bytes);
        (self.distributing, self.extracting) = (status.has_producer, status.has_consumer);
        self.oldest_age_seconds =
            status.oldest.map(|at| at.elapsed().unwrap_or_default().as_secs());
        self.attributes = status.queue.attributes;
        // A queue that another kind of consumer reads has no batches.
        let history = History::parse(&status.consumer_state).unwrap_or_default();
        (self.batches, self.records) = (history.batches, history.records);
        self.last_batch = history.last_batch.map(|path| path.display().to_string());
        self.last_batch_time = history.last_batch_time.map(Time::from);
        self.last_checkpoint_time = history.last_checkpoint_time.map(Time::from);
        self.unsettled = history.unsettled.map(|path| path.display().to_string());
        if let Some(checkpoint) = history.last_checkpoint {
            self.last_checkpoint = Some(checkpoint.name().to_owned());
            self.last_checkpoint_id = checkpoint.id().map(str::to_owned);
        }
        Ok(())
    }

    fn warnings(&self) -> impl Iterator<Item = String> {
        let Self { name, attributes, .. } = self;
        let is_full = attributes.max_messages.is_some_and(|cap| self.messages >= cap)
            || attributes.max_bytes.is_some_and(|cap| self.bytes >= cap);
        let unsettled = self.unsettled.as_ref().filter(|_| !self.extracting);
        [
            is_full.then(|| format!("queue {name} is full; extract it, or raise its maximum")),
            pauses(*attributes).map(|list| format!("queue {name} is paused: {list}")),
            unsettled.map(|path| {
                format!("{} was interrupted; the next extraction settles it", printable(path))
            }),
        ]
        .into_iter()
        .flatten()
    }
}

impl Disk {
    fn gather(system: &System) -> Vec<Self> {
        let config = &system.config;
        let state = config.has_state.then_some(&config.state_dir);
        let store = match &config.queues.store {
            Some(Location::Directory(dir)) => Some(dir),
            _ => None,
        };
        let ours = state.into_iter().chain(store).map(|dir| (dir, Some(used_bytes(dir))));
        let mut disks = Vec::<Self>::new();
        for (dir, used_bytes) in ours.chain(config.extractions.iter().map(|e| (&e.dir, None))) {
            let dir = std::path::absolute(dir).unwrap_or_else(|_| dir.clone());
            // A directory that is yet to be made will be on the disk of the one above it.
            let free_bytes = dir.ancestors().find_map(|dir| RealFs.free_bytes(dir).ok());
            let path = dir.display().to_string();
            if !disks.iter().any(|disk| disk.path == path) {
                disks.push(Self { path, used_bytes, free_bytes });
            }
        }
        disks
    }
}

/// Asks the database, and stores a gap that it shows.
fn lag_at(system: &System, journal: &Journal, position: &[u8]) -> Result<Lag, Fault> {
    let Some(mut admin) = system.admin(journal)? else { return Ok(Lag::default()) };
    let mut lag = admin.lag(position)?;
    if gap::found_in(&lag).is_none()
        && let Some(gap) = gap::behind_source(&lag)
        && journal.status()?.source_position.as_deref() == Some(position)
    {
        lag.findings.push(Finding::gap(gap));
    }
    if gap::found_in(&lag).is_some() && journal.gap()?.is_none() {
        system.confirm_gap(journal, &mut *admin);
    }
    Ok(lag)
}

/// A system makes its store when it first needs it. One that is named alone must be there, or a
/// mistyped path would be healthy for ever.
fn defined_queues(system: &System) -> Result<Vec<tjnl_queue::Queue>> {
    if let Some(Location::Directory(dir)) = &system.config.queues.store
        && !system.config.has_state
        && !holds_store(dir)
    {
        bail!("there is none in {dir:?} that this user can read; check the path");
    }
    Ok(system.queues.queues()?)
}

/// The time of the entry at a position.
fn next_time(journal: &Journal, queue: &str, at: Option<&[u8]>) -> Result<Option<Time>, Fault> {
    let mut reader = journal.reader(queue)?;
    at.map_or(Ok(()), |position| reader.seek(position))?;
    Ok(reader.next_entry()?.map(|entry| match entry {
        Entry::Transaction(transaction) => transaction.time.into(),
        Entry::Checkpoint(_, time) => time.into(),
    }))
}

/// Files come and go meanwhile, so one that cannot be looked at counts for nothing.
fn used_bytes(dir: &Path) -> u64 {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    let size = |entry: std::fs::DirEntry| {
        let found = entry.metadata().ok()?;
        Some(if found.is_dir() { used_bytes(&entry.path()) } else { found.len() })
    };
    entries.filter_map(size).sum()
}
