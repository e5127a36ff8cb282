//! `tjnl extract`.

mod until;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::{ArgGroup, Args, ValueEnum};
use tjnl_distributor::SenderPosition;
use tjnl_extractor::cut::Stop;
use tjnl_extractor::{Extractor, ReportedChange, Resolve, Summary, Target};
use tjnl_model::{Checkpoint, Fault, FaultKind, TableChange};
use tjnl_pipeline::Ending;

use crate::args::Global;
use crate::config::{Interval, QueueName, local_path_parser};
use crate::exit::{Done, completed, usage};
use crate::formats::{Dialect, Format};
use crate::output::{Output, count, shown, some_of, unless_closed};
use crate::system::System;
use crate::vitals::{Recorder, StageId};
use crate::{progress, signals};
use until::Job;

const SHOWN_TABLE_CHANGES: usize = 20;

#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true))]
pub(crate) struct Extract {
    /// The queue
    queue: QueueName,
    /// Extract one batch as this file, which must not exist
    #[arg(short, long, group = "target", value_parser = local_path_parser())]
    file: Option<PathBuf>,
    /// Extract batches into this directory until the queue is drained
    #[arg(long, group = "target", value_parser = local_path_parser())]
    dir: Option<PathBuf>,
    /// With --dir: wait for this checkpoint, and stop at it
    #[arg(long, value_name = "NAME", conflicts_with = "file")]
    until: Option<String>,
    /// The checkpoint's id. If it has been passed already, its batches are listed again
    #[arg(long, requires = "until")]
    id: Option<String>,
    /// How long to wait for the checkpoint
    #[arg(long, value_name = "TIME", requires = "until", default_value = "10m")]
    timeout: Interval,
    /// [default: by the file's extension, else journal]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Never cut a transaction, however large
    #[arg(long)]
    whole: bool,
    /// Say what became of an interrupted batch whose file is gone
    #[arg(long, ignore_case = true)]
    resolve: Option<Verdict>,
    #[command(flatten)]
    dialect: Dialect,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Verdict {
    /// It reached its reader: go on after it
    Delivered,
    /// It did not: extract it again
    Redo,
}

impl Verdict {
    pub(crate) fn apply(verdict: Option<Self>, extractor: Extractor) -> Extractor {
        match verdict {
            Some(Self::Delivered) => extractor.resolve(Resolve::Delivered),
            Some(Self::Redo) => extractor.resolve(Resolve::Redo),
            None => extractor,
        }
    }
}

impl Extract {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let system = System::open(global)?;
        recorded(&system, &self.queue, || self.extract(&system, global.output()))
    }

    fn extract(&self, system: &System, output: Output) -> Result<Done> {
        let goal = self.until.as_ref().map(|name| Checkpoint::new(name, self.id.as_deref()));
        let goal = goal.transpose().map_err(usage)?;
        let by_name = || self.file.as_deref().map_or(Ok(Format::Journal), Format::of_file);
        let format = self.format.map_or_else(by_name, Ok)?.with(&self.dialect)?;
        let (queue, timeout) = (&self.queue, self.timeout.0);
        let job = goal.zip(self.dir.as_deref());
        let job = job.map(|(goal, dir)| Job { system, queue, dir, goal, timeout, output });
        let extractor = match (
            take_role(system, queue, self.whole),
            system.config.extraction(queue),
        ) {
            (Err(fault), Some(scheduled)) if fault.kind() == FaultKind::Busy => {
                return match job.filter(Job::can_follow) {
                    Some(job) => job.follow(),
                    None => bail!(
                        "{fault}. `tjnl run` extracts this queue into {:?}: wait for its batches with \
                         that --dir, --until and --id, or remove the [[extract]] section",
                        scheduled.dir
                    ),
                };
            }
            (extractor, _) => Verdict::apply(self.resolve, format.apply(extractor?)),
        };
        match (self.file.clone(), &self.dir, job) {
            (Some(file), ..) => extract_once(system, queue, extractor, &Target::File(file), output),
            (None, _, Some(job)) => job.extract(extractor),
            (None, Some(dir), None) => self.drain(system, extractor, dir, output),
            (None, None, None) => Err(usage("give -f FILE or --dir DIR").into()),
        }
    }

    fn drain(
        &self,
        system: &System,
        mut extractor: Extractor,
        dir: &Path,
        output: Output,
    ) -> Result<Done> {
        let (target, stop, mut any) = (Target::Dir(dir.to_owned()), signals::stop(), false);
        let settled = report_settled(&mut extractor, output, |name| dir.join(name))?;
        while let Some(batch) = extractor.extract(&target)? {
            unless_closed(report(output, &batch))?;
            // Under a busy writer there is always a little more, so this must end somewhere. But the
            // first batch may be an interrupted one, which keeps its `stop` whatever has come since.
            let drained = matches!(batch.stop, Stop::Drained | Stop::Incomplete);
            if std::mem::replace(&mut any, true) && drained {
                break;
            }
            if stop.is_requested() {
                completed(Ending::Stopped)?;
            }
        }
        if any || settled { Ok(Done::Ok) } else { nothing(system, &self.queue, &mut extractor) }
    }
}

