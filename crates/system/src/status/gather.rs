//! Looking at a system. A part that cannot be read is a line of the report, and no failure: a monitor
//! would otherwise keep its last, healthy figures.

use std::path::Path;

use tjnl_distributor::SenderPosition;
use tjnl_extractor::History;
use tjnl_fs::{Fs, Kind};
use tjnl_journal::{Journal, Status};
use tjnl_model::admin::{Finding, Lag, Severity};
use tjnl_model::journal::{Entry, JournalRead};
use tjnl_model::{Fault, Remedy, TableChange, count, printable, some_of};

use super::health::HealthLimits;
use super::report::{Capture, Disk, Queue, Report, Stage, Target, Time};
use super::words::pauses;
use crate::config::StoreLocation;
use crate::faults::failed;
use crate::gap::refuse_gap;
use crate::names::QueueName;
use crate::remark::Remark;
use crate::stage_id::StageId;
use crate::storages::Storages;
use crate::stores::{holds_store, is_shared_kind};
use crate::system::{System, started};
use crate::transfer::forwarded_to;
use crate::vitals::Vitals;

impl System {
    /// Tells whether the system is healthy by these limits, and how far behind it is. It takes no role.
    pub fn status(&self, limits: &HealthLimits) -> Result<Report, Fault> {
        let mut report = Report::gather(self)?;
        report.problems = limits.problems(&report);
        report.healthy = report.problems.is_empty();
        Ok(report)
    }
}

