//! What is said about a batch: its summary, and the manifest that is published with it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tjnl_codec::Layout;
use tjnl_fs::{Fs, Kind};
use tjnl_model::Fault;

use crate::cut::Stop;
use crate::error::{Error, Result};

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
    /// The `seq` of its first record. The others follow without a hole.
    pub first_seq: u64,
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
    /// Its summary.
    #[serde(flatten)]
    pub summary: Summary,
    /// The SHA-256 of the file in hex. For a directory, of `sha256sum`'s lines for `files`, in order.
    pub sha256: String,
    /// Its files: one, unless it is a directory.
    pub files: Vec<Part>,
    layouts: Vec<StoredLayout>,
}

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
}

/// `hex` is what the codec reads. The rest is for people and other programs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct StoredLayout {
    id: String,
    system: String,
    schema: Option<String>,
    table: String,
    columns: Vec<StoredColumn>,
    hex: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct StoredColumn {
    name: String,
    r#type: String,
    key: bool,
    source_type: String,
}

impl Manifest {
    /// Reads the manifest of the batch at `batch`, if it has one.
    pub fn of(fs: &dyn Fs, batch: &Path) -> std::result::Result<Option<Self>, Fault> {
        Ok(Self::read(fs, batch)?)
    }

    /// Reads a manifest's text. `path` is for errors.
    pub fn parse(path: &Path, json: &[u8]) -> std::result::Result<Self, Fault> {
        Ok(Self::from_json(path, json)?)
    }

    /// The layouts of the batch's records.
    pub fn layouts(&self) -> std::result::Result<Vec<Layout>, Fault> {
        let bad = |why| Error::Manifest(beside(&self.summary.path), why);
        let parse = |stored: &StoredLayout| {
            let bytes = hex::decode(&stored.hex).map_err(|error| bad(error.to_string()))?;
            Layout::parse(&bytes).map_err(|error| bad(format!("a layout is {error}")))
        };
        Ok(self.layouts.iter().map(parse).collect::<Result<_>>()?)
    }

    pub(crate) fn new(identity: &Identity, format: &str, mut summary: Summary) -> Self {
        summary.path = summary.path.file_name().unwrap_or_default().into();
        Self {
            format_version: VERSION,
            system: identity.system.clone(),
            queue: identity.queue.clone(),
            queue_id: identity.queue_id.clone(),
            format: format.to_owned(),
            summary,
            sha256: String::new(),
            files: Vec::new(),
            layouts: Vec::new(),
        }
    }

    pub(crate) fn add_layout(&mut self, layout: &Layout) {
        let table = layout.table();
        let columns = table.columns().iter().map(|column| StoredColumn {
            name: column.name.clone(),
            r#type: column.column_type.to_string(),
            key: column.key,
            source_type: column.source_type.clone(),
        });
        self.layouts.push(StoredLayout {
            id: layout.id().to_string(),
            system: layout.origin().to_owned(),
            schema: table.schema().map(str::to_owned),
            table: table.name().to_owned(),
            columns: columns.collect(),
            hex: hex::encode(layout.as_bytes()),
        });
    }

    pub(crate) fn to_json(&self) -> Vec<u8> {
        let mut json = serde_json::to_vec_pretty(self).expect("paths were checked to be UTF-8");
        json.push(b'\n');
        json
    }

    pub(crate) fn read(fs: &dyn Fs, batch: &Path) -> Result<Option<Self>> {
        let path = match fs.kind(batch)? {
            Some(Kind::Directory) => batch.join(INNER_NAME),
            _ => beside(batch),
        };
        fs.kind(&path)?.map(|_| Self::from_json(&path, &fs.read(&path)?)).transpose()
    }

    fn from_json(path: &Path, json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u32,
        }
        let json = json.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(json);
        let bad = |why: String| Error::Manifest(path.to_owned(), why);
        match serde_json::from_slice(json).map_err(|error| bad(error.to_string()))? {
            Versioned { format_version: VERSION } => {
                serde_json::from_slice(json).map_err(|error| bad(error.to_string()))
            }
            Versioned { format_version } => Err(bad(format!(
                "it has format version {format_version}, which this program cannot read; upgrade it"
            ))),
        }
    }
}

/// Whose batches these are.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub(crate) system: String,
    pub(crate) queue: String,
    pub(crate) queue_id: String,
}

/// Where the manifest of a batch that is one file lies.
pub(crate) fn beside(file: &Path) -> PathBuf {
    file.with_added_extension("manifest.json")
}
