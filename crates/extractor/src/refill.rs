//! Publishing a batch again, where some or all of it may still be.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tjnl_fs::{Fs, Kind};

use crate::error::{Error, Result};
use crate::manifest::{INNER_NAME, Manifest, beside};
use crate::output::measure;
use crate::publish::Staged;
use crate::shelf::{Disk, Shelf};

/// Puts in place those of a batch's files that `path` lacks. Fails, before it has changed anything, if
/// one is there with other content. What is not needed stays under its temporary name.
pub(crate) fn refill(fs: &dyn Fs, staged: &Staged, path: &Path) -> Result<()> {
    let Some(kind) = fs.kind(path)? else { return staged.publish(fs, path) };
    if fs.kind(&staged.temporary)? != Some(kind) {
        return Err(Error::Differs(path.to_owned()));
    }
    let (data, manifest) = match kind {
        Kind::File => (
            vec![(staged.temporary.clone(), path.to_owned())],
            staged.temporary_manifest.clone().map(|temporary| (temporary, beside(path))),
        ),
        Kind::Directory => {
            let both = |name: &str| (staged.temporary.join(name), path.join(name));
            let names = BTreeSet::from_iter(Disk(fs).names(&staged.temporary)?);
            if let Some(extra) = Disk(fs).names(path)?.iter().find(|name| !names.contains(*name)) {
                return Err(Error::Differs(path.join(extra)));
            }
            let parts = names.iter().filter(|name| *name != INNER_NAME);
            (parts.map(|name| both(name)).collect(), Some(both(INNER_NAME)))
        }
    };
    let mut missing: Vec<(PathBuf, PathBuf)> = Vec::new();
    for (made, there) in data {
        match fs.kind(&there)? {
            None => missing.push((made, there)),
            Some(Kind::File) if measure(&Disk(fs), &there)? == measure(&Disk(fs), &made)? => {}
            Some(_) => return Err(Error::Differs(there)),
        }
    }
    if let Some((made, there)) = manifest {
        // Another release may have worded the manifest of the same files otherwise.
        match Manifest::read(&Disk(fs), path) {
            Ok(None) => missing.push((made, there)),
            Ok(Some(found)) if found.sha256 == staged.sha256 => {}
            Ok(Some(_)) | Err(Error::Manifest(..)) => return Err(Error::Differs(there)),
            Err(other) => return Err(other),
        }
    }
    missing.iter().try_for_each(|(made, there)| fs.rename_new(made, there))?;
    // Even if nothing was missing, since an interrupted attempt may have left a file's name unsynced.
    // The caller syncs the directory that holds `path`.
    if kind == Kind::Directory {
        fs.sync_dir(path)?;
    }
    Ok(())
}
