//! A queue that takes the place of one that this system has distributed to.
//!
//! It holds no position, so it would start at the first transaction still in the journal, and deliver
//! again what its predecessor had. It goes on from where that one stopped instead. Whether that one was
//! drained is known only if our own command removed it; otherwise the new queue starts with a gap.

use std::path::PathBuf;

use tjnl_distributor::SenderPosition;
use tjnl_fs::{Access, Fs, RealFs, parent_dir};
use tjnl_journal::Journal;
use tjnl_model::{Fault, FaultKind};
use tjnl_queue::Producer;

use crate::stores;
use crate::system::System;

impl System {
    /// Notes that a command has removed this system's position from a queue, and accounted for whatever
    /// the queue held.
    pub(crate) fn note_removal(&self, queue: &str) -> Result<(), Fault> {
        if self.journal()?.is_none() {
            return Ok(());
        }
        let note = self.removal_note(queue);
        RealFs
            .create_dirs(parent_dir(&note), Access::Private)
            .and_then(|()| RealFs.write(&note, b"", Access::Private))
            .map_err(fs_fault)
    }

    /// Gives a queue that has no position the one where it is to start.
    pub(crate) fn succeed(
        &self,
        journal: &Journal,
        queue: &str,
        producer: &mut dyn Producer,
    ) -> Result<(), Fault> {
        let note = self.removal_note(queue);
        match (producer.position(), journal.last_acknowledged(queue)?) {
            (None, Some(position)) => {
                if !note.exists() {
                    let system = &self.config.system;
                    let text = format!(
                        "the queue that system {system} distributed to as {queue} has been replaced, \
                         and whatever it still held is lost"
                    );
                    tracing::warn!("{text}; the new one starts with a gap");
                    producer.note_gap(&text).map_err(stores::fault)?;
                }
                let position = SenderPosition::new(position).to_bytes();
                producer.commit(&position).map_err(stores::fault)?;
            }
            (None, None) if journal.is_trimmed()? => tracing::warn!(
                "queue {queue} is new, and starts at the first transaction that is still in the \
                 journal; a snapshot can send it the existing rows"
            ),
            _ => {}
        }
        RealFs.remove_all(&note).map_err(fs_fault)
    }

    fn removal_note(&self, queue: &str) -> PathBuf {
        self.config.state_dir.join("removed").join(queue.to_ascii_uppercase())
    }
}

fn fs_fault(error: tjnl_fs::Error) -> Fault {
    Fault::new(if error.is_transient() { FaultKind::Transient } else { FaultKind::Failed }, error)
}
