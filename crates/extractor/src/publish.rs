//! The names of a batch, the renames that publish it, and reading their traces after a crash.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tjnl_fs::{Access, Fs, Kind, parent_dir};

use crate::destination::{Fate, Progress};
use crate::error::{Error, Result};
use crate::ledger::{Ledger, STAGING};
use crate::manifest::beside;
use crate::output::is_batch;
use crate::places::{Identity, batch_path, numbered};
use crate::shelf::{Disk, Shelf};

/// Where a batch is published.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// Under this name, which must be free.
    File(PathBuf),
    /// In this directory, as `QUEUE-0000000001.jsonl` and so on. A watcher may move batches away.
    Dir(PathBuf),
}

/// Where a batch goes, and where it is written first.
pub(crate) struct Names {
    /// As the caller gave it.
    pub(crate) asked: PathBuf,
    pub(crate) path: PathBuf,
    pub(crate) temporary: PathBuf,
    pub(crate) temporary_manifest: PathBuf,
    pub(crate) witness: Option<PathBuf>,
    pub(crate) ledger: Ledger,
}

/// A complete, synced batch that is about to be renamed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Staged {
    pub(crate) sha256: String,
    pub(crate) temporary: PathBuf,
    /// For a file with a manifest, the manifest's temporary name.
    pub(crate) temporary_manifest: Option<PathBuf>,
    /// In a watched directory, a file that proves the staging area to be the one that was written
    /// to, and not an empty mount point or another host's, and that nobody has cleared it out.
    pub(crate) witness: Option<PathBuf>,
}

impl Target {
    /// The file or the directory.
    pub fn path(&self) -> &Path {
        let (Self::File(path) | Self::Dir(path)) = self;
        path
    }

    /// The path of a batch that was published here, relative if this target is.
    pub(crate) fn path_as_asked(&self, published: &Path) -> PathBuf {
        match self {
            Self::File(file) => file.clone(),
            Self::Dir(dir) => dir.join(published.file_name().unwrap_or_default()),
        }
    }
}

impl Names {
    pub(crate) fn new(target: &Target, progress: &Progress<'_>, extension: &str) -> Result<Self> {
        let (identity, batch) = (&progress.identity(), progress.batches + 1);
        let asked = match target {
            Target::File(file) => file.clone(),
            Target::Dir(dir) => batch_path(dir, identity, batch, extension),
        };
        let bad = |why| Error::BadTarget(asked.clone(), why);
        // Another process, with another working directory, may have to settle this batch.
        let path = std::path::absolute(&asked).map_err(|_| bad("it is not a path"))?;
        let text = path.to_str().ok_or_else(|| bad("its path is not UTF-8"))?;
        let name = path.file_name().filter(|_| !text.ends_with('/'));
        let name = name.ok_or_else(|| Error::NamesDirectory(asked.clone()))?;
        if text.ends_with(".manifest.json") {
            return Err(bad("another batch's manifest could replace it; give it another name"));
        }
        if asked.as_os_str() == "-" {
            return Err(bad("a batch cannot go to standard output; name a file"));
        }
        // The traces of an interrupted batch tell its fate, so one that is made again keeps clear of them.
        let again = if progress.is_again { "again." } else { "" };
        let (dir, suffix) = (parent_dir(&path), format!("{again}{}MQDMQD", identity.system));
        let (staged, witness, ledger) = match target {
            Target::File(_) => (path.clone(), None, Ledger::of_files(dir, identity)),
            Target::Dir(_) => {
                // Named like the temporary file, so that a clean-up which takes that takes both.
                let (staging, ending) = (dir.join(STAGING), witness_part(identity) + extension);
                let witness = batch_path(&staging, identity, batch, &format!("{ending}.{suffix}"));
                (staging.join(name), Some(witness), Ledger::of_dir(dir, identity))
            }
        };
        let temporary = staged.with_added_extension(&suffix);
        let temporary_manifest = beside(&staged).with_added_extension(&suffix);
        Ok(Self { asked, path, temporary, temporary_manifest, witness, ledger })
    }

    /// Fails unless the queue's next batch can be published under its name. Makes a watched directory.
    pub(crate) fn prepare(&self, fs: &dyn Fs, progress: &Progress<'_>) -> Result<()> {
        let (dir, identity) = (parent_dir(&self.path), &progress.identity());
        if self.witness.is_none() && fs.kind(dir)? != Some(Kind::Directory) {
            return Err(Error::BadTarget(self.asked.clone(), "its directory does not exist"));
        }
        if progress.is_again {
            fs.create_dirs(dir, Access::Group)?;
            return Ok(fs.create_dirs(parent_dir(&self.temporary), Access::Group)?);
        }
        let last = Ledger::refuse_restored(&Disk(fs), dir, progress)?;
        if self.witness.is_some() {
            self.check_still_there(fs, progress)?;
            Ledger::refuse_namesake(&Disk(fs), dir, identity)?;
        }
        if fs.kind(&self.path)?.is_some() {
            return Err(Error::Exists(self.asked.clone()));
        }
        if self.witness.is_some() {
            self.prepare_staging(fs, progress, last.is_none())?;
        }
        self.ledger.prepare(fs)
    }

