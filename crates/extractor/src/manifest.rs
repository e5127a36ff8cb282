//! What is said about a batch: its summary, and the manifest that is published with it.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tjnl_codec::convert::write_text;
use tjnl_codec::fixed::{ByteOrder, Form, LayoutSet, Place};
use tjnl_codec::{Layout, RowReader, Run};
use tjnl_fs::{Fs, Kind};
use tjnl_model::encode::Shape;
use tjnl_model::{Fault, Value};

use crate::ReportedChange;
use crate::cut::Stop;
use crate::destination::{Batch, RecordedFormat};
use crate::error::{Error, Result};
use crate::layouts::Used;
use crate::places::Identity;
use crate::shelf::{Disk, Shelf};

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
    /// That of the batch before it, as it was first published.
    #[serde(default)]
    pub previous_sha256: Option<String>,
    /// Its files: one, unless it is a directory.
    pub files: Vec<Part>,
    layouts: Vec<StoredLayout>,
    /// The stored form of each set of fixed layouts, in hex.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    layout_sets: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    runs: Vec<StoredRun>,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fixed: Option<StoredForm>,
    hex: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct StoredForm {
    name: String,
    tags: bool,
    byte_order: String,
    code_set: String,
    items: Vec<String>,
}

/// A [`Run`], whose set is an index into `layout_sets`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct StoredRun {
    first_seq: u64,
    layout_set: usize,
    place: u64,
    merged: bool,
}

impl StoredForm {
    fn of(form: &Form) -> Self {
        let framing = form.encoding.framing;
        Self {
            name: form.name.clone(),
            tags: framing.tags,
            byte_order: if framing.byte_order == ByteOrder::Big { "big" } else { "little" }.into(),
            code_set: form.encoding.code_set.to_string(),
            items: form.items.iter().map(ToString::to_string).collect(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct StoredColumn {
    name: String,
    r#type: String,
    key: bool,
    source_type: String,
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

    /// The layouts of the batch's records.
    pub fn layouts(&self) -> std::result::Result<Vec<Layout>, Fault> {
        let bad = |why| Error::Manifest(beside(&self.summary.path), why);
        let parse = |stored: &StoredLayout| {
            let bytes = hex::decode(&stored.hex).map_err(|error| bad(error.to_string()))?;
            Layout::parse(&bytes).map_err(|error| bad(format!("a layout is {error}")))
        };
        Ok(self.layouts.iter().map(parse).collect::<Result<_>>()?)
    }

    /// Reads the rows of `input`, which is this manifest's journal file.
    pub fn rows<R: Read>(&self, input: R) -> std::result::Result<RowReader<R>, Fault> {
        let bad = |why: String| Error::Manifest(beside(&self.summary.path), why);
        let layouts: HashMap<_, _> = self.layouts()?.into_iter().map(|l| (l.id(), l)).collect();
        let layout = |id| layouts.get(&id).cloned().ok_or(tjnl_codec::Error::NoLayout(id));
        let set = |text: &String| {
            let bytes = hex::decode(text).map_err(|error| bad(error.to_string()))?;
            LayoutSet::parse(&bytes, layout).map_err(|e| bad(format!("a set of layouts: {e}")))
        };
        let sets = self.layout_sets.iter().map(set).collect::<Result<Vec<_>>>()?;
        let run = |run: &StoredRun| {
            let set = sets.get(run.layout_set).ok_or_else(|| bad("a run has no set".into()))?;
            let first = Place { seq: run.first_seq, in_transaction: run.place, merged: run.merged };
            Ok(Run { first, set: set.clone() })
        };
        let runs = self.runs.iter().map(run).collect::<Result<_>>()?;
        Ok(RowReader::new(input, layouts.into_values(), self.summary.first_seq).runs(runs))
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
            files: Vec::new(),
            layouts: Vec::new(),
            layout_sets: Vec::new(),
            runs: Vec::new(),
        }
    }

    /// Enters what it takes to read the batch's records.
    pub(crate) fn describe(&mut self, used: &Used) -> Result<()> {
        let (mut layouts, mut indexes) = (used.layouts.clone(), HashMap::new());
        for Run { first, set } in &used.runs {
            let layout_set = *indexes.entry(set.id()).or_insert(self.layout_sets.len());
            if layout_set == self.layout_sets.len() {
                // A table with no record here matters only if it has items in the others' records.
                let needed =
                    |l: &&Layout| !set.omit_invalid() || used.layouts.contains_key(&l.id());
                let needed: Vec<_> =
                    set.layouts().map(|(l, _)| l).filter(needed).cloned().collect();
                layouts.extend(needed.iter().map(|layout| (layout.id(), layout.clone())));
                let needed = LayoutSet::new(needed, set.omit_invalid()).map_err(Fault::from)?;
                self.layout_sets.push(hex::encode(needed.as_bytes()));
            }
            let Place { seq: first_seq, in_transaction: place, merged } = *first;
            self.runs.push(StoredRun { first_seq, layout_set, place, merged });
        }
        layouts.values().for_each(|layout| self.add_layout(layout));
        Ok(())
    }

    fn add_layout(&mut self, layout: &Layout) {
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
            fixed: layout.form().map(StoredForm::of),
            hex: hex::encode(layout.as_bytes()),
        });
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
                "it has format version {format_version}, which this program cannot read; upgrade it"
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
