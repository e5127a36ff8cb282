//! A tjnl system in a directory of its own, driven through the command as a user would.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tjnl_benches::file_queues;
use tjnl_queue::Manager;

use crate::bench::Bench;
use crate::outputs;
use crate::process::{Usage, measure, run};
use crate::workload::Workload;

pub(crate) struct System {
    tjnl: PathBuf,
    dir: TempDir,
}

#[derive(Clone, Copy)]
pub(crate) enum Format {
    JsonLines,
    Csv,
    Parquet,
}

impl Format {
    fn name(self) -> &'static str {
        match self {
            Self::JsonLines => "jsonl",
            Self::Csv => "csv",
            Self::Parquet => "parquet",
        }
    }
}

impl System {
    /// A directory with no configuration yet.
    pub(crate) fn empty(bench: &Bench) -> Result<Self> {
        Ok(Self { tjnl: bench.tjnl.clone(), dir: bench.new_dir()? })
    }

    /// Captures `source` from now on, into files of this format.
    pub(crate) fn capturing(bench: &Bench, source: &str, format: Format) -> Result<Self> {
        let system = Self::empty(bench)?;
        run(&mut system.init(source, format))?;
        Ok(system)
    }

    /// As [`capturing`](Self::capturing) to JSON Lines, with these settings in `[capture.main]`.
    pub(crate) fn capturing_with(bench: &Bench, source: &str, settings: &str) -> Result<Self> {
        let system = Self::empty(bench)?;
        let config = format!(
            "source = '{source}'\n[capture.main]\ntables = ['*']\n{settings}\n\
             [[distribute]]\nqueue = 'QUE01'\ncapture = 'main'\n\
             [[extract]]\nqueue = 'QUE01'\ndir = 'out'\nformat = 'jsonl'\nwhole = true\n"
        );
        fs::write(system.path("tjnl.toml"), config)?;
        run(&mut system.command(&["init"]))?;
        Ok(system)
    }

    pub(crate) fn init(&self, source: &str, format: Format) -> Command {
        let mut init = self.command(&["init", source, "--format", format.name(), "--dir"]);
        init.arg(self.path("out"));
        init
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.tjnl);
        command.arg("--config").arg(self.path("tjnl.toml")).args(arguments);
        command
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn queues(&self) -> Manager {
        file_queues(&self.path(".tjnl/queues"))
    }

    /// Measures `tjnl run --once`, and checks that it published the workload.
    pub(crate) fn drain(&self, format: Format, workload: Workload) -> Result<Usage> {
        let name = format!("tjnl to {}", format.name());
        let usage = measure(&name, &self.command(&["run", "--once"]))?;
        let batches = self.batches(format)?;
        let checked = workload.check(|checker| {
            batches.iter().try_for_each(|batch| match format {
                Format::JsonLines => outputs::json::tjnl(batch, checker),
                Format::Csv => outputs::csv::tjnl(batch, checker),
                Format::Parquet => outputs::parquet::batch(batch, checker),
            })
        });
        checked.with_context(|| format!("the output of {name} is wrong"))?;
        Ok(usage)
    }

    /// What has been published, in order.
    pub(crate) fn batches(&self, format: Format) -> Result<Vec<PathBuf>> {
        let mut batches = Vec::new();
        for entry in fs::read_dir(self.path("out")).into_iter().flatten() {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == format.name()) {
                batches.push(path);
            }
        }
        batches.sort();
        Ok(batches)
    }
}
