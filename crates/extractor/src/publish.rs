//! The names of a batch, the renames that publish it, and reading their traces after a crash.

use std::path::{Path, PathBuf};

use tjnl_fs::{Access, Fs, Kind, parent_dir};

use crate::Target;
use crate::error::{Error, Result};
use crate::manifest::{Identity, beside};
use crate::output::is_batch;
use crate::state::Intent;

pub(crate) const STAGING: &str = ".staging";

/// Where a batch goes, and where it is written first.
pub(crate) struct Names {
    /// As the caller gave it.
    pub(crate) asked: PathBuf,
    pub(crate) path: PathBuf,
    pub(crate) temporary: PathBuf,
    pub(crate) temporary_manifest: PathBuf,
    pub(crate) witness: Option<PathBuf>,
}

/// What became of an intent.
pub(crate) enum Fate {
    Delivered,
    NotDelivered,
    /// Completes "an extraction was interrupted, and …".
    Unknown(&'static str),
}

/// The name of batch number `batch` in a watched directory.
pub(crate) fn batch_path(dir: &Path, identity: &Identity, batch: u64, extension: &str) -> PathBuf {
    dir.join(format!("{}-{batch:010}.{extension}", identity.queue))
}

impl Names {
    pub(crate) fn new(
        target: &Target,
        identity: &Identity,
        batch: u64,
        extension: &str,
    ) -> Result<Self> {
        let asked = match target {
            Target::File(file) => file.clone(),
            Target::Dir(dir) => batch_path(dir, identity, batch, extension),
        };
        let bad = |why| Error::BadTarget(asked.clone(), why);
        // Another process, with another working directory, may have to settle this batch.
        let path = std::path::absolute(&asked).map_err(|_| bad("it is not a path"))?;
        let text = path.to_str().ok_or_else(|| bad("its path is not UTF-8"))?;
        let name = path.file_name().filter(|_| !text.ends_with('/'));
        let name = name.ok_or_else(|| bad("it names a directory; use --dir for that"))?;
        if text.ends_with(".manifest.json") {
            return Err(bad("another batch's manifest could replace it; give it another name"));
        }
        if asked.as_os_str() == "-" {
            return Err(bad("a batch cannot go to standard output; name a file"));
        }
        let (staged, witness) = match target {
            Target::File(_) => (path.clone(), None),
            Target::Dir(_) => {
                let staging = parent_dir(&path).join(STAGING);
                (staging.join(name), Some(staging.join(format!("{}.pending", identity.queue_id))))
            }
        };
        let suffix = format!("{}MQDMQD", identity.system);
        let temporary = staged.with_added_extension(&suffix);
        let temporary_manifest = beside(&staged).with_added_extension(&suffix);
        Ok(Self { asked, path, temporary, temporary_manifest, witness })
    }

    /// Fails unless the batch can be published under its name. Makes a watched directory.
    pub(crate) fn prepare(&self, fs: &dyn Fs) -> Result<()> {
        let dir = parent_dir(&self.path);
        if self.witness.is_some() {
            fs.create_dirs(dir, Access::Umask)?;
            fs.create_dirs(parent_dir(&self.temporary), Access::Umask)?;
        } else if fs.kind(dir)? != Some(Kind::Directory) {
            return Err(Error::BadTarget(self.asked.clone(), "its directory does not exist"));
        }
        match fs.kind(&self.path)? {
            Some(_) => Err(Error::Exists(self.asked.clone())),
            None => Ok(()),
        }
    }
}

impl Intent {
    /// Makes the batch appear, after its manifest.
    pub(crate) fn publish(&self, fs: &dyn Fs) -> Result<()> {
        let path = &self.summary.path;
        if fs.kind(path)?.is_some() {
            return Err(Error::Exists(path.clone()));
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

    /// Makes the rename durable.
    pub(crate) fn sync(&self, fs: &dyn Fs) -> Result<()> {
        let dir = parent_dir(&self.summary.path);
        match fs.sync_dir(dir) {
            // An operator has vouched for a batch whose directory is gone.
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
            synced => Ok(synced?),
        }
    }

    pub(crate) fn fate(&self, fs: &dyn Fs) -> Result<Fate> {
        let path = &self.summary.path;
        let mut found = fs.kind(path)?;
        if let Some(kind) = found {
            match is_batch(fs, path, kind, &self.sha256) {
                Ok(true) => return Ok(Fate::Delivered),
                // A watcher may have moved it while it was being looked at.
                _ if fs.kind(path)?.is_none() => found = None,
                other => _ = other?,
            }
        }
        Ok(match &self.witness {
            _ if fs.kind(&self.temporary)?.is_some() => Fate::NotDelivered,
            _ if found.is_some() => Fate::Unknown("what is there now is something else"),
            Some(witness) if fs.kind(witness)?.is_some() => Fate::Delivered,
            Some(_) => Fate::Unknown("neither it nor its staging directory is there now"),
            None => Fate::Unknown("it is not there now"),
        })
    }

    /// Removes what is left of a batch that was not delivered.
    pub(crate) fn discard(&self, fs: &dyn Fs) -> Result<()> {
        fs.remove_all(&self.temporary)?;
        if let Some(temporary) = &self.temporary_manifest {
            fs.remove_all(temporary)?;
            if fs.kind(&self.summary.path)?.is_none() {
                fs.remove_all(&beside(&self.summary.path))?;
            }
        }
        self.remove_witness(fs)
    }

    pub(crate) fn remove_witness(&self, fs: &dyn Fs) -> Result<()> {
        Ok(self.witness.as_ref().map_or(Ok(()), |witness| fs.remove_all(witness))?)
    }
}
