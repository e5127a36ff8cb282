//! `tjnl accept`.

use anyhow::{Result, bail};
use clap::Args;
use serde_json::json;

use crate::args::Global;
use crate::exit::{Done, usage};
use crate::system::System;

#[derive(Args)]
pub(crate) struct Accept {}

impl Accept {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let system = System::open(global)?;
        let journal = system.started_journal()?;
        system.refuse_gap(&journal)?;
        let admin = system.admin(&journal)?;
        if !admin.map_or(Ok(false), |mut admin| admin.accept_table_changes())? {
            bail!(usage(
                "this source reports no table changes, so there are none to accept; for a gap, \
                 `tjnl status` names the remedy"
            ));
        }
        let text = "the table changes so far are accepted: where `on_table_change` is \"stop\", \
                    capture goes on, and only reports them";
        global.output().result(text, &json!({"accepted": true}))?;
        Ok(Done::Ok)
    }
}
