//! One extraction, from settling the last to consuming this one.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tjnl_codec::message::Tag;
use tjnl_fs::{Access, Fs, Open, parent_dir};
use tjnl_model::Fault;
use tjnl_model::encode::{Encoder, Shape};
use tjnl_model::stage::{Clock, Wait};
use tjnl_queue::{Consumer, Header};

use crate::cut::{Boundary, Cut, Cutter, Limits, Message, Stop};
use crate::encode::BatchWriter;
use crate::error::{Error, Result};
use crate::layouts::Layouts;
use crate::ledger::Entry;
use crate::manifest::{Identity, Manifest, Summary};
use crate::output::{Output, claim};
use crate::publish::{Fate, Names};
use crate::state::{Intent, Pending, State};

/// The name and the extension of the format that is the records themselves.
const JOURNAL: (&str, &str) = ("journal", "jnl");

/// Where a batch is published.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// Under this name, which must be free.
    File(PathBuf),
    /// In this directory, as `QUEUE-0000000001.jsonl` and so on. A watcher may move batches away.
    Dir(PathBuf),
}

/// An operator's word on an interrupted batch whose fate cannot be told from the files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolve {
    /// It was delivered: consume it.
    Delivered,
    /// It was not: publish it again.
    Redo,
}

/// Publishes a queue as batches. After a fault it must be dropped, and a new one settles the matter.
pub struct Extractor {
    pub(crate) fs: Arc<dyn Fs>,
    pub(crate) identity: Identity,
    pub(crate) state: State,
    pub(crate) consumer: Box<dyn Consumer>,
    encoder: Option<Box<dyn Encoder>>,
    limits: Limits,
    manifest: bool,
    resolve: Option<Resolve>,
    layouts: Layouts,
    scan: Option<Scan>,
    clock: Option<Arc<dyn Clock>>,
    observer: Box<dyn FnMut(u64) + Send>,
}

/// How far the queue has been scanned for the next batch.
struct Scan {
    cutter: Cutter,
    next: u64,
    decided: Option<Cut>,
}

impl Extractor {
    /// An extractor of journal files with manifests, under the default limits.
    pub fn new(
        system: &str,
        queue: &str,
        consumer: Box<dyn Consumer>,
        fs: Arc<dyn Fs>,
    ) -> std::result::Result<Self, Fault> {
        Ok(Self {
            fs,
            identity: Identity::new(system, queue, consumer.queue_id()),
            state: State::parse(consumer.state())?,
            consumer,
            encoder: None,
            limits: Limits::default(),
            manifest: true,
            resolve: None,
            layouts: Layouts::default(),
            scan: None,
            clock: None,
            observer: Box::new(|_| ()),
        })
    }

    /// Writes batches in this encoder's format.
    #[must_use]
    pub fn encoder(self, encoder: Box<dyn Encoder>) -> Self {
        Self { encoder: Some(encoder), ..self }
    }

