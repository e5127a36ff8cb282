//! A queue of numbers, a bucket, and formats that a test can read.

use std::sync::Arc;

use tjnl_extractor::{Extractor, Fate, Intent, Storage, Summary, Target};
use tjnl_model::encode::{Encoder, Parts, Row, Shape};
use tjnl_model::{Column, ColumnType, Fault, Operation, Table, Value};
use tjnl_s3::S3;
use tjnl_testkit::destination_contract::TestQueue;
use tjnl_testkit::s3::{Mock, Request, Store, TestBucket, refusal, variables};

pub(crate) const FIRST: &str = "out/Q-0000000001.txt";

/// A line for each number: in one file, or in a directory that has a file for each remainder.
#[derive(Clone, Copy)]
pub(crate) struct Lines {
    pub(crate) files: Option<i64>,
    /// How long a line is at least.
    pub(crate) width: usize,
}

pub(crate) const ONE_FILE: Lines = Lines { files: None, width: 0 };
pub(crate) const TWO_FILES: Lines = Lines { files: Some(2), width: 0 };

impl Lines {
    pub(crate) fn line(self, number: i64) -> Vec<u8> {
        let mut line = number.to_string().into_bytes();
        line.extend(vec![b' '; self.width]);
        line.push(b'\n');
        line
    }
}

impl Encoder for Lines {
    fn format(&self) -> &str {
        "lines"
    }

    fn extension(&self) -> &str {
        if self.files.is_some() { "set" } else { "txt" }
    }

    fn shape(&self) -> Shape {
        if self.files.is_some() { Shape::Directory } else { Shape::File }
    }

    fn begin(&mut self) {}

    fn row(&mut self, row: &Row<'_>, parts: &mut dyn Parts) -> Result<(), Fault> {
        let [Value::Int(number)] = *row.values else { panic!("{row:?}") };
        let name = self.files.map(|files| format!("{}.txt", number % files));
        parts.write(&name.unwrap_or_default(), &self.line(number))
    }

    fn finish(&mut self, _: &mut dyn Parts) -> Result<(), Fault> {
        Ok(())
    }
}

pub(crate) struct Rig {
    pub(crate) bucket: TestBucket,
    pub(crate) queue: TestQueue,
}

/// The store at a port, with these variables changed. An empty value unsets one.
pub(crate) fn storage(port: u16, changes: &[(&str, &str)]) -> S3 {
    let changes = changes.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
    S3::with_variables(variables(port).into_iter().chain(changes))
}

/// The store at a port, with no request made twice.
pub(crate) fn impatient(port: u16) -> S3 {
    storage(port, &[("AWS_MAX_ATTEMPTS", "1")])
}

pub(crate) fn numbers_in(content: &[u8]) -> Vec<i64> {
    str::from_utf8(content).unwrap().lines().map(|line| line.trim().parse().unwrap()).collect()
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self { bucket: Store::shared_bucket(), queue: TestQueue::default() }
    }

    /// One whose queue holds a transaction.
    pub(crate) fn with(numbers: &[i64]) -> Self {
        let mut rig = Self::new();
        rig.insert(numbers);
        rig
    }

    pub(crate) fn insert(&mut self, numbers: &[i64]) {
        let column = Column::new("n", ColumnType::BigInt).key(true);
        let table = Table::new(None, "numbers", vec![column]).unwrap();
        let rows: Vec<_> = numbers.iter().map(|&number| [Value::Int(number)]).collect();
        let changes: Vec<_> =
            rows.iter().map(|row| (&table, Operation::Insert, &row[..])).collect();
        self.queue.commit(&changes);
    }

    pub(crate) fn direct(&self) -> S3 {
        storage(self.bucket.port, &[])
    }

    pub(crate) fn target(&self) -> Target {
        Target::Dir(self.bucket.url("out").into())
    }

    pub(crate) fn extractor(&self, storage: S3, format: Lines) -> Extractor {
        let consumer = self.queue.queues.consumer("Q").unwrap();
        let extractor = Extractor::with_storage("SYS", "Q", consumer, Arc::new(storage));
        extractor.unwrap().encoder(Box::new(format))
    }

    /// Publishes all that the queue holds, as one process.
    pub(crate) fn drain(&self, storage: S3, format: Lines) -> Result<Vec<Summary>, Fault> {
        let mut extractor = self.extractor(storage, format);
        std::iter::from_fn(|| extractor.extract(&self.target()).transpose()).collect()
    }

    /// Has a process die as it is about to make the first request that is chosen. Returns the intent
    /// that it has stored.
    pub(crate) fn die_before(&self, format: Lines, is_last: fn(&Request) -> bool) -> Intent {
        let port = self.bucket.port;
        let proxy = Mock::start(move |request| match is_last(&request) {
            true => refusal(500, "InternalError"),
            false => request.forward(port),
        });
        self.drain(impatient(proxy.port()), format).unwrap_err();
        let state = self.queue.queues.status("Q").unwrap().consumer_state;
        let state: serde_json::Value = serde_json::from_slice(&state).unwrap();
        let pending = &state["pending"];
        serde_json::from_value(pending.get("intent").unwrap_or(pending).clone()).unwrap()
    }

    /// What a new process that has only this intent makes of it.
    pub(crate) fn fate(&self, intent: &Intent) -> Fate {
        self.direct().publisher().fate(intent).unwrap()
    }

    /// The keys that a reader of the directory finds.
    pub(crate) fn published(&self) -> Vec<String> {
        self.bucket.keys("out/Q-")
    }

    /// What a reader that globs the data files gets, in order of value.
    pub(crate) fn numbers(&self) -> Vec<i64> {
        let keys = self.bucket.keys("").into_iter().filter(|key| key.ends_with(".txt"));
        let mut numbers: Vec<_> =
            keys.flat_map(|key| numbers_in(&self.bucket.get(&key).unwrap())).collect();
        numbers.sort_unstable();
        numbers
    }

    /// Asserts that all is consumed, and that nothing is left but batches and one entry of the ledger.
    #[track_caller]
    pub(crate) fn assert_tidy(&self) {
        let staged = self.bucket.keys("out/.staging/");
        assert!(matches!(&staged[..], [entry] if entry.contains(".published/")), "{staged:?}");
        assert_eq!((self.bucket.uploads(), self.queue.depth()), (vec![], 0));
    }
}
