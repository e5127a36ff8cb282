//! What a manifest says of each file.

use serde::{Deserialize, Serialize};

use crate::destination::Batch;

/// One file of a batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Part {
    /// Its name.
    pub name: String,
    /// Its size.
    pub bytes: u64,
    /// Its SHA-256 in hex.
    pub sha256: String,
    /// The schema of `table`, where the source has schemas.
    pub schema: Option<String>,
    /// The table of its rows, if they all have one table and the same columns.
    pub table: Option<String>,
    /// Then also the id of the layout that gives those columns.
    pub layout: Option<String>,
    /// How many records it holds. A manifest from before control totals does not say.
    pub rows: Option<u64>,
    /// The `seq` of the first, if it has one.
    pub first_seq: Option<u64>,
    /// The `seq` of the last.
    pub last_seq: Option<u64>,
}

impl Part {
    /// Describes the part that an encoder has named so. The one without a name holds the whole batch.
    pub(crate) fn new(name: String, bytes: u64, sha256: String, batch: &Batch) -> Self {
        let (extent, all) = (batch.tally.extent_of(&name), &batch.summary);
        let table = extent.map(|extent| extent.layout.table());
        let (rows, seqs) = match name.is_empty() {
            true => {
                let later = all.records.checked_sub(1);
                (Some(all.records), later.map(|later| (all.first_seq, all.first_seq + later)))
            }
            false => extent.map(|it| (it.rows, (it.first_seq, it.last_seq))).unzip(),
        };
        let (first_seq, last_seq) = seqs.unzip();
        Self {
            name,
            bytes,
            sha256,
            schema: table.and_then(|table| table.schema()).map(str::to_owned),
            table: table.map(|table| table.name().to_owned()),
            layout: extent.map(|extent| extent.layout.id().to_string()),
            rows,
            first_seq,
            last_seq,
        }
    }
}