    /// Sets the bounds of a batch.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, scan: None, ..self }
    }

    /// Sets whether a file gets a manifest. A directory always has one.
    #[must_use]
    pub fn manifest(self, manifest: bool) -> Self {
        Self { manifest, ..self }
    }

    /// Says what became of an interrupted batch. It counts only where the files cannot tell.
    #[must_use]
    pub fn resolve(self, resolve: Resolve) -> Self {
        Self { resolve: Some(resolve), ..self }
    }

    /// Has the queue's [`History`](crate::History) keep the time of the last batch and checkpoint.
    #[must_use]
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Has `observer` called with the number of each message that is read into a batch.
    #[must_use]
    pub fn observe(self, observer: impl FnMut(u64) + Send + 'static) -> Self {
        Self { observer: Box::new(observer), ..self }
    }

    /// Settles an interrupted extraction, as every other call does first. Returns its batch if that
    /// turns out to have been delivered; one that was not is the next to be extracted.
    pub fn settle(&mut self) -> std::result::Result<Option<Summary>, Fault> {
        let Some(mut pending) = self.state.pending.clone() else {
            return Ok(None);
        };
        let Summary { batch, ref path, .. } = pending.intent.summary;
        if pending.withdrawn {
            // Messages have been taken out by hand, so the extent no longer holds.
            if pending.start != self.consumer.cursor() || !self.holds(pending.cut.consumed())? {
                self.state.pending = None;
            }
            return Ok(None);
        }
        let delivered = match (pending.intent.fate(&*self.fs)?, self.resolve) {
            (Fate::Delivered, _) | (Fate::Unknown(_), Some(Resolve::Delivered)) => true,
            (Fate::NotDelivered, _) | (Fate::Unknown(_), Some(Resolve::Redo)) => false,
            (Fate::Unknown(found), None) => {
                return Err(Error::Unresolved { batch, path: path.clone(), found }.into());
            }
        };
        if delivered {
            tracing::info!("batch {batch} was published as {path:?} before an interruption");
            self.consume(&pending)?;
            return Ok(Some(pending.intent.summary));
        }
        tracing::info!("batch {batch} was interrupted before it was published, and is done again");
        // Stored before the traces go, or their absence would read as delivery.
        pending.withdrawn = true;
        self.store(pending)?;
        self.settle()
    }

    /// What an extraction would take now.
    pub fn plan(&mut self) -> std::result::Result<Cut, Fault> {
        self.settle()?;
        if let Some(pending) = &self.state.pending {
            return Ok(pending.cut);
        }
        let (cutter, next) =
            (Cutter::new(self.limits, self.state.continues), self.consumer.cursor());
        let scan = self.scan.get_or_insert(Scan { cutter, next, decided: None });
        let mut foreign = None;
        if scan.decided.is_none() {
            let scanned = self.consumer.scan(scan.next, &mut |header| {
                let Some(message) = classify(header) else {
                    foreign = Some(header.number);
                    return ControlFlow::Break(());
                };
                (scan.next, scan.decided) = (header.number + 1, scan.cutter.push(message));
                scan.decided.map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()))
            });
            scanned.map_err(Error::from)?;
        }
        let cut = scan.decided.unwrap_or_else(|| scan.cutter.so_far());
        match foreign {
            Some(number) if cut.consumed() == 0 => Err(Error::Foreign(number).into()),
            _ => Ok(cut),
        }
    }

    /// Publishes the next batch. Gives `None`, and makes no file, if there is nothing to extract.
    pub fn extract(&mut self, target: &Target) -> std::result::Result<Option<Summary>, Fault> {
        let cut = self.plan()?;
        if cut.consumed() == 0 {
            return Ok(None);
        }
        Ok(Some(self.publish(cut, target)?))
    }

    /// Blocks for up to `at_most` until the queue may have more, or says when to poll.
    pub fn wait(&mut self, at_most: Duration) -> std::result::Result<Wait, Fault> {
        let waited = self.consumer.wait(at_most).map_err(Error::from)?;
        Ok(if waited { Wait::Done } else { Wait::PollAfter(at_most) })
    }

    pub(crate) fn is_quiet(&self) -> bool {
        self.consumer.is_quiet()
    }

    fn extension(&self) -> &str {
        self.encoder.as_ref().map_or(JOURNAL.1, |encoder| encoder.extension())
    }

    /// Whether a scan shows this many messages, which it does not past a gap that was accepted.
    fn holds(&mut self, mut messages: u64) -> Result<bool> {
        self.consumer.scan(self.consumer.cursor(), &mut |_| {
            messages = messages.saturating_sub(1);
            if messages > 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(messages == 0)
    }

    fn publish(&mut self, cut: Cut, target: &Target) -> Result<Summary> {
        let fs = self.fs.clone();
        if let Some(withdrawn) = &self.state.pending {
            withdrawn.intent.discard(&*fs)?;
        }
        let names = Names::new(target, &self.identity, self.state.batches + 1, self.extension())?;
        names.prepare(&*fs, &self.identity, &self.state)?;
        let shape = self.encoder.as_ref().map_or(Shape::File, |encoder| encoder.shape());
        let _writing = claim(&*fs, &names.temporary, shape)?;
        let intent = self.write(cut, &names, shape).inspect_err(|_| {
            // On a full disk these are what fills it. The next extraction would replace them.
            let _ = (fs.remove_all(&names.temporary), fs.remove_all(&names.temporary_manifest));
        })?;
        let pending = Pending { start: self.consumer.cursor(), cut, intent, withdrawn: false };
        self.state.attempts += 1;
        self.store(pending.clone())?;
        let Summary { batch, records, .. } = pending.intent.summary;
        let (last_seq, attempt) = (self.state.records + records, self.state.attempts);
        names.ledger.enter(&*fs, Entry { batch, last_seq, attempt })?;
        pending.intent.publish(&*fs)?;
        self.consume(&pending)?;
        if let count @ 1.. = pending.intent.summary.damaged_items {
            tracing::warn!("{:?} has items that are marked damaged: {count}", names.asked);
        }
        Ok(Summary { path: names.asked, ..pending.intent.summary })
    }

    /// Writes and syncs all that publishing needs, under temporary names.
    fn write(&mut self, cut: Cut, names: &Names, shape: Shape) -> Result<Intent> {
        let fs = &*self.fs;
        let mut summary = Summary {
            path: names.path.clone(),
            batch: self.state.batches + 1,
            transactions: 0,
            records: 0,
            messages: cut.messages,
            bytes: cut.bytes,
            stop: cut.stop,
            checkpoint: None,
            checkpoint_id: None,
            checkpoint_system: None,
            continued: self.state.continues,
            continues: cut.stop == Stop::Oversized,
            merged_transactions: 0,
            damaged_items: 0,
            first_seq: self.state.records + 1,
            table_changes: Vec::new(),
            stale_tables: Vec::new(),
        };
        let mut output = Output::new(fs, &names.temporary, shape);
        let encoder = self.encoder.as_deref_mut();
        let writer = BatchWriter::new(encoder, &mut output, &mut summary, &mut self.layouts);
        let used = writer.write(&mut *self.consumer, cut.consumed(), &mut self.observer)?;

        let format = self.encoder.as_ref().map_or(JOURNAL.0, |encoder| encoder.format());
        let mut manifest = Manifest::new(&self.identity, format, summary.clone());
        for (name, value) in self.encoder.iter().flat_map(|encoder| encoder.options()) {
            manifest.add_format_option(name, value);
        }
        manifest.describe(&used)?;
        output.finish(&mut manifest)?;
        let temporary_manifest =
            (self.manifest && shape == Shape::File).then(|| names.temporary_manifest.clone());
        if let Some(path) = &temporary_manifest {
            fs.write(path, &manifest.to_json(), Access::Umask)?;
        }
        if let Some(witness) = &names.witness {
            fs.open(witness, Open::Create(Access::Umask))?;
        }
        fs.sync_dir(parent_dir(&names.temporary))?;
        let (temporary, witness) = (names.temporary.clone(), names.witness.clone());
        Ok(Intent { summary, sha256: manifest.sha256, temporary, temporary_manifest, witness })
    }

    fn store(&mut self, pending: Pending) -> Result<()> {
        self.state.pending = Some(pending);
        Ok(self.consumer.acknowledge(self.consumer.cursor(), &self.state.encode())?)
    }

    fn consume(&mut self, pending: &Pending) -> Result<()> {
        pending.intent.sync(&*self.fs)?;
        self.state.deliver(&pending.intent, self.clock.as_ref().map(|clock| clock.now()));
        let cursor = self.consumer.cursor().max(pending.start + pending.cut.consumed());
        self.consumer.acknowledge(cursor, &self.state.encode())?;
        self.scan = None;
        // The batch is delivered, and a witness that stays does no harm.
        let _ = pending.intent.remove_witness(&*self.fs);
        Ok(())
    }
}

/// `None` for a message that no distributor sends.
fn classify(header: Header) -> Option<Message> {
    let ends = match (Tag::from_byte(header.tag)?, header.last) {
        (Tag::Checkpoint, true) => return Some(Message::Checkpoint),
        (Tag::EndsRecord, true) => Boundary::Transaction,
        (Tag::EndsRecord, false) => Boundary::Record,
        (Tag::InsideRecord, false) => Boundary::Piece,
        (Tag::Checkpoint, false) | (Tag::InsideRecord, true) => return None,
    };
    Some(Message::Data { bytes: header.payload_bytes, ends })
}
