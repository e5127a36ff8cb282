//! What a manifest says beyond its own batch's records.

use serde::{Deserialize, Serialize};

use crate::tally::CountedPeriod;

/// All that a manifest takes from earlier batches and from the configuration. It is kept in the
/// batch's receipt, so that the same manifest can be made again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lineage {
    /// The checksum of the batch before, if that was one of files and its checksum is known.
    pub(crate) previous_sha256: Option<String>,
    /// The checksum that the batch was first published with, while it is being made again.
    #[serde(skip)]
    pub(crate) original_sha256: Option<String>,
    /// The patterns of the columns to sum.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) totals: Vec<String>,
    /// Those of them that found no column.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) unmatched_totals: Vec<String>,
    /// The period that the batch ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) period: Option<CountedPeriod>,
}
