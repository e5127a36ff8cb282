//! Which names in a directory are batches.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use tjnl_fs::Kind;

use crate::error::{Error, Result};
use crate::ledger::STAGING;
use crate::manifest::{INNER_NAME, beside};
use crate::places::numbered;
use crate::shelf::Shelf;

pub(super) const MANIFEST_SUFFIX: &str = ".manifest.json";

/// The batches of which `dir` has the data or the manifest, by name. Fails if there is none.
pub(super) fn batches_in(shelf: &dyn Shelf, dir: &Path) -> Result<Vec<PathBuf>> {
    let mut batches = BTreeSet::new();
    for name in shelf.names(dir)? {
        let name = name.strip_suffix(MANIFEST_SUFFIX).unwrap_or(&name);
        // A temporary name ends so.
        if !name.ends_with("MQDMQD") && is_batch(shelf, &dir.join(name))? {
            batches.insert(name.to_owned());
        }
    }
    // A manifest is in place before its batch, which may be about to follow it.
    for staged in shelf.names(&dir.join(STAGING)).unwrap_or_default() {
        let name = Path::new(&staged).file_stem().and_then(OsStr::to_str).unwrap_or_default();
        if shelf.kind(&dir.join(name))?.is_none() {
            batches.remove(name);
        }
    }
    if batches.is_empty() {
        return Err(Error::Unverifiable(dir.to_owned(), "it holds no batch"));
    }
    Ok(batches.iter().map(|name| dir.join(name)).collect())
}

pub(super) fn is_batch(shelf: &dyn Shelf, path: &Path) -> Result<bool> {
    if numbered(path).is_some() {
        return Ok(true);
    }
    let manifest = match shelf.kind(path)? {
        Some(Kind::Directory) => path.join(INNER_NAME),
        _ => beside(path),
    };
    Ok(shelf.kind(&manifest)?.is_some())
}
