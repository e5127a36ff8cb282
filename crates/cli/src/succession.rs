//! What the state directory remembers of queues that have been removed, or are no longer distributed to.

use std::path::PathBuf;

use tjnl_distributor::{Predecessor, SenderPosition};
use tjnl_fs::{Access, Fs, RealFs, parent_dir};
use tjnl_journal::Journal;
use tjnl_model::{Fault, FaultKind};
use tjnl_queue::Producer;

use crate::system::System;

impl System {
    /// Does what removes this system's position from a queue and accounts for all that the queue held,
    /// and keeps that position for its successor. The journal's own copy may be behind, after a crash.
    pub(crate) fn removing<T>(
        &self,
        queue: &str,
        remove: impl FnOnce() -> tjnl_queue::Result<T>,
    ) -> Result<T, Fault> {
        // Taking the role waits for a distribution that is just ending, and may yet commit.
        let producer = self.queues.producer(queue, self.config.system.as_str()).ok();
        let position = producer.and_then(|held| SenderPosition::parse(held.position()?).ok());
        let (result, note) = (remove()?, self.removal_note(queue));
        if self.journal()?.is_some() && (position.is_some() || !note.exists()) {
            let whole = position.map(|at| SenderPosition::new(at.journal().to_vec()).to_bytes());
            RealFs
                .create_dirs(parent_dir(&note), Access::Private)
                .and_then(|()| RealFs.write(&note, &whole.unwrap_or_default(), Access::Private))
                .and_then(|()| RealFs.sync_dir(parent_dir(&note)))
                .map_err(fs_fault)?;
        }
        Ok(result)
    }

    /// Gives a queue that has no position the one where it is to start.
    pub(crate) fn succeed(
        &self,
        journal: &Journal,
        queue: &str,
        producer: &mut dyn Producer,
    ) -> Result<(), Fault> {
        if producer.position().is_none() {
            match self.predecessor(journal, queue)? {
                Some(last) => {
                    for gap in last.hand_over(self.config.system.as_str(), queue, producer)? {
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
        let note = self.removal_note(queue);
        if note.exists() {
            // If it came back after a power loss, it would account for a later queue too.
            RealFs
                .remove_all(&note)
                .and_then(|()| RealFs.sync_dir(parent_dir(&note)))
                .map_err(fs_fault)?;
        }
        Ok(())
    }

    /// The position that was [removed](Self::removing) from a queue, until a successor has it.
    pub(crate) fn removed_position(&self, queue: &str) -> Result<Option<SenderPosition>, Fault> {
        let note = self.removal_note(queue);
        let noted = note.exists().then(|| RealFs.read(&note)).transpose().map_err(fs_fault)?;
        Ok(noted.and_then(|bytes| SenderPosition::parse(&bytes).ok()))
    }

    fn predecessor(&self, journal: &Journal, queue: &str) -> Result<Option<Predecessor>, Fault> {
        let mut last = Predecessor::default();
        if let Some(noted) = self.removed_position(queue)? {
            let first_kept = first_kept_after(journal, queue, noted.journal())?;
            (last.accounted_for, last.left_behind) = (true, first_kept.is_some());
            last.position = first_kept.unwrap_or_else(|| noted.journal().to_vec());
        } else if let Some(position) = journal.last_acknowledged(queue)? {
            (last.position, last.left_behind) = (position, journal.has_left_behind(queue)?);
        } else {
            return Ok(None);
        }
        Ok(Some(last))
    }

    /// Adds the gentler remedy to the gap of a queue that the journal was not kept for.
    pub(crate) fn mention_absence(&self, journal: &Journal, queue: &str, fault: Fault) -> Fault {
        if fault.kind() != FaultKind::Gap || !journal.has_left_behind(queue).unwrap_or(false) {
            return fault;
        }
        let text = format!(
            "{fault}. If the queue only lacked its [[distribute]] for a time, `tjnl queue forget \
             {queue} {}` lets it go on after a gap, and leaves the other queues alone",
            self.config.system
        );
        Fault::new(FaultKind::Gap, text)
    }

    /// What an operator should know of the queues that the journal is no longer kept for.
    pub(crate) fn retention_warnings(&self, journal: &Journal) -> Result<Vec<String>, Fault> {
        if self.config.distributions.is_empty() {
            let text = "there is no [[distribute]], so nothing is ever removed from the journal";
            return Ok(vec![text.to_owned()]);
        }
        let mut queues = journal.readers()?;
        queues.retain(|queue| !self.distributes_to(queue) && !self.was_removed(queue));
        let warning = |queue| {
            format!(
                "queue {queue} has no [[distribute]] any more: it receives nothing, and the journal is \
                 not kept for it; once it is drained, `tjnl queue delete {queue}` ends this warning"
            )
        };
        Ok(queues.into_iter().map(warning).collect())
    }

    pub(crate) fn distributes_to(&self, queue: &str) -> bool {
        queue.parse().is_ok_and(|name| self.config.distribution(&name).is_some())
    }

    /// Whether a command has [removed](Self::removing) it, and nothing has been distributed to it since.
    pub(crate) fn was_removed(&self, queue: &str) -> bool {
        self.removal_note(queue).exists()
    }

    fn removal_note(&self, queue: &str) -> PathBuf {
        self.config.state_dir.join("removed").join(queue.to_ascii_uppercase())
    }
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

fn fs_fault(error: tjnl_fs::Error) -> Fault {
    Fault::new(if error.is_transient() { FaultKind::Transient } else { FaultKind::Failed }, error)
}
