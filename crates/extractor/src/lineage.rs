//! What a manifest says beyond its own batch's records.

use serde::{Deserialize, Serialize};

/// All that a manifest takes from earlier batches and from the configuration. It is kept in the
/// batch's receipt, so that the same manifest can be made again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lineage {
    /// The checksum of the batch before, if that was one of files and its checksum is known.
    pub(crate) previous_sha256: Option<String>,
}
