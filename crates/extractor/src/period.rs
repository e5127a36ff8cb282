//! Finding the batches of a period that were published earlier.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::path::{Path, PathBuf};

use tjnl_fs::parent_dir;

use crate::error::Result;
use crate::ledger::{Ledger, STAGING};
use crate::places::{Identity, batch_path};
use crate::shelf::Shelf;
use crate::state::State;
use crate::{Manifest, Summary};

/// A batch on the way to a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listed {
    /// One that was published now, or earlier and is still there.
    Batch(Summary),
    /// One that was published earlier under this number, and has been moved away. It has its path,
    /// unless the queue has forgotten that.
    Moved(u64, Option<PathBuf>),
}

/// The batches that were published earlier on the way to a checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Period {
    /// Each where it is, or was published.
    pub batches: Vec<Listed>,
    /// The last of them went to another watched directory than the one that was asked about.
    pub ended_elsewhere: bool,
}

/// A look for a queue's batches, first of all in `dir`.
pub(crate) struct Search<'a> {
    pub(crate) shelf: &'a dyn Shelf,
    pub(crate) dir: &'a Path,
    pub(crate) identity: &'a Identity,
    pub(crate) state: &'a State,
}

impl Search<'_> {
    pub(crate) fn find(&self, batches: Range<u64>) -> Result<Period> {
        let mut period = Period::default();
        if batches.is_empty() {
            return Ok(period);
        }
        // By name without extension, since the format may have changed.
        let mut present = BTreeMap::<_, Vec<_>>::new();
        let names = self.shelf.names(self.dir)?;
        for name in names.iter().filter(|name| !name.ends_with(".manifest.json")) {
            let path = self.dir.join(name);
            present.entry(path.file_prefix().map(OsStr::to_owned)).or_default().push(path);
        }
        for batch in batches {
            let name = batch_path(self.dir, self.identity, batch, "");
            let here = present.remove(&name.file_prefix().map(OsStr::to_owned));
            let (listed, was_here) = match self.batch_among(batch, here.unwrap_or_default())? {
                Some(summary) => (Listed::Batch(summary), true),
                None => self.where_published(batch)?,
            };
            period.batches.push(listed);
            period.ended_elsewhere = !was_here;
        }
        Ok(period)
    }

    /// Also says whether that was in `dir`, or under a name that the operator chose.
    fn where_published(&self, batch: u64) -> Result<(Listed, bool)> {
        let here = Ledger::last_in(self.shelf, self.dir, self.identity)?;
        let is_far_enough = here.is_some_and(|last| last.batch >= batch);
        let Some(mut path) = self.state.places.path_of(batch, self.identity) else {
            let is_old = batch <= self.state.before_ledgers;
            let was_here =
                is_far_enough || is_old && self.shelf.kind(&self.dir.join(STAGING))?.is_some();
            return Ok((Listed::Moved(batch, None), was_here));
        };
        // The directory may have been moved since, or be named through a link.
        let there = Ledger::last_in(self.shelf, parent_dir(&path), self.identity)?;
        let was_here = self.shelf.is_same_place(self.dir, parent_dir(&path))
            || is_far_enough && there.is_none_or(|there| Some(there) == here);
        let was_named = self.state.places.dirs().all(|dir| dir != parent_dir(&path));
        if was_here {
            path = self.dir.join(path.file_name().unwrap_or_default());
        }
        let found = self.batch_among(batch, vec![path.clone()])?;
        Ok((found.map_or(Listed::Moved(batch, Some(path)), Listed::Batch), was_here || was_named))
    }

    fn batch_among(&self, batch: u64, paths: Vec<PathBuf>) -> Result<Option<Summary>> {
        for path in paths {
            if self.shelf.kind(&path)?.is_some()
                && let Some(manifest) = Manifest::read(self.shelf, &path)?
                && (&manifest.queue_id, manifest.summary.batch) == (&self.identity.queue_id, batch)
            {
                return Ok(Some(Summary { path, ..manifest.summary }));
            }
        }
        Ok(None)
    }
}
