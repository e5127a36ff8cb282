//! `tjnl accept`.

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::exit::Done;
use crate::global::Global;
use crate::host;

#[derive(Args)]
pub(crate) struct Accept {}

impl Accept {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        host::open(global)?.accept_table_changes()?;
        let text = "the table changes so far are accepted: where `on_table_change` is \"stop\", \
                    capture goes on, and only reports them";
        global.output().result(text, &json!({"accepted": true}))?;
        Ok(Done::Ok)
    }
}
