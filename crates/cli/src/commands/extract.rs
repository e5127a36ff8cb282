//! `tjnl extract`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args, ValueEnum};
use tjnl_extractor::Resolve;
use tjnl_model::Checkpoint;
use tjnl_system::{Extent, ExtractOptions, Extracted, QueueName};

use crate::config::{Interval, batch_place_parser, local_path_parser};
use crate::exit::{Done, usage};
use crate::formats::{Dialect, Format};
use crate::global::Global;
use crate::{batches, host};

#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true))]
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
    /// [default: by the file's extension, else journal]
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
        let by_name = || self.file.as_deref().map_or(Ok(Format::Journal), Format::of_file);
        let format = self.format.map_or_else(by_name, Ok)?;
        if format.needs_old_rows() {
            format.check_queue(host::open(global)?.config(), &self.queue)?;
        }
        let format = format.with(&self.dialect)?;
        let extent = match (self.file, self.dir, goal) {
            (Some(file), ..) => Extent::OneBatch(file),
            (None, Some(dir), Some(checkpoint)) => {
                Extent::Until { dir, checkpoint, timeout: self.timeout.0 }
            }
            (None, Some(dir), None) => Extent::Drain(dir),
            (None, None, _) => return Err(usage("give -f FILE or --dir DIR").into()),
        };
        let mut options = ExtractOptions::new(extent, format);
        options.whole = self.whole;
        options.resolve = self.resolve.map(Resolve::from);
        options.totals = (self.no_totals || !self.totals.is_empty()).then_some(self.totals);
        extract(global, &self.queue, &options)
    }
}

/// Runs the job, and prints its batches.
pub(crate) fn extract(
    global: &Global,
    queue: &QueueName,
    options: &ExtractOptions,
) -> Result<Done> {
    let output = global.output();
    let print = move |listed| batches::print_listed(output, listed);
    Ok(match host::open(global)?.extract(queue, options, print)? {
        Extracted::Batches => Done::Ok,
        Extracted::Nothing => Done::NothingToExtract,
    })
}
