//! What receives a queue's batches.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tjnl_model::Fault;
use tjnl_queue::QueueId;

use crate::error::Error;
use crate::layouts::Used;
use crate::lineage::Lineage;
use crate::manifest::Summary;
use crate::places::{Identity, Places, batch_path};
use crate::receiver::Receiver;
use crate::tally::Tally;
use crate::writer::Written;

/// The kind of an intent that names none.
pub(crate) const DIRECTORY: &str = "directory";

/// Takes batches, each whole or not at all, and after a crash says what it has.
///
/// A [`Deliverer`](crate::Deliverer) calls [`begin`](Self::begin), hands over the records, calls
/// [`prepare`](Self::prepare), stores the intent in the queue, calls [`commit`](Self::commit), and
/// only then consumes. An intent that it finds in the queue is settled by [`fate`](Self::fate), so
/// the destination's own record wins over the queue's cursor.
pub trait Destination: Receiver + Send {
    /// What kind of destination it is, as a noun. It is asked only about intents of its own kind.
    fn kind(&self) -> &str;

    /// Starts the batch that follows. It fails unless what it holds fits that progress, as when either
    /// it or the queue was restored from a backup.
    fn begin(&mut self, progress: &Progress<'_>) -> Result<(), Fault>;

    /// Does all that can be done while no reader sees the batch.
    fn prepare(&mut self, batch: &Batch) -> Result<Intent, Fault>;

    /// Gives up a batch that was begun, and has no stored intent.
    fn abort(&mut self);

    /// Makes the prepared batch appear.
    fn commit(&mut self, intent: &Intent) -> Result<(), Fault>;

    /// Whether an intent, perhaps another process's, was committed. The answer must stay true: a commit
    /// that is still under way has to be awaited.
    fn fate(&mut self, intent: &Intent) -> Result<Fate, Fault>;

    /// Whether a batch that was not delivered must come again with just the same records, as where a
    /// reader may have had a glimpse of it. Otherwise it is cut anew, with what has arrived since.
    fn needs_same_batch_again(&self) -> bool {
        true
    }

    /// Makes a batch that has appeared durable, if it may not be yet.
    fn sync(&mut self, _intent: &Intent) -> Result<(), Fault> {
        Ok(())
    }

    /// Removes what is left of a batch that was not delivered. It may be called again.
    fn discard(&mut self, _intent: &Intent) -> Result<(), Fault> {
        Ok(())
    }

    /// The batch is consumed, so whatever served to tell its fate may go.
    fn release(&mut self, _intent: &Intent) {}
}

/// What a queue has delivered so far.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The system that delivers.
    pub system: &'a str,
    /// The queue.
    pub queue: &'a str,
    /// Its id.
    pub queue_id: QueueId,
    /// Its first message that has not been delivered.
    pub cursor: u64,
    /// How many batches it has delivered.
    pub batches: u64,
    /// How many records they held, which is the `seq` of the last.
    pub records: u64,
    /// How many intents it has stored for the next batch.
    pub attempts: u64,
    /// The batch that follows was delivered long since, and is being made again. The other members are
    /// as they were before it.
    pub is_again: bool,
    pub(crate) places: &'a Places,
    /// The last batch that was published before directories kept ledgers.
    pub(crate) before_ledgers: u64,
}

/// A batch whose records have all been handed over.
#[derive(Debug)]
#[non_exhaustive]
pub struct Batch {
    /// Its summary, which has no path yet.
    pub summary: Summary,
    /// The messages that it consumes, a checkpoint included.
    pub messages: Range<u64>,
    pub(crate) used: Used,
    pub(crate) tally: Tally,
    pub(crate) identity: Identity,
    pub(crate) lineage: Lineage,
}

/// The format that a batch was published in, in enough detail to make the same encoder again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RecordedFormat {
    /// Its name, as the manifest gives it.
    pub name: String,
    /// What the batch's name ends in, without the first dot.
    pub extension: String,
    /// The encoder's options, as the manifest gives them.
    pub options: serde_json::Map<String, serde_json::Value>,
}

/// What the files of a batch came to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Imprint {
    pub(crate) format: RecordedFormat,
    pub(crate) sha256: String,
    pub(crate) bytes: u64,
    pub(crate) lineage: Lineage,
}

/// A prepared batch, as the queue stores it until the batch is consumed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Intent {
    /// Its summary, whose path says where it goes, from any working directory.
    pub summary: Summary,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    destination: Option<String>,
    /// A batch of files has one, unless the first release prepared it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) imprint: Option<Imprint>,
    #[serde(flatten)]
    details: serde_json::Map<String, serde_json::Value>,
}

/// What became of an intent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// The batch appeared.
    Delivered,
    /// It did not, and will not.
    NotDelivered,
    /// Only an operator can tell. The text completes "a delivery was interrupted, and …".
    Unknown(&'static str),
}

impl Progress<'_> {
    /// The path of the batch that follows, in a watched directory.
    pub fn next_path(&self, dir: &Path, extension: &str) -> PathBuf {
        batch_path(dir, &self.identity(), self.batches + 1, extension)
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity::new(self.system, self.queue, self.queue_id)
    }
}

impl Batch {
    /// Whether any of its records has the fixed layout, which converts values to their items' types.
    pub fn has_fixed_records(&self) -> bool {
        self.used.layouts.values().any(|layout| layout.form().is_some())
    }
}

impl Intent {
    /// `details` is a struct of whatever a destination of this kind needs to tell the batch's fate. It
    /// has no field named `summary`, `destination` or `imprint`. Neither it nor the path may hold a
    /// password.
    pub fn new(kind: &str, summary: Summary, details: &impl Serialize) -> Result<Self, Fault> {
        let Ok(serde_json::Value::Object(details)) = serde_json::to_value(details) else {
            return Err(Error::Details(kind.to_owned()).into());
        };
        if summary.path.to_str().is_none() {
            return Err(Error::BadTarget(summary.path, "its path is not UTF-8").into());
        }
        let destination = (kind != DIRECTORY).then(|| kind.to_owned());
        Ok(Self { summary, destination, imprint: None, details })
    }

    /// As [`new`](Self::new), for a batch of files.
    pub fn of_files(kind: &str, batch: &Written, details: &impl Serialize) -> Result<Self, Fault> {
        let intent = Self::new(kind, batch.summary.clone(), details)?;
        Ok(Self { imprint: Some(batch.imprint.clone()), ..intent })
    }

    /// For a batch of files, its checksum.
    pub fn sha256(&self) -> Option<&str> {
        match &self.imprint {
            Some(imprint) => Some(&imprint.sha256),
            None => self.details.get("sha256").filter(|_| self.destination.is_none())?.as_str(),
        }
    }

    /// The details that it was made with.
    pub fn details<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        Ok(serde_json::from_value(self.details.clone().into()).map_err(|_| Error::State)?)
    }

    pub(crate) fn kind(&self) -> &str {
        self.destination.as_deref().unwrap_or(DIRECTORY)
    }

    /// For a batch of files, its path, and whether a watcher may move it away.
    pub(crate) fn place(&self) -> Option<(&PathBuf, bool)> {
        let has_witness = self.details.get("witness").is_some_and(|witness| !witness.is_null());
        match self.destination {
            None => Some((&self.summary.path, has_witness)),
            Some(_) => self.imprint.as_ref().map(|_| (&self.summary.path, true)),
        }
    }
}
