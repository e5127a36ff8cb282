//! The buckets that one set of credentials reaches.

use std::path::Path;
use std::time::Duration;

use tjnl_extractor::{Publisher, Shelf, ShelvedFile, Storage};
use tjnl_fs::Kind;
use tjnl_model::Fault;

use crate::error::Error;
use crate::location::Location;
use crate::publish::BucketPublisher;
use crate::store::{Buckets, Reader, Waiter};

/// Holds the batches whose paths are like `s3://bucket/prefix/QUE01-0000000001.jsonl`.
///
/// It reads no file and makes no request until it is used.
pub struct S3(Buckets);

impl S3 {
    /// Finds the region, the endpoint and the credentials as AWS's own tools do.
    pub fn from_environment() -> Self {
        let variables = std::env::vars_os();
        Self::with_variables(variables.filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        }))
    }

    /// As [`from_environment`](Self::from_environment), with these variables in place of the
    /// process's. `HOME` is one of them.
    pub fn with_variables(
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self(Buckets::new(variables.collect()))
    }

    /// Sets how long the store may take to answer a small request. The default is 30 seconds.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.0.timeout = timeout;
        self
    }

    /// Has every call fail, with nothing lost, from two seconds after `is_stopping` first says so.
    #[must_use]
    pub fn stopping_when(mut self, is_stopping: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.0.waiter = Waiter::new(is_stopping);
        self
    }
}

impl Storage for S3 {
    fn publisher(&self) -> Box<dyn Publisher> {
        Box::new(BucketPublisher::new(self.0.afresh()))
    }
}

impl Shelf for S3 {
    fn kind(&self, path: &Path) -> Result<Option<Kind>, Fault> {
        let Ok(location) = Location::parse(path) else { return Ok(None) };
        let bucket = self.0.get(&location.bucket)?;
        Ok(self.0.waiter.wait(async {
            let is_top = location.key.is_empty();
            let object = match if is_top { Ok(None) } else { bucket.look(&location.key).await } {
                Ok(Some(_)) => return Ok(Some(Kind::File)),
                // A policy for what is under a prefix does not cover the prefix itself.
                Err(error) if error.status() != Some(403) => return Err(error),
                object => object,
            };
            let is_directory = bucket.first(&location.as_prefix()).await?.is_some() || is_top;
            if is_directory { Ok(Some(Kind::Directory)) } else { object.map(|_| None) }
        })?)
    }

    fn names(&self, dir: &Path) -> Result<Vec<String>, Fault> {
        let Ok(location) = Location::parse(dir) else { return Ok(Vec::new()) };
        let (bucket, prefix) = (self.0.get(&location.bucket)?, location.as_prefix());
        let keys = self.0.waiter.wait(bucket.children(&prefix))?;
        // A console makes a folder as an object that has just the prefix for its key.
        let mut names: Vec<_> = keys.iter().filter_map(|key| key.strip_prefix(&prefix)).collect();
        names.sort_unstable();
        names.dedup();
        Ok(names.into_iter().map(str::to_owned).collect())
    }

    fn open(&self, path: &Path) -> Result<Box<dyn ShelvedFile>, Fault> {
        let location = Location::parse(path)?;
        let bucket = self.0.get(&location.bucket)?;
        let object = self.0.waiter.wait(bucket.look(&location.key))?;
        let object = object.ok_or_else(|| Error::Disturbed(bucket.url_of(&location.key)))?;
        Ok(Box::new(Reader::new(bucket, self.0.waiter.clone(), object)))
    }
}
