//! What an extractor stores in its queue with each acknowledgement, as JSON.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tjnl_model::{Checkpoint, Fault};

use crate::Summary;
use crate::cut::Cut;
use crate::error::{Error, Result};

const VERSION: u32 = 1;
/// Over two years of daily checkpoints, in under 100 KiB.
const REMEMBERED_CHECKPOINTS: usize = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct State {
    version: u32,
    /// Batches and records that have been delivered.
    pub(crate) batches: u64,
    pub(crate) records: u64,
    /// The last batch ended inside a transaction.
    pub(crate) continues: bool,
    pub(crate) pending: Option<Pending>,
    /// The last checkpoint that was passed, and the batch that it ended.
    last_checkpoint: Option<(String, Option<String>, u64)>,
    /// The checkpoint that batches are being extracted up to, and the first of them.
    pub(crate) heading_for: Option<Passed>,
    passed: Vec<Passed>,
}

/// The batches that led up to a checkpoint with an id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Passed {
    name: String,
    id: String,
    pub(crate) first: u64,
    pub(crate) last: u64,
}

/// A batch whose extent is fixed, and that is not yet consumed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pending {
    /// The message that it starts at.
    pub(crate) start: u64,
    pub(crate) cut: Cut,
    pub(crate) intent: Intent,
    /// The intent's file is known not to have been delivered, and its traces may be removed.
    pub(crate) withdrawn: bool,
}

/// A complete, synced batch that is about to be renamed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Intent {
    /// Its `path` is absolute.
    pub(crate) summary: Summary,
    pub(crate) sha256: String,
    pub(crate) temporary: PathBuf,
    /// For a file with a manifest, the manifest's temporary name.
    pub(crate) temporary_manifest: Option<PathBuf>,
    /// In a watched directory, a file that proves the staging area to be the one that was written
    /// to, and not an empty mount point or another host's.
    pub(crate) witness: Option<PathBuf>,
}

/// What a queue's extractions have come to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct History {
    /// How many batches have been delivered.
    pub batches: u64,
    /// How many records they held.
    pub records: u64,
    /// The last checkpoint that was passed.
    pub last_checkpoint: Option<Checkpoint>,
    /// A batch that an extraction is publishing, or was when it was interrupted.
    pub unsettled: Option<PathBuf>,
}

impl History {
    /// Reads a queue's consumer state.
    pub fn parse(consumer_state: &[u8]) -> std::result::Result<Self, Fault> {
        let state = State::parse(consumer_state)?;
        Ok(Self {
            batches: state.batches,
            records: state.records,
            last_checkpoint: state
                .last_checkpoint
                .and_then(|(name, id, _)| Checkpoint::new(&name, id.as_deref()).ok()),
            unsettled: state.pending.map(|pending| pending.intent.summary.path),
        })
    }
}

impl State {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.is_empty() {
            return Ok(Self { version: VERSION, ..Self::default() });
        }
        let state = serde_json::from_slice::<Self>(bytes).ok();
        state.filter(|state| state.version == VERSION).ok_or(Error::State)
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("paths were checked to be UTF-8")
    }

    /// Counts a batch as delivered.
    pub(crate) fn deliver(&mut self, summary: &Summary) {
        self.pending = None;
        self.batches = summary.batch;
        self.continues = summary.continues;
        self.records += summary.records;
        let Some(name) = summary.checkpoint.clone() else {
            return;
        };
        if let Some(id) = summary.checkpoint_id.clone() {
            let since_checkpoint = self.last_checkpoint.as_ref().map_or(0, |last| last.2) + 1;
            let heading = self.heading_for.take_if(|goal| (&goal.name, &goal.id) == (&name, &id));
            let first = heading.map_or(since_checkpoint, |goal| goal.first);
            self.passed.push(Passed { name: name.clone(), id, first, last: summary.batch });
            self.passed.drain(..self.passed.len().saturating_sub(REMEMBERED_CHECKPOINTS));
        }
        self.last_checkpoint = Some((name, summary.checkpoint_id.clone(), summary.batch));
    }

    pub(crate) fn passed(&self, checkpoint: &Checkpoint) -> Option<&Passed> {
        self.passed.iter().rfind(|passed| passed.is(checkpoint))
    }
}

impl Passed {
    /// Batches from `first` on lead to `checkpoint`, if that has an id to remember them by.
    pub(crate) fn starting(checkpoint: &Checkpoint, first: u64) -> Option<Self> {
        let (name, id) = (checkpoint.name().to_owned(), checkpoint.id()?.to_owned());
        Some(Self { name, id, first, last: 0 })
    }

    pub(crate) fn is(&self, checkpoint: &Checkpoint) -> bool {
        self.name == checkpoint.name() && Some(self.id.as_str()) == checkpoint.id()
    }
}
