//! Checking published batches against their manifests, and against each other.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use tjnl_fs::{Kind, parent_dir};
use tjnl_model::Fault;

use crate::error::{Error, Result};
use crate::hash::Hasher;
use crate::ledger::STAGING;
use crate::manifest::{INNER_NAME, Manifest, Part, Summary, beside};
use crate::output::measure;
use crate::shelf::Shelf;

const MANIFEST_SUFFIX: &str = ".manifest.json";

/// What [`verify`] found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// How many batches match their manifests.
    pub batches: u64,
    /// Their records.
    pub records: u64,
    /// Their items that were marked damaged when they were written.
    pub damaged_items: u64,
    /// The range of batch numbers of each queue.
    pub sequences: Vec<Sequence>,
    /// All that is wrong.
    pub problems: Vec<Problem>,
}

/// The batches of one queue. Nothing tells of those before the first or after the last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Sequence {
    /// The queue's name.
    pub queue: String,
    /// The lowest batch number.
    pub first: u64,
    /// The highest.
    pub last: u64,
}

/// One thing that is wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// Where.
    pub path: PathBuf,
    /// What, in words that follow the path.
    pub problem: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.path, self.problem)
    }
}

/// Checks one batch, or all the batches in a directory and that none is missing between them.
pub fn verify(shelf: &dyn Shelf, path: &Path) -> std::result::Result<Verification, Fault> {
    let mut check = Check { shelf, found: Verification::default(), queues: BTreeMap::new() };
    let named = path.to_str().and_then(|path| path.strip_suffix(MANIFEST_SUFFIX));
    let path = named.map_or(path, Path::new);
    let is_part = || Ok::<_, Error>(shelf.kind(&parent_dir(path).join(INNER_NAME))?.is_some());
    match shelf.kind(path)? {
        Some(Kind::Directory) if !check.is_batch(path)? => check.directory(path)?,
        Some(Kind::File) if !check.is_batch(path)? && is_part()? => {
            check.batch(parent_dir(path))?
        }
        _ => check.batch(path)?,
    }
    Ok(check.finish())
}

struct Check<'a> {
    shelf: &'a dyn Shelf,
    found: Verification,
    /// By name and id, with each summary's path made whole.
    queues: BTreeMap<(String, String), Vec<Summary>>,
}

