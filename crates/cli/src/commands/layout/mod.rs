//! `tjnl layout`.

mod batches;

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use tjnl_codec::Layout;
use tjnl_codec::fixed::LayoutSet;
use tjnl_formats::describe;

use crate::attachments::Attached;
use crate::config::batch_place_parser;
use crate::exit::{Done, usage};
use crate::global::Global;
use crate::host;
use crate::output;
use tjnl_system::QueueName;
use tjnl_system::Remark;
use tjnl_system::System;

#[derive(Args)]
pub(crate) struct Describe {
    /// The queue. If this system distributes to it, the layouts are those of its next records;
    /// otherwise the newest that it has received
    queue: QueueName,
    /// What to print
    #[arg(long = "as", value_name = "FORM", ignore_case = true, default_value = "json")]
    form: Form,
    /// For duckdb: the directory of the queue's batches [default: that of its `[[extract]]`]
    #[arg(long, value_parser = batch_place_parser())]
    dir: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Form {
    /// A copybook for the fixed layout
    Cobol,
    /// A C header for the fixed layout
    C,
    /// CREATE TABLE statements for loading the CSV files
    Sql,
    /// DuckDB views of each table's changes and present rows, over CSV or Parquet batches
    Duckdb,
    /// The layout as data
    Json,
}

impl Describe {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        if self.dir.is_some() && self.form != Form::Duckdb {
            return Err(usage("--dir is an option of `--as duckdb`; leave it out").into());
        }
        let system = host::open(global)?;
        let text = match self.form {
            Form::Duckdb => self.views(&system)?,
            _ => self.declarations(&system)?,
        };
        if global.json && self.form != Form::Json {
            global.output().result("", &serde_json::json!({"text": text}))?;
        } else {
            output::write(text.as_bytes())?;
        }
        Ok(Done::Ok)
    }

    fn views(&self, system: &System) -> Result<String> {
        let scheduled = system.config().extraction(&self.queue).map(|it| it.dir.clone());
        let Some(dir) = self.dir.clone().or(scheduled) else {
            let problem = "has no [[extract]]; name the directory of its batches with --dir";
            return Err(usage(format!("queue {} {problem}", self.queue)).into());
        };
        let arrived = Attached::to(system, &[system.find_queue(&self.queue)?])?.layouts;
        // A table can return to an earlier layout, which does not arrive again.
        let known = arrived.into_iter().chain(self.layouts(system)?.0);
        let known: Vec<_> = known.map(|layout| layout.id()).collect();
        let batches = batches::survey(&*host::storage(&dir)?, &dir, &self.queue, &known)?;
        Ok(describe::duckdb_views(&batches)?)
    }

    fn declarations(&self, system: &System) -> Result<String> {
        let (layouts, set) = self.layouts(system)?;
        system.overflows(&self.queue, &layouts).iter().for_each(Remark::log);
        if layouts.is_empty() {
            bail!(
                "queue {} has no tables yet; they are known once capture has started, or a feed has \
                 named them",
                self.queue
            );
        }
        Ok(match (self.form, &set) {
            (Form::Cobol, Some(set)) => describe::copybook(set),
            (Form::C, Some(set)) => describe::c_header(set),
            (Form::Cobol | Form::C, None) => {
                return Err(usage(format!(
                    "queue {} has the variable layout, whose items have no fixed places; set \
                     layout = \"fixed\" in its [[distribute]]",
                    self.queue
                ))
                .into());
            }
            (Form::Sql, _) => describe::create_tables(&layouts),
            (_, Some(set)) => describe::fixed_json(set),
            (_, None) => describe::json(&layouts),
        })
    }

    fn layouts(&self, system: &System) -> Result<(Vec<Layout>, Option<LayoutSet>)> {
        let Some(distribution) = system.config().distribution(&self.queue) else {
            return Ok(Attached::to(system, &[system.find_queue(&self.queue)?])?.newest());
        };
        let options = &distribution.options;
        let layouts = system.next_layouts(distribution)?;
        let fixed = options.fixed.as_ref();
        let set = fixed.map(|_| LayoutSet::new(layouts.clone(), options.omit_invalid));
        Ok((layouts, set.transpose()?))
    }
}
