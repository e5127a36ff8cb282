//! Issuing a business checkpoint.

use std::sync::Arc;
use std::time::Duration;

use tjnl_journal::Journal;
use tjnl_model::admin::Admin;
use tjnl_model::connector::{Feed, Intake};
use tjnl_model::{Checkpoint, Fault, FaultKind, Remedy};

use crate::faults::require_caught_up;
use crate::gap::refuse_gap;
use crate::names::QueueName;
use crate::request::{Outcome, Request};
use crate::system::System;

impl System {
    /// Issues a checkpoint through the source, after all that has committed. Returns the queues that it
    /// will reach. The same name and id again is ignored, so a job is safe to retry.
    pub fn checkpoint(&self, checkpoint: &Checkpoint) -> Result<Vec<QueueName>, Fault> {
        let journal = self.started_journal()?;
        refuse_gap(&journal)?;
        match self.source()?.intake() {
            Intake::Database(database) => {
                let mut admin = database.admin(self.owner(journal.id()))?;
                self.checkpoint_in_database(&journal, &mut *admin, checkpoint)?;
            }
            Intake::Feed(feed) => self.checkpoint_in_feed(journal, feed, checkpoint)?,
        }
        let queues: Vec<_> = (self.config.distributions.iter())
            .filter(|distribution| distribution.options.definition.has_checkpoint(checkpoint))
            .map(|distribution| distribution.queue.clone())
            .collect();
        if queues.is_empty() {
            tracing::warn!(
                "no queue will receive {checkpoint}: no capture definition that is distributed lists \
                 it under `checkpoints`"
            );
        }
        Ok(queues)
    }

    fn checkpoint_in_database(
        &self,
        journal: &Journal,
        admin: &mut dyn Admin,
        checkpoint: &Checkpoint,
    ) -> Result<(), Fault> {
        // What is due already goes first, or a write just after the checkpoint could overtake it.
        // A failure does not keep the checkpoint from being issued, and is met again below.
        let _ = self.send_what_is_due(journal, admin);
        admin.checkpoint(checkpoint).map_err(|fault| self.store_if_gap(fault, admin))?;
        // Some sources place a checkpoint only once capture has sent anew what is due before it.
        let outcome = self.send_what_is_due(journal, admin).map_err(|fault| {
            fault.with_kind(FaultKind::Failed).with_advice(&format!(
                ". Checkpoint {checkpoint} is issued and stands: it reaches the journal when \
                 capture goes on"
            ))
        })?;
        if outcome == Outcome::JournalFull {
            tracing::warn!(
                "the journal is full, so checkpoint {checkpoint} waits in the database; {} passes \
                 it on",
                Remedy::Run
            );
        }
        Ok(())
    }

    fn checkpoint_in_feed(
        &self,
        journal: Journal,
        feed: &dyn Feed,
        checkpoint: &Checkpoint,
    ) -> Result<(), Fault> {
        // A checkpoint is a few bytes, and may be what the reader of a full queue waits for.
        let writer = self.feed_writer(&journal.max_bytes(u64::MAX))?;
        let source = feed.checkpoint(checkpoint, writer.source_position())?;
        let mut capture = self.capture(source, writer, &Arc::default());
        require_caught_up(tjnl_pipeline::drive(&mut capture, &self.host.heed_stop(), None)?)
    }

    /// Captures, or waits for the running capture, until nothing stands before a checkpoint.
    fn send_what_is_due(&self, journal: &Journal, admin: &mut dyn Admin) -> Result<Outcome, Fault> {
        // A change of rules is found only when capture starts.
        let mut has_new_rules = self.has_rule_changes(journal).unwrap_or(false);
        let request = Request {
            system: self,
            journal,
            is_pending: &mut |position| {
                Ok(std::mem::take(&mut has_new_rules) || admin.checkpoint_is_pending(position)?)
            },
            look_every: Duration::ZERO,
            patience_when_full: Duration::ZERO,
        };
        request.see_through()
    }
}
