//! Checking published batches against their manifests, and against each other.

mod batch;
mod chain;
mod listing;
mod losses;
mod period;
mod report;

use std::path::Path;

use tjnl_fs::{Kind, parent_dir};
use tjnl_model::{Checkpoint, Fault};

use self::batch::Check;
use self::listing::{MANIFEST_SUFFIX, batches_in, is_batch};
pub use self::report::{PeriodCheck, Problem, Sequence, Verification};
use crate::error::Error;
use crate::manifest::{INNER_NAME, Manifest, beside};
use crate::shelf::Shelf;

/// Reads a batch's rows, and counts and sums them again.
pub trait Recount {
    /// Where the rows differ from `manifest`, each in words that follow the batch's path. `paths` are
    /// those of its `files`, which have the checksums that it gives. Only the shelf's faults are errors.
    fn differences(
        &self,
        shelf: &dyn Shelf,
        manifest: &Manifest,
        paths: &[&Path],
    ) -> Result<Vec<String>, Fault>;
}

/// Checks what has been published. It needs no queue, and changes nothing.
#[derive(Clone, Copy)]
pub struct Verifier<'a> {
    shelf: &'a dyn Shelf,
    recount: Option<&'a dyn Recount>,
}

/// Checks one batch, or all the batches in a directory and that none is missing between them.
pub fn verify(shelf: &dyn Shelf, path: &Path) -> Result<Verification, Fault> {
    Verifier::new(shelf).batches(path)
}

impl<'a> Verifier<'a> {
    /// Checks sizes and checksums, and takes the manifests' word for the rows.
    pub fn new(shelf: &'a dyn Shelf) -> Self {
        Self { shelf, recount: None }
    }

    /// Has the rows of each batch counted and summed again.
    #[must_use]
    pub fn recount(self, recount: &'a dyn Recount) -> Self {
        Self { recount: Some(recount), ..self }
    }

    /// Checks one batch, or all the batches in a directory and that none is missing between them.
    pub fn batches(self, path: &Path) -> Result<Verification, Fault> {
        let (shelf, mut check) = (self.shelf, Check::new(self.shelf, self.recount));
        let named = path.to_str().and_then(|path| path.strip_suffix(MANIFEST_SUFFIX));
        let path = named.map_or(path, Path::new);
        let is_part = || Ok::<_, Fault>(shelf.kind(&parent_dir(path).join(INNER_NAME))?.is_some());
        let batches = match shelf.kind(path)? {
            None if shelf.kind(&beside(path))?.is_none() => {
                return Err(Error::Unverifiable(path.to_owned(), "it does not exist").into());
            }
            Some(Kind::Directory) if !is_batch(shelf, path)? => batches_in(shelf, path)?,
            Some(Kind::File) if !is_batch(shelf, path)? && is_part()? => {
                vec![parent_dir(path).to_owned()]
            }
            _ => vec![path.to_owned()],
        };
        batches.iter().try_for_each(|batch| check.batch(batch).map(drop))?;
        Ok(check.finish())
    }

    /// Checks that `dir` has every batch of the period that `goal` ended, and that they add up to its
    /// totals. A goal without an id is the last checkpoint of its name there. Without a `queue`, each
    /// that has batches in `dir` must have the period. Other batches are not checked.
    pub fn period(
        self,
        dir: &Path,
        goal: &Checkpoint,
        queue: Option<&str>,
    ) -> Result<Verification, Fault> {
        let mut check = Check::new(self.shelf, self.recount);
        period::check_periods(&mut check, dir, goal, queue)?;
        Ok(check.finish())
    }
}
