//! What a directory remembers of the batches that a queue has published into it.
//!
//! The queue's own state cannot tell that it came back from a backup, so the directory keeps count too.
//! A ledger is a directory `QUEUE.ID.published`, and an entry in it is an empty directory named
//! `VERSION.BATCH.SEQ.ATTEMPT`. Names alone take one sync, and outlast a watcher that takes every file.
//! In an object store an entry is an empty object.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tjnl_fs::{Access, Fs};
use tjnl_model::Fault;

use crate::destination::Progress;
use crate::error::{Error, Result};
use crate::manifest::Summary;
use crate::places::Identity;
use crate::shelf::{Disk, Shelf};

/// Where a watched directory keeps all that is not a published batch.
pub const STAGING: &str = ".staging";
const VERSION: u64 = 1;
const SUFFIX: &str = ".published";
/// An entry that has yet to get its name.
const BLANK: &str = "next";

/// One queue's ledger in one directory.
#[derive(Clone, Debug)]
pub struct Ledger {
    pub(crate) path: PathBuf,
}

/// A batch that has appeared, or was about to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LedgerEntry {
    pub(crate) batch: u64,
    /// The `seq` of the queue's last record up to its end.
    pub(crate) last_seq: u64,
    /// Which of the intents to publish a batch of that number it was, from 1.
    pub(crate) attempt: u64,
}

impl Ledger {
    /// The ledger of a watched directory. Fails if that has had batches which the queue does not know
    /// of: its own from before it was restored, or those of another queue of its name.
    pub fn admitting(
        shelf: &dyn Shelf,
        dir: &Path,
        progress: &Progress<'_>,
    ) -> std::result::Result<Self, Fault> {
        Self::refuse_restored(shelf, dir, progress)?;
        Self::refuse_namesake(shelf, dir, &progress.identity())?;
        Ok(Self::of_dir(dir, &progress.identity()))
    }

    /// The paths of its entries.
    pub fn entry_paths(&self, shelf: &dyn Shelf) -> std::result::Result<Vec<PathBuf>, Fault> {
        Ok(self.entries(shelf)?.into_iter().map(|entry| self.path_of(entry)).collect())
    }

    /// The path of an entry. It must exist before its batch appears, and the earlier ones may then go.
    pub fn path_of(&self, LedgerEntry { batch, last_seq, attempt }: LedgerEntry) -> PathBuf {
        self.path.join(format!("{VERSION}.{batch}.{last_seq}.{attempt}"))
    }

    /// Gives the last batch that `dir` has had, and fails if the queue does not know of it.
    pub(crate) fn refuse_restored(
        shelf: &dyn Shelf,
        dir: &Path,
        progress: &Progress<'_>,
    ) -> Result<Option<LedgerEntry>> {
        match Self::last_in(shelf, dir, &progress.identity())? {
            Some(had)
                if !had.is_known_to(progress.batches, progress.records, progress.attempts) =>
            {
                Err(Error::Restored {
                    dir: dir.to_owned(),
                    queue: progress.queue.to_owned(),
                    had: had.batch,
                    had_seq: had.last_seq,
                    next: progress.batches + 1,
                    next_seq: progress.records + 1,
                })
            }
            last => Ok(last),
        }
    }

    /// That of a watched directory.
    pub(crate) fn of_dir(dir: &Path, identity: &Identity) -> Self {
        Self { path: dir.join(STAGING).join(name(identity)) }
    }

    /// That of the files which were given their own names.
    pub(crate) fn of_files(dir: &Path, identity: &Identity) -> Self {
        Self { path: dir.join(format!(".{}", name(identity))) }
    }

    /// The last batch that `dir` has had of this queue, in either way.
    pub(crate) fn last_in(
        shelf: &dyn Shelf,
        dir: &Path,
        identity: &Identity,
    ) -> Result<Option<LedgerEntry>> {
        let entries = [Self::of_dir, Self::of_files].map(|of| of(dir, identity).entries(shelf));
        Ok(entries.into_iter().collect::<Result<Vec<_>>>()?.concat().into_iter().max())
    }

    /// Fails if another queue of the same name has left its ledger in a watched directory.
    pub(crate) fn refuse_namesake(
        shelf: &dyn Shelf,
        dir: &Path,
        identity: &Identity,
    ) -> Result<()> {
        let (staging, own) = (dir.join(STAGING), name(identity));
        let start = format!("{}.", identity.queue.to_ascii_uppercase());
        for found in shelf.names(&staging)? {
            let ledger = Self { path: staging.join(&found) };
            let is_namesake = found.starts_with(&start) && found.ends_with(SUFFIX) && found != own;
            if is_namesake && !ledger.entries(shelf)?.is_empty() {
                let queue = identity.queue.clone();
                return Err(Error::Namesake { dir: dir.into(), queue, ledger: ledger.path });
            }
        }
        Ok(())
    }

    /// Makes the ledger and a blank entry, so that a full disk shows before there is an intent.
    pub(crate) fn prepare(&self, fs: &dyn Fs) -> Result<()> {
        fs.create_dirs(&self.path, Access::Group)?;
        match fs.create_dir(&self.path.join(BLANK), Access::Group) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            created => Ok(created?),
        }
    }

    /// Durably enters a batch that is about to appear, in place of those before it.
    pub(crate) fn enter(&self, fs: &dyn Fs, entry: LedgerEntry) -> Result<()> {
        let earlier = self.entries(&Disk(fs))?;
        fs.rename(&self.path.join(BLANK), &self.path_of(entry))?;
        fs.sync_dir(&self.path)?;
        Ok(earlier.into_iter().try_for_each(|earlier| fs.remove_all(&self.path_of(earlier)))?)
    }

    fn entries(&self, shelf: &dyn Shelf) -> Result<Vec<LedgerEntry>> {
        let parse = |name: &String| {
            let numbers =
                name.split('.').map(str::parse).collect::<std::result::Result<Vec<_>, _>>();
            match numbers.as_deref() {
                Ok(&[VERSION, batch, last_seq, attempt]) => {
                    Ok(LedgerEntry { batch, last_seq, attempt })
                }
                _ => Err(Error::Ledger(self.path.join(name))),
            }
        };
        // File managers and backup programs leave files of their own in every directory.
        let is_ours = |name: &&String| name.starts_with(|first: char| first.is_ascii_digit());
        shelf.names(&self.path)?.iter().filter(is_ours).map(parse).collect()
    }
}

impl LedgerEntry {
    /// That of a batch, at an attempt that is one more than [`Progress::attempts`] was at its beginning.
    pub fn of(batch: &Summary, attempt: u64) -> Self {
        Self { batch: batch.batch, last_seq: batch.first_seq + batch.records - 1, attempt }
    }

    /// Whether a queue that has delivered so many batches and records, and has made so many attempts at
    /// the next batch, knows of this one.
    pub(crate) fn is_known_to(self, batches: u64, records: u64, attempts: u64) -> bool {
        let is_delivered = self.batch <= batches && self.last_seq <= records;
        is_delivered || self.batch == batches + 1 && self.attempt <= attempts
    }
}

fn name(identity: &Identity) -> String {
    format!("{}.{}{SUFFIX}", identity.queue.to_ascii_uppercase(), identity.queue_id)
}