impl Report {
    fn gather(system: &System) -> Result<Self, Fault> {
        let config = &system.config;
        let mut report = Self { system: config.system.to_string(), ..Self::default() };
        let (journal, status) = (report.read_journal(system))
            .inspect_err(|fault| report.journal_error = Some(fault.to_string()))
            .unwrap_or(None)
            .unzip();
        if let Some(source) = config.source()? {
            let is_running = status.as_ref().is_some_and(|status| status.capturing);
            let is_database = system.database()?.is_some();
            report.add_stage(system, StageId::capture(), is_running, is_database);
            report.source = Some(source.to_string());
            if report.journal_error.is_none() {
                report.capture = Some(Capture::gather(system, journal.as_ref(), status));
            }
        }
        let defined = defined_queues(system).unwrap_or_else(|error| {
            report.queue_store_error = Some(error.to_string());
            Vec::new()
        });
        let configured = (config.distributions.iter().map(|d| d.queue.as_str()))
            .chain(config.queues.receptions.iter().map(|r| r.queue.as_str()))
            .chain(config.extractions.iter().map(|e| e.queue.as_str()))
            .chain(config.applications.iter().map(|a| a.queue.as_str()));
        for name in configured.chain(defined.iter().map(|queue| queue.name.as_str())) {
            if !report.queues.iter().any(|queue| queue.name.eq_ignore_ascii_case(name)) {
                let definition =
                    defined.iter().find(|q| q.name.as_str().eq_ignore_ascii_case(name));
                report.add_queue(system, journal.as_ref(), name, definition)?;
            }
        }
        if let Some(StoreLocation::Postgres(_)) = config.queues.store {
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
        let vitals = Vitals::of(&id, system, holds_role);
        self.warnings.extend(vitals.outdated(&id, &system.config));
        let Vitals { state, since, last_error, .. } = vitals;
        let (last_error_time, last_error) = last_error.map(|(at, text)| (Time(at), text)).unzip();
        let since = since.map(Time);
        self.stages.push(Stage { id, state, since, last_error, last_error_time, is_standing });
    }

    fn add_target(&mut self, system: &System, queue: &Queue, target: String, is_standing: bool) {
        self.add_stage(system, StageId::apply(&queue.name), queue.extracting, is_standing);
        let (stage, is_known) = (self.stages.last(), queue.error.is_none());
        let age = queue.oldest_age_seconds.max(queue.undistributed_age_seconds);
        self.targets.push(Target {
            queue: queue.name.clone(),
            target,
            lag_seconds: is_known.then(|| age.unwrap_or(0)),
            lag_bytes: is_known.then(|| queue.bytes + queue.undistributed_bytes.unwrap_or(0)),
            last_applied_time: queue.last_batch_time.filter(|_| queue.was_applied),
            last_error: stage.and_then(|stage| stage.last_error.clone()),
            last_error_time: stage.and_then(|stage| stage.last_error_time),
        });
    }

    fn add_queue(
        &mut self,
        system: &System,
        journal: Option<&Journal>,
        name: &str,
        definition: Option<&tjnl_queue::Queue>,
    ) -> Result<(), Fault> {
        let (config, parsed) = (&system.config, name.parse::<QueueName>()?);
        let is_distributed = config.distribution(&parsed).is_some();
        let mut queue = Queue { name: name.to_owned(), ..Queue::default() };
        queue.error = self.queue_store_error.clone().or_else(|| {
            let filled = queue.fill(system, journal.filter(|_| is_distributed), definition);
            filled.err().map(|error| error.to_string())
        });
        if is_distributed {
            // A shared queue's sender may be another system's.
            let is_shared = definition.is_some_and(|queue| is_shared_kind(&queue.kind));
            let holds_role = queue.distributing && !is_shared;
            self.add_stage(system, StageId::distribute(name), holds_role, true);
        }
        for reception in config.queues.receptions.iter().filter(|r| r.queue == parsed) {
            self.add_stage(system, StageId::receive(reception), false, true);
        }
        if let Some(to) = definition.and_then(forwarded_to) {
            self.add_stage(system, StageId::transmit(name, to), queue.extracting, true);
        } else if let Some(application) = config.application(&parsed) {
            self.add_target(system, &queue, application.target.to_string(), true);
        } else if queue.was_applied && config.extraction(&parsed).is_none() {
            self.add_target(system, &queue, queue.last_batch.clone().unwrap_or_default(), false);
        } else if definition.is_none_or(|queue| queue.kind.destination().is_none()) {
            let is_scheduled = config.extraction(&parsed).is_some();
            self.add_stage(system, StageId::extract(name), queue.extracting, is_scheduled);
        }
        self.warnings.extend(queue.warnings(self.targets.iter().any(|it| it.queue == name)));
        self.queues.push(queue);
        Ok(())
    }
}

impl Capture {
    fn gather(system: &System, journal: Option<&Journal>, status: Option<Status>) -> Self {
        let lag = || {
            if system.database()?.is_none() {
                return Ok(Lag::default());
            }
            let position = started(status.as_ref().and_then(|s| s.source_position.as_deref()))?;
            journal.map_or(Ok(Lag::default()), |journal| system.lag_at(journal, position))
        };
        let mut capture = match lag() {
            Err(fault) => Self { error: Some(fault.to_string()), ..Self::default() },
            Ok(lag) => Self {
                pending_changes: lag.pending_changes,
                pending_bytes: lag.pending_bytes,
                retained_bytes: lag.retained_bytes,
                log_expires_in_seconds: lag.log_expires_in.map(|left| left.as_secs()),
                snapshot_pending: lag.snapshot_pending,
                findings: lag.findings.iter().map(Remark::from).collect(),
                ..Self::default()
            },
        };
        if let Some(Err(gap)) = journal.map(refuse_gap) {
            let gap = gap.to_string();
            // It is told once, in its stored words.
            capture.findings.retain(|finding| !finding.is_part_of(&gap));
            capture.findings.insert(0, Remark::from(&Finding::new(Severity::Lack, gap)));
        }
        capture.findings.extend(missed_tables(system).as_ref().map(Remark::from));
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
    ) -> Result<(), Fault> {
        let status = definition.map(|_| system.queues.target_status(&self.name)).transpose()?;
        if let Some(journal) = journal {
            let position = status.as_ref().map(|status| system.position_in(status)).transpose()?;
            let position = position.flatten();
            let position = position.as_ref().map(SenderPosition::journal);
            let bytes = *self.undistributed_bytes.insert(journal.backlog_bytes(position)?);
            // A running distributor may have moved on, and the journal with it.
            let next = (bytes > 0).then(|| next_time(journal, &self.name, position).ok()?);
            self.undistributed_age_seconds =
                next.flatten().map(|time| time.age_seconds(system.host.clock.now()));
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
        self.batches_owed_to_hooks = history.unannounced;
        self.was_applied = history.last_destination.as_deref() == Some(tjnl_apply::Database::KIND);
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

    fn warnings(&self, is_applied: bool) -> impl Iterator<Item = String> {
        let Self { name, attributes, .. } = self;
        let is_full = attributes.max_messages.is_some_and(|cap| self.messages >= cap)
            || attributes.max_bytes.is_some_and(|cap| self.bytes >= cap);
        let unsettled = self.unsettled.as_ref().filter(|_| !self.extracting);
        [
            is_full.then(|| format!("queue {name} is full; extract it, or raise its maximum")),
            pauses(*attributes).map(|list| format!("queue {name} is paused: {list}")),
            unsettled.map(|path| {
                let job = if is_applied { "applying" } else { "extraction" };
                format!("{} was interrupted; the next {job} settles it", printable(path))
            }),
            (self.batches_owed_to_hooks > 0 && !self.extracting).then(|| {
                let batches = count(self.batches_owed_to_hooks, "batch");
                format!("the hooks of queue {name} have yet to run for {batches}; the next extraction runs them")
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
            Some(StoreLocation::Directory(dir)) => Some(dir),
            _ => None,
        };
        let ours = state
            .into_iter()
            .chain(store)
            .map(|dir| (dir, Some(used_bytes(&*system.host.fs, dir))));
        let mut disks = Vec::<Self>::new();
        let outputs = config.extractions.iter().map(|extraction| &extraction.dir);
        let outputs = outputs.filter(|dir| Storages::scheme_of(dir).is_none());
        for (dir, used_bytes) in ours.chain(outputs.map(|dir| (dir, None))) {
            let dir = std::path::absolute(dir).unwrap_or_else(|_| dir.clone());
            // A directory that is yet to be made will be on the disk of the one above it.
            let free_bytes = dir.ancestors().find_map(system.host.free_bytes);
            let path = dir.display().to_string();
            if !disks.iter().any(|disk| disk.path == path) {
                disks.push(Self { path, used_bytes, free_bytes });
            }
        }
        disks
    }
}

/// The tables whose changes capture has passed over, and that have yet to be sent anew.
fn missed_tables(system: &System) -> Option<Finding> {
    // Capture itself fails on notes that cannot be read.
    let stale: Vec<_> = system.rule_notes().ok()?.into_exceptions().stale_tables().collect();
    let names = some_of(stale.iter().map(TableChange::qualified_name), stale.len() as u64);
    let text = format!(
        "replaying the batches does not give {names} until a snapshot has come: {}",
        stale.first()?.what
    );
    let remedy = format!(
        "{} takes a snapshot that was asked for, and {} asks for one again",
        Remedy::Run,
        Remedy::SnapshotOfTable
    );
    Some(Finding::new(Severity::Lack, text).remedy(remedy))
}

/// A system makes its store when it first needs it. One that is named alone must be there, or a
/// mistyped path would be healthy for ever.
fn defined_queues(system: &System) -> Result<Vec<tjnl_queue::Queue>, Fault> {
    if let Some(StoreLocation::Directory(dir)) = &system.config.queues.store
        && !system.config.has_state
        && !holds_store(&*system.host.fs, dir)
    {
        return Err(failed(format!(
            "there is no queue store in {dir:?} that this user can read; check the path"
        )));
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
fn used_bytes(fs: &dyn Fs, path: &Path) -> u64 {
    match fs.kind(path) {
        Ok(Some(Kind::Directory)) => {
            let names = fs.list(path).unwrap_or_default();
            names.iter().map(|name| used_bytes(fs, &path.join(name))).sum()
        }
        _ => fs.size_of(path).unwrap_or(0),
    }
}
