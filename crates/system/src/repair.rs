//! Checking the journal and the queues for damage, and going on from it.

use tjnl_journal::Journal;
use tjnl_model::Fault;
use tjnl_queue::Name;
use tjnl_repair::{Repaired, Report, Stores};

use crate::system::System;

impl System {
    /// Reads the whole journal and every queue, and changes nothing.
    pub fn verify(&self) -> Result<Report, Fault> {
        self.stores()?.verify()
    }

    /// Gives up what [`verify`](Self::verify) finds lost, and leaves a gap in each queue that misses
    /// anything by that. `done` is told of each step.
    pub fn repair(&self, done: &mut dyn FnMut(Repaired)) -> Result<(), Fault> {
        self.stores()?.repair(done)
    }

    fn stores(&self) -> Result<Stores, Fault> {
        let (fs, queues) = (self.host.fs.clone(), self.queues.clone());
        let mut stores = Stores::new(self.name(), fs, self.journal_dir(), queues);
        if let Some(cap) = self.config.max_journal_bytes {
            stores = stores.journal_segment_bytes(Journal::segment_bytes_under(cap));
        }
        if let Some(files) = self.file_store() {
            stores = stores.files(files);
        }
        for distribution in &self.config.distributions {
            let queue = Name::new(distribution.queue.as_str())?;
            stores = stores.distribution(queue, distribution.options.clone());
        }
        Ok(stores)
    }
}
