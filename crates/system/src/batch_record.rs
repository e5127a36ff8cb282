//! What is told of a delivered batch, in a list or to a hook.

use serde::Serialize;
use tjnl_extractor::{Receipt, Summary};

/// A batch that a queue has delivered as files.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BatchRecord {
    /// Its queue.
    pub queue: String,
    /// Its summary, with the whole path that it was published under.
    #[serde(flatten)]
    pub summary: Summary,
    /// When it was published, as `2026-01-31T23:59:00Z`.
    pub time: Option<String>,
    /// Its format, as its manifest gives it.
    pub format: Option<String>,
    /// The checksum that its manifest gives.
    pub sha256: Option<String>,
    /// The size of its data files.
    pub file_bytes: Option<u64>,
    /// In a list, whether it can be had again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retained: Option<bool>,
}

impl BatchRecord {
    pub(crate) fn new(queue: &str, receipt: &Receipt) -> Self {
        Self {
            queue: queue.to_owned(),
            summary: receipt.summary.clone(),
            time: receipt.time().map(|time| format!("{time}Z")),
            format: receipt.format().map(|format| format.name.clone()),
            sha256: receipt.sha256().map(str::to_owned),
            file_bytes: receipt.file_bytes(),
            retained: None,
        }
    }
}
