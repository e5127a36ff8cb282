//! Choosing where batches lie by the scheme of their path.

use std::path::{Component, Path};
use std::sync::Arc;

use tjnl_extractor::Storage;
use tjnl_model::Fault;

use crate::faults::usage;

/// Gives the storage that holds a path such as `s3://bucket/prefix`. It need not reach it yet.
pub type OpenStorage = fn(&Path) -> Result<Arc<dyn Storage>, Fault>;

/// The kinds of storage that a program knows beside the file system, by URL scheme.
#[derive(Clone, Default)]
pub struct Storages(Vec<(&'static str, OpenStorage)>);

impl Storages {
    /// Adds a kind of storage.
    #[must_use]
    pub fn register(mut self, scheme: &'static str, open: OpenStorage) -> Self {
        self.0.push((scheme, open));
        self
    }

    /// The scheme of a path that is a URL.
    pub fn scheme_of(path: &Path) -> Option<&str> {
        let Component::Normal(first) = path.components().next()? else { return None };
        let is_scheme = |it: &&str| it.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
        first.to_str()?.strip_suffix(':').filter(is_scheme)
    }

    /// The storage of a URL, or `None` for a path in the file system. The error repeats no more of a
    /// URL than its scheme.
    pub fn locate(&self, path: &Path) -> Result<Option<Arc<dyn Storage>>, Fault> {
        self.kind_of(path)?.map(|open| open(path)).transpose()
    }

    /// Fails if `path` is a URL of a kind that is not known.
    pub fn check(&self, path: &Path) -> Result<(), Fault> {
        self.kind_of(path).map(drop)
    }

    fn kind_of(&self, path: &Path) -> Result<Option<OpenStorage>, Fault> {
        let Some(scheme) = Self::scheme_of(path) else { return Ok(None) };
        if let Some((_, open)) = self.0.iter().find(|(known, _)| *known == scheme) {
            return Ok(Some(*open));
        }
        let others: String = self.0.iter().map(|(it, _)| format!(" or to {it}://…")).collect();
        Err(usage(format!(
            "batches cannot go to `{scheme}:`, but only to a local directory{others}. For a folder \
             of that name, put ./ before it"
        )))
    }
}
