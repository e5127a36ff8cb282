//! What a queue keeps under `.staging/`, where no name ends as a batch's does.
//!
//! Beside its ledger it has a directory `QUEUE.ID.scratch`, whose keys start with a batch's number.
//! Batches that are made again have `QUEUE.ID.again`, so that a run leaves their objects alone.

use std::path::Path;

use tjnl_extractor::{Ledger, Progress, STAGING, Shelf, ShelvedFile};
use tjnl_fs::Kind;
use tjnl_model::Fault;

use super::plan::now;
use crate::error::{Error, Result};
use crate::location::Location;
use crate::store::{Bucket, Listed};

const WITNESS: &str = "witness";
/// No extraction is still at work on what is this old.
const ABANDONED_AFTER_SECONDS: u64 = 24 * 60 * 60;

/// The keys of one attempt at one batch.
pub(super) struct Scratch {
    /// What the keys of every queue of this name start with.
    namesakes: String,
    /// What this queue's start with.
    queue: String,
    area: &'static str,
    batch: u64,
    /// Sets this attempt's objects apart from those of another process.
    nonce: u64,
}

/// One listing, which answers all of the ledger's questions.
pub(super) struct Snapshot(Vec<Listed>);

impl Scratch {
    pub(super) fn new(dir: &Path, progress: &Progress<'_>) -> Result<Self> {
        let prefix = Location::parse(dir)?.as_prefix();
        let namesakes = format!("{prefix}{STAGING}/{}.", progress.queue.to_ascii_uppercase());
        Ok(Self {
            queue: format!("{namesakes}{:032x}.", progress.queue_id.0),
            namesakes,
            area: if progress.is_again { "again" } else { "scratch" },
            batch: progress.batches + 1,
            nonce: getrandom::u64().map_err(|error| Error::Start(error.to_string()))?,
        })
    }

    /// The key that every attempt at the batch starts its witness under.
    pub(super) fn witness(&self) -> String {
        format!("{}{}/{}.{WITNESS}", self.queue, self.area, self.batch)
    }

    /// A key of this attempt alone.
    pub(super) fn key(&self, name: &str) -> String {
        format!("{}{}/{}.{:016x}.{name}", self.queue, self.area, self.batch, self.nonce)
    }

    pub(super) async fn snapshot(&self, bucket: &Bucket) -> Result<Snapshot> {
        bucket.objects(&self.namesakes).await.map(Snapshot)
    }

    /// The keys of the objects that nothing needs once this batch is delivered.
    pub(super) fn leftovers(&self, snapshot: &Snapshot) -> Vec<String> {
        let is_spent = |object: &&Listed| {
            let Some((area, batch)) = self.area_and_batch(&object.key) else { return false };
            let age = now().saturating_sub(object.time.try_into().unwrap_or(0));
            match (area, self.area) {
                ("scratch", "scratch") => batch <= self.batch,
                ("again", "again") if batch == self.batch => true,
                ("again", _) => age > ABANDONED_AFTER_SECONDS,
                _ => false,
            }
        };
        snapshot.0.iter().filter(is_spent).map(|object| object.key.clone()).collect()
    }

    fn area_and_batch<'a>(&self, key: &'a str) -> Option<(&'a str, u64)> {
        let (area, name) = key.strip_prefix(&self.queue)?.split_once('/')?;
        Some((area, name.split_once('.')?.0.parse().ok()?))
    }
}

/// The key of the witness of the batch before the one whose witness has this key.
pub(super) fn witness_before(key: &str, batch: u64) -> Option<String> {
    let area = key.strip_suffix(&format!("/{batch}.{WITNESS}"))?;
    (batch > 1).then(|| format!("{area}/{}.{WITNESS}", batch - 1))
}

/// Whether another queue has a ledger beside that of this entry, under the same name.
pub(super) async fn has_namesake(bucket: &Bucket, entry: &str) -> Result<bool> {
    const LEDGER: &str = ".published/";
    let own = entry.rsplit_once(LEDGER).map_or(entry, |(own, _)| own);
    let namesakes = own.trim_end_matches(|digit: char| digit.is_ascii_hexdigit());
    let is_another = |object: &Listed| {
        object
            .key
            .rsplit_once(LEDGER)
            .is_some_and(|(queue, _)| queue.len() == own.len() && queue != own)
    };
    Ok(bucket.objects(namesakes).await?.iter().any(is_another))
}

impl Snapshot {
    /// The queue's ledger and the keys of its entries. Fails if the queue was restored from a backup,
    /// or has a namesake here.
    pub(super) fn ledger(
        &self,
        dir: &Path,
        progress: &Progress<'_>,
    ) -> std::result::Result<(Ledger, Vec<String>), Fault> {
        let ledger = Ledger::admitting(self, dir, progress)?;
        let paths = ledger.entry_paths(self)?;
        let keys = paths.iter().map(|path| Ok(Location::parse(path)?.key));
        Ok((ledger, keys.collect::<Result<_>>()?))
    }
}

impl Shelf for Snapshot {
    fn kind(&self, path: &Path) -> std::result::Result<Option<Kind>, Fault> {
        let key = Location::parse(path)?.key;
        if self.0.iter().any(|object| object.key == key) {
            return Ok(Some(Kind::File));
        }
        Ok((!self.names(path)?.is_empty()).then_some(Kind::Directory))
    }

    fn names(&self, dir: &Path) -> std::result::Result<Vec<String>, Fault> {
        let prefix = Location::parse(dir)?.as_prefix();
        let below = self.0.iter().filter_map(|object| object.key.strip_prefix(&prefix));
        let mut names: Vec<_> = below.filter_map(|rest| rest.split('/').next()).collect();
        names.sort_unstable();
        names.dedup();
        Ok(names.into_iter().map(str::to_owned).collect())
    }

    /// A ledger is names alone.
    fn open(&self, path: &Path) -> std::result::Result<Box<dyn ShelvedFile>, Fault> {
        Err(Error::Disturbed(path.display().to_string()).into())
    }
}
