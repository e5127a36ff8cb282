//! Stored positions and states. A store that was stopped in mid-work gets forged entries and a forged
//! state in one of its logs, under right checksums, and then every stage runs on it. Positions, NATS
//! parcels and URLs are also parsed alone. Each may fail, and none may panic or hang.
#![cfg_attr(fuzzing, no_main)]

#[allow(dead_code)]
#[path = "../../crates/queue-nats/src/parcel.rs"]
mod parcel;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use parcel::{Parcel, Part};
use tjnl_distributor::{Options, SenderPosition};
use tjnl_extractor::{History, Resolve, Target};
use tjnl_fs::{Failure, SimFs};
use tjnl_fuzz::{Input, QUEUE};
use tjnl_journal::Journal;
use tjnl_log::Log;
use tjnl_model::Fault;
use tjnl_model::journal::JournalWrite;
use tjnl_model::stage::{Stage, Step};
use tjnl_queue::Manager;
use tjnl_queue_file::FileStore;

static STORE: LazyLock<Vec<(PathBuf, Vec<u8>)>> =
    LazyLock::new(|| (0..).step_by(4).find_map(stopped_store).unwrap());

tjnl_fuzz::target!(run);

fn run(data: &[u8]) {
    let mut input = Input(data);
    let kind = input.below(8);
    if kind == 7 {
        return parse_alone(input.0);
    }
    let fs = tjnl_fuzz::restore(&STORE);
    let queues = Manager::new(FileStore::new(Arc::new(fs.clone()), "/queues"));
    match kind {
        0 => assert_eq!(resume(&fs, &queues).unwrap(), 12),
        1 => forge_sender_position(&queues, &mut input),
        2 => forge_consumer_state(&queues, &mut input),
        _ => forge_log(&fs, &mut input),
    }
    let _ = queues.status(QUEUE);
    let _ = resume(&fs, &queues).map_err(|fault| fault.to_string());
    let _ = queues.sweep();
}

fn parse_alone(bytes: &[u8]) {
    tjnl_source_postgres::unstable::fuzz_position(bytes);
    tjnl_source_sqlite::unstable::fuzz_position(bytes);
    tjnl_source_mssql::unstable::fuzz_position(bytes);
    let text = String::from_utf8_lossy(bytes);
    tjnl_source_mssql::unstable::fuzz_url(&text);
    let _ = tjnl_pg_connect::Target::parse_with(&text, |_| None);
    let _ = History::parse(bytes);
    if let Ok(position) = SenderPosition::parse(bytes) {
        assert_eq!(SenderPosition::parse(&position.to_bytes()).unwrap(), position);
    }
    if let Ok(part) = Part::parse(bytes) {
        assert_eq!(part.to_bytes(), bytes);
    }
    if let Ok(parcel) = Parcel::parse(bytes) {
        let mut again = Parcel::header(parcel.group, parcel.attachments);
        parcel.pieces.iter().for_each(|piece| piece.write(&mut again));
        assert_eq!(again, bytes);
    }
}

/// The files after one batch is delivered and a transaction is part-way sent, if stopping the next
/// extraction after this many operations leaves it unsettled.
fn stopped_store(operations: u64) -> Option<Vec<(PathBuf, Vec<u8>)>> {
    let fs = SimFs::new(1);
    let queues = Manager::new(FileStore::new(Arc::new(fs.clone()), "/queues"));
    let (journal, mut options) = (tjnl_fuzz::populated(&fs), Options::default());
    options.max_message_bytes = 256;
    let mut distributor =
        tjnl_fuzz::distributor(&journal, &queues, &options).unwrap().step_bytes(1);
    // Three transactions of five messages, a checkpoint, and the start of the fourth.
    while queues.status(QUEUE).unwrap().messages <= 16 {
        assert_eq!(distributor.step().unwrap(), Step::Progress);
    }
    assert!(queues.status(QUEUE).unwrap().senders[0].mid_unit);
    let mut extractor = tjnl_fuzz::extractor(&queues, &fs).unwrap();
    extractor.extract(&Target::Dir("/out".into())).unwrap().unwrap();
    fs.fail_after(operations, Failure::Stop);
    extractor.extract(&Target::Dir("/out".into())).unwrap_err();
    drop(extractor);
    fs.heal();
    let history = History::parse(&queues.status(QUEUE).unwrap().consumer_state).unwrap();
    history.unsettled.map(|_| tjnl_fuzz::files_under(&fs, "/".as_ref()))
}

fn forge_sender_position(queues: &Manager, input: &mut Input<'_>) {
    let mut producer = queues.producer(QUEUE, tjnl_fuzz::SYSTEM).unwrap();
    let position = forged(producer.position().unwrap(), input);
    producer.commit(&position).unwrap();
}

fn forge_consumer_state(queues: &Manager, input: &mut Input<'_>) {
    let mut consumer = queues.consumer(QUEUE).unwrap();
    let state = forged(consumer.state(), input);
    consumer.acknowledge(consumer.cursor(), &state).unwrap();
}

/// Commits changed copies of some of a log's frames, and of its state.
fn forge_log(fs: &SimFs, input: &mut Input<'_>) {
    let marks = STORE.iter().filter(|(path, _)| path.ends_with("mark"));
    let dirs: Vec<&Path> = marks.map(|(path, _)| tjnl_fs::parent_dir(path)).collect();
    let log = Log::open(Arc::new(fs.clone()), input.pick(&dirs)).unwrap();
    let (mut writer, mut reader) = (log.writer().unwrap(), log.reader().unwrap());
    let mut frames = vec![Vec::new()];
    while let Some(frame) = reader.next_frame().unwrap() {
        frames.push(frame.to_vec());
    }
    for _ in 0..input.below(5) {
        writer.append(&[&forged(&input.pick(&frames), input)]).unwrap();
    }
    writer.commit(&forged(writer.state(), input)).unwrap();
}

fn forged(valid: &[u8], input: &mut Input<'_>) -> Vec<u8> {
    let mut bytes = valid.to_vec();
    for _ in 0..input.below(4) {
        input.edit_json(&mut bytes);
    }
    bytes
}

/// Runs each stage to its end, and says how many records have ever been extracted.
fn resume(fs: &SimFs, queues: &Manager) -> Result<u64, Fault> {
    let journal = Journal::create(Arc::new(fs.clone()), "/journal".as_ref())?;
    journal.status()?;
    let mut writer = journal.writer()?;
    writer.begin(&Default::default())?;
    writer.chunk(&[], true)?;
    writer.commit(b"next")?;
    let mut distributor = tjnl_fuzz::distributor(&journal, queues, &Options::default())?;
    while distributor.step()? == Step::Progress {}
    // A copy of the files lacks the output's ledger, which holds only directories.
    let ledger = format!("/out/.staging/{QUEUE}.{:032x}.published", queues.queue(QUEUE)?.id.0);
    tjnl_fs::Fs::create_dirs(fs, ledger.as_ref(), tjnl_fs::Access::Private).unwrap();
    let mut extractor = tjnl_fuzz::extractor(queues, fs)?.resolve(Resolve::Redo);
    while extractor.extract(&Target::Dir("/out".into()))?.is_some() {}
    let state = queues.status(QUEUE).map(|status| status.consumer_state).unwrap_or_default();
    Ok(History::parse(&state)?.records)
}
