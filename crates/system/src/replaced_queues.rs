//! Queues that have been deleted, or have forgotten this system, and the queues that replace them.
//!
//! A queue that takes a known name goes on where the old one stopped, since starting from the journal's
//! first transaction would double rows. It starts with a gap, unless the state directory has a note that
//! the old one was removed on purpose.

use std::path::PathBuf;

use tjnl_distributor::{Predecessor, SenderPosition};
use tjnl_fs::{Access, parent_dir};
use tjnl_journal::Journal;
use tjnl_model::{Fault, FaultKind, Remedy};
use tjnl_queue::{Name, Producer};

use crate::faults::{failed, of_fs, unless_lasting};
use crate::system::System;

impl System {
    /// Deletes a queue, and gives its name as it was stored. With `force`, it does so even if the queue
    /// holds messages: the next queue of that name then starts with a gap.
    pub fn delete_queue(&self, queue: &str, force: bool) -> Result<Name, Fault> {
        let name = self.queues.queue(queue)?.name;
        self.noting_removal(name.as_str(), || self.queues.delete(name.as_str(), force))?;
        Ok(name)
    }

    /// Has a queue forget a sender that is gone for good. Returns whether that has left a gap, in place
    /// of a unit that the sender had not finished.
    pub fn forget_sender(&self, queue: &str, sender: &str) -> Result<bool, Fault> {
        let forget = || self.queues.forget(queue, sender);
        match sender.eq_ignore_ascii_case(self.name()) {
            true => self.noting_removal(queue, forget),
            false => Ok(forget()?),
        }
    }

    /// Gives a queue that has no position the one where it is to start.
    pub(crate) fn resume_replaced_queue(
        &self,
        journal: &Journal,
        queue: &str,
        producer: &mut dyn Producer,
    ) -> Result<(), Fault> {
        if producer.position().is_none() {
            match self.predecessor(journal, queue)? {
                Some(predecessor) => {
                    for gap in predecessor.hand_over(self.name(), queue, producer)? {
                        tracing::warn!("{gap}; it starts with a gap");
                    }
                }
                None if journal.is_trimmed()? => tracing::warn!(
                    "queue {queue} is new, and starts at the first transaction that is still in the \
                     journal; a snapshot can send it the existing rows"
                ),
                None => {}
            }
        }
        // If the note came back after a power loss, it would account for a later queue too. An earlier
        // try may have removed it, and failed to sync that.
        let (fs, note) = (&self.host.fs, self.removal_note(queue));
        if fs.kind(parent_dir(&note)).map_err(of_fs)?.is_some() {
            fs.remove_all(&note).map_err(of_fs)?;
            fs.sync_dir(parent_dir(&note)).map_err(of_fs)?;
        }
        Ok(())
    }

    /// The position that a removed queue had, until its successor has it.
    pub(crate) fn removed_position(&self, queue: &str) -> Result<Option<SenderPosition>, Fault> {
        if !self.was_removed(queue)? {
            return Ok(None);
        }
        let path = self.removal_note(queue);
        let note = self.host.fs.read(&path).map_err(of_fs)?;
        if SenderPosition::is_newer(&note) {
            return Err(failed(format!(
                "{path:?} is newer than this program, or damaged; upgrade this program, or remove \
                 the file to have queue {queue} start with a gap"
            )));
        }
        // The note is empty if the queue had no position, and may be torn if an earlier release wrote
        // it. The journal's copy of the position then serves, with a gap.
        Ok(SenderPosition::parse(&note).ok())
    }

    /// Whether the queue was removed on purpose, and nothing has been distributed to its name since.
    pub(crate) fn was_removed(&self, queue: &str) -> Result<bool, Fault> {
        Ok(self.host.fs.kind(&self.removal_note(queue)).map_err(of_fs)?.is_some())
    }

    /// What an operator should know of the queues that the journal is no longer kept for.
    pub(crate) fn retention_warnings(&self, journal: &Journal) -> Result<Vec<String>, Fault> {
        if self.config.distributions.is_empty() {
            let text = "there is no [[distribute]], so nothing is ever removed from the journal";
            return Ok(vec![text.to_owned()]);
        }
        let mut warnings = Vec::new();
        for queue in journal.readers()? {
            if !self.distributes_to(&queue) && !self.was_removed(&queue)? {
                warnings.push(format!(
                    "queue {queue} has no [[distribute]] any more: it receives nothing, and the journal \
                     is not kept for it; once it is drained, {} ends this warning",
                    Remedy::DeleteQueue { queue: queue.clone() }
                ));
            }
        }
        Ok(warnings)
    }

    /// Runs `remove`, which takes this system's position from a queue and accounts for all that the queue
    /// held. The position is noted, because the journal's own copy may be behind after a crash.
    fn noting_removal<T>(
        &self,
        queue: &str,
        remove: impl FnOnce() -> tjnl_queue::Result<T>,
    ) -> Result<T, Fault> {
        // Taking the role waits for a distribution that is just ending, and may yet commit.
        let producer =
            unless_lasting(self.queues.producer(queue, self.name()).map_err(Fault::from))?;
        let position = producer.and_then(|it| SenderPosition::parse(it.position()?).ok());
        let result = remove()?;
        if let Some(journal) = self.journal()?
            && (position.is_some() || !self.was_removed(queue)?)
        {
            let (fs, note) = (&self.host.fs, self.removal_note(queue));
            let whole = position.map(|at| between_transactions(&journal, &at).to_bytes());
            fs.create_dirs(parent_dir(&note), Access::Private).map_err(of_fs)?;
            // A note that was torn in place could seem to be of a newer version.
            let draft = note.with_extension("new");
            fs.write(&draft, &whole.unwrap_or_default(), Access::Private).map_err(of_fs)?;
            fs.rename(&draft, &note).map_err(of_fs)?;
            fs.sync_dir(parent_dir(&note)).map_err(of_fs)?;
        }
        Ok(result)
    }

    fn predecessor(&self, journal: &Journal, queue: &str) -> Result<Option<Predecessor>, Fault> {
        let mut predecessor = Predecessor::default();
        if let Some(noted) = self.removed_position(queue)? {
            let first_kept = first_kept_after(journal, queue, noted.journal())?;
            predecessor.accounted_for = true;
            predecessor.left_behind = first_kept.is_some();
            predecessor.position = first_kept.unwrap_or_else(|| noted.journal().to_vec());
        } else if let Some(position) = journal.last_acknowledged(queue)? {
            predecessor.position = position;
            predecessor.left_behind = journal.has_left_behind(queue)?;
        } else {
            return Ok(None);
        }
        Ok(Some(predecessor))
    }

    fn removal_note(&self, queue: &str) -> PathBuf {
        self.config.state_dir.join("removed").join(queue.to_ascii_uppercase())
    }
}

/// The position of a queue that holds nothing of the transaction at `position`.
pub(crate) fn between_transactions(journal: &Journal, position: &SenderPosition) -> SenderPosition {
    SenderPosition::new(journal.before_any_part(position.journal()))
}

/// The journal's start, if that has moved on from `position`. A position that this journal never
/// reached is another kind of gap, which only a restart of capture may accept.
pub(crate) fn first_kept_after(
    journal: &Journal,
    queue: &str,
    position: &[u8],
) -> Result<Option<Vec<u8>>, Fault> {
    match journal.check_reached(position) {
        Ok(()) => journal.reader(queue)?.position_past_gap(position),
        Err(fault) if fault.kind() == FaultKind::Gap => Ok(None),
        Err(fault) => Err(fault),
    }
}
