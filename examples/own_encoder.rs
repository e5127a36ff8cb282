//! An encoder of one's own: each batch becomes a report of how many changes each table had.
//!
//! ```sh
//! cargo run -p tjnl-examples --example own_encoder
//! ```
//!
//! An encoder only writes bytes. The extractor cuts the batches, syncs them, writes their manifests
//! and publishes each once, whatever the format.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use tjnl_assembler::Capture;
use tjnl_distributor::{Distributor, Options};
use tjnl_extractor::{Extractor, Target};
use tjnl_fs::RealFs;
use tjnl_journal::Journal;
use tjnl_model::Fault;
use tjnl_model::encode::{Encoder, Parts, Row, Shape};
use tjnl_model::stage::SystemClock;
use tjnl_pipeline::{Stop, drive};
use tjnl_queue::Manager;
use tjnl_queue_file::FileStore;
use tjnl_source_feed::FeedSource;

const SYSTEM: &str = "SHOP";
const QUEUE: &str = "AUDIT";

const CHANGES: &str = r#"
{"tx":"A","op":"insert","table":"orders","row":{"id":1}}
{"tx":"A","op":"insert","table":"orders","row":{"id":2}}
{"tx":"A","op":"delete","table":"stock","old":{"item":"tea"}}
{"tx":"A","op":"commit"}
{"op":"checkpoint","name":"DAYEND"}
{"op":"delete","table":"orders","old":{"id":2}}
"#;

/// The count of rows for each table and operation.
#[derive(Default)]
struct Tally(BTreeMap<(String, &'static str), u64>);

impl Encoder for Tally {
    fn format(&self) -> &str {
        "tally"
    }

    fn extension(&self) -> &str {
        "tsv"
    }

    fn shape(&self) -> Shape {
        Shape::File
    }

    fn begin(&mut self) {
        self.0.clear();
    }

    /// A format with a line for each row would gather lines here, and write every few tens of KiB.
    fn row(&mut self, row: &Row<'_>, _parts: &mut dyn Parts) -> Result<(), Fault> {
        *self.0.entry((row.table.to_string(), row.operation.letter())).or_default() += 1;
        Ok(())
    }

    fn finish(&mut self, parts: &mut dyn Parts) -> Result<(), Fault> {
        let lines = self.0.iter().map(|((table, op), count)| format!("{table}\t{op}\t{count}\n"));
        // A batch that is one file is the part with the empty name.
        parts.write("", lines.collect::<String>().as_bytes())
    }
}

fn main() -> Result<()> {
    let dir = tempfile::tempdir()?;
    // To extract from a system that `tjnl run` fills, this would be its `.tjnl/queues`.
    let queues = Manager::new(FileStore::new(Arc::new(RealFs), dir.path().join("queues")));
    fill(&queues, dir.path())?;

    let mut extractor = Extractor::new(SYSTEM, QUEUE, queues.consumer(QUEUE)?, Arc::new(RealFs))?
        .encoder(Box::new(Tally::default()));
    let mut reports = Vec::new();
    while let Some(batch) = extractor.extract(&Target::Dir(dir.path().join("out")))? {
        let report = fs::read_to_string(&batch.path)?;
        print!("{}\n{report}", batch.path.display());
        reports.push(report);
    }
    assert_eq!(reports, ["orders\tc\t2\nstock\td\t1\n", "orders\td\t1\n"]);
    Ok(())
}

/// Captures and distributes `CHANGES`, one stage after the other on this thread.
fn fill(queues: &Manager, dir: &Path) -> Result<()> {
    let (fs, stop) = (Arc::new(RealFs), Stop::default());
    let journal = Journal::create(fs.clone(), &dir.join("journal"))?;
    let source = Box::new(FeedSource::reader("changes", CHANGES.as_bytes(), None)?);
    let writer = Box::new(journal.writer()?);
    drive(&mut Capture::new(source, writer, fs, dir, Arc::new(SystemClock)), &stop, None)?;

    queues.ensure_local(QUEUE)?;
    let (reader, producer) = (Box::new(journal.reader(QUEUE)?), queues.producer(QUEUE, SYSTEM)?);
    drive(
        &mut Distributor::new(SYSTEM, QUEUE, Options::default(), reader, producer)?,
        &stop,
        None,
    )?;
    Ok(())
}

#[test]
fn it_runs() -> Result<()> {
    main()
}
