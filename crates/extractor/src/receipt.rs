//! What a queue keeps of each batch of files that it has delivered, as JSON.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tjnl_model::time::Timestamp;

use crate::destination::{Imprint, Intent, RecordedFormat};
use crate::error::{Error, Result};
use crate::manifest::Summary;

const VERSION: u32 = 1;

/// The record of a delivered batch. With the batch's messages, it is enough to make the batch again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    version: u32,
    /// The batch's summary, with the whole path that it was published under.
    pub summary: Summary,
    /// The system that delivered it.
    pub(crate) system: String,
    pub(crate) messages: Range<u64>,
    /// When it was delivered: seconds from 1970.
    time: Option<i64>,
    /// A batch that the first release had prepared has none.
    pub(crate) imprint: Option<Imprint>,
}

impl Receipt {
    /// When it was delivered, if its extractor had a clock.
    pub fn time(&self) -> Option<Timestamp> {
        Timestamp::new(self.time?, 0)
    }

    /// Its format, unless the first release had prepared it.
    pub fn format(&self) -> Option<&RecordedFormat> {
        self.imprint.as_ref().map(|imprint| &imprint.format)
    }

    /// The checksum that its manifest gives.
    pub fn sha256(&self) -> Option<&str> {
        self.imprint.as_ref().map(|imprint| imprint.sha256.as_str())
    }

    /// The size of its data files.
    pub fn file_bytes(&self) -> Option<u64> {
        self.imprint.as_ref().map(|imprint| imprint.bytes)
    }

    pub(crate) fn new(
        system: &str,
        intent: &Intent,
        messages: Range<u64>,
        time: Option<Timestamp>,
    ) -> Self {
        Self {
            version: VERSION,
            summary: intent.summary.clone(),
            system: system.to_owned(),
            messages,
            time: time.map(Timestamp::seconds),
            imprint: intent.imprint.clone(),
        }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("paths were checked to be UTF-8")
    }

    pub(crate) fn parse(batch: u64, bytes: &[u8]) -> Result<Self> {
        let is_sound = |it: &Self| {
            let counts = [it.summary.first_seq, it.summary.records, it.messages.end];
            (it.version, it.summary.batch) == (VERSION, batch)
                && batch > 0
                && it.summary.first_seq > 0
                && !it.messages.is_empty()
                && counts.iter().all(|&count| count < 1 << 63)
        };
        serde_json::from_slice(bytes).ok().filter(is_sound).ok_or(Error::Receipt(batch))
    }
}
