//! The destination, which takes a batch through its steps.

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::try_join;
use tjnl_extractor::{
    Batch, BatchWriter, Destination, Fate, Intent, Ledger, LedgerEntry, Progress, Publisher,
    Receiver, Target,
};
use tjnl_model::Fault;
use tjnl_model::encode::Row;

use super::commit::{commit, discard, settle};
use super::plan::{Plan, VERSION, Witness, now};
use super::present::Names;
use super::probe::probe;
use super::staging::Scratch;
use super::sweep::Sweep;
use super::uploader::Uploader;
use crate::error::Error;
use crate::location::Location;
use crate::store::{Bucket, Buckets};

const KIND: &str = "bucket";

pub(crate) struct BucketPublisher {
    buckets: Buckets,
    target: Option<Target>,
    writer: BatchWriter,
    writing: Option<Writing>,
    /// The directory in which the store has passed the probe.
    probed: Option<PathBuf>,
    /// The staging objects to remove once the batch that was begun last is delivered.
    leftovers: Vec<String>,
    /// The last batch that it has delivered and cleared up after.
    swept: Option<u64>,
}

/// A batch that has been begun, and not committed.
struct Writing {
    bucket: Arc<Bucket>,
    uploader: Uploader,
    witness: Witness,
    /// A batch that is made again has none.
    entering: Option<Entering>,
}

/// What it takes to enter a batch in the ledger.
struct Entering {
    ledger: Ledger,
    earlier_entries: Vec<String>,
    /// Which intent to publish this batch it is, from 1.
    attempt: u64,
}

impl BucketPublisher {
    pub(crate) fn new(buckets: Buckets) -> Self {
        let (target, writer, writing, probed, leftovers, swept) = Default::default();
        Self { buckets, target, writer, writing, probed, leftovers, swept }
    }

    /// An intent's bucket, which need not be the one that is aimed at now, and its plan.
    fn open(&self, intent: &Intent) -> Result<(Arc<Bucket>, Plan), Fault> {
        let bucket = self.buckets.get(&Location::parse(&intent.summary.path)?.bucket)?;
        Ok((bucket, Plan::of(intent)?))
    }

    /// A failure here costs only space, until a later sweep or a rule of the store frees it.
    fn sweep(&mut self, bucket: &Bucket, plan: &Plan, batch: u64) {
        let leftovers = &std::mem::take(&mut self.leftovers);
        let follows_another = self.swept.take() != Some(batch - 1) || plan.entry.is_none();
        let sweep = Sweep { bucket, plan, batch, leftovers, follows_another };
        match self.buckets.waiter.wait(sweep.run()) {
            Ok(()) => self.swept = Some(batch),
            Err(Error::Stopped) => {}
            Err(error) => tracing::warn!(
                "batch {batch} is published, but its traces in .staging are not cleared up: {error}"
            ),
        }
    }
}

impl Publisher for BucketPublisher {
    fn aim(&mut self, target: Target) {
        self.target = Some(target);
    }

    fn writer(&mut self) -> &mut BatchWriter {
        &mut self.writer
    }
}

impl Receiver for BucketPublisher {
    fn row(&mut self, row: &Row<'_>) -> Result<(), Fault> {
        self.writer.row(row, &mut self.writing.as_mut().ok_or(Error::NotBegun)?.uploader)
    }

    fn takes_records(&self) -> bool {
        self.writer.takes_records()
    }

    fn record(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        self.writer.record(bytes, &mut self.writing.as_mut().ok_or(Error::NotBegun)?.uploader)
    }
}

impl Destination for BucketPublisher {
    fn kind(&self) -> &str {
        KIND
    }

