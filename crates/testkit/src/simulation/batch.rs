//! A published batch, read back and checked against its manifest.

use std::error::Error;
use std::path::Path;

use sha2::{Digest, Sha256};
use tjnl_extractor::Manifest;
use tjnl_fs::{Fs, Kind, SimFs};
use tjnl_model::encode::{Encoder, Parts, Row, Shape};
use tjnl_model::{Fault, Value};

use super::script::line;
use super::violation;

/// What a batch holds, and what its manifest says of it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Batch {
    pub(super) number: u64,
    pub(super) records: Vec<Record>,
    /// Those of its files.
    pub(super) checksums: Vec<String>,
    pub(super) checkpoint: Option<String>,
    /// What the manifest says of each table change, but for the reports of a restart after a gap.
    pub(super) table_changes: Vec<String>,
    pub(super) transactions: u64,
    pub(super) continued: bool,
    pub(super) continues: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Record {
    pub(super) seq: u64,
    pub(super) transaction: u64,
    pub(super) place: u64,
    pub(super) line: String,
}

impl Batch {
    /// Reads the batch at `path`, which was published in `home` and has left its manifest there.
    pub(super) fn read(disk: &SimFs, path: &Path, home: &Path) -> Result<Self, Fault> {
        Self::decode(disk, path, home).map_err(|error| violation(format!("{path:?}: {error}")))
    }

    fn decode(disk: &SimFs, path: &Path, home: &Path) -> Result<Self, Box<dyn Error>> {
        let has_parts = disk.kind(path)? == Some(Kind::Directory);
        let original = home.join(path.file_name().unwrap_or_default());
        let manifest = Manifest::of(disk, if has_parts { path } else { &original })?;
        let (manifest, mut records) = (manifest.ok_or("it has no manifest")?, Vec::new());
        for part in &manifest.files {
            let bytes = disk.read(&if has_parts { path.join(&part.name) } else { path.into() })?;
            if hex::encode(Sha256::digest(&bytes)) != part.sha256 {
                return Err("it does not match its manifest".into());
            }
            if has_parts {
                for text in str::from_utf8(&bytes)?.lines() {
                    records.push(Record::parse(text).ok_or("a line is malformed")?);
                }
            } else {
                let mut rows = manifest.rows(&bytes[..])?;
                while let Some(record) = rows.next_row(Record::of)? {
                    records.push(record);
                }
            }
        }
        records.sort();
        let summary = manifest.summary;
        if !records.iter().map(|r| r.seq).eq(summary.first_seq..summary.first_seq + summary.records)
        {
            return Err("its manifest counts other records".into());
        }
        Ok(Self {
            number: summary.batch,
            records,
            checksums: manifest.files.iter().map(|part| part.sha256.clone()).collect(),
            checkpoint: summary.checkpoint_id,
            table_changes: (summary.table_changes.into_iter())
                .filter(|it| !it.changes_missed)
                .map(|it| it.what)
                .collect(),
            transactions: summary.transactions,
            continued: summary.continued,
            continues: summary.continues,
        })
    }
}

impl Record {
    fn of(row: &Row<'_>) -> Self {
        let line = match *row.values {
            [Value::Int(key), Value::Text(text)] => {
                let layout = &row.table.columns()[1].source_type;
                line(&format!("{:?}", row.operation), row.table.name(), layout, key, text)
            }
            _ => format!("{:?}", row.values),
        };
        Self { seq: row.seq, transaction: row.transaction_id, place: row.place, line }
    }

    fn parse(text: &str) -> Option<Self> {
        let mut words = text.splitn(4, ' ');
        let mut number = || words.next()?.parse().ok();
        let (seq, transaction, place) = (number()?, number()?, number()?);
        Some(Self { seq, transaction, place, line: words.next()?.to_owned() })
    }
}

/// Makes a batch a directory with a file for each table, as the CSV and Parquet encoders do.
pub(super) struct PartsEncoder;

impl Encoder for PartsEncoder {
    fn format(&self) -> &str {
        "parts"
    }

    fn extension(&self) -> &str {
        "parts"
    }

    fn shape(&self) -> Shape {
        Shape::Directory
    }

    fn begin(&mut self) {}

    fn row(&mut self, row: &Row<'_>, parts: &mut dyn Parts) -> Result<(), Fault> {
        let Record { seq, transaction, place, line } = Record::of(row);
        parts.write(row.table.name(), format!("{seq} {transaction} {place} {line}\n").as_bytes())
    }

    fn finish(&mut self, _: &mut dyn Parts) -> Result<(), Fault> {
        Ok(())
    }
}