/// Runs a command that extracts, and keeps how it ended for `tjnl status`.
pub(crate) fn recorded(
    system: &System,
    queue: &QueueName,
    command: impl FnOnce() -> Result<Done>,
) -> Result<Done> {
    let result = command().or_else(|error| unless_closed(Err(error)).map(|()| Done::Ok));
    Recorder::new(&StageId::extract(queue.as_str()), &system.config).conclude(&result);
    result
}

/// An extractor for a command, with its progress bar.
pub(crate) fn take_role(
    system: &System,
    queue: &QueueName,
    whole: bool,
) -> Result<Extractor, Fault> {
    let extractor = system.extractor(queue, whole)?;
    Ok(extractor.observe(progress::extraction(|| system.queues.status(queue.as_str()).ok())))
}

pub(crate) fn extract_once(
    system: &System,
    queue: &QueueName,
    mut extractor: Extractor,
    target: &Target,
    output: Output,
) -> Result<Done> {
    // From here a signal lets the batch finish, so that no temporary file is left.
    signals::stop();
    if let Target::File(file) = target
        && report_settled(&mut extractor, output, |_| file.clone())?
    {
        return Ok(Done::Ok);
    }
    match extractor.extract(target)? {
        Some(batch) => report(output, &batch).map(|()| Done::Ok),
        None => nothing(system, queue, &mut extractor),
    }
}

/// Settles an interrupted extraction. If its batch lies where this command was asked to put one, the
/// job that is being retried has never heard of it, so it is reported now.
fn report_settled(
    extractor: &mut Extractor,
    output: Output,
    asked: impl FnOnce(&OsStr) -> PathBuf,
) -> Result<bool> {
    let Some(mut batch) = extractor.settle()? else {
        return Ok(false);
    };
    let asked = asked(batch.path.file_name().unwrap_or_default());
    let is_there =
        asked.canonicalize().is_ok_and(|a| batch.path.canonicalize().is_ok_and(|b| a == b));
    if is_there {
        batch.path = asked;
        unless_closed(report(output, &batch))?;
    }
    Ok(is_there)
}

/// Prints a batch's summary.
pub(crate) fn report(output: Output, batch: &Summary) -> Result<()> {
    let ending = match (&batch.checkpoint, &batch.checkpoint_id) {
        (Some(name), Some(id)) => format!("checkpoint {name} ({id})"),
        (Some(name), None) => format!("checkpoint {name}"),
        (None, _) if batch.continues => "oversized; the transaction continues".to_owned(),
        (None, _) => batch.stop.to_string(),
    };
    let damaged = match batch.damaged_items {
        0 => String::new(),
        items => format!(", {}", count(items, "damaged item")),
    };
    let mut text = format!(
        "{}: {}, {}, {}{damaged}; stop: {ending}",
        shown(&batch.path),
        count(batch.transactions, "transaction"),
        count(batch.records, "record"),
        count(batch.messages, "message"),
    );
    text.extend(batch.table_changes.iter().take(SHOWN_TABLE_CHANGES).map(table_change_line));
    if let more @ 1.. = batch.table_changes.len().saturating_sub(SHOWN_TABLE_CHANGES) {
        text += &format!("\n  and {more} more, which --json and the manifest list");
    }
    if let total @ 1.. = batch.stale_tables.len() as u64 {
        text += &format!("\n  stale tables: {}", some_of(&batch.stale_tables, total));
    }
    output.result(&text, batch)
}

fn table_change_line(change: &ReportedChange) -> String {
    let told = TableChange::new(change.schema.as_deref(), &change.table, &change.what);
    let resent = if change.resent { "sent anew" } else { "not sent anew" };
    let missed = if change.changes_missed { "; single changes may have been missed" } else { "" };
    format!("\n  table change: {told} ({resent}{missed})")
}

fn nothing(system: &System, queue: &QueueName, extractor: &mut Extractor) -> Result<Done> {
    let hint = match extractor.plan()?.stop {
        Stop::Incomplete => " (its first transaction has not fully arrived)",
        _ => waiting_hint(system, queue).unwrap_or(""),
    };
    tracing::info!("nothing to extract from {queue}{hint}");
    Ok(Done::NothingToExtract)
}

fn waiting_hint(system: &System, queue: &QueueName) -> Option<&'static str> {
    system.config.distribution(queue)?;
    let status = system.queues.status(queue.as_str()).ok()?;
    let (journal, position) = (system.journal().ok()??, system.position_in(&status).ok()?);
    let backlog = journal.backlog_bytes(position.as_ref().map(SenderPosition::journal)).ok()?;
    (backlog > 0 && !status.has_producer)
        .then_some(" (changes wait in the journal: `tjnl run --once` distributes them)")
}
