//! `tjnlgetmsg` and `tjnlckpt`, which take the arguments of the commands that they are named after.

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use tjnl_system::{Extent, ExtractOptions, Format};

use crate::commands::checkpoint::Issue;
use crate::commands::extract::{Verdict, extract};
use crate::config::local_path_parser;
use crate::exit::Done;
use crate::global::Global;
use tjnl_system::QueueName;

/// Extracts one batch from a queue into a journal file, with no manifest.
#[derive(Parser)]
#[command(
    name = "tjnlgetmsg",
    version,
    after_help = "Example:\n  tjnlgetmsg -s TRM001 -f day1.jnl QUE01"
)]
pub(crate) struct GetMsg {
    /// The file to make, which must not exist
    #[arg(short, long, value_parser = local_path_parser())]
    file: PathBuf,
    /// The queue
    queue: QueueName,
    /// Say what became of an interrupted batch whose file is gone
    #[arg(long, ignore_case = true)]
    resolve: Option<Verdict>,
    #[command(flatten)]
    pub(crate) global: Global,
}

impl GetMsg {
    pub(crate) fn run(self) -> Result<Done> {
        let mut options = ExtractOptions::new(Extent::OneBatch(self.file), Format::default());
        options.manifest = false;
        options.resolve = self.resolve.map(Into::into);
        extract(&crate::host::open(&self.global)?, &self.global, &self.queue, &options)
    }
}

/// Issues a business checkpoint, after all that has committed.
#[derive(Parser)]
#[command(name = "tjnlckpt", version, after_help = "Example:\n  tjnlckpt -s TRM001 -k DAYEND")]
pub(crate) struct Ckpt {
    /// The checkpoint's name: 1 to 32 letters, digits, @ or _
    #[arg(short = 'k', long)]
    name: String,
    /// An id, such as a date. The same name and id again is ignored
    #[arg(long)]
    id: Option<String>,
    #[command(flatten)]
    pub(crate) global: Global,
}

impl Ckpt {
    pub(crate) fn run(self) -> Result<Done> {
        Issue { name: self.name, id: self.id }.run(&self.global)
    }
}