    fn prepare_staging(&self, fs: &dyn Fs, progress: &Progress<'_>, is_new: bool) -> Result<()> {
        let (staging, identity) = (parent_dir(&self.temporary), &progress.identity());
        if is_new {
            // An operator may have made them, and synced nothing.
            fs.create_dirs(parent_dir(staging), Access::Group)?;
            fs.create_dirs(staging, Access::Group)?;
        }
        let part = format!(".{}", witness_part(identity));
        // An interrupted batch may have been delivered in another format, or somewhere else.
        let ending = format!(".{}MQDMQD", identity.system);
        let is_of_delivered_batch = |name: &str| {
            let is_past = |(queue, batch)| queue == identity.queue && batch <= progress.batches;
            numbered(name.as_ref()).is_some_and(is_past)
                && name.strip_suffix(&ending).is_some_and(|rest| !rest.ends_with(".again"))
        };
        let is_left =
            |name: &&String| name.contains(&part) || !is_new && is_of_delivered_batch(name);
        for left in Disk(fs).names(staging)?.iter().filter(is_left) {
            fs.remove_all(&staging.join(left))?;
        }
        Ok(())
    }

    /// A directory that has had batches must not be made anew: if its volume is not mounted, they would
    /// go to the disk beneath, where no reader looks.
    fn check_still_there(&self, fs: &dyn Fs, progress: &Progress<'_>) -> Result<()> {
        let dir = parent_dir(&self.path);
        if fs.kind(&self.ledger.path)?.is_some() {
            return Ok(());
        }
        let gone =
            |what: &Path| Error::Gone { what: what.into(), ledger: self.ledger.path.clone() };
        for above in
            dir.ancestors().filter(|&above| progress.places.dirs().any(|d| d.starts_with(above)))
        {
            if fs.kind(above)?.is_none() {
                return Err(gone(above));
            }
        }
        let Some(last_batch) = progress.places.last_in(dir) else {
            return Ok(());
        };
        let staging = dir.join(STAGING);
        match fs.kind(&staging)? {
            None => Err(gone(&staging)),
            Some(_) if last_batch > progress.before_ledgers => Err(gone(&self.ledger.path)),
            Some(_) => Ok(()),
        }
    }
}

/// What sets a witness's name apart from its batch's.
fn witness_part(identity: &Identity) -> String {
    format!("{}.pending.", identity.queue_id)
}

impl Staged {
    /// Makes the batch appear, after its manifest.
    pub(crate) fn publish(&self, fs: &dyn Fs, path: &Path) -> Result<()> {
        if fs.kind(path)?.is_some() {
            return Err(Error::Exists(path.to_owned()));
        }
        if let Some(temporary) = &self.temporary_manifest {
            fs.rename(temporary, &beside(path))?;
            fs.sync_dir(parent_dir(path))?;
        } else if fs.kind(&beside(path))? == Some(Kind::File) {
            // It describes an earlier file of this name, and would be taken for this one's.
            fs.remove(&beside(path))?;
        }
        Ok(fs.rename_new(&self.temporary, path)?)
    }

    pub(crate) fn fate(&self, fs: &dyn Fs, path: &Path) -> Result<Fate> {
        let mut found = fs.kind(path)?;
        if let Some(kind) = found {
            match is_batch(fs, path, kind, &self.sha256) {
                Ok(true) => return Ok(Fate::Delivered),
                // A watcher may have moved it while it was being looked at.
                _ if fs.kind(path)?.is_none() => found = None,
                other => _ = other?,
            }
        }
        let exists = |path: &PathBuf| fs.kind(path).map(|kind| kind.is_some());
        Ok(match &self.witness {
            _ if exists(&self.temporary)? => Fate::NotDelivered,
            // The manifest goes first, so somebody has removed a batch that never appeared.
            _ if self.temporary_manifest.as_ref().map_or(Ok(false), exists)? => Fate::NotDelivered,
            _ if found.is_some() => Fate::Unknown("what is there now is something else"),
            Some(witness) if exists(witness)? => Fate::Delivered,
            Some(_) => {
                Fate::Unknown("it is not there now, and its traces in .staging are gone too")
            }
            None => Fate::Unknown("it is not there now"),
        })
    }

    /// Removes what is left of a batch that was not delivered.
    pub(crate) fn discard(&self, fs: &dyn Fs, path: &Path) -> Result<()> {
        fs.remove_all(&self.temporary)?;
        if let Some(temporary) = &self.temporary_manifest {
            fs.remove_all(temporary)?;
            if fs.kind(path)?.is_none() {
                fs.remove_all(&beside(path))?;
            }
        }
        self.remove_witness(fs)
    }

    pub(crate) fn remove_witness(&self, fs: &dyn Fs) -> Result<()> {
        Ok(self.witness.as_ref().map_or(Ok(()), |witness| fs.remove_all(witness))?)
    }
}
