//! A queue that is filled by hand with any rows, and a simulated disk to extract to.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value as Json;
use tjnl_codec::message::{CheckpointRecord, Content, Header, Tag};
use tjnl_codec::{CodeSet, Layout, RecordHead, write_record, write_update};
use tjnl_extractor::{Disk, Extractor, Manifest, Target, Verification, Verifier};
use tjnl_formats::{
    Compressed, Compression, Csv, CsvOptions, Debezium, DecimalHandling, JsonLines,
};
use tjnl_fs::{Fs, SimFs};
use tjnl_model::encode::Encoder;
use tjnl_model::{Checkpoint, Column, ColumnType, Fault, Operation, Table, Value};
use tjnl_queue::{Manager, MemoryStore, Message, Producer};
use tjnl_recount::Recounter;

pub(crate) const OUT: &str = "/out";

pub(crate) struct Rig {
    pub(crate) fs: SimFs,
    pub(crate) queues: Manager,
    producer: Box<dyn Producer>,
    attached: HashSet<String>,
    transactions: u64,
}

/// A table whose columns have these names and types. The type `money` is PostgreSQL's.
pub(crate) fn layout(system: &str, table: &str, columns: &[(&str, &str)]) -> Layout {
    let column = |&(name, kind): &(&str, &str)| {
        Column::new(name, kind.parse().unwrap_or(ColumnType::Text)).source_type(kind)
    };
    let columns = columns.iter().map(column).collect();
    Layout::new(system, Table::new(Some("s"), table, columns).unwrap()).unwrap()
}

/// The encoder of a format. Words after its name choose a dialect.
pub(crate) fn encoder(format: &str) -> Option<Box<dyn Encoder>> {
    let csv = |set: fn(&mut CsvOptions)| {
        let mut options = CsvOptions::default();
        set(&mut options);
        Box::new(Csv::new(options).unwrap())
    };
    let compressed = |inner, how| Box::new(Compressed::new(encoder(inner).unwrap(), how));
    Some(match format {
        "journal" => return None,
        "jsonl" => Box::new(JsonLines::new()),
        "csv" => csv(|_| ()),
        "csv for excel" => csv(|it| (it.bom, it.spreadsheet, it.delimiter) = (true, true, ';')),
        "csv with 0 for null" => csv(|it| (it.null, it.delimiter) = ("0".into(), '.')),
        "csv in shift_jis" => csv(|it| (it.code_set, it.delimiter) = (CodeSet::ShiftJis, '\\')),
        "csv in euc-jp" => csv(|it| (it.code_set, it.delimiter) = (CodeSet::EucJp, '_')),
        "parquet" => Box::new(tjnl_formats::Parquet::new()),
        "parquet portable" => {
            Box::new(tjnl_formats::Parquet::with_types(tjnl_formats::ParquetTypes::Portable))
        }
        "debezium" => Box::new(Debezium::new(DecimalHandling::Precise)),
        "debezium with strings" => Box::new(Debezium::new(DecimalHandling::String)),
        _ => match format.rsplit_once('.').unwrap() {
            (inner, "gz") => compressed(inner, Compression::Gzip),
            (inner, _) => compressed(inner, Compression::Zstd),
        },
    })
}

impl Rig {
    pub(crate) fn in_memory() -> Self {
        Self::new(SimFs::new(1), Manager::new(MemoryStore::new()))
    }

    pub(crate) fn new(fs: SimFs, queues: Manager) -> Self {
        queues.ensure_local("Q").unwrap();
        let producer = queues.producer("Q", "SYS").unwrap();
        Self { fs, queues, producer, attached: HashSet::new(), transactions: 0 }
    }

    /// Puts a transaction of one record. An update under a layout with old rows has the old values first.
    pub(crate) fn send(&mut self, layout: &Layout, operation: Operation, values: &[Value<'_>]) {
        let name = layout.id().attachment_name();
        if self.attached.insert(name.clone()) {
            self.producer.attach(&name, layout.as_bytes()).unwrap();
        }
        self.transactions += 1;
        let (mut head, mut body) = (RecordHead::new(layout.id(), operation), Vec::new());
        head.transaction_id = self.transactions;
        match values.split_at(values.len().min(layout.table().columns().len())) {
            (values, []) => write_record(&mut body, &head, layout.table(), values).unwrap(),
            (old, new) => write_update(&mut body, &head, layout.table(), old, new).unwrap(),
        }
        let mut header = Header::new(Content::Records(1));
        (header.place, header.ends_transaction) = (1, true);
        let payload = [&header.to_bytes(body.len()), &body[..]].concat();
        self.producer.put(Message::new(&payload).tag(header.tag() as u8)).unwrap();
    }

    pub(crate) fn insert(&mut self, layout: &Layout, amount: &str) {
        self.send(layout, Operation::Insert, &[Value::Decimal(amount)]);
    }

    pub(crate) fn checkpoint(&mut self, name: &str, id: &str) {
        let checkpoint = Checkpoint::new(name, Some(id)).unwrap();
        let message = CheckpointRecord::new("SYS", Default::default(), checkpoint).to_message();
        self.producer.put(Message::new(&message.unwrap()).tag(Tag::Checkpoint as u8)).unwrap();
    }

    pub(crate) fn commit(&mut self) {
        self.producer.commit(b"position").unwrap();
    }

    /// Extracts all that has been committed, and returns the batches' paths.
    pub(crate) fn drain(&self, format: &str, totals: &[&str]) -> Result<Vec<PathBuf>, Fault> {
        let (consumer, fs) = (self.queues.consumer("Q")?, Arc::new(self.fs.clone()));
        let extractor = Extractor::new("SYS", "Q", consumer, fs)?.totals(totals.iter().copied());
        let mut extractor = encoder(format).into_iter().fold(extractor, Extractor::encoder);
        let next = || extractor.extract(&Target::Dir(OUT.into())).transpose();
        std::iter::from_fn(next).map(|batch| Ok(batch?.path)).collect()
    }

    /// Commits and extracts all that has been put, and returns the last batch's manifest.
    #[track_caller]
    pub(crate) fn extract(&mut self, format: &str, totals: &[&str]) -> Json {
        self.commit();
        self.manifest(self.drain(format, totals).unwrap().last().unwrap())
    }

    pub(crate) fn manifest(&self, batch: &Path) -> Json {
        serde_json::to_value(Manifest::of(&self.fs, batch).unwrap().unwrap()).unwrap()
    }

    /// The problems of all batches, with their rows recounted.
    pub(crate) fn problems(&self) -> Vec<String> {
        let disk = Disk(&self.fs);
        problems(&Verifier::new(&disk).recount(&Recounter).batches(OUT.as_ref()).unwrap())
    }

    pub(crate) fn period(&self, name: &str, id: &str) -> Verification {
        let goal = Checkpoint::new(name, Some(id)).unwrap();
        Verifier::new(&Disk(&self.fs)).period(OUT.as_ref(), &goal, None).unwrap()
    }

    pub(crate) fn state(&self) -> Vec<u8> {
        self.queues.status("Q").unwrap().consumer_state
    }

    /// Removes a journal file and its manifest, as a watcher does.
    pub(crate) fn take(&self, batch: u64) {
        for extension in ["jnl", "jnl.manifest.json"] {
            self.fs.remove(format!("{OUT}/Q-{batch:010}.{extension}").as_ref()).unwrap();
        }
    }
}

pub(crate) fn problems(found: &Verification) -> Vec<String> {
    found.problems.iter().map(|it| it.problem.clone()).collect()
}
