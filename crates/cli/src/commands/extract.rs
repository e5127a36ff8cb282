//! `tjnl extract`.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use clap::{ArgGroup, Args, ValueEnum};
use tjnl_extractor::{Listed, RecordedFormat, Resolve, Target};
use tjnl_model::{Checkpoint, Fault};
use tjnl_system::{
    AgainFormat, Extent, ExtractOptions, Extracted, Extraction, QueueName, Selection, System,
};

use crate::config::{Interval, batch_place_parser, local_path_parser};
use crate::exit::{Done, usage};
use crate::formats::{Dialect, Format};
use crate::global::Global;
use crate::{batches, host};

#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true))]
#[command(group = ArgGroup::new("selection").args(["batch", "id"]))]
pub(crate) struct Extract {
    /// The queue
    queue: QueueName,
    /// Extract one batch as this file, which must not exist
    #[arg(short, long, group = "target", value_parser = local_path_parser())]
    file: Option<PathBuf>,
    /// Extract batches into this directory or s3://BUCKET/PREFIX until the queue is drained
    #[arg(long, group = "target", value_parser = batch_place_parser())]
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
    /// Publish batches that were delivered before, with the same numbers. Nothing is consumed
    #[arg(long, requires = "selection", conflicts_with_all = ["timeout", "whole", "resolve", "totals", "no_totals"])]
    again: bool,
    /// With --again: which batch, or which batches
    #[arg(long, value_name = "N[-M]", requires = "again", conflicts_with = "until", value_parser = batch_numbers)]
    batch: Option<RangeInclusive<u64>>,
    /// [default: by the file's extension; in the directory of the queue's [[extract]], its format; else
    /// journal. With --again, the one that the batch had]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Never cut a transaction, however large
    #[arg(long)]
    whole: bool,
    /// Say what became of an interrupted batch whose file is gone
    #[arg(long, ignore_case = true)]
    resolve: Option<Verdict>,
    /// Sum these columns in the manifests, such as orders.total; may be repeated [default: `totals` of
    /// the queue's [[extract]], else as for its last batch]
    #[arg(long, value_name = "COLUMN", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    totals: Vec<String>,
    /// Sum no column
    #[arg(long, conflicts_with = "totals")]
    no_totals: bool,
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

impl From<Verdict> for Resolve {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Delivered => Self::Delivered,
            Verdict::Redo => Self::Redo,
        }
    }
}

impl Extract {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let goal = self.until.as_ref().map(|name| Checkpoint::new(name, self.id.as_deref()));
        let goal = goal.transpose().map_err(usage)?;
        if self.again {
            return self.run_again(global, goal);
        }
        let system = host::open(global)?;
        let scheduled = self.scheduled(&system)?;
        let format = match scheduled {
            Some(it) if self.format.is_none() && self.dialect == Dialect::default() => {
                it.format.clone()
            }
            _ => {
                let by_name = || self.file.as_deref().map_or(Ok(Format::Journal), Format::of_file);
                let format = self.format.map_or_else(by_name, Ok)?;
                format.check_queue(system.config(), &self.queue)?;
                format.with(&self.dialect)?
            }
        };
        let extent = match (self.file, self.dir, goal) {
            (Some(file), ..) => Extent::OneBatch(file),
            (None, Some(dir), Some(checkpoint)) => {
                Extent::Until { dir, checkpoint, timeout: self.timeout.0 }
            }
            (None, Some(dir), None) => Extent::Drain(dir),
            (None, None, _) => return Err(usage("give -f FILE or --dir DIR").into()),
        };
        let mut options = ExtractOptions::new(extent, format);
        options.whole = self.whole || scheduled.is_some_and(|it| it.whole);
        options.resolve = self.resolve.map(Resolve::from);
        options.totals = (self.no_totals || !self.totals.is_empty()).then_some(self.totals);
        extract(&system, global, &self.queue, &options)
    }

    /// The queue's `[[extract]]`, if this job publishes where that does. Its readers expect one format.
    fn scheduled<'a>(&self, system: &'a System) -> Result<Option<&'a Extraction>, Fault> {
        let (Some(dir), Some(extraction)) = (&self.dir, system.config().extraction(&self.queue))
        else {
            return Ok(None);
        };
        Ok(host::storage(dir)?.is_same_place(dir, &extraction.dir).then_some(extraction))
    }

    fn run_again(self, global: &Global, goal: Option<Checkpoint>) -> Result<Done> {
        let selection = self.batch.map(Selection::Batches).or(goal.map(Selection::Period));
        let selection = selection.ok_or_else(|| usage("give --batch, or --until and --id"))?;
        let format = match self.format {
            Some(format) => AgainFormat::Given(format.with(&self.dialect)?),
            None if self.dialect == Dialect::default() => {
                let file = self.file.clone();
                AgainFormat::Own(Arc::new(move |own| own_format(own, file.as_deref())))
            }
            None => return Err(usage("with --again, a format's options need --format").into()),
        };
        let target = self.file.map(Target::File).or(self.dir.map(Target::Dir));
        let target = target.ok_or_else(|| usage("give -f FILE or --dir DIR"))?;
        let output = global.output();
        let print = |batch| batches::print_listed(output, Listed::Batch(batch));
        host::open(global)?.extract_again(&self.queue, &selection, &target, &format, print)?;
        Ok(Done::Ok)
    }
}

/// The format that a batch had. It must not go into a file whose name promises another.
fn own_format(own: &RecordedFormat, file: Option<&Path>) -> Result<tjnl_system::Format, Fault> {
    let usual_name = format!("batch.{}", own.extension);
    if let Some(file) = file
        && ![Format::Journal, Format::of_file(usual_name.as_ref())?]
            .contains(&Format::of_file(file)?)
    {
        return Err(usage(format!(
            "the batch was published as .{}, and {file:?} names another format; change the name, or \
             give --format",
            own.extension
        )));
    }
    Format::recorded(&own.name, &own.extension, &own.options)
}

fn batch_numbers(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first @ 1..), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("give a batch's number, from 1, or a range such as 12-14"),
    }
}

/// Runs the job, and prints its batches.
pub(crate) fn extract(
    system: &System,
    global: &Global,
    queue: &QueueName,
    options: &ExtractOptions,
) -> Result<Done> {
    let output = global.output();
    let print = move |listed| batches::print_listed(output, listed);
    Ok(match system.extract(queue, options, print)? {
        Extracted::Batches => Done::Ok,
        Extracted::Nothing => Done::NothingToExtract,
    })
}
