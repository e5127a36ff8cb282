//! What is said about a batch: its summary, and the manifest that is published with it.

mod layouts;
mod part;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tjnl_codec::convert::write_text;
use tjnl_fs::{Fs, Kind};
use tjnl_model::encode::Shape;
use tjnl_model::{Fault, Value};

use self::layouts::{StoredLayout, StoredRun};
pub use self::part::Part;
use crate::ReportedChange;
use crate::cut::Stop;
use crate::destination::{Batch, RecordedFormat};
use crate::error::{Error, Result};
use crate::places::Identity;
use crate::shelf::{Disk, Shelf};
use crate::tally::{PeriodTotals, TableTotals};

const VERSION: u32 = 1;
/// The manifest's name inside a batch that is a directory.
pub(crate) const INNER_NAME: &str = "manifest.json";

/// One extraction's result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// Where the batch is. In a manifest this is its name alone, so that both can be moved.
    pub path: PathBuf,
    /// Its number among the queue's batches, from 1.
    pub batch: u64,
    /// The transactions that end in it.
    pub transactions: u64,
    /// Its records.
    pub records: u64,
    /// The messages that it was made from, not counting a checkpoint.
    pub messages: u64,
    /// Their size, which is what the limits apply to.
    pub bytes: u64,
    /// Why it ends where it does.
    pub stop: Stop,
    /// The name of the checkpoint that it ends at.
    pub checkpoint: Option<String>,
    /// That checkpoint's id.
    pub checkpoint_id: Option<String>,
    /// The system whose checkpoint that is.
    pub checkpoint_system: Option<String>,
    /// Whether its first transaction began in the batch before.
    pub continued: bool,
    /// Whether its last transaction goes on in the next batch.
    pub continues: bool,
    /// How many of its transactions may be several commits each.
    pub merged_transactions: u64,
    /// How many of its items are marked damaged: they hold only part of their values, or none.
    #[serde(default)]
    pub damaged_items: u64,
    /// The `seq` of its first record. The others follow without a hole.
    pub first_seq: u64,
    /// The table changes that the transactions which start in it report, in order.
    #[serde(default)]
    pub table_changes: Vec<ReportedChange>,
    /// The tables, as `schema.table`, that a replay does not give as of its checkpoint.
    #[serde(default)]
    pub stale_tables: Vec<String>,
    /// Whether messages were lost or taken out of the queue between the batch before and this one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub after_gap: bool,
}

/// The description that is in place before its batch appears.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    format_version: u32,
    /// The system that extracted it.
    pub system: String,
    /// The queue that it came from.
    pub queue: String,
    /// That queue's random id in hex. Batch numbers start again in a rebuilt queue.
    pub queue_id: String,
    /// Its format, such as `journal` or `jsonl`.
    pub format: String,
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    format_options: serde_json::Map<String, serde_json::Value>,
    /// Its summary.
    #[serde(flatten)]
    pub summary: Summary,
    /// The SHA-256 of the file in hex. For a directory, of `sha256sum`'s lines for `files`, in order.
    pub sha256: String,
    /// The checksum that the batch was first published with, if it was made again with other bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original_sha256: Option<String>,
    /// That of the batch before it, as it was first published.
    #[serde(default)]
    pub previous_sha256: Option<String>,
    /// Its files: one, unless it is a directory.
    pub files: Vec<Part>,
    /// The patterns of the columns that were summed.
    #[serde(default)]
    pub totals: Vec<String>,
    /// Those of them that found no column.
    #[serde(default)]
    pub unmatched_totals: Vec<String>,
    /// The totals of each table that has records in it, unless it is from before control totals.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tables: Option<Vec<TableTotals>>,
    /// Those of the period, if it ends at a checkpoint.
    #[serde(default)]
    pub period: Option<PeriodTotals>,
    layouts: Vec<StoredLayout>,
    /// The stored form of each set of fixed layouts, in hex.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    layout_sets: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    runs: Vec<StoredRun>,
}

impl Summary {
    /// That of no messages, where the next record would have this `seq`.
    pub(crate) fn starting_at(first_seq: u64) -> Self {
        Self {
            path: PathBuf::new(),
            batch: 0,
            transactions: 0,
            records: 0,
            messages: 0,
            bytes: 0,
            stop: Stop::Drained,
            checkpoint: None,
            checkpoint_id: None,
            checkpoint_system: None,
            continued: false,
            continues: false,
            merged_transactions: 0,
            damaged_items: 0,
            first_seq,
            table_changes: Vec::new(),
            stale_tables: Vec::new(),
            after_gap: false,
        }
    }
}

impl Manifest {
    /// Reads the manifest of the batch at `batch`, if it has one.
    pub fn of(fs: &dyn Fs, batch: &Path) -> std::result::Result<Option<Self>, Fault> {
        Self::on(&Disk(fs), batch)
    }

