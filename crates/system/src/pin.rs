//! Keeping a queue's messages for a comparison, which reads them without being their consumer.

use std::path::PathBuf;

use tjnl_fs::Lock;
use tjnl_model::Fault;

use crate::faults::of_fs;
use crate::names::QueueName;
use crate::system::System;

impl System {
    /// Until the lock is dropped, an applier goes on writing and acknowledges nothing. One comparison of
    /// a queue waits for another.
    pub(crate) fn pin_queue(&self, queue: &QueueName) -> Result<Lock, Fault> {
        let (path, mut pin) = (self.pin_file(queue), None);
        let mut take = || {
            pin = self.host.fs.try_lock(&path).map_err(of_fs)?;
            Ok(pin.is_some())
        };
        self.await_until(&mut take)?;
        Ok(pin.expect("it has been taken"))
    }

    /// An applier asks this after it has committed, and before it acknowledges.
    pub(crate) fn is_queue_pinned(&self, queue: &QueueName) -> bool {
        let (fs, path) = (&self.host.fs, self.pin_file(queue));
        matches!(fs.kind(&path), Ok(Some(_))) && matches!(fs.try_lock(&path), Ok(None))
    }

    fn pin_file(&self, queue: &QueueName) -> PathBuf {
        self.config.state_dir.join(format!("compare-{}.lock", queue.as_str().to_ascii_uppercase()))
    }
}
