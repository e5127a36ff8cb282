//! `tjnl checkpoint`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Args;
use serde_json::json;
use tjnl_journal::Journal;
use tjnl_model::Checkpoint;
use tjnl_model::admin::Admin;
use tjnl_source_feed::FeedSource;

use crate::args::Global;
use crate::exit::{Done, completed, usage};
use crate::request::{Outcome, Request};
use crate::signals;
use crate::system::System;

#[derive(Args)]
pub(crate) struct Issue {
    /// 1 to 32 letters, digits, @ or _
    pub(crate) name: String,
    /// An id, such as a date. The same name and id again is ignored, so a job is safe to retry
    #[arg(long)]
    pub(crate) id: Option<String>,
}

impl Issue {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let checkpoint = Checkpoint::new(&self.name, self.id.as_deref()).map_err(usage)?;
        let queues = issue(&System::open(global)?, &checkpoint)?;
        let result = json!({"checkpoint": self.name, "checkpoint_id": self.id, "queues": queues});
        global.output().result(&format!("checkpoint {checkpoint} is issued"), &result)?;
        Ok(Done::Ok)
    }
}

/// Issues it through the source. Returns the queues that it will reach.
pub(crate) fn issue(system: &System, checkpoint: &Checkpoint) -> Result<Vec<String>> {
    let journal = system.started_journal()?;
    system.refuse_gap(&journal)?;
    match system.admin(&journal)? {
        Some(mut database) => {
            // What is due already goes first, or a write just after the checkpoint could overtake it.
            // A failure does not keep the checkpoint from being issued, and is met again below.
            let _ = send_what_is_due(system, &journal, &mut *database);
            let issued = database.checkpoint(checkpoint);
            issued.map_err(|fault| system.met(fault, &journal, &mut *database))?;
            give_place(system, &journal, &mut *database, checkpoint)?;
        }
        None => {
            // A checkpoint is a few bytes, and may be what the reader of a full queue waits for.
            let journal = journal.max_bytes(u64::MAX);
            let mut capture = super::feed::open(system, &journal, &Arc::default(), |position| {
                FeedSource::checkpoint(checkpoint.clone(), position)
            })?;
            completed(tjnl_pipeline::drive(&mut capture, &signals::stop(), None)?)?;
        }
    }
    let queues: Vec<_> = (system.config.distributions.iter())
        .filter(|distribution| distribution.options.definition.has_checkpoint(checkpoint))
        .map(|distribution| distribution.queue.to_string())
        .collect();
    if queues.is_empty() {
        tracing::warn!(
            "no queue will receive {checkpoint}: no capture definition that is distributed lists \
             it under `checkpoints`"
        );
    }
    Ok(queues)
}

/// Some sources place a checkpoint only once capture has sent anew what is due before it.
fn give_place(
    system: &System,
    journal: &Journal,
    database: &mut dyn Admin,
    checkpoint: &Checkpoint,
) -> Result<()> {
    let outcome = send_what_is_due(system, journal, database).map_err(|error| {
        anyhow!(
            "{error:#}. Checkpoint {checkpoint} is issued and stands: it reaches the journal when \
             capture goes on"
        )
    })?;
    if outcome == Outcome::JournalFull {
        tracing::warn!(
            "the journal is full, so checkpoint {checkpoint} waits in the database; `tjnl run` \
             passes it on"
        );
    }
    Ok(())
}

/// Captures, or waits for the running capture, until nothing stands before a checkpoint.
fn send_what_is_due(
    system: &System,
    journal: &Journal,
    database: &mut dyn Admin,
) -> Result<Outcome> {
    let request = Request {
        system,
        journal,
        is_pending: &mut |position| database.checkpoint_is_pending(position),
        look_every: Duration::ZERO,
        patience_when_full: Duration::ZERO,
    };
    request.see_through()
}