    /// As [`of`](Self::of), wherever the batch lies.
    pub fn on(shelf: &dyn Shelf, batch: &Path) -> std::result::Result<Option<Self>, Fault> {
        Ok(Self::read(shelf, batch)?)
    }

    /// Where the manifest of the batch at `batch` lies.
    pub fn path_for(batch: &Path, shape: Shape) -> PathBuf {
        match shape {
            Shape::File => beside(batch),
            Shape::Directory => batch.join(INNER_NAME),
        }
    }

    /// Reads a manifest's text. `path` is for errors.
    pub fn parse(path: &Path, json: &[u8]) -> std::result::Result<Self, Fault> {
        Ok(Self::from_json(path, json)?)
    }

    /// One of the options that its format was written with.
    pub fn format_option(&self, name: &str) -> Option<&serde_json::Value> {
        self.format_options.get(name)
    }

    /// Whether its tables, and its files, account for just its records.
    pub(crate) fn adds_up(&self) -> bool {
        let Some(tables) = &self.tables else { return true };
        let of_tables: u128 = tables.iter().map(|table| u128::from(table.counts.records())).sum();
        let of_files: Option<u128> = self.files.iter().map(|it| it.rows.map(u128::from)).sum();
        u128::from(self.summary.records) == of_tables
            && of_files.is_none_or(|rows| rows == of_tables)
            && tables.iter().all(TableTotals::adds_up)
    }

    pub(crate) fn new(batch: &Batch, format: &RecordedFormat, mut summary: Summary) -> Self {
        let Identity { system, queue, queue_id } = batch.identity.clone();
        summary.path = summary.path.file_name().unwrap_or_default().into();
        Self {
            format_version: VERSION,
            system,
            queue,
            queue_id,
            format: format.name.clone(),
            format_options: format.options.clone(),
            summary,
            sha256: String::new(),
            previous_sha256: batch.lineage.previous_sha256.clone(),
            original_sha256: None,
            files: Vec::new(),
            totals: batch.lineage.totals.clone(),
            unmatched_totals: batch.lineage.unmatched_totals.clone(),
            tables: Some(batch.tally.tables.clone()),
            period: batch.lineage.period.as_ref().map(|it| it.up_to(batch.summary.batch)),
            layouts: Vec::new(),
            layout_sets: Vec::new(),
            runs: Vec::new(),
        }
    }

    /// Its text, as it is published.
    pub fn to_json(&self) -> Vec<u8> {
        let mut json = serde_json::to_vec_pretty(self).expect("paths were checked to be UTF-8");
        json.push(b'\n');
        json
    }

    pub(crate) fn read(shelf: &dyn Shelf, batch: &Path) -> Result<Option<Self>> {
        let path = match shelf.kind(batch)? {
            Some(Kind::Directory) => batch.join(INNER_NAME),
            _ => beside(batch),
        };
        if shelf.kind(&path)?.is_none() {
            return Ok(None);
        }
        // Some other file in its place may be of any size.
        let mut start = [0; 64];
        shelf.open(&path)?.read_at(0, &mut start)?;
        if !start.contains(&b'{') {
            return Err(Error::Manifest(path, "it does not start as JSON does".into()));
        }
        Self::from_json(&path, &shelf.read(&path)?).map(Some)
    }

    fn from_json(path: &Path, json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u32,
        }
        let bad = |why: String| Error::Manifest(path.to_owned(), why);
        let json = tjnl_text::decode(json).map_err(|error| bad(error.to_string()))?;
        match serde_json::from_str(json).map_err(|error| bad(error.to_string()))? {
            Versioned { format_version: VERSION } => {
                serde_json::from_str(json).map_err(|error| bad(error.to_string()))
            }
            Versioned { format_version } => Err(bad(format!(
                "it has format version {format_version}, which this program cannot read; upgrade the program"
            ))),
        }
    }
}

/// An encoder's option, as a manifest gives it.
pub(crate) fn option_value(value: Value<'_>) -> serde_json::Value {
    match value {
        Value::Bool(flag) => flag.into(),
        Value::Int(number) => number.into(),
        other => {
            let mut text = Vec::new();
            write_text(&mut text, &other);
            String::from_utf8_lossy(&text).into()
        }
    }
}

/// Where the manifest of a batch that is one file lies.
pub(crate) fn beside(file: &Path) -> PathBuf {
    file.with_added_extension("manifest.json")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_members_that_version_1_may_leave_out_are_read() {
        let stored = include_str!("manifest_1.fixture");
        let manifest = Manifest::parse("manifest.json".as_ref(), stored.as_bytes()).unwrap();
        assert!(manifest.summary.after_gap);
        assert!(manifest.original_sha256.as_ref().unwrap().starts_with("4355a46b"));
        assert_eq!(manifest.format_option("delimiter").unwrap(), ";");
        assert_eq!(String::from_utf8(manifest.to_json()).unwrap(), stored);
    }
}
