//! From a file queue to a published file, beside a plain copy of that file.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ring::digest::{SHA256, digest};
use tjnl_codec::message::{Header, Tag};
use tjnl_extractor::{Extractor, Target};
use tjnl_fs::RealFs;
use tjnl_model::encode::Encoder;
use tjnl_queue::Message;

use crate::orders::{self, ROWS_PER_MESSAGE};
use crate::{QUEUE, SYSTEM, ScratchQueue, time};

/// One batch. Every contender reads from the page cache, and syncs what it writes.
pub struct Extraction {
    parent: PathBuf,
    messages: Vec<Vec<u8>>,
    journal_file: Vec<u8>,
}

impl Extraction {
    /// Its files will be under `parent`. The rows must fit in a batch of the default size.
    pub fn new(parent: &Path, rows: u64) -> Self {
        let messages = orders::messages(&orders::layout(), rows);
        let bodies: Vec<_> = messages.iter().map(|m| Header::parse(m).unwrap().1).collect();
        Self { parent: parent.to_owned(), journal_file: bodies.concat(), messages }
    }

    /// The length of the journal file.
    pub fn bytes(&self) -> u64 {
        self.journal_file.len() as u64
    }

    /// Publishes a journal file, with its manifest.
    pub fn journal(&self) -> Duration {
        let (scratch, elapsed) = self.extract(|extractor| extractor);
        assert!(fs::read(scratch.dir.path().join("out")).unwrap() == self.journal_file);
        elapsed
    }

    /// Publishes the batch in another format.
    pub fn encoded(&self, encoder: Box<dyn Encoder>) -> Duration {
        self.extract(|extractor| extractor.encoder(encoder)).1
    }

    /// Copies the journal file by `read` and `write`, and syncs the copy. `fs::copy` would not do,
    /// since some file systems answer it by sharing the blocks.
    pub fn copy(&self) -> Duration {
        let dir = tempfile::tempdir_in(&self.parent).unwrap();
        let path = dir.path().join("in");
        fs::write(&path, &self.journal_file).unwrap();
        let (mut input, mut buffer) = (File::open(&path).unwrap(), vec![1; 256 << 10]);
        input.sync_all().unwrap();
        time(|| {
            let mut output = File::create(dir.path().join("out")).unwrap();
            while let length @ 1.. = input.read(&mut buffer).unwrap() {
                output.write_all(&buffer[..length]).unwrap();
            }
            output.sync_all().unwrap();
        })
    }

    /// Hashes the journal file, as its manifest needs.
    pub fn hash(&self) -> Duration {
        time(|| _ = std::hint::black_box(digest(&SHA256, &self.journal_file)))
    }

    fn extract(&self, configure: impl FnOnce(Extractor) -> Extractor) -> (ScratchQueue, Duration) {
        let (scratch, layout) = (ScratchQueue::new(&self.parent), orders::layout());
        let mut producer = scratch.queues.producer(QUEUE, SYSTEM).unwrap();
        producer.attach(&layout.id().attachment_name(), layout.as_bytes()).unwrap();
        for message in &self.messages {
            producer.put(Message::new(message).tag(Tag::EndsRecord as u8)).unwrap();
        }
        producer.commit(b"").unwrap();
        let consumer = scratch.queues.consumer(QUEUE).unwrap();
        let extractor = Extractor::new(SYSTEM, QUEUE, consumer, Arc::new(RealFs)).unwrap();
        let (mut extractor, mut summary) = (configure(extractor), None);
        let target = Target::File(scratch.dir.path().join("out"));
        let elapsed = time(|| summary = extractor.extract(&target).unwrap());
        let rows = self.messages.len() as u64 * u64::from(ROWS_PER_MESSAGE);
        assert_eq!(summary.unwrap().records, rows);
        (scratch, elapsed)
    }
}