impl Check<'_> {
    fn is_batch(&self, path: &Path) -> Result<bool> {
        let manifest = match self.shelf.kind(path)? {
            Some(Kind::Directory) => path.join(INNER_NAME),
            _ => beside(path),
        };
        Ok(path.file_name().is_some_and(is_numbered) || self.shelf.kind(&manifest)?.is_some())
    }

    fn directory(&mut self, dir: &Path) -> Result<()> {
        let mut batches = BTreeSet::new();
        for name in self.shelf.names(dir)?.iter() {
            let name = name.strip_suffix(MANIFEST_SUFFIX).unwrap_or(name);
            // A temporary name ends so.
            if !name.ends_with("MQDMQD") && self.is_batch(&dir.join(name))? {
                batches.insert(name.to_owned());
            }
        }
        // A manifest is in place before its batch, which may be about to follow it.
        for staged in self.shelf.names(&dir.join(STAGING)).unwrap_or_default() {
            let name = Path::new(&staged).file_stem().and_then(OsStr::to_str).unwrap_or_default();
            if self.shelf.kind(&dir.join(name))?.is_none() {
                batches.remove(name);
            }
        }
        if batches.is_empty() {
            return Err(Error::Unverifiable(dir.to_owned(), "it holds no batch"));
        }
        batches.iter().try_for_each(|name| self.batch(&dir.join(name)))
    }

    fn batch(&mut self, path: &Path) -> Result<()> {
        let (before, kind) = (self.found.problems.len(), self.shelf.kind(path)?);
        let manifest = match Manifest::read(self.shelf, path) {
            Ok(Some(manifest)) => manifest,
            Ok(None) if kind.is_none() => {
                return Err(Error::Unverifiable(path.to_owned(), "it does not exist"));
            }
            Ok(None) => return self.report(path, "has no manifest"),
            Err(Error::Manifest(at, why)) => {
                return self.report(&at, format!("is not a manifest: {why}"));
            }
            Err(other) => return Err(other),
        };
        match (kind, &manifest.files[..]) {
            (Some(Kind::Directory), _) => self.parts(path, &manifest)?,
            (_, [part]) if part.sha256 == manifest.sha256 => self.part(path, part)?,
            _ => self.report(path, "has a manifest that contradicts itself")?,
        }
        if self.found.problems.len() == before {
            self.found.batches += 1;
            self.found.records = self.found.records.saturating_add(manifest.summary.records);
            let damaged = manifest.summary.damaged_items;
            self.found.damaged_items = self.found.damaged_items.saturating_add(damaged);
        }
        let summary = Summary { path: path.to_owned(), ..manifest.summary };
        self.queues.entry((manifest.queue, manifest.queue_id)).or_default().push(summary);
        Ok(())
    }

    fn parts(&mut self, dir: &Path, manifest: &Manifest) -> Result<()> {
        let mut present: BTreeSet<_> = self.shelf.names(dir)?.into_iter().collect();
        let mut listing = Hasher::default();
        for part in &manifest.files {
            listing.update(format!("{}  {}\n", part.sha256, part.name).as_bytes());
            // Only a name that the directory holds is opened, whatever the manifest says.
            if present.remove(&part.name) {
                self.part(&dir.join(&part.name), part)?;
            } else {
                self.report(dir, format!("lacks its file {:?}", part.name))?;
            }
        }
        for extra in present.iter().filter(|name| *name != INNER_NAME) {
            self.report(&dir.join(extra), "is not in its batch's manifest")?;
        }
        if listing.finish() != manifest.sha256 {
            self.report(dir, "has a manifest that contradicts itself")?;
        }
        Ok(())
    }

    fn part(&mut self, path: &Path, part: &Part) -> Result<()> {
        if self.shelf.kind(path)? != Some(Kind::File) {
            return self.report(path, "is missing, though its manifest is there");
        }
        match measure(self.shelf, path)? {
            (bytes, _) if bytes != part.bytes => self
                .report(path, format!("has {bytes} bytes, and its manifest says {}", part.bytes)),
            (_, sha256) if sha256 != part.sha256 => {
                self.report(path, "does not have the SHA-256 that its manifest gives")
            }
            _ => Ok(()),
        }
    }

    fn report(&mut self, path: &Path, problem: impl Into<String>) -> Result<()> {
        self.found.problems.push(Problem { path: path.to_owned(), problem: problem.into() });
        Ok(())
    }

    fn finish(mut self) -> Verification {
        for ((queue, _), mut batches) in self.queues {
            batches.sort_by_key(|summary| summary.batch);
            self.found.problems.extend(batches.windows(2).filter_map(|pair| {
                let problem = discontinuity(&queue, &pair[0], &pair[1])?;
                Some(Problem { path: pair[1].path.clone(), problem })
            }));
            if self.found.sequences.last().is_some_and(|other| other.queue == queue) {
                let problem = format!(
                    "is not of the same queue {} as the others: it was rebuilt, and its batches and \
                     seq started again",
                    queue.escape_debug()
                );
                self.found.problems.push(Problem { path: batches[0].path.clone(), problem });
            }
            let (first, last) = (batches[0].batch, batches[batches.len() - 1].batch);
            self.found.sequences.push(Sequence { queue, first, last });
        }
        self.found
    }
}

fn discontinuity(queue: &str, earlier: &Summary, later: &Summary) -> Option<String> {
    let (queue, expected) =
        (queue.escape_debug(), earlier.first_seq.saturating_add(earlier.records));
    Some(match later.batch - earlier.batch {
        0 => format!("is batch {} of {queue}, and so is {:?}", later.batch, earlier.path),
        1 if later.first_seq == expected => return None,
        1 => format!("starts at seq {}, and should at {expected}", later.first_seq),
        2 => format!("follows a gap: batch {} of {queue} is missing", earlier.batch + 1),
        _ => format!(
            "follows a gap: batches {} to {} of {queue} are missing",
            earlier.batch + 1,
            later.batch - 1
        ),
    })
}

/// Whether a name is like `QUE01-0000000001.jsonl`.
fn is_numbered(name: &OsStr) -> bool {
    let number = name.to_str().and_then(|name| name.split_once('.')?.0.split_once('-'));
    number
        .is_some_and(|(_, digits)| digits.len() == 10 && digits.bytes().all(|b| b.is_ascii_digit()))
}
