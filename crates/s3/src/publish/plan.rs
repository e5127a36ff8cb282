//! What an intent holds: all that another process needs to finish the batch.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tjnl_extractor::Intent;
use tjnl_model::Fault;

use crate::error::Error;
use crate::store::UploadId;

pub(super) const VERSION: u32 = 1;
/// Stores abort old uploads, in no order, but no sooner than after a day.
const WITNESS_LIFE: Duration = Duration::from_hours(20);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Plan {
    pub(super) version: u32,
    pub(super) witness: Witness,
    /// The key of the batch's entry in the ledger. A batch that is made again has none.
    pub(super) entry: Option<String>,
    /// The keys of the entries that were there before.
    pub(super) earlier_entries: Vec<String>,
    /// What the keys of this batch and the one before it start with, in any format.
    pub(super) stems: Vec<String>,
    /// The files that are not in place yet.
    pub(super) files: Vec<Upload>,
    pub(super) manifest: Option<Upload>,
}

/// An upload that is started before the batch's others, and is never completed.
///
/// An upload that is gone, and has no object, was either completed and then taken by a watcher, or
/// aborted by a clean-up. Such a clean-up takes the witness too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Witness {
    pub(super) upload: UploadId,
    /// When it was started, in seconds from 1970.
    pub(super) time: u64,
}

/// An upload that has all its parts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Upload {
    pub(super) upload: UploadId,
    pub(super) parts: Vec<String>,
    pub(super) bytes: u64,
    pub(super) sha256: String,
}

impl Plan {
    pub(super) fn of(intent: &Intent) -> Result<Self, Fault> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match intent.details()? {
            Versioned { version: VERSION } => intent.details(),
            _ => Err(Error::Version.into()),
        }
    }

    /// The uploads of the files, and that of the manifest.
    pub(super) fn uploads(&self) -> impl Iterator<Item = &UploadId> {
        self.files.iter().chain(&self.manifest).map(|file| &file.upload)
    }
}

impl Witness {
    /// Whether it is too young for any rule of the store to have aborted the uploads after it.
    pub(super) fn is_young(&self) -> bool {
        now().abs_diff(self.time) < WITNESS_LIFE.as_secs()
    }
}

/// In seconds from 1970.
pub(super) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
