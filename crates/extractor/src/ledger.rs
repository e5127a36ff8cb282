//! What a directory remembers of the batches that a queue has published into it.
//!
//! The queue's own state cannot tell that it came back from a backup, so the directory keeps count too.
//! A ledger is a directory `QUEUE.ID.published`, and an entry in it is an empty directory named
//! `VERSION.BATCH.SEQ.ATTEMPT`. Names alone take one sync, and outlast a watcher that takes every file.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tjnl_fs::{Access, Fs};

use crate::error::{Error, Result};
use crate::manifest::Identity;

/// Where a watched directory keeps all that is not a published batch.
pub(crate) const STAGING: &str = ".staging";
const VERSION: u64 = 1;
const SUFFIX: &str = ".published";
/// An entry that has yet to get its name.
const BLANK: &str = "next";

/// One queue's ledger in one directory.
pub(crate) struct Ledger {
    pub(crate) path: PathBuf,
}

/// A batch that has appeared, or was about to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LedgerEntry {
    pub(crate) batch: u64,
    /// The `seq` of the queue's last record up to its end.
    pub(crate) last_seq: u64,
    /// Which of the intents to publish a batch of that number it was, from 1.
    pub(crate) attempt: u64,
}

impl Ledger {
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
        fs: &dyn Fs,
        dir: &Path,
        identity: &Identity,
    ) -> Result<Option<LedgerEntry>> {
        let entries = [Self::of_dir, Self::of_files].map(|of| of(dir, identity).entries(fs));
        Ok(entries.into_iter().collect::<Result<Vec<_>>>()?.concat().into_iter().max())
    }

    /// The ledger that another queue of the same name has left in a watched directory.
    pub(crate) fn of_namesake(
        fs: &dyn Fs,
        dir: &Path,
        identity: &Identity,
    ) -> Result<Option<Self>> {
        let (staging, own) = (dir.join(STAGING), name(identity));
        let start = format!("{}.", identity.queue.to_ascii_uppercase());
        for found in names_in(fs, &staging)? {
            let ledger = Self { path: staging.join(&found) };
            let is_namesake = found.starts_with(&start) && found.ends_with(SUFFIX) && found != own;
            if is_namesake && !ledger.entries(fs)?.is_empty() {
                return Ok(Some(ledger));
            }
        }
        Ok(None)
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
        let earlier = self.entries(fs)?;
        fs.rename(&self.path.join(BLANK), &self.path_of(entry))?;
        fs.sync_dir(&self.path)?;
        Ok(earlier.into_iter().try_for_each(|earlier| fs.remove_all(&self.path_of(earlier)))?)
    }

    fn path_of(&self, LedgerEntry { batch, last_seq, attempt }: LedgerEntry) -> PathBuf {
        self.path.join(format!("{VERSION}.{batch}.{last_seq}.{attempt}"))
    }

    fn entries(&self, fs: &dyn Fs) -> Result<Vec<LedgerEntry>> {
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
        names_in(fs, &self.path)?.iter().filter(is_ours).map(parse).collect()
    }
}

impl LedgerEntry {
    /// Whether a queue that has delivered so many batches and records, and has made so many attempts at
    /// the next batch, knows of this one.
    pub(crate) fn is_known_to(self, batches: u64, records: u64, attempts: u64) -> bool {
        let is_delivered = self.batch <= batches && self.last_seq <= records;
        is_delivered || self.batch == batches + 1 && self.attempt <= attempts
    }
}

/// The names in a directory. None if it is missing.
pub(crate) fn names_in(fs: &dyn Fs, dir: &Path) -> Result<Vec<String>> {
    match fs.list(dir) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(Vec::new())
        }
        names => Ok(names?.into_iter().filter_map(|name| name.into_string().ok()).collect()),
    }
}

fn name(identity: &Identity) -> String {
    format!("{}.{}{SUFFIX}", identity.queue.to_ascii_uppercase(), identity.queue_id)
}
