//! A queue's batches as files.

use std::sync::Arc;
use std::time::Duration;

use tjnl_fs::Fs;
use tjnl_model::Fault;
use tjnl_model::encode::Encoder;
use tjnl_model::stage::{Clock, Wait};
use tjnl_queue::Consumer;

use crate::compose::Draft;
use crate::cut::{Cut, Limits};
use crate::deliverer::{Deliverer, Resolve};
use crate::manifest::Summary;
use crate::publish::Target;
use crate::shelf::Disk;
use crate::storage::{Publisher, Storage};
use crate::tally::KnownTables;

/// Publishes a queue as files: a [`Deliverer`] with a [`Publisher`]. After a fault it must be dropped,
/// and a new one settles the matter.
pub struct Extractor {
    pub(crate) deliverer: Deliverer,
    pub(crate) storage: Arc<dyn Storage>,
    outlet: Outlet,
}

/// A publisher, and the batch that it has begun early, if any.
struct Outlet {
    publisher: Box<dyn Publisher>,
    draft: Option<Draft>,
}

impl Drop for Outlet {
    fn drop(&mut self) {
        if self.draft.is_some() {
            self.publisher.abort();
        }
    }
}

impl Extractor {
    /// An extractor of journal files with manifests, under the default limits.
    pub fn new(
        system: &str,
        queue: &str,
        consumer: Box<dyn Consumer>,
        fs: Arc<dyn Fs>,
    ) -> Result<Self, Fault> {
        Self::with_storage(system, queue, consumer, Arc::new(Disk(fs)))
    }

    /// As [`new`](Self::new), for targets in any kind of storage.
    pub fn with_storage(
        system: &str,
        queue: &str,
        consumer: Box<dyn Consumer>,
        storage: Arc<dyn Storage>,
    ) -> Result<Self, Fault> {
        let mut deliverer = Deliverer::new(system, queue, consumer)?;
        deliverer.totals.replace(deliverer.state.last_totals().to_vec());
        let outlet = Outlet { publisher: storage.publisher(), draft: None };
        Ok(Self { deliverer, outlet, storage })
    }

    /// Writes batches in this encoder's format.
    #[must_use]
    pub fn encoder(mut self, encoder: Box<dyn Encoder>) -> Self {
        self.outlet.publisher.writer().set_encoder(Some(encoder));
        self
    }

    /// Has the manifests give the sums of the columns that these patterns match. Without this call the
    /// patterns are those of the queue's last batch, so that a stray extraction leaves no hole in a period.
    #[must_use]
    pub fn totals<S: Into<String>>(mut self, patterns: impl IntoIterator<Item = S>) -> Self {
        self.deliverer.totals.replace(patterns.into_iter().map(Into::into));
        self
    }

    /// Has the patterns of [`totals`](Self::totals) judged by the tables that `lookup` gives, and not
    /// only by those of each batch.
    #[must_use]
    pub fn known_tables(
        mut self,
        lookup: impl Fn() -> Result<KnownTables, Fault> + Send + 'static,
    ) -> Self {
        self.deliverer.totals.set_lookup(Box::new(lookup));
        self
    }

    /// Sets the bounds of a batch.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { deliverer: self.deliverer.limits(limits), ..self }
    }

    /// Sets whether a file gets a manifest. A directory always has one.
    #[must_use]
    pub fn manifest(mut self, manifest: bool) -> Self {
        self.outlet.publisher.writer().set_manifest(manifest);
        self
    }

    /// Says what became of an interrupted batch. It counts only where the files cannot tell.
    #[must_use]
    pub fn resolve(self, resolve: Resolve) -> Self {
        Self { deliverer: self.deliverer.resolve(resolve), ..self }
    }

    /// Has the queue's [`History`](crate::History) keep the time of the last batch and checkpoint.
    #[must_use]
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { deliverer: self.deliverer.clock(clock), ..self }
    }

    /// Has `observer` called with the number of each message that is read into a batch.
    #[must_use]
    pub fn observe(self, observer: impl FnMut(u64) + Send + 'static) -> Self {
        Self { deliverer: self.deliverer.observe(observer), ..self }
    }

    /// Settles an interrupted extraction, as every other call does first. Returns its batch if that
    /// turns out to have been delivered; one that was not is the next to be extracted.
    pub fn settle(&mut self) -> Result<Option<Summary>, Fault> {
        self.deliverer.settle(&mut *self.outlet.publisher)
    }

    /// What an extraction would take now.
    pub fn plan(&mut self) -> Result<Cut, Fault> {
        self.deliverer.plan(&mut *self.outlet.publisher)
    }

    /// Publishes the next batch. Gives `None`, and makes no file, if there is nothing to extract.
    pub fn extract(&mut self, target: &Target) -> Result<Option<Summary>, Fault> {
        let Outlet { publisher, draft } = &mut self.outlet;
        publisher.aim(target.clone());
        let Some(mut summary) = self.deliverer.deliver_after(draft, &mut **publisher)? else {
            return Ok(None);
        };
        summary.path = target.path_as_asked(&summary.path);
        if let count @ 1.. = summary.damaged_items {
            tracing::warn!("{:?} has items that are marked damaged: {count}", summary.path);
        }
        Ok(Some(summary))
    }

    /// Writes what the last [`plan`](Self::plan) found of a transaction that will fill a batch alone, so
    /// that less is left to do when it ends. Says whether it wrote anything. The next extraction must have
    /// the same target.
    pub(crate) fn draft(&mut self, target: &Target) -> Result<bool, Fault> {
        let Outlet { publisher, draft } = &mut self.outlet;
        if draft.is_none() {
            publisher.aim(target.clone());
        }
        self.deliverer.draft(draft, &mut **publisher)
    }

    /// Blocks for up to `at_most` until the queue may have more, or says when to poll.
    pub fn wait(&mut self, at_most: Duration) -> Result<Wait, Fault> {
        self.deliverer.wait(at_most)
    }
}
