//! `tjnl layout`.

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use tjnl_codec::Layout;
use tjnl_codec::fixed::LayoutSet;
use tjnl_formats::describe;

use crate::attachments::Attached;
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
}

#[derive(Clone, Copy, ValueEnum)]
enum Form {
    /// A copybook for the fixed layout
    Cobol,
    /// A C header for the fixed layout
    C,
    /// CREATE TABLE statements for loading the CSV files
    Sql,
    /// The layout as data
    Json,
}

impl Describe {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let system = host::open(global)?;
        let (layouts, set) = self.layouts(&system)?;
        system.overflows(&self.queue, &layouts).iter().for_each(Remark::log);
        if layouts.is_empty() {
            bail!(
                "queue {} has no tables yet; they are known once capture has started, or a feed has \
                 named them",
                self.queue
            );
        }
        let text = match (self.form, &set) {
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
            (Form::Json, Some(set)) => describe::fixed_json(set),
            (Form::Json, None) => describe::json(&layouts),
        };
        match self.form {
            Form::Cobol | Form::C | Form::Sql if global.json => {
                global.output().result("", &serde_json::json!({"text": text}))?;
            }
            _ => output::write(text.as_bytes())?,
        }
        Ok(Done::Ok)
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
