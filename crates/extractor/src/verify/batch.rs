//! One batch against its manifest.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tjnl_fs::Kind;

use super::chain::Chains;
use super::{Problem, Recount, Verification};
use crate::error::{Error, Result};
use crate::hash::Hasher;
use crate::manifest::{INNER_NAME, Manifest, Part};
use crate::output::measure;
use crate::shelf::Shelf;

const CONTRADICTION: &str = "has a manifest that contradicts itself";
const GONE: &str = "was moved away while it was being checked";

/// A verification under way.
pub(super) struct Check<'a> {
    pub(super) shelf: &'a dyn Shelf,
    recount: Option<&'a dyn Recount>,
    pub(super) found: Verification,
    chains: Chains,
}

impl<'a> Check<'a> {
    pub(super) fn new(shelf: &'a dyn Shelf, recount: Option<&'a dyn Recount>) -> Self {
        Self { shelf, recount, found: Verification::default(), chains: Chains::default() }
    }

    /// Checks a batch, and returns its manifest if it has one.
    pub(super) fn batch(&mut self, path: &Path) -> Result<Option<Manifest>> {
        match self.present_batch(path) {
            // A watcher may take it at any time.
            Err(_) if self.shelf.kind(path).is_ok_and(|kind| kind.is_none()) => {
                self.report(path, GONE);
                Ok(None)
            }
            checked => checked,
        }
    }

    pub(super) fn report(&mut self, path: &Path, problem: impl Into<String>) {
        self.found.problems.push(Problem { path: path.to_owned(), problem: problem.into() });
    }

    /// Checks the batches since the last call against each other.
    pub(super) fn link(&mut self) {
        std::mem::take(&mut self.chains).check(&mut self.found);
    }

    pub(super) fn finish(mut self) -> Verification {
        self.link();
        self.found
    }

    fn present_batch(&mut self, path: &Path) -> Result<Option<Manifest>> {
        let (before, kind) = (self.found.problems.len(), self.shelf.kind(path)?);
        let Some(manifest) = self.manifest(path)? else { return Ok(None) };
        let paths = match (kind, &manifest.files[..]) {
            (Some(Kind::Directory), _) => self.parts(path, &manifest)?,
            (_, [part]) if part.sha256 == manifest.sha256 => vec![self.part(path.into(), part)?],
            _ => {
                self.report(path, CONTRADICTION);
                Vec::new()
            }
        };
        if self.found.problems.len() == before && !manifest.adds_up() {
            self.report(path, "has a manifest whose counts do not add up");
        }
        if let Some(recount) = self.recount.filter(|_| self.found.problems.len() == before) {
            let paths: Vec<_> = paths.iter().map(PathBuf::as_path).collect();
            let differences = recount.differences(self.shelf, &manifest, &paths)?;
            differences.into_iter().for_each(|difference| self.report(path, difference));
        }
        if self.found.problems.len() == before {
            self.found.batches += 1;
            self.found.records = self.found.records.saturating_add(manifest.summary.records);
            let damaged = manifest.summary.damaged_items;
            self.found.damaged_items = self.found.damaged_items.saturating_add(damaged);
        }
        self.chains.add(path, &manifest);
        Ok(Some(manifest))
    }

    fn manifest(&mut self, path: &Path) -> Result<Option<Manifest>> {
        match Manifest::read(self.shelf, path) {
            Ok(Some(manifest)) => return Ok(Some(manifest)),
            Ok(None) if self.shelf.kind(path)?.is_none() => self.report(path, GONE),
            Ok(None) => self.report(path, "has no manifest"),
            Err(Error::Manifest(at, why)) => self.report(&at, format!("is not a manifest: {why}")),
            Err(other) => return Err(other),
        }
        Ok(None)
    }

    /// Returns the paths of those that are there.
    fn parts(&mut self, dir: &Path, manifest: &Manifest) -> Result<Vec<PathBuf>> {
        let mut present: BTreeSet<_> = self.shelf.names(dir)?.into_iter().collect();
        let (mut listing, mut paths) = (Hasher::default(), Vec::new());
        for part in &manifest.files {
            listing.update(format!("{}  {}\n", part.sha256, part.name).as_bytes());
            // Only a name that the directory holds is opened, whatever the manifest says.
            if present.remove(&part.name) {
                paths.push(self.part(dir.join(&part.name), part)?);
            } else {
                self.report(dir, format!("lacks its file {:?}", part.name));
            }
        }
        for extra in present.iter().filter(|name| *name != INNER_NAME) {
            self.report(&dir.join(extra), "is not in its batch's manifest");
        }
        if listing.finish() != manifest.sha256 {
            self.report(dir, CONTRADICTION);
        }
        Ok(paths)
    }

    fn part(&mut self, path: PathBuf, part: &Part) -> Result<PathBuf> {
        if self.shelf.kind(&path)? != Some(Kind::File) {
            self.report(&path, "is missing, though its manifest is there");
            return Ok(path);
        }
        let (bytes, sha256) = measure(self.shelf, &path)?;
        if bytes != part.bytes {
            self.report(&path, format!("has {bytes} bytes, and its manifest says {}", part.bytes));
        } else if sha256 != part.sha256 {
            self.report(&path, "does not have the SHA-256 that its manifest gives");
        }
        Ok(path)
    }
}