    fn begin(&mut self, progress: &Progress<'_>) -> Result<(), Fault> {
        self.writing = None;
        let target = self.target.as_ref().ok_or(Error::NotBegun)?;
        let names = Names::new(target, progress, &self.writer)?;
        let (bucket, waiter) = (self.buckets.get(&names.location.bucket)?, &self.buckets.waiter);
        let scratch = Scratch::new(&names.dir, progress)?;
        let listings =
            try_join(scratch.snapshot(&bucket), names.occupants(&bucket, progress.is_again));
        let (snapshot, occupants) = waiter.wait(listings)?;
        let mut entering = None;
        if !progress.is_again {
            let (ledger, earlier_entries) = snapshot.ledger(&names.dir, progress)?;
            entering = Some(Entering { ledger, earlier_entries, attempt: progress.attempts + 1 });
            // Only an earlier attempt can have left files that are the batch's own.
            if let Some(key) = occupants.keys().next().filter(|_| progress.attempts == 0) {
                return Err(Error::Exists(bucket.url_of(key)).into());
            }
        }
        if self.probed.as_ref() != Some(&names.dir) {
            waiter.wait(probe(&bucket, &scratch.key("probe")))?;
            self.probed = Some(names.dir.clone());
        }
        let time = now();
        let witness =
            Witness { upload: waiter.wait(bucket.start_upload(&scratch.witness()))?, time };
        let way = (bucket.clone(), waiter.clone());
        let uploader = Uploader::new(way, names, occupants, scratch.key(""));
        self.leftovers = scratch.leftovers(&snapshot);
        self.writing = Some(Writing { bucket, uploader, witness, entering });
        self.writer.begin();
        Ok(())
    }

    fn prepare(&mut self, batch: &Batch) -> Result<Intent, Fault> {
        let Writing { bucket, uploader, witness, entering } =
            self.writing.as_mut().ok_or(Error::NotBegun)?;
        let written = self.writer.finish(batch, &uploader.names.path.clone(), uploader)?;
        let (names, occupants) = (&uploader.names, &uploader.occupants);
        let stranger = names.first_stranger(bucket, occupants, &written.manifest);
        if let Some(key) = self.buckets.waiter.wait(stranger)? {
            let error = if entering.is_some() { Error::Exists } else { Error::Differs };
            return Err(error(bucket.url_of(&key)).into());
        }
        let lacks_manifest = self.writer.has_manifest() && !occupants.contains_key(&names.manifest);
        let json = lacks_manifest.then(|| written.manifest.to_json());
        let (files, manifest) = uploader.finish(&written.manifest, json.as_deref())?;
        let mut plan = Plan {
            version: VERSION,
            witness: witness.clone(),
            entry: None,
            earlier_entries: Vec::new(),
            stems: Vec::new(),
            files,
            manifest,
        };
        if let Some(Entering { ledger, earlier_entries, attempt }) = entering {
            let entry = ledger.path_of(LedgerEntry::of(&written.summary, *attempt));
            plan.entry = Some(Location::parse(&entry)?.key);
            plan.earlier_entries.clone_from(earlier_entries);
            plan.stems = uploader.names.stems(written.summary.batch);
        }
        Intent::of_files(KIND, &written, &plan)
    }

    fn abort(&mut self) {
        let Some(Writing { bucket, mut uploader, witness, .. }) = self.writing.take() else {
            return;
        };
        self.swept = None;
        // Where anything may be left, the witness stays as the sign for a later sweep.
        let _ = self.buckets.waiter.wait(async {
            if uploader.give_up().await? && !bucket.may_have_left_strays() {
                bucket.abort(&witness.upload).await?;
            }
            Ok(())
        });
    }

    fn commit(&mut self, intent: &Intent) -> Result<(), Fault> {
        let (bucket, plan) = self.open(intent)?;
        if plan.entry.is_some() {
            // From here on the uploads belong to the intent that the queue has stored.
            self.writing = None;
            return Ok(self.buckets.waiter.wait(commit(&bucket, &plan))?);
        }
        if let Err(error) = self.buckets.waiter.wait(commit(&bucket, &plan)) {
            self.abort();
            return Err(error.into());
        }
        self.writing = None;
        self.sweep(&bucket, &plan, intent.summary.batch);
        Ok(())
    }

    fn fate(&mut self, intent: &Intent) -> Result<Fate, Fault> {
        let (bucket, plan) = self.open(intent)?;
        Ok(self.buckets.waiter.wait(settle(&bucket, &plan))?)
    }

    fn discard(&mut self, intent: &Intent) -> Result<(), Fault> {
        let (bucket, plan) = self.open(intent)?;
        Ok(self.buckets.waiter.wait(discard(&bucket, &plan))?)
    }

    fn release(&mut self, intent: &Intent) {
        if let Ok((bucket, plan)) = self.open(intent)
            && plan.entry.is_some()
        {
            self.sweep(&bucket, &plan, intent.summary.batch);
        }
    }
}
