//! The clients of the buckets that have been used.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::bucket::Bucket;
use super::waiter::Waiter;
use crate::aws::{Settings, Variables};
use crate::error::Result;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Buckets {
    pub(crate) waiter: Waiter,
    pub(crate) timeout: Duration,
    variables: Variables,
    clients: Mutex<HashMap<String, Arc<Bucket>>>,
}

impl Buckets {
    pub(crate) fn new(variables: Variables) -> Self {
        let waiter = Waiter::new(|| false);
        Self { waiter, timeout: DEFAULT_TIMEOUT, variables, clients: Mutex::default() }
    }

    /// The same with no clients, so that the shared files are read again: their keys may have been
    /// replaced.
    pub(crate) fn afresh(&self) -> Self {
        let (waiter, timeout) = (self.waiter.clone(), self.timeout);
        Self { waiter, timeout, ..Self::new(self.variables.clone()) }
    }

    pub(crate) fn get(&self, name: &str) -> Result<Arc<Bucket>> {
        let mut clients = self.clients.lock();
        if let Some(bucket) = clients.get(name) {
            return Ok(bucket.clone());
        }
        let bucket = Arc::new(Bucket::new(&Settings::load(&self.variables)?, name, self.timeout)?);
        clients.insert(name.to_owned(), bucket.clone());
        Ok(bucket)
    }
}
