//! Tells from a step's file operations whether it took one of the short ways for a large transaction.

use std::path::Path;

use tjnl_fs::Action;

use super::actor::Actor;
use super::counts::{Count, Counts};
use super::machines::JOURNAL_DIR;

/// What a process has done in one step. Its opening does not count.
#[derive(Default)]
pub(super) struct Shortcuts {
    has_cut_journal: bool,
    has_written_batch: bool,
    has_renamed: bool,
}

impl Shortcuts {
    pub(super) fn note(&mut self, action: Action, path: &Path) {
        let is_temporary = path.as_os_str().as_encoded_bytes().ends_with(b"MQDMQD");
        match action {
            Action::Resize if path.starts_with(JOURNAL_DIR) => self.has_cut_journal = true,
            Action::Create | Action::Write(_) if is_temporary => self.has_written_batch = true,
            Action::Rename => self.has_renamed = true,
            _ => {}
        }
    }

    /// Counts a step that succeeded. An open capture cuts the journal short only to take a transaction
    /// back, and only a draft is written without being renamed in the same step.
    pub(super) fn count(self, actor: Actor, counts: &mut Counts) {
        match actor {
            Actor::Capture => counts.add(Count::TakenBack, self.has_cut_journal.into()),
            Actor::Extract(_) => {
                let is_draft = self.has_written_batch && !self.has_renamed;
                counts.add(Count::Drafts, is_draft.into());
            }
            _ => {}
        }
    }
}
