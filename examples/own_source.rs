//! A source of one's own: a till's receipts go through every stage, to JSON Lines.
//!
//! It wires the stages by hand, so it survives crashes and no more. It does not notice a queue that is
//! replaced or a state directory that is restored. For that, give the source to a `tjnl_system::System`.
//!
//! ```sh
//! cargo run -p tjnl-examples --example own_source
//! ```

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tjnl_assembler::Capture;
use tjnl_distributor::{Distributor, Options};
use tjnl_extractor::{Extractor, Schedule};
use tjnl_formats::JsonLines;
use tjnl_fs::RealFs;
use tjnl_journal::Journal;
use tjnl_model::source::{Batch, Change, Commit, Sink, Source, TxKey};
use tjnl_model::stage::SystemClock;
use tjnl_model::{Column, ColumnType, Fault, FaultKind, Table, Value};
use tjnl_pipeline::{Ending, Pipeline, Role, Stop};
use tjnl_queue::Manager;
use tjnl_queue_file::FileStore;

const SYSTEM: &str = "SHOP";
const QUEUE: &str = "SALES";

/// The items that were sold together, each with its price.
type Receipt = &'static [(&'static str, &'static str)];

/// Each receipt is a transaction. The position is the count of those delivered.
struct Till {
    receipts: &'static [Receipt],
    delivered: usize,
    table: Table,
}

impl Till {
    /// `position` is the last that the journal stored, if it has stored any.
    fn open(receipts: &'static [Receipt], position: Option<&[u8]>) -> Result<Self, Fault> {
        let delivered = match position {
            Some(bytes) => str::from_utf8(bytes).ok().and_then(|text| text.parse().ok()),
            None => Some(0),
        };
        // A source that cannot go on from its position must say so, and never guess.
        let delivered = delivered
            .filter(|&count| count <= receipts.len())
            .ok_or_else(|| Fault::new(FaultKind::Gap, "the till is not the one that was read"))?;
        let columns = vec![
            Column::new("receipt", ColumnType::BigInt).key(true),
            Column::new("item", ColumnType::Text).key(true),
            Column::new("price", "decimal(8,2)".parse()?),
        ];
        Ok(Self { receipts, delivered, table: Table::new(None, "sales", columns)? })
    }
}

impl Source for Till {
    fn read(&mut self, sink: &mut dyn Sink) -> Result<Batch, Fault> {
        sink.table(&self.table)?;
        let mut batch = Batch::default();
        // Each batch costs a sync, so a real source delivers up to a few MiB at a time.
        if let Some(receipt) = self.receipts.get(self.delivered) {
            self.delivered += 1;
            let (tx, number) = (TxKey(self.delivered as u64), Value::Int(self.delivered as i64));
            for &(item, price) in *receipt {
                let new = &[number, Value::Text(item), Value::Decimal(price)];
                sink.change(tx, &self.table, Change::Insert { new })?;
            }
            sink.commit(tx, Commit::default())?;
            batch.position = Some(self.delivered.to_string().into_bytes());
        }
        batch.idle = self.delivered == self.receipts.len();
        batch.caught_up = batch.idle;
        Ok(batch)
    }

    /// From here on a real till could delete the receipts that `position` covers.
    fn acknowledge(&mut self, _position: &[u8]) -> Result<(), Fault> {
        Ok(())
    }
}

/// Runs the three stages until they have caught up with the till.
fn run_once(dir: &Path, receipts: &'static [Receipt]) -> Result<()> {
    let (fs, clock) = (Arc::new(RealFs), Arc::new(SystemClock));
    let journal = Journal::create(fs.clone(), &dir.join("journal"))?.kept_for([QUEUE]);
    let queues = Manager::new(FileStore::new(fs.clone(), dir.join("queues")));
    queues.ensure_local(QUEUE)?;

    // Each closure opens its stage, and is called again after a fault that may pass.
    let mut pipeline = Pipeline::new(Stop::default());
    pipeline.add(Role::Capture, "capture", || {
        let writer = journal.writer()?;
        let till = Box::new(Till::open(receipts, writer.source_position())?);
        Ok(Box::new(Capture::new(till, Box::new(writer), fs.clone(), dir, clock.clone())))
    });
    pipeline.add(Role::Distribute, "distribution", || {
        let (reader, producer) = (journal.reader(QUEUE)?, queues.producer(QUEUE, SYSTEM)?);
        let options = Options::default();
        Ok(Box::new(Distributor::new(SYSTEM, QUEUE, options, Box::new(reader), producer)?))
    });
    pipeline.add(Role::Extract, "extraction", || {
        let extractor = Extractor::new(SYSTEM, QUEUE, queues.consumer(QUEUE)?, fs.clone())?
            .encoder(Box::new(JsonLines::new()));
        let every = Duration::from_secs(3600);
        Ok(Box::new(Schedule::new(extractor, dir.join("out"), every, clock.clone())))
    });
    ensure!(pipeline.run_once()? == Ending::CaughtUp, "a queue is full or paused");
    Ok(())
}

fn main() -> Result<()> {
    const RECEIPTS: &[Receipt] =
        &[&[("tea", "3.20"), ("scone", "2.50")], &[("coffee", "3.80")], &[("jam", "4.00")]];
    let dir = tempfile::tempdir()?;

    // The second run finds one receipt more, and goes on where the first stopped.
    run_once(dir.path(), &RECEIPTS[..2])?;
    run_once(dir.path(), RECEIPTS)?;

    for (batch, expected) in [(1, &["tea", "scone", "coffee"][..]), (2, &["jam"])] {
        let name = format!("out/{QUEUE}-{batch:010}.jsonl");
        let text = fs::read_to_string(dir.path().join(&name))?;
        print!("{name}\n{text}");
        let lines: Vec<serde_json::Value> =
            text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        let items: Vec<_> = lines.iter().map(|line| line["after"]["item"].clone()).collect();
        assert_eq!(items, expected);
    }
    Ok(())
}

#[test]
fn it_runs() -> Result<()> {
    main()
}
