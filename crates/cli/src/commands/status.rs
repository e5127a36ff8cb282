//! `tjnl status`.

use std::fmt::Write;

use anyhow::Result;
use clap::Args;
use indicatif::HumanBytes;
use serde::Serialize;
use tjnl_distributor::SenderPosition;
use tjnl_extractor::History;
use tjnl_journal::Journal;
use tjnl_model::Fault;
use tjnl_model::admin::Lag;
use tjnl_queue::QueueStatus;

use super::init::{Remark, describe};
use crate::args::Global;
use crate::exit::Done;
use crate::output::count;
use crate::sources::SourceUrl;
use crate::system::{System, started};

#[derive(Args)]
pub(crate) struct Status {}

#[derive(Serialize)]
struct Report {
    system: String,
    source: Option<String>,
    capture: Option<Capture>,
    queues: Vec<Queue>,
}

#[derive(Default, Serialize)]
struct Capture {
    running: bool,
    last_transaction_id: u64,
    journal_bytes: u64,
    pending_changes: Option<u64>,
    pending_bytes: Option<u64>,
    retained_bytes: Option<u64>,
    snapshot_pending: bool,
    findings: Vec<Remark>,
    error: Option<String>,
}

#[derive(Default, Serialize)]
struct Queue {
    name: String,
    messages: u64,
    bytes: u64,
    distributing: bool,
    extracting: bool,
    /// Bytes of the journal that wait for it. Null if this system does not distribute to it.
    undistributed_bytes: Option<u64>,
    batches: u64,
    records: u64,
    last_checkpoint: Option<String>,
    last_checkpoint_id: Option<String>,
    unsettled: Option<String>,
    error: Option<String>,
}

impl Status {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let system = System::open(global)?;
        let journal = system.journal()?;
        let mut names: Vec<_> =
            system.config.distributions.iter().map(|d| d.queue.to_string()).collect();
        for name in system.queues.list()? {
            if !names.iter().any(|listed| listed.eq_ignore_ascii_case(&name)) {
                names.push(name);
            }
        }
        let source = system.config.source()?;
        let report = Report {
            system: system.config.system.to_string(),
            capture: source.as_ref().map(|s| capture(&system, s, journal.as_ref())).transpose()?,
            source: source.map(|source| source.to_string()),
            queues: names.into_iter().map(|name| queue(&system, journal.as_ref(), name)).collect(),
        };
        global.output().result(&report.text()?, &report)?;
        Ok(Done::Ok)
    }
}

/// About how many bytes of the journal this queue has yet to be sent.
pub(crate) fn backlog_bytes(
    system: &System,
    journal: &Journal,
    queue: &QueueStatus,
) -> Result<u64, Fault> {
    let ours = queue.senders.iter().find(|sender| sender.name == system.config.system.as_str());
    let position = ours.map(|sender| SenderPosition::parse(&sender.position)).transpose()?;
    journal.backlog_bytes(position.as_ref().map(SenderPosition::journal))
}

/// A database that is down is a line of the report, and no failure of the command.
fn capture(system: &System, source: &SourceUrl, journal: Option<&Journal>) -> Result<Capture> {
    let status = journal.map(Journal::status).transpose()?;
    let lag = || {
        if *source == SourceUrl::Feed {
            return Ok(Lag::default());
        }
        let position = started(status.as_ref().and_then(|s| s.source_position.as_deref()))?;
        let admin = journal.map(|journal| system.admin(journal)).transpose()?.flatten();
        admin.map_or(Ok(Lag::default()), |mut admin| admin.lag(position))
    };
    let mut capture = match lag() {
        Err(fault) => Capture { error: Some(fault.to_string()), ..Capture::default() },
        Ok(lag) => Capture {
            pending_changes: lag.pending_changes,
            pending_bytes: lag.pending_bytes,
            retained_bytes: lag.retained_bytes,
            snapshot_pending: lag.snapshot_pending,
            findings: lag.findings.iter().map(Remark::from).collect(),
            ..Capture::default()
        },
    };
    if let Some(status) = status {
        capture.running = status.capturing;
        capture.last_transaction_id = status.last_transaction_id;
        capture.journal_bytes = status.stored_bytes;
    }
    Ok(capture)
}

