//! The queue alone: jobs go through a directory, and each counts once though both ends restart.
//!
//! ```sh
//! cargo run -p tjnl-examples --example queue
//! ```
//!
//! Each end stores a few bytes of its own atomically with its work. Here the producer stores how far
//! it has come, and the consumer its result.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use tjnl_fs::RealFs;
use tjnl_queue::{Manager, Message};
use tjnl_queue_file::FileStore;

fn main() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let payments = [950, 120, 4000];

    produce(dir.path(), &payments[..2])?;
    assert_eq!(consume(dir.path())?, 1070);
    // The whole input again, as after a crash: only the third is new.
    produce(dir.path(), &payments)?;
    assert_eq!(consume(dir.path())?, 5070);
    assert_eq!(consume(dir.path())?, 5070);
    Ok(())
}

/// The two ends could as well be two processes.
fn open(dir: &Path) -> Result<Manager> {
    let queues = Manager::new(FileStore::new(Arc::new(RealFs), dir.join("queues")));
    queues.ensure_local("payments")?;
    Ok(queues)
}

fn produce(dir: &Path, payments: &[u64]) -> Result<()> {
    let mut producer = open(dir)?.producer("payments", "till")?;
    let sent = producer.position().map_or(Ok(0), number)?;
    for cents in &payments[sent as usize..] {
        producer.put(Message::new(&cents.to_le_bytes()))?;
    }
    // Nothing is visible before this, and all of it is durable after.
    Ok(producer.commit(&(payments.len() as u64).to_le_bytes())?)
}

/// Adds what waits to the total, and returns that.
fn consume(dir: &Path) -> Result<u64> {
    let mut consumer = open(dir)?.consumer("payments")?;
    let mut total = if consumer.state().is_empty() { 0 } else { number(consumer.state())? };

    // A scan shows what there is without reading the payloads, and reading consumes nothing.
    let start = consumer.cursor();
    let mut end = start;
    consumer.scan(start, &mut |header| {
        end = header.number + 1;
        ControlFlow::Continue(())
    })?;
    let mut payments = Vec::new();
    consumer.read(start..end, &mut |_, payload| {
        payments.push(number(payload));
        ControlFlow::Continue(())
    })?;
    total += payments.into_iter().sum::<Result<u64>>()?;

    consumer.acknowledge(end, &total.to_le_bytes())?;
    println!("new payments: {}, total: {total} cents", end - start);
    Ok(total)
}

fn number(bytes: &[u8]) -> Result<u64> {
    Ok(u64::from_le_bytes(bytes.try_into()?))
}

#[test]
fn it_runs() -> Result<()> {
    main()
}