fn queue(system: &System, journal: Option<&Journal>, name: String) -> Queue {
    let distributed = name.parse().is_ok_and(|name| system.config.distribution(&name).is_some());
    let journal = journal.filter(|_| distributed);
    let mut queue = Queue { name, ..Queue::default() };
    let mut fill = || -> Result<()> {
        let status = match system.queues.target_status(&queue.name) {
            Err(error) if error.kind() == tjnl_queue::ErrorKind::NotFound => {
                queue.undistributed_bytes = journal.map(|j| j.backlog_bytes(None)).transpose()?;
                return Ok(());
            }
            status => status?,
        };
        (queue.messages, queue.bytes) = (status.messages, status.bytes);
        (queue.distributing, queue.extracting) = (status.has_producer, status.has_consumer);
        // A queue that another kind of consumer reads has no batches.
        let history = History::parse(&status.consumer_state).unwrap_or_default();
        (queue.batches, queue.records) = (history.batches, history.records);
        queue.unsettled = history.unsettled.map(|path| path.display().to_string());
        if let Some(checkpoint) = history.last_checkpoint {
            queue.last_checkpoint = Some(checkpoint.name().to_owned());
            queue.last_checkpoint_id = checkpoint.id().map(str::to_owned);
        }
        queue.undistributed_bytes =
            journal.map(|j| backlog_bytes(system, j, &status)).transpose()?;
        Ok(())
    };
    queue.error = fill().err().map(|error| format!("{error:#}"));
    queue
}

impl Report {
    fn text(&self) -> Result<String> {
        let mut text = format!("system {}", self.system);
        if let (Some(source), Some(capture)) = (&self.source, &self.capture) {
            write!(text, "\n\ncapture from {source}: {}", activity(capture.running))?;
            let waiting = [
                capture.pending_changes.map(|n| format!("{} waiting", count(n, "change"))),
                capture.pending_bytes.map(|n| format!("{} behind", HumanBytes(n))),
                capture.retained_bytes.map(|n| format!("{} retained", HumanBytes(n))),
                capture.snapshot_pending.then(|| "a snapshot is pending".to_owned()),
            ];
            let waiting: Vec<_> = waiting.into_iter().flatten().collect();
            if !waiting.is_empty() {
                write!(text, "\n  database      {}", waiting.join(", "))?;
            }
            let (bytes, last) = (HumanBytes(capture.journal_bytes), capture.last_transaction_id);
            write!(text, "\n  journal       {bytes}, up to transaction {last}")?;
            let errors = capture.error.iter().map(|error| format!("error: {error}"));
            for line in capture.findings.iter().map(describe).chain(errors) {
                write!(text, "\n  {}", line.replace('\n', "\n  "))?;
            }
        }
        self.queues.iter().try_for_each(|queue| queue.write(&mut text))?;
        Ok(text)
    }
}

impl Queue {
    fn write(&self, text: &mut String) -> std::fmt::Result {
        let (messages, bytes) = (count(self.messages, "message"), HumanBytes(self.bytes));
        write!(text, "\n\nqueue {}: {messages}, {bytes}", self.name)?;
        if let Some(backlog) = self.undistributed_bytes {
            let (state, backlog) = (activity(self.distributing), HumanBytes(backlog));
            write!(text, "\n  distribution  {state}, {backlog} waiting in the journal")?;
        }
        let (batches, records) = (count(self.batches, "batch"), count(self.records, "record"));
        write!(text, "\n  extraction    {}, {batches} with {records}", activity(self.extracting))?;
        if let Some(name) = &self.last_checkpoint {
            write!(text, ", last checkpoint {name}")?;
            self.last_checkpoint_id.iter().try_for_each(|id| write!(text, " ({id})"))?;
        }
        if let Some(path) = self.unsettled.as_ref().filter(|_| !self.extracting) {
            write!(text, "\n  warning: {path} was interrupted; the next extraction settles it")?;
        }
        self.error.iter().try_for_each(|error| write!(text, "\n  error: {error}"))
    }
}

fn activity(running: bool) -> &'static str {
    if running { "running" } else { "not running" }
}
